//! Changes of a partition's ISR and leader that someone asks for.

use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId};
use skidway_storage::rules::Rule;

use super::{Draft, Refusal};
use crate::metadata::{BrokerEpoch, PartitionState};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum IsrChange {
    /// The epoch is the one in which the follower was seen to catch up.
    Add(NodeId, BrokerEpoch),
    Remove(Vec<NodeId>),
}

/// How far a log reaches. The greater of two is the better candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LogEnd {
    /// Of the last record; none in an empty log.
    pub epoch: Option<LeaderEpoch>,
    pub offset: Offset,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogReport {
    pub node: NodeId,
    pub broker_epoch: BrokerEpoch,
    /// None if the log is damaged.
    pub end: Option<LogEnd>,
}

impl Draft<'_> {
    /// A request for the current partition epoch always ends that epoch, even when it is turned down. The leader
    /// therefore needs no reply: once it sees a newer state, no copy of its request can take effect any more.
    pub(super) fn alter_isr(
        &mut self,
        id: PartitionId,
        partition_epoch: u32,
        change: IsrChange,
    ) -> Result<(), Refusal> {
        let state = self.partition(id)?;
        if state.partition_epoch != partition_epoch {
            return Err(ErrorCode::InvalidUpdateVersion.into());
        }
        let mut isr = state.isr.clone();
        match change {
            IsrChange::Add(node, epoch) => {
                let eligible = match Rule::CheckBrokerEpoch.holds() {
                    true => self.image.is_live_at(node, epoch),
                    false => self.image.is_live(node),
                };
                isr.extend((eligible && state.replicas.contains(&node) && !isr.contains(&node)).then_some(node));
            }
            IsrChange::Remove(nodes) => isr.retain(|&node| !nodes.contains(&node) || Some(node) == state.leader),
        }
        self.update_partition(id, |state| {
            state.set_isr(isr);
            state.partition_epoch += 1;
        });
        Ok(())
    }

    pub(super) fn elect_preferred(&mut self, id: PartitionId) -> Result<(), Refusal> {
        let state = self.partition(id)?;
        let preferred = state.replicas[0];
        if state.leader == Some(preferred) {
            return Err(Refusal::new(ErrorCode::ElectionNotNeeded, "the preferred replica already leads"));
        }
        if !state.isr.contains(&preferred) {
            let message = format!("the preferred replica, on node {preferred}, is not in sync");
            return Err(Refusal::new(ErrorCode::PreferredLeaderNotAvailable, message));
        }
        self.update_partition(id, |state| state.crown(preferred));
        Ok(())
    }

    /// Gives every partition back to its preferred leader, where that replica is in sync.
    pub fn rebalance_leaders(&mut self) {
        self.update_all_partitions(|state| {
            if state.reassignment.is_none() && state.isr.contains(&state.replicas[0]) {
                state.crown(state.replicas[0]);
            }
        });
    }

    /// Elects a leader for a partition that has no electable replica, by comparing the replicas' logs.
    pub(super) fn recover(
        &mut self,
        id: PartitionId,
        partition_epoch: u32,
        logs: &[LogReport],
        unclean: bool,
    ) -> Result<(), Refusal> {
        let state = self.partition(id)?;
        if state.leader.is_some() {
            return Err(Refusal::new(ErrorCode::ElectionNotNeeded, "the partition has a leader"));
        }
        if state.partition_epoch != partition_epoch {
            return Err(Refusal::new(ErrorCode::InvalidUpdateVersion, "the partition changed meanwhile: try again"));
        }
        let current =
            |log: &&LogReport| state.replicas.contains(&log.node) && self.image.is_live_at(log.node, log.broker_epoch);
        let logs: Vec<_> = logs.iter().filter(current).collect();
        let clean = longest_trusted_log(&state, &logs);
        let Some((end, leader)) = clean.or_else(|| longest(logs.iter().copied()).filter(|_| unclean)) else {
            return Err(Refusal::new(ErrorCode::EligibleLeadersNotAvailable, "no replica that could lead is running"));
        };
        let topic = &self.image.topics[&id.topic].name;
        match clean {
            Some(_) => {
                tracing::info!(%topic, partition = id.index, %leader, end = %end.offset, "electing the longest log")
            }
            None => tracing::warn!(
                %topic, partition = id.index, %leader, end = %end.offset,
                "unclean election: records past this replica's end are lost"
            ),
        }
        self.update_partition(id, |state| state.crown(leader));
        Ok(())
    }
}

fn longest<'a>(logs: impl Iterator<Item = &'a LogReport>) -> Option<(LogEnd, NodeId)> {
    logs.filter_map(|log| Some((log.end?, log.node))).max()
}

/// The best log among the replicas that were last known to be whole, once all of those have answered.
fn longest_trusted_log(state: &PartitionState, logs: &[&LogReport]) -> Option<(LogEnd, NodeId)> {
    let answered = |nodes: &[NodeId]| nodes.iter().all(|node| logs.iter().any(|log| log.node == *node));
    if !state.needs_recovery() || !answered(&state.last_known_elr) {
        return None;
    }
    let (trusted, damaged): (Vec<&LogReport>, Vec<_>) =
        logs.iter().filter(|log| state.last_known_elr.contains(&log.node)).partition(|log| log.end.is_some());
    let (best, node) = longest(trusted.into_iter())?;
    if best.epoch.is_none() {
        // The trusted replicas may have lost their disks, so any other could hold more. A damaged one certainly does.
        return longest(logs.iter().copied()).filter(|_| answered(&state.replicas) && damaged.is_empty());
    }
    // An untrusted log with a later epoch may have forked before records that were committed since. One that ends in
    // the same epoch cannot have: it only adds to the best.
    let extends = |log: &&LogReport| log.end.is_some_and(|end| end.epoch == best.epoch && end.offset > best.offset);
    longest(logs.iter().copied().filter(extends)).or(Some((best, node)))
}
