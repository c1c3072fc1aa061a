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
    Array(Arc<Type>),
    /// Keys and values. A `MULTISET` is a map from its elements to their counts.
    Map(Arc<Type>, Arc<Type>),
    Row(Arc<[(String, Type)]>),
}

impl Type {
    /// The plan's type that carries values of this one.
    pub(crate) fn carrier(&self) -> SqlType {
        match *self {
            Self::Null | Self::Boolean => SqlType::Boolean,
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
            Self::Array(ref element) => SqlType::Array(Box::new(element.carrier())),
            Self::Map(ref key, ref value) => SqlType::Map(Box::new(key.carrier()), Box::new(value.carrier())),
            Self::Row(ref fields) => {
                SqlType::Row(fields.iter().map(|(name, ty)| (name.clone(), ty.carrier())).collect())
            }
        }
    }

    pub(crate) fn array(element: Self) -> Self {
        Self::Array(Arc::new(element))
    }

    pub(crate) fn map(key: Self, value: Self) -> Self {
        Self::Map(Arc::new(key), Arc::new(value))
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Row(_))
    }

    /// The types directly within this one.
    pub(crate) fn members(&self) -> Vec<&Self> {
        match self {
            Self::Array(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            Self::Row(fields) => fields.iter().map(|(_, ty)| ty).collect(),
            _ => Vec::new(),
        }
    }

    /// Combines two nested types of one shape member by member. A row keeps the names of the first.
    fn zip_members(&self, other: &Self, combine: impl Fn(&Self, &Self) -> Option<Self>) -> Option<Self> {
        Some(match (self, other) {
            (Self::Array(left), Self::Array(right)) => Self::array(combine(left, right)?),
            (Self::Map(k1, v1), Self::Map(k2, v2)) => Self::map(combine(k1, k2)?, combine(v1, v2)?),
            (Self::Row(left), Self::Row(right)) if left.len() == right.len() => {
                let pairs = left.iter().zip(right.iter());
                Self::Row(pairs.map(|((name, a), (_, b))| Some((name.clone(), combine(a, b)?))).collect::<Option<_>>()?)
            }
            _ => return None,
        })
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
            (Self::Null, only) | (only, Self::Null) => only.clone(),
            _ if self == other => self.clone(),
            _ if self.is_nested() => self.zip_members(other, Self::least_restrictive)?,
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
            _ if self.is_nested() && other.is_nested() => self.zip_members(other, Self::merged),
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
            _ if self.is_nested() => {
                self.zip_members(column, |from, to| from.is_assignable_to(to).then_some(Self::Null)).is_some()
            }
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
            SqlType::Array(element) => Self::array((*element).into()),
            SqlType::Map(key, value) => Self::map((*key).into(), (*value).into()),
            SqlType::Row(fields) => Self::Row(fields.into_iter().map(|(name, of)| (name, of.into())).collect()),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::YearMonth => f.write_str("INTERVAL YEAR TO MONTH"),
            Self::DayTime => f.write_str("INTERVAL DAY TO SECOND"),
            _ => self.carrier().fmt(f),
        }
    }
}
