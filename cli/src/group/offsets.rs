//! Reading and writing a group's committed offsets.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use skidway_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use skidway_protocol::messages::{GroupId, OffsetCommitRequest, OffsetFetchRequest};

use crate::client::{Client, Coordinator, check, text, topic_name};

/// By topic, then by partition.
pub type Offsets = BTreeMap<String, BTreeMap<i32, i64>>;

/// The last version of OffsetFetch that asks about one group.
const SINGLE_GROUP_VERSION: i16 = 7;

pub fn committed(client: &mut Client, group: &str) -> Result<Offsets> {
    let request = OffsetFetchRequest::default().with_group_id(GroupId(text(group))).with_topics(None);
    client.retry(|client| {
        let coordinator = client.coordinator(Coordinator::Group, group)?;
        let response = client.call_broker_at_most(coordinator, &request, SINGLE_GROUP_VERSION)?;
        check(response.error_code)?;
        let mut offsets = Offsets::new();
        for topic in response.topics {
            for partition in topic.partitions {
                check(partition.error_code)?;
                if partition.committed_offset >= 0 {
                    let partitions = offsets.entry(topic.name.to_string()).or_default();
                    partitions.insert(partition.partition_index, partition.committed_offset);
                }
            }
        }
        Ok(offsets)
    })
}

/// `member` is an id and an epoch. From outside the group, the coordinator allows it only while there are no members.
pub fn commit(client: &mut Client, group: &str, member: Option<(&str, i32)>, offsets: &Offsets) -> Result<()> {
    let topics = offsets.iter().map(|(name, partitions)| {
        let partitions = partitions.iter().map(|(&index, &offset)| {
            OffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset)
        });
        OffsetCommitRequestTopic::default().with_name(topic_name(name)).with_partitions(partitions.collect())
    });
    let request = OffsetCommitRequest::default().with_group_id(GroupId(text(group))).with_topics(topics.collect());
    let (id, epoch) = member.unwrap_or(("", -1));
    let request = request.with_member_id(text(id)).with_generation_id_or_member_epoch(epoch);
    client.retry(|client| {
        let coordinator = client.coordinator(Coordinator::Group, group)?;
        for topic in client.call_broker(coordinator, &request)?.topics {
            for partition in topic.partitions {
                check(partition.error_code)
                    .with_context(|| format!("{}-{}", topic.name.0, partition.partition_index))?;
            }
        }
        Ok(())
    })
}
