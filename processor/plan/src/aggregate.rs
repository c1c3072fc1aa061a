//! Aggregate calls, and the operators that compute them without a window function.

use crate::{Column, RowType, SqlType, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    /// An input column; `None` only for `COUNT(*)`.
    pub argument: Option<usize>,
    pub distinct: bool,
    /// `FILTER (WHERE ...)`: a boolean input column.
    pub filter: Option<usize>,
}

/// All of them skip NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AggregateFunction {
    Count,
    Sum,
    Min,
    Max,
    Avg,
    /// In order of arrival. A retraction takes back the first of the values that equal its own.
    FirstValue,
    LastValue,
    /// The elements of arrays, in order of arrival. Each array has one, which lets a NULL be gathered too.
    Gather,
    /// A map of each value to how often it occurs, which is empty and not NULL if there is none.
    Collect,
}

impl AggregateFunction {
    /// Flink's result type, or `None` if the function does not take such an argument.
    pub fn result_type(self, argument: Option<&SqlType>) -> Option<SqlType> {
        use SqlType::{BigInt, Decimal, Double, Float, Int, SmallInt, TinyInt};
        match (self, argument) {
            (Self::Count, _) => Some(BigInt),
            (Self::Min | Self::Max | Self::FirstValue | Self::LastValue, _) => argument.cloned(),
            (Self::Sum, Some(&Decimal { scale, .. })) => Some(Decimal { precision: 38, scale }),
            (Self::Avg, Some(&Decimal { scale, .. })) => Some(Decimal { precision: 38, scale: scale.max(6) }),
            (Self::Sum | Self::Avg, Some(TinyInt | SmallInt | Int | BigInt | Float | Double)) => argument.cloned(),
            (Self::Gather, Some(SqlType::Array(_))) => argument.cloned(),
            (Self::Collect, _) => Some(SqlType::Map(Box::new(argument?.clone()), Box::new(Int))),
            (Self::Sum | Self::Avg | Self::Gather, _) => None,
        }
    }
}

impl AggregateCall {
    pub(crate) fn result(&self, input: &RowType) -> Option<Column> {
        let argument = match self.argument {
            Some(column) => Some(&input.columns.get(column)?.sql_type),
            None => None,
        };
        let is_boolean = |column: usize| input.columns.get(column).is_some_and(|c| c.sql_type == SqlType::Boolean);
        let fits = self.filter.is_none_or(is_boolean);
        Some(Column::new("aggregate", self.function.result_type(argument).filter(|_| fits)?))
    }
}

/// `GROUP BY` without a window, and with no calls `DISTINCT`. Its input edge hashes by `keys`.
///
/// Output, updating: the keys, then the aggregates. A key's changes within one batch of input are folded into one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupAggregateSpec {
    pub keys: Vec<usize>,
    pub aggregates: Vec<AggregateCall>,
    pub input_retracts: bool,
}

impl GroupAggregateSpec {
    pub(crate) fn output(&self, input: &RowType) -> Option<RowType> {
        let keys = self.keys.iter().map(|&key| input.columns.get(key).cloned());
        keys.chain(self.aggregates.iter().map(|call| call.result(input))).collect()
    }
}

/// `OVER (PARTITION BY keys ORDER BY time ...)` on inserts. Its input edge hashes by `keys`.
///
/// Output, inserts in order of time: the input's columns, then the calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OverSpec {
    pub keys: Vec<usize>,
    pub time: Time,
    pub frame: Frame,
    pub calls: Vec<OverCall>,
}

/// How far back from the current row a frame reaches. `None` is `UNBOUNDED PRECEDING`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Rows(Option<u64>),
    /// Milliseconds. Rows with the same time see one another.
    Range(Option<i64>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OverCall {
    Aggregate(AggregateCall),
    /// Only in an unbounded frame. `default` is a column of the same type as `column`.
    Lag {
        column: usize,
        offset: u32,
        default: Option<usize>,
    },
    /// One more than the rows, or if `dense` the times, before this row's time. Only in an unbounded range.
    Rank {
        dense: bool,
    },
}

impl Frame {
    pub fn is_bounded(self) -> bool {
        !matches!(self, Self::Rows(None) | Self::Range(None))
    }
}

impl OverSpec {
    pub(crate) fn output(&self, input: &RowType) -> Option<RowType> {
        self.time.sql_type(input).filter(|_| !matches!(self.frame, Frame::Range(Some(..0))))?;
        let result = |call: &OverCall| match *call {
            OverCall::Aggregate(ref call) => call.result(input),
            OverCall::Rank { .. } => (self.frame == Frame::Range(None)).then(|| Column::new("rank", SqlType::BigInt)),
            OverCall::Lag { column, default, .. } => {
                let sql_type = &input.columns.get(column)?.sql_type;
                let fits = input.columns.get(default.unwrap_or(column))?.sql_type.to_arrow() == sql_type.to_arrow();
                (fits && !self.frame.is_bounded()).then(|| Column::new("lag", sql_type.clone()))
            }
        };
        input.columns.iter().cloned().map(Some).chain(self.calls.iter().map(result)).collect()
    }
}
