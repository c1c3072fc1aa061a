//! Running a plan: tasks on the cluster's nodes, and a coordinator that cuts and commits epochs.
//!
//! [`job`] retries [`attempt`]s. An attempt makes a [`layout`] and gives each [`site`] in it a [`crew`], whose
//! [`worker`] restores that node's state and builds its [`topology`] of [`task`]s. The [`coordinator`] then ends
//! epochs when the [`schedule`] says so, and its [`ledger`] makes a transaction of each.
//!
//! Rows leave a task through an [`exchange`], cross a [`channel`] and enter through a [`gate`]. Between nodes every
//! [`message`] goes over a [`link`]. Within a node nothing is serialized.
//!
//! Tasks, gates, the ledger, the schedule and the layout are synchronous. The async shell around them sees the world
//! only through [`crate::Host`], [`crate::Log`] and [`crate::Peers`].

mod attempt;
mod channel;
mod control;
mod coordinator;
mod crew;
mod exchange;
mod feed;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod gate;
mod inquiry;
mod job;
mod layout;
mod ledger;
mod link;
mod message;
mod mirror;
mod pace;
mod packing;
mod schedule;
mod site;
mod task;
mod topology;
mod worker;

pub use control::{Commit, Control, Phase, Setback, Status, TaskPlace};
pub use job::{Job, Limits, Outcome};
pub use site::Site;

use crate::Failure;

/// What work gets that finds its crew stopped. Whoever stopped it knows the cause.
fn torn_down() -> Failure {
    Failure::Transient("the job's tasks on this node were stopped".into())
}
