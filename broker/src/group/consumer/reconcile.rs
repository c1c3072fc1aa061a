//! Moving one member a step towards its target: first give up, then reach the epoch, then receive.

use std::collections::BTreeSet;

use skidway_protocol::PartitionId;

use super::ConsumerGroup;
use super::record::{Holdings, Progress, Standing};
use crate::metadata::Image;

impl ConsumerGroup {
    /// The member's next progress, if it can make any. `owned` is what it says it holds; saying nothing means that
    /// nothing has changed.
    pub(super) fn reconcile(&self, id: &str, owned: Option<&BTreeSet<PartitionId>>) -> Option<Progress> {
        let current = &self.members[id].progress;
        let still_owns_any = |holdings: &Holdings| {
            !holdings.is_empty() && owned.is_none_or(|owned| holdings.keys().any(|partition| owned.contains(partition)))
        };
        let is_there = current.standing == Standing::Stable && current.epoch == self.target_epoch;
        if is_there || still_owns_any(&current.revoking) {
            return None;
        }
        let target = self.target_of(id);
        let (mut assigned, revoking): (Holdings, Holdings) =
            current.assigned.iter().partition(|(partition, _)| target.contains(partition));
        if still_owns_any(&revoking) {
            return Some(Progress { standing: Standing::Revoking, assigned, revoking, ..*current });
        }
        for partition in target.iter().filter(|partition| self.is_free_for(id, partition)) {
            assigned.entry(*partition).or_insert(self.target_epoch);
        }
        let next = Progress {
            epoch: self.target_epoch,
            // Kept while the epoch stands, so that a member that missed the reply that raised it is still known.
            previous_epoch: if current.epoch == self.target_epoch { current.previous_epoch } else { current.epoch },
            standing: if assigned.len() == target.len() { Standing::Stable } else { Standing::Waiting },
            assigned,
            revoking: Holdings::new(),
        };
        (next != *current).then_some(next)
    }

    /// A member that is still giving up partitions is told at once to give up the topics that it no longer reads.
    pub(super) fn revoke_unsubscribed(&self, image: &Image, id: &str) -> Option<Progress> {
        let current = Some(&self.members[id].progress).filter(|progress| progress.standing == Standing::Revoking)?;
        let (_, topics) = self.members.keys().zip(self.resolve_topics(image)).find(|(member, _)| ***member == *id)?;
        let (assigned, mut revoking): (Holdings, Holdings) =
            current.assigned.iter().partition(|(partition, _)| topics.contains(&partition.topic));
        revoking.extend(&current.revoking);
        (assigned != current.assigned).then_some(Progress { assigned, revoking, ..*current })
    }

    pub(super) fn is_free_for(&self, id: &str, partition: &PartitionId) -> bool {
        self.owners.get(partition).is_none_or(|owner| **owner == *id)
    }
}
