//! What administrators are told about groups.

use skidway_protocol::messages::list_groups_response::ListedGroup;
use skidway_protocol::messages::{GroupId, consumer_group_describe_response, describe_groups_response};
use skidway_protocol::{Offset, PartitionId};

use super::embedded;
use super::shard::{GroupShard, Membership};
use crate::admin::{GroupReport, MemberReport};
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

    pub fn report(&self, image: &Image) -> Vec<GroupReport> {
        let reports = self.groups.iter().map(|(id, group)| {
            let (protocol, state, (assignor, members)) = match &group.membership {
                Membership::Classic(group) => ("classic", group.state(), classic_members(group.describe())),
                Membership::Consumer(group) => ("consumer", group.state(), consumer_members(group.describe(image))),
            };
            let offsets = group.offsets.committed().filter_map(|((topic, index), committed)| {
                let id = PartitionId { topic: image.topic(topic)?.id, index: *index };
                (committed.is_current(topic, image) && committed.offset >= Offset::ZERO)
                    .then_some((id, committed.offset))
            });
            GroupReport {
                name: id.to_string(),
                protocol: protocol.to_owned(),
                state: state.to_owned(),
                assignor: Some(assignor).filter(|name| !name.is_empty()),
                members,
                offsets: offsets.collect(),
            }
        });
        reports.collect()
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

fn classic_members(group: describe_groups_response::DescribedGroup) -> (String, Vec<MemberReport>) {
    let is_consumer = group.protocol_type.as_str() == embedded::PROTOCOL_TYPE;
    let members = group.members.into_iter().map(|member| {
        let assigned = embedded::read_assignment(&member.member_assignment).ok().filter(|_| is_consumer);
        let topics = assigned.into_iter().flat_map(|assigned| assigned.partitions);
        MemberReport {
            id: member.member_id.to_string(),
            instance_id: member.group_instance_id.map(|id| id.to_string()),
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            assignment: topics.map(|(topic, indexes)| (topic.to_string(), indexes)).collect(),
        }
    });
    (group.protocol_data.to_string(), members.collect())
}

fn consumer_members(group: consumer_group_describe_response::DescribedGroup) -> (String, Vec<MemberReport>) {
    let members = group.members.into_iter().map(|member| MemberReport {
        id: member.member_id.to_string(),
        instance_id: member.instance_id.map(|id| id.to_string()),
        client_id: member.client_id.to_string(),
        host: member.client_host.to_string(),
        assignment: (member.assignment.topic_partitions.into_iter())
            .map(|topic| (topic.topic_name.to_string(), topic.partitions))
            .collect(),
    });
    (group.assignor_name.to_string(), members.collect())
}
