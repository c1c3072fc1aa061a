//! The 61 bytes that open every batch.
//!
//! The checksum covers everything from the attributes on, so the base offset and the leader epoch can be stamped
//! without touching it. After changing any other field, call [`BatchHeader::seal`].

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::BatchError;
use crate::{Codec, LeaderEpoch, Offset, ProducerEpoch, ProducerId};

pub const HEADER_BYTES: usize = 61;
/// The base offset and the length field, which the length does not count.
pub const LOG_OVERHEAD_BYTES: usize = 12;
pub const NO_TIMESTAMP: i64 = -1;
pub const NO_SEQUENCE: i32 = -1;

const MAGIC: i8 = 2;
const MAGIC_AT: usize = 16;
pub(super) const CHECKED_FROM: usize = 21;

pub(super) const CODEC_MASK: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
pub(super) const CONTROL: i16 = 0x20;
pub(super) const DELETE_HORIZON: i16 = 0x40;

/// The sequence number `count` records after `sequence`. Sequences wrap to 0 after `i32::MAX`.
pub fn sequence_after(sequence: i32, count: i32) -> i32 {
    sequence.wrapping_add(count) & i32::MAX
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchHeader {
    pub base_offset: Offset,
    /// The bytes that follow this field. See [`Self::size`].
    pub length: i32,
    pub leader_epoch: LeaderEpoch,
    pub crc: u32,
    pub attributes: i16,
    /// Survives compaction, so it may exceed the last remaining record's delta.
    pub last_offset_delta: i32,
    /// What the records' timestamp deltas are added to, and also the delete horizon if there is one.
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl BatchHeader {
    pub(super) const EMPTY: Self = Self {
        base_offset: Offset::ZERO,
        length: (HEADER_BYTES - LOG_OVERHEAD_BYTES) as i32,
        leader_epoch: LeaderEpoch::NONE,
        crc: 0,
        attributes: 0,
        last_offset_delta: -1,
        base_timestamp: NO_TIMESTAMP,
        max_timestamp: NO_TIMESTAMP,
        producer_id: ProducerId::NONE,
        producer_epoch: ProducerEpoch::NONE,
        base_sequence: NO_SEQUENCE,
        record_count: 0,
    };

    /// Reads the header at the start of `bytes`, which need not hold the rest of the batch.
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        // Older formats have shorter headers, with the magic in the same place.
        if let Some(mut prefix) = bytes.get(8..=MAGIC_AT) {
            let (length, magic) = (prefix.get_i32(), bytes[MAGIC_AT] as i8);
            if length < Self::EMPTY.length && (magic == MAGIC || length <= 0) {
                return Err(BatchError::Length(length));
            }
            if magic != MAGIC {
                return Err(BatchError::Magic(magic));
            }
        }
        let Some(mut fields) = bytes.get(..HEADER_BYTES) else {
            return Err(BatchError::Truncated { needed: HEADER_BYTES, available: bytes.len() });
        };
        let (base_offset, length, leader_epoch) = (fields.get_i64(), fields.get_i32(), fields.get_i32());
        fields.advance(1);
        let header = Self {
            base_offset: Offset(base_offset),
            length,
            leader_epoch: LeaderEpoch(leader_epoch),
            crc: fields.get_u32(),
            attributes: fields.get_i16(),
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: ProducerId(fields.get_i64()),
            producer_epoch: ProducerEpoch(fields.get_i16()),
            base_sequence: fields.get_i32(),
            record_count: fields.get_i32(),
        };
        match Codec::from_id(header.attributes & CODEC_MASK) {
            Some(_) => Ok(header),
            None => Err(BatchError::UnknownCodec(header.attributes & CODEC_MASK)),
        }
    }

    pub fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut out = &mut bytes[..];
        out.put_i64(self.base_offset.0);
        out.put_i32(self.length);
        out.put_i32(self.leader_epoch.0);
        out.put_i8(MAGIC);
        out.put_u32(self.crc);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id.0);
        out.put_i16(self.producer_epoch.0);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        bytes
    }

    /// Sets the length and the checksum for `body`, the bytes that follow the header.
    pub fn seal(&mut self, body: &[u8]) {
        self.length = i32::try_from(HEADER_BYTES - LOG_OVERHEAD_BYTES + body.len()).expect("a batch is under 2 GiB");
        self.crc = crc32c::crc32c_append(crc32c::crc32c(&self.encode()[CHECKED_FROM..]), body);
    }

    /// Gives every record the time `now_ms`, as `message.timestamp.type=LogAppendTime` asks, and reseals.
    pub fn stamp_log_append_time(&mut self, now_ms: i64, body: &[u8]) {
        self.attributes |= LOG_APPEND_TIME;
        self.max_timestamp = now_ms;
        self.seal(body);
    }

    pub(super) fn set_producer(&mut self, id: ProducerId, epoch: ProducerEpoch, sequence: i32, transactional: bool) {
        (self.producer_id, self.producer_epoch, self.base_sequence) = (id, epoch, sequence);
        self.attributes = self.attributes & !TRANSACTIONAL | if transactional { TRANSACTIONAL } else { 0 };
    }

    /// The whole batch's size in bytes, header included.
    pub fn size(&self) -> usize {
        LOG_OVERHEAD_BYTES + self.length.max(0) as usize
    }

    pub fn last_offset(&self) -> Offset {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    /// The offset after this batch.
    pub fn next_offset(&self) -> Offset {
        self.last_offset() + 1
    }

    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 { NO_SEQUENCE } else { sequence_after(self.base_sequence, self.last_offset_delta) }
    }

    pub fn codec(&self) -> Codec {
        Codec::from_id(self.attributes & CODEC_MASK).unwrap_or_default()
    }

    pub fn has_producer_id(&self) -> bool {
        self.producer_id.0 >= 0
    }

    pub fn is_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// When compaction may remove this batch's tombstones or its marker (KIP-534).
    pub fn delete_horizon_ms(&self) -> Option<i64> {
        (self.attributes & DELETE_HORIZON != 0).then_some(self.base_timestamp)
    }
}
