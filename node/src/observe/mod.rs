//! What the whole cluster looks like from this node: asked for on demand, and sampled for an hour of history.
//!
//! Nothing here needs the controller or any one other node, so it goes on working while they are down.

mod health;
mod history;
mod lag;
mod snapshot;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use skidway_broker::Broker;
use tokio::sync::Semaphore;

pub(crate) use health::Health;
pub(crate) use history::{History, Sample};
pub(crate) use lag::Ages;
pub(crate) use snapshot::{Group, Marks, Snapshot};

/// On one node, at a time.
const MAX_SEARCHES: usize = 8;

pub(crate) struct Observer {
    pub broker: Arc<Broker>,
    /// The last snapshot, and when the asking for it began.
    latest: tokio::sync::Mutex<Option<(Instant, Arc<Snapshot>)>>,
    pub history: Mutex<History>,
    pub searches: Arc<Semaphore>,
}

impl Observer {
    pub fn new(broker: Arc<Broker>) -> Arc<Self> {
        let searches = Arc::new(Semaphore::new(MAX_SEARCHES));
        Arc::new(Self { broker, latest: Default::default(), history: Mutex::default(), searches })
    }

    /// One that was begun after this call. Callers that come meanwhile share the next, so the nodes see one at a time.
    pub async fn snapshot(&self) -> Arc<Snapshot> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some((_, snapshot)) = latest.as_ref().filter(|(begun, _)| *begun > asked) {
            return snapshot.clone();
        }
        let begun = Instant::now();
        let snapshot = Arc::new(Snapshot::take(&self.broker, latest.as_ref().map(|(_, last)| &**last)).await);
        *latest = Some((begun, snapshot.clone()));
        snapshot
    }

    pub async fn keep_history(self: Arc<Self>) {
        self.broker.ready().await;
        loop {
            let snapshot = self.snapshot().await;
            self.history.lock().add(snapshot);
            tokio::time::sleep(history::INTERVAL).await;
        }
    }
}
