//! Building a batch: a new one, or what compaction keeps of an old one.

use super::header::{CODEC_MASK, DELETE_HORIZON};
use super::{BatchHeader, HEADER_BYTES, Header, NO_TIMESTAMP, Record, ValidBatch};
use crate::{Codec, ProducerEpoch, ProducerId, varint};

/// Collects records uncompressed, and compresses them once in [`Self::finish`].
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    pub(super) header: BatchHeader,
    records: Vec<u8>,
}

impl BatchBuilder {
    /// A batch with base offset 0 and no producer.
    pub fn new(codec: Codec) -> Self {
        Self { header: BatchHeader { attributes: codec as i16, ..BatchHeader::EMPTY }, records: Vec::new() }
    }

    /// A batch that replaces `original`, to be filled with [`Self::push_record`]. It keeps the offset range, leader
    /// epoch, producer, codec and flags, however few records it gets. An earlier delete horizon stays in force.
    pub fn rewriting(original: &BatchHeader, delete_horizon_ms: Option<i64>) -> Self {
        let mut header = BatchHeader { record_count: 0, base_timestamp: NO_TIMESTAMP, ..*original };
        if let Some(horizon) = original.delete_horizon_ms().or(delete_horizon_ms) {
            header.attributes |= DELETE_HORIZON;
            header.base_timestamp = horizon;
        }
        Self { header, records: Vec::new() }
    }

    /// Makes the batch idempotent.
    pub fn producer(mut self, id: ProducerId, epoch: ProducerEpoch, base_sequence: i32) -> Self {
        self.header.set_producer(id, epoch, base_sequence, false);
        self
    }

    /// Makes the batch part of the producer's open transaction.
    pub fn transactional(mut self, id: ProducerId, epoch: ProducerEpoch, base_sequence: i32) -> Self {
        self.header.set_producer(id, epoch, base_sequence, true);
        self
    }

    /// Makes room for this many bytes of uncompressed records.
    pub fn reserve(&mut self, bytes: usize) {
        self.records.reserve(bytes);
    }

    /// Adds a record at the next offset.
    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_with_headers(timestamp, key, value, &[]);
    }

    pub fn push_with_headers(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) {
        let header_bytes = headers.iter().map(|header| field_size(Some(header.key)) + field_size(header.value)).sum();
        self.open_record(self.header.last_offset_delta + 1, timestamp, key, value, (headers.len(), header_bytes));
        for header in headers {
            put_field(&mut self.records, Some(header.key));
            put_field(&mut self.records, header.value);
        }
    }

    /// Adds a record at its own offset, which must lie after the last one added and within 2^31 of the base offset.
    pub fn push_record(&mut self, record: &Record) {
        let delta = i32::try_from(record.offset - self.header.base_offset).expect("the record belongs to this batch");
        let headers = record.headers;
        self.open_record(delta, record.timestamp, record.key, record.value, (headers.count, headers.encoded.len()));
        self.records.extend_from_slice(headers.encoded);
    }

    /// Writes a record up to and including its number of headers.
    fn open_record(
        &mut self,
        offset_delta: i32,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        (header_count, header_bytes): (usize, usize),
    ) {
        let header = &mut self.header;
        if header.record_count == 0 {
            header.max_timestamp = NO_TIMESTAMP;
            header.base_timestamp = header.delete_horizon_ms().unwrap_or(timestamp);
        }
        header.record_count += 1;
        header.last_offset_delta = header.last_offset_delta.max(offset_delta);
        header.max_timestamp = header.max_timestamp.max(timestamp);

        let timestamp_delta = timestamp.wrapping_sub(header.base_timestamp);
        let numbers = varint::size(timestamp_delta) + varint::size(offset_delta.into());
        let size = 1 + numbers + field_size(key) + field_size(value) + varint::size(header_count as i64) + header_bytes;
        let out = &mut self.records;
        out.reserve(varint::MAX_INT_BYTES + size);
        varint::put(out, size as i64);
        out.push(0);
        varint::put(out, timestamp_delta);
        varint::put(out, offset_delta.into());
        put_field(out, key);
        put_field(out, value);
        varint::put(out, header_count as i64);
    }

    pub fn record_count(&self) -> usize {
        self.header.record_count as usize
    }

    pub fn is_empty(&self) -> bool {
        self.header.record_count == 0
    }

    /// The batch's size so far, header included, before compression.
    pub fn size(&self) -> usize {
        HEADER_BYTES + self.records.len()
    }

    /// Compresses and seals the batch. One without records is only a header, and names no codec.
    pub fn finish(self) -> ValidBatch {
        let mut header = self.header;
        if header.record_count == 0 {
            header.attributes &= !CODEC_MASK;
        }
        let body = header.codec().compress(self.records);
        header.seal(&body);
        ValidBatch { header, body: body.into() }
    }
}

fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    varint::put(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}
