//! Brokers on simulated disks, and the ways to start, stop and break them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use skidway_broker::metadata::{Endpoint, Image, PartitionState};
use skidway_broker::{Broker, Environment, Host, Lane, ReplicaView};
use skidway_config::NodeSettings;
use skidway_node::Supervisor;
use skidway_protocol::batch::BatchHeader;
use skidway_protocol::{NodeId, Offset, PartitionId};
use skidway_storage::sim::SimDisk;

use crate::invariants::Invariants;
use crate::jobs::JobHost;
use crate::network::{Link, Network, peer_address};
use crate::world::{Process, World};

pub(crate) const DATA_DIR: &str = "/data";
pub(crate) const START_OF_TIME_MS: i64 = 1_800_000_000_000;
/// How long, on the virtual clock, a condition that should come about may take.
pub(crate) const PATIENCE_MS: u64 = 120_000;

/// Small and quick, so that a few simulated seconds see rolls, checkpoints, snapshots and compactions.
const SETTINGS: [(&str, &str); 14] = [
    ("log.dirs", DATA_DIR),
    ("log.min.free.bytes", "0"),
    ("log.reserve.bytes", "0"),
    ("log.recovery.recheck.bytes", "1000000000"),
    ("log.checkpoint.bytes", "3000"),
    ("log.segment.bytes", "4000"),
    ("log.cleaner.backoff.ms", "400"),
    ("log.cleaner.dedupe.buffer.size", "16384"),
    ("log.stall.timeout.ms", "2000"),
    ("replica.lag.time.max.ms", "1500"),
    ("metadata.log.max.records.between.snapshots", "12"),
    ("leader.imbalance.check.interval.seconds", "7"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "2"),
];

/// Nodes are numbered from 1, and the first `voters` of them vote.
#[derive(Clone, Debug)]
pub struct Spec {
    pub nodes: i32,
    pub voters: i32,
    pub settings: Vec<(&'static str, String)>,
    /// Off for a run that loses committed records on purpose, as an unclean election does.
    pub keeps_committed_records: bool,
    /// The nodes that run jobs. With none, a job is only a record that the controller places anywhere.
    pub job_nodes: Vec<NodeId>,
}

impl Default for Spec {
    fn default() -> Self {
        Self { nodes: 3, voters: 3, settings: Vec::new(), keeps_committed_records: true, job_nodes: Vec::new() }
    }
}

impl Spec {
    pub fn set(mut self, name: &'static str, value: impl ToString) -> Self {
        self.settings.push((name, value.to_string()));
        self
    }
}

#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

pub struct Shared {
    pub world: World,
    pub(crate) spec: Spec,
    pub(crate) network: Mutex<Network>,
    nodes: Mutex<BTreeMap<NodeId, Node>>,
    invariants: Mutex<Invariants>,
}

impl std::ops::Deref for Cluster {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

struct Node {
    disk: SimDisk,
    running: Option<(Process, Arc<Broker>)>,
    supervisor: Option<Supervisor>,
    /// The disk's count of deaths when the process started. A higher one means that it died inside a write.
    deaths: u64,
    clock_offset_ms: i64,
    stalled_until_ms: u64,
    /// Why the broker last ended itself, or would not start.
    failure: Option<String>,
    settings: Vec<(&'static str, String)>,
}

struct SimHost {
    cluster: Cluster,
    node: NodeId,
    process: Process,
    started_ms: u64,
}

impl Host for SimHost {
    fn monotonic_ms(&self) -> u64 {
        self.cluster.world.now_ms() - self.started_ms
    }

    fn wall_ms(&self) -> i64 {
        START_OF_TIME_MS
            + self.cluster.world.now_ms() as i64
            + self.cluster.with_node(self.node, |node| node.clock_offset_ms)
    }

    fn random(&self) -> u64 {
        self.cluster.world.random(..)
    }

    fn sleep(&self, duration_ms: u64) -> BoxFuture<'static, ()> {
        Box::pin(self.cluster.world.sleep(duration_ms))
    }

    fn spawn_boxed(&self, _lane: Lane, task: BoxFuture<'static, ()>) {
        self.cluster.world.spawn_in(self.process, task);
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        let world = &self.cluster.world;
        let stall_ms = self.cluster.with_node(self.node, |node| node.stalled_until_ms).saturating_sub(world.now_ms());
        let busy = world.sleep_us(stall_ms * 1000 + world.random(100..3000));
        let task = async move {
            busy.await;
            work();
        };
        world.spawn_in(self.process, Box::pin(task));
    }
}

impl Cluster {
    pub(crate) fn new(world: World, spec: Spec) -> Self {
        let node = |id| {
            let disk = SimDisk::new(world.random(..));
            (
                NodeId(id),
                Node {
                    disk,
                    running: None,
                    supervisor: None,
                    deaths: 0,
                    clock_offset_ms: 0,
                    stalled_until_ms: 0,
                    failure: None,
                    settings: Vec::new(),
                },
            )
        };
        let nodes = Mutex::new((1..=spec.nodes).map(node).collect());
        let invariants = Mutex::new(Invariants::new(spec.keeps_committed_records));
        Self(Arc::new(Shared { world, spec, network: Mutex::default(), nodes, invariants }))
    }

    fn with_node<T>(&self, id: NodeId, action: impl FnOnce(&mut Node) -> T) -> T {
        action(self.nodes.lock().get_mut(&id).expect("the node is in the cluster"))
    }

    pub fn node_ids(&self) -> Vec<NodeId> {
        (1..=self.spec.nodes).map(NodeId).collect()
    }

    pub fn disk(&self, id: NodeId) -> SimDisk {
        self.with_node(id, |node| node.disk.clone())
    }

    pub(crate) fn process(&self, id: NodeId) -> Option<(Process, Arc<Broker>)> {
        self.with_node(id, |node| node.running.clone())
    }

    pub(crate) fn supervisor(&self, id: NodeId) -> Option<Supervisor> {
        self.with_node(id, |node| node.supervisor.clone())
    }

    /// The broker that is running on a node, if any.
    pub fn broker(&self, id: NodeId) -> Option<Arc<Broker>> {
        self.process(id).map(|(_, broker)| broker)
    }

    /// Takes the reason why the node last ended itself or would not start.
    pub fn take_failure(&self, id: NodeId) -> Option<String> {
        self.with_node(id, |node| node.failure.take())
    }

    /// Gives one node a setting of its own, from its next start on.
    pub fn configure(&self, id: NodeId, name: &'static str, value: impl ToString) {
        self.with_node(id, |node| node.settings.push((name, value.to_string())));
    }

    /// Does nothing if the node is running.
    pub fn start(&self, id: NodeId) {
        if self.process(id).is_some() {
            return;
        }
        let mut settings = NodeSettings::default();
        let voters: Vec<_> =
            (1..=self.spec.voters).map(|voter| format!("{voter}@{}", peer_address(NodeId(voter)))).collect();
        let own = [("node.id", id.to_string()), ("controller.quorum.voters", voters.join(","))];
        let configured = self.with_node(id, |node| node.settings.clone());
        let chosen =
            own.iter().chain(&self.spec.settings).chain(&configured).map(|(name, value)| (*name, value.as_str()));
        SETTINGS
            .into_iter()
            .chain(chosen)
            .for_each(|(name, value)| settings.set(name, value).expect("a valid setting"));

        let (process, disk) = (self.world.new_process(), self.disk(id));
        let environment = Environment {
            host: Arc::new(SimHost { cluster: self.clone(), node: id, process, started_ms: self.world.now_ms() }),
            transport: Arc::new(Link { cluster: self.clone(), from: id }),
            fs: disk.mount(),
            endpoints: vec![Endpoint { listener: "PLAINTEXT".to_owned(), host: format!("node{id}"), port: 9092 }],
            peer_address: Some(peer_address(id)),
            http_address: None,
            runs_jobs: self.spec.job_nodes.is_empty() || self.spec.job_nodes.contains(&id),
        };
        let deaths = disk.deaths();
        match Broker::launch(settings, environment) {
            Ok(broker) => {
                self.with_node(id, |node| (node.running, node.deaths) = (Some((process, broker.clone())), deaths));
                if !self.spec.job_nodes.is_empty() {
                    let supervisor = Supervisor::start(broker.clone(), Arc::new(JobHost::new(&self.world, process)));
                    self.with_node(id, |node| node.supervisor = Some(supervisor));
                }
                let cluster = self.clone();
                let exit_on_failure = async move {
                    let reason = broker.failure().await;
                    tracing::warn!(node = %id, "exits: {reason}");
                    cluster.with_node(id, |node| node.failure = Some(reason));
                    cluster.kill(id);
                };
                self.world.spawn_in(process, Box::pin(exit_on_failure));
            }
            Err(error) => {
                self.with_node(id, |node| node.failure = Some(error.to_string()));
                disk.kill();
            }
        }
    }

    /// SIGKILL: the page cache survives.
    pub fn kill(&self, id: NodeId) {
        let (disk, running, _supervisor) =
            self.with_node(id, |node| (node.disk.clone(), node.running.take(), node.supervisor.take()));
        disk.kill();
        if let Some((process, _)) = running {
            self.world.kill(|other| other == process);
            self.world.resume(process);
        }
        self.invariants.lock().forget(id);
    }

    /// Some of what was not synced is lost.
    pub fn cut_power(&self, id: NodeId) {
        self.kill(id);
        self.disk(id).cut_power();
    }

    /// The node gets an empty disk.
    pub fn wipe(&self, id: NodeId) {
        self.kill(id);
        self.disk(id).wipe();
    }

    /// SIGTERM. Returns once the process has ended.
    pub async fn stop(&self, id: NodeId) {
        let Some((process, broker)) = self.process(id) else { return };
        let (done, stopped) = tokio::sync::oneshot::channel();
        let supervisor = self.supervisor(id);
        let stop = async move {
            if let Some(supervisor) = supervisor {
                supervisor.stop().await;
            }
            drop(done.send(broker.stop().await));
        };
        self.world.spawn_in(process, Box::pin(stop));
        if stopped.await.is_ok() {
            self.kill(id);
        }
    }

    /// SIGSTOP.
    pub fn pause(&self, id: NodeId) {
        self.process(id).into_iter().for_each(|(process, _)| self.world.pause(process));
    }

    pub fn resume(&self, id: NodeId) {
        self.process(id).into_iter().for_each(|(process, _)| self.world.resume(process));
    }

    /// Every fsync and other slow disk work that starts in the next `duration_ms` waits until their end.
    pub fn stall_disk(&self, id: NodeId, duration_ms: u64) {
        let until_ms = self.world.now_ms() + duration_ms;
        self.with_node(id, |node| node.stalled_until_ms = until_ms);
    }

    /// Sets how far the node's wall clock is from the true time.
    pub fn skew_clock(&self, id: NodeId, offset_ms: i64) {
        self.with_node(id, |node| node.clock_offset_ms = offset_ms);
    }

    /// The newest metadata that any node has applied.
    pub fn image(&self) -> Arc<Image> {
        self.invariants.lock().image.clone()
    }

    pub fn partition_id(&self, topic: &str, index: i32) -> PartitionId {
        PartitionId { topic: self.image().topic(topic).expect("the topic exists").id, index }
    }

    pub fn state(&self, topic: &str, index: i32) -> Arc<PartitionState> {
        self.image().partition(self.partition_id(topic, index)).expect("the partition exists").clone()
    }

    /// A running node's online replica.
    pub fn view(&self, node: NodeId, id: PartitionId) -> Option<ReplicaView> {
        self.broker(node)?.replica_views().into_iter().find(|view| view.id == id)
    }

    /// Waits for `condition`, and fails the run, naming `what`, if it does not come about.
    pub async fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let deadline_ms = self.world.now_ms() + PATIENCE_MS;
        while !condition() {
            assert!(self.world.now_ms() < deadline_ms, "waited in vain until {what}\n{}", self.describe());
            self.world.sleep(10).await;
        }
    }

    /// Whether every node serves, and every replica is in sync and level with its leader.
    pub fn is_healthy(&self) -> bool {
        let image = self.image();
        let serves =
            |node| self.broker(node).is_some_and(|broker| broker.is_ready() && broker.image().index == image.index);
        let is_level = |(id, state): (PartitionId, &Arc<PartitionState>)| {
            let marks = |&node: &NodeId| self.view(node, id).map(|view| (view.high_watermark, view.end));
            let Some((high_watermark, end)) = state.leader.as_ref().and_then(marks) else { return false };
            state.isr.len() == state.replicas.len()
                && high_watermark == end
                && state.replicas.iter().all(|node| marks(node) == Some((end, end)))
        };
        self.node_ids().into_iter().all(serves) && image.partitions().all(is_level)
    }

    pub async fn healthy(&self) {
        self.until("the cluster is healthy", || self.is_healthy()).await;
    }

    /// Whether the cluster is healthy, and no transaction is open in any log.
    pub fn is_settled(&self) -> bool {
        let is_stable = |broker: Arc<Broker>| broker.replica_views().iter().all(|view| view.last_stable == view.end);
        self.is_healthy() && self.node_ids().into_iter().filter_map(|node| self.broker(node)).all(is_stable)
    }

    /// Fails the run unless the batch that a producer was told is at `offset` is the one committed there.
    pub fn check_acknowledged(&self, id: PartitionId, offset: Offset, sent: &BatchHeader) {
        if !self.spec.keeps_committed_records {
            return;
        }
        let committed = self.invariants.lock().committed_at(id, offset);
        let is_there = committed.is_some_and(|header| (header.base_offset, header.crc) == (offset, sent.crc));
        assert!(is_there, "an acknowledged batch is lost: offset {offset} holds {committed:?}, not {sent:?}");
    }

    /// Every partition and replica, for a failure's message.
    pub fn describe(&self) -> String {
        let image = self.image();
        let mut lines = vec![format!(
            "at {} ms, live: {:?}",
            self.world.now_ms(),
            image.live_brokers().map(|(node, _)| node.0).collect::<Vec<_>>()
        )];
        for (id, state) in image.partitions() {
            lines.push(format!("{}-{}: {state:?}", image.topics[&id.topic].name, id.index));
            for (node, view) in state.replicas.iter().filter_map(|&node| Some((node, self.view(node, id)?))) {
                let ReplicaView { leader_epoch, start, last_stable, high_watermark, flushed, end, .. } = view;
                lines.push(format!("  {node}: epoch {leader_epoch} start {start} stable {last_stable} committed {high_watermark} flushed {flushed} end {end}"));
            }
        }
        lines.join("\n")
    }

    /// Runs one task once, then checks the node that it belonged to.
    pub(crate) fn step(&self) {
        let process = self.world.step();
        let owner = self.nodes.lock().iter().find_map(|(&id, node)| {
            let (_, broker) = node.running.as_ref().filter(|(running, _)| *running == process)?;
            Some((id, broker.clone(), node.disk.deaths() > node.deaths))
        });
        match owner {
            Some((id, _, true)) => self.kill(id),
            Some((_, broker, false)) => {
                let checked = self.invariants.lock().check(&broker);
                checked.unwrap_or_else(|violation| panic!("{violation}\n{}", self.describe()));
            }
            None => {}
        }
    }

    /// Ends every task, which also frees the brokers: they and the cluster point at each other.
    pub(crate) fn dismantle(&self) {
        self.node_ids().into_iter().for_each(|id| self.kill(id));
        self.world.kill(|_| true);
        self.heal_network();
    }
}
