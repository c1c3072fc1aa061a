//! Batches for the other tests to take apart.

use bytes::Bytes;
use skidway_protocol::Codec;
use skidway_protocol::batch::{
    BatchBuilder, BatchError, BatchHeader, Header, Limits, RecordReader, ValidBatch, validate,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owned {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

pub fn read(mut reader: RecordReader) -> Result<Vec<Owned>, BatchError> {
    let mut all = Vec::new();
    while let Some(record) = reader.next_record()? {
        all.push(Owned {
            offset: record.offset.0,
            timestamp: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: record.headers.iter().map(|header| (header.key.into(), header.value.map(Vec::from))).collect(),
        });
    }
    Ok(all)
}

pub fn fill(mut builder: BatchBuilder, records: &[Owned]) -> ValidBatch {
    for record in records {
        let headers: Vec<_> =
            record.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() }).collect();
        builder.push_with_headers(record.timestamp, record.key.as_deref(), record.value.as_deref(), &headers);
    }
    builder.finish()
}

pub fn random_records(random: &mut fastrand::Rng, max_field_bytes: usize) -> Vec<Owned> {
    let field = |random: &mut fastrand::Rng| {
        let (size, variety) = (random.usize(..=max_field_bytes) >> random.u32(..12), random.u8(..));
        (random.u8(..5) > 0).then(|| (0..size).map(|_| random.u8(..=variety)).collect::<Vec<_>>())
    };
    let record = |offset| Owned {
        offset,
        timestamp: random.i64(-1..i64::MAX) >> random.u32(..63),
        key: field(random),
        value: field(random),
        headers: (0..random.usize(..3)).map(|_| (field(random).unwrap_or_default(), field(random))).collect(),
    };
    let count = 1 + max_field_bytes as i64 % 13;
    (0..count).map(record).collect()
}

/// `count` records with a key and a 100-byte value.
pub fn plain(codec: Codec, count: usize) -> ValidBatch {
    let mut builder = BatchBuilder::new(codec);
    for index in 0..count {
        builder.push(1000 + index as i64, Some(index.to_string().as_bytes()), Some(&[b'v'; 100]));
    }
    builder.finish()
}

/// `body` under `header`, with a true length and checksum, so that checks beyond those are reached.
pub fn sealed(mut header: BatchHeader, body: &[u8]) -> Bytes {
    header.seal(body);
    [&header.encode()[..], body].concat().into()
}

/// The records of `plain`, which is uncompressed, replaced by `body` in `codec`.
pub fn with_body(plain: &ValidBatch, codec: Codec, body: &[u8]) -> Bytes {
    sealed(BatchHeader { attributes: codec as i16, ..plain.header }, body)
}

pub fn check(bytes: impl Into<Bytes>) -> Result<ValidBatch, BatchError> {
    validate(bytes.into(), &Limits::default())
}

/// The result of `work`, and the most heap that it held at once.
pub fn peak_bytes<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let mut result = None;
    let usage = allocation_counter::measure(|| result = Some(work()));
    (result.unwrap(), usage.bytes_max)
}

/// Changes a few bytes, favouring the values that make lengths large or negative.
pub fn mutate(random: &mut fastrand::Rng, bytes: &mut Vec<u8>) {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let end = bytes.len().min(at + random.usize(1..6));
        match random.u8(..8) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..end, [0xff, 0xff, 0xff, 0xff, 0x07])),
            3 => drop(bytes.splice(at..end, [0x7f, 0xff, 0xff, 0xff])),
            4 => bytes.insert(at, random.u8(..)),
            _ => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
        }
    }
}
