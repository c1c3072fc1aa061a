//! OffsetCommit: store a group's offsets, and answer once they are committed.
//!
//! v2 to v4 carry a retention time, v6 added the leader epoch, v7 the instance id, and v9 member epochs (KIP-848).

use skidway_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use skidway_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use skidway_protocol::{LeaderEpoch, Offset};

use super::Call;
use super::coordinated::{codes, commit_error};
use crate::group::{self, Claim, CommitKind, NewOffset};

pub(super) async fn handle(call: &Call, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let claim = Claim {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id_or_member_epoch,
    };
    let kind = match call.version {
        9.. => CommitKind::PlainWithEpoch,
        _ => CommitKind::Plain { retention_ms: Some(request.retention_time_ms).filter(|ms| *ms >= 0) },
    };
    let offsets = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| NewOffset {
            topic: &topic.name,
            index: partition.partition_index,
            offset: Offset(partition.committed_offset),
            leader_epoch: LeaderEpoch(partition.committed_leader_epoch),
            metadata: partition.committed_metadata.as_deref().unwrap_or_default(),
        })
    });
    let (id, offsets): (_, Vec<_>) = (request.group_id.as_str(), offsets.collect());
    let committed = async {
        group::check_writable(id)?;
        group::run(&call.broker, id, |shard, step| shard.commit(step, id, (claim, kind), &offsets)).await
    };
    let mut next_code = codes(committed.await.map_err(commit_error));
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let answer = OffsetCommitResponsePartition::default().with_partition_index(partition.partition_index);
            answer.with_error_code(next_code())
        });
        OffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}
