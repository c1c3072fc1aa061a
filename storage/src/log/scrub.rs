//! Looking for damage in flushed data. Fetches send bytes unread, so only a check like this finds rot early.

use std::sync::Arc;

use skidway_protocol::Offset;

use super::{Contents, Log};
use crate::directory::{Directory, Generation};
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::fs::File;
use crate::segment::{LONG_READ_BYTES, Segment};

/// A check of one whole segment, for a thread that may block.
#[derive(Debug)]
#[must_use]
pub struct Scrub {
    directory: Arc<Directory>,
    generation: Generation,
    segment: Segment,
    file: Arc<dyn File>,
    epochs: Epochs,
    is_sparse: bool,
}

impl Log {
    /// Plans a check of the first segment with a batch at or after `from`. `None` if there is none.
    pub fn plan_scrub(&self, from: Offset) -> Result<Option<Scrub>, LogError> {
        self.check_usable()?;
        let mut segments = self.contents.segments_from(from).iter();
        let Some(segment) = segments.find(|segment| segment.summary.size > 0 && segment.summary.end > from) else {
            return Ok(None);
        };
        Ok(Some(Scrub {
            directory: self.directory.clone(),
            generation: self.directory.generation(),
            file: segment.log.get()?,
            segment: segment.clone(),
            epochs: self.contents.epochs.clone(),
            is_sparse: self.contents.is_sparse,
        }))
    }
}

impl Scrub {
    /// Returns the offset to plan the next check from, or [`LogError::Damaged`].
    pub fn run(self) -> Result<Offset, LogError> {
        let result = check(&self.segment, self.file, 0, &self.epochs, self.is_sparse);
        self.directory.check(self.generation)?;
        result.map(|()| self.segment.summary.end)
    }
}

/// Checks at least the last `bytes` of a log.
pub(super) fn check_tail(contents: &Contents, mut bytes: u64) -> Result<(), LogError> {
    for segment in contents.segments.iter().rev().filter(|segment| segment.summary.size > 0) {
        if bytes == 0 {
            break;
        }
        let position = segment.summary.size.saturating_sub(bytes);
        check(segment, segment.log.get_once()?, position, &contents.epochs, contents.is_sparse)?;
        bytes = bytes.saturating_sub(segment.summary.size);
    }
    Ok(())
}

fn check(
    segment: &Segment,
    file: Arc<dyn File>,
    position: u64,
    epochs: &Epochs,
    is_sparse: bool,
) -> Result<(), LogError> {
    let mut scanner = segment.scan_near(file, Offset::MAX, position, LONG_READ_BYTES);
    let mut expected = (scanner.position() == 0).then_some(segment.summary.base);
    while let Some(header) = scanner.header()? {
        let base = header.base_offset;
        if expected.is_some_and(|expected| base < expected || (base > expected && !is_sparse)) {
            return Err(scanner.damage(format!("offset {base} is out of order")));
        }
        if epochs.at(base).is_some_and(|epoch| epoch != header.leader_epoch) {
            return Err(
                scanner.damage(format!("offset {base} was not written in leader epoch {}", header.leader_epoch))
            );
        }
        scanner.verify(&header)?;
        scanner.advance(&header);
        expected = Some(header.next_offset());
    }
    if expected == Some(segment.summary.end) {
        return Ok(());
    }
    Err(scanner.damage(format!("the segment does not end at offset {}", segment.summary.end)))
}
