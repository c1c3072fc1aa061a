//! The types of expressions, and Flink's rules for combining them.
//!
//! These are the plan's column types plus those that exist only inside a query. Nullability is
//! not tracked, and a string's [`Length`] only for columns: neither changes how a value is computed.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use skidway_plan::SqlType;

pub(crate) const MAX_DECIMAL_DIGITS: u8 = 38;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// A bare `NULL`, which takes the type that its context needs.
    Null,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    String,
    Bytes,
    Date,
    /// Flink reads every `TIME(p)` as `TIME(0)`.
    Time,
    Timestamp(u8),
    TimestampLtz(u8),
    /// An interval in months.
    YearMonth,
    /// An interval in milliseconds.
    DayTime,
    /// A `ROW`, `ARRAY`, `MAP` or `MULTISET`, by its keyword. It can be declared, but not read or written.
    Nested(Arc<str>),
}

impl Type {
    /// The plan's type that carries values of this one.
    pub(crate) fn carrier(&self) -> SqlType {
        match *self {
            Self::Null | Self::Nested(_) | Self::Boolean => SqlType::Boolean,
            Self::TinyInt => SqlType::TinyInt,
            Self::SmallInt => SqlType::SmallInt,
            Self::Int => SqlType::Int,
            Self::BigInt | Self::YearMonth | Self::DayTime => SqlType::BigInt,
            Self::Float => SqlType::Float,
            Self::Double => SqlType::Double,
            Self::Decimal(precision, scale) => SqlType::Decimal { precision, scale },
            Self::String => SqlType::String,
            Self::Bytes => SqlType::Bytes,
            Self::Date => SqlType::Date,
            Self::Time => SqlType::Time(0),
            Self::Timestamp(precision) => SqlType::Timestamp(precision),
            Self::TimestampLtz(precision) => SqlType::TimestampLtz(precision),
        }
    }

    pub(crate) fn to_arrow(&self) -> DataType {
        self.carrier().to_arrow()
    }

    pub(crate) fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub(crate) fn is_numeric(&self) -> bool {
        self.is_float() || self.digits().is_some()
    }

    pub(crate) fn is_timestamp(&self) -> bool {
        matches!(self, Self::Timestamp(_) | Self::TimestampLtz(_))
    }

    pub(crate) fn is_temporal(&self) -> bool {
        self.is_timestamp() || matches!(self, Self::Date | Self::Time)
    }

    pub(crate) fn is_interval(&self) -> bool {
        matches!(self, Self::YearMonth | Self::DayTime)
    }

    /// The precision and scale of an exact number.
    pub(crate) fn digits(&self) -> Option<(u8, u8)> {
        match *self {
            Self::TinyInt => Some((3, 0)),
            Self::SmallInt => Some((5, 0)),
            Self::Int => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((precision, scale)),
            _ => None,
        }
    }

    /// The type of `CASE`'s branches and of an operator's operands. Of a `FLOAT` and a `DOUBLE` the
    /// first wins, and of the two kinds of timestamp the second.
    pub(crate) fn least_restrictive(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Nested(_), _) | (_, Self::Nested(_)) => return None,
            (Self::Null, only) | (only, Self::Null) => only.clone(),
            _ if self == other => self.clone(),
            (Self::Float | Self::Double, Self::Decimal(..)) | (Self::Decimal(..), Self::Float | Self::Double) => {
                Self::Double
            }
            _ if self.is_float() && other.is_numeric() => self.clone(),
            _ if self.is_numeric() && other.is_float() => other.clone(),
            _ if self.is_integer() && other.is_integer() => {
                if self.digits() > other.digits() { self } else { other }.clone()
            }
            (Self::Timestamp(left) | Self::TimestampLtz(left), Self::Timestamp(right)) => {
                Self::Timestamp(*left.max(right))
            }
            (Self::Timestamp(left) | Self::TimestampLtz(left), Self::TimestampLtz(right)) => {
                Self::TimestampLtz(*left.max(right))
            }
            _ => {
                let ((p1, s1), (p2, s2)) = (self.digits()?, other.digits()?);
                let whole = (p1 - s1).max(p2 - s2);
                let scale = s1.max(s2).min(MAX_DECIMAL_DIGITS - whole);
                Self::Decimal(whole + scale, scale)
            }
        })
    }

    /// The type of the arguments of `COALESCE`, `IFNULL`, `GREATEST` and `LEAST`, for which Flink
    /// has a rule of its own.
    pub(crate) fn merged(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Float, Self::Double) => Some(Self::Double),
            (Self::Float, Self::Decimal(..)) | (Self::Decimal(..), Self::Float) => Some(Self::Float),
            (Self::TimestampLtz(_), Self::Timestamp(_)) => other.least_restrictive(self),
            _ => self.least_restrictive(other),
        }
    }

    /// Whether `INSERT` puts this type into a column of another without a `CAST`.
    pub(crate) fn is_assignable_to(&self, column: &Self) -> bool {
        match (self, column) {
            (Self::Null, _) => true,
            (_, Self::Decimal(..) | Self::Double) => self.is_numeric(),
            (_, Self::Float) => self.is_numeric() && *self != Self::Double,
            _ if column.is_integer() => self.is_integer() && self.digits() <= column.digits(),
            (Self::Timestamp(_), Self::Date | Self::Time) => true,
            _ => self == column || (self.is_timestamp() && column.is_timestamp()),
        }
    }
}

/// The `n` of `VARCHAR(n)` and its kin. Records may hold longer values; only a cast enforces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Length {
    pub most: u32,
    /// `CHAR` and `BINARY`, to which a cast also pads.
    pub padded: bool,
}

impl Length {
    /// Whether a cast to this length leaves alone a column declared with that one.
    pub(crate) fn admits(self, declared: Self) -> bool {
        if self.padded { self == declared } else { declared.most <= self.most }
    }

    /// The length of a column that may come from either.
    pub(crate) fn covering(self, other: Self) -> Self {
        Self { most: self.most.max(other.most), padded: self.padded && self == other }
    }
}

impl From<SqlType> for Type {
    fn from(sql_type: SqlType) -> Self {
        match sql_type {
            SqlType::Boolean => Self::Boolean,
            SqlType::TinyInt => Self::TinyInt,
            SqlType::SmallInt => Self::SmallInt,
            SqlType::Int => Self::Int,
            SqlType::BigInt => Self::BigInt,
            SqlType::Float => Self::Float,
            SqlType::Double => Self::Double,
            SqlType::Decimal { precision, scale } => Self::Decimal(precision, scale),
            SqlType::String => Self::String,
            SqlType::Bytes => Self::Bytes,
            SqlType::Date => Self::Date,
            SqlType::Time(_) => Self::Time,
            SqlType::Timestamp(precision) => Self::Timestamp(precision),
            SqlType::TimestampLtz(precision) => Self::TimestampLtz(precision),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::YearMonth => f.write_str("INTERVAL YEAR TO MONTH"),
            Self::DayTime => f.write_str("INTERVAL DAY TO SECOND"),
            Self::Nested(keyword) => f.write_str(keyword),
            _ => self.carrier().fmt(f),
        }
    }
}
