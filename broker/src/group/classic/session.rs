//! Staying in a group and leaving it: heartbeats, the right to commit, departures and timeouts.

use std::sync::Arc;

use skidway_protocol::ErrorCode;

use super::{ClassicGroup, Member, Phase};
use crate::coordinator::machine::Now;
use crate::group::commits::CommitKind;
use crate::group::shard::{Claim, Step};

impl ClassicGroup {
    pub fn heartbeat(&mut self, claim: Claim<'_>, now: Now) -> Result<(), ErrorCode> {
        self.identify_current(claim)?.renew_session(now);
        if matches!(self.phase, Phase::Preparing { .. }) { Err(ErrorCode::RebalanceInProgress) } else { Ok(()) }
    }

    /// A member of an older generation may have lost its partitions, and must not move their offsets (KIP-447).
    pub fn check_commit(&mut self, claim: Claim<'_>, kind: CommitKind, now: Now) -> Result<(), ErrorCode> {
        let is_transactional = kind == CommitKind::Transactional;
        // Producers from before KIP-447 do not say which member they commit for.
        if (self.is_empty() && claim.generation < 0) || (is_transactional && claim.is_outsider()) {
            return Ok(());
        }
        let phase = self.phase;
        let member = self.identify_current(claim)?;
        if !is_transactional {
            if phase == Phase::Completing {
                return Err(ErrorCode::RebalanceInProgress);
            }
            member.renew_session(now);
        }
        Ok(())
    }

    pub fn leave(&mut self, step: &mut Step<'_>, leavers: &[Claim<'_>]) -> Vec<Result<(), ErrorCode>> {
        let before = self.members.len();
        let results = leavers.iter().map(|claim| self.remove_leaver(*claim)).collect();
        self.after_departures(step, before);
        results
    }

    fn remove_leaver(&mut self, claim: Claim<'_>) -> Result<(), ErrorCode> {
        if self.promised.remove(claim.member_id).is_some() {
            return Ok(());
        }
        let id = match claim.instance_id {
            Some(instance) if claim.member_id.is_empty() => {
                self.instances.get(instance).ok_or(ErrorCode::UnknownMemberId)?.clone()
            }
            _ => self.identify(claim).map(|_| Arc::from(claim.member_id))?,
        };
        self.remove(&id, ErrorCode::UnknownMemberId);
        Ok(())
    }

    fn after_departures(&mut self, step: &mut Step<'_>, members_before: usize) {
        if self.members.len() < members_before {
            self.begin_rebalance(step.now, 0);
        }
        self.open_barrier_if_ready(step);
    }

    /// Members could not reach a coordinator that was loading, so each gets a whole session from now.
    pub fn restart_sessions(&mut self, now: Now) {
        self.members.values_mut().for_each(|member| member.renew_session(now));
        if matches!(self.phase, Phase::Preparing { .. }) {
            self.phase = Phase::Stable;
            self.begin_rebalance(now, 0);
        }
    }

    pub fn next_deadline(&self) -> Option<u64> {
        let barrier_ms = match self.phase {
            Phase::Preparing { deadline_ms, held_until_ms } => Some(held_until_ms.unwrap_or(deadline_ms)),
            _ => None,
        };
        self.members
            .values()
            .filter_map(Member::deadline)
            .chain(self.promised.values().copied())
            .chain(barrier_ms)
            .min()
    }

    pub fn handle_deadline(&mut self, step: &mut Step<'_>) {
        let now_ms = step.now.monotonic_ms;
        self.promised.retain(|_, lapses_ms| *lapses_ms > now_ms);
        let before = self.members.len();
        let silent = self.members.iter().filter(|(_, member)| member.deadline().is_some_and(|at_ms| at_ms <= now_ms));
        for id in silent.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            tracing::info!(group = ?self.id, member = ?id, "removing a group member that has fallen silent");
            self.remove(&id, ErrorCode::UnknownMemberId);
        }
        self.after_departures(step, before);
    }
}
