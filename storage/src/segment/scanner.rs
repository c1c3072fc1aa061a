//! Walks the batches of a log file, trusting none of its bytes.
//!
//! A batch's length is believed only once its checksum has matched, so a damaged one cannot claim memory.

use std::io;
use std::sync::Arc;

use skidway_protocol::Offset;
use skidway_protocol::batch::{Batch, BatchHeader, HEADER_BYTES, Record};

use crate::error::{Damage, LogError};
use crate::fs::{CachedFile, File};

/// For a hop from an index entry to a nearby batch.
pub(crate) const SHORT_READ_BYTES: usize = 8 << 10;
/// For reading whole segments.
pub(crate) const LONG_READ_BYTES: usize = 256 << 10;
const MAX_UNVERIFIED_BYTES: usize = 2 << 20;
/// A batch's checksum covers it from its attributes on.
const CHECKED_FROM: u64 = 21;

pub(crate) struct Scanner {
    name: CachedFile,
    file: Arc<dyn File>,
    position: u64,
    end: u64,
    next_offset: Offset,
    read_bytes: usize,
    window: Vec<u8>,
    window_position: u64,
    is_verified: bool,
}

impl Scanner {
    pub fn new(name: &CachedFile, file: Arc<dyn File>, range: std::ops::Range<u64>, read_bytes: usize) -> Self {
        let (position, end, name) = (range.start, range.end, name.clone());
        Self {
            name,
            file,
            position,
            end,
            next_offset: Offset::ZERO,
            read_bytes,
            window: Vec::new(),
            window_position: 0,
            is_verified: false,
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn damage(&self, cause: impl ToString) -> LogError {
        Damage { file: self.name.path(), position: self.position, cause: cause.to_string() }.into()
    }

    /// The header of the batch at the current position, or `None` at the end.
    pub fn header(&mut self) -> Result<Option<BatchHeader>, LogError> {
        let remaining = self.end.saturating_sub(self.position);
        if remaining == 0 {
            return Ok(None);
        }
        let parsed = BatchHeader::parse(self.bytes(self.position, HEADER_BYTES.min(remaining as usize))?);
        let header = parsed.map_err(|error| self.damage(error))?;
        if header.size() as u64 > remaining {
            return Err(self.damage(format!("a batch of {} bytes has only {remaining}", header.size())));
        }
        if header.base_offset < self.next_offset || header.last_offset_delta < 0 {
            return Err(self.damage(format!("offset {} is out of order", header.base_offset)));
        }
        Ok(Some(header))
    }

    /// Moves past the current batch.
    pub fn advance(&mut self, header: &BatchHeader) {
        self.position += header.size() as u64;
        self.next_offset = header.next_offset();
        self.is_verified = false;
    }

    /// Checks the current batch's checksum, a window at a time.
    pub fn verify(&mut self, header: &BatchHeader) -> Result<(), LogError> {
        let (mut position, end, mut crc) = (self.position + CHECKED_FROM, self.position + header.size() as u64, 0);
        while position < end {
            let length = LONG_READ_BYTES.min((end - position) as usize);
            crc = crc32c::crc32c_append(crc, self.bytes(position, length)?);
            position += length as u64;
        }
        if crc == header.crc {
            return Ok(());
        }
        Err(self.damage(format!("the checksum of the batch at offset {} is wrong", header.base_offset)))
    }

    /// The current batch, with its checksum checked.
    pub fn batch(&mut self, header: &BatchHeader) -> Result<Batch<'_>, LogError> {
        if header.size() <= MAX_UNVERIFIED_BYTES {
            self.bytes(self.position, header.size())?;
        }
        if !self.is_verified {
            self.verify(header)?;
            self.is_verified = true;
        }
        self.bytes(self.position, header.size())?;
        let start = (self.position - self.window_position) as usize;
        Batch::parse(&self.window[start..]).map_err(|error| self.damage(error))
    }

    /// Streams the current batch's records, decompressing no more than one at a time.
    pub fn for_each_record(&mut self, header: &BatchHeader, mut visit: impl FnMut(&Record)) -> Result<(), LogError> {
        let mut records = self.batch(header)?.records();
        let result = loop {
            match records.next_record() {
                Ok(Some(record)) => visit(&record),
                end => break end.map(drop),
            }
        };
        drop(records);
        result.map_err(|error| self.damage(error))
    }

    fn bytes(&mut self, position: u64, length: usize) -> Result<&[u8], LogError> {
        if position < self.window_position || position + length as u64 > self.window_position + self.window.len() as u64
        {
            let size = length.max(self.read_bytes.min((self.end - position) as usize));
            if size > self.window.capacity() {
                self.window = vec![0; size];
            }
            self.window.resize(size, 0);
            self.window_position = position;
            if let Err(error) = self.file.read_at(&mut self.window, position) {
                self.window.clear();
                let is_short = error.kind() == io::ErrorKind::UnexpectedEof;
                return Err(if is_short { self.damage("the file ends early") } else { error.into() });
            }
        }
        Ok(&self.window[(position - self.window_position) as usize..][..length])
    }
}
