//! Choosing nodes for new replicas.
//!
//! In order of weight: live nodes, different racks, an even spread within the topic, then over the cluster. Each
//! leader's partitions get different second replicas, so that its load scatters when it fails.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use skidway_protocol::NodeId;

use crate::metadata::Image;

struct Candidate {
    node: NodeId,
    live: bool,
    rack: Option<String>,
    cluster_leaders: usize,
    cluster_replicas: usize,
    /// Placed by this placer.
    leaders: usize,
    replicas: usize,
    /// How often this node was placed second, for each candidate as the leader.
    seconds: Vec<usize>,
}

pub(super) struct Placer {
    candidates: Vec<Candidate>,
}

/// Every node that may be given replicas. A voter counts even before its first start.
pub(super) fn known_nodes(image: &Image) -> BTreeSet<NodeId> {
    image.brokers.keys().chain(&image.voters).copied().collect()
}

impl Placer {
    pub fn new(image: &Image, random: &mut fastrand::Rng) -> Self {
        let nodes = known_nodes(image);
        let candidate = |&node: &NodeId| Candidate {
            node,
            live: image.is_live(node),
            rack: image.rack(node).map(str::to_owned),
            cluster_leaders: image.partitions().filter(|(_, state)| state.replicas[0] == node).count(),
            cluster_replicas: image.partitions().filter(|(_, state)| state.replicas.contains(&node)).count(),
            leaders: 0,
            replicas: 0,
            seconds: vec![0; nodes.len()],
        };
        let mut candidates: Vec<_> = nodes.iter().map(candidate).collect();
        random.shuffle(&mut candidates);
        Self { candidates }
    }

    pub fn live_only(mut self) -> Self {
        self.candidates.retain(|candidate| candidate.live);
        self
    }

    /// The replicas of one new partition.
    pub fn place(&mut self, count: usize) -> Vec<NodeId> {
        let mut replicas = Vec::with_capacity(count);
        // A node that is down is still chosen as preferred leader when it must hold a replica anyway, so that the
        // cluster is balanced once it is back.
        let choosy = self.candidates.iter().filter(|candidate| candidate.live).count() >= count;
        let rank = |candidate: &&mut Candidate| {
            (choosy && !candidate.live, candidate.leaders, candidate.replicas, candidate.cluster_leaders)
        };
        if let Some(leader) = self.candidates.iter_mut().min_by_key(rank) {
            leader.leaders += 1;
            leader.replicas += 1;
            replicas.push(leader.node);
        }
        self.extend(&mut replicas, count);
        replicas
    }

    /// Adds replicas until there are `count`, or no node is left.
    pub fn extend(&mut self, replicas: &mut Vec<NodeId>, count: usize) {
        let leader = self.candidates.iter().position(|candidate| Some(&candidate.node) == replicas.first());
        while replicas.len() < count {
            let second_to = leader.filter(|_| replicas.len() == 1);
            let in_rack = |rack: &Option<String>| {
                let chosen = self.candidates.iter().filter(|other| replicas.contains(&other.node));
                chosen.filter(|other| rack.is_some() && other.rack == *rack).count()
            };
            let free = self.candidates.iter().enumerate().filter(|(_, candidate)| !replicas.contains(&candidate.node));
            let best = free.min_by_key(|(_, candidate)| {
                let seconds = second_to.map(|leader| candidate.seconds[leader]);
                // A node that is owed a leadership will get a replica with it.
                let owed = Reverse(candidate.leaders);
                (
                    !candidate.live,
                    in_rack(&candidate.rack),
                    candidate.replicas,
                    seconds,
                    owed,
                    candidate.cluster_replicas,
                )
            });
            let Some((index, _)) = best else { return };
            let chosen = &mut self.candidates[index];
            chosen.replicas += 1;
            second_to.into_iter().for_each(|leader| chosen.seconds[leader] += 1);
            replicas.push(chosen.node);
        }
    }
}
