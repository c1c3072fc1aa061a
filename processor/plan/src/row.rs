//! Flink's types and row kinds, and the Arrow types that carry them.
//!
//! Every Arrow field is nullable, whatever the column says: `NOT NULL` is enforced at sinks, where
//! the error can name the column.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};

/// The zone of every `TIMESTAMP_LTZ` array. The values are instants, so it only marks the type.
pub const UTC: &str = "+00:00";

/// The name of a `MAP`'s list field, which tells it from an `ARRAY` of rows.
const MAP_ENTRIES: &str = "entries";

/// A Flink type. Lengths of `CHAR`, `VARCHAR` and `BINARY` are not kept, as Flink does not enforce them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SqlType {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    Bytes,
    Date,
    /// Milliseconds of the day, with this many fraction digits.
    Time(u8),
    /// Milliseconds up to precision 3, microseconds up to 6, nanoseconds above.
    Timestamp(u8),
    TimestampLtz(u8),
    /// An Arrow list.
    Array(Box<SqlType>),
    /// An Arrow list of `{key, value}` structs. Arrow's own map type has no room for Flink's NULL keys.
    Map(Box<SqlType>, Box<SqlType>),
    /// An Arrow struct, of at least one field.
    Row(Vec<(String, SqlType)>),
}

impl SqlType {
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Row(_))
    }

    pub fn to_arrow(&self) -> DataType {
        match *self {
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale.cast_signed()),
            Self::String => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time(_) => DataType::Time32(TimeUnit::Millisecond),
            Self::Timestamp(precision) => DataType::Timestamp(time_unit(precision), None),
            Self::TimestampLtz(precision) => DataType::Timestamp(time_unit(precision), Some(UTC.into())),
            Self::Array(ref element) => DataType::new_list(element.to_arrow(), true),
            Self::Map(ref key, ref value) => {
                let entry = DataType::Struct(struct_fields([("key", &**key), ("value", &**value)]));
                DataType::List(Arc::new(Field::new(MAP_ENTRIES, entry, true)))
            }
            Self::Row(ref fields) => DataType::Struct(struct_fields(fields.iter().map(|(name, of)| (&**name, of)))),
        }
    }

    /// The widest Flink type that an Arrow type carries, if it carries one.
    pub fn from_arrow(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::TinyInt,
            DataType::Int16 => Self::SmallInt,
            DataType::Int32 => Self::Int,
            DataType::Int64 => Self::BigInt,
            DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Decimal128(precision, scale) => {
                Self::Decimal { precision: *precision, scale: u8::try_from(*scale).ok()? }
            }
            DataType::Utf8 => Self::String,
            DataType::Binary => Self::Bytes,
            DataType::Date32 => Self::Date,
            DataType::Time32(TimeUnit::Millisecond) => Self::Time(3),
            DataType::Timestamp(unit, zone) => {
                let precision = match unit {
                    TimeUnit::Second => return None,
                    TimeUnit::Millisecond => 3,
                    TimeUnit::Microsecond => 6,
                    TimeUnit::Nanosecond => 9,
                };
                if zone.is_some() { Self::TimestampLtz(precision) } else { Self::Timestamp(precision) }
            }
            DataType::List(item) => match Self::from_arrow(item.data_type())? {
                Self::Row(entry) if item.name() == MAP_ENTRIES => {
                    let [(_, key), (_, value)] = entry.try_into().ok()?;
                    Self::Map(Box::new(key), Box::new(value))
                }
                element => Self::Array(Box::new(element)),
            },
            DataType::Struct(fields) => {
                let fields =
                    fields.iter().map(|field| Some((field.name().clone(), Self::from_arrow(field.data_type())?)));
                Self::Row(fields.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Whether a column of this type can be an event time.
    pub fn is_event_time(&self) -> bool {
        matches!(self, Self::Timestamp(0..=3) | Self::TimestampLtz(0..=3))
    }
}

fn struct_fields<'a>(fields: impl IntoIterator<Item = (&'a str, &'a SqlType)>) -> Fields {
    fields.into_iter().map(|(name, sql_type)| Field::new(name, sql_type.to_arrow(), true)).collect()
}

fn time_unit(precision: u8) -> TimeUnit {
    match precision {
        0..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::TinyInt => f.write_str("TINYINT"),
            Self::SmallInt => f.write_str("SMALLINT"),
            Self::Int => f.write_str("INT"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::String => f.write_str("STRING"),
            Self::Bytes => f.write_str("BYTES"),
            Self::Date => f.write_str("DATE"),
            Self::Time(precision) => write!(f, "TIME({precision})"),
            Self::Timestamp(precision) => write!(f, "TIMESTAMP({precision})"),
            Self::TimestampLtz(precision) => write!(f, "TIMESTAMP_LTZ({precision})"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Row(fields) => {
                let fields = fields.iter().map(|(name, sql_type)| format!("`{}` {sql_type}", name.replace('`', "``")));
                write!(f, "ROW<{}>", fields.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub sql_type: SqlType,
    pub nullable: bool,
}

impl Column {
    /// A nullable column.
    pub fn new(name: impl Into<String>, sql_type: SqlType) -> Self {
        Self { name: name.into(), sql_type, nullable: true }
    }
}

/// The columns of a stream. Operators refer to them by position, so names need not be unique.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowType {
    pub columns: Vec<Column>,
}

impl RowType {
    pub fn to_arrow(&self) -> SchemaRef {
        let fields = self.columns.iter().map(|column| Field::new(&column.name, column.sql_type.to_arrow(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }
}

impl FromIterator<Column> for RowType {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Self { columns: columns.into_iter().collect() }
    }
}

/// What a row does to the table that its stream describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowKind {
    Insert,
    UpdateBefore,
    UpdateAfter,
    Delete,
}

impl RowKind {
    /// As Flink prints it.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Insert => "+I",
            Self::UpdateBefore => "-U",
            Self::UpdateAfter => "+U",
            Self::Delete => "-D",
        }
    }

    pub fn is_retraction(self) -> bool {
        matches!(self, Self::UpdateBefore | Self::Delete)
    }
}
