//! Records that a job drops, on their way to its dead-letter topic.
//!
//! A dead letter has the key, value and headers of the record that was read, and more headers that say
//! where it was and why it was dropped. It commits with the epoch that dropped it, so it is written once.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder};
use skidway_protocol::PartitionId;
use skidway_protocol::batch::{Header, Record, ValidBatch};

use crate::batching::Batcher;
use crate::column::{Lane, Value};
use crate::state::Split;
use crate::{Failure, Topic, key};

pub(crate) struct DeadLetter {
    /// As [`write_origin`] wrote it.
    pub origin: Vec<u8>,
    pub reason: Reason,
}

pub(crate) enum Reason {
    Late,
    /// With the cause.
    Undecodable(String),
    /// By `job resume --skip-record`, with the cause.
    Skipped(String),
}

/// Builds [`crate::rows::Rows::origins`]. The rows of one record share its bytes.
#[derive(Default)]
pub(crate) struct Origins {
    bytes: Vec<u8>,
    /// Each row's start and length.
    spans: Vec<(u32, u32)>,
}

impl Origins {
    pub fn push(&mut self, origin: &[u8], rows: usize) {
        self.spans.extend(std::iter::repeat_n((self.bytes.len() as u32, origin.len() as u32), rows));
        self.bytes.extend_from_slice(origin);
    }

    pub fn finish(&mut self) -> ArrayRef {
        let mut builder = BinaryViewBuilder::with_capacity(self.spans.len());
        let block = builder.append_block(std::mem::take(&mut self.bytes).into());
        for (start, len) in self.spans.drain(..) {
            builder.try_append_view(block, start, len).expect("each span lies within the bytes");
        }
        Arc::new(builder.finish())
    }
}

impl DeadLetter {
    pub fn late(origins: &ArrayRef, row: usize) -> Self {
        Self { origin: origins.as_binary_view().value(row).to_vec(), reason: Reason::Late }
    }

    /// For a row that is no one record. Its value is the row as text, and it has no position.
    pub fn of_row(text: &str, cause: &Failure) -> Self {
        let mut origin = Vec::new();
        for value in
            [Value::Int(0), Value::Int(0), Value::Int(0), Value::Null, Value::Null, Value::Bytes(text.as_bytes())]
        {
            key::encode(value, &mut origin);
        }
        Self { origin, reason: Reason::Skipped(cause.to_string()) }
    }
}

/// Appends a record and its position.
pub(crate) fn write_origin(split: &Split, record: &Record<'_>, out: &mut Vec<u8>) {
    for number in [split.partition.into(), record.offset.0, record.timestamp] {
        key::encode(Value::Int(number), out);
    }
    let headers = record.headers.iter().flat_map(|header| [Some(header.key), header.value]);
    for bytes in [Some(split.topic.as_bytes()), record.key, record.value].into_iter().chain(headers) {
        key::encode(bytes.map_or(Value::Null, Value::Bytes), out);
    }
}

/// The letters of one source partition go to one partition, in order.
pub(crate) fn write(
    letters: &[DeadLetter],
    topic: &Topic,
    now_ms: i64,
    out: &mut Vec<(PartitionId, ValidBatch)>,
) -> Result<(), Failure> {
    let mut batchers: Vec<_> =
        (0..topic.partitions).map(|index| Batcher::new(topic.partition(index), topic.max_batch_bytes)).collect();
    for letter in letters {
        let mut origin = letter.origin.as_slice();
        let [partition, offset, timestamp] = [(); 3].map(|()| match key::decode(Lane::Int, &mut origin) {
            Some(Value::Int(number)) => number,
            _ => unreachable!("an origin starts with three numbers"),
        });
        let mut parts = std::iter::from_fn(|| key::decode(Lane::Bytes, &mut origin)).map(Value::bytes);
        let [source, key, value] = [(); 3].map(|()| parts.next().flatten());
        let source = source.unwrap_or_default();
        let mut headers: Vec<_> =
            std::iter::from_fn(|| Some(Header { key: parts.next()??, value: parts.next()? })).collect();

        let numbers = [partition, offset, timestamp].map(|number| number.to_string());
        let mut add = |key: &'static str, value| headers.push(Header { key: key.as_bytes(), value: Some(value) });
        if !source.is_empty() {
            add("skidway.topic", source);
            add("skidway.partition", numbers[0].as_bytes());
            add("skidway.offset", numbers[1].as_bytes());
            add("skidway.timestamp", numbers[2].as_bytes());
        }
        match &letter.reason {
            Reason::Late => add("skidway.reason", b"late"),
            Reason::Skipped(cause) => {
                add("skidway.reason", b"skipped");
                add("skidway.cause", cause.as_bytes());
            }
            Reason::Undecodable(cause) => {
                add("skidway.reason", b"undecodable");
                add("skidway.cause", cause.as_bytes());
            }
        }
        let batcher = &mut batchers[partition as usize % topic.partitions as usize];
        batcher.push_with_headers(now_ms, key, value, &headers).map_err(|error| {
            Failure::Fatal(format!(
                "the dead-letter topic cannot take the record at topic {}, partition {partition}, offset {offset}: {error}",
                String::from_utf8_lossy(source)
            ))
        })?;
    }
    batchers.iter_mut().for_each(|batcher| batcher.drain_into(out));
    Ok(())
}
