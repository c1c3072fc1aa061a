//! The groups of one partition of `__consumer_offsets`: replay, timers, and which protocol each group speaks.
//!
//! A group that only ever committed offsets is an empty classic group with no protocol type. Each group has at most one
//! timer, set no later than its earliest deadline. A heartbeat only moves a deadline later, so it leaves the timer be.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_protocol::batch::Outcome;
use skidway_protocol::{ErrorCode, ProducerId};

use super::classic::ClassicGroup;
use super::consumer::{self, ConsumerGroup};
use super::offsets::Offsets;
use super::record::{Change, Record};
use crate::coordinator::machine::{self, Machine, Now, Position, TopicChange};
use crate::coordinator::wire::MAX_STRING_BYTES;
use crate::security::Grantee;

pub(crate) type Step<'a> = machine::Step<'a, Record>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub max_groups: usize,
    pub classic_max_size: usize,
    pub min_session_timeout_ms: i32,
    pub max_session_timeout_ms: i32,
    pub initial_rebalance_delay_ms: i32,
    pub consumer_max_size: usize,
    pub consumer_session_timeout_ms: i32,
    pub consumer_heartbeat_interval_ms: i32,
    pub offset_metadata_max_bytes: usize,
    pub offsets_retention_ms: i64,
    pub retention_check_interval_ms: i64,
}

/// Who sent a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Client<'a> {
    pub id: &'a str,
    pub host: &'a str,
    /// Set if ACLs may hide some topics from it.
    pub grantee: Option<&'a Grantee>,
}

/// Who a request says it comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    /// A classic group's generation, or the member's epoch.
    pub generation: i32,
}

impl Claim<'_> {
    /// A tool, or a consumer that assigns its own partitions.
    pub const OUTSIDER: Self = Self { member_id: "", instance_id: None, generation: -1 };

    pub(super) fn is_outsider(&self) -> bool {
        self.generation < 0 && self.member_id.is_empty() && self.instance_id.is_none()
    }
}

pub(super) enum Membership {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

impl Membership {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    fn next_deadline(&self) -> Option<u64> {
        match self {
            Self::Classic(group) => group.next_deadline(),
            Self::Consumer(group) => group.next_deadline(),
        }
    }
}

pub(super) struct Group {
    pub membership: Membership,
    pub offsets: Offsets,
    timer_ms: Option<u64>,
}

/// The search for offsets and groups to remove.
pub(super) struct Sweep {
    pub due_ms: u64,
    /// Where a sweep that has filled one batch goes on.
    pub resume_at: Option<Arc<str>>,
}

pub(crate) struct GroupShard {
    pub(super) limits: Limits,
    pub(super) groups: BTreeMap<Arc<str>, Group>,
    pub(super) sweep: Sweep,
    timers: BTreeSet<(u64, Arc<str>)>,
    /// The groups in which each producer has offsets pending.
    in_transaction: BTreeMap<ProducerId, BTreeSet<Arc<str>>>,
    /// While loading, timers are not kept: `activate` sets them all.
    active: bool,
}

pub(super) fn check_group_id(id: &str) -> Result<(), ErrorCode> {
    if id.is_empty() || id.len() > MAX_STRING_BYTES { Err(ErrorCode::InvalidGroupId) } else { Ok(()) }
}

impl GroupShard {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            groups: BTreeMap::new(),
            sweep: Sweep { due_ms: 0, resume_at: None },
            timers: BTreeSet::new(),
            in_transaction: BTreeMap::new(),
            active: false,
        }
    }

    pub(super) fn check_room_for(&self, id: &str) -> Result<(), ErrorCode> {
        if self.groups.len() >= self.limits.max_groups && !self.groups.contains_key(id) {
            return Err(ErrorCode::PolicyViolation);
        }
        Ok(())
    }

    pub(super) fn get_or_create(&mut self, id: &Arc<str>) -> &mut Group {
        self.groups.entry(id.clone()).or_insert_with(|| Group {
            membership: Membership::Classic(ClassicGroup::new(id.clone())),
            offsets: Offsets::default(),
            timer_ms: None,
        })
    }

    pub(super) fn membership(&mut self, id: &str) -> Option<&mut Membership> {
        self.groups.get_mut(id).map(|group| &mut group.membership)
    }

    /// Follows anything that may have given the group an earlier deadline.
    pub(super) fn reschedule(&mut self, id: &str) {
        let deadline_ms = self.groups.get(id).and_then(|group| group.membership.next_deadline());
        self.set_timer(id, deadline_ms);
    }

    fn set_timer(&mut self, id: &str, deadline_ms: Option<u64>) {
        let Some(group) = self.groups.get_mut(id).filter(|group| group.timer_ms != deadline_ms) else { return };
        let id: Arc<str> = id.into();
        if let Some(old_ms) = std::mem::replace(&mut group.timer_ms, deadline_ms) {
            self.timers.remove(&(old_ms, id.clone()));
        }
        self.timers.extend(deadline_ms.map(|deadline_ms| (deadline_ms, id)));
    }

    /// Forgets the members, and the group too unless it holds offsets: those outlive a change of protocol.
    fn dissolve(&mut self, id: &Arc<str>) {
        self.set_timer(id, None);
        let Some(group) = self.groups.get_mut(id) else { return };
        let vacant = Membership::Classic(ClassicGroup::new(id.clone()));
        if let Membership::Classic(classic) = std::mem::replace(&mut group.membership, vacant) {
            classic.dismiss();
        }
        if group.offsets.is_empty() {
            self.groups.remove(id);
        }
    }

    fn replay_consumer(&mut self, id: &Arc<str>, change: consumer::Change, now: Now) {
        let limits = self.limits;
        let earliest_ms = match (self.membership(id), change) {
            (Some(Membership::Consumer(_)), consumer::Change::Epoch(None)) => {
                self.dissolve(id);
                return;
            }
            (Some(Membership::Consumer(group)), change) => group.replay(change, &limits, now),
            (_, change) if change.is_tombstone() => return,
            (_, change) => {
                let mut group = ConsumerGroup::new(id.clone());
                let earliest_ms = group.replay(change, &limits, now);
                self.get_or_create(id).membership = Membership::Consumer(group);
                earliest_ms
            }
        };
        if self.active && earliest_ms.is_some() {
            self.set_timer(id, earliest_ms.into_iter().chain(self.groups[id].timer_ms).min());
        }
    }
}

impl Machine for GroupShard {
    type Record = Record;

    fn replay(&mut self, Record { group: id, change }: Record, at: Position, now: Now) {
        match change {
            Change::Offset { value: None, .. } if !self.groups.contains_key(&id) => {}
            Change::Offset { topic, index, value } => {
                self.get_or_create(&id).offsets.replay((topic, index), value, at);
                if let Some(producer) = at.transaction {
                    self.in_transaction.entry(producer).or_default().insert(id);
                }
            }
            Change::Classic(None) => {
                if matches!(self.membership(&id), Some(Membership::Classic(_))) {
                    self.dissolve(&id);
                }
            }
            Change::Classic(Some(stored)) => {
                let membership = &mut self.get_or_create(&id).membership;
                if matches!(membership, Membership::Consumer(_)) {
                    *membership = Membership::Classic(ClassicGroup::new(id.clone()));
                }
                if let Membership::Classic(group) = membership {
                    group.replay(stored, now);
                }
                if self.active {
                    self.reschedule(&id);
                }
            }
            Change::Consumer(change) => self.replay_consumer(&id, change, now),
        }
    }

    fn replay_marker(&mut self, producer: ProducerId, outcome: Outcome) {
        for id in self.in_transaction.remove(&producer).unwrap_or_default() {
            if let Some(group) = self.groups.get_mut(&id) {
                group.offsets.replay_marker(producer, outcome);
            }
        }
    }

    fn activate(&mut self, now: Now) {
        self.active = true;
        // Topics may have been deleted while nobody led this partition.
        self.sweep.due_ms = now.monotonic_ms;
        for (id, group) in &mut self.groups {
            match &mut group.membership {
                Membership::Classic(classic) => classic.restart_sessions(now),
                Membership::Consumer(consumer) => consumer.restart_sessions(&self.limits, now),
            }
            group.timer_ms = group.membership.next_deadline();
            self.timers.extend(group.timer_ms.map(|deadline_ms| (deadline_ms, id.clone())));
        }
    }

    fn topics_changed(&mut self, change: TopicChange, now: Now) {
        if change == TopicChange::SomeDeleted {
            self.sweep = Sweep { due_ms: now.monotonic_ms, resume_at: None };
        }
        for group in self.groups.values_mut() {
            if let Membership::Consumer(consumer) = &mut group.membership {
                consumer.topics_changed();
            }
        }
    }

    fn next_deadline(&self) -> Option<u64> {
        let sweep_ms = (!self.groups.is_empty()).then_some(self.sweep.due_ms);
        self.timers.first().map(|(deadline_ms, _)| *deadline_ms).into_iter().chain(sweep_ms).min()
    }

    fn handle_deadline(&mut self, step: &mut Step<'_>) {
        let now_ms = step.now.monotonic_ms;
        if let Some((_, id)) = self.timers.first().filter(|(deadline_ms, _)| *deadline_ms <= now_ms).cloned() {
            let limits = self.limits;
            match self.membership(&id).expect("a group's timer goes with it") {
                Membership::Classic(group) => group.handle_deadline(step),
                Membership::Consumer(group) => group.handle_deadline(step, &limits),
            }
            self.reschedule(&id);
        } else if self.sweep.due_ms <= now_ms {
            self.continue_sweep(step);
        }
    }
}
