//! A set of partitions that need attention, and a way to wait for one. It is why idle partitions cost nothing.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use skidway_protocol::PartitionId;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Watch {
    marked: Mutex<BTreeSet<PartitionId>>,
    bell: Notify,
}

impl Watch {
    pub fn mark(&self, id: PartitionId) {
        self.mark_quietly(id);
        self.ring();
    }

    /// For news that can wait until something else wakes the watcher.
    pub fn mark_quietly(&self, id: PartitionId) {
        self.marked.lock().insert(id);
    }

    pub fn ring(&self) {
        self.bell.notify_one();
    }

    pub fn take(&self) -> BTreeSet<PartitionId> {
        std::mem::take(&mut self.marked.lock())
    }

    /// Returns at once if the bell rang since the last wait, so there may be nothing to take.
    pub async fn rung(&self) {
        self.bell.notified().await;
    }
}

/// The watches to mark at a partition's next change.
#[derive(Default)]
pub(super) struct Subscribers(Vec<Weak<Watch>>);

impl Subscribers {
    pub fn add(&mut self, watch: &Arc<Watch>) {
        self.0.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(watch));
        self.0.push(Arc::downgrade(watch));
    }

    pub fn wake(&mut self, id: PartitionId) {
        self.0.drain(..).filter_map(|watch| watch.upgrade()).for_each(|watch| watch.mark(id));
    }

    /// They stay subscribed, so that more urgent news still wakes them.
    pub fn mark_quietly(&self, id: PartitionId) {
        self.0.iter().filter_map(Weak::upgrade).for_each(|watch| watch.mark_quietly(id));
    }
}
