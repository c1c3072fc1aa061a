//! OffsetFetch: a group's committed offsets.
//!
//! v2 can ask for all topics and has an error of its own, v5 added the leader epoch, v7 `require_stable` (KIP-447),
//! v8 asks about many groups (KIP-709), and v9 names the member that asks (KIP-848).

use std::collections::BTreeSet;

use skidway_protocol::ErrorCode;
use skidway_protocol::acl::Operation::Describe;
use skidway_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use skidway_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use skidway_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::Call;
use crate::coordinator::{self, Hold, code_of};
use crate::group::GroupShard;
use crate::security::Resource::{Group, Topic};

/// A pending offset has often been decided already, with its marker on the way. A client would back off this long.
const MARKER_WAIT_MS: u64 = 100;

type Fetched = Result<Vec<OffsetFetchResponseTopics>, ErrorCode>;

pub(super) async fn handle(call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if call.version < 8 {
        return handle_one_group(call, request).await;
    }
    let mut response = OffsetFetchResponse::default();
    let mut seen = BTreeSet::new();
    for group in &request.groups {
        if seen.insert(&group.group_id) {
            let fetched = fetch(call, group, request.require_stable).await;
            let answer = OffsetFetchResponseGroup::default().with_group_id(group.group_id.clone());
            response.groups.push(answer.with_error_code(code_of(&fetched)).with_topics(fetched.unwrap_or_default()));
        }
    }
    response
}

async fn fetch(call: &Call, group: &OffsetFetchRequestGroup, require_stable: bool) -> Fetched {
    call.rights.check(Describe, Group(&group.group_id)).map_err(|refusal| refusal.code())?;
    let shard = coordinator::shard_of::<GroupShard>(&call.broker, &group.group_id).await?;
    let is_stable = |fetched: &Fetched| {
        fetched.iter().flatten().flat_map(|topic| &topic.partitions).all(|partition| partition.error_code == 0)
    };
    let wait = (Hold::Committed, MARKER_WAIT_MS);
    let mut topics = shard
        .run_until(&call.broker, wait, |groups, step| groups.fetch(step.image, group, require_stable), is_stable)
        .await??;
    topics.retain(|topic| group.topics.is_some() || call.rights.allow(Describe, Topic(&topic.name)));
    for topic in &mut topics {
        if let Err(refusal) = call.rights.check(Describe, Topic(&topic.name)) {
            let denied = OffsetFetchResponsePartitions::default()
                .with_committed_offset(-1)
                .with_error_code(refusal.code().code());
            topic.partitions.iter_mut().for_each(|it| *it = denied.clone().with_partition_index(it.partition_index));
        }
    }
    Ok(topics)
}

async fn handle_one_group(call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let topics = request.topics.map(|topics| {
        let topics = topics.into_iter().map(|topic| {
            OffsetFetchRequestTopics::default().with_name(topic.name).with_partition_indexes(topic.partition_indexes)
        });
        topics.collect()
    });
    let group = OffsetFetchRequestGroup::default().with_group_id(request.group_id).with_topics(topics);
    let partition =
        |index| OffsetFetchResponsePartition::default().with_partition_index(index).with_committed_offset(-1);
    let topic = |name, partitions| OffsetFetchResponseTopic::default().with_name(name).with_partitions(partitions);
    let topics = match fetch(call, &group, request.require_stable).await {
        Ok(fetched) => (fetched.into_iter())
            .map(|fetched| {
                let partitions = fetched.partitions.into_iter().map(|found| {
                    (partition(found.partition_index).with_committed_offset(found.committed_offset))
                        .with_committed_leader_epoch(found.committed_leader_epoch)
                        .with_metadata(found.metadata)
                        .with_error_code(found.error_code)
                });
                topic(fetched.name, partitions.collect())
            })
            .collect(),
        Err(error) if call.version >= 2 => return OffsetFetchResponse::default().with_error_code(error.code()),
        Err(error) => (group.topics.into_iter().flatten())
            .map(|asked| {
                let failed =
                    asked.partition_indexes.iter().map(|index| partition(*index).with_error_code(error.code()));
                topic(asked.name, failed.collect())
            })
            .collect(),
    };
    OffsetFetchResponse::default().with_topics(topics)
}
