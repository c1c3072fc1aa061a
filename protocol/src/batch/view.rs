//! Batches read in place from a file's or a response's bytes.

use super::header::CHECKED_FROM;
use super::{BatchError, BatchHeader, HEADER_BYTES, Marker, RecordReader};

/// One whole batch whose header parses. Neither its checksum nor its records have been checked.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    pub header: BatchHeader,
    bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Reads the batch at the start of `bytes`, ignoring what follows it.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(bytes)?;
        match bytes.get(..header.size()) {
            Some(bytes) => Ok(Self { header, bytes }),
            None => Err(BatchError::Truncated { needed: header.size(), available: bytes.len() }),
        }
    }

    /// The header and the body.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The records, still compressed.
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER_BYTES..]
    }

    pub fn verify_crc(&self) -> Result<(), BatchError> {
        let (stored, computed) = (self.header.crc, crc32c::crc32c(&self.bytes[CHECKED_FROM..]));
        if stored == computed { Ok(()) } else { Err(BatchError::Crc { stored, computed }) }
    }

    pub fn records(&self) -> RecordReader<'a> {
        RecordReader::new(&self.header, self.body())
    }

    /// The transaction marker in this batch. `None` for data, for other control records, and for a control batch
    /// that compaction has emptied.
    pub fn marker(&self) -> Result<Option<Marker>, BatchError> {
        Marker::parse(&self.header, self.body())
    }
}

/// The batches in `bytes`. Stops quietly at a partial tail, which fetches are allowed to have, and after an error.
pub fn batches(bytes: &[u8]) -> Batches<'_> {
    Batches { rest: bytes, failed: false }
}

#[derive(Clone, Debug)]
pub struct Batches<'a> {
    rest: &'a [u8],
    failed: bool,
}

impl<'a> Batches<'a> {
    /// The bytes after the last batch returned.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        match Batch::parse(self.rest) {
            Ok(batch) => {
                self.rest = &self.rest[batch.bytes.len()..];
                Some(Ok(batch))
            }
            Err(BatchError::Truncated { .. }) => None,
            Err(error) => {
                self.failed = true;
                Some(Err(error))
            }
        }
    }
}
