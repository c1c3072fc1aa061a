//! Moving a partition to other replicas: grow, catch up, then shrink, and never below `min.insync.replicas`.

use skidway_protocol::{ErrorCode, NodeId, PartitionId};

use super::draft::min_isr;
use super::placement::Placer;
use super::{Draft, Refusal};
use crate::metadata::{PartitionState, Reassignment, is_internal};

impl Draft<'_> {
    /// Starts, replaces or, with no target, cancels a reassignment.
    pub(super) fn reassign(
        &mut self,
        id: PartitionId,
        target: Option<Vec<NodeId>>,
        may_resize: bool,
    ) -> Result<(), Refusal> {
        let state = self.partition(id)?;
        let original = state.settled_replicas().to_vec();
        let target = match target {
            Some(target) => {
                self.check_replicas(&target)?;
                target
            }
            None if state.reassignment.is_some() => original.clone(),
            None => return Err(Refusal::new(ErrorCode::NoReassignmentInProgress, "the partition is not being moved")),
        };
        if !may_resize && target.len() != original.len() {
            let message = format!("the replication factor would change from {} to {}", original.len(), target.len());
            return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
        }
        self.update_partition(id, |state| state.start_reassignment(target));
        Ok(())
    }

    /// Gives the internal topics more replicas when the cluster has grown.
    pub(super) fn widen_internal_topics(&mut self) {
        let mut placer = None;
        for topic in self.image.topics.clone().into_values().filter(|topic| is_internal(&topic.name)) {
            let wanted = self.default_replication_factor(&topic.name);
            for (id, state) in topic.states() {
                let mut target = state.reassignment.as_ref().map_or(&state.replicas, |moving| &moving.target).clone();
                let before = target.len();
                if before < wanted {
                    let placer = placer.get_or_insert_with(|| Placer::new(&self.image, &mut self.random).live_only());
                    placer.extend(&mut target, wanted);
                }
                if target.len() > before {
                    self.update_partition(id, |state| state.start_reassignment(target));
                }
            }
        }
    }
}

impl PartitionState {
    /// Replicas that an earlier target added stay until this one is reached: they may be the only ones in sync.
    fn start_reassignment(&mut self, target: Vec<NodeId>) {
        let original = self.settled_replicas().to_vec();
        let others = self.replicas.iter().filter(|node| !target.contains(node));
        self.replicas = target.iter().chain(others).copied().collect();
        self.reassignment = Some(Reassignment { original, target });
    }

    pub(super) fn finish_reassignment(&mut self, configured_min_isr: Option<usize>) {
        let Some(moving) = &self.reassignment else { return };
        let target = moving.target.clone();
        let staying: Vec<_> = self.isr.iter().copied().filter(|node| target.contains(node)).collect();
        let only_reordered = target.len() == self.replicas.len() && moving.adding().next().is_none();
        let caught_up = moving.adding().all(|node| self.isr.contains(&node));
        if !only_reordered && (!caught_up || staying.len() < min_isr(configured_min_isr, target.len())) {
            return;
        }
        self.set_isr(staying);
        self.elr.retain(|node| target.contains(node));
        self.last_known_elr.retain(|node| target.contains(node));
        self.replicas = target;
        self.reassignment = None;
    }
}
