//! The dataflow runtime: it runs a [`skidway_plan::JobPlan`] against a [`Log`].
//!
//! A job's output, its state and its input positions commit in one transaction per epoch, so a
//! failure costs a replay and never data. `docs/jobs.md` describes epochs and the changelog.

mod batching;
mod column;
mod dead_letter;
mod failure;
mod format;
mod key;
mod log;
mod maintenance;
mod nested;
mod operator;
mod rows;
mod runtime;
mod skip;
mod source;
mod state;

pub use failure::Failure;
pub use log::{Fetch, FetchDone, Fetched, Log, OffsetAt, PendingFetch, Position, Topic, Transaction, Writer};
pub use maintenance::{Chores, do_chores};
pub use runtime::{Control, Job, Limits, Outcome, Phase, Status};
pub use source::Verdict;
pub use state::{Changelog, Counters, Progress};
