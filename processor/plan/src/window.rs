//! Event-time windows and the aggregates over them.

use crate::{Column, RowType, SqlType};

/// Windows include their start, exclude their end, and align to the epoch (in UTC) plus the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Tumble { size_ms: i64, offset_ms: i64 },
}

/// A window function without an aggregate. It emits at once and drops only rows whose time is NULL.
///
/// Output: the input's columns, then `window_start`, `window_end` and `window_time`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowAssignSpec {
    pub window: Window,
    pub time_column: usize,
}

/// Assigns windows and aggregates by them. Its input edge hashes by `keys`.
///
/// Output: the keys, then `window_start`, `window_end` and `window_time`, then the aggregates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowAggregateSpec {
    pub window: Window,
    pub time_column: usize,
    pub keys: Vec<usize>,
    pub aggregates: Vec<AggregateCall>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    /// An input column; `None` only for `COUNT(*)`.
    pub argument: Option<usize>,
    /// `FILTER (WHERE ...)`: a boolean input column.
    pub filter: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AggregateFunction {
    Count,
    Sum,
    Min,
    Max,
    Avg,
}

impl AggregateFunction {
    /// Flink's result type, or `None` if the function does not take such an argument.
    pub fn result_type(self, argument: Option<&SqlType>) -> Option<SqlType> {
        use SqlType::{BigInt, Decimal, Double, Float, Int, SmallInt, TinyInt};
        match (self, argument) {
            (Self::Count, _) => Some(BigInt),
            (Self::Min | Self::Max, _) => argument.cloned(),
            (Self::Sum, Some(&Decimal { scale, .. })) => Some(Decimal { precision: 38, scale }),
            (Self::Avg, Some(&Decimal { scale, .. })) => Some(Decimal { precision: 38, scale: scale.max(6) }),
            (Self::Sum | Self::Avg, Some(TinyInt | SmallInt | Int | BigInt | Float | Double)) => argument.cloned(),
            (Self::Sum | Self::Avg, _) => None,
        }
    }
}

impl Window {
    pub(crate) fn is_valid(self) -> bool {
        let Self::Tumble { size_ms, .. } = self;
        size_ms > 0
    }
}

/// `window_start`, `window_end` and `window_time` for the time column at this position.
fn window_columns(input: &RowType, time_column: usize) -> Option<[Column; 3]> {
    let time = match input.columns.get(time_column)?.sql_type {
        SqlType::Timestamp(0..=3) => SqlType::Timestamp(3),
        SqlType::TimestampLtz(0..=3) => SqlType::TimestampLtz(3),
        _ => return None,
    };
    Some([
        Column::new("window_start", SqlType::Timestamp(3)),
        Column::new("window_end", SqlType::Timestamp(3)),
        Column::new("window_time", time),
    ])
}

impl WindowAssignSpec {
    /// `None` if the time column is not an event time of `input`.
    pub fn output(&self, input: &RowType) -> Option<RowType> {
        Some(input.columns.iter().cloned().chain(window_columns(input, self.time_column)?).collect())
    }
}

impl WindowAggregateSpec {
    /// `None` if a column is missing from `input` or has a type that does not fit its use.
    pub fn output(&self, input: &RowType) -> Option<RowType> {
        let mut columns = self.keys.iter().map(|&key| input.columns.get(key).cloned()).collect::<Option<Vec<_>>>()?;
        columns.extend(window_columns(input, self.time_column)?);
        for (position, call) in self.aggregates.iter().enumerate() {
            let argument = match call.argument {
                Some(column) => Some(&input.columns.get(column)?.sql_type),
                None => None,
            };
            if let Some(filter) = call.filter
                && input.columns.get(filter)?.sql_type != SqlType::Boolean
            {
                return None;
            }
            columns.push(Column::new(format!("aggregate_{position}"), call.function.result_type(argument)?));
        }
        Some(RowType { columns })
    }
}
