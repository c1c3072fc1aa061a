//! The join barrier: admitting members, and starting a generation once all of them have arrived.
//!
//! The members always have a protocol in common, because one that would leave none is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::JoinGroupResponse;
use skidway_protocol::messages::join_group_response::JoinGroupResponseMember;
use tokio::sync::oneshot;

use super::{ClassicGroup, Member, Phase, Protocol, answer};
use crate::coordinator::machine::{Now, owned, text};
use crate::group::members::{Answer, Join};
use crate::group::shard::{Claim, Limits, Step};

impl Protocol {
    pub(in crate::group) fn offered_in(join: Join<'_>) -> Vec<Self> {
        (join.request.protocols.iter())
            .map(|offered| Self { name: owned(&offered.name), metadata: Bytes::copy_from_slice(&offered.metadata) })
            .collect()
    }

    /// The names that every one of `offers` holds.
    pub(in crate::group) fn shared<'a>(offers: impl IntoIterator<Item = &'a [Self]>) -> BTreeSet<&'a Arc<str>> {
        let names = offers.into_iter().map(|offer| offer.iter().map(|protocol| &protocol.name).collect());
        names.reduce(|shared: BTreeSet<_>, names| &shared & &names).unwrap_or_default()
    }

    /// Each offer votes for its first shared protocol.
    pub(in crate::group) fn elect<'a>(offers: impl Iterator<Item = &'a [Self]> + Clone) -> Option<Arc<str>> {
        let shared = Self::shared(offers.clone());
        let mut votes = BTreeMap::<&Arc<str>, usize>::new();
        for choice in offers.filter_map(|offer| offer.iter().find(|protocol| shared.contains(&protocol.name))) {
            *votes.entry(&choice.name).or_default() += 1;
        }
        votes.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name.clone())
    }
}

impl ClassicGroup {
    pub fn join(
        &mut self,
        step: &mut Step<'_>,
        join: Join<'_>,
        limits: &Limits,
    ) -> Result<Answer<JoinGroupResponse>, ErrorCode> {
        let requested_id = join.request.member_id.as_str();
        let protocols = Protocol::offered_in(join);
        self.check_protocols(join, &protocols)?;
        let holder = join.instance_id().and_then(|instance| self.instances.get(instance)).cloned();
        let existing = if requested_id.is_empty() {
            holder
        } else if self.promised.contains_key(requested_id) && holder.is_none() {
            None
        } else {
            self.identify(Claim { member_id: requested_id, instance_id: join.instance_id(), generation: -1 })?;
            Some(owned(requested_id))
        };
        let id = if requested_id.is_empty() { join.new_member_id(step) } else { owned(requested_id) };

        let Some(existing) = existing else {
            self.promised.remove(&id);
            if self.members.len().max(self.promised.len()) >= limits.classic_max_size {
                return Err(ErrorCode::GroupMaxSizeReached);
            }
            if join.must_learn_id() {
                self.promised.insert(id.clone(), step.now.after(join.request.session_timeout_ms));
                let reply = JoinGroupResponse::default().with_member_id(text(&id));
                return Ok(Answer::Now(reply.with_error_code(ErrorCode::MemberIdRequired.code())));
            }
            self.insert(id.clone(), Member { instance_id: join.instance_id().map(owned), ..Member::default() });
            self.update(&id, join, protocols, step.now);
            if let Phase::Preparing { deadline_ms, held_until_ms: Some(held_until_ms) } = &mut self.phase {
                *held_until_ms = step.now.after(limits.initial_rebalance_delay_ms).min(*deadline_ms);
            }
            return Ok(self.wait_at_barrier(step, &id, limits));
        };

        if existing != id {
            return Ok(self.replace_static(step, join, (existing, id), protocols, limits));
        }
        let is_unchanged = self.members[&id].protocols == protocols;
        // A leader that joins again has seen the topics change. A follower has only missed its reply.
        let needs_no_rebalance = match self.phase {
            Phase::Completing => is_unchanged,
            Phase::Stable => is_unchanged && self.leader.as_ref() != Some(&id),
            Phase::Empty | Phase::Preparing { .. } => false,
        };
        self.update(&id, join, protocols, step.now);
        Ok(if needs_no_rebalance {
            Answer::Now(self.generation_for(&id))
        } else {
            self.wait_at_barrier(step, &id, limits)
        })
    }

    fn check_protocols(&self, join: Join<'_>, offered: &[Protocol]) -> Result<(), ErrorCode> {
        let others = self.members.values().map(|other| &*other.protocols);
        let is_same_type = self.members.is_empty() || *self.protocol_type == *join.request.protocol_type;
        if !is_same_type || Protocol::shared(others.chain([offered])).is_empty() {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        Ok(())
    }

    fn update(&mut self, id: &Arc<str>, join: Join<'_>, protocols: Vec<Protocol>, now: Now) {
        self.protocol_type = owned(&join.request.protocol_type);
        self.leader.get_or_insert_with(|| id.clone());
        let member = self.members.get_mut(id).expect("the member was just found or added");
        member.client_id = owned(join.client.id);
        member.client_host = owned(join.client.host);
        member.rebalance_timeout_ms = join.rebalance_timeout_ms();
        member.session_timeout_ms = join.request.session_timeout_ms;
        member.protocols = protocols;
        member.renew_session(now);
    }

    /// A static member has restarted. In a stable group it takes over its old assignment with no rebalance.
    fn replace_static(
        &mut self,
        step: &mut Step<'_>,
        join: Join<'_>,
        (old_id, id): (Arc<str>, Arc<str>),
        protocols: Vec<Protocol>,
        limits: &Limits,
    ) -> Answer<JoinGroupResponse> {
        let member = self.remove(&old_id, ErrorCode::FencedInstanceId).expect("an instance id names a member");
        let old_topics = self.topics_of(&member.protocols);
        self.insert(id.clone(), member);
        let was_leader = self.leader.as_ref() == Some(&old_id);
        if was_leader {
            self.leader = Some(id.clone());
        }
        let has_same_topics = old_topics == self.topics_of(&protocols);
        self.update(&id, join, protocols, step.now);
        if self.phase != Phase::Stable || self.elect_protocol() != self.protocol || !has_same_topics {
            return self.wait_at_barrier(step, &id, limits);
        }
        self.log(step, self.stored(step.now));
        let reply = self.generation_for(&id);
        // The leader must not assign again. Before version 9 the only way to say so is to name another (KIP-814).
        Answer::Now(match (was_leader, join.version) {
            (false, _) => reply,
            (true, 9..) => reply.with_skip_assignment(true),
            (true, _) => reply.with_leader(text(&old_id)).with_members(Vec::new()),
        })
    }

    /// What a consumer subscribes to. Other protocol types do not say.
    fn topics_of(&self, protocols: &[Protocol]) -> Option<BTreeSet<Arc<str>>> {
        let first = protocols.first().filter(|_| *self.protocol_type == *super::embedded::PROTOCOL_TYPE)?;
        super::embedded::read_topics(&first.metadata).ok()
    }

    fn wait_at_barrier(&mut self, step: &mut Step<'_>, id: &str, limits: &Limits) -> Answer<JoinGroupResponse> {
        self.begin_rebalance(step.now, limits.initial_rebalance_delay_ms);
        let (waiter, reply) = oneshot::channel();
        let member = self.members.get_mut(id).expect("the member was just found or added");
        answer(&mut member.joining, Err(ErrorCode::RebalanceInProgress));
        member.joining = Some(waiter);
        self.open_barrier_if_ready(step);
        Answer::Later(reply)
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        self.members.values().map(|member| member.rebalance_timeout_ms).max().unwrap_or(0)
    }

    pub(super) fn begin_rebalance(&mut self, now: Now, initial_delay_ms: i32) {
        if matches!(self.phase, Phase::Preparing { .. }) {
            return;
        }
        let deadline_ms = now.after(self.rebalance_timeout_ms());
        let is_held = self.phase == Phase::Empty && initial_delay_ms > 0;
        let held_until_ms = is_held.then(|| now.after(initial_delay_ms).min(deadline_ms));
        self.phase = Phase::Preparing { deadline_ms, held_until_ms };
        for member in self.members.values_mut() {
            member.sync_by_ms = None;
            if member.syncing.is_some() {
                member.renew_session(now);
                answer(&mut member.syncing, Err(ErrorCode::RebalanceInProgress));
            }
        }
    }

    pub(super) fn open_barrier_if_ready(&mut self, step: &mut Step<'_>) {
        let Phase::Preparing { deadline_ms, held_until_ms } = &mut self.phase else { return };
        let now_ms = step.now.monotonic_ms;
        held_until_ms.take_if(|until_ms| *until_ms <= now_ms);
        if *deadline_ms <= now_ms {
            // A static member that has not come keeps its place until its session ends.
            let is_late = |member: &Member| member.joining.is_none() && member.instance_id.is_none();
            self.members.retain(|_, member| !is_late(member));
        } else if !self.members.is_empty() {
            let have_all_come = self.promised.is_empty() && self.members.values().all(|m| m.joining.is_some());
            if held_until_ms.is_some() || !have_all_come {
                return;
            }
        }
        if self.members.is_empty() {
            return self.become_empty(step);
        }
        let mut arrived = self.members.iter().filter(|(_, member)| member.joining.is_some()).map(|(id, _)| id);
        match arrived.clone().find(|id| self.leader.as_ref() == Some(id)).or_else(|| arrived.next()).cloned() {
            Some(leader) => self.begin_generation(leader, step.now),
            None => {
                let deadline_ms = step.now.after(self.rebalance_timeout_ms().max(1_000));
                self.phase = Phase::Preparing { deadline_ms, held_until_ms: None };
            }
        }
    }

    fn become_empty(&mut self, step: &mut Step<'_>) {
        self.phase = Phase::Empty;
        self.generation = self.next_generation();
        (self.protocol, self.leader) = (None, None);
        self.settled_ms = Some(step.now.wall_ms);
        self.log(step, self.stored(step.now));
    }

    fn next_generation(&self) -> i32 {
        self.generation.checked_add(1).unwrap_or(1)
    }

    fn elect_protocol(&self) -> Option<Arc<str>> {
        Protocol::elect(self.members.values().map(|member| &*member.protocols))
    }

    fn begin_generation(&mut self, leader: Arc<str>, now: Now) {
        self.phase = Phase::Completing;
        self.generation = self.next_generation();
        self.protocol = self.elect_protocol();
        self.leader = Some(leader);
        tracing::info!(group = ?self.id, generation = self.generation, members = self.members.len(), "group rebalanced");
        let sync_by_ms = now.after(self.rebalance_timeout_ms());
        let replies: Vec<_> = self.members.keys().map(|id| self.generation_for(id)).collect();
        for (member, reply) in self.members.values_mut().zip(replies) {
            if member.joining.is_some() {
                member.renew_session(now);
                member.sync_by_ms = Some(sync_by_ms);
                answer(&mut member.joining, Ok(reply));
            }
        }
    }

    fn generation_for(&self, id: &Arc<str>) -> JoinGroupResponse {
        let protocol = self.protocol.as_deref().unwrap_or_default();
        let listed = (self.leader.as_ref() == Some(id)).then_some(&self.members).into_iter().flatten();
        let members = listed.map(|(id, member)| {
            JoinGroupResponseMember::default()
                .with_member_id(text(id))
                .with_group_instance_id(member.instance_id.as_deref().map(text))
                .with_metadata(member.metadata(protocol).cloned().unwrap_or_default())
        });
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(text(&self.protocol_type)))
            .with_protocol_name(Some(text(protocol)))
            .with_leader(text(self.leader.as_deref().unwrap_or_default()))
            .with_member_id(text(id))
            .with_members(members.collect())
    }
}
