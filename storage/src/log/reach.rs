//! How far a damaged log once reached, which tells whether another replica has all that it had.

use std::sync::Arc;

use skidway_protocol::{LeaderEpoch, Offset};

use crate::directory::Directory;
use crate::error::LogError;
use crate::names;
use crate::segment::{LONG_READ_BYTES, Scanner, Segment};

/// The leader epoch of the last record and the offset after it, going by the checkpoint and the headers past it.
/// Checksums are not read, so a torn batch may count. `None` if the headers give out before what was flushed.
pub(crate) fn reach(directory: &Arc<Directory>) -> Result<Option<(LeaderEpoch, Offset)>, LogError> {
    let checkpoint = directory.supersede().checkpoint.clone();
    let files = directory.fs().list(&directory.path)?;
    let size_of = |name: &str| files.iter().find(|file| file.name == name).map(|file| file.size_bytes);
    let noted = if size_of(names::FLUSH_NOTE).is_some() { directory.noted_flush()? } else { Offset::ZERO };
    let (mut base, mut position) = (checkpoint.last().base, checkpoint.last().size);
    let (mut end, mut epoch) = (checkpoint.recovery_point(), checkpoint.epochs.at(checkpoint.recovery_point() - 1));
    while let Some(size) = size_of(&names::numbered(base, names::LOG)) {
        let file = Segment::new(directory, base).log;
        let mut scanner = Scanner::new(&file, file.get_once()?, position..size, LONG_READ_BYTES);
        loop {
            match scanner.header() {
                Ok(Some(header)) if header.base_offset == end && Some(header.leader_epoch) >= epoch => {
                    (end, epoch) = (header.next_offset(), Some(header.leader_epoch));
                    scanner.advance(&header);
                }
                Ok(_) | Err(LogError::Damaged(_)) => break,
                Err(error) => return Err(error),
            }
        }
        if end == base {
            break;
        }
        (base, position) = (end, 0);
    }
    Ok(epoch.zip(Some(end).filter(|&end| end >= checkpoint.flushed.max(noted))))
}
