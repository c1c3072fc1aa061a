//! A broker's life as the controller sees it: joined, registered, live, fenced, stopping, removed.

use std::sync::Arc;

use skidway_protocol::{ErrorCode, NodeId, PartitionId};
use skidway_storage::rules::Rule;

use super::{Draft, Refusal};
use crate::metadata::{Availability, BrokerEpoch, Member, Profile, RaftId, Record, Registration};

impl Draft<'_> {
    /// Admits a node with an empty disk to the Raft group, in place of the member that it names. A request from
    /// before the disk was lost once more names an older one, and so cannot oust its successor.
    pub(super) fn join(&mut self, node: NodeId, member: Member, replaces: Option<RaftId>) -> Result<(), Refusal> {
        if self.image.members.get(&node).is_some_and(|known| known.raft_id == member.raft_id) {
            return Ok(());
        }
        if self.image.retired.contains(&member.raft_id) {
            return Err(removed(node));
        }
        if self.image.members.get(&node).map(|known| known.raft_id) != replaces {
            return Err(Refusal::new(ErrorCode::InvalidUpdateVersion, "the node's membership has changed meanwhile"));
        }
        if self.image.brokers.contains_key(&node) && !self.silent.contains(&node) {
            let message = format!("another running node has the id {node}: give each node its own --node-id");
            return Err(Refusal::new(ErrorCode::DuplicateBrokerRegistration, message));
        }
        self.record(Record::Member { node, member, voter: false });
        if self.image.brokers.contains_key(&node) {
            self.set_availability(node, Availability::Stopping);
            self.update_all_partitions(|state| state.distrust(node));
        }
        Ok(())
    }

    /// Starts a new broker epoch. `clean_epoch` is the epoch in which the node last stopped with everything on disk.
    pub(super) fn register(
        &mut self,
        node: NodeId,
        member: Member,
        wants_vote: bool,
        profile: Profile,
        clean_epoch: Option<BrokerEpoch>,
    ) -> Result<(), Refusal> {
        if self.image.retired.contains(&member.raft_id) {
            return Err(removed(node));
        }
        let Some(known) = self.image.members.get(&node).filter(|known| known.raft_id == member.raft_id) else {
            return Err(Refusal::new(ErrorCode::BrokerIdNotRegistered, format!("node {node} has not joined")));
        };
        if *known != member || (wants_vote && !self.image.voters.contains(&node)) {
            self.record(Record::Member { node, member, voter: wants_vote });
        }
        let old = self.image.brokers.get(&node);
        if old.is_some_and(|old| old.profile.incarnation == profile.incarnation) {
            return Ok(());
        }
        let same_disk = old.is_none_or(|old| old.profile.directory == profile.directory);
        let clean = old.is_none_or(|old| same_disk && Some(old.epoch) == clean_epoch);
        let epoch = BrokerEpoch(self.image.last_serial + 1);
        self.record(Record::Broker(
            node,
            Arc::new(Registration { epoch, availability: Availability::Fenced, profile }),
        ));
        // A sole replica has no rival to be compared with, so it stays eligible whatever it lost.
        self.update_all_partitions(|state| {
            match clean || state.replicas == [node] || !Rule::DistrustUncleanReplicas.holds() {
                true => state.drop_from_isr(node),
                false => state.distrust(node),
            }
        });
        self.place_jobs();
        Ok(())
    }

    pub(super) fn unfence(&mut self, node: NodeId, epoch: BrokerEpoch) -> Result<(), Refusal> {
        if self.registration(node, epoch)?.availability != Availability::Fenced {
            return Ok(());
        }
        if self.silent.contains(&node) {
            return Err(Refusal::new(
                ErrorCode::BrokerNotAvailable,
                "the controller hears no heartbeats from this node",
            ));
        }
        self.set_availability(node, Availability::Live);
        self.widen_internal_topics();
        Ok(())
    }

    pub(super) fn stop(&mut self, node: NodeId, epoch: BrokerEpoch) -> Result<(), Refusal> {
        self.registration(node, epoch)?;
        self.set_availability(node, Availability::Stopping);
        Ok(())
    }

    pub fn fence_silent_brokers(&mut self) {
        let silent: Vec<_> = self.silent.iter().copied().filter(|&node| self.image.is_live(node)).collect();
        // All are fenced before any election, so that none of them wins one.
        for &node in &silent {
            tracing::warn!(%node, "fencing a broker whose heartbeats stopped");
            self.record_availability(node, Availability::Fenced);
        }
        for node in silent {
            self.update_all_partitions(|state| state.drop_from_isr(node));
        }
        self.place_jobs();
    }

    pub(super) fn unregister(&mut self, node: NodeId) -> Result<(), Refusal> {
        if !self.image.members.contains_key(&node) {
            return match self.image.retired.iter().any(|id| id.node() == node) {
                true => Ok(()),
                false => Err(Refusal::new(ErrorCode::BrokerIdNotRegistered, format!("there is no node {node}"))),
            };
        }
        let held = self.image.partitions().filter(|(_, state)| state.replicas.contains(&node)).count();
        if held > 0 {
            let message = format!("node {node} still holds {held} replicas: `skidway cluster decommission` moves them");
            return Err(Refusal::new(ErrorCode::InvalidRequest, message));
        }
        if self.image.voters.iter().all(|&voter| voter == node) {
            return Err(Refusal::new(ErrorCode::InvalidRequest, format!("node {node} is the last voter")));
        }
        self.record(Record::NodeRemoved(node));
        self.place_jobs();
        Ok(())
    }

    /// The node cannot use its logs of these partitions.
    pub(super) fn report_offline(
        &mut self,
        node: NodeId,
        epoch: BrokerEpoch,
        partitions: &[PartitionId],
    ) -> Result<(), Refusal> {
        self.registration(node, epoch)?;
        for &id in partitions {
            if self.image.partition(id).is_some() {
                // In a new epoch the leader forgets how far the node had got.
                self.update_partition(id, |state| {
                    state.distrust(node);
                    state.leader_epoch.0 += 1;
                });
            }
        }
        Ok(())
    }

    fn registration(&self, node: NodeId, epoch: BrokerEpoch) -> Result<&Registration, Refusal> {
        match self.image.brokers.get(&node) {
            Some(registration) if registration.epoch == epoch => Ok(registration),
            _ => Err(ErrorCode::StaleBrokerEpoch.into()),
        }
    }

    fn set_availability(&mut self, node: NodeId, availability: Availability) {
        self.record_availability(node, availability);
        self.update_all_partitions(|state| {
            if availability != Availability::Live {
                state.drop_from_isr(node);
            }
        });
        self.place_jobs();
    }

    fn record_availability(&mut self, node: NodeId, availability: Availability) {
        let old = &self.image.brokers[&node];
        if old.availability != availability {
            self.record(Record::Broker(node, Arc::new(Registration { availability, ..Registration::clone(old) })));
        }
    }
}

pub(crate) fn removed(node: NodeId) -> Refusal {
    let message = format!(
        "node {node} was removed from the cluster or replaced by another with its id; \
         to add it again, start it with an empty data directory"
    );
    Refusal::new(ErrorCode::VoterNotFound, message)
}
