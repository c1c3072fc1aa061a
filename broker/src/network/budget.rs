//! The memory that clients' requests may hold at once (`queued.max.request.bytes`). Peers are outside it, or waiting
//! producers could starve the fetches that would release them.
//!
//! It has two halves. A request draws on the first for its first two megabytes, and on the second only once those have
//! really arrived, so a false length reserves little. Whoever holds the second never waits, so there is no deadlock.

use std::sync::Arc;

use skidway_config::NodeSettings;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) const ORDINARY_BYTES: usize = 2 << 20;

pub(super) struct Budget {
    pub ordinary: Allowance,
    pub large: Allowance,
}

pub(super) struct Allowance {
    bytes: Arc<Semaphore>,
    total: usize,
}

impl Budget {
    pub fn new(settings: &NodeSettings) -> Self {
        let half = usize::try_from(settings.queued_max_request_bytes / 2).ok().filter(|&half| half > 0);
        let total = half.unwrap_or(Semaphore::MAX_PERMITS).min(Semaphore::MAX_PERMITS);
        let allowance = || Allowance { bytes: Arc::new(Semaphore::new(total)), total };
        Self { ordinary: allowance(), large: allowance() }
    }
}

impl Allowance {
    /// A request for more than there is gets all of it, alone.
    pub async fn reserve(&self, bytes: usize) -> OwnedSemaphorePermit {
        let bytes = u32::try_from(bytes.min(self.total)).unwrap_or(u32::MAX);
        self.bytes.clone().acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }
}
