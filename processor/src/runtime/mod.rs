//! Running a plan: tasks on their own threads, and a coordinator that cuts and commits epochs.
//!
//! [`job`] retries [`attempt`]s. An attempt restores, builds a [`topology`] of [`task`]s and commits
//! epochs when the [`schedule`] says so. Rows leave a task through an [`exchange`] and enter through a [`gate`].

mod attempt;
mod control;
mod exchange;
mod gate;
mod job;
mod schedule;
mod task;
mod topology;

pub use control::{Control, Phase, Status};
pub use job::{Job, Limits, Outcome};

use crate::Failure;

/// What a task or the coordinator gets from a channel whose other end is gone. The cause is reported by that end.
fn torn_down<E>(_: E) -> Failure {
    Failure::Transient("the job's tasks are stopping".into())
}
