//! How other threads watch and steer a running job.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skidway_protocol::NodeId;

use crate::Progress;
use crate::shared::Shared;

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
}

/// Where one task runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskPlace {
    /// The first of the operators that are fused in it.
    pub operator: String,
    /// Among that operator's tasks.
    pub index: usize,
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
    on_phase: Box<dyn Fn() + Send + Sync>,
}

impl Control {
    /// `on_phase` is called on the job's thread after each change of [`Status::phase`].
    pub fn new(on_phase: impl Fn() + Send + Sync + 'static) -> Self {
        Self { order: Shared::new(Order::Run), status: Mutex::default(), on_phase: Box::new(on_phase) }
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
