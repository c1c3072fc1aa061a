//! Reading: a range of offsets becomes a range of a file, which can go to a socket untouched.

use std::sync::Arc;

use bytes::Bytes;
use skidway_protocol::Offset;
use skidway_protocol::batch::AbortedTransaction;

use super::Log;
use crate::directory::{Directory, Generation};
use crate::error::LogError;
use crate::fs::File;

/// One or more whole batches in one file. It keeps the file open, so retention and compaction cannot disturb it.
#[derive(Clone, Debug)]
pub struct Slice {
    pub file: Arc<dyn File>,
    pub position: u64,
    pub length: usize,
    /// Every offset in the slice is below this, and the next read starts here.
    pub next_offset: Offset,
    directory: Arc<Directory>,
    generation: Generation,
}

impl Slice {
    /// Whether the log was truncated, closed or fenced since the read. Bytes sent from a stale slice may be wrong, so
    /// check after sending them, and close the connection if so.
    pub fn is_stale(&self) -> bool {
        self.directory.check(self.generation).is_err()
    }

    pub fn read_to_bytes(&self) -> Result<Bytes, LogError> {
        let mut bytes = vec![0; self.length];
        let result = self.file.read_at(&mut bytes, self.position);
        self.directory.check(self.generation)?;
        result?;
        Ok(bytes.into())
    }
}

impl Log {
    /// The batch that holds `from` (or the next one after a gap) and those after it in its segment, as far as they
    /// lie wholly below `upto` and within `max_bytes`. With `at_least_one`, the first batch may exceed `max_bytes`.
    ///
    /// Near the log's end this reads nothing; elsewhere it reads a few pages of index and headers.
    pub fn read(
        &self,
        from: Offset,
        upto: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Option<Slice>, LogError> {
        self.check_usable()?;
        let (start, end) = (self.start, self.end_offset());
        if from < start || from > end {
            return Err(LogError::OutOfRange { offset: from, start, end });
        }
        if from >= upto.min(end) {
            return Ok(None);
        }
        for segment in self.contents.segments_from(from) {
            let Some(first) = segment.find(from, u64::MAX)? else { continue };
            let limit = first.start().saturating_add(max_bytes as u64);
            if first.last_offset >= upto || (first.end() > limit && !at_least_one) {
                return Ok(None);
            }
            let (stop, next_offset) = match segment.find(upto, limit.max(first.end()))? {
                Some(beyond) => (beyond.start(), beyond.base_offset.min(upto)),
                None => (segment.summary.size, segment.summary.end),
            };
            return Ok(Some(Slice {
                file: segment.log.get()?,
                position: first.start(),
                length: stop.saturating_sub(first.start()) as usize,
                next_offset,
                directory: self.directory.clone(),
                generation: self.directory.generation(),
            }));
        }
        Ok(None)
    }

    /// The aborted transactions that overlap `from..upto`, in the order of their markers. Reads nothing.
    pub fn aborted_transactions(&self, from: Offset, upto: Offset) -> Vec<AbortedTransaction> {
        let mut found = Vec::new();
        for abort in self.contents.segments_from(from).iter().flat_map(|segment| segment.aborts_from(from)) {
            if abort.first_offset < upto {
                found.push(AbortedTransaction { producer_id: abort.producer_id, first_offset: abort.first_offset });
            }
            if abort.stable_offset >= upto {
                break;
            }
        }
        found
    }
}
