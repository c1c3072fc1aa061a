//! What scripted scenarios stand on: one topic, three nodes to break, and a controller that stays out of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use skidway_broker::ReplicaView;
use skidway_broker::metadata::PartitionState;
use skidway_protocol::{NodeId, PartitionId};
use skidway_simulator::{Client, Cluster, Fate, Message, Spec, rows, simulate};
use skidway_storage::rules::Rule;

pub const CONTROLLER: NodeId = NodeId(1);
pub const A: NodeId = NodeId(2);
pub const B: NodeId = NodeId(3);
pub const C: NodeId = NodeId(4);
pub const TOPIC: &str = "t";
/// The simulator's words for a committed record that an election could lose.
pub const ELECTABLE_WITHOUT_COMMITTED: &str = "may lead t-";

/// Nothing moves by itself: no leader is rebalanced, and no follower is dropped for lagging.
pub fn spec() -> Spec {
    Spec { nodes: 4, voters: 1, ..Spec::default() }
        .set("auto.leader.rebalance.enable", false)
        .set("replica.lag.time.max.ms", 600_000)
        .set("transaction.state.log.num.partitions", 1)
}

/// Runs `scenario` on a healthy cluster with no topics. `SCENARIO_SEED` picks another order of events.
pub fn play<F: Future<Output = ()> + Send + 'static>(spec: Spec, scenario: impl FnOnce(Stage) -> F + Send + 'static) {
    let seed = std::env::var("SCENARIO_SEED").map_or(0, |seed| seed.parse().unwrap());
    simulate(seed, spec, |cluster| {
        let holds = Arc::<Mutex<Vec<Hold>>>::default();
        scenario(Stage { client: Client { timeout_ms: 30_000, ..Client::new(&cluster) }, holds })
    })
}

/// The scenario passes, and without `rule` the simulator stops it with a message that holds `violation`.
pub fn needs(rule: Rule, violation: &str, scenario: impl Fn()) {
    scenario();
    let panic = rule.without(|| catch_unwind(AssertUnwindSafe(scenario))).expect_err("the rule's absence went unseen");
    let message = panic.downcast_ref::<String>().expect("a violation has a message");
    assert!(message.contains(violation), "it failed for another reason: {message}");
}

#[derive(Clone)]
pub struct Stage {
    pub client: Client,
    holds: Arc<Mutex<Vec<Hold>>>,
}

/// A fate for some of the messages, until it is lifted.
#[derive(Clone)]
pub struct Hold {
    applies: Arc<dyn Fn(&Message) -> bool + Send + Sync>,
    fate: Fate,
    caught: Arc<AtomicU64>,
    is_lifted: Arc<AtomicBool>,
}

impl Hold {
    pub fn lift(&self) {
        self.is_lifted.store(true, Ordering::Relaxed);
    }

    pub fn has_caught(&self) -> bool {
        self.caught.load(Ordering::Relaxed) > 0
    }
}

impl std::ops::Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.client.cluster
    }
}

impl Stage {
    pub fn hold(&self, fate: Fate, applies: impl Fn(&Message) -> bool + Send + Sync + 'static) -> Hold {
        let hold = Hold { applies: Arc::new(applies), fate, caught: Arc::default(), is_lifted: Arc::default() };
        self.holds.lock().push(hold.clone());
        let holds = self.holds.clone();
        self.filter(move |message| {
            let holds = holds.lock();
            let hold = holds.iter().find(|hold| !hold.is_lifted.load(Ordering::Relaxed) && (hold.applies)(message))?;
            hold.caught.fetch_add(1, Ordering::Relaxed);
            Some(hold.fate)
        });
        hold
    }

    pub fn hold_requests(&self, kind: &'static str, from: NodeId, fate: Fate) -> Hold {
        self.hold(fate, move |message| message.kind == kind && !message.is_reply && message.from == Some(from))
    }

    pub fn hold_replies(&self, kind: &'static str, to: NodeId, fate: Fate) -> Hold {
        self.hold(fate, move |message| message.kind == kind && message.is_reply && message.to == Some(to))
    }

    /// These nodes copy nothing more, not even through a fetch that is already waiting.
    pub fn stop_fetches(&self, followers: &'static [NodeId]) -> Hold {
        self.hold(Fate::Reset, move |message| {
            let follower = if message.is_reply { message.to } else { message.from };
            message.kind == "FollowerFetch" && follower.is_some_and(|node| followers.contains(&node))
        })
    }

    pub fn freeze_metadata(&self, node: NodeId) -> Hold {
        self.hold(Fate::Reset, move |message| message.kind == "RaftMessages" && message.to == Some(node))
    }

    /// Lifts every hold and cut, starts every node, and waits until the cluster is healthy.
    pub async fn heal(&self) {
        self.holds.lock().clear();
        self.heal_network();
        self.node_ids().into_iter().for_each(|node| self.start(node));
        self.healthy().await;
    }

    /// Heals the cluster, and checks the committed values of every replica.
    pub async fn ends_with(&self, values: &str) {
        self.heal().await;
        self.until("the cluster is healthy and no transaction is open", || self.is_settled()).await;
        self.partition().replicas.iter().for_each(|&node| assert_eq!(self.values(node), values, "on node {node}"));
    }

    /// Lets virtual time pass, and checks that `condition` holds throughout.
    pub async fn stays(&self, what: &str, duration_ms: u64, condition: impl Fn() -> bool) {
        let end_ms = self.world.now_ms() + duration_ms;
        let has_ended = || {
            assert!(condition(), "it is no longer so that {what}\n{}", self.describe());
            self.world.now_ms() >= end_ms
        };
        self.until(what, has_ended).await;
    }

    /// Makes the topic, with one partition.
    pub async fn create(&self, replicas: &[NodeId], configs: &[(&str, &str)]) {
        let replicas: Vec<_> = replicas.iter().map(|node| node.0).collect();
        self.client.create_topic(TOPIC, &[&replicas], configs).await;
        self.healthy().await;
    }

    /// Makes the topic on A, B and C, which all know that "m" is committed at offset 0.
    pub async fn create_with_m(&self, configs: &[(&str, &str)]) {
        self.create(&[A, B, C], configs).await;
        self.write("m").await;
        self.healthy().await;
    }

    /// Returns once the node is live in a new broker epoch, and every running node knows.
    pub async fn revive(&self, node: NodeId) {
        self.start(node);
        self.until("the node is live", || self.broker(node).is_some_and(|broker| broker.is_ready())).await;
        let index = self.image().index;
        let knows = |node| self.broker(node).is_none_or(|broker| broker.image().index >= index);
        self.until("every node knows it", || self.node_ids().into_iter().all(knows)).await;
    }

    /// Restarts C, which then is live, outside the ISR and not fetching.
    pub async fn sideline_c(&self) -> Hold {
        let stopped = self.stop_fetches(&[C]);
        self.kill(C);
        self.revive(C).await;
        assert_eq!(self.isr(), [A, B]);
        stopped
    }

    /// A power cut that is sure to take records of a log that was never flushed. One left to chance may spare them all.
    pub fn lose_tail(&self, node: NodeId) {
        self.cut_power(node);
        if let Ok(segment) = self.disk(node).mount().open(&path("t-0/00000000000000000000.log")) {
            segment.set_size(segment.size().unwrap() / 2).unwrap();
        }
    }

    /// Whether the node itself believes that it leads the partition, in the newest epoch.
    pub fn leads(&self, node: NodeId, topic: &str) -> bool {
        let (id, epoch) = (self.partition_id(topic, 0), self.state(topic, 0).leader_epoch);
        let knows = |broker: Arc<skidway_broker::Broker>| {
            broker.image().partition(id).is_some_and(|state| state.leader == Some(node) && state.leader_epoch == epoch)
        };
        self.broker(node).is_some_and(knows)
    }

    pub async fn leader(&self) -> NodeId {
        self.until("a node leads", || self.partition().leader.is_some_and(|node| self.leads(node, TOPIC))).await;
        self.partition().leader.unwrap()
    }

    pub fn id(&self) -> PartitionId {
        self.partition_id(TOPIC, 0)
    }

    pub fn partition(&self) -> Arc<PartitionState> {
        self.state(TOPIC, 0)
    }

    pub fn isr(&self) -> Vec<NodeId> {
        let mut isr = self.partition().isr.clone();
        isr.sort();
        isr
    }

    pub fn log(&self, node: NodeId) -> ReplicaView {
        self.view(node, self.id()).expect("the replica is online")
    }

    /// The node's high watermark and log end.
    pub fn marks(&self, node: NodeId) -> (i64, i64) {
        (self.log(node).high_watermark.0, self.log(node).end.0)
    }

    pub fn values(&self, node: NodeId) -> String {
        rows(self, node, self.id()).into_iter().filter_map(|row| row.value).collect::<Vec<_>>().join(" ")
    }

    /// The names in a directory below the node's data directory.
    pub fn files(&self, node: NodeId, directory: &str) -> Vec<String> {
        self.disk(node).mount().list(&path(directory)).unwrap().into_iter().map(|entry| entry.name).collect()
    }

    pub fn file(&self, node: NodeId, name: &str) -> Vec<u8> {
        self.disk(node).mount().read(&path(name)).unwrap()
    }
}

pub fn path(name: &str) -> PathBuf {
    PathBuf::from("/data").join(name).components().collect()
}
