//! A group's state and members, under the classic protocol or KIP-848's.

use std::collections::BTreeMap;

use anyhow::Result;
use bytes::{Buf, Bytes};
use kafka_protocol::protocol::Message;
use serde::Serialize;
use skidway_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DescribeGroupsRequest, GroupId,
};
use skidway_protocol::{ErrorCode, guard};

use crate::client::{Client, Coordinator, check_with, sole, text};

#[derive(Serialize)]
pub struct Group {
    pub state: String,
    /// `classic` or `consumer`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub assignor: Option<String>,
    pub coordinator: i32,
    pub members: Vec<Member>,
}

#[derive(Serialize)]
pub struct Member {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    /// Partitions by topic.
    pub assignment: BTreeMap<String, Vec<i32>>,
}

impl Group {
    /// `None` if there is no such group.
    pub fn read(client: &mut Client, name: &str) -> Result<Option<Self>> {
        client.retry(|client| {
            let coordinator = client.coordinator(Coordinator::Group, name)?;
            match read_consumer(client, coordinator, name)? {
                Some(group) => Ok(Some(group)),
                None => read_classic(client, coordinator, name),
            }
        })
    }
}

fn read_consumer(client: &mut Client, coordinator: i32, name: &str) -> Result<Option<Group>> {
    if !client.supports::<ConsumerGroupDescribeRequest>(0)? {
        return Ok(None);
    }
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![GroupId(text(name))]);
    let group = sole(client.call_broker(coordinator, &request)?.groups)?;
    if [ErrorCode::GroupIdNotFound.code(), ErrorCode::UnsupportedVersion.code()].contains(&group.error_code) {
        return Ok(None);
    }
    check_with(group.error_code, &group.error_message)?;
    let members = group.members.into_iter().map(|member| {
        let topics = member.assignment.topic_partitions.into_iter();
        Member {
            id: member.member_id.to_string(),
            instance_id: member.instance_id.map(|id| id.to_string()),
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            assignment: topics.map(|topic| (topic.topic_name.to_string(), topic.partitions)).collect(),
        }
    });
    let (state, assignor) = (group.group_state.to_string(), Some(group.assignor_name.to_string()));
    Ok(Some(Group { state, kind: "consumer", assignor, coordinator, members: members.collect() }))
}

fn read_classic(client: &mut Client, coordinator: i32, name: &str) -> Result<Option<Group>> {
    let request = DescribeGroupsRequest::default().with_groups(vec![GroupId(text(name))]);
    let group = sole(client.call_broker(coordinator, &request)?.groups)?;
    if group.error_code != ErrorCode::GroupIdNotFound.code() {
        check_with(group.error_code, &group.error_message)?;
    }
    // Before version 6, a group that does not exist is reported as dead.
    if group.error_code != 0 || group.group_state.as_str() == "Dead" {
        return Ok(None);
    }
    let is_consumer = group.protocol_type.as_str() == "consumer";
    let members = group.members.into_iter().map(|member| Member {
        id: member.member_id.to_string(),
        instance_id: member.group_instance_id.map(|id| id.to_string()),
        client_id: member.client_id.to_string(),
        host: member.client_host.to_string(),
        assignment: is_consumer.then(|| assignment(member.member_assignment)).flatten().unwrap_or_default(),
    });
    let assignor = Some(group.protocol_data.to_string()).filter(|name| !name.is_empty());
    Ok(Some(Group {
        state: group.group_state.to_string(),
        kind: "classic",
        assignor,
        coordinator,
        members: members.collect(),
    }))
}

/// The bytes come from the group's leader and may be anything.
fn assignment(mut bytes: Bytes) -> Option<BTreeMap<String, Vec<i32>>> {
    let version = bytes.try_get_i16().ok()?.min(ConsumerProtocolAssignment::VERSIONS.max);
    let assignment: ConsumerProtocolAssignment = guard::decode_message(bytes, version, false).ok()?;
    Some(assignment.assigned_partitions.into_iter().map(|topic| (topic.topic.to_string(), topic.partitions)).collect())
}
