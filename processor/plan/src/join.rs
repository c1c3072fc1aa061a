//! Joins of two streams.

use crate::{Column, ExpressionRef, RowType, Time};

/// Its two input edges, left and right, hash by their key columns, which have the same types. There may be none.
/// Or one is broadcast, if [`Self::can_broadcast`] it, and the other is forward and only inserts.
///
/// Output: the left columns, then, unless it is a semi or anti join, the right columns.
#[derive(Clone, Debug)]
pub struct JoinSpec {
    pub kind: JoinKind,
    pub keys: Vec<JoinKey>,
    /// What else a pair must meet, over the left columns and then the right.
    pub condition: Option<ExpressionRef>,
    pub mode: JoinMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JoinKey {
    pub left: usize,
    pub right: usize,
    /// `IS NOT DISTINCT FROM` in place of `=`.
    pub nulls_match: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinMode {
    /// Keeps both sides, which may retract. The output is inserts only if both are, and the kind is inner or semi.
    Regular,
    /// Inserts whose right time less their left time lies in `lower_ms..=upper_ms`. Both times are of one kind. The
    /// output is inserts, and its watermark is held back so that either time can be followed downstream.
    Interval { left: Time, right: Time, lower_ms: i64, upper_ms: i64 },
    /// Inserts with the same `window_time`, joined when the watermark reaches it. The output is inserts.
    Window { left_time: usize, right_time: usize },
    /// Inner or left. Each left row meets the last right row of its key at or before its time, and keeps its kind.
    /// The keys are the right side's primary key. On the right an update's retraction is passed over, and a delete
    /// ends the key at its time.
    Temporal { left_time: usize, right_time: usize },
}

impl JoinSpec {
    /// No task could tell by itself whether a broadcast row has a match, so none may be in the result alone.
    pub fn can_broadcast(&self, side: usize) -> bool {
        match (self.mode, self.kind) {
            (JoinMode::Interval { .. } | JoinMode::Window { .. }, _) | (_, JoinKind::Full) => false,
            (JoinMode::Regular, JoinKind::Inner) => true,
            (_, JoinKind::Right) => side == 0,
            _ => side == 1,
        }
    }

    pub(crate) fn output(&self, left: &RowType, right: &RowType) -> Option<RowType> {
        let times = match self.mode {
            JoinMode::Regular => (Time::Processing, Time::Processing),
            JoinMode::Temporal { .. } if !matches!(self.kind, JoinKind::Inner | JoinKind::Left) => return None,
            JoinMode::Interval { left, right, .. } => (left, right),
            JoinMode::Window { left_time, right_time } | JoinMode::Temporal { left_time, right_time } => {
                (Time::Event(left_time), Time::Event(right_time))
            }
        };
        times.0.sql_type(left).and(times.1.sql_type(right))?;
        let arrow = |row: &RowType, column: usize| row.columns.get(column).map(|column| column.sql_type.to_arrow());
        let keys_fit = self.keys.iter().all(|key| arrow(left, key.left) == arrow(right, key.right));
        let right = if matches!(self.kind, JoinKind::Semi | JoinKind::Anti) { &[][..] } else { &right.columns };
        let columns = left.columns.iter().chain(right).map(|column| Column { nullable: true, ..column.clone() });
        (keys_fit && (times.0 == Time::Processing) == (times.1 == Time::Processing)).then(|| columns.collect())
    }
}
