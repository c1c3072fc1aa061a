//! Record batches and their codecs. The input is a mode and a batch.
//!
//! Mode 0 takes the batch as it is. The others mend its length and checksum, and those from 2 compress it first.
//! Validation skips over records and the reader reads them: the two must agree, and the records must survive being
//! built again and recompressed.

use bytes::Bytes;
use skidway_protocol::batch::{
    BatchBuilder, BatchError, BatchHeader, HEADER_BYTES, Header, Limits, Marker, Outcome, RecordReader, ValidBatch,
    batches, validate,
};
use skidway_protocol::{Codec, Offset, ProducerEpoch, ProducerId};

use super::{TOO_SHORT, cause};
use crate::{Target, Verdict};

pub const TARGET: Target = Target { name: "batch", check, seeds, max_input_bytes: 2048, max_held_bytes: 8 << 20 };

const AS_IT_IS: u8 = 0;
const MENDED: u8 = 1;
const MAX_DECOMPRESSED_BYTES: usize = 256 << 10;

fn check(input: &[u8]) -> Verdict {
    let (mode, bytes) = input.split_first().ok_or(TOO_SHORT)?;
    let bytes = prepared(mode % 6, bytes).map_err(cause)?;
    let limits = Limits { max_decompressed_bytes: MAX_DECOMPRESSED_BYTES, ..Limits::default() };
    let verdict = validate(bytes.clone(), &limits);
    for batch in batches(&bytes).flatten().filter(|batch| batch.header.codec() == Codec::None) {
        let read = batch.marker().and_then(|_| rebuilt(batch.records()));
        if let (Ok((_, true)), Err(BatchError::Malformed(fault))) = (read, &verdict) {
            assert!(!fault.starts_with("a record"), "the reader takes records of which validation says: {fault}");
        }
    }

    let valid = verdict.map_err(cause)?;
    let (plain, is_consecutive) = rebuilt(valid.records()).expect("the reader takes what validation takes");
    assert!(is_consecutive);
    let totals = |header: BatchHeader| (header.record_count, header.last_offset_delta, header.max_timestamp);
    assert_eq!(totals(valid.header), totals(plain.header));
    assert_eq!(validate(valid.to_bytes(), &limits).as_ref(), Ok(&valid));
    let other = valid.recompress(Codec::ALL[usize::from(mode / 6 % 5)]).expect("a valid batch can be recompressed");
    let other = validate(other.to_bytes(), &Limits::default()).expect("a recompressed batch is valid");
    assert_eq!(rebuilt(other.records()), Ok((plain, true)));
    Ok(())
}

fn prepared(mode: u8, bytes: &[u8]) -> Result<Bytes, BatchError> {
    if mode == AS_IT_IS {
        return Ok(Bytes::copy_from_slice(bytes));
    }
    let mut batch = ValidBatch { header: BatchHeader::parse(bytes)?, body: bytes[HEADER_BYTES..].to_vec().into() };
    batch.header.seal(&batch.body);
    if mode != MENDED && batch.header.codec() == Codec::None {
        batch = batch.recompress(Codec::ALL[usize::from(mode - MENDED)])?;
    }
    Ok(batch.to_bytes())
}

/// The records in a new batch, and whether their offsets count from zero.
fn rebuilt(mut records: RecordReader) -> Result<(ValidBatch, bool), BatchError> {
    let (mut builder, mut is_consecutive) = (BatchBuilder::new(Codec::None), true);
    while let Some(record) = records.next_record()? {
        is_consecutive &= record.offset == Offset(builder.record_count() as i64);
        let headers: Vec<_> = record.headers.iter().collect();
        assert_eq!(headers.len(), record.headers.len());
        builder.push_with_headers(record.timestamp, record.key, record.value, &headers);
    }
    Ok((builder.finish(), is_consecutive))
}

fn seeds() -> Vec<Vec<u8>> {
    let (id, epoch) = (ProducerId(7), ProducerEpoch(1));
    let filled = |mut builder: BatchBuilder| {
        builder.push(1000, Some(b"key"), Some(&[b'v'; 70]));
        builder.push_with_headers(-1, None, Some(b""), &[Header { key: b"h", value: None }; 2]);
        builder.push(i64::MAX, Some(b""), None);
        builder.finish()
    };
    let seed = |mode, batch: &ValidBatch| [&[mode][..], &batch.to_bytes()].concat();
    let mut marker = Marker { outcome: Outcome::Commit, coordinator_epoch: 3 }.to_batch(id, epoch, 1000);
    // One bit away from being a marker, which a client may not write.
    (marker.header.attributes, marker.header.base_sequence) = (0x10, 0);
    let mut seeds = vec![seed(MENDED, &marker)];
    for codec in Codec::ALL {
        seeds.extend([AS_IT_IS, MENDED].map(|mode| seed(mode, &filled(BatchBuilder::new(codec)))));
        seeds.push(seed(MENDED + codec as u8, &filled(BatchBuilder::new(Codec::None).transactional(id, epoch, 5))));
    }
    seeds
}
