//! Rows into records. They wait here, in batches, until the barrier hands them to the epoch's transaction.

use std::collections::BTreeMap;

use arrow::array::Array;
use skidway_plan::{
    Changes, Destination, Payload, RowKind, SinkMetadata, SinkPartitioner, SinkSpec, SourceMetadata, SqlType,
};
use skidway_protocol::batch::Header;
use skidway_protocol::partitioner::partition_for_key;

use super::{Need, Operator, Output};
use crate::batching::Batcher;
use crate::column::{ColumnView, Value};
use crate::format::{self, EncodedField, Encoder, Written};
use crate::nested::members;
use crate::rows::Rows;
use crate::{Failure, Topic};

/// About what a record takes in a batch, beside its key, value and headers.
const RECORD_BYTES: usize = 8;

pub(crate) struct Sink {
    spec: SinkSpec,
    task: usize,
    /// One for each of the spec's topics.
    targets: Vec<Target>,
    key: Option<Box<dyn Encoder>>,
    value: Box<dyn Encoder>,
    random: fastrand::Rng,
    /// In an upsert table, the columns that say which record a row replaces: the key's, and the topic.
    upsert_key: Option<Vec<usize>>,
    headers_type: SqlType,
}

struct Target {
    batchers: Vec<Batcher>,
    /// Where the next record goes if neither its key nor its task decides.
    turn: usize,
}

/// A record that waits for a user's partitioner, which takes a batch at a time.
struct Unplaced<'a> {
    topic: usize,
    timestamp: i64,
    /// The key and the value.
    parts: [Option<Vec<u8>>; 2],
    headers: Vec<Header<'a>>,
}

impl Sink {
    /// `topics` must hold each of the spec's topics.
    pub fn new(spec: &SinkSpec, topics: &BTreeMap<String, Topic>, task: usize, seed: u64) -> Self {
        let target = |name: &String| {
            let topic = &topics[name];
            let batchers =
                (0..topic.partitions).map(|index| Batcher::new(topic.partition(index), topic.max_batch_bytes));
            Target { batchers: batchers.collect(), turn: task }
        };
        let encoder = |payload: &Payload| {
            let field = |(name, column): &(String, usize)| EncodedField {
                name: name.clone(),
                column: *column,
                sql_type: spec.columns.columns[*column].sql_type.clone(),
            };
            format::encoder(&payload.format, payload.fields.iter().map(field).collect())
        };
        let topic_column =
            spec.metadata.iter().filter(|(kind, _)| *kind == SinkMetadata::Topic).map(|(_, column)| *column);
        let upsert_key = spec.key_columns().into_iter().chain(topic_column).collect();
        Self {
            upsert_key: (spec.accepts() == Changes::Upserts).then_some(upsert_key),
            headers_type: SourceMetadata::Headers.sql_type(),
            spec: spec.clone(),
            task,
            targets: spec.topics.iter().map(target).collect(),
            key: spec.key.as_ref().map(encoder),
            value: encoder(&spec.value),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    fn refuse(&self, cause: impl std::fmt::Display) -> Failure {
        refusal(&self.spec, cause)
    }

    /// Whether a row is the first half of an update whose second half replaces its record anyway.
    fn is_replaced(&self, columns: &[ColumnView], kinds: &[RowKind], row: usize) -> bool {
        let is_kept = |&column: &usize| match (columns[column].get(row), columns[column].get(row + 1)) {
            (Value::Float(before), Value::Float(after)) => before.to_bits() == after.to_bits(),
            (before, after) => before == after,
        };
        matches!(kinds.get(row..row + 2), Some([RowKind::UpdateBefore, RowKind::UpdateAfter]))
            && self.upsert_key.as_ref().is_some_and(|key| key.iter().all(is_kept))
    }

    fn encode<'a>(
        &self,
        encoder: &dyn Encoder,
        (columns, row, kind): (&[ColumnView], usize, RowKind),
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, Failure> {
        buffer.clear();
        let written = encoder.encode(columns, row, kind, buffer).map_err(|cause| self.refuse(cause))?;
        Ok((written == Written::Message).then_some(buffer))
    }

    fn place(&mut self, records: &[Unplaced<'_>]) -> Result<(), Failure> {
        let SinkPartitioner::Custom(partitioner) = &self.spec.partitioner else { return Ok(()) };
        for (topic, (name, target)) in self.spec.topics.iter().zip(&mut self.targets).enumerate() {
            let own = || records.iter().filter(|record| record.topic == topic);
            let parts: Vec<_> = own().map(|record| record.parts.each_ref().map(Option::as_deref)).collect();
            let chosen = partitioner.partition(name, target.batchers.len(), &parts);
            let chosen = chosen.map_err(|error| refusal(&self.spec, error))?;
            for ((record, [key, value]), partition) in own().zip(parts).zip(chosen) {
                let pushed =
                    target.batchers[partition].push_with_headers(record.timestamp, key, value, &record.headers);
                pushed.map_err(|error| refusal(&self.spec, format!("topic {name}: {error}")))?;
            }
        }
        Ok(())
    }

    /// The target, the timestamp and the headers that a row's metadata columns ask for.
    fn metadata<'a>(
        &self,
        columns: &'a [ColumnView],
        row: usize,
        now_ms: i64,
    ) -> Result<(usize, i64, Vec<Header<'a>>), Failure> {
        let (mut target, mut timestamp, mut headers) = (0, now_ms, Vec::new());
        for &(metadata, column) in &self.spec.metadata {
            match (metadata, columns[column].get(row)) {
                (SinkMetadata::Topic, Value::Bytes(name)) => {
                    let listed = self.spec.topics.iter().position(|topic| topic.as_bytes() == name);
                    target = listed.ok_or_else(|| {
                        self.refuse(format!("{:?} is not one of its topics", String::from_utf8_lossy(name)))
                    })?;
                }
                (SinkMetadata::Topic, _) if self.targets.len() > 1 => return Err(self.refuse("a row's topic is NULL")),
                (SinkMetadata::Timestamp, Value::Int(..0)) => return Err(self.refuse("a timestamp is before 1970")),
                (SinkMetadata::Timestamp, Value::Int(millis)) => timestamp = millis,
                (SinkMetadata::Headers, Value::Bytes(map)) => {
                    let mut members = members(&self.headers_type, map).map(|(member, _)| member.bytes());
                    while let Some((key, value)) = members.next().zip(members.next()) {
                        headers.push(Header { key: key.ok_or_else(|| self.refuse("a header's name is NULL"))?, value });
                    }
                }
                _ => {}
            }
        }
        Ok((target, timestamp, headers))
    }
}

fn refusal(spec: &SinkSpec, cause: impl std::fmt::Display) -> Failure {
    Failure::Fatal(format!("cannot write to table `{}`: {cause}", spec.table))
}

/// Refuses rows that the table cannot take. A delete in an upsert table needs only its key.
pub(super) fn check(spec: &SinkSpec, rows: &Rows) -> Result<(), Failure> {
    if spec.accepts() == Changes::Inserts && rows.has_retractions() {
        return Err(refusal(spec, "it takes only inserts, and the query retracted a row"));
    }
    for (position, (column, array)) in spec.columns.columns.iter().zip(rows.batch.columns()).enumerate() {
        if column.nullable || array.null_count() == 0 {
            continue;
        }
        let kinds = rows
            .kinds
            .as_ref()
            .filter(|_| spec.accepts() == Changes::Upserts && !spec.key_columns().contains(&position));
        if (0..rows.len()).any(|row| array.is_null(row) && kinds.is_none_or(|kinds| !kinds[row].is_retraction())) {
            return Err(refusal(spec, format!("column `{}` is NOT NULL, and a row has NULL", column.name)));
        }
    }
    Ok(())
}

impl Operator for Sink {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        check(&self.spec, &rows)?;
        let columns: Vec<_> = rows.batch.columns().iter().map(|array| ColumnView::new(array)).collect();
        let (mut key_bytes, mut value_bytes) = (Vec::new(), Vec::new());
        let (kinds, mut bytes) = (rows.kinds.as_deref().unwrap_or_default(), 0);
        let mut unplaced = Vec::new();
        for row in 0..rows.len() {
            if self.is_replaced(&columns, kinds, row) {
                continue;
            }
            let kind = kinds.get(row).copied().unwrap_or(RowKind::Insert);
            let (topic, timestamp, headers) = self.metadata(&columns, row, out.effects.now_ms)?;
            let key = match &self.key {
                Some(encoder) => self.encode(&**encoder, (&columns, row, kind), &mut key_bytes)?,
                None if self.spec.destination == Destination::Caller => Some(kind.symbol().as_bytes()),
                None => None,
            };
            let value = match self.upsert_key {
                Some(_) if kind.is_retraction() => None,
                _ => self.encode(&*self.value, (&columns, row, kind), &mut value_bytes)?,
            };
            let header_parts = headers.iter().flat_map(|header| [Some(header.key), header.value]);
            bytes += RECORD_BYTES + header_parts.chain([key, value]).flatten().map(<[u8]>::len).sum::<usize>();

            let target = &mut self.targets[topic];
            let partitions = target.batchers.len();
            let partition = match (&self.spec.partitioner, key) {
                (SinkPartitioner::Custom(_), _) => {
                    unplaced.push(Unplaced {
                        topic,
                        timestamp,
                        parts: [key, value].map(|part| part.map(Vec::from)),
                        headers,
                    });
                    continue;
                }
                (SinkPartitioner::Default, Some(key)) => partition_for_key(key, partitions as i32) as usize,
                (SinkPartitioner::Default | SinkPartitioner::RoundRobin, _) => target.turn % partitions,
                (SinkPartitioner::Random, _) => self.random.usize(..partitions),
                (SinkPartitioner::Fixed(tasks), _) => {
                    tasks.map_or(self.task, |tasks| self.task % usize::from(tasks)) % partitions
                }
            };
            match target.batchers[partition].push_with_headers(timestamp, key, value, &headers) {
                Ok(filled) => {
                    target.turn += usize::from(filled || self.spec.partitioner == SinkPartitioner::RoundRobin)
                }
                Err(error) => return Err(self.refuse(format!("topic {}: {error}", self.spec.topics[topic]))),
            }
            out.effects.counters.records_out += 1;
        }
        self.place(&unplaced)?;
        out.effects.counters.records_out += unplaced.len() as u64;
        out.effects.raise(Need::Output);
        out.effects.output.add(bytes)
    }

    fn close_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        let records = &mut out.effects.records;
        for target in &mut self.targets {
            let before = records.len();
            target.batchers.iter_mut().for_each(|batcher| batcher.drain_into(records));
            target.turn += usize::from(records.len() > before && self.spec.partitioner == SinkPartitioner::Default);
        }
        Ok(())
    }
}
