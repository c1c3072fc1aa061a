//! How much output the open epoch of one job may hold on one node.
//!
//! Output cannot leave memory before its barrier, and rows that are ahead of the barrier must be processed for it to
//! arrive. So tasks first wait, for as long as no barrier is on its way, and beyond a far higher limit the job fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Failure, Limits};

/// How many times its input an epoch's output may be, before the epoch is ended for it.
const GROWTH: usize = 4;
/// It is also ended at this part of the most that it may hold, which leaves the rest for rows on their way.
const HEADROOM: usize = 64;

pub(crate) struct Allowance {
    held_bytes: AtomicUsize,
    enough_bytes: usize,
    max_bytes: usize,
}

/// One task's part, which it gives back when this is dropped. The default counts against nothing.
#[derive(Default)]
pub(crate) struct Held {
    allowance: Option<Arc<Allowance>>,
    bytes: usize,
}

impl Allowance {
    pub fn new(limits: &Limits) -> Arc<Self> {
        let enough_bytes = limits.epoch_bytes.saturating_mul(GROWTH).min(limits.output_bytes / HEADROOM);
        Arc::new(Self { held_bytes: AtomicUsize::new(0), enough_bytes, max_bytes: limits.output_bytes })
    }

    pub fn nothing(self: &Arc<Self>) -> Held {
        Held { allowance: Some(self.clone()), bytes: 0 }
    }
}

impl Held {
    pub fn add(&mut self, bytes: usize) -> Result<(), Failure> {
        self.note(bytes);
        let Some(allowance) = &self.allowance else { return Ok(()) };
        if allowance.held_bytes.load(Ordering::Relaxed) > allowance.max_bytes {
            return Err(Failure::Fatal(format!(
                "the job made more than {} bytes of output at once on one node, as a join that matches too many rows \
                 does; the setting job.epoch.max.output.bytes allows more",
                allowance.max_bytes
            )));
        }
        Ok(())
    }

    /// For what is no larger than its input, and so cannot explode.
    pub fn note(&mut self, bytes: usize) {
        if let Some(allowance) = &self.allowance {
            self.bytes += bytes;
            allowance.held_bytes.fetch_add(bytes, Ordering::Relaxed);
        }
    }

    /// Whether the task holds some of an amount that should end the epoch.
    pub fn is_enough(&self) -> bool {
        let is_enough = |all: &Arc<Allowance>| all.held_bytes.load(Ordering::Relaxed) >= all.enough_bytes;
        self.bytes > 0 && self.allowance.as_ref().is_some_and(is_enough)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(allowance) = &self.allowance {
            allowance.held_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
        }
    }
}
