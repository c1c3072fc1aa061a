//! `meta.properties`: the format of a data directory, and the node and cluster it belongs to.

use std::path::Path;

use skidway_protocol::{NodeId, TopicId};
use uuid::Uuid;

use crate::error::StoreError;

pub(crate) const FILE: &str = "meta.properties";
const FORMAT: &str = "1";

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub node_id: NodeId,
    pub directory_id: Uuid,
    pub cluster_id: Option<String>,
}

impl Identity {
    pub fn to_text(&self) -> String {
        // Kafka spells every UUID as it does a topic's.
        let (node, directory) = (self.node_id, TopicId(self.directory_id));
        let cluster = self.cluster_id.as_ref().map_or(String::new(), |id| format!("cluster.id={id}\n"));
        format!("version=1\nskidway.format={FORMAT}\nnode.id={node}\ndirectory.id={directory}\n{cluster}")
    }

    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, StoreError> {
        let text = String::from_utf8_lossy(bytes);
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let refuse = |cause: String| StoreError::Format { path: path.to_owned(), cause };
        match value("skidway.format") {
            Some(FORMAT) => {}
            Some(other) => {
                return Err(refuse(format!("its format is {other:?}, and this version reads only {FORMAT}")));
            }
            None => return Err(refuse("it has no skidway.format, so the directory is not Skidway's".to_owned())),
        }
        let malformed = |key: &str| refuse(format!("its {key} is missing or malformed"));
        let node_id = value("node.id").and_then(|id| id.parse().ok()).ok_or_else(|| malformed("node.id"))?;
        let directory: TopicId =
            value("directory.id").and_then(|id| id.parse().ok()).ok_or_else(|| malformed("directory.id"))?;
        Ok(Self {
            node_id: NodeId(node_id),
            directory_id: directory.0,
            cluster_id: value("cluster.id").map(str::to_owned),
        })
    }
}
