//! TxnOffsetCommit: write a group's offsets inside a transaction. They take effect with its commit marker.
//!
//! v2 added the leader epoch, v3 the member and its generation (KIP-447), v4 TRANSACTION_ABORTABLE, and v5 adds the
//! group's partition to the transaction by itself (KIP-890).

use skidway_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use skidway_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use skidway_protocol::{ErrorCode, LeaderEpoch, Offset};
use skidway_storage::rules::Rule;

use super::Call;
use super::coordinated::{codes, commit_error, producer};
use super::wire::partition_id;
use crate::coordinator::{self, Enlisted};
use crate::group::{self, Claim, CommitKind, GroupShard, NewOffset};
use crate::metadata::OFFSETS_TOPIC;
use crate::transaction;

/// The marker of the producer's last transaction may void one verification, and its repeats a few more.
const VERIFICATIONS: usize = 4;

pub(super) async fn handle(call: &Call, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let mut next_code = codes(commit(call, &request).await.map_err(|error| match error {
        // Clients of these versions do not retry a loading error (KAFKA-7296).
        ErrorCode::CoordinatorLoadInProgress if call.version < 2 => ErrorCode::CoordinatorNotAvailable,
        ErrorCode::InvalidTxnState if call.version >= 4 => ErrorCode::TransactionAbortable,
        error => commit_error(transaction::for_version(error, false)),
    }));
    let image = call.broker.image();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let answer = TxnOffsetCommitResponsePartition::default().with_partition_index(partition.partition_index);
            let (code, known) = (next_code(), partition_id(&image, &topic.name, partition.partition_index));
            answer.with_error_code(known.map_or_else(|refusal| refusal.code().code(), |_| code))
        });
        TxnOffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}

async fn commit(call: &Call, request: &TxnOffsetCommitRequest) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
    let (broker, id) = (&call.broker, request.group_id.as_str());
    let producer = producer(request.producer_id, request.producer_epoch);
    let claim = Claim {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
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
    let offsets: Vec<_> = offsets.collect();
    let image = broker.image();
    if offsets.iter().all(|offset| partition_id(&image, offset.topic, offset.index).is_err()) {
        return Err(ErrorCode::UnknownTopicOrPartition);
    }
    group::check_writable(id)?;
    let shard = coordinator::shard_of::<GroupShard>(broker, id).await?;
    for _ in 0..VERIFICATIONS {
        let token = shard.verification(producer.id, producer.epoch)?;
        if token.is_some() && Rule::VerifyTransactions.holds() {
            let partitions = vec![(OFFSETS_TOPIC.into(), shard.id.index)];
            transaction::enlist(broker, &request.transactional_id, producer, partitions, call.version >= 5).await?;
        }
        let enlisted = Enlisted { id: producer.id, epoch: producer.epoch, token };
        let kind = CommitKind::Transactional;
        match shard
            .run_in_transaction(broker, enlisted, |groups, step| groups.commit(step, id, (claim, kind), &offsets))
            .await
        {
            Err(ErrorCode::ConcurrentTransactions) => {}
            result => return result?,
        }
    }
    Err(ErrorCode::CoordinatorNotAvailable)
}
