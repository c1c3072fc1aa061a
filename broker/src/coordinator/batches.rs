//! A step's records as batches.
//!
//! They go into one, which a crash keeps or loses whole. Only a step of nothing but tombstones is split, so that what
//! grew through many writes can always be deleted.

use skidway_protocol::batch::{BatchBuilder, ValidBatch};
use skidway_protocol::{Codec, ErrorCode, ProducerEpoch, ProducerId};

use super::machine::Record;

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub max_bytes: usize,
    /// Whether a larger batch is refused. What a deadline calls for is written whatever its size.
    pub is_binding: bool,
}

/// A batch of all of `records`, or of their first part. `MessageTooLarge` also stands for a string that is too long.
pub(super) fn build<R: Record>(
    records: &[R],
    producer: Option<(ProducerId, ProducerEpoch)>,
    size: Size,
    timestamp: i64,
) -> Result<ValidBatch, ErrorCode> {
    let mut builder = BatchBuilder::new(Codec::None);
    if let Some((id, epoch)) = producer {
        builder = builder.transactional(id, epoch, 0);
    }
    let may_split = records.iter().all(R::is_tombstone);
    for record in records {
        let encoded = record.encode().map_err(|_| ErrorCode::MessageTooLarge)?;
        builder.push(timestamp, Some(&encoded.key), encoded.value.as_deref());
        if may_split && builder.size() > size.max_bytes / 2 {
            break;
        }
        if size.is_binding && builder.size() > size.max_bytes {
            return Err(ErrorCode::MessageTooLarge);
        }
    }
    Ok(builder.finish())
}
