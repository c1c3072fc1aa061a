//! What compaction keeps of each batch.
//!
//! - A record goes once a later committed record has its key. Aborted records go, and supersede nothing.
//! - A tombstone, or a marker whose transaction has no batch left, is first stamped with a delete horizon. It goes
//!   in a later pass, once that time has come and every replica has cleaned past it.
//! - A live producer's latest batch stays, emptied if need be, so that replicas can rebuild its sequence.
//! - Markers are never matched by key, and records with no key are never removed but by an abort.

use std::collections::{BTreeMap, BTreeSet};

use skidway_protocol::batch::{BatchBuilder, BatchHeader, Record, ValidBatch};
use skidway_protocol::{Offset, ProducerEpoch, ProducerId};

use super::keys::{Digest, LatestOffsets, RUN};
use crate::error::LogError;
use crate::segment::{Abort, Scanner};

pub(super) enum Verdict {
    Keep,
    Replace(ValidBatch),
    Drop,
}

/// The offset ranges of aborted transactions.
pub(super) struct Aborted(BTreeMap<(ProducerId, Offset), Offset>);

pub(super) struct Filter<'a> {
    pub latest: LatestOffsets,
    /// Records from here on were not looked at for their keys, and stay as they are.
    pub end: Offset,
    pub aborted: &'a Aborted,
    pub producers: &'a BTreeMap<ProducerId, (ProducerEpoch, Option<Offset>)>,
    pub now_ms: i64,
    pub new_horizon_ms: i64,
    pub removable_below: Offset,
    /// The producers whose current transaction has kept a batch.
    pub with_batches: BTreeSet<ProducerId>,
    pub awaiting: Option<(i64, Offset)>,
}

impl Aborted {
    pub fn new(aborts: impl Iterator<Item = Abort>) -> Self {
        Self(aborts.map(|abort| ((abort.producer_id, abort.marker_offset), abort.first_offset)).collect())
    }

    pub fn contains(&self, header: &BatchHeader) -> bool {
        let (id, offset) = (header.producer_id, header.base_offset);
        header.is_transactional()
            && self.0.range((id, offset)..=(id, Offset::MAX)).next().is_some_and(|(_, first)| *first <= offset)
    }
}

impl Filter<'_> {
    pub fn judge(&mut self, scanner: &mut Scanner, header: &BatchHeader) -> Result<Verdict, LogError> {
        if header.base_offset >= self.end {
            return Ok(Verdict::Keep);
        }
        if header.is_control() {
            return self.judge_marker(scanner, header);
        }
        let verdict = self.judge_data(scanner, header)?;
        if header.is_transactional() && !matches!(verdict, Verdict::Drop) {
            self.with_batches.insert(header.producer_id);
        }
        Ok(verdict)
    }

    fn judge_marker(&mut self, scanner: &mut Scanner, header: &BatchHeader) -> Result<Verdict, LogError> {
        let is_all_of_producer = self.producers.get(&header.producer_id) == Some(&(header.producer_epoch, None));
        if self.with_batches.remove(&header.producer_id) || is_all_of_producer {
            return Ok(Verdict::Keep);
        }
        if self.has_expired(header) || header.record_count == 0 {
            return Ok(Verdict::Drop);
        }
        let horizon = self.await_horizon(header);
        if header.delete_horizon_ms().is_some() {
            Ok(Verdict::Keep)
        } else {
            rewrite(scanner, header, Some(horizon), |_| true)
        }
    }

    fn judge_data(&mut self, scanner: &mut Scanner, header: &BatchHeader) -> Result<Verdict, LogError> {
        // One verdict for each record, so that a batch that stays whole is never compressed again.
        let (mut verdicts, mut has_tombstone) = (Vec::new(), false);
        if !self.aborted.contains(header) {
            let has_expired = self.has_expired(header);
            let mut judge = |run: &mut Vec<(Option<Digest>, Offset, bool)>| {
                self.latest.warm(run.iter().filter_map(|(digest, ..)| *digest));
                for (digest, offset, is_tombstone) in run.drain(..) {
                    let goes = (is_tombstone && has_expired)
                        || digest.is_some_and(|digest| self.latest.is_superseded(digest, offset));
                    has_tombstone |= is_tombstone && !goes;
                    verdicts.push(!goes);
                }
            };
            let mut run = Vec::new();
            scanner.for_each_record(header, |record| {
                let digest = record.key.filter(|_| record.offset < self.end).map(|key| self.latest.digest(key));
                run.push((digest, record.offset, digest.is_some() && record.value.is_none()));
                if run.len() == RUN {
                    judge(&mut run);
                }
            })?;
            judge(&mut run);
        }
        if !verdicts.contains(&true) {
            let latest = self.producers.get(&header.producer_id).and_then(|producer| producer.1);
            return Ok(match (latest == Some(header.last_offset()), header.record_count) {
                (false, _) => Verdict::Drop,
                (true, 0) => Verdict::Keep,
                (true, _) => Verdict::Replace(BatchBuilder::rewriting(header, None).finish()),
            });
        }
        // A horizon covers the whole batch, so it waits until the whole batch has been cleaned.
        let horizon = (has_tombstone && header.last_offset() < self.end).then(|| self.await_horizon(header));
        if !verdicts.contains(&false) && (horizon.is_none() || header.delete_horizon_ms().is_some()) {
            return Ok(Verdict::Keep);
        }
        let mut verdicts = verdicts.into_iter();
        rewrite(scanner, header, horizon, |_| verdicts.next().unwrap_or(true))
    }

    fn has_expired(&self, header: &BatchHeader) -> bool {
        header.delete_horizon_ms().is_some_and(|horizon| horizon <= self.now_ms)
            && header.last_offset() < self.removable_below
    }

    /// The batch's horizon, old or new. A later pass must come back for it.
    fn await_horizon(&mut self, header: &BatchHeader) -> i64 {
        let horizon = header.delete_horizon_ms().unwrap_or(self.new_horizon_ms);
        self.awaiting = Some((self.awaiting.map_or(horizon, |(latest, _)| latest.max(horizon)), header.last_offset()));
        horizon
    }
}

fn rewrite(
    scanner: &mut Scanner,
    header: &BatchHeader,
    horizon_ms: Option<i64>,
    mut keep: impl FnMut(&Record) -> bool,
) -> Result<Verdict, LogError> {
    let mut builder = BatchBuilder::rewriting(header, horizon_ms);
    scanner.for_each_record(header, |record| {
        if keep(record) {
            builder.push_record(record);
        }
    })?;
    Ok(Verdict::Replace(builder.finish()))
}
