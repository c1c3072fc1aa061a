//! `ROW_NUMBER()` with a filter on it: Top-N and deduplication, with or without a window.

use std::ops::RangeInclusive;

use crate::{Column, RowType, SqlType, Time};

/// Its input edge hashes by `keys`. Deduplication is the ranks `1..=1`; by processing time it has no `order`.
///
/// Output: the input's columns, then if `emits_rank` the rank as a `BIGINT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankSpec {
    pub keys: Vec<usize>,
    pub order: Vec<SortKey>,
    /// Of rows that `order` does not tell apart, whether the last to arrive ranks first.
    pub latest_first: bool,
    /// Counted from 1.
    pub ranks: RangeInclusive<u64>,
    pub emits_rank: bool,
    pub mode: RankMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// Not of a nested type.
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankMode {
    /// Emits each change at once. The output is updating, unless the input is inserts kept in order of arrival.
    Updating { input_retracts: bool },
    /// Ranks the inserted rows of each `window_time` apart, and inserts the result when the watermark reaches it.
    /// The keys need not hold the window's columns, unless windows can share an end, as sessions can.
    Window { time_column: usize },
    /// Inserts a key's first row, once, when the watermark reaches its time. `order` is that column, ascending.
    FirstByTime { time_column: usize },
}

impl RankSpec {
    pub(crate) fn output(&self, input: &RowType) -> Option<RowType> {
        if let RankMode::Window { time_column } | RankMode::FirstByTime { time_column } = self.mode {
            Time::Event(time_column).sql_type(input)?;
        }
        let sortable = |key: &SortKey| input.columns.get(key.column).is_some_and(|column| !column.sql_type.is_nested());
        let has_ranks = match self.mode {
            RankMode::FirstByTime { .. } => self.ranks == (1..=1),
            _ => *self.ranks.start() > 0 && !self.ranks.is_empty(),
        };
        let rank = self.emits_rank.then(|| Column::new("rank", SqlType::BigInt));
        (has_ranks && self.order.iter().all(sortable)).then(|| input.columns.iter().cloned().chain(rank).collect())
    }
}
