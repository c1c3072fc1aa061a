//! Removing offsets and groups: on request, when they expire, and when their topic is deleted.
//!
//! A group's offsets are tombstoned before the group, so any prefix of the records leaves a state that makes sense.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use skidway_protocol::ErrorCode;

use super::offsets::Key;
use super::record::{Change, CommittedOffset, Record};
use super::shard::{Group, GroupShard, Membership, Step, Sweep};

/// A sweep holds the shard's lock, so it lets requests in after looking at this many offsets and groups.
const SWEEP_WORK_PER_STEP: usize = 10_000;

impl Membership {
    /// The topics that members read, or `None` if their protocol does not say.
    fn subscribed_topics(&self, step: &Step<'_>) -> Option<BTreeSet<Arc<str>>> {
        match self {
            _ if self.is_empty() => Some(BTreeSet::new()),
            Self::Classic(group) => group.subscribed_topics(),
            Self::Consumer(group) => Some(group.subscribed_topics(step.image)),
        }
    }

    /// When the last member left, if that is known.
    fn emptied_ms(&self) -> Option<i64> {
        match self {
            Self::Classic(group) => group.emptied_ms(),
            Self::Consumer(group) => group.emptied_ms(),
        }
    }

    pub(super) fn log_tombstones(&self, step: &mut Step<'_>, id: &Arc<str>) {
        match self {
            Self::Classic(_) => step.log(Record { group: id.clone(), change: Change::Classic(None) }),
            Self::Consumer(group) => group.log_tombstones(step),
        }
    }
}

fn log_offset_tombstone(step: &mut Step<'_>, group: &Arc<str>, (topic, index): &Key) {
    step.log(Record {
        group: group.clone(),
        change: Change::Offset { topic: topic.clone(), index: *index, value: None },
    });
}

impl GroupShard {
    pub fn delete_group(&self, step: &mut Step<'_>, id: &str) -> Result<(), ErrorCode> {
        let (id, group) = self.groups.get_key_value(id).ok_or(ErrorCode::GroupIdNotFound)?;
        if !group.membership.is_empty() {
            return Err(ErrorCode::NonEmptyGroup);
        }
        for key in group.offsets.keys() {
            log_offset_tombstone(step, id, key);
        }
        group.membership.log_tombstones(step, id);
        Ok(())
    }

    pub fn delete_offsets(
        &self,
        step: &mut Step<'_>,
        id: &str,
        partitions: &[(&str, i32)],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        super::shard::check_group_id(id)?;
        let (id, group) = self.groups.get_key_value(id).ok_or(ErrorCode::GroupIdNotFound)?;
        let subscribed = group.membership.subscribed_topics(step).ok_or(ErrorCode::NonEmptyGroup)?;
        let mut remaining = group.offsets.keys();
        let delete_one = |&(topic, index): &(&str, i32)| {
            let known = step.image.topic(topic).filter(|known| known.partition(index).is_some());
            let key = (known.ok_or(ErrorCode::UnknownTopicOrPartition)?.name.clone(), index);
            if subscribed.contains(topic) {
                return Err(ErrorCode::GroupSubscribedToTopic);
            }
            if remaining.remove(&key) {
                log_offset_tombstone(step, id, &key);
            }
            Ok(())
        };
        Ok(partitions.iter().map(delete_one).collect())
    }

    pub(super) fn continue_sweep(&mut self, step: &mut Step<'_>) {
        let from = self.sweep.resume_at.take().map_or(Bound::Unbounded, Bound::Included);
        let mut work = 0;
        for (id, group) in self.groups.range((from, Bound::Unbounded)) {
            if work >= SWEEP_WORK_PER_STEP {
                self.sweep.resume_at = Some(id.clone());
                return;
            }
            work += 1 + self.sweep_group(step, id, group);
        }
        self.sweep = Sweep { due_ms: step.now.after(self.limits.retention_check_interval_ms), resume_at: None };
    }

    /// Returns how many offsets it looked at.
    fn sweep_group(&self, step: &mut Step<'_>, id: &Arc<str>, group: &Group) -> usize {
        let (image, now_ms) = (step.image, step.now.wall_ms);
        let subscribed = group.membership.subscribed_topics(step);
        // An offset is kept while a member reads its topic, and for the retention period after that (KIP-211).
        let has_expired = |topic: &str, committed: &CommittedOffset| {
            let used_ms = committed.committed_ms.max(group.membership.emptied_ms().unwrap_or(i64::MIN));
            let expires_ms = committed.expires_ms.unwrap_or(used_ms.saturating_add(self.limits.offsets_retention_ms));
            expires_ms <= now_ms && subscribed.as_ref().is_some_and(|topics| !topics.contains(topic))
        };
        let keys = group.offsets.keys();
        let mut kept = 0;
        for &key in &keys {
            let is_orphan = group.offsets.all_of(key).all(|offset| !offset.is_current(&key.0, image));
            let has_expired = group.offsets.get(key).is_some_and(|committed| has_expired(&key.0, committed));
            if is_orphan || (has_expired && !group.offsets.is_pending(key)) {
                log_offset_tombstone(step, id, key);
            } else {
                kept += 1;
            }
        }
        // A deletion may start a sweep at any moment, and should not take a group that has only just emptied.
        let settled_ms = now_ms.saturating_sub(self.limits.retention_check_interval_ms);
        let is_recent = group.membership.emptied_ms().is_some_and(|emptied_ms| emptied_ms > settled_ms);
        let is_awaited = matches!(&group.membership, Membership::Classic(classic) if classic.awaits_members());
        if kept == 0 && group.membership.is_empty() && !is_recent && !is_awaited {
            group.membership.log_tombstones(step, id);
        }
        keys.len()
    }
}
