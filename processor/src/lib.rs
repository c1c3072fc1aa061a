//! The dataflow runtime: it runs a [`skidway_plan::JobPlan`] against a [`Log`].
//!
//! A job's output, its state and its input positions commit in one transaction per epoch, so a
//! failure costs a replay and never data. `docs/jobs.md` describes epochs and the changelog.

mod batching;
mod column;
mod dead_letter;
pub mod facts;
mod failure;
mod format;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod host;
mod index;
mod key;
mod log;
mod maintenance;
mod nested;
mod operator;
mod peers;
mod rows;
mod runtime;
pub mod savepoint;
mod shared;
mod skip;
mod source;
mod state;
mod strings;

pub use failure::Failure;
pub use host::{Host, Threads, block_on};
pub use log::{Appended, Batches, Fetch, Fetched, Log, OffsetAt, Pending, Position, Ticket, Topic, Transaction};
pub use maintenance::{Chores, do_chores};
pub use peers::Peers;
pub use runtime::{Commit, Control, Job, Limits, Outcome, Phase, Setback, Site, Status, TaskPlace};
pub use source::Verdict;
pub use state::{Changelog, Counters, Progress, Stores};
