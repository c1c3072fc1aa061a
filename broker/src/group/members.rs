//! Sends each membership request to the group's own protocol, and changes that protocol when the request calls for it.

use std::sync::Arc;

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JoinGroupRequest, JoinGroupResponse,
    SyncGroupRequest, SyncGroupResponse,
};
use tokio::sync::oneshot;

use super::classic::ClassicGroup;
use super::consumer::{self, ConsumerGroup, Draft, Refusal};
use super::shard::{Claim, Client, GroupShard, Membership, Step, check_group_id};
use crate::coordinator::machine::owned;

/// A reply that may have to wait for other members.
#[derive(Debug)]
pub(crate) enum Answer<T> {
    Now(T),
    Later(oneshot::Receiver<Result<T, ErrorCode>>),
}

/// A JoinGroup request with what its header adds.
#[derive(Clone, Copy)]
pub(crate) struct Join<'a> {
    pub request: &'a JoinGroupRequest,
    pub version: i16,
    pub client: Client<'a>,
}

impl Join<'_> {
    pub(super) fn instance_id(&self) -> Option<&str> {
        self.request.group_instance_id.as_deref()
    }

    /// Version 0 has one timeout for both purposes.
    pub(super) fn rebalance_timeout_ms(&self) -> i32 {
        if self.version == 0 { self.request.session_timeout_ms } else { self.request.rebalance_timeout_ms }
    }

    pub(super) fn new_member_id(&self, step: &Step<'_>) -> Arc<str> {
        const MAX_PREFIX_BYTES: usize = 512;
        let prefix = self.instance_id().unwrap_or(self.client.id);
        format!("{}-{}", &prefix[..prefix.floor_char_boundary(MAX_PREFIX_BYTES)], (step.uuid)()).into()
    }

    /// From version 4 a new dynamic member first learns its id, so that its retries do not add members (KIP-394).
    pub(super) fn must_learn_id(&self) -> bool {
        self.version >= 4 && self.request.member_id.is_empty() && self.instance_id().is_none()
    }
}

impl GroupShard {
    pub fn join(&mut self, step: &mut Step<'_>, join: Join<'_>) -> Result<Answer<JoinGroupResponse>, ErrorCode> {
        let (limits, request) = (self.limits, join.request);
        let id = owned(&request.group_id);
        check_group_id(&id)?;
        if !(limits.min_session_timeout_ms..=limits.max_session_timeout_ms).contains(&request.session_timeout_ms) {
            return Err(ErrorCode::InvalidSessionTimeout);
        }
        if !self.groups.contains_key(&id) && !request.member_id.is_empty() {
            return Err(ErrorCode::UnknownMemberId);
        }
        if request.protocol_type.is_empty() || request.protocols.is_empty() {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        self.check_room_for(&id)?;
        let membership = &mut self.get_or_create(&id).membership;
        if membership.is_empty() && matches!(membership, Membership::Consumer(_)) {
            membership.log_tombstones(step, &id);
            *membership = Membership::Classic(ClassicGroup::new(id.clone()));
        }
        let answer = match membership {
            Membership::Classic(group) => group.join(step, join, &limits),
            Membership::Consumer(group) => group.classic_join(step, join, &limits).map(Answer::Now),
        };
        self.reschedule(&id);
        answer
    }

    pub fn sync(
        &mut self,
        step: &mut Step<'_>,
        request: &SyncGroupRequest,
    ) -> Result<Answer<SyncGroupResponse>, ErrorCode> {
        let claim = Claim {
            member_id: &request.member_id,
            instance_id: request.group_instance_id.as_deref(),
            generation: request.generation_id,
        };
        match self.joined(&request.group_id)? {
            Membership::Classic(group) => group.sync(step, claim, request),
            Membership::Consumer(group) => group.classic_sync(step, claim, request).map(Answer::Now),
        }
    }

    pub fn heartbeat(&mut self, step: &mut Step<'_>, id: &str, claim: Claim<'_>) -> Result<(), ErrorCode> {
        match self.joined(id)? {
            Membership::Classic(group) => group.heartbeat(claim, step.now),
            Membership::Consumer(group) => {
                let answer = group.classic_heartbeat(step, claim);
                if answer == Err(ErrorCode::RebalanceInProgress) {
                    self.reschedule(id);
                }
                answer
            }
        }
    }

    /// A claim with an instance id and no member id is an administrator removing a static member.
    pub fn leave(
        &mut self,
        step: &mut Step<'_>,
        id: &str,
        leavers: &[Claim<'_>],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        let limits = self.limits;
        let results = match self.joined(id)? {
            Membership::Classic(group) => group.leave(step, leavers),
            Membership::Consumer(group) => group.classic_leave(step, leavers, &limits),
        };
        self.reschedule(id);
        Ok(results)
    }

    pub fn consumer_heartbeat(
        &mut self,
        step: &mut Step<'_>,
        request: &ConsumerGroupHeartbeatRequest,
        version: i16,
        client: Client<'_>,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        consumer::check_heartbeat(request, version)?;
        let (limits, id) = (self.limits, request.group_id.as_str());
        if let Some(Membership::Consumer(group)) = self.membership(id) {
            return group.heartbeat(step, request, client, &limits);
        }
        if request.member_epoch != 0 {
            return Err(Refusal::new(ErrorCode::GroupIdNotFound, format!("There is no consumer group {id}.")));
        }
        self.check_room_for(id)?;
        let group = ConsumerGroup::new(owned(id));
        let mut draft = Draft::new(&group, &limits, step.now);
        if let Some(Membership::Classic(classic)) = self.membership(id) {
            draft.upgrade(step.image, classic)?;
        }
        let reply = draft.heartbeat(step, request, client)?;
        if let Some(classic) = self.membership(id) {
            classic.log_tombstones(step, &owned(id));
        }
        draft.log_into(step);
        Ok(reply)
    }

    fn joined(&mut self, id: &str) -> Result<&mut Membership, ErrorCode> {
        check_group_id(id)?;
        self.membership(id).ok_or(ErrorCode::UnknownMemberId)
    }
}
