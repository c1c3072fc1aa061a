//! The controller's working copy of the image, and the one way in which a partition's state changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use skidway_config::{NodeSettings, TopicSettings};
use skidway_protocol::{ErrorCode, LeaderEpoch, NodeId, PartitionId};

use super::Refusal;
use crate::metadata::{Configs, Image, PartitionState, Record};
use crate::settings::with_dynamic;

pub(crate) struct Draft<'a> {
    pub image: Image,
    pub records: Vec<Record>,
    /// The controller node's settings as it was started.
    pub(super) fixed: &'a NodeSettings,
    /// The same, under the cluster-wide settings that were changed since.
    pub(super) settings: NodeSettings,
    /// Nodes whose heartbeats have stopped.
    pub(super) silent: BTreeSet<NodeId>,
    pub(super) random: fastrand::Rng,
}

impl<'a> Draft<'a> {
    pub fn new(image: Image, fixed: &'a NodeSettings, silent: BTreeSet<NodeId>, seed: u64) -> Self {
        let settings = with_dynamic(fixed, &image, None);
        Self { image, records: Vec::new(), fixed, settings, silent, random: fastrand::Rng::with_seed(seed) }
    }

    pub(super) fn record(&mut self, record: Record) {
        self.records.push(record.clone());
        self.image.replay(record);
    }

    /// What a node does first on becoming the controller.
    pub fn take_office(&mut self, cluster: uuid::Uuid) {
        if self.image.cluster.is_none() {
            self.record(Record::Founded { cluster });
        }
        // This node may have been started with another default for `min.insync.replicas` than the last controller.
        self.update_all_partitions(|_| ());
    }

    pub(super) fn partition(&self, id: PartitionId) -> Result<Arc<PartitionState>, Refusal> {
        let state = self.image.partition(id).cloned();
        state.ok_or_else(|| Refusal::new(ErrorCode::UnknownTopicOrPartition, "the partition does not exist"))
    }

    /// The topic's `min.insync.replicas`, if it or the cluster sets one.
    pub(super) fn configured_min_isr(&self, configs: &Configs) -> Option<usize> {
        let settings = TopicSettings::resolve(&self.settings, configs).ok()?;
        settings.min_insync_replicas.map(|count| count as usize)
    }

    pub(super) fn update_partition(&mut self, id: PartitionId, change: impl FnOnce(&mut PartitionState)) {
        let configured = self.configured_min_isr(&self.image.topics[&id.topic].configs);
        self.update_with(id, configured, change);
    }

    pub(super) fn update_all_partitions(&mut self, mut change: impl FnMut(&mut PartitionState)) {
        for topic in self.image.topics.clone().into_values() {
            let configured = self.configured_min_isr(&topic.configs);
            topic.states().for_each(|(id, _)| self.update_with(id, configured, &mut change));
        }
    }

    /// Applies `change` and all that follows from it, and records the result unless nothing changed.
    fn update_with(&mut self, id: PartitionId, configured: Option<usize>, change: impl FnOnce(&mut PartitionState)) {
        let old = self.image.partition(id).expect("callers look the partition up first").clone();
        let mut new = PartitionState::clone(&old);
        change(&mut new);
        new.finish_reassignment(configured);
        new.min_isr = min_isr(configured, new.settled_replicas().len());
        new.set_isr(new.isr.clone());
        if new.leader.is_none() {
            let live = |node: &NodeId| self.image.is_live(*node);
            let first_of = |set: &[NodeId]| new.replicas.iter().copied().filter(live).find(|node| set.contains(node));
            if let Some(leader) = first_of(&new.isr).or_else(|| first_of(&new.elr)) {
                new.crown(leader);
            }
        }
        if new == *old {
            return;
        }
        // A new epoch also makes the leader forget the progress of a replica that may come back empty.
        let lost_a_replica = old.replicas.iter().any(|node| !new.replicas.contains(node));
        if new.leader != old.leader || lost_a_replica {
            new.leader_epoch = LeaderEpoch(old.leader_epoch.0 + 1);
        }
        new.partition_epoch = old.partition_epoch + 1;
        self.record(Record::Partition(id, Arc::new(new)));
    }
}

/// As in Kafka, a setting above the replication factor counts as the replication factor.
pub(super) fn min_isr(configured: Option<usize>, replicas: usize) -> usize {
    configured.unwrap_or(if replicas >= 3 { 2 } else { 1 }).clamp(1, replicas.max(1))
}
