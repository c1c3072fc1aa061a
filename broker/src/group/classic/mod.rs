//! Classic groups: members meet at a barrier (JoinGroup), their leader assigns, and all collect the result (SyncGroup).
//! Metadata and assignments are opaque, so any protocol type works.
//!
//! Only a settled group is logged: stable with its assignments, or empty. A rebalance lives in memory, and after a
//! failover members begin it again from the last settled generation.
//!
//! A member that waits for a join or a sync has no session deadline. The rebalance timeout bounds its wait.

mod join;
mod record;
mod session;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use skidway_protocol::messages::{JoinGroupResponse, SyncGroupResponse};
use tokio::sync::oneshot;

pub(crate) use record::{StoredGroup, StoredMember};

use super::embedded;
use super::record::{Change, Record};
use super::shard::{Claim, Step};
use crate::coordinator::machine::{Now, text};

type Waiter<T> = oneshot::Sender<Result<T, ErrorCode>>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Empty,
    /// Members are joining. A new group holds the barrier a little, so that members starting together rebalance once.
    Preparing {
        deadline_ms: u64,
        held_until_ms: Option<u64>,
    },
    /// Members wait for the leader's assignment.
    Completing,
    Stable,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Protocol {
    pub name: Arc<str>,
    pub metadata: Bytes,
}

#[derive(Default)]
struct Member {
    instance_id: Option<Arc<str>>,
    client_id: Arc<str>,
    client_host: Arc<str>,
    rebalance_timeout_ms: i32,
    session_timeout_ms: i32,
    /// Most preferred first.
    protocols: Vec<Protocol>,
    assignment: Bytes,
    session_ends_ms: u64,
    /// Set from the end of a join until the member's SyncGroup.
    sync_by_ms: Option<u64>,
    joining: Option<Waiter<JoinGroupResponse>>,
    syncing: Option<Waiter<SyncGroupResponse>>,
}

impl Member {
    fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|offered| *offered.name == *protocol).map(|offered| &offered.metadata)
    }

    fn renew_session(&mut self, now: Now) {
        self.session_ends_ms = now.after(self.session_timeout_ms);
    }

    fn deadline(&self) -> Option<u64> {
        let is_waiting = self.joining.is_some() || self.syncing.is_some();
        (!is_waiting).then(|| self.session_ends_ms.min(self.sync_by_ms.unwrap_or(u64::MAX)))
    }

    fn refuse_waiters(&mut self, error: ErrorCode) {
        answer(&mut self.joining, Err(error));
        answer(&mut self.syncing, Err(error));
    }
}

fn answer<T>(waiter: &mut Option<Waiter<T>>, reply: Result<T, ErrorCode>) {
    if let Some(waiter) = waiter.take() {
        // The member may have disconnected. Its session then runs out as usual.
        let _ = waiter.send(reply);
    }
}

pub(super) struct ClassicGroup {
    id: Arc<str>,
    phase: Phase,
    generation: i32,
    /// Empty until a member has joined.
    protocol_type: Arc<str>,
    protocol: Option<Arc<str>>,
    leader: Option<Arc<str>>,
    members: BTreeMap<Arc<str>, Member>,
    /// The member that holds each instance id (KIP-345).
    instances: BTreeMap<Arc<str>, Arc<str>>,
    /// Member ids handed out and not yet used, with the time at which each lapses.
    promised: BTreeMap<Arc<str>, u64>,
    settled_ms: Option<i64>,
}

impl ClassicGroup {
    pub fn new(id: Arc<str>) -> Self {
        Self {
            id,
            phase: Phase::Empty,
            generation: 0,
            protocol_type: Arc::default(),
            protocol: None,
            leader: None,
            members: BTreeMap::new(),
            instances: BTreeMap::new(),
            promised: BTreeMap::new(),
            settled_ms: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.phase == Phase::Empty
    }

    pub fn awaits_members(&self) -> bool {
        !self.promised.is_empty()
    }

    pub fn emptied_ms(&self) -> Option<i64> {
        self.settled_ms.filter(|_| self.is_empty())
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn state(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Preparing { .. } => "PreparingRebalance",
            Phase::Completing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    pub fn subscribed_topics(&self) -> Option<BTreeSet<Arc<str>>> {
        if *self.protocol_type != *embedded::PROTOCOL_TYPE {
            return None;
        }
        let mut topics = BTreeSet::new();
        for protocol in self.members.values().flat_map(|member| &member.protocols) {
            topics.extend(embedded::read_topics(&protocol.metadata).ok()?);
        }
        Some(topics)
    }

    /// Each member with all the protocols it offers.
    pub fn members(&self) -> impl Iterator<Item = (StoredMember, &[Protocol])> {
        self.members.iter().map(|(id, member)| (self.stored_member(id, member), &*member.protocols))
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    /// As in Kafka, a rebalancing group shows no protocol or metadata, and the assignments from before.
    pub fn describe(&self) -> DescribedGroup {
        let protocol = self.protocol.as_deref().filter(|_| self.phase == Phase::Stable);
        let members = self.members.iter().map(|(id, member)| {
            DescribedGroupMember::default()
                .with_member_id(text(id))
                .with_group_instance_id(member.instance_id.as_deref().map(text))
                .with_client_id(text(&member.client_id))
                .with_client_host(text(&member.client_host))
                .with_member_metadata(protocol.and_then(|name| member.metadata(name)).cloned().unwrap_or_default())
                .with_member_assignment(member.assignment.clone())
        });
        DescribedGroup::default()
            .with_group_state(text(self.state()))
            .with_protocol_type(text(&self.protocol_type))
            .with_protocol_data(text(protocol.unwrap_or_default()))
            .with_members(members.collect())
    }

    /// Takes on a settled state. Members that are already here keep their sessions, and are handed their assignments.
    pub fn replay(&mut self, stored: StoredGroup, now: Now) {
        self.phase = if stored.members.is_empty() { Phase::Empty } else { Phase::Stable };
        self.generation = stored.generation;
        self.protocol_type = stored.protocol_type;
        self.protocol = stored.protocol;
        self.leader = stored.leader;
        self.settled_ms = stored.settled_ms;
        self.instances.clear();
        let mut present = std::mem::take(&mut self.members);
        let protocol = self.protocol.clone().unwrap_or_default();
        for new in stored.members {
            let old = present.remove(&new.id);
            let is_new = old.is_none();
            let mut member = Member {
                instance_id: new.instance_id,
                client_id: new.client_id,
                client_host: new.client_host,
                rebalance_timeout_ms: new.rebalance_timeout_ms,
                session_timeout_ms: new.session_timeout_ms,
                assignment: new.assignment,
                ..old.unwrap_or_default()
            };
            // The record holds only the chosen protocol, and a live member may offer more.
            if member.metadata(&protocol) != Some(&new.metadata) {
                member.protocols = vec![Protocol { name: protocol.clone(), metadata: new.metadata }];
            }
            if self.leader.as_ref() == Some(&new.id) {
                member.sync_by_ms = None;
            }
            if is_new || member.syncing.is_some() {
                member.renew_session(now);
                let reply = self.assignment_of(&member);
                answer(&mut member.syncing, Ok(reply));
            }
            self.insert(new.id, member);
        }
        if self.leader.is_none() && !self.is_empty() {
            self.begin_rebalance(now, 0);
        }
    }

    /// The group has been deleted or has changed protocol. Whoever waits must join again.
    pub fn dismiss(mut self) {
        self.members.values_mut().for_each(|member| member.refuse_waiters(ErrorCode::RebalanceInProgress));
    }

    fn insert(&mut self, id: Arc<str>, member: Member) {
        self.instances.extend(member.instance_id.clone().map(|instance| (instance, id.clone())));
        self.members.insert(id, member);
    }

    fn remove(&mut self, id: &str, error: ErrorCode) -> Option<Member> {
        let mut member = self.members.remove(id)?;
        member.refuse_waiters(error);
        if let Some(instance) = &member.instance_id {
            self.instances.remove(instance);
        }
        Some(member)
    }

    /// The member that `claim` names, unless another has taken over its instance id.
    fn identify(&mut self, claim: Claim<'_>) -> Result<&mut Member, ErrorCode> {
        if let Some(instance) = claim.instance_id
            && **self.instances.get(instance).ok_or(ErrorCode::UnknownMemberId)? != *claim.member_id
        {
            return Err(ErrorCode::FencedInstanceId);
        }
        self.members.get_mut(claim.member_id).ok_or(ErrorCode::UnknownMemberId)
    }

    fn identify_current(&mut self, claim: Claim<'_>) -> Result<&mut Member, ErrorCode> {
        let generation = self.generation;
        let member = self.identify(claim)?;
        if claim.generation == generation { Ok(member) } else { Err(ErrorCode::IllegalGeneration) }
    }

    fn stored_member(&self, id: &Arc<str>, member: &Member) -> StoredMember {
        StoredMember {
            id: id.clone(),
            instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            session_timeout_ms: member.session_timeout_ms,
            metadata: self.protocol.as_ref().and_then(|name| member.metadata(name)).cloned().unwrap_or_default(),
            assignment: member.assignment.clone(),
        }
    }

    fn stored(&self, now: Now) -> StoredGroup {
        StoredGroup {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            settled_ms: Some(now.wall_ms),
            members: self.members.iter().map(|(id, member)| self.stored_member(id, member)).collect(),
        }
    }

    fn log(&self, step: &mut Step<'_>, stored: StoredGroup) {
        step.log(Record { group: self.id.clone(), change: Change::Classic(Some(stored)) });
    }
}
