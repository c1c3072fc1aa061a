//! A decision in several steps, each of which must see those before it.
//!
//! The steps replay their changes on a copy of the group, so the group itself is untouched if the decision is refused or
//! cannot be written. The copy is made only when a member, a subscription or a topic has changed.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_protocol::{ErrorCode, PartitionId};

use super::ConsumerGroup;
use super::assignor::{Assignor, Candidate};
use super::record::{Change, GroupEpoch, Progress, Standing, Subscription};
use crate::coordinator::machine::Now;
use crate::group::classic::StoredGroup;
use crate::group::record::{self, Record};
use crate::group::shard::{Limits, Step};
use crate::metadata::Image;

pub(in crate::group) struct Draft<'a> {
    pub(super) group: Cow<'a, ConsumerGroup>,
    pub(super) limits: &'a Limits,
    pub(super) now: Now,
    changes: Vec<Change>,
    /// The classic group that replaces this one.
    successor: Option<StoredGroup>,
}

pub(super) fn log(step: &mut Step<'_>, group: &Arc<str>, change: Change) {
    step.log(Record { group: group.clone(), change: record::Change::Consumer(change) });
}

impl<'a> Draft<'a> {
    pub fn new(group: &'a ConsumerGroup, limits: &'a Limits, now: Now) -> Self {
        Self { group: Cow::Borrowed(group), limits, now, changes: Vec::new(), successor: None }
    }

    pub fn log_into(self, step: &mut Step<'_>) {
        let id = &self.group.id;
        self.changes.into_iter().for_each(|change| log(step, id, change));
        if let Some(classic) = self.successor {
            self.group.log_tombstones(step);
            step.log(Record { group: id.clone(), change: record::Change::Classic(Some(classic)) });
        }
    }

    pub(super) fn apply(&mut self, change: Change) {
        self.group.to_mut().replay(change.clone(), self.limits, self.now);
        self.changes.push(change);
    }

    pub(super) fn check_room_for(&self, id: &str) -> Result<(), ErrorCode> {
        if self.group.members.len() >= self.limits.consumer_max_size && !self.group.members.contains_key(id) {
            return Err(ErrorCode::GroupMaxSizeReached);
        }
        Ok(())
    }

    /// A static member has restarted, and takes over what it had under its old id. It is revoking nothing any more.
    pub(super) fn take_over(&mut self, old_id: &Arc<str>, id: &Arc<str>) {
        let old = self.group.members[old_id].clone();
        let target = self.group.target_of(old_id).clone();
        // Its commits carry the epoch that it is about to be given, and those of its earlier self the old member id.
        let assigned = old.progress.assigned.into_keys().map(|partition| (partition, 0)).collect();
        Change::removal_of(old_id).into_iter().for_each(|change| self.apply(change));
        self.apply(Change::Member(id.clone(), Some(old.subscription)));
        self.apply(Change::Target(id.clone(), Some(target)));
        self.apply(Change::Progress(
            id.clone(),
            Some(Progress { standing: Standing::Waiting, assigned, ..Progress::default() }),
        ));
    }

    /// Records what a member asks for, brings the target up to date, and moves the member towards it.
    pub(super) fn advance(
        &mut self,
        image: &Image,
        id: &Arc<str>,
        subscription: Option<Subscription>,
        owned: Option<&BTreeSet<PartitionId>>,
    ) -> Progress {
        let mut needs_new_target = false;
        if let Some(new) = subscription {
            let old = self.group.members.get(id).map(|member| &member.subscription);
            needs_new_target = old.is_none_or(|old| {
                (&old.topics, &old.regex, &old.grantee, &old.assignor)
                    != (&new.topics, &new.regex, &new.grantee, &new.assignor)
            });
            if old != Some(&new) {
                self.apply(Change::Member(id.clone(), Some(new)));
            }
        }
        if needs_new_target || self.group.current_topics_hash(image) != self.group.epoch.topics_hash {
            self.raise_epoch(image);
        }
        if self.group.epoch.number > self.group.target_epoch {
            self.assign(image);
        }
        let unsubscribed = || needs_new_target.then(|| self.group.revoke_unsubscribed(image, id)).flatten();
        match self.group.reconcile(id, owned).or_else(unsubscribed) {
            // The last step, so nothing needs to see it in a copy.
            Some(progress) => {
                self.changes.push(Change::Progress(id.clone(), Some(progress.clone())));
                progress
            }
            None => self.group.members[id].progress.clone(),
        }
    }

    /// Removes members. If only classic ones remain, the group becomes a classic group again.
    pub(super) fn expel(&mut self, image: &Image, ids: &[Arc<str>]) {
        if ids.is_empty() {
            return;
        }
        ids.iter().flat_map(Change::removal_of).for_each(|change| self.apply(change));
        self.successor = self.group.as_classic(image, self.now);
        if self.successor.is_none() {
            self.raise_epoch(image);
        }
    }

    fn raise_epoch(&mut self, image: &Image) {
        // In Kafka, epoch 1 is the empty assignment that a group starts with.
        let number = self.group.epoch.number.max(1).saturating_add(1);
        self.apply(Change::Epoch(Some(GroupEpoch { number, topics_hash: self.group.current_topics_hash(image) })));
    }

    fn assign(&mut self, image: &Image) {
        let group = &*self.group;
        let candidates: Vec<_> = (group.members.iter().zip(group.resolve_topics(image)))
            .map(|((id, member), topics)| Candidate {
                id,
                instance_id: member.subscription.instance_id.as_deref(),
                topics,
                current: group.target_of(id),
            })
            .collect();
        let targets = group.assignor().assign(&candidates, |topic| image.topics[&topic].partitions.len() as i32);
        let changed = group.members.keys().zip(targets).filter(|(id, target)| group.targets.get(*id) != Some(target));
        let changes: Vec<_> = changed.map(|(id, target)| Change::Target(id.clone(), Some(target))).collect();
        let epoch = Change::TargetEpoch(Some(group.epoch.number));
        changes.into_iter().chain([epoch]).for_each(|change| self.apply(change));
    }
}

impl ConsumerGroup {
    /// The one that most members ask for, or `uniform`.
    pub(super) fn assignor(&self) -> Assignor {
        let mut votes = BTreeMap::<Assignor, usize>::new();
        for wanted in self.members.values().filter_map(|member| Assignor::named(member.subscription.assignor.as_ref()?))
        {
            *votes.entry(wanted).or_default() += 1;
        }
        votes.into_iter().max_by_key(|(_, count)| *count).map_or(Assignor::Uniform, |(assignor, _)| assignor)
    }
}
