//! Questions that take reading to answer. Each is planned under the partition's lock and run without it.

use std::sync::Arc;

use bytes::Bytes;
use skidway_protocol::batch::{BatchHeader, NO_TIMESTAMP};
use skidway_protocol::{LeaderEpoch, Offset};

use super::Log;
use crate::directory::{Directory, Generation};
use crate::error::LogError;
use crate::fs::File;
use crate::names;
use crate::producers::Producers;
use crate::segment::{LONG_READ_BYTES, SHORT_READ_BYTES, Scanner, Segment};

/// A record that was found by its timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: Offset,
    pub timestamp: i64,
    pub epoch: LeaderEpoch,
}

#[derive(Debug)]
#[must_use]
pub struct TimeLookup {
    directory: Arc<Directory>,
    generation: Generation,
    /// `None` asks for the greatest timestamp.
    timestamp: Option<i64>,
    offsets: std::ops::Range<Offset>,
    candidates: Vec<(Segment, Arc<dyn File>)>,
}

#[derive(Debug)]
#[must_use]
pub struct StartSnapshot {
    directory: Arc<Directory>,
    generation: Generation,
    start: Offset,
    segment: Segment,
    file: Option<Arc<dyn File>>,
}

impl Log {
    /// Plans to find the first record below `upto` whose timestamp is at least `timestamp`.
    pub fn offset_for_timestamp(&self, timestamp: i64, upto: Offset) -> Result<TimeLookup, LogError> {
        // The first candidate can disappoint, if its late records lie below the start.
        let candidates = self.segments_below(upto).filter(|segment| segment.summary.max_timestamp >= timestamp);
        self.plan_lookup(Some(timestamp), upto, candidates.take(2))
    }

    /// Plans to find the first record with the greatest timestamp below `upto`.
    pub fn offset_of_max_timestamp(&self, upto: Offset) -> Result<TimeLookup, LogError> {
        let is_inner = |segment: &&Segment| segment.summary.base >= self.start && segment.summary.end <= upto;
        let inner = self.segments_below(upto).filter(is_inner);
        let best =
            inner.min_by_key(|segment| std::cmp::Reverse(segment.summary.max_timestamp)).map(|best| best.summary.base);
        let candidates =
            self.segments_below(upto).filter(|segment| !is_inner(segment) || Some(segment.summary.base) == best);
        self.plan_lookup(None, upto, candidates)
    }

    fn segments_below(&self, upto: Offset) -> impl Iterator<Item = &Segment> {
        let segments = self.contents.segments_from(self.start).iter();
        segments.take_while(move |segment| segment.summary.base < upto).filter(|segment| segment.summary.size > 0)
    }

    fn plan_lookup<'a>(
        &self,
        timestamp: Option<i64>,
        upto: Offset,
        candidates: impl Iterator<Item = &'a Segment>,
    ) -> Result<TimeLookup, LogError> {
        self.check_usable()?;
        Ok(TimeLookup {
            directory: self.directory.clone(),
            generation: self.directory.generation(),
            timestamp,
            offsets: self.start..upto,
            candidates: candidates
                .map(|segment| Ok((segment.clone(), segment.log.get()?)))
                .collect::<Result<_, LogError>>()?,
        })
    }

    /// Plans to work out the producers' state at the log's start, for a follower that must begin there.
    pub fn producer_snapshot_at_start(&self) -> Result<StartSnapshot, LogError> {
        self.check_usable()?;
        let mut segment = self.contents.segments_from(self.start)[0].clone();
        if segment.snapshot.is_none() {
            segment.snapshot =
                self.directory.read(&names::numbered(segment.summary.base, names::SNAPSHOT))?.map(Bytes::from);
        }
        let file = (segment.summary.size > 0).then(|| segment.log.get()).transpose()?;
        let (directory, generation) = (self.directory.clone(), self.directory.generation());
        Ok(StartSnapshot { directory, generation, start: self.start, segment, file })
    }
}

impl TimeLookup {
    pub fn run(self) -> Result<Option<Found>, LogError> {
        let result = self.search();
        self.directory.check(self.generation)?;
        result
    }

    fn search(&self) -> Result<Option<Found>, LogError> {
        let mut best = None;
        for (segment, file) in &self.candidates {
            let found = match self.timestamp {
                Some(timestamp) => self.first_at(segment, file, timestamp)?,
                None => self.greatest(segment, file)?,
            };
            if found.is_some() && self.timestamp.is_some() {
                return Ok(found);
            }
            if found.map(|found| found.timestamp) > best.map(|best: Found| best.timestamp) {
                best = found;
            }
        }
        Ok(best)
    }

    fn first_at(&self, segment: &Segment, file: &Arc<dyn File>, timestamp: i64) -> Result<Option<Found>, LogError> {
        let mut scanner = segment.scan_near_time(file.clone(), timestamp)?;
        while let Some(header) = scanner.header()?.filter(|header| header.base_offset < self.offsets.end) {
            if header.max_timestamp >= timestamp && header.last_offset() >= self.offsets.start {
                let mut first = None;
                self.visit(&mut scanner, &header, |found| {
                    first = first.or((found.timestamp >= timestamp).then_some(found))
                })?;
                if first.is_some() {
                    return Ok(first);
                }
            }
            scanner.advance(&header);
        }
        Ok(None)
    }

    fn greatest(&self, segment: &Segment, file: &Arc<dyn File>) -> Result<Option<Found>, LogError> {
        let mut timestamp = segment.summary.max_timestamp;
        if timestamp == NO_TIMESTAMP {
            return Ok(None);
        }
        if self.offsets.contains(&segment.summary.max_timestamp_offset)
            && let Some(found) = self.first_at(segment, file, timestamp)?
        {
            return Ok(Some(found));
        }
        // The segment's latest record is out of range. Headers settle it, but for the batches that straddle an edge.
        timestamp = NO_TIMESTAMP;
        let mut scanner = segment.scan_near(file.clone(), self.offsets.start, u64::MAX, SHORT_READ_BYTES);
        while let Some(header) = scanner.header()?.filter(|header| header.base_offset < self.offsets.end) {
            if header.max_timestamp > timestamp && header.record_count > 0 {
                if header.base_offset >= self.offsets.start && header.last_offset() < self.offsets.end {
                    timestamp = header.max_timestamp;
                } else {
                    self.visit(&mut scanner, &header, |found| timestamp = timestamp.max(found.timestamp))?;
                }
            }
            scanner.advance(&header);
        }
        if timestamp == NO_TIMESTAMP { Ok(None) } else { self.first_at(segment, file, timestamp) }
    }

    /// Shows `visitor` those records of the current batch that are in range.
    fn visit(
        &self,
        scanner: &mut Scanner,
        header: &BatchHeader,
        mut visitor: impl FnMut(Found),
    ) -> Result<(), LogError> {
        scanner.for_each_record(header, |record| {
            if self.offsets.contains(&record.offset) {
                visitor(Found { offset: record.offset, timestamp: record.timestamp, epoch: header.leader_epoch });
            }
        })
    }
}

impl StartSnapshot {
    /// The log's start, and the snapshot to give to [`Log::reset_to`] with it.
    pub fn run(self) -> Result<(Offset, Bytes), LogError> {
        let result = self.replay();
        self.directory.check(self.generation)?;
        Ok((self.start, result?.to_snapshot()))
    }

    fn replay(&self) -> Result<Producers, LogError> {
        let mut producers = self.segment.snapshot.as_deref().and_then(Producers::from_snapshot).unwrap_or_default();
        let Some(file) = &self.file else { return Ok(producers) };
        let mut scanner = self.segment.scan(file.clone(), 0, LONG_READ_BYTES);
        while let Some(header) = scanner.header()?.filter(|header| header.last_offset() < self.start) {
            let marker = scanner.batch(&header)?.marker().map_err(|error| scanner.damage(error))?;
            producers.apply(&header, marker, self.segment.summary.arrival_ms.1);
            producers.set_high_watermark(self.start);
            scanner.advance(&header);
        }
        Ok(producers)
    }
}
