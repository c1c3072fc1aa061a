//! Changing the settings of topics and nodes while they run.

use serde::{Deserialize, Serialize};
use skidway_config::{Kind, NodeSettings, Setting, SettingError, TopicSettings};
use skidway_protocol::{ErrorCode, NodeId};

use super::{Draft, Refusal, check_topic_name};
use crate::metadata::{Configs, Record};
use crate::settings::with_dynamic;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ConfigTarget {
    Topic(String),
    /// One node, or the default for all.
    Node(Option<NodeId>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ConfigEdit {
    Set(String),
    Delete,
    Append(String),
    Subtract(String),
}

fn invalid(message: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::InvalidConfig, message.to_string())
}

impl Draft<'_> {
    /// With `replace`, every earlier override goes.
    pub(super) fn alter_configs(
        &mut self,
        target: ConfigTarget,
        replace: bool,
        edits: Vec<(String, ConfigEdit)>,
        validate_only: bool,
    ) -> Result<(), Refusal> {
        match target {
            ConfigTarget::Topic(name) => {
                let present = self.image.topic(&name).filter(|_| !replace);
                let kept = present.map(|topic| Configs::clone(&topic.configs)).unwrap_or_default();
                let in_force = TopicSettings::resolve(&self.settings, &kept).map_err(invalid)?.list(&kept);
                let configs = edited(kept, edits, &in_force)?;
                if name.is_empty() {
                    return Err(Refusal::new(ErrorCode::InvalidRequest, "the defaults of topics are node settings"));
                }
                check_topic_name(&name)?;
                self.check_topic_configs(&configs)?;
                let topic = self.topic(&name)?;
                if !validate_only && configs != *topic.configs {
                    self.record(Record::TopicConfigs(topic.id, configs.into()));
                    topic.states().for_each(|(id, _)| self.update_partition(id, |_| ()));
                }
            }
            ConfigTarget::Node(node) => {
                let kept = self.image.node_configs.get(&node).filter(|_| !replace).cloned().unwrap_or_default();
                let configs = edited(kept, edits, &with_dynamic(self.fixed, &self.image, node).list())?;
                self.check_node_configs(node, &configs)?;
                if !validate_only {
                    self.record(Record::NodeConfigs(node, configs));
                    self.settings = with_dynamic(self.fixed, &self.image, None);
                    self.update_all_partitions(|_| ());
                }
            }
        }
        Ok(())
    }

    pub(super) fn check_topic_configs(&self, configs: &Configs) -> Result<(), Refusal> {
        TopicSettings::resolve(&self.settings, configs).map(drop).map_err(invalid)
    }

    fn check_node_configs(&self, node: Option<NodeId>, configs: &Configs) -> Result<(), Refusal> {
        if let Some(node) = node.filter(|node| !self.image.brokers.contains_key(node)) {
            return Err(Refusal::new(ErrorCode::InvalidRequest, format!("there is no broker {node}")));
        }
        let mut settings = self.settings.clone();
        for (name, value) in configs {
            match settings.set(name, value) {
                Err(error @ SettingError::Unknown { .. }) => return Err(invalid(error)),
                _ if !NodeSettings::is_live(name) => {
                    let message =
                        format!("{name} cannot be changed while running: set it in the node's file and restart");
                    return Err(Refusal::new(ErrorCode::InvalidRequest, message));
                }
                result => result.map_err(|error| Refusal::new(ErrorCode::InvalidRequest, error.to_string()))?,
            }
            if node.is_some() && matches!(name.as_str(), "min.insync.replicas" | "unclean.leader.election.enable") {
                return Err(invalid(format!(
                    "{name} is the controller's to apply: set it for a topic or for all nodes"
                )));
            }
        }
        TopicSettings::resolve(&settings, &Configs::new()).map(drop).map_err(invalid)
    }
}

/// Appending to and subtracting from a list that has no override starts from its value in force.
fn edited(mut configs: Configs, edits: Vec<(String, ConfigEdit)>, in_force: &[Setting]) -> Result<Configs, Refusal> {
    for (name, edit) in edits {
        let (text, append) = match edit {
            ConfigEdit::Set(value) => {
                configs.insert(name, value);
                continue;
            }
            ConfigEdit::Delete => {
                configs.remove(&name);
                continue;
            }
            ConfigEdit::Append(text) => (text, true),
            ConfigEdit::Subtract(text) => (text, false),
        };
        let list = in_force.iter().find(|setting| setting.name == name && setting.kind == Kind::List);
        let list = list.ok_or_else(|| invalid(format!("{name:?} is not a list, so it can only be set or deleted")))?;
        let mut list: Vec<_> = items(configs.get(&name).or(list.value.as_ref()).map_or("", String::as_str)).collect();
        for item in items(&text) {
            match (append, list.contains(&item)) {
                (true, false) => list.push(item),
                (false, true) => list.retain(|other| *other != item),
                _ => {}
            }
        }
        let list = list.join(",");
        configs.insert(name, list);
    }
    Ok(configs)
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
