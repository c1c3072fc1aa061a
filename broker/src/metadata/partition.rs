//! One partition's replicas, leader and in-sync set.
//!
//! The high watermark stands still while the ISR is below `min_isr`. So a replica that leaves the ISR from then on
//! still holds every committed record, and stays eligible to lead until it restarts uncleanly (KIP-966).

use serde::{Deserialize, Serialize};
use skidway_protocol::{LeaderEpoch, NodeId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionState {
    /// The preferred leader comes first. During a reassignment, both the old and the new replicas.
    pub replicas: Vec<NodeId>,
    pub reassignment: Option<Reassignment>,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change of this state.
    pub partition_epoch: u32,
    pub isr: Vec<NodeId>,
    /// Kept here so that the leader and the controller can never disagree about it.
    pub min_isr: usize,
    /// Eligible leader replicas: outside the ISR, but known to hold every committed record.
    pub elr: Vec<NodeId>,
    /// Replicas that held every committed record until an unclean restart or a disk fault, and may still.
    pub last_known_elr: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reassignment {
    pub original: Vec<NodeId>,
    pub target: Vec<NodeId>,
}

impl Reassignment {
    pub fn adding(&self) -> impl Iterator<Item = NodeId> {
        self.target.iter().copied().filter(|node| !self.original.contains(node))
    }
}

impl PartitionState {
    /// Whether `node` may be elected without losing a committed record.
    pub fn is_electable(&self, node: NodeId) -> bool {
        self.isr.contains(&node) || self.elr.contains(&node)
    }

    /// Whether a replica is out of sync. One that is still being added is not missing.
    pub fn lacks_a_replica(&self) -> bool {
        self.settled_replicas().iter().any(|node| !self.isr.contains(node))
    }

    /// Whether no replica is known to be whole, so that only comparing their logs can find a leader.
    pub(crate) fn needs_recovery(&self) -> bool {
        self.isr.is_empty() && self.elr.is_empty()
    }

    pub(crate) fn is_adding(&self, node: NodeId) -> bool {
        self.reassignment.as_ref().is_some_and(|moving| !moving.original.contains(&node))
    }

    /// The replicas from before any reassignment that is under way.
    pub fn settled_replicas(&self) -> &[NodeId] {
        self.reassignment.as_ref().map_or(&self.replicas, |moving| &moving.original)
    }

    pub(crate) fn set_isr(&mut self, isr: Vec<NodeId>) {
        let old = std::mem::replace(&mut self.isr, isr);
        if self.isr.len() >= self.min_isr {
            self.elr.clear();
            self.last_known_elr.clear();
        } else {
            self.elr.extend(old);
            self.elr.retain(|node| !self.isr.contains(node));
            self.last_known_elr.retain(|node| !self.isr.contains(node));
        }
        self.leader = self.leader.filter(|leader| self.isr.contains(leader));
    }

    pub(crate) fn drop_from_isr(&mut self, node: NodeId) {
        self.set_isr(self.isr.iter().copied().filter(|&member| member != node).collect());
    }

    /// Stops trusting the log of `node`, which may have lost records.
    pub(crate) fn distrust(&mut self, node: NodeId) {
        self.drop_from_isr(node);
        if self.elr.contains(&node) {
            self.elr.retain(|&member| member != node);
            self.last_known_elr.push(node);
        }
    }

    /// Makes `node` the leader. Unless it was electable, its log becomes the truth and no other is electable.
    pub(crate) fn crown(&mut self, node: NodeId) {
        if !self.is_electable(node) {
            self.isr.clear();
            self.elr.clear();
            // Its rivals stay candidates until the ISR has grown, in case it fails before then.
            if !self.last_known_elr.contains(&node) {
                self.last_known_elr.clear();
            }
        }
        if !self.isr.contains(&node) {
            self.set_isr(self.isr.iter().copied().chain([node]).collect());
        }
        self.leader = Some(node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_losers_of_a_comparison_of_logs_stay_candidates_until_the_isr_has_grown() {
        let [one, two, three] = [1, 2, 3].map(NodeId);
        let mut state = PartitionState {
            replicas: vec![one, two, three],
            reassignment: None,
            leader: None,
            leader_epoch: LeaderEpoch(4),
            partition_epoch: 9,
            isr: Vec::new(),
            min_isr: 2,
            elr: Vec::new(),
            last_known_elr: vec![two, three],
        };
        state.crown(three);
        let mut grown = state.clone();
        grown.set_isr(vec![three, one]);
        assert_eq!(grown.last_known_elr, []);

        state.distrust(three);
        assert_eq!(state.last_known_elr, [two, three]);
    }
}
