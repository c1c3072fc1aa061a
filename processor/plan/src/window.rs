//! Windows, and the two kinds of time that they and other operators follow.

use jiff::tz::TimeZone;

use crate::{AggregateCall, Column, RowType, SqlType};

/// A bare window function may turn one row into at most this many.
pub const MAX_WINDOWS_PER_ROW: i64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// A millisecond timestamp column, whose progress is the watermark.
    Event(usize),
    /// The wall clock when a row reaches the operator, as a `TIMESTAMP_LTZ(3)`.
    Processing,
}

impl Time {
    /// `None` if it names a column that is not an event time of `input`.
    pub fn sql_type(self, input: &RowType) -> Option<SqlType> {
        let Self::Event(column) = self else { return Some(SqlType::TimestampLtz(3)) };
        match input.columns.get(column)?.sql_type {
            SqlType::Timestamp(0..=3) => Some(SqlType::Timestamp(3)),
            SqlType::TimestampLtz(0..=3) => Some(SqlType::TimestampLtz(3)),
            _ => None,
        }
    }
}

/// Windows include their start and exclude their end. All but sessions align to the epoch plus the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Tumble {
        size_ms: i64,
        offset_ms: i64,
    },
    /// The size need not be a multiple of the slide.
    Hop {
        slide_ms: i64,
        size_ms: i64,
        offset_ms: i64,
    },
    /// The size must be a multiple of the step.
    Cumulate {
        step_ms: i64,
        size_ms: i64,
        offset_ms: i64,
    },
    /// The keys that its operator's input edge hashes by partition the sessions.
    Session {
        gap_ms: i64,
    },
}

/// A window function without an aggregate. It emits a row at once for each of its windows, and drops only rows whose
/// time is NULL. Sessions differ: they take only inserts, emit their rows as they end, and can find a row late.
///
/// Output: the input's columns, then `window_start`, `window_end` and `window_time`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowAssignSpec {
    pub window: Window,
    pub time: Time,
    /// Windows on a `TIMESTAMP_LTZ` follow this zone's wall clock. Others pay it no heed.
    pub zone: TimeZone,
}

/// Assigns inserted rows to windows and aggregates by them. Its input edge hashes by `keys`.
///
/// Output: the keys, then `window_start`, `window_end` and `window_time`, then the aggregates. Rows that already have
/// windows are regrouped by a tumble of 1 ms on their `window_time`, with their start and end among the keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowAggregateSpec {
    pub window: Window,
    pub time: Time,
    /// As in [`WindowAssignSpec`].
    pub zone: TimeZone,
    pub keys: Vec<usize>,
    pub aggregates: Vec<AggregateCall>,
    /// How long after it has fired a window takes rows and fires again. Above 0 the output is updating. Not for sessions.
    pub allowed_lateness_ms: i64,
}

impl Window {
    fn is_valid(self) -> bool {
        match self {
            Self::Tumble { size_ms, .. } => size_ms > 0,
            Self::Hop { slide_ms, size_ms, .. } => slide_ms > 0 && size_ms > 0,
            Self::Cumulate { step_ms, size_ms, .. } => step_ms > 0 && size_ms > 0 && size_ms % step_ms == 0,
            Self::Session { gap_ms } => gap_ms > 0,
        }
    }

    /// `window_start`, `window_end` and `window_time`.
    fn columns(self, time: Time, input: &RowType) -> Option<[Column; 3]> {
        Some([
            Column::new("window_start", SqlType::Timestamp(3)),
            Column::new("window_end", SqlType::Timestamp(3)),
            Column::new("window_time", time.sql_type(input).filter(|_| self.is_valid())?),
        ])
    }
}

impl WindowAssignSpec {
    /// `None` if the window is not one that rows can be labelled with, or the time is not one of `input`.
    pub fn output(&self, input: &RowType) -> Option<RowType> {
        let labels = self.window.columns(self.time, input)?;
        let windows_per_row = match self.window {
            Window::Tumble { .. } | Window::Session { .. } => 1,
            Window::Hop { slide_ms: step_ms, size_ms, .. } | Window::Cumulate { step_ms, size_ms, .. } => {
                size_ms / step_ms
            }
        };
        (windows_per_row <= MAX_WINDOWS_PER_ROW).then(|| input.columns.iter().cloned().chain(labels).collect())
    }
}

impl WindowAggregateSpec {
    /// `None` if the window is invalid, or a column is missing from `input` or has a type that does not fit its use.
    pub fn output(&self, input: &RowType) -> Option<RowType> {
        let most_lateness_ms = if matches!(self.window, Window::Session { .. }) { 0 } else { i64::MAX };
        let labels = self.window.columns(self.time, input);
        let labels = labels.filter(|_| (0..=most_lateness_ms).contains(&self.allowed_lateness_ms))?;
        let keys = self.keys.iter().map(|&key| input.columns.get(key).cloned());
        keys.chain(labels.map(Some)).chain(self.aggregates.iter().map(|call| call.result(input))).collect()
    }
}
