//! Finding a batch in a segment: by offset, by position or by timestamp.

use std::sync::Arc;

use bytes::Buf;
use skidway_protocol::Offset;
use skidway_protocol::batch::BatchHeader;

use super::{OFFSET_ENTRY_BYTES, SHORT_READ_BYTES, Scanner, Segment, TIME_ENTRY_BYTES};
use crate::error::LogError;
use crate::fs::File;

/// Where one batch lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub base_offset: Offset,
    pub last_offset: Offset,
    position: u32,
    size: u32,
}

impl Place {
    pub fn of(header: &BatchHeader, position: u64) -> Self {
        let (position, size) = (position as u32, header.size() as u32);
        Self { base_offset: header.base_offset, last_offset: header.last_offset(), position, size }
    }

    pub fn start(&self) -> u64 {
        self.position.into()
    }

    pub fn end(&self) -> u64 {
        self.start() + u64::from(self.size)
    }
}

impl Segment {
    /// The first batch that reaches `offset` or ends beyond `position`.
    pub fn find(&self, offset: Offset, position: u64) -> Result<Option<Place>, LogError> {
        if self.summary.size == 0 || (offset >= self.summary.end && position >= self.summary.size) {
            return Ok(None);
        }
        let is_before = |place: &Place| place.last_offset < offset && place.end() <= position;
        if self.recent.front().is_some_and(|first| first.base_offset <= offset && first.start() <= position) {
            return Ok(self.recent.get(self.recent.partition_point(is_before)).copied());
        }
        let mut scanner = self.scan_near(self.log.get()?, offset, position, SHORT_READ_BYTES);
        while let Some(header) = scanner.header()? {
            let place = Place::of(&header, scanner.position());
            if !is_before(&place) {
                return Ok(Some(place));
            }
            scanner.advance(&header);
        }
        Ok(None)
    }

    pub fn scan(&self, file: Arc<dyn File>, position: u64, read_bytes: usize) -> Scanner {
        Scanner::new(&self.log, file, position..self.summary.size, read_bytes)
    }

    /// A scanner that starts no later than the batch that reaches `offset`, nor than `position`.
    pub fn scan_near(&self, file: Arc<dyn File>, offset: Offset, position: u64, read_bytes: usize) -> Scanner {
        let decode = |entry: &[u8; OFFSET_ENTRY_BYTES]| {
            let mut fields = &entry[..];
            (self.summary.base + i64::from(fields.get_u32()), u64::from(fields.get_u32()))
        };
        let is_early = |entry: &_| decode(entry).0 <= offset && decode(entry).1 <= position;
        if let Ok(Some(entry)) = self.offsets.last_where(is_early) {
            let (last_offset, start) = decode(&entry);
            let mut scanner = self.scan(file.clone(), start, read_bytes);
            if scanner.header().is_ok_and(|header| header.is_some_and(|header| header.last_offset() == last_offset)) {
                return scanner;
            }
        }
        self.scan(file, 0, read_bytes)
    }

    /// A scanner that starts no later than the first batch with a record at or after `timestamp`.
    pub fn scan_near_time(&self, file: Arc<dyn File>, timestamp: i64) -> Result<Scanner, LogError> {
        let decode = |entry: &[u8; TIME_ENTRY_BYTES]| {
            let mut fields = &entry[..];
            (fields.get_i64(), self.summary.base + i64::from(fields.get_u32()))
        };
        if let Ok(Some(entry)) = self.times.last_where(|entry| decode(entry).0 < timestamp) {
            let (indexed, offset) = decode(&entry);
            let mut scanner = self.scan_near(file.clone(), offset, u64::MAX, SHORT_READ_BYTES);
            while let Some(header) = scanner.header()?.filter(|header| header.last_offset() <= offset) {
                if (header.last_offset(), header.max_timestamp) == (offset, indexed) {
                    return Ok(scanner);
                }
                scanner.advance(&header);
            }
        }
        Ok(self.scan(file, 0, SHORT_READ_BYTES))
    }
}
