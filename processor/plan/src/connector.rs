//! Sources and sinks: the options of Flink's connectors that shape a result.

use std::collections::BTreeMap;
use std::sync::Arc;

use regex::Regex;

use crate::{Column, ExpressionRef, Format, GeneratorSpec, Partitioner, RowType, SqlType};

/// The kinds of row that a source emits, or that a sink takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    Inserts,
    /// A row replaces the one with its key. A delete need have no other column than the key's.
    Upserts,
    /// An update or a delete takes back a whole row.
    Retractions,
}

/// Reads topics, `read_committed`. Its output columns are `columns`, in order.
#[derive(Clone, Debug)]
pub struct SourceSpec {
    /// The table's name, for messages.
    pub table: String,
    pub feed: Feed,
    /// Those that are listed, so none for a pattern or a generator.
    pub topics: Vec<String>,
    /// `upsert-kafka`: a record is an update of its key, and one without a value is a delete.
    pub upsert: bool,
    /// Only the columns that the job uses; there may be none. A column's name is for messages.
    pub columns: RowType,
    /// Where each of `columns` comes from.
    pub fields: Vec<SourceField>,
    pub key_format: Option<Format>,
    pub value_format: Format,
    /// Every field of the key in order, used or not, for the formats that go by position.
    pub key_layout: Vec<Column>,
    pub value_layout: Vec<Column>,
    pub startup: Startup,
    pub bound: Bound,
    /// `properties.group.id`, whose offsets the `GroupOffsets` modes read.
    pub group_id: Option<String>,
    /// `scan.topic-partition-discovery.interval`; `None` turns discovery off, as any bound does.
    pub discovery_interval_ms: Option<u64>,
    pub watermark: Option<WatermarkSpec>,
}

/// Where a source's records come from.
#[derive(Clone, Debug)]
pub enum Feed {
    Listed,
    Matching(TopicPattern),
    /// `datagen`, which has no use for formats and offsets.
    Generated(GeneratorSpec),
}

/// `topic-pattern`: a regular expression that must match a topic's whole name.
#[derive(Clone, Debug)]
pub struct TopicPattern(Regex);

impl TopicPattern {
    pub fn new(pattern: &str) -> Result<Self, regex::Error> {
        // Checked alone first, or a stray `)` would close the group around it.
        Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$"))).map(Self)
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.0.is_match(topic)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceField {
    /// The field of this name in the record's key.
    Key(String),
    /// The field of this name in the record's value.
    Value(String),
    /// The column's type must be [`SourceMetadata::sql_type`].
    Metadata(SourceMetadata),
    /// Of a value in `debezium-json`. The column's type must be [`EnvelopeField::sql_type`].
    Envelope(EnvelopeField),
}

/// What a Debezium envelope says about its change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnvelopeField {
    Schema,
    IngestionTimestamp,
    SourceTimestamp,
    SourceDatabase,
    SourceSchema,
    SourceTable,
    SourceProperties,
}

impl EnvelopeField {
    pub fn sql_type(self) -> SqlType {
        match self {
            Self::IngestionTimestamp | Self::SourceTimestamp => SqlType::TimestampLtz(3),
            Self::SourceProperties => SqlType::Map(Box::new(SqlType::String), Box::new(SqlType::String)),
            Self::Schema | Self::SourceDatabase | Self::SourceSchema | Self::SourceTable => SqlType::String,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceMetadata {
    Topic,
    Partition,
    Offset,
    LeaderEpoch,
    Timestamp,
    TimestampType,
    Headers,
}

impl SourceMetadata {
    pub fn sql_type(self) -> SqlType {
        match self {
            Self::Topic | Self::TimestampType => SqlType::String,
            Self::Partition | Self::LeaderEpoch => SqlType::Int,
            Self::Offset => SqlType::BigInt,
            Self::Timestamp => SqlType::TimestampLtz(3),
            Self::Headers => SqlType::Map(Box::new(SqlType::String), Box::new(SqlType::Bytes)),
        }
    }
}

/// `scan.startup.mode`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Startup {
    Earliest,
    Latest,
    /// Without a committed offset: the earliest, or the latest if `properties.auto.offset.reset` says so.
    GroupOffsets {
        reset_to_latest: bool,
    },
    /// The first record at or after these epoch milliseconds, else the end.
    Timestamp(i64),
    /// By partition. An unlisted one starts at the group's offset, else at the earliest.
    SpecificOffsets(BTreeMap<i32, i64>),
}

/// `scan.bounded.mode`. The end offset is not read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bound {
    Unbounded,
    Latest,
    /// A partition without a committed offset is not read.
    GroupOffsets,
    Timestamp(i64),
    /// By partition. An unlisted one is not read.
    SpecificOffsets(BTreeMap<i32, i64>),
}

/// Each partition's watermark is the greatest value that `expression` has had in it, or that a stage of users' code
/// has reported for its rows.
#[derive(Clone, Debug)]
pub struct WatermarkSpec {
    /// Over the source's own columns, so with computed columns written out. Gives a millisecond timestamp.
    pub expression: ExpressionRef,
    pub emit: WatermarkEmit,
    /// `scan.watermark.idle-timeout`. `None` leaves it to the job's setting, and 0 is never.
    pub idle_timeout_ms: Option<u64>,
    pub alignment: Option<Alignment>,
}

/// A partition is not read while its watermark is more than `max_drift_ms` ahead of the least in its group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alignment {
    pub group: String,
    pub max_drift_ms: u64,
}

/// `scan.watermark.emit.strategy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WatermarkEmit {
    /// After each batch of rows.
    #[default]
    Periodic,
    /// After each row.
    OnEvent,
}

/// Writes topics. Its input's columns have the types of `columns`, in order.
#[derive(Clone, Debug)]
pub struct SinkSpec {
    /// The table's name, for messages.
    pub table: String,
    pub destination: Destination,
    /// More than one only with a [`SinkMetadata::Topic`] column.
    pub topics: Vec<String>,
    /// The table's written columns. A NULL in one that is not nullable fails the job.
    pub columns: RowType,
    pub key: Option<Payload>,
    pub value: Payload,
    /// Columns, by position, that set a record's metadata.
    pub metadata: Vec<(SinkMetadata, usize)>,
    pub partitioner: SinkPartitioner,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Kafka,
    /// A retraction is written as its key with no value.
    UpsertKafka,
    /// The node's own output. It has no topics, and its payloads mean nothing.
    Print {
        identifier: Option<String>,
        standard_error: bool,
    },
    /// Nowhere, likewise.
    Blackhole,
    /// Whoever runs a query, through one topic that exists only for that. A record's key is its row's kind, as `+I`.
    Caller,
}

impl SinkSpec {
    pub fn accepts(&self) -> Changes {
        match (&self.destination, &self.value.format) {
            (Destination::UpsertKafka, _) => Changes::Upserts,
            (Destination::Print { .. } | Destination::Blackhole | Destination::Caller, _)
            | (_, Format::DebeziumJson { .. }) => Changes::Retractions,
            (Destination::Kafka, _) => Changes::Inserts,
        }
    }

    /// The positions of the columns in a record's key.
    pub fn key_columns(&self) -> Vec<usize> {
        self.key.iter().flat_map(|key| &key.fields).map(|(_, column)| *column).collect()
    }
}

/// How the key or the value of a written record is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payload {
    pub format: Format,
    /// Each field's name and the position of its column.
    pub fields: Vec<(String, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkMetadata {
    /// A `STRING`, which must be one of the sink's topics.
    Topic,
    /// A `TIMESTAMP_LTZ(3)`.
    Timestamp,
    /// A `MAP<STRING, BYTES>`.
    Headers,
}

/// `sink.partitioner`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SinkPartitioner {
    /// Murmur2 of the key's bytes; without a key, one partition for a while.
    #[default]
    Default,
    RoundRobin,
    Random,
    /// The task's index, modulo `sink.parallelism` if that is set, modulo the partition count.
    Fixed(Option<u16>),
    Custom(Arc<dyn Partitioner>),
}
