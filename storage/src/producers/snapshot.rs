//! Kafka's `.snapshot` format for producer state.
//!
//! Kafka writes one entry for each producer. We write one for each remembered batch, oldest first, so that all
//! five survive a restart. A reader that keeps the last entry of each producer sees what Kafka would have written.

use bytes::{Buf, BufMut, Bytes};
use skidway_protocol::batch::NO_SEQUENCE;
use skidway_protocol::{Offset, ProducerEpoch, ProducerId};

use super::{Producer, Producers, Written};

const VERSION: i16 = 1;
const CHECKED_FROM: usize = 6;
const PREFIX_BYTES: usize = 10;
const ENTRY_BYTES: usize = 46;

impl Producers {
    pub fn to_snapshot(&self) -> Bytes {
        let mut out = vec![0; PREFIX_BYTES];
        for (id, producer) in &self.by_id {
            // An entry with no batch carries the time of a marker that came after the last batch.
            let timestamp = producer.last_timestamp;
            let bare = Written { last_offset: Offset::NONE, offset_delta: 0, last_sequence: NO_SEQUENCE, timestamp };
            let needs_bare = producer.batches.back().is_none_or(|batch| batch.timestamp != timestamp);
            for batch in needs_bare.then_some(&bare).into_iter().chain(&producer.batches) {
                out.put_i64(id.0);
                out.put_i16(producer.epoch.0);
                out.put_i32(batch.last_sequence);
                out.put_i64(batch.last_offset.0);
                out.put_i32(batch.offset_delta);
                out.put_i64(batch.timestamp);
                out.put_i32(producer.coordinator_epoch);
                out.put_i64(producer.transaction_start.unwrap_or(Offset::NONE).0);
            }
        }
        let count = ((out.len() - PREFIX_BYTES) / ENTRY_BYTES) as i32;
        (&mut out[CHECKED_FROM..]).put_i32(count);
        let crc = crc32c::crc32c(&out[CHECKED_FROM..]);
        let mut prefix = &mut out[..];
        prefix.put_i16(VERSION);
        prefix.put_u32(crc);
        out.into()
    }

    pub fn from_snapshot(bytes: &[u8]) -> Option<Self> {
        let (mut prefix, entries) = bytes.split_at_checked(PREFIX_BYTES)?;
        let is_intact = prefix.get_i16() == VERSION
            && prefix.get_u32() == crc32c::crc32c(&bytes[CHECKED_FROM..])
            && prefix.get_u32() as usize * ENTRY_BYTES == entries.len();
        is_intact.then_some(())?;
        let mut producers = Self::default();
        for mut fields in entries.chunks(ENTRY_BYTES) {
            let (id, epoch) = (ProducerId(fields.get_i64()), ProducerEpoch(fields.get_i16()));
            let producer = producers.by_id.entry(id).or_insert_with(|| Producer::new(epoch));
            let batch = Written {
                last_sequence: fields.get_i32(),
                last_offset: Offset(fields.get_i64()),
                offset_delta: fields.get_i32(),
                timestamp: fields.get_i64(),
            };
            if batch.last_offset != Offset::NONE {
                producer.remember(batch);
            }
            producer.last_timestamp = producer.last_timestamp.max(batch.timestamp);
            producer.coordinator_epoch = fields.get_i32();
            producer.transaction_start = Some(Offset(fields.get_i64())).filter(|start| *start != Offset::NONE);
        }
        producers.open = producers.by_id.values().filter_map(|producer| producer.transaction_start).collect();
        Some(producers)
    }
}
