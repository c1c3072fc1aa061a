//! Lays the settings that were changed while running over those that a node was started with.

use skidway_config::NodeSettings;
use skidway_protocol::NodeId;

use crate::metadata::Image;

/// With no `node`, only the cluster-wide changes apply.
pub(crate) fn with_dynamic(fixed: &NodeSettings, image: &Image, node: Option<NodeId>) -> NodeSettings {
    let mut settings = fixed.clone();
    for (name, value) in image.dynamic_configs(node) {
        // The controller checked it, so only a node of an older version can fail here.
        if let Err(error) = settings.set(name, value) {
            tracing::warn!("passing over a cluster setting: {error}");
        }
    }
    settings
}
