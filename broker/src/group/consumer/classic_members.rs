//! Classic consumers inside a consumer group, as during a rolling upgrade or its rollback.
//!
//! There is no barrier and no leader. JoinGroup does the work of a heartbeat of the new protocol, the member's epoch
//! serves as its generation, SyncGroup reads out its assignment, and Heartbeat sends it round again when it can advance.

use std::sync::Arc;

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::{JoinGroupResponse, SyncGroupRequest, SyncGroupResponse};

use super::migration::{assignment_bytes, resolve};
use super::record::{ClassicTerms, Standing, Subscription};
use super::{ConsumerGroup, Draft, Member};
use crate::coordinator::machine::{owned, text};
use crate::group::classic::Protocol;
use crate::group::embedded::{self, PROTOCOL_TYPE};
use crate::group::members::Join;
use crate::group::shard::{Claim, Limits, Step};

impl ConsumerGroup {
    pub fn classic_join(
        &mut self,
        step: &mut Step<'_>,
        join: Join<'_>,
        limits: &Limits,
    ) -> Result<JoinGroupResponse, ErrorCode> {
        let request = join.request;
        let protocols = Protocol::offered_in(join);
        let holder = join.instance_id().and_then(|instance| self.instances.get(instance)).cloned();
        let id = if request.member_id.is_empty() { join.new_member_id(step) } else { owned(&request.member_id) };
        // A downgrade will need a protocol that all classic members share.
        let others = self.members.iter().filter(|(other, _)| **other != id && Some(*other) != holder.as_ref());
        let offers = others.clone().filter_map(|(_, other)| Some(&*other.subscription.classic.as_ref()?.protocols));
        if *request.protocol_type != *PROTOCOL_TYPE || Protocol::shared(offers.chain([&*protocols])).is_empty() {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let embedded =
            embedded::read_subscription(&protocols[0].metadata).or(Err(ErrorCode::InconsistentGroupProtocol))?;
        let reply = JoinGroupResponse::default().with_member_id(text(&id));
        if join.must_learn_id() {
            return Ok(reply.with_error_code(ErrorCode::MemberIdRequired.code()));
        }

        let mut draft = Draft::new(self, limits, step.now);
        match holder {
            _ if join.instance_id().is_some() && !request.member_id.is_empty() => {
                self.identify(&id, join.instance_id())?;
            }
            // The last member of the new protocol has been rolled back. It joins again once the group is classic.
            Some(holder) if others.clone().all(|(_, other)| other.is_classic()) => {
                draft.expel(step.image, &[holder]);
                draft.log_into(step);
                return Err(ErrorCode::RebalanceInProgress);
            }
            Some(holder) => draft.take_over(&holder, &id),
            None => draft.check_room_for(&id)?,
        }
        let protocol_name = text(&protocols[0].name);
        let subscription = Subscription {
            instance_id: join.instance_id().map(owned),
            rack: embedded.rack,
            client_id: owned(join.client.id),
            client_host: owned(join.client.host),
            topics: embedded.topics,
            rebalance_timeout_ms: join.rebalance_timeout_ms(),
            classic: Some(ClassicTerms { session_timeout_ms: request.session_timeout_ms, protocols }),
            ..Subscription::default()
        };
        let progress = draft.advance(step.image, &id, Some(subscription), Some(&resolve(step.image, &embedded.owned)));
        draft.log_into(step);
        if let Some(member) = self.members.get_mut(&id) {
            member.renew_session(limits, step.now);
            member.yield_by_ms.take_if(|_| progress.standing != Standing::Revoking);
        }
        Ok(reply
            .with_generation_id(progress.epoch)
            .with_protocol_type(Some(text(PROTOCOL_TYPE)))
            .with_protocol_name(Some(protocol_name)))
    }

    pub fn classic_sync(
        &mut self,
        step: &Step<'_>,
        claim: Claim<'_>,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let member = self.renew_classic(step, claim)?;
        let offered = member.subscription.classic.iter().flat_map(|classic| &classic.protocols);
        let mut offered = offered.map(|protocol| &*protocol.name);
        let protocol = offered.find(|name| request.protocol_name.as_deref().is_none_or(|claimed| claimed == *name));
        if protocol.is_none() || request.protocol_type.as_deref().is_some_and(|claimed| claimed != PROTOCOL_TYPE) {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        Ok(SyncGroupResponse::default()
            .with_protocol_type(Some(text(PROTOCOL_TYPE)))
            .with_protocol_name(protocol.map(text))
            .with_assignment(assignment_bytes(step.image, member.progress.assigned.keys().copied())))
    }

    pub fn classic_heartbeat(&mut self, step: &Step<'_>, claim: Claim<'_>) -> Result<(), ErrorCode> {
        let standing = self.renew_classic(step, claim)?.progress.standing;
        let id = claim.member_id;
        let can_advance = match standing {
            Standing::Stable => false,
            Standing::Revoking => true,
            Standing::Waiting => self.target_of(id).iter().all(|partition| self.is_free_for(id, partition)),
        };
        let is_behind =
            claim.generation < self.epoch.number || self.current_topics_hash(step.image) != self.epoch.topics_hash;
        if !can_advance && !is_behind {
            return Ok(());
        }
        let member = self.renew_classic(step, claim)?;
        member.yield_by_ms.get_or_insert(step.now.after(member.subscription.rebalance_timeout_ms));
        Err(ErrorCode::RebalanceInProgress)
    }

    /// An administrator may also remove members of the new protocol this way.
    pub fn classic_leave(
        &mut self,
        step: &mut Step<'_>,
        leavers: &[Claim<'_>],
        limits: &Limits,
    ) -> Vec<Result<(), ErrorCode>> {
        let find = |claim: &Claim<'_>| match claim.instance_id {
            Some(instance) if claim.member_id.is_empty() => {
                self.instances.get(instance).ok_or(ErrorCode::UnknownMemberId)
            }
            _ => self.identify(claim.member_id, claim.instance_id).map(|(id, _)| id),
        };
        let found: Vec<_> = leavers.iter().map(find).collect();
        let mut ids: Vec<Arc<str>> = found.iter().flatten().map(|&id| id.clone()).collect();
        ids.sort();
        ids.dedup();
        let mut draft = Draft::new(self, limits, step.now);
        draft.expel(step.image, &ids);
        draft.log_into(step);
        found.into_iter().map(|id| id.map(drop)).collect()
    }

    fn renew_classic(&mut self, step: &Step<'_>, claim: Claim<'_>) -> Result<&mut Member, ErrorCode> {
        self.identify(claim.member_id, claim.instance_id)?;
        let member = self.members.get_mut(claim.member_id).ok_or(ErrorCode::UnknownMemberId)?;
        let terms = member.subscription.classic.as_ref().ok_or(ErrorCode::UnknownMemberId)?;
        if claim.generation != member.progress.epoch {
            return Err(ErrorCode::IllegalGeneration);
        }
        member.session_ends_ms = step.now.after(terms.session_timeout_ms);
        Ok(member)
    }
}
