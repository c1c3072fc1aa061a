//! The changes that a request has made, for the log.

use std::fmt::Display;

use skidway_protocol::{PartitionId, TopicId};

use super::Call;
use crate::controller::{Command, ConfigTarget};
use crate::metadata::{Flow, Image};

impl Call {
    pub(super) fn log_action(&self, action: impl Display) {
        self.broker.log_action(&self.client.principal, self.client.address.ip(), action);
    }
}

/// What a command has done once it succeeds, given the image from before it. Settings are named without their values.
pub(super) fn actions(command: &Command, image: &Image) -> Vec<String> {
    let topic = |id: &TopicId| image.topics.get(id).map_or_else(|| id.to_string(), |topic| format!("{:?}", topic.name));
    let place = |id: &PartitionId| format!("partition {} of topic {}", id.index, topic(&id.topic));
    vec![match command {
        Command::CreateTopic { validate_only: true, .. }
        | Command::AddPartitions { validate_only: true, .. }
        | Command::AlterConfigs { validate_only: true, .. } => return Vec::new(),
        Command::CreateTopic { name, .. } => format!("created topic {name:?}"),
        Command::DeleteTopic { id } => format!("deleted topic {}", topic(id)),
        Command::AddPartitions { name, total, .. } => format!("gave topic {name:?} {total} partitions"),
        Command::AlterConfigs { target, replace, edits, .. } => {
            let names = Vec::from_iter(edits.iter().map(|(name, _)| name));
            let verb = if *replace { "replaced all settings with" } else { "changed the settings" };
            match target {
                ConfigTarget::Topic(name) => format!("{verb} {names:?} of topic {name:?}"),
                ConfigTarget::Node(Some(node)) => format!("{verb} {names:?} of node {node}"),
                ConfigTarget::Node(None) => format!("{verb} {names:?} of all nodes"),
            }
        }
        Command::ElectPreferred { partition } => format!("elected the preferred leader of {}", place(partition)),
        Command::Recover { partition, .. } => format!("elected a leader of {} uncleanly", place(partition)),
        Command::Reassign { partition, target: None, .. } => format!("cancelled the move of {}", place(partition)),
        Command::Reassign { partition, target: Some(nodes), .. } => {
            format!("began moving {} to {:?}", place(partition), Vec::from_iter(nodes.iter().map(|node| node.0)))
        }
        Command::Unregister { node } => format!("removed node {node}"),
        Command::CreateAcl(acl) => format!("added the ACL {acl}"),
        Command::DeleteAcls(acls) => return acls.iter().map(|acl| format!("removed the ACL {acl}")).collect(),
        Command::AlterQuotas { entity, edits } => {
            let action = |(flow, rate): &(Flow, Option<u64>)| match rate {
                Some(rate) => format!("set {} to {rate} for {entity}", flow.key()),
                None => format!("removed {} for {entity}", flow.key()),
            };
            return edits.iter().map(action).collect();
        }
        Command::AlterUser { name, .. } => format!("changed the credentials of user {name:?}"),
        // Only nodes give these.
        Command::Join { .. }
        | Command::Register { .. }
        | Command::Unfence { .. }
        | Command::Stop { .. }
        | Command::ReportOffline { .. }
        | Command::AlterIsr { .. }
        | Command::AllocateProducerIds { .. }
        | Command::CreateFirstUser { .. }
        | Command::PutJob { .. }
        | Command::DeleteJob { .. } => return Vec::new(),
    }]
}
