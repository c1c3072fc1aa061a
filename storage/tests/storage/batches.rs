//! Making batches, and reading a log back as a consumer does.

use std::collections::BTreeMap;

use skidway_protocol::batch::{Batch, BatchBuilder, BatchHeader, Marker, Outcome, ValidBatch, batches, read_committed};
use skidway_protocol::{Codec, Offset, ProducerEpoch, ProducerId};
use skidway_storage::Log;

pub const CODECS: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: i64,
    pub timestamp: i64,
    pub key: String,
    pub value: Option<String>,
}

/// Fills a batch from text such as `a=1 b=2 a`, where a bare key is a tombstone.
pub fn fill(mut builder: BatchBuilder, records: &str) -> ValidBatch {
    for record in records.split(' ') {
        let (key, value) = record.split_once('=').map_or((record, None), |(key, value)| (key, Some(value)));
        builder.push(1000, Some(key.as_bytes()), value.map(str::as_bytes));
    }
    builder.finish()
}

pub fn plain(records: &str) -> ValidBatch {
    fill(BatchBuilder::new(Codec::None), records)
}

pub fn timed(codec: Codec, timestamps: &[i64]) -> ValidBatch {
    let mut builder = BatchBuilder::new(codec);
    timestamps.iter().for_each(|timestamp| builder.push(*timestamp, Some(b"k"), Some(b"v")));
    builder.finish()
}

pub fn idempotent(id: i64, epoch: i16, sequence: i32, records: &str) -> ValidBatch {
    fill(BatchBuilder::new(Codec::None).producer(ProducerId(id), ProducerEpoch(epoch), sequence), records)
}

pub fn transactional(id: i64, epoch: i16, sequence: i32, records: &str) -> ValidBatch {
    fill(BatchBuilder::new(Codec::None).transactional(ProducerId(id), ProducerEpoch(epoch), sequence), records)
}

pub fn marker(id: i64, epoch: i16, outcome: Outcome) -> ValidBatch {
    Marker { outcome, coordinator_epoch: 0 }.to_batch(ProducerId(id), ProducerEpoch(epoch), 1000)
}

/// The batch's bytes as a leader would serve them.
pub fn stamped(batch: &ValidBatch, base_offset: i64, epoch: i32) -> Vec<u8> {
    let mut batch = batch.clone();
    (batch.header.base_offset.0, batch.header.leader_epoch.0) = (base_offset, epoch);
    batch.to_bytes().to_vec()
}

pub fn rows_of(batch: &Batch) -> Vec<Row> {
    batch.verify_crc().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let (mut records, mut rows) = (batch.records(), Vec::new());
    while let Some(record) = records.next_record().unwrap() {
        let (key, value) = (text(record.key.unwrap_or_default()), record.value.map(text));
        rows.push(Row { offset: record.offset.0, timestamp: record.timestamp, key, value });
    }
    rows
}

pub fn bytes_between(log: &Log, mut from: Offset, upto: Offset) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(slice) = log.read(from, upto, usize::MAX, true).unwrap() {
        assert!(slice.next_offset > from, "a read from {from} made no progress");
        bytes.extend_from_slice(&slice.read_to_bytes().unwrap());
        from = slice.next_offset;
    }
    bytes
}

pub fn all_bytes(log: &Log) -> Vec<u8> {
    bytes_between(log, log.start_offset(), log.end_offset())
}

pub fn headers(log: &Log) -> Vec<BatchHeader> {
    batches(&all_bytes(log)).map(|batch| batch.unwrap().header).collect()
}

/// What a `read_committed` consumer gets below `upto`, fetching a few batches at a time.
pub fn committed_rows(log: &Log, upto: Offset) -> Vec<Row> {
    let (mut from, mut rows) = (log.start_offset(), Vec::new());
    while let Some(slice) = log.read(from, upto, 400, true).unwrap() {
        let bytes = slice.read_to_bytes().unwrap();
        for batch in read_committed(&bytes, log.aborted_transactions(from, slice.next_offset)) {
            rows.extend(rows_of(&batch.unwrap()).into_iter().filter(|row| row.offset >= from.0));
        }
        from = slice.next_offset;
    }
    rows
}

/// The committed records, as text such as `0:a=1 2:b`.
pub fn show(log: &Log) -> String {
    let text = |row: &Row| {
        format!("{}:{}{}", row.offset, row.key, row.value.as_ref().map_or(String::new(), |value| format!("={value}")))
    };
    committed_rows(log, log.last_stable_offset()).iter().map(text).collect::<Vec<_>>().join(" ")
}

/// The table that these changes leave behind.
pub fn table(rows: impl IntoIterator<Item = Row>) -> BTreeMap<String, String> {
    let latest: BTreeMap<_, _> = rows.into_iter().map(|row| (row.key, row.value)).collect();
    latest.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
