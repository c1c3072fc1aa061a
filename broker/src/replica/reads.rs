//! Reading a replica: records, offsets and epochs. Each read takes all of its limits under one lock (KAFKA-9807).

use std::sync::Arc;

use bytes::Bytes;
use skidway_protocol::batch::{AbortedTransaction, BatchHeader, HEADER_BYTES};
use skidway_protocol::{ErrorCode, Isolation, LeaderEpoch, NodeId, Offset, PartitionId};
use skidway_storage::ProducerState;

use super::partition::{Partition, Slot};
use super::state::Replica;
use super::watch::Watch;
use crate::controller::{Extent, LogEnd};
use crate::local::OffsetQuery;
use crate::reply::Records;

const MAX_MARKERS_PASSED: usize = 64;

pub(crate) struct ReadRequest {
    pub offset: Offset,
    /// The leader epoch that the reader believes in.
    pub leader_epoch: Option<LeaderEpoch>,
    /// The epoch of the last record that it read.
    pub last_epoch: Option<LeaderEpoch>,
    pub max_bytes: usize,
    /// Whether the first batch is returned even if it is larger (KIP-74).
    pub at_least_one: bool,
    pub isolation: Isolation,
    pub follower_may_serve: bool,
}

#[derive(Default)]
pub(crate) struct Fetched {
    pub start: Offset,
    pub last_stable: Offset,
    pub high_watermark: Offset,
    pub records: Records,
    pub aborted: Vec<AbortedTransaction>,
    /// Whether there was anything to read, whether or not it fitted.
    pub has_more: bool,
    /// The replica that the reader should turn to.
    pub read_from: Option<NodeId>,
    pub diverged: Option<(LeaderEpoch, Offset)>,
}

pub(crate) struct Found {
    pub offset: Offset,
    pub timestamp: i64,
    pub leader_epoch: Option<LeaderEpoch>,
}

/// A leader's log at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leading {
    pub epoch: LeaderEpoch,
    pub start: Offset,
    pub end: Offset,
}

/// One replica at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplicaView {
    pub id: PartitionId,
    pub topic: Arc<str>,
    pub leader_epoch: LeaderEpoch,
    pub is_leader: bool,
    pub start: Offset,
    pub last_stable: Offset,
    pub high_watermark: Offset,
    pub flushed: Offset,
    pub end: Offset,
    pub size_bytes: u64,
}

impl Replica {
    fn visible_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.log.high_watermark(),
            Isolation::ReadCommitted => self.log.last_stable_offset(),
        }
    }

    fn no_records(&self) -> Fetched {
        let log = &self.log;
        Fetched {
            start: log.start_offset(),
            last_stable: log.last_stable_offset(),
            high_watermark: log.high_watermark(),
            ..Fetched::default()
        }
    }
}

impl Partition {
    /// Reads what is committed, and marks `watch` at the next change of that.
    pub fn read(self: &Arc<Self>, request: &ReadRequest, watch: &Arc<Watch>) -> Result<Fetched, ErrorCode> {
        let mut inner = self.inner.lock();
        inner.consumers.add(watch);
        let replica = inner.replica()?;
        replica.check_epoch(request.leader_epoch)?;
        if replica.leadership.is_none() && !(request.follower_may_serve && replica.state.isr.contains(&replica.node)) {
            return Err(ErrorCode::NotLeaderOrFollower);
        }
        let (log, mut fetched) = (&replica.log, replica.no_records());
        if let Some(last) = request.last_epoch.filter(|_| request.offset >= fetched.start) {
            let (epoch, end) = log.end_offset_for_epoch(last).ok_or(ErrorCode::OffsetOutOfRange)?;
            if epoch < last || end < request.offset {
                return Ok(Fetched { diverged: Some((epoch, end)), ..fetched });
            }
        }
        if !(fetched.start..=log.end_offset()).contains(&request.offset) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        let upto = replica.visible_end(request.isolation);
        fetched.has_more = request.offset < upto;
        if !fetched.has_more {
            return Ok(fetched);
        }
        let slice = log.read(request.offset, upto, request.max_bytes, request.at_least_one);
        if let (Ok(Some(slice)), Isolation::ReadCommitted) = (&slice, request.isolation) {
            fetched.aborted = log.aborted_transactions(request.offset, slice.next_offset);
        }
        drop(inner);
        let records = slice.and_then(|slice| slice.map(Records::new).transpose());
        fetched.records = records.map_err(|error| self.fault("read", &error))?.unwrap_or_default();
        Ok(fetched)
    }

    /// Sends the reader to a follower, if this leader is not near it and one that is holds the offset (KIP-392).
    pub fn nearer_replica(&self, request: &ReadRequest, is_near: impl Fn(NodeId) -> bool) -> Option<Fetched> {
        let mut inner = self.inner.lock();
        let replica = inner.replica().ok().filter(|replica| !is_near(replica.node))?;
        let nearer = replica
            .as_leader(request.leader_epoch)
            .ok()?
            .holders(&replica.state, request.offset)
            .find(|&node| is_near(node))?;
        Some(Fetched { read_from: Some(nearer), ..replica.no_records() })
    }

    /// Whole batches from `from` on, committed or not, whatever this replica's role. Empty at the log's end.
    pub fn read_log(self: &Arc<Self>, from: Offset, max_bytes: usize) -> Result<Bytes, ErrorCode> {
        let slice = self
            .inner
            .lock()
            .replica()
            .map(|replica| replica.log.read(from, replica.log.end_offset(), max_bytes, true))?;
        let bytes = slice.and_then(|slice| slice.map(|slice| slice.read_to_bytes()).transpose());
        Ok(bytes.map_err(|error| self.fault("read", &error))?.unwrap_or_default())
    }

    /// The time of the first batch of records from `from` on, or from the log's start if that is later. Blocks.
    pub fn time_at(&self, mut from: Offset) -> Option<i64> {
        for _ in 0..MAX_MARKERS_PASSED {
            let slice = {
                let mut inner = self.inner.lock();
                let log = &inner.replica().ok()?.log;
                log.read(from.max(log.start_offset()), log.high_watermark(), 0, true).ok()??
            };
            let mut bytes = [0; HEADER_BYTES];
            slice.file.read_at(&mut bytes, slice.position).ok()?;
            let header = BatchHeader::parse(&bytes).ok().filter(|_| !slice.is_stale())?;
            if !header.is_control() && header.record_count > 0 {
                // Otherwise the base is not a time of this batch's records.
                let has_base = !header.is_log_append_time() && header.delete_horizon_ms().is_none();
                return Some(if has_base { header.base_timestamp } else { header.max_timestamp }).filter(|ms| *ms >= 0);
            }
            from = header.next_offset();
        }
        None
    }

    pub async fn find_offset(
        self: &Arc<Self>,
        query: OffsetQuery,
        isolation: Isolation,
        leader_epoch: Option<LeaderEpoch>,
    ) -> Result<Option<Found>, ErrorCode> {
        let (lookup, is_current) = {
            let mut inner = self.inner.lock();
            let replica = inner.replica()?;
            // Until then an earlier leader may have shown more, and offsets would seem to go backwards (KIP-207).
            let is_current = replica.log.high_watermark() >= replica.as_leader(leader_epoch)?.epoch_start;
            let (log, upto) = (&replica.log, replica.visible_end(isolation));
            let at = |offset, leader_epoch| Ok(Some(Found { offset, timestamp: -1, leader_epoch }));
            let lookup = match query {
                OffsetQuery::Earliest => return at(log.start_offset(), log.epoch_at(log.start_offset())),
                OffsetQuery::Latest if is_current => return at(upto, Some(replica.state.leader_epoch)),
                OffsetQuery::Latest => return Err(ErrorCode::OffsetNotAvailable),
                OffsetQuery::MaxTimestamp => log.offset_of_max_timestamp(upto),
                OffsetQuery::Timestamp(timestamp) => log.offset_for_timestamp(timestamp, upto),
            };
            (lookup, is_current)
        };
        let found =
            self.shared.host.blocking(move || lookup?.run()).await.map_err(|error| self.fault("search", &error))?;
        match found {
            None if !is_current => Err(ErrorCode::OffsetNotAvailable),
            found => Ok(found.map(|found| Found {
                offset: found.offset,
                timestamp: found.timestamp,
                leader_epoch: Some(found.epoch),
            })),
        }
    }

    /// The greatest epoch not above `epoch`, and where it ends. None for an epoch that is yet to come.
    pub fn end_of_epoch(
        &self,
        epoch: LeaderEpoch,
        current: Option<LeaderEpoch>,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        let mut inner = self.inner.lock();
        let replica = inner.replica()?;
        replica.as_leader(current)?;
        Ok(replica.log.end_offset_for_epoch(epoch).filter(|_| epoch > LeaderEpoch::NONE))
    }

    pub fn producers(&self) -> Result<Vec<ProducerState>, ErrorCode> {
        Ok(self.inner.lock().replica()?.log.producers().collect())
    }

    /// Fails unless this node leads.
    pub fn leading(&self) -> Result<Leading, ErrorCode> {
        let mut inner = self.inner.lock();
        let replica = inner.replica()?;
        replica.as_leader(None)?;
        Ok(Leading {
            epoch: replica.state.leader_epoch,
            start: replica.log.start_offset(),
            end: replica.log.end_offset(),
        })
    }

    pub fn extent(&self) -> Extent {
        match &self.inner.lock().slot {
            Slot::Online(replica) => Extent::Whole(LogEnd::of(&replica.log)),
            Slot::Damaged(reach) => Extent::Offline(*reach),
            Slot::Failed | Slot::Closed => Extent::Offline(None),
        }
    }

    pub(super) fn view(&self) -> Option<ReplicaView> {
        let mut inner = self.inner.lock();
        let replica = inner.replica().ok()?;
        let Fetched { start, last_stable, high_watermark, .. } = replica.no_records();
        Some(ReplicaView {
            id: self.id,
            topic: self.topic.clone(),
            leader_epoch: replica.state.leader_epoch,
            is_leader: replica.leadership.is_some(),
            start,
            last_stable,
            high_watermark,
            flushed: replica.log.flushed_offset(),
            end: replica.log.end_offset(),
            size_bytes: replica.log.size_bytes(),
        })
    }
}
