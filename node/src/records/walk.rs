//! Going through one partition, forwards or backwards, a bounded step at a time.
//!
//! A log can only be read forwards, so a step backwards reads a span of offsets and keeps its last records. The span
//! adapts, since compaction and aborted transactions can leave any stretch of offsets empty.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use skidway_broker::metadata::Topic;
use skidway_broker::{Broker, CommittedRead};
use skidway_protocol::batch::{BatchError, Record, read_committed};
use skidway_protocol::{Offset, PartitionId};

use super::view::PREVIEW_BYTES;
use super::{RecordView, Start};
use crate::observe::Snapshot;

const PAGE_READ_BYTES: usize = 128 << 10;
const SEARCH_READ_BYTES: usize = 1 << 20;
/// A span that holds more than this is given up for a shorter one.
const MAX_SPAN_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Direction {
    Newer,
    Older,
}

/// A walk through each chosen partition that can be read, and where every one of them began.
pub(crate) struct Walks {
    pub(super) direction: Direction,
    pub(super) walks: Vec<Walk>,
    pub(super) origins: BTreeMap<i32, i64>,
    pub(super) problems: Vec<String>,
}

pub(super) struct Walk {
    broker: Arc<Broker>,
    pub id: PartitionId,
    /// What can be read of the partition, and what of that lies ahead.
    pub log: Range<i64>,
    pub ahead: Range<i64>,
    direction: Direction,
    span: Option<i64>,
    pub scanned: Scanned,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Scanned {
    pub records: u64,
    pub bytes: u64,
}

/// Picks records from what is read.
#[derive(Clone)]
struct Sieve {
    partition: i32,
    offsets: Range<i64>,
    pattern: Option<Regex>,
    shown_bytes: usize,
    wanted: usize,
    keeps_last: bool,
    kept: VecDeque<RecordView>,
    has_dropped: bool,
    records: u64,
}

impl Walks {
    pub async fn begin(
        (broker, snapshot): (&Arc<Broker>, &Snapshot),
        topic: &Topic,
        partition: Option<i32>,
        start: Start,
        direction: Direction,
    ) -> Self {
        let origins = if let Start::Cursor(places) = &start { places.clone() } else { BTreeMap::new() };
        let mut all = Self { direction, walks: Vec::new(), origins, problems: Vec::new() };
        for (id, _) in topic.states().filter(|(id, _)| partition.is_none_or(|chosen| chosen == id.index)) {
            let Some(marks) = snapshot.marks(id).filter(|marks| !marks.stale) else {
                all.problems.push(problem(id, "it has no leader that answers"));
                continue;
            };
            let origin = match &start {
                Start::At(position) => position.resolve(broker, id, marks).await,
                Start::Cursor(places) => Ok(places.get(&id.index).copied().unwrap_or(marks.start)),
            };
            let log = marks.start..marks.last_stable.max(marks.start);
            match origin.map(|origin| origin.clamp(log.start, log.end)) {
                Err(refusal) => all.problems.push(problem(id, refusal)),
                Ok(origin) => {
                    let ahead = if direction == Direction::Newer { origin..log.end } else { log.start..origin };
                    let (broker, scanned) = (broker.clone(), Scanned::default());
                    all.walks.push(Walk { broker, id, log, ahead, direction, span: None, scanned });
                    all.origins.insert(id.index, origin);
                }
            }
        }
        all
    }
}

pub(super) fn problem(id: PartitionId, cause: impl std::fmt::Display) -> String {
    format!("partition {} cannot be read: {cause}", id.index)
}

/// The whole of one record. None if it was compacted away or aborted, or is a marker.
pub(crate) async fn read_one(broker: &Arc<Broker>, id: PartitionId, offset: i64) -> Result<Option<RecordView>, String> {
    let sieve = Sieve { shown_bytes: usize::MAX, ..Sieve::new(id, offset..offset.saturating_add(1), None, 1) };
    Ok(sieve.read(broker, id, 0).await?.0.kept.pop_front())
}

impl Walk {
    /// Where a later walk would go on.
    pub fn place(&self) -> i64 {
        if self.direction == Direction::Newer { self.ahead.start } else { self.ahead.end }
    }

    /// Up to `wanted` records that match, in the walk's order. It may find none and still get further.
    pub async fn step(&mut self, pattern: Option<&Regex>, wanted: usize) -> Result<Vec<RecordView>, String> {
        let read_bytes = if pattern.is_some() { SEARCH_READ_BYTES } else { PAGE_READ_BYTES };
        let mut sieve = Sieve::new(self.id, self.ahead.clone(), pattern.cloned(), wanted);
        if self.direction == Direction::Newer {
            let (sieve, bytes) = sieve.read(&self.broker, self.id, read_bytes).await?;
            self.ahead.start = sieve.offsets.start.min(self.ahead.end);
            self.scanned = Scanned { records: self.scanned.records + sieve.records, bytes: self.scanned.bytes + bytes };
            return Ok(sieve.kept.into());
        }

        let (span, mut bytes) = (self.span.unwrap_or(wanted as i64), 0);
        let from = self.ahead.end.saturating_sub(span).max(self.ahead.start);
        (sieve.offsets.start, sieve.keeps_last) = (from, true);
        while !sieve.offsets.is_empty() {
            if bytes > MAX_SPAN_BYTES && span > 1 {
                self.span = Some((span / 8).max(1));
                return Ok(Vec::new());
            }
            let read;
            (sieve, read) = sieve.read(&self.broker, self.id, read_bytes).await?;
            bytes += read;
        }
        self.span = Some(if bytes <= 4 * read_bytes as u64 { span.saturating_mul(4) } else { span });
        self.ahead.end = sieve.kept.front().filter(|_| sieve.has_dropped).map_or(from, |oldest| oldest.offset.0);
        self.scanned = Scanned { records: self.scanned.records + sieve.records, bytes: self.scanned.bytes + bytes };
        Ok(sieve.kept.into_iter().rev().collect())
    }
}

impl Sieve {
    fn new(id: PartitionId, offsets: Range<i64>, pattern: Option<Regex>, wanted: usize) -> Self {
        let (partition, kept, shown_bytes) = (id.index, VecDeque::new(), PREVIEW_BYTES);
        Self {
            partition,
            offsets,
            pattern,
            shown_bytes,
            wanted,
            keeps_last: false,
            kept,
            has_dropped: false,
            records: 0,
        }
    }

    /// Reads once, and moves the start of its offsets past what it has seen. Also gives the size of the read.
    async fn read(mut self, broker: &Arc<Broker>, id: PartitionId, max_bytes: usize) -> Result<(Self, u64), String> {
        let read = broker.read_committed(id, Offset(self.offsets.start), max_bytes, 0).await;
        let read = read.map_err(|refusal| refusal.message)?;
        // Decompressing and matching can take long, and the caller's thread also serves Kafka clients.
        let sifting = tokio::task::spawn_blocking(move || self.sift(&read).map(|()| (self, read.bytes.len() as u64)));
        sifting.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    fn sift(&mut self, read: &CommittedRead) -> Result<(), BatchError> {
        let mut batches = read_committed(&read.bytes, read.aborted());
        for batch in &mut batches {
            let batch = batch?;
            if batch.header.base_offset.0 >= self.offsets.end {
                break;
            }
            batch.verify_crc()?;
            let mut records = batch.records();
            while let Some(record) = records.next_record()? {
                if !self.offsets.contains(&record.offset.0) {
                    continue;
                }
                self.records += 1;
                if !self.matches(&record) {
                    continue;
                }
                if self.kept.len() == self.wanted {
                    self.has_dropped = self.kept.pop_front().is_some();
                }
                self.kept.push_back(RecordView::of(self.partition, &record, self.shown_bytes));
                if self.kept.len() == self.wanted && !self.keeps_last {
                    self.offsets.start = record.offset.0 + 1;
                    return Ok(());
                }
            }
        }
        self.offsets.start = batches.next_offset().map_or(self.offsets.end, |next| next.0);
        Ok(())
    }

    fn matches(&self, record: &Record<'_>) -> bool {
        let Some(pattern) = &self.pattern else { return true };
        let headers = record.headers.iter().flat_map(|header| [Some(header.key), header.value]);
        [record.key, record.value].into_iter().chain(headers).flatten().any(|bytes| pattern.is_match(bytes))
    }
}
