//! The `datagen` connector's recipe for rows.

use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq)]
pub struct GeneratorSpec {
    /// `None` for no end.
    pub rows: Option<i64>,
    /// At least 1.
    pub rows_per_second: u64,
    /// One for each of the source's columns.
    pub columns: Vec<Generator>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Generator {
    pub values: GeneratedValues,
    /// From 0 to 1.
    pub null_rate: f64,
}

/// No range is empty, and each lies within its column's type.
#[derive(Clone, Debug, PartialEq)]
pub enum GeneratedValues {
    /// This number plus the row's, as a number or as text.
    Sequence(i64),
    /// Also booleans, and decimals before their scale is applied.
    Whole(RangeInclusive<i128>),
    Fractional(RangeInclusive<f64>),
    /// Hexadecimal digits or any bytes, this many.
    Text(RangeInclusive<usize>),
    /// The present, less up to this long.
    Recent {
        max_past_ms: u64,
    },
    /// A nested value: each of `members` in turn, `times` over.
    Members {
        members: Vec<Generator>,
        times: usize,
    },
}
