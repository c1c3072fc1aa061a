//! Produce frames may be large, so a byte for each claimed entry is too loose a bound. They are walked first: that
//! proves every count true and caps the total, and never looks at the records.

use super::walk::Walk;
use super::{GuardError, is_flexible};
use crate::messages::ProduceRequest;

/// Topics and partitions together. Decoded, this many take about 6 MiB.
const MAX_ENTRIES: usize = 65_536;
const FIELDS_IN_ENTRY: usize = 3;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;

/// Gives about the number of fields.
pub(super) fn walk(body: &[u8], version: i16) -> Result<usize, GuardError> {
    let mut walk = Walk::new(body, is_flexible::<ProduceRequest>(version));
    let mut entries = 0_usize;
    let mut count = |walk: &mut Walk| {
        let count = walk.length()?;
        entries = entries.saturating_add(count);
        match entries {
            ..=MAX_ENTRIES => Ok(count),
            _ => Err(GuardError::TooMany { what: "topics and partitions", limit: MAX_ENTRIES }),
        }
    };
    let _transactional_id = walk.string()?;
    let _acks_and_timeout = walk.take(6)?;
    for _ in 0..count(&mut walk)? {
        let _topic = if version >= FIRST_VERSION_WITH_TOPIC_IDS { Some(walk.take(16)?) } else { walk.string()? };
        for _ in 0..count(&mut walk)? {
            let _index = walk.take(4)?;
            let record_bytes = walk.length()?;
            walk.take(record_bytes)?;
            walk.tagged_fields()?;
        }
        walk.tagged_fields()?;
    }
    walk.tagged_fields().map(|()| entries * FIELDS_IN_ENTRY)
}
