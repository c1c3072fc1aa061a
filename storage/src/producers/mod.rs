//! What a partition remembers of its idempotent and transactional producers.
//!
//! The leader checks a batch before writing it. Applying checks nothing, so that followers and recovery accept
//! whatever the log holds, and all three end in the same state.

mod snapshot;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use skidway_protocol::batch::{BatchHeader, Marker, NO_SEQUENCE, Outcome, sequence_after};
use skidway_protocol::{Offset, ProducerEpoch, ProducerId};

use crate::error::AppendError;
use crate::segment::Abort;

/// Clients keep at most this many batches in flight.
const REMEMBERED_BATCHES: usize = 5;

/// One producer, as DescribeProducers reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerState {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
    pub last_sequence: i32,
    /// When its latest batch or marker reached this node.
    pub last_timestamp: i64,
    pub coordinator_epoch: i32,
    /// The first offset of its open transaction.
    pub transaction_start: Option<Offset>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Written {
    pub last_offset: Offset,
    pub offset_delta: i32,
    last_sequence: i32,
    pub timestamp: i64,
}

#[derive(Clone, Debug)]
struct Producer {
    epoch: ProducerEpoch,
    /// The latest batches of this epoch, oldest first.
    batches: VecDeque<Written>,
    last_timestamp: i64,
    coordinator_epoch: i32,
    transaction_start: Option<Offset>,
    /// Not in snapshots: it only invalidates tokens, which do not outlive the log's generation.
    last_marker: Offset,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Producers {
    by_id: BTreeMap<ProducerId, Producer>,
    /// The first offsets of open transactions.
    open: BTreeSet<Offset>,
    /// The first and marker offsets of transactions whose markers are not below the high watermark yet.
    pub unreplicated: BTreeMap<Offset, Offset>,
    /// For producers with no state here, the batch that must come first. Only a leader has these.
    awaited: BTreeMap<ProducerId, Awaited>,
}

#[derive(Clone, Copy, Debug)]
struct Awaited {
    epoch: ProducerEpoch,
    sequence: i32,
}

impl Producer {
    fn new(epoch: ProducerEpoch) -> Self {
        Self {
            epoch,
            batches: VecDeque::new(),
            last_timestamp: i64::MIN,
            coordinator_epoch: -1,
            transaction_start: None,
            last_marker: Offset::NONE,
        }
    }

    fn remember(&mut self, batch: Written) {
        if self.batches.len() == REMEMBERED_BATCHES {
            self.batches.pop_front();
        }
        self.batches.push_back(batch);
    }

    fn last_sequence(&self) -> i32 {
        self.batches.back().map_or(NO_SEQUENCE, |batch| batch.last_sequence)
    }
}

impl Producers {
    /// Checks a batch that is about to be written at its base offset. Returns the original if it is a retry.
    pub fn check(
        &self,
        header: &BatchHeader,
        marker: Option<Marker>,
        sequenced: bool,
    ) -> Result<Option<Written>, AppendError> {
        let (producer, found) = (header.producer_id, header.base_sequence);
        let sequenced = sequenced && header.has_producer_id() && !header.is_control();
        let Some(known) = self.by_id.get(&producer) else {
            if let Some(first) = self.awaited.get(&producer).filter(|first| sequenced && found > first.sequence) {
                return Err(AppendError::OutOfOrderSequence { producer, found, expected: first.sequence });
            }
            // Elsewhere an unknown producer may have expired. Here its first batch was refused or is still to come.
            if sequenced && found != 0 && header.base_offset == Offset::ZERO {
                return Err(AppendError::UnknownProducer { producer, found });
            }
            return Ok(None);
        };
        if header.producer_epoch < known.epoch {
            return Err(AppendError::ProducerFenced { producer, found: header.producer_epoch, current: known.epoch });
        }
        if let Some(Marker { coordinator_epoch: found, .. }) = marker
            && found < known.coordinator_epoch
        {
            return Err(AppendError::CoordinatorFenced { producer, found, current: known.coordinator_epoch });
        }
        if sequenced {
            let mut expected = 0;
            if header.producer_epoch == known.epoch {
                let sent = (header.last_sequence(), header.last_offset_delta);
                if let Some(original) = known.batches.iter().find(|old| (old.last_sequence, old.offset_delta) == sent) {
                    return Ok(Some(*original));
                }
                expected = sequence_after(known.last_sequence(), 1);
            }
            if found != expected {
                return Err(AppendError::OutOfOrderSequence { producer, found, expected });
            }
        }
        if known.transaction_start.is_some() && !header.is_transactional() {
            return Err(AppendError::OutsideTransaction(producer));
        }
        Ok(None)
    }

    /// Lets no batch of a producer without state overtake the one at `sequence`. At most `limit` are remembered.
    pub fn await_first(&mut self, id: ProducerId, epoch: ProducerEpoch, sequence: i32, limit: usize) {
        if self.by_id.contains_key(&id) {
            return;
        }
        if self.awaited.len() >= limit && !self.awaited.contains_key(&id) {
            // Ids rise with time, so this is the oldest producer.
            self.awaited.pop_first();
        }
        let first = self.awaited.entry(id).or_insert(Awaited { epoch, sequence });
        if epoch > first.epoch || (epoch == first.epoch && sequence < first.sequence) {
            *first = Awaited { epoch, sequence };
        }
    }

    /// Takes note of a batch in the log. Returns the transaction that it aborts.
    pub fn apply(&mut self, header: &BatchHeader, marker: Option<Marker>, now_ms: i64) -> Option<Abort> {
        if !header.has_producer_id() {
            return None;
        }
        self.awaited.remove(&header.producer_id);
        let producer = self.by_id.entry(header.producer_id).or_insert_with(|| Producer::new(header.producer_epoch));
        if producer.epoch != header.producer_epoch {
            producer.epoch = header.producer_epoch;
            producer.batches.clear();
        }
        let timestamp = if header.is_log_append_time() { header.max_timestamp } else { now_ms };
        producer.last_timestamp = producer.last_timestamp.max(timestamp);
        let last_offset = header.last_offset();
        if !header.is_control() {
            let (offset_delta, last_sequence) = (header.last_offset_delta, header.last_sequence());
            producer.remember(Written { last_offset, offset_delta, last_sequence, timestamp });
            if header.is_transactional() && producer.transaction_start.is_none() {
                producer.transaction_start = Some(header.base_offset);
                self.open.insert(header.base_offset);
            }
        }
        let marker = marker?;
        producer.coordinator_epoch = producer.coordinator_epoch.max(marker.coordinator_epoch);
        producer.last_marker = last_offset;
        let first_offset = producer.transaction_start.take()?;
        self.open.remove(&first_offset);
        self.unreplicated.insert(first_offset, last_offset);
        (marker.outcome == Outcome::Abort).then(|| Abort {
            producer_id: header.producer_id,
            first_offset,
            marker_offset: last_offset,
            stable_offset: self.open.first().copied().unwrap_or(last_offset + 1),
        })
    }

    pub fn set_high_watermark(&mut self, high_watermark: Offset) {
        // One that waits hides those after it, since they began later.
        while let Some(first) = self.unreplicated.first_entry().filter(|first| *first.get() < high_watermark) {
            first.remove();
        }
    }

    pub fn first_unstable_offset(&self) -> Option<Offset> {
        self.open.first().into_iter().chain(self.unreplicated.keys().next()).min().copied()
    }

    pub fn has_marker_from(&self, id: ProducerId, offset: Offset) -> bool {
        self.by_id.get(&id).is_some_and(|producer| producer.last_marker >= offset)
    }

    pub fn get(&self, id: ProducerId) -> Option<ProducerState> {
        self.by_id.get(&id).map(|producer| ProducerState {
            id,
            epoch: producer.epoch,
            last_sequence: producer.last_sequence(),
            last_timestamp: producer.last_timestamp,
            coordinator_epoch: producer.coordinator_epoch,
            transaction_start: producer.transaction_start,
        })
    }

    pub fn states(&self) -> impl Iterator<Item = ProducerState> {
        self.by_id.keys().filter_map(|id| self.get(*id))
    }

    /// Each producer's epoch and the last offset of its latest batch in that epoch.
    pub fn latest_batches(&self) -> BTreeMap<ProducerId, (ProducerEpoch, Option<Offset>)> {
        let latest = |producer: &Producer| (producer.epoch, producer.batches.back().map(|batch| batch.last_offset));
        self.by_id.iter().map(|(id, producer)| (*id, latest(producer))).collect()
    }

    /// Forgets producers last seen before `cutoff_ms`, unless they have a transaction open. Returns how many.
    pub fn expire(&mut self, cutoff_ms: i64) -> usize {
        let before = self.by_id.len();
        self.by_id.retain(|_, producer| producer.transaction_start.is_some() || producer.last_timestamp >= cutoff_ms);
        before - self.by_id.len()
    }

    /// Forgets the longest idle producers if more than `limit` have no transaction open.
    pub fn limit(&mut self, limit: usize) {
        if self.by_id.len().saturating_sub(self.open.len()) <= limit {
            return;
        }
        let idle = self.by_id.iter().filter(|(_, producer)| producer.transaction_start.is_none());
        let last_use = |producer: &Producer| {
            producer.batches.back().map_or(Offset::NONE, |batch| batch.last_offset).max(producer.last_marker)
        };
        let mut idle: Vec<_> = idle.map(|(id, producer)| (producer.last_timestamp, last_use(producer), *id)).collect();
        idle.sort_unstable();
        // An eighth more than needed, so that churn does not sort on every append.
        for (_, _, id) in &idle[..idle.len().saturating_sub(limit - limit / 8)] {
            self.by_id.remove(id);
        }
    }
}
