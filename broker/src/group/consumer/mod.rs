//! Consumer groups (KIP-848): the coordinator assigns, and each member moves to its target at its own pace, through
//! heartbeats alone.
//!
//! A change of members, subscriptions or topics raises the group's epoch. The next heartbeat computes a target for that
//! epoch. A member reaches the epoch once it has given up what it must, and is given a partition only when nobody else
//! holds it, so no partition ever has two owners. Everything but deadlines is logged.

mod assignor;
mod classic_members;
mod draft;
mod heartbeat;
mod migration;
mod reconcile;
mod record;
mod topics;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_protocol::messages::TopicName;
use skidway_protocol::messages::consumer_group_describe_response as described;
use skidway_protocol::{ErrorCode, PartitionId};

pub(super) use draft::Draft;
pub(crate) use heartbeat::Refusal;
pub(super) use heartbeat::check_heartbeat;
pub(crate) use record::Change;
use record::{GroupEpoch, Progress, Standing, Subscription, by_topic};

use super::commits::CommitKind;
use super::shard::{Claim, Limits, Step};
use crate::coordinator::machine::{Now, text};
use crate::metadata::Image;

/// The epoch of a static member that has stopped and is expected back.
const AWAY_EPOCH: i32 = -2;

#[derive(Clone, Default)]
struct Member {
    subscription: Subscription,
    progress: Progress,
    session_ends_ms: u64,
    /// Set while the group waits for this member to give up partitions, or to join again.
    yield_by_ms: Option<u64>,
}

impl Member {
    fn is_classic(&self) -> bool {
        self.subscription.classic.is_some()
    }

    fn renew_session(&mut self, limits: &Limits, now: Now) {
        let own_ms = self.subscription.classic.as_ref().map(|classic| classic.session_timeout_ms);
        self.session_ends_ms = now.after(own_ms.unwrap_or(limits.consumer_session_timeout_ms));
    }

    fn start_yield_clock(&mut self, now: Now) {
        let is_yielding = self.progress.standing == Standing::Revoking;
        self.yield_by_ms = is_yielding.then(|| now.after(self.subscription.rebalance_timeout_ms));
    }

    fn deadline(&self) -> u64 {
        self.session_ends_ms.min(self.yield_by_ms.unwrap_or(u64::MAX))
    }
}

#[derive(Clone)]
pub(super) struct ConsumerGroup {
    id: Arc<str>,
    epoch: GroupEpoch,
    target_epoch: i32,
    members: BTreeMap<Arc<str>, Member>,
    targets: BTreeMap<Arc<str>, BTreeSet<PartitionId>>,
    /// The member that holds each instance id.
    instances: BTreeMap<Arc<str>, Arc<str>>,
    /// The member that holds each partition, or has yet to confirm that it gave it up.
    owners: BTreeMap<PartitionId, Arc<str>>,
    /// Of the subscribed topics as they are now. Forgotten when they or the subscriptions change.
    topics_hash: Cell<Option<i64>>,
    emptied_ms: Option<i64>,
}

impl ConsumerGroup {
    pub fn new(id: Arc<str>) -> Self {
        Self {
            id,
            epoch: GroupEpoch::default(),
            target_epoch: 0,
            members: BTreeMap::new(),
            targets: BTreeMap::new(),
            instances: BTreeMap::new(),
            owners: BTreeMap::new(),
            topics_hash: Cell::new(None),
            emptied_ms: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The log does not say when, so after a failover this is the time of loading. That only delays expiry.
    pub fn emptied_ms(&self) -> Option<i64> {
        self.emptied_ms.filter(|_| self.is_empty())
    }

    pub fn state(&self) -> &'static str {
        let is_settled = |member: &Member| {
            member.progress.standing == Standing::Stable && member.progress.epoch == self.target_epoch
        };
        match () {
            () if self.is_empty() => "Empty",
            () if self.epoch.number > self.target_epoch => "Assigning",
            () if self.members.values().all(is_settled) => "Stable",
            () => "Reconciling",
        }
    }

    /// Returns the deadline of the member that changed.
    pub fn replay(&mut self, change: Change, limits: &Limits, now: Now) -> Option<u64> {
        match change {
            Change::Epoch(epoch) => self.epoch = epoch.unwrap_or_default(),
            Change::TargetEpoch(epoch) => self.target_epoch = epoch.unwrap_or_default(),
            Change::Target(id, Some(target)) => drop(self.targets.insert(id, target)),
            Change::Target(id, None) => drop(self.targets.remove(&id)),
            Change::Member(id, None) => {
                self.set_progress(&id, Progress::default());
                self.set_subscription(&id, Subscription::default());
                self.members.remove(&id);
                self.emptied_ms = Some(now.wall_ms);
            }
            Change::Member(id, Some(subscription)) => {
                let member = self.set_subscription(&id, subscription);
                member.renew_session(limits, now);
                return Some(member.deadline());
            }
            Change::Progress(id, None) if !self.members.contains_key(&id) => {}
            Change::Progress(id, progress) => {
                let member = self.set_progress(&id, progress.unwrap_or_default());
                member.start_yield_clock(now);
                return Some(member.deadline());
            }
        }
        None
    }

    fn set_subscription(&mut self, id: &Arc<str>, subscription: Subscription) -> &mut Member {
        self.topics_hash.set(None);
        let member = self.members.entry(id.clone()).or_default();
        if let Some(instance) = &member.subscription.instance_id
            && self.instances.get(instance) == Some(id)
        {
            self.instances.remove(instance);
        }
        self.instances.extend(subscription.instance_id.clone().map(|instance| (instance, id.clone())));
        member.subscription = subscription;
        member
    }

    fn set_progress(&mut self, id: &Arc<str>, progress: Progress) -> &mut Member {
        let member = self.members.entry(id.clone()).or_default();
        // In a compacted log the next owner's record may come before this member's.
        for partition in member.progress.held() {
            if self.owners.get(&partition) == Some(id) {
                self.owners.remove(&partition);
            }
        }
        self.owners.extend(progress.held().map(|partition| (partition, id.clone())));
        member.progress = progress;
        member
    }

    pub fn restart_sessions(&mut self, limits: &Limits, now: Now) {
        for member in self.members.values_mut() {
            member.renew_session(limits, now);
            member.start_yield_clock(now);
        }
    }

    pub fn next_deadline(&self) -> Option<u64> {
        self.members.values().map(Member::deadline).min()
    }

    pub fn handle_deadline(&mut self, step: &mut Step<'_>, limits: &Limits) {
        let overdue = self.members.iter().filter(|(_, member)| member.deadline() <= step.now.monotonic_ms);
        let overdue: Vec<_> = overdue.map(|(id, _)| id.clone()).collect();
        for id in &overdue {
            tracing::info!(group = ?self.id, member = ?id, "removing a group member that has fallen silent or behind");
        }
        let mut draft = Draft::new(self, limits, step.now);
        draft.expel(step.image, &overdue);
        draft.log_into(step);
    }

    pub fn log_tombstones(&self, step: &mut Step<'_>) {
        self.tombstones().for_each(|change| draft::log(step, &self.id, change));
    }

    fn tombstones(&self) -> impl Iterator<Item = Change> {
        self.members.keys().flat_map(Change::removal_of).chain([Change::TargetEpoch(None), Change::Epoch(None)])
    }

    /// The member that a request names, unless another has taken over its instance id.
    fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<(&Arc<str>, &Member), ErrorCode> {
        if let Some(instance) = instance_id
            && **self.instances.get(instance).ok_or(ErrorCode::UnknownMemberId)? != *id
        {
            return Err(ErrorCode::FencedInstanceId);
        }
        self.members.get_key_value(id).ok_or(ErrorCode::UnknownMemberId)
    }

    /// An epoch may rise while a commit is on its way, so an older one is good for the partitions that the member has
    /// held ever since (KIP-1251).
    pub fn check_commit(
        &self,
        claim: Claim<'_>,
        kind: CommitKind,
        mut partitions: impl Iterator<Item = PartitionId>,
    ) -> Result<(), ErrorCode> {
        let is_transactional = kind == CommitKind::Transactional;
        if (self.is_empty() && claim.generation < 0) || (is_transactional && claim.is_outsider()) {
            return Ok(());
        }
        let (_, member) = self.identify(claim.member_id, None)?;
        if matches!(kind, CommitKind::Plain { .. }) && !member.is_classic() {
            return Err(ErrorCode::UnsupportedVersion);
        }
        let progress = &member.progress;
        let has_held = |partition| progress.held_since(partition).is_some_and(|since| since <= claim.generation);
        if claim.generation == progress.epoch || (claim.generation < progress.epoch && partitions.all(has_held)) {
            Ok(())
        } else if is_transactional || member.is_classic() {
            Err(ErrorCode::IllegalGeneration)
        } else {
            Err(ErrorCode::StaleMemberEpoch)
        }
    }

    pub fn check_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        if member_id.is_none_or(str::is_empty) && epoch < 0 {
            return Ok(());
        }
        match self.identify(member_id.unwrap_or_default(), None)?.1 {
            member if member.progress.epoch == epoch => Ok(()),
            member if member.is_classic() => Err(ErrorCode::IllegalGeneration),
            _ => Err(ErrorCode::StaleMemberEpoch),
        }
    }

    pub fn describe(&self, image: &Image) -> described::DescribedGroup {
        let assignment = |partitions: Vec<PartitionId>| {
            let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
                let topic = described::TopicPartitions::default().with_topic_id(id.0).with_partitions(indexes);
                Some(topic.with_topic_name(TopicName(text(&image.topics.get(&id)?.name))))
            });
            described::Assignment::default().with_topic_partitions(topics.collect())
        };
        let members = self.members.iter().map(|(id, member)| {
            let subscription = &member.subscription;
            let held: BTreeSet<_> = member.progress.assigned.keys().chain(member.progress.revoking.keys()).collect();
            described::Member::default()
                .with_member_id(text(id))
                .with_instance_id(subscription.instance_id.as_deref().map(text))
                .with_rack_id(subscription.rack.as_deref().map(text))
                .with_member_epoch(member.progress.epoch)
                .with_client_id(text(&subscription.client_id))
                .with_client_host(text(&subscription.client_host))
                .with_subscribed_topic_names(subscription.topics.iter().map(|name| TopicName(text(name))).collect())
                .with_subscribed_topic_regex(Some(text(subscription.regex.as_deref().unwrap_or_default())))
                .with_assignment(assignment(held.into_iter().copied().collect()))
                .with_target_assignment(assignment(self.target_of(id).iter().copied().collect()))
                .with_member_type(i8::from(!member.is_classic()))
        });
        described::DescribedGroup::default()
            .with_group_state(text(self.state()))
            .with_group_epoch(self.epoch.number)
            .with_assignment_epoch(self.target_epoch)
            .with_assignor_name(text(self.assignor().name()))
            .with_members(members.collect())
    }

    fn target_of(&self, id: &str) -> &BTreeSet<PartitionId> {
        static NOTHING: BTreeSet<PartitionId> = BTreeSet::new();
        self.targets.get(id).unwrap_or(&NOTHING)
    }
}
