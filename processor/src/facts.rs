//! What a running job says of itself when it is asked why it has no output. Nothing here is saved.
//!
//! Times are epoch milliseconds.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use skidway_plan::OperatorId;
use skidway_protocol::{Offset, PartitionId};

use crate::{Counters, TaskPlace};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Facts {
    pub commits: Commits,
    pub tasks: Vec<TaskFacts>,
}

/// By the coordinator's wall clock, since the job was last submitted, resumed or moved.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Commits {
    pub last_ms: Option<i64>,
    pub last_with_output_ms: Option<i64>,
    /// When the barrier of the epoch that is now ending was sent.
    pub under_way_since_ms: Option<i64>,
    /// Whether all tasks have passed that barrier.
    pub is_writing: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskFacts {
    pub place: TaskPlace,
    /// The positions in [`Facts::tasks`] of those that have no room for more of its rows.
    pub held_back_by: Vec<usize>,
    /// `None` if it did not come to the end of a step in time.
    pub observed: Option<Observed>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observed {
    pub source: Option<SourceFacts>,
    pub waits: Vec<Wait>,
    pub samples: Samples,
    pub meters: Meters,
}

/// What a task is, and its totals since its attempt began, committed or not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Meters {
    /// The position of its first operator in the plan.
    pub stage: usize,
    /// All that are fused in it.
    pub operators: Vec<String>,
    /// Each input's stage, and `forward`, `hash`, `broadcast` or `rebalance`.
    pub inputs: Vec<(usize, String)>,
    pub running: Duration,
    pub busy: Duration,
    /// Waiting for room for its output.
    pub held_back: Duration,
    /// Records for a source task.
    pub rows_in: u64,
    /// To other tasks and to sinks.
    pub rows_out: u64,
    /// Of its input, unless that has none yet or has ended.
    pub watermark: Option<i64>,
    /// In memory.
    pub state_bytes: u64,
    pub counters: Counters,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFacts {
    pub table: String,
    pub idle_timeout_ms: Option<u64>,
    /// A pattern that matches no topic yet.
    pub awaits_topics: bool,
    pub splits: Vec<SplitFacts>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SplitFacts {
    pub topic: String,
    /// `None` for a generator.
    pub id: Option<PartitionId>,
    /// The next offset to read.
    pub position: Offset,
    pub bound: Option<Offset>,
    /// `None` until it has had a row with a time.
    pub watermark: Option<i64>,
    pub is_idle: bool,
    /// The alignment group that it is too far ahead of to be read.
    pub ahead_of: Option<String>,
}

/// An operator's earliest timer in one task.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timer {
    pub operator: OperatorId,
    pub due: i64,
    pub by_wall_clock: bool,
    /// `None` until there is one.
    pub watermark: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub timer: Timer,
    /// What comes due, such as "TUMBLE window".
    pub what: String,
    /// The tables whose watermarks the operator follows.
    pub tables: Vec<String>,
}

/// One of the latest rows that a task has dropped, of each kind, as text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Samples {
    pub late: Option<String>,
    pub bad: Option<String>,
}

impl Samples {
    pub(crate) fn or(self, earlier: Self) -> Self {
        Self { late: self.late.or(earlier.late), bad: self.bad.or(earlier.bad) }
    }
}

/// As a `TIMESTAMP` is written, or an instant in UTC.
pub fn moment(millis: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(millis);
    time.map_or_else(|_| format!("{millis} ms after 1970"), |time| time.strftime("%F %T%.f").to_string())
}
