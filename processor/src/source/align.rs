//! Watermark alignment: what the source tasks of one group know of each other.
//!
//! The partition that is furthest behind is never held, so a group cannot stall itself. Nothing here is
//! saved, as it changes only when records are read and never which.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use skidway_plan::Alignment;

use crate::rows::Watermark;

/// Each task's least watermark, and the means to wake it.
type Group = Arc<Mutex<Vec<(Watermark, Sender<()>)>>>;

/// The groups of one attempt, by name.
#[derive(Default)]
pub(crate) struct AlignmentGroups(BTreeMap<String, Group>);

impl AlignmentGroups {
    pub(super) fn join(&mut self, alignment: &Alignment) -> Member {
        let group = self.0.entry(alignment.group.clone()).or_default().clone();
        let (wake, woken) = crossbeam_channel::bounded(1);
        group.lock().push((Watermark::END, wake));
        let index = group.lock().len() - 1;
        Member { group, index, max_drift_ms: alignment.max_drift_ms, woken }
    }
}

pub(super) struct Member {
    group: Group,
    index: usize,
    max_drift_ms: u64,
    /// Has a message when [`Self::limit`] may have changed.
    pub woken: Receiver<()>,
}

impl Member {
    /// [`Watermark::END`] if the task has no partition to wait for.
    pub fn publish(&self, least: Watermark) {
        let mut tasks = self.group.lock();
        if std::mem::replace(&mut tasks[self.index].0, least) != least {
            // A full channel already wakes its task.
            tasks.iter().for_each(|(_, wake)| _ = wake.try_send(()));
        }
    }

    /// The greatest watermark at which a partition is still read.
    pub fn limit(&self) -> Watermark {
        let least = self.group.lock().iter().map(|(watermark, _)| *watermark).min().unwrap_or(Watermark::END);
        Watermark(least.0.saturating_add_unsigned(self.max_drift_ms))
    }
}
