//! This node's replicas, and the ISR protocol that keeps them in step with their leaders.
//!
//! `state` and `leadership` are the synchronous logic of one replica, and `partition` puts a lock and waiters around it.
//! The other modules are the tasks that drive all partitions: applying metadata, fetching, flushing and cleaning.

mod applier;
mod fetcher;
mod housekeeping;
mod isr;
mod leadership;
mod messages;
mod partition;
mod reads;
mod serving;
mod state;
mod throttle;
mod verification;
mod watch;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use skidway_config::NodeSettings;
use skidway_protocol::PartitionId;
use skidway_storage::{Store, StoreError};

pub(crate) use messages::{CheckSegment, FollowerFetch, Nudge, ReportFlushed};
pub(crate) use partition::{Partition, Stage};
pub use reads::ReplicaView;
pub(crate) use reads::{Fetched, Found, ReadRequest};
pub(crate) use watch::Watch;
pub(crate) use writes::{Receipt, Transaction};

use crate::Broker;
use crate::host::{Host, Lane};
use crate::metrics::Metrics;

pub(crate) struct Replicas {
    partitions: RwLock<BTreeMap<PartitionId, Arc<Partition>>>,
    shared: Arc<Shared>,
    sessions: serving::Sessions,
    follower_throttle: Mutex<throttle::Throttle>,
    /// Held while an image is applied, and for good once the node stops.
    applying: tokio::sync::Mutex<()>,
    /// Wakes the applier when an offline replica may be refilled.
    repairs: tokio::sync::Notify,
    /// When the background flusher last got anything done.
    flusher_progress_ms: AtomicU64,
}

/// What every partition needs, and the lists on which it enters itself when a task should attend to it.
struct Shared {
    host: Arc<dyn Host>,
    settings: Arc<NodeSettings>,
    metrics: Metrics,
    unflushed: Watch,
    isr_changes: Watch,
    flushes_to_report: Watch,
    /// How many flushes of any kind have started and ended.
    flushes: (AtomicU64, AtomicU64),
    /// Each offline replica, and whether the controller knows.
    offline: Mutex<BTreeMap<PartitionId, bool>>,
    went_offline: tokio::sync::Notify,
}

pub(crate) fn start(broker: &Arc<Broker>) {
    broker.host.spawn(Lane::Io, applier::run(broker.clone()));
    broker.host.spawn(Lane::Io, fetcher::report_flushes(broker.clone()));
    isr::start(broker);
    housekeeping::start(broker);
}

impl Replicas {
    pub fn new(host: Arc<dyn Host>, settings: Arc<NodeSettings>) -> Self {
        let flusher_progress_ms = AtomicU64::new(host.monotonic_ms());
        let (unflushed, isr_changes, flushes_to_report, flushes, offline, went_offline) = Default::default();
        let shared = Arc::new(Shared {
            host,
            settings,
            metrics: Metrics::default(),
            unflushed,
            isr_changes,
            flushes_to_report,
            flushes,
            offline,
            went_offline,
        });
        let (partitions, sessions, follower_throttle, applying, repairs) = Default::default();
        Self { partitions, shared, sessions, follower_throttle, applying, repairs, flusher_progress_ms }
    }

    pub fn get(&self, id: PartitionId) -> Option<Arc<Partition>> {
        self.partitions.read().get(&id).cloned()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.shared.metrics
    }

    fn all(&self) -> Vec<Arc<Partition>> {
        self.partitions.read().values().cloned().collect()
    }

    /// Whether the disk has kept the flusher waiting for longer than `log.stall.timeout.ms`.
    pub fn disk_is_stuck(&self) -> bool {
        let settings = &self.shared.settings;
        let allowed_ms =
            (settings.log_stall_timeout_ms as u64).saturating_add(settings.log_flush_scheduler_interval_ms as u64);
        self.shared.host.monotonic_ms().saturating_sub(self.flusher_progress_ms.load(Ordering::Relaxed)) > allowed_ms
    }

    /// The offline replicas that the controller has yet to be told of.
    pub fn unreported_faults(&self) -> Vec<PartitionId> {
        self.shared.offline.lock().iter().filter(|(_, reported)| !**reported).map(|(id, _)| *id).collect()
    }

    pub fn faults_reported(&self, partitions: &[PartitionId]) {
        let mut offline = self.shared.offline.lock();
        partitions.iter().for_each(|id| _ = offline.entry(*id).and_modify(|reported| *reported = true));
        self.repairs.notify_one();
    }

    /// Returns once a replica has gone offline since the last call.
    pub async fn fault(&self) {
        self.shared.went_offline.notified().await;
    }

    /// Returns once the followers hold all that this node's leaders had accepted.
    pub async fn drained(&self) {
        for partition in self.all() {
            if let Ok(leading) = partition.leading() {
                let _ = partition.wait(leading.epoch, leading.end, Stage::Committed).await;
            }
        }
    }

    pub async fn stop_applying(&self) {
        std::mem::forget(self.applying.lock().await);
    }

    /// Flushes and closes every log. Gives whether the stop was clean. Blocks.
    pub fn close(&self, store: &Store) -> Result<bool, StoreError> {
        let unflushed = self.all().iter().filter(|partition| !partition.close()).count();
        if unflushed > 0 || store.has_failed() {
            return Ok(false);
        }
        store.mark_clean_shutdown().map(|()| true)
    }
}

impl Broker {
    /// Where each of this node's online replicas stands.
    pub fn replica_views(&self) -> Vec<ReplicaView> {
        self.replicas.all().iter().filter_map(|partition| partition.view()).collect()
    }
}
