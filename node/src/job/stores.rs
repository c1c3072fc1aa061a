//! Which local stores this node keeps warm, closes and removes. Those that tasks use look after themselves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use skidway_broker::Broker;
use skidway_broker::metadata::Image;
use skidway_processor::Stores;
use skidway_protocol::{NodeId, PartitionId, TopicId};

use super::log::BrokerLog;
use super::placement::limits;
use super::record::{JobRecord, Stage};
use crate::caller::Caller;

/// Within the data directory.
const DIRECTORY: &str = "state";
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// A job that restarts takes its stores again sooner than this.
const CLOSE_DELAY: Duration = Duration::from_secs(10);
/// Of two nodes, at least one is not the one that runs a partition's tasks.
const STANDBY_NODES: usize = 2;

/// Dropping it closes the stores. It must go after the jobs, and before the broker.
pub(crate) struct Caretaker {
    pub stores: Stores,
    running: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Caretaker {
    pub fn start(broker: &Arc<Broker>) -> io::Result<Self> {
        let settings = broker.settings();
        let (directory, log) = (
            Path::new(&settings.log_dirs).join(DIRECTORY),
            Arc::new(BrokerLog::for_reading(broker, &Caller::Program, None)),
        );
        let stores = Stores::new(directory, log, Duration::from_millis(settings.job_state_checkpoint_ms as u64));
        let mut rounds = Rounds { broker: broker.clone(), stores: stores.clone(), jobs: None, unused: BTreeMap::new() };
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("job-stores".into()).spawn(move || {
            while stopped.recv_timeout(SWEEP_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                rounds.sweep();
            }
            // Together, since each may wait for a leader that is gone.
            let stores = &rounds.stores;
            thread::scope(|scope| {
                for partition in stores.unused() {
                    if thread::Builder::new().spawn_scoped(scope, move || stores.close(partition)).is_err() {
                        stores.close(partition);
                    }
                }
            });
        })?;
        Ok(Self { stores, running: Some((stop, thread)) })
    }
}

impl Drop for Caretaker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

struct Rounds {
    broker: Arc<Broker>,
    stores: Stores,
    /// An index of the metadata, and its jobs by their changelogs.
    jobs: Option<(u64, BTreeMap<TopicId, JobRecord>)>,
    /// Since when each store's job has run without it.
    unused: BTreeMap<PartitionId, Instant>,
}

impl Rounds {
    fn sweep(&mut self) {
        if !self.broker.is_ready() {
            return;
        }
        // In this order, so that the metadata has the job of every store.
        let (unused, image) = (self.stores.unused(), self.broker.image());
        self.jobs.take_if(|(index, _)| *index != image.index);
        let (_, jobs) = self.jobs.get_or_insert_with(|| {
            let records = image.jobs.values().filter_map(|job| JobRecord::of(job).ok());
            (image.index, records.filter_map(|record| Some((record.changelog?.topic, record))).collect())
        });
        let settings = self.broker.settings();

        let mut standing_by = BTreeSet::new();
        for record in
            jobs.values().filter(|record| record.state.has_standby && matches!(record.stage, Stage::Active { .. }))
        {
            let Some(changelog) = record.changelog.map(|changelog| changelog.for_runtime(record.key_groups)) else {
                continue;
            };
            for partition in (0..changelog.topic.partitions).map(|index| changelog.topic.partition(index)) {
                if standbys(&image, partition).contains(&self.broker.node_id()) {
                    let budget_bytes = record.state.memory_bytes.unwrap_or(limits(&settings).state_bytes);
                    self.stores.keep_warm(&changelog, partition.index, budget_bytes);
                    standing_by.insert(partition);
                }
            }
        }

        let (before, now) = (std::mem::take(&mut self.unused), Instant::now());
        for partition in unused.into_iter().filter(|partition| !standing_by.contains(partition)) {
            match jobs.get(&partition.topic).map(|record| &record.stage) {
                _ if !image.topics.contains_key(&partition.topic) => self.stores.remove(partition),
                Some(Stage::Finished | Stage::Deleting) => self.stores.remove(partition),
                Some(Stage::Stopped | Stage::Failed { .. }) => self.stores.close(partition),
                _ => {
                    let since = *self.unused.entry(partition).or_insert(*before.get(&partition).unwrap_or(&now));
                    if now - since >= Duration::from_millis(settings.job_state_cleanup_delay_ms as u64) {
                        self.stores.remove(partition);
                    } else if now - since >= CLOSE_DELAY {
                        self.stores.close(partition);
                    }
                }
            }
        }
    }
}

/// Every node ranks the others alike, and one that comes or goes changes only its own partitions.
fn standbys(image: &Image, partition: PartitionId) -> Vec<NodeId> {
    let rank = |node: NodeId| {
        let seed = partition.topic.0.as_u64_pair().1 ^ (i64::from(partition.index) << 32 | i64::from(node.0)) as u64;
        let mixed = (seed ^ seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb)
    };
    let mut nodes: Vec<_> =
        image.live_brokers().filter(|(_, broker)| broker.profile.runs_jobs).map(|(node, _)| node).collect();
    nodes.sort_by_key(|node| Reverse(rank(*node)));
    nodes.truncate(STANDBY_NODES);
    nodes
}
