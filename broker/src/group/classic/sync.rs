//! Handing out the leader's assignment. Members receive it when its record is replayed, never before.

use std::collections::BTreeMap;

use bytes::Bytes;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use tokio::sync::oneshot;

use super::{ClassicGroup, Member, Phase, answer};
use crate::coordinator::machine::text;
use crate::group::members::Answer;
use crate::group::shard::{Claim, Step};

impl ClassicGroup {
    pub fn sync(
        &mut self,
        step: &mut Step<'_>,
        claim: Claim<'_>,
        request: &SyncGroupRequest,
    ) -> Result<Answer<SyncGroupResponse>, ErrorCode> {
        self.identify_current(claim)?;
        let differs = |claimed: Option<&str>, actual: Option<&str>| claimed.is_some() && claimed != actual;
        if differs(request.protocol_type.as_deref(), Some(&self.protocol_type))
            || differs(request.protocol_name.as_deref(), self.protocol.as_deref())
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let (phase, is_leader) = (self.phase, self.leader.as_deref() == Some(claim.member_id));
        let member = self.identify(claim)?;
        member.renew_session(step.now);
        match phase {
            Phase::Empty | Phase::Preparing { .. } => Err(ErrorCode::RebalanceInProgress),
            Phase::Stable => {
                member.sync_by_ms = None;
                Ok(Answer::Now(self.assignment_of(&self.members[claim.member_id])))
            }
            // The leader is not made to wait, and keeps its deadline: if its record cannot be written, the followers
            // are released when that passes.
            Phase::Completing if is_leader => {
                let assigned: BTreeMap<&str, &Bytes> =
                    request.assignments.iter().map(|given| (given.member_id.as_str(), &given.assignment)).collect();
                let share = |id: &str| assigned.get(id).map(|bytes| Bytes::copy_from_slice(bytes)).unwrap_or_default();
                let mut stored = self.stored(step.now);
                stored.members.iter_mut().for_each(|member| member.assignment = share(&member.id));
                self.log(step, stored);
                let reply = self.assignment_of(&self.members[claim.member_id]);
                Ok(Answer::Now(reply.with_assignment(share(claim.member_id))))
            }
            Phase::Completing => {
                let (waiter, reply) = oneshot::channel();
                answer(&mut member.syncing, Err(ErrorCode::RebalanceInProgress));
                member.syncing = Some(waiter);
                member.sync_by_ms = None;
                Ok(Answer::Later(reply))
            }
        }
    }

    pub(super) fn assignment_of(&self, member: &Member) -> SyncGroupResponse {
        SyncGroupResponse::default()
            .with_protocol_type(Some(text(&self.protocol_type)))
            .with_protocol_name(self.protocol.as_deref().map(text))
            .with_assignment(member.assignment.clone())
    }
}
