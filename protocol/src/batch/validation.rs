//! The check that every produced batch passes before it is stored.
//!
//! This is the produce hot path. Keys and values are skipped rather than read, so a compressed batch costs one codec
//! block of memory whatever its records' sizes, and an uncompressed one costs none.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::record::{EXTRA_RECORDS, WRONG_LENGTH, length, nullable_length};
use super::{Batch, BatchError, BatchHeader, HEADER_BYTES, NO_TIMESTAMP, ValidBatch};
use crate::Offset;
use crate::codec::Decompressed;
use crate::varint::ByteSource;

/// What a topic allows of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// `max.message.bytes`.
    pub max_batch_bytes: usize,
    /// `message.max.decompressed.bytes`.
    pub max_decompressed_bytes: usize,
    /// True for a compacted topic.
    pub require_keys: bool,
    /// The timestamps that records may carry. A record with no timestamp always passes.
    pub timestamps: RangeInclusive<i64>,
}

/// The default settings' sizes, and no other rule.
impl Default for Limits {
    fn default() -> Self {
        Self {
            max_batch_bytes: 1_048_588,
            max_decompressed_bytes: 64 * 1024 * 1024,
            require_keys: false,
            timestamps: i64::MIN..=i64::MAX,
        }
    }
}

/// Checks that `bytes` is exactly one batch that a client may produce. The result shares its memory.
pub fn validate(bytes: Bytes, limits: &Limits) -> Result<ValidBatch, BatchError> {
    let batch = Batch::parse(&bytes)?;
    let mut header = batch.header;
    if header.size() != bytes.len() {
        return Err(BatchError::Malformed("a partition's records must be exactly one batch"));
    }
    if header.base_offset != Offset::ZERO {
        return Err(BatchError::Malformed("a produced batch must have base offset 0"));
    }
    if header.size() > limits.max_batch_bytes {
        return Err(BatchError::TooLarge { size: header.size(), limit: limits.max_batch_bytes });
    }
    batch.verify_crc()?;
    check_header(&header)?;

    let mut body = batch.body();
    let (max_timestamp, ended) = match Decompressed::new(header.codec(), body, limits.max_decompressed_bytes) {
        None => (check_records(&mut body, &header, limits)?, body.is_empty()),
        Some(mut stream) => (check_records(&mut stream, &header, limits)?, stream.fill(1)?.is_empty()),
    };
    if !ended {
        return Err(EXTRA_RECORDS);
    }
    // Time lookups and retention trust this field, and some clients leave it at -1.
    if header.max_timestamp != max_timestamp {
        header.max_timestamp = max_timestamp;
        header.seal(batch.body());
    }
    Ok(ValidBatch { header, body: bytes.slice(HEADER_BYTES..) })
}

fn check_header(header: &BatchHeader) -> Result<(), BatchError> {
    let fault = if header.record_count <= 0 {
        "it has no records"
    } else if header.last_offset_delta != header.record_count - 1 {
        "its last offset does not match its number of records"
    } else if header.is_control() {
        "clients may not write control records"
    } else if header.delete_horizon_ms().is_some() {
        "clients may not set a delete horizon"
    } else if header.has_producer_id() && header.base_sequence < 0 {
        "it has a producer id and a negative sequence number"
    } else if header.is_transactional() && !header.has_producer_id() {
        "it is transactional and has no producer id"
    } else if header.is_log_append_time() {
        return Err(BatchError::TimestampType);
    } else {
        return Ok(());
    };
    Err(BatchError::Malformed(fault))
}

/// Walks the stated number of records and returns their greatest timestamp.
fn check_records(source: &mut impl ByteSource, header: &BatchHeader, limits: &Limits) -> Result<i64, BatchError> {
    let mut max_timestamp = NO_TIMESTAMP;
    for index in 0..header.record_count {
        // A slice is walked much faster than a stream, which is needed only for a record that is not all there yet.
        let mut ready = source.ready();
        let before = ready.len();
        let (has_key, timestamp_delta) = match walk_record(&mut ready, index) {
            Ok(found) => {
                let walked = before - ready.len();
                source.skip(walked).map(|()| found)?
            }
            Err(_) => walk_record(source, index)?,
        };
        let timestamp = header.base_timestamp.wrapping_add(timestamp_delta);
        if limits.require_keys && !has_key {
            return Err(BatchError::MissingKey { index });
        }
        if timestamp != NO_TIMESTAMP && !limits.timestamps.contains(&timestamp) {
            return Err(BatchError::Timestamp { index, timestamp });
        }
        max_timestamp = max_timestamp.max(timestamp);
    }
    Ok(max_timestamp)
}

/// Returns whether the record has a key, and its timestamp less the batch's.
#[inline(always)]
fn walk_record(source: &mut impl ByteSource, index: i32) -> Result<(bool, i64), BatchError> {
    let stated_bytes = length(source)?;
    let start = source.mark();
    source.byte()?;
    let timestamp_delta = source.varlong()?;
    if source.varint()? != index {
        return Err(BatchError::Malformed("its records' offsets are not consecutive"));
    }
    let has_key = skip_nullable(source)?;
    skip_nullable(source)?;
    for _ in 0..length(source)? {
        let key_bytes = length(source)?;
        source.skip(key_bytes)?;
        skip_nullable(source)?;
    }
    if source.mark().wrapping_sub(start) != stated_bytes {
        return Err(WRONG_LENGTH);
    }
    Ok((has_key, timestamp_delta))
}

/// Skips a key or a value, and says whether there was one.
#[inline(always)]
fn skip_nullable(source: &mut impl ByteSource) -> Result<bool, BatchError> {
    let Some(length) = nullable_length(source)? else { return Ok(false) };
    source.skip(length)?;
    Ok(true)
}
