//! Breaks the cluster at random, within what it promises to survive.
//!
//! With `min.insync.replicas` at 2, that is any number of kills, pauses and cuts, but only one node at a time that has
//! lost data. Where every append is synced, or only transactions are audited, power may also fail everywhere at once.

use std::path::Path;

use skidway_protocol::NodeId;
use skidway_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use skidway_protocol::messages::{AlterPartitionReassignmentsRequest, BrokerId, ElectLeadersRequest};

use crate::client::{Client, text};
use crate::cluster::{Cluster, DATA_DIR};
use crate::network::Fate;
use crate::workload::{EVENTS, PARTITIONS};

/// The kinds of message that are singled out for trouble.
const BROKER_CALLS: [&str; 5] = ["FollowerFetch", "Petition", "RaftMessages", "Produce", "EndTxn"];
const JOB_CALLS: [&str; 9] = [
    "FollowerFetch",
    "RaftMessages",
    "TaskMessage",
    "Read",
    "Append",
    "MakeDurable",
    "InitJobProducer",
    "EndJobTransaction",
    "WriteMarkers",
];

pub(crate) struct Nemesis {
    cluster: Cluster,
    survives_blackouts: bool,
    /// The node that may lack committed data, and the metadata's serial when that happened.
    tainted: Option<(NodeId, u64)>,
    /// A node whose disk was told to fail, and that may therefore end itself.
    failing: Option<NodeId>,
}

impl Nemesis {
    pub fn new(cluster: &Cluster, survives_blackouts: bool) -> Self {
        Self { cluster: cluster.clone(), survives_blackouts, tainted: None, failing: None }
    }

    pub async fn rampage(&mut self, duration_ms: u64) {
        let world = self.cluster.world.clone();
        let end_ms = world.now_ms() + duration_ms;
        // Each run leaves some faults out, so that the others get to go deep.
        let faults: Vec<_> = (0..16).filter(|_| world.chance(0.6)).chain([world.random(..16)]).collect();
        let pace_ms = world.pick(&[300, 1000, 2500]);
        self.cluster.network.lock().trouble = world.pick(&[0.0, 0.002, 0.02, 0.06]);
        while world.now_ms() < end_ms {
            world.sleep(world.random(..pace_ms)).await;
            self.strike(world.pick(&faults));
            for node in self.cluster.node_ids().into_iter().filter(|_| world.chance(0.3)) {
                self.revive(node);
            }
            if world.chance(0.25) {
                self.cluster.heal_network();
            }
        }
    }

    pub fn heal(&mut self) {
        self.cluster.heal_network();
        self.cluster.network.lock().trouble = 0.0;
        for node in self.cluster.node_ids() {
            let disk = self.cluster.disk(node);
            self.cluster.stall_disk(node, 0);
            self.cluster.skew_clock(node, 0);
            disk.set_capacity(None);
            disk.kill_after_steps(u64::MAX / 2);
            disk.fail_after_syncs(u64::MAX / 2);
            if self.failing == Some(node) {
                self.cluster.kill(node);
            }
            self.revive(node);
        }
        self.failing = None;
    }

    /// Starts or wakes a node. One that ended itself with no disk fault to blame fails the run.
    pub fn revive(&self, node: NodeId) {
        if let Some(reason) = self.cluster.take_failure(node) {
            assert!(
                self.failing == Some(node) || reason.contains("process is dead"),
                "node {node} ended itself: {reason}"
            );
        }
        self.cluster.resume(node);
        self.cluster.start(node);
    }

    fn strike(&mut self, fault: u64) {
        let cluster = self.cluster.clone();
        let (world, nodes) = (&cluster.world, cluster.node_ids());
        let (node, other) = (world.pick(&nodes), world.pick(&nodes));
        tracing::info!(fault, %node, %other, "the nemesis strikes");
        match fault {
            0 => cluster.kill(node),
            1 => cluster.disk(node).kill_after_steps(world.random(..40)),
            2 => cluster.pause(node),
            3 => drop(world.spawn({
                let cluster = cluster.clone();
                async move { cluster.stop(node).await }
            })),
            4 => cluster.isolate(node),
            5 if world.chance(0.5) => cluster.cut(node, other),
            5 => cluster.cut_one_way(node, other),
            6 => {
                let kinds = if cluster.spec.job_nodes.is_empty() { &BROKER_CALLS[..] } else { &JOB_CALLS };
                let kind = world.pick(kinds);
                let (is_reply, fate) = (
                    world.chance(0.5),
                    world.pick(&[Fate::Reset, Fate::Refused, Fate::Arrives { after_ms: world.random(200..4000) }]),
                );
                let involves = move |end| end == Some(node);
                cluster.filter(move |message| {
                    (message.kind == kind
                        && message.is_reply == is_reply
                        && (involves(message.from) || involves(message.to)))
                    .then_some(fate)
                });
            }
            7 => cluster.stall_disk(node, world.random(..5000)),
            8 => cluster.skew_clock(node, world.random(..1_200_000) as i64 - 600_000),
            9 => self.administer(),
            10 if self.survives_blackouts && self.is_untainted() => {
                nodes.iter().for_each(|&node| cluster.cut_power(node))
            }
            10 | 11 if self.taint(node) => cluster.cut_power(node),
            12 if self.taint(node) => cluster.wipe(node),
            13 if self.taint(node) => self.rot(node),
            14 if self.failing.is_none() && self.taint(node) => {
                self.failing = Some(node);
                cluster.disk(node).fail_after_syncs(world.random(..10));
            }
            15 if self.failing.is_none() => {
                self.failing = Some(node);
                cluster.disk(node).set_capacity(Some(cluster.disk(node).used_bytes() + world.random(..2000)));
            }
            _ => {}
        }
    }

    /// Whether the last node to lose data has since restarted, and is back in the quorum and in every ISR.
    fn is_untainted(&mut self) -> bool {
        let image = self.cluster.image();
        let is_back = |&mut (node, serial): &mut (NodeId, u64)| {
            let restarted = image.brokers.get(&node).is_some_and(|broker| broker.epoch.0 > serial && broker.is_live());
            let in_sync = image
                .partitions()
                .all(|(_, state)| !state.replicas.contains(&node) || state.isr.len() == state.replicas.len());
            let is_current =
                self.cluster.broker(node).is_some_and(|broker| broker.is_ready() && broker.is_quorum_settled());
            restarted && in_sync && is_current && self.failing != Some(node)
        };
        self.tainted.take_if(is_back);
        self.tainted.is_none()
    }

    fn taint(&mut self, node: NodeId) -> bool {
        let may = self.is_untainted() || self.tainted.is_some_and(|(tainted, _)| tainted == node);
        if may {
            self.tainted = Some((node, self.cluster.image().last_serial));
        }
        may
    }

    /// Flips a bit inside the records of a log file, while the node is down.
    fn rot(&self, node: NodeId) {
        let (world, disk) = (&self.cluster.world, self.cluster.disk(node));
        self.cluster.kill(node);
        let directory = Path::new(DATA_DIR).join(format!("{EVENTS}-{}", world.random(..2)));
        let mut files = disk.mount().list(&directory).unwrap_or_default();
        files.retain(|file| file.name.ends_with(".log") && file.size_bytes > 0);
        if !files.is_empty() {
            let file = world.pick(&files);
            let _ = disk
                .flip_bit(&directory.join(file.name), file.size_bytes - 1 - world.random(..file.size_bytes.min(40)));
        }
    }

    fn administer(&self) {
        let (client, world) = (Client::new(&self.cluster), &self.cluster.world);
        let (topic, index) = world.pick(&PARTITIONS);
        let mut nodes = self.cluster.node_ids();
        let target =
            (0..3).map(|_| BrokerId(nodes.swap_remove(world.random(..nodes.len() as u64) as usize).0)).collect();
        let partition = ReassignablePartition::default()
            .with_partition_index(index)
            .with_replicas(world.chance(0.85).then_some(target));
        let topic = ReassignableTopic::default().with_name(text(topic).into()).with_partitions(vec![partition]);
        drop(world.spawn(async move {
            let _ = client
                .call(client.any_node(), 0, AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]))
                .await;
            let _ = client.call(client.any_node(), 2, ElectLeadersRequest::default().with_topic_partitions(None)).await;
        }));
    }
}
