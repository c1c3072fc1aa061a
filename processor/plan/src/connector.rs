//! Sources, sinks and formats: the options of Flink's `kafka` connector that shape a result.

use std::collections::BTreeMap;

use crate::{ExpressionRef, RowType, SqlType};

/// Reads topics, `read_committed`. Its output columns are `columns`, in order.
#[derive(Clone, Debug)]
pub struct SourceSpec {
    /// The table's name, for messages.
    pub table: String,
    pub topics: Vec<String>,
    /// Only the columns that the job uses; there may be none. A column's name is for messages.
    pub columns: RowType,
    /// Where each of `columns` comes from.
    pub fields: Vec<SourceField>,
    pub key_format: Option<Format>,
    pub value_format: Format,
    pub startup: Startup,
    pub bound: Bound,
    /// `properties.group.id`, whose offsets the `GroupOffsets` modes read.
    pub group_id: Option<String>,
    /// `scan.topic-partition-discovery.interval`; `None` turns discovery off, as any bound does.
    pub discovery_interval_ms: Option<u64>,
    pub watermark: Option<WatermarkSpec>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceField {
    /// The field of this name in the record's key.
    Key(String),
    /// The field of this name in the record's value.
    Value(String),
    /// The column's type must be [`SourceMetadata::sql_type`].
    Metadata(SourceMetadata),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceMetadata {
    Topic,
    Partition,
    Offset,
    LeaderEpoch,
    Timestamp,
    TimestampType,
}

impl SourceMetadata {
    pub fn sql_type(self) -> SqlType {
        match self {
            Self::Topic | Self::TimestampType => SqlType::String,
            Self::Partition | Self::LeaderEpoch => SqlType::Int,
            Self::Offset => SqlType::BigInt,
            Self::Timestamp => SqlType::TimestampLtz(3),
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

/// Each partition's watermark is the greatest value that `expression` has had in it.
#[derive(Clone, Debug)]
pub struct WatermarkSpec {
    /// Over the source's own columns, so with computed columns written out. Gives a millisecond timestamp.
    pub expression: ExpressionRef,
    pub emit: WatermarkEmit,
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
}

/// `sink.partitioner`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SinkPartitioner {
    /// Murmur2 of the key's bytes; without a key, one partition for a while.
    #[default]
    Default,
    RoundRobin,
    Random,
    /// The task's index modulo the partition count.
    Fixed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    Json(JsonOptions),
}

/// The `json.*` options.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JsonOptions {
    pub fail_on_missing_field: bool,
    pub ignore_parse_errors: bool,
    /// The spelling that is written. Both are always read.
    pub timestamp_standard: TimestampStandard,
    pub decimal_as_plain_number: bool,
    pub ignore_null_fields: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampStandard {
    #[default]
    Sql,
    Iso8601,
}
