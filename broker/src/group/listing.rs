//! What administrators are told about groups.

use skidway_protocol::messages::list_groups_response::ListedGroup;
use skidway_protocol::messages::{GroupId, consumer_group_describe_response, describe_groups_response};

use super::embedded;
use super::shard::{GroupShard, Membership};
use crate::coordinator::machine::text;
use crate::metadata::Image;

impl GroupShard {
    pub fn list(&self) -> Vec<ListedGroup> {
        let listed = self.groups.iter().map(|(id, group)| {
            let (kind, protocol_type, state) = match &group.membership {
                Membership::Classic(group) => ("classic", group.protocol_type(), group.state()),
                Membership::Consumer(group) => ("consumer", embedded::PROTOCOL_TYPE, group.state()),
            };
            ListedGroup::default()
                .with_group_id(GroupId(text(id)))
                .with_group_type(text(kind))
                .with_protocol_type(text(protocol_type))
                .with_group_state(text(state))
        });
        listed.collect()
    }

    /// The error is a sentence that says why there is no such classic group.
    pub fn describe_classic(&self, id: &str) -> Result<describe_groups_response::DescribedGroup, String> {
        match self.groups.get(id).map(|group| &group.membership) {
            Some(Membership::Classic(group)) => Ok(group.describe()),
            Some(Membership::Consumer(_)) => Err(format!("Group {id} is not a classic group.")),
            None => Err(format!("Group {id} not found.")),
        }
    }

    pub fn describe_consumer(
        &self,
        id: &str,
        image: &Image,
    ) -> Result<consumer_group_describe_response::DescribedGroup, String> {
        match self.groups.get(id).map(|group| &group.membership) {
            Some(Membership::Consumer(group)) => Ok(group.describe(image)),
            Some(Membership::Classic(_)) => Err(format!("Group {id} is not a consumer group.")),
            None => Err(format!("Group {id} not found.")),
        }
    }
}
