//! How other threads watch and steer a running job.

use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Progress;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub phase: Phase,
    /// `None` until the changelog has been read.
    pub progress: Option<Progress>,
    /// How many attempts have ended in a transient failure.
    pub restarts: u64,
    /// Whether it has been [`Phase::Running`].
    pub has_run: bool,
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
    order: Mutex<Order>,
    status: Mutex<Status>,
    on_phase: Box<dyn Fn() + Send + Sync>,
    wake: Sender<()>,
    /// Has a message when the order may have changed.
    pub(super) woken: Receiver<()>,
}

impl Control {
    /// `on_phase` is called on the job's thread after each change of [`Status::phase`].
    pub fn new(on_phase: impl Fn() + Send + Sync + 'static) -> Self {
        let (wake, woken) = crossbeam_channel::bounded(1);
        Self { order: Mutex::new(Order::Run), status: Mutex::default(), on_phase: Box::new(on_phase), wake, woken }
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
        let mut current = self.order.lock();
        *current = order.max(*current);
        // A full channel already wakes the job.
        let _ = self.wake.try_send(());
    }

    pub(super) fn order(&self) -> Order {
        *self.order.lock()
    }

    /// Waits this long, or until an order is given.
    pub(super) fn pause(&self, duration: Duration) {
        let _ = self.woken.recv_timeout(duration);
    }

    pub(super) fn set_progress(&self, progress: Progress) {
        self.status.lock().progress = Some(progress);
    }

    pub(super) fn set_phase(&self, phase: Phase) {
        let mut status = self.status.lock();
        status.restarts += u64::from(matches!(phase, Phase::Restarting(_)));
        status.has_run |= phase == Phase::Running;
        status.phase = phase;
        drop(status);
        (self.on_phase)();
    }
}
