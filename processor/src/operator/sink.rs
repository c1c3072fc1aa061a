//! Rows into records. They wait here, in batches, until the barrier hands them to the epoch's transaction.

use std::collections::BTreeMap;

use skidway_plan::{Payload, SinkMetadata, SinkPartitioner, SinkSpec};
use skidway_protocol::partitioner::partition_for_key;

use super::{Need, Operator, Output};
use crate::batching::Batcher;
use crate::column::{ColumnView, Value};
use crate::format::{self, EncodedField, Encoder};
use crate::rows::Rows;
use crate::{Failure, Topic};

pub(crate) struct Sink {
    spec: SinkSpec,
    task: usize,
    /// One for each of the spec's topics.
    targets: Vec<Target>,
    key: Option<Box<dyn Encoder>>,
    value: Box<dyn Encoder>,
    random: fastrand::Rng,
}

struct Target {
    batchers: Vec<Batcher>,
    /// Where the next record goes if neither its key nor its task decides.
    turn: usize,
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
        Self {
            spec: spec.clone(),
            task,
            targets: spec.topics.iter().map(target).collect(),
            key: spec.key.as_ref().map(encoder),
            value: encoder(&spec.value),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    fn refuse(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::Fatal(format!("cannot write to table `{}`: {cause}", self.spec.table))
    }

    fn check(&self, rows: &Rows) -> Result<(), Failure> {
        if rows.has_retractions() {
            return Err(self.refuse("it takes only inserts, and the query retracted a row"));
        }
        let mut columns = self.spec.columns.columns.iter().zip(rows.batch.columns());
        match columns.find(|(column, array)| !column.nullable && array.null_count() > 0) {
            Some((column, _)) => Err(self.refuse(format!("column `{}` is NOT NULL, and a row has NULL", column.name))),
            None => Ok(()),
        }
    }

    /// The target and the timestamp that a row's metadata columns ask for.
    fn metadata(&self, columns: &[ColumnView], row: usize, now_ms: i64) -> Result<(usize, i64), Failure> {
        let (mut target, mut timestamp) = (0, now_ms);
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
                _ => {}
            }
        }
        Ok((target, timestamp))
    }
}

impl Operator for Sink {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        self.check(&rows)?;
        let columns: Vec<_> = rows.batch.columns().iter().map(|array| ColumnView::new(array)).collect();
        let (mut key_bytes, mut value) = (Vec::new(), Vec::new());
        for row in 0..rows.len() {
            let (topic, timestamp) = self.metadata(&columns, row, out.effects.now_ms)?;
            let key = self.key.as_ref().map(|encoder| {
                key_bytes.clear();
                encoder.encode(&columns, row, &mut key_bytes);
                key_bytes.as_slice()
            });
            value.clear();
            self.value.encode(&columns, row, &mut value);

            let target = &mut self.targets[topic];
            let partitions = target.batchers.len();
            let partition = match (self.spec.partitioner, key) {
                (SinkPartitioner::Default, Some(key)) => partition_for_key(key, partitions as i32) as usize,
                (SinkPartitioner::Default | SinkPartitioner::RoundRobin, _) => target.turn % partitions,
                (SinkPartitioner::Random, _) => self.random.usize(..partitions),
                (SinkPartitioner::Fixed, _) => self.task % partitions,
            };
            match target.batchers[partition].push(timestamp, key, Some(&value)) {
                Ok(filled) => {
                    target.turn += usize::from(filled || self.spec.partitioner == SinkPartitioner::RoundRobin)
                }
                Err(error) => return Err(self.refuse(format!("topic {}: {error}", self.spec.topics[topic]))),
            }
        }
        out.effects.counters.records_out += rows.len() as u64;
        out.effects.raise(Need::Output);
        Ok(())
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
