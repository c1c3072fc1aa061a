//! Changes of a partition's ISR and leader that someone asks for.

use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId};
use skidway_storage::Log;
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

impl LogEnd {
    pub fn of(log: &Log) -> Self {
        let offset = log.end_offset();
        // A log that retention has emptied still shows how far it got.
        let epoch = log.epoch_at(offset - 1).or(log.latest_epoch()).unwrap_or(LeaderEpoch::NONE);
        Self { epoch: (offset > Offset::ZERO).then_some(epoch), offset }
    }

    /// A log with a later epoch may have forked before records that were committed since. One that ends in the same
    /// epoch cannot have.
    fn covers(self, other: Self) -> bool {
        self.epoch == other.epoch && self.offset >= other.offset
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Extent {
    Whole(LogEnd),
    /// The replica cannot lead. It reached this far, if that is known.
    Offline(Option<LogEnd>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogReport {
    pub node: NodeId,
    pub broker_epoch: BrokerEpoch,
    pub extent: Extent,
}

impl LogReport {
    fn whole(&self) -> Option<LogEnd> {
        if let Extent::Whole(end) = self.extent { Some(end) } else { None }
    }

    fn reach(&self) -> Option<LogEnd> {
        match self.extent {
            Extent::Whole(end) => Some(end),
            Extent::Offline(reach) => reach,
        }
    }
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
    logs.filter_map(|log| Some((log.whole()?, log.node))).max()
}

/// The best log among the replicas that were last known to be whole, once all of those have answered.
fn longest_trusted_log(state: &PartitionState, logs: &[&LogReport]) -> Option<(LogEnd, NodeId)> {
    let answered = |nodes: &[NodeId]| nodes.iter().all(|node| logs.iter().any(|log| log.node == *node));
    if !state.needs_recovery() || !answered(&state.last_known_elr) {
        return None;
    }
    let covering = |end| longest(logs.iter().copied().filter(|log| log.whole().is_some_and(|own| own.covers(end))));
    let trusted = || logs.iter().copied().filter(|log| state.last_known_elr.contains(&log.node));
    let reaches: Option<Vec<_>> = trusted().map(LogReport::reach).collect();
    match reaches.and_then(|reaches| reaches.into_iter().max()) {
        // The trusted replicas may have lost their disks, so any other could hold more.
        Some(best) if best.epoch.is_none() => longest(logs.iter().copied()).filter(|_| answered(&state.replicas)),
        // Any replica may stand in for a damaged one, if it has all that the damaged one had. Failing that, a trusted
        // log will do, unless it is empty: it may be a lost one, and the damaged log the only copy.
        best => best.and_then(covering).or_else(|| {
            let (end, _) = longest(trusted()).filter(|(end, _)| end.epoch.is_some())?;
            covering(end)
        }),
    }
}
