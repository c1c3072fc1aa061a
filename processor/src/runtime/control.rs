//! How other threads watch and steer a running job.

use std::collections::VecDeque;
use std::sync::Weak;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skidway_protocol::NodeId;

use super::crew::Crew;
use crate::facts::Commits;
use crate::shared::Shared;
use crate::{Counters, Progress};

const RECENT_COMMITS: usize = 30;
const RECENT_SETBACKS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub phase: Phase,
    /// `None` until the changelog has been read.
    pub progress: Option<Progress>,
    /// How many attempts have ended in a transient failure.
    pub restarts: u64,
    /// Whether it has been [`Phase::Running`].
    pub has_run: bool,
    /// Empty unless it is running.
    pub tasks: Vec<TaskPlace>,
    /// The latest, oldest first.
    pub commits: VecDeque<Commit>,
    /// Of every [`Commit::took`] so far, and how many those were.
    pub commit_time: Duration,
    pub commit_count: u64,
    /// The latest transient failures, oldest first.
    pub setbacks: VecDeque<Setback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub epoch: u64,
    pub at_ms: i64,
    /// From its barrier to its markers.
    pub took: Duration,
    /// Of this epoch alone.
    pub counters: Counters,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    pub at_ms: i64,
    pub cause: String,
}

/// Where one task runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TaskPlace {
    /// The first of the operators that are fused in it.
    pub operator: String,
    /// Among that operator's tasks.
    pub index: usize,
    #[schemars(with = "i32")]
    pub node: NodeId,
    /// What a source task reads, each as `topic-partition`.
    pub partitions: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Restoring for the first time.
    #[default]
    Starting,
    /// Its splits are committed and its tasks run.
    Running,
    /// Waiting or restoring after this failure.
    Restarting(String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    Run,
    Stop,
    Abandon,
}

pub struct Control {
    order: Shared<Order>,
    status: Mutex<Status>,
    /// The latest attempt's.
    pub(super) crew: Mutex<Weak<Crew>>,
    pub(super) commits: Mutex<Commits>,
    on_phase: Box<dyn Fn() + Send + Sync>,
}

impl Control {
    /// `on_phase` is called on the job's thread after each change of [`Status::phase`].
    pub fn new(on_phase: impl Fn() + Send + Sync + 'static) -> Self {
        let (status, crew, commits) = Default::default();
        Self { order: Shared::new(Order::Run), status, crew, commits, on_phase: Box::new(on_phase) }
    }

    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }

    /// Commits the open epoch, and then ends the job with no transaction left open.
    pub fn stop(&self) {
        self.give(Order::Stop);
    }

    /// Ends the job as soon as it can, without fencing: for when a successor will do that.
    pub fn abandon(&self) {
        self.give(Order::Abandon);
    }

    fn give(&self, order: Order) {
        self.order.change(|current| *current = order.max(*current));
    }

    pub(super) fn order(&self) -> Order {
        self.order.read(|order| *order)
    }

    pub(super) async fn ordered_beyond(&self, known: Order) {
        self.order.until(|order| *order > known).await;
    }

    pub(super) fn set_tasks(&self, tasks: Vec<TaskPlace>) {
        self.status.lock().tasks = tasks;
    }

    pub(super) fn set_progress(&self, progress: Progress) {
        self.status.lock().progress = Some(progress);
    }

    pub(super) fn add_commit(&self, progress: Progress, commit: Commit) {
        let mut status = self.status.lock();
        status.progress = Some(progress);
        status.commit_time += commit.took;
        status.commit_count += 1;
        remember(&mut status.commits, commit, RECENT_COMMITS);
    }

    pub(super) fn restart(&self, setback: Setback) {
        remember(&mut self.status.lock().setbacks, setback.clone(), RECENT_SETBACKS);
        self.set_phase(Phase::Restarting(setback.cause));
    }

    pub(super) fn set_phase(&self, phase: Phase) {
        let mut status = self.status.lock();
        status.restarts += u64::from(matches!(phase, Phase::Restarting(_)));
        status.has_run |= phase == Phase::Running;
        status.tasks.retain(|_| phase == Phase::Running);
        status.phase = phase;
        drop(status);
        (self.on_phase)();
    }
}

fn remember<T>(recent: &mut VecDeque<T>, latest: T, most: usize) {
    recent.push_back(latest);
    recent.drain(..recent.len().saturating_sub(most));
}
