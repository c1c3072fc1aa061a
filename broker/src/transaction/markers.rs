//! Writing a transaction's markers, at the leaders of its partitions.
//!
//! An attempt that timed out may still arrive, after its retry has succeeded and the producer's next transaction has
//! begun, and would end that one. So a leader remembers each retry, and passes over a marker that is no newer. An
//! attempt names the leader epoch that it is for, so that memory need not outlast the epoch.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skidway_protocol::batch::{Marker, ValidBatch};
use skidway_protocol::{ErrorCode, LeaderEpoch, Offset, PartitionId, ProducerId};

use super::Producer;
use crate::Broker;
use crate::coordinator::{self, Shard, catch_up, code_of};
use crate::group::GroupShard;
use crate::metadata::OFFSETS_TOPIC;
use crate::peer::Rpc;
use crate::replica::{Partition, Receipt, Stage};

const DURABLE_TIMEOUT_MS: u64 = 5000;
/// Far longer than a request can be on its way.
const REMEMBERED_MS: u64 = 15 * 60_000;
const STRIPES: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WriteMarkers {
    pub(super) producer: Producer,
    pub(super) marker: Marker,
    /// The offset of the coordinator's record, which orders one producer's transactions.
    pub(super) decided_at: Offset,
    pub(super) is_retry: bool,
    pub(super) partitions: Vec<(PartitionId, LeaderEpoch)>,
    pub(super) seen: u64,
}

/// The retried markers that this node has appended. One producer's markers are appended under one stripe's lock.
#[derive(Default)]
pub(crate) struct RetriedMarkers([Mutex<Stripe>; STRIPES]);

#[derive(Default)]
struct Stripe {
    appended: BTreeMap<(ProducerId, PartitionId, LeaderEpoch), Retry>,
    next_pruning_ms: u64,
}

struct Retry {
    /// The coordinator's epoch, and the offset of its record.
    order: (i32, Offset),
    end: Offset,
    forget_at_ms: u64,
}

impl Stripe {
    /// Calls `append` unless a retry of this marker or a later one is in the log. Returns the offset after the marker.
    fn append_once(
        &mut self,
        request: &WriteMarkers,
        (partition, epoch): (PartitionId, LeaderEpoch),
        now_ms: u64,
        append: impl FnOnce() -> Result<Offset, ErrorCode>,
    ) -> Result<Offset, ErrorCode> {
        if now_ms >= self.next_pruning_ms {
            self.appended.retain(|_, retry| retry.forget_at_ms > now_ms);
            self.next_pruning_ms = now_ms + REMEMBERED_MS;
        }
        let (key, order) =
            ((request.producer.id, partition, epoch), (request.marker.coordinator_epoch, request.decided_at));
        if let Some(retry) = self.appended.get(&key).filter(|retry| retry.order >= order) {
            return Ok(retry.end);
        }
        let end = append()?;
        if request.is_retry {
            self.appended.insert(key, Retry { order, end, forget_at_ms: now_ms + REMEMBERED_MS });
        }
        Ok(end)
    }
}

/// A partition that this node is about to mark. The group coordinator has to see those of its own topic.
struct Target {
    partition: Arc<Partition>,
    groups: Option<Arc<Shard<GroupShard>>>,
}

impl Target {
    async fn find(broker: &Arc<Broker>, id: PartitionId) -> Result<Self, ErrorCode> {
        let partition = broker.replicas.get(id).ok_or(ErrorCode::NotLeaderOrFollower)?;
        let groups = match &*partition.topic {
            OFFSETS_TOPIC => Some(coordinator::shard_at(broker, id).await.or(Err(ErrorCode::NotLeaderOrFollower))?),
            _ => None,
        };
        Ok(Self { partition, groups })
    }

    fn append(&self, batch: &ValidBatch, marker: Marker, epoch: LeaderEpoch) -> Result<Offset, ErrorCode> {
        let receipt: Receipt = match &self.groups {
            Some(shard) if shard.epoch != epoch => return Err(ErrorCode::NotLeaderOrFollower),
            Some(shard) => shard.append_marker(batch, marker)?,
            None => self
                .partition
                .append_as_coordinator(batch, Some(epoch), Stage::Durable)
                .map_err(|refusal| refusal.code())?,
        };
        Ok(receipt.end)
    }

    async fn wait_for_disk(&self, broker: &Broker, epoch: LeaderEpoch, end: Offset) -> Result<(), ErrorCode> {
        let durable = broker.host.timeout(DURABLE_TIMEOUT_MS, self.partition.wait(epoch, end, Stage::Durable));
        durable.await.unwrap_or(Err(ErrorCode::RequestTimedOut))
    }
}

impl Rpc for WriteMarkers {
    /// An error code for each partition.
    type Reply = Vec<i16>;

    fn timeout_ms(&self) -> u64 {
        2 * DURABLE_TIMEOUT_MS
    }

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        // A node that stays behind refuses the leader epochs by itself.
        let _ = catch_up(&broker, self.seen).await;
        let batch = self.marker.to_batch(self.producer.id, self.producer.epoch, broker.host.wall_ms());
        let stripe = &broker.retried_markers.0[self.producer.id.0 as usize % STRIPES];
        let write = async |id, epoch| {
            let target = Target::find(&broker, id).await?;
            let append = || target.append(&batch, self.marker, epoch);
            let end = stripe.lock().append_once(&self, (id, epoch), broker.host.monotonic_ms(), append)?;
            target.wait_for_disk(&broker, epoch, end).await
        };
        let writes: Vec<_> = self.partitions.iter().map(|&(id, epoch)| write(id, epoch)).collect();
        join_all(writes).await.iter().map(code_of).collect()
    }
}

/// Writes one marker that no coordinator asked for, if this node leads the partition.
pub(crate) async fn write_marker(
    broker: &Arc<Broker>,
    id: PartitionId,
    producer: Producer,
    marker: Marker,
) -> Result<(), ErrorCode> {
    let target = Target::find(broker, id).await?;
    let epoch = target.partition.leading()?.epoch;
    let end = target.append(&marker.to_batch(producer.id, producer.epoch, broker.host.wall_ms()), marker, epoch)?;
    target.wait_for_disk(broker, epoch, end).await
}

#[cfg(test)]
mod tests {
    use skidway_protocol::batch::Outcome;
    use skidway_protocol::{ProducerEpoch, TopicId};

    use super::*;

    #[test]
    fn an_attempt_that_arrives_after_its_retry_cannot_end_the_next_transaction() {
        let (mut stripe, mut log) = (Stripe::default(), Vec::new());
        let mut deliver = |decided_at, is_retry, leader_epoch| {
            let request = WriteMarkers {
                producer: Producer { id: ProducerId(7), epoch: ProducerEpoch(0) },
                marker: Marker { outcome: Outcome::Abort, coordinator_epoch: 3 },
                decided_at: Offset(decided_at),
                is_retry,
                partitions: Vec::new(),
                seen: 0,
            };
            let target = (PartitionId { topic: TopicId::NONE, index: 0 }, LeaderEpoch(leader_epoch));
            let append = || {
                log.push(decided_at);
                Ok(Offset(log.len() as i64))
            };
            stripe.append_once(&request, target, 0, append).unwrap().0
        };
        assert_eq!([deliver(10, true, 1), deliver(10, false, 1)], [1, 1]);
        assert_eq!([deliver(20, false, 1), deliver(10, true, 1)], [2, 1]);
        // A new leader epoch may have cut the marker from the log, so it is written again.
        assert_eq!([deliver(30, true, 1), deliver(30, true, 2)], [3, 4]);
        assert_eq!(log, [10, 20, 30, 30]);
    }
}
