//! One `.log` file and its indexes, in Kafka's formats.
//!
//! The offset and time indexes are hints: every entry is checked against the batch it names before it is used, so
//! a damaged one costs time and never a wrong answer. The abort index is not, so it is held whole and checksummed.

mod abort;
mod index;
mod scanner;
mod search;

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skidway_protocol::Offset;
use skidway_protocol::batch::{BatchHeader, NO_TIMESTAMP};

pub(crate) use abort::{ABORT_BYTES, Abort};
use index::Index;
pub(crate) use index::Unwritten;
pub(crate) use scanner::{LONG_READ_BYTES, SHORT_READ_BYTES, Scanner};
pub(crate) use search::Place;

use crate::directory::Directory;
use crate::fs::CachedFile;
use crate::names;

const OFFSET_ENTRY_BYTES: usize = 8;
const TIME_ENTRY_BYTES: usize = 12;
/// Indexes hold offsets and positions as 32-bit signed numbers.
pub(crate) const MAX_DISTANCE: i64 = i32::MAX as i64;
/// How many of its newest batches the active segment can find without a read.
const RECENT_BATCHES: usize = 64;
/// How much of each index the active segment keeps in memory once it is written. A multiple of both entry sizes.
const HELD_INDEX_BYTES: usize = 24 << 10;

/// All that is needed to go on with a segment without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub base: Offset,
    /// The offset after the last batch.
    pub end: Offset,
    pub size: u64,
    /// Of the offset, time and abort index.
    pub index_sizes: [usize; 3],
    pub aborts_crc: u32,
    pub max_timestamp: i64,
    /// The last offset of the first batch with that timestamp.
    pub max_timestamp_offset: Offset,
    indexed_position: u64,
    indexed_timestamp: i64,
    /// When the first and the last batch reached this node.
    pub arrival_ms: (i64, i64),
}

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub summary: Summary,
    pub log: CachedFile,
    offsets: Index,
    times: Index,
    aborts: Index,
    recent: VecDeque<Place>,
    pub has_files: bool,
    pub flushed_size: u64,
    /// The producers at the base offset, until a checkpoint has written them.
    pub snapshot: Option<Bytes>,
}

impl Summary {
    pub fn empty(base: Offset) -> Self {
        Self {
            base,
            end: base,
            size: 0,
            index_sizes: [0; 3],
            aborts_crc: 0,
            max_timestamp: NO_TIMESTAMP,
            max_timestamp_offset: base,
            indexed_position: 0,
            indexed_timestamp: NO_TIMESTAMP,
            arrival_ms: (0, 0),
        }
    }

    /// What the segment's age counts from: its greatest timestamp, as in Kafka, but no later than its last arrival.
    pub fn newest_ms(&self) -> i64 {
        if self.max_timestamp < 0 { self.arrival_ms.1 } else { self.max_timestamp.min(self.arrival_ms.1) }
    }

    pub fn is_possible(&self) -> bool {
        let mut indexes = self.index_sizes.iter().zip([OFFSET_ENTRY_BYTES, TIME_ENTRY_BYTES, ABORT_BYTES]);
        (Offset::ZERO..=self.end).contains(&self.base)
            && self.end - self.base <= MAX_DISTANCE + 1
            && (self.size == 0) == (self.end == self.base)
            && self.size <= MAX_DISTANCE as u64
            && self.indexed_position <= self.size
            && indexes.all(|(size, entry_bytes)| size.is_multiple_of(entry_bytes))
    }

    pub fn could_grow_into(&self, later: &Self) -> bool {
        let mut indexes = self.index_sizes.iter().zip(&later.index_sizes);
        self.end <= later.end && self.size <= later.size && indexes.all(|(size, later)| size <= later)
    }

    pub fn can_index(&self, header: &BatchHeader) -> bool {
        header.last_offset() - self.base <= MAX_DISTANCE && self.size as i64 + header.size() as i64 <= MAX_DISTANCE
    }
}

impl Segment {
    /// A segment whose files are yet to be made.
    pub fn new(directory: &Directory, base: Offset) -> Self {
        Self::stored(directory, Summary::empty(base), Vec::new())
    }

    pub fn stored(directory: &Directory, summary: Summary, aborts: Vec<u8>) -> Self {
        Self::named(directory, summary, aborts, |extension| names::numbered(summary.base, extension))
    }

    pub fn named(directory: &Directory, summary: Summary, aborts: Vec<u8>, name: impl Fn(&str) -> String) -> Self {
        let file = |extension| directory.volume.files.file(directory.path.join(name(extension)));
        Self {
            summary,
            log: file(names::LOG),
            offsets: Index::stored(file(names::OFFSET_INDEX), summary.index_sizes[0]),
            times: Index::stored(file(names::TIME_INDEX), summary.index_sizes[1]),
            aborts: Index::loaded(file(names::ABORT_INDEX), aborts),
            recent: VecDeque::new(),
            has_files: summary.size > 0,
            flushed_size: summary.size,
            snapshot: None,
        }
    }

    /// In the order of [`names::SEGMENT_FILES`].
    pub fn files(&self) -> [&CachedFile; 4] {
        [&self.log, &self.offsets.file, &self.times.file, &self.aborts.file]
    }

    pub fn create_files(&mut self) -> io::Result<()> {
        if !self.has_files {
            // Kafka's tools expect indexes beside every log file, so those come first.
            for file in [&self.offsets.file, &self.times.file, &self.log] {
                file.create()?;
            }
            self.has_files = true;
        }
        Ok(())
    }

    pub fn rename_files(&self, directory: &Directory, name: impl Fn(&str) -> String) -> io::Result<()> {
        let mut files = self.files().into_iter().zip(names::SEGMENT_FILES);
        files.try_for_each(|(file, extension)| file.rename(directory.path.join(name(extension))))
    }

    /// Frees the segment's names for reuse. Those who hold the segment can still read it.
    pub fn retire(&self, directory: &Directory) -> io::Result<()> {
        let serial = directory.volume.next_serial();
        self.rename_files(directory, |extension| names::deleted(self.summary.base, extension, serial))
    }

    pub fn remove_files(&self) -> io::Result<()> {
        self.files().into_iter().try_for_each(CachedFile::remove)
    }

    /// Takes note of a batch that was written at the end of the file.
    pub fn add(&mut self, header: &BatchHeader, index_interval_bytes: u64, now_ms: i64) {
        let summary = &mut self.summary;
        let position = summary.size;
        let (first_ms, last_ms) = if position == 0 { (now_ms, now_ms) } else { summary.arrival_ms };
        summary.arrival_ms = (first_ms, last_ms.max(now_ms));
        summary.size += header.size() as u64;
        summary.end = header.next_offset();
        if header.record_count > 0 && header.max_timestamp > summary.max_timestamp {
            (summary.max_timestamp, summary.max_timestamp_offset) = (header.max_timestamp, header.last_offset());
        }
        if position - summary.indexed_position > index_interval_bytes {
            let distance = (header.last_offset() - summary.base) as u64;
            self.offsets.push(&(distance << 32 | position).to_be_bytes());
            summary.index_sizes[0] += OFFSET_ENTRY_BYTES;
            summary.indexed_position = position;
            self.index_max_timestamp();
        }
        if self.recent.len() == RECENT_BATCHES {
            self.recent.pop_front();
        }
        self.recent.push_back(Place::of(header, position));
    }

    fn index_max_timestamp(&mut self) {
        let summary = &mut self.summary;
        if summary.max_timestamp > summary.indexed_timestamp {
            self.times.push(&summary.max_timestamp.to_be_bytes());
            self.times.push(&((summary.max_timestamp_offset - summary.base) as u32).to_be_bytes());
            summary.index_sizes[1] += TIME_ENTRY_BYTES;
            summary.indexed_timestamp = summary.max_timestamp;
        }
    }

    pub fn add_abort(&mut self, abort: &Abort) {
        let entry = abort.encode();
        self.aborts.push(&entry);
        self.summary.index_sizes[2] += ABORT_BYTES;
        self.summary.aborts_crc = crc32c::crc32c_append(self.summary.aborts_crc, &entry);
    }

    /// The aborted transactions whose markers lie at or after `offset`, in the order of those markers.
    pub fn aborts_from(&self, offset: Offset) -> impl Iterator<Item = Abort> {
        let entries = self.aborts.held::<ABORT_BYTES>();
        entries[entries.partition_point(|entry| Abort::decode(entry).marker_offset < offset)..]
            .iter()
            .map(Abort::decode)
    }

    /// Kafka takes the last entry of a sealed segment's time index for its greatest timestamp.
    pub fn seal(&mut self) {
        self.index_max_timestamp();
        self.recent = VecDeque::new();
    }

    pub fn unwritten(&self) -> [Unwritten; 3] {
        [&self.offsets, &self.times, &self.aborts].map(Index::unwritten)
    }

    /// Notes that the indexes are on disk as far as `written` describes them.
    pub fn set_written(&mut self, written: &Summary, is_active: bool) {
        let keep = if is_active { HELD_INDEX_BYTES } else { 0 };
        self.offsets.set_written(written.index_sizes[0], keep);
        self.times.set_written(written.index_sizes[1], keep);
        self.aborts.set_written(written.index_sizes[2], usize::MAX);
        self.snapshot = None;
    }
}
