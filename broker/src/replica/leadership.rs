//! What a leader knows of its followers in one leader epoch, and what follows: watermarks and ISR changes.
//!
//! Only the controller changes the ISR. While a request is pending, watermarks wait for old and new members alike
//! (KIP-497), and the request is pending until a newer partition state arrives, whatever the controller replied.

use std::collections::BTreeMap;

use skidway_protocol::{NodeId, Offset};
use skidway_storage::rules::Rule;

use super::messages::Position;
use crate::controller::IsrChange;
use crate::metadata::{BrokerEpoch, Image, PartitionState};

pub(super) struct Leadership {
    /// The log's end when this epoch began. An earlier leader may have committed anything below it.
    pub epoch_start: Offset,
    /// Everything below this is on disk on every member of the ISR.
    pub durable: Offset,
    pub pending: Option<IsrChange>,
    followers: BTreeMap<NodeId, Follower>,
}

struct Follower {
    /// None until it has fetched in this epoch, with a log that agrees with the leader's.
    report: Option<(BrokerEpoch, Position)>,
    /// The last time at which it is known to have held all that the leader did.
    caught_up_ms: u64,
    /// When it last fetched, and the leader's log end then.
    last_fetch: (u64, Offset),
    /// The oldest flush that it was asked for and has not reported, and since when.
    owed_flush: Option<(u64, Offset)>,
}

impl Follower {
    fn position(&self) -> Option<&Position> {
        self.report.as_ref().map(|(_, position)| position)
    }

    fn is_at(&self, end: Offset) -> bool {
        self.position().is_some_and(|position| position.end >= end)
    }

    fn lags(&self, leader_end: Offset, since_ms: u64) -> bool {
        (!self.is_at(leader_end) && self.caught_up_ms < since_ms)
            || self.owed_flush.is_some_and(|(asked_ms, _)| asked_ms < since_ms)
    }
}

impl Leadership {
    pub fn new(epoch_start: Offset) -> Self {
        Self { epoch_start, durable: Offset::ZERO, pending: None, followers: BTreeMap::new() }
    }

    /// Takes in a newer state of the same leader epoch.
    pub fn follow_state(&mut self, state: &PartitionState, now_ms: u64) {
        self.pending = None;
        for &node in state.replicas.iter().filter(|&&node| Some(node) != state.leader) {
            let new =
                Follower { report: None, caught_up_ms: now_ms, last_fetch: (now_ms, Offset::MAX), owed_flush: None };
            self.followers.entry(node).or_insert(new);
        }
    }

    /// Followers that were level with the leader stop being so now, however long ago they last fetched.
    pub fn before_append(&mut self, leader_end: Offset, now_ms: u64) {
        for follower in self.followers.values_mut().filter(|follower| follower.is_at(leader_end)) {
            follower.caught_up_ms = now_ms;
        }
    }

    pub fn record_fetch(
        &mut self,
        node: NodeId,
        epoch: BrokerEpoch,
        mut position: Position,
        leader_end: Offset,
        now_ms: u64,
    ) {
        let Some(follower) = self.followers.get_mut(&node) else { return };
        match &follower.report {
            Some((known, _)) if *known > epoch => return,
            // Flushes are also reported on their own, and may overtake a fetch.
            Some((known, old)) if *known == epoch => position.flushed = position.flushed.max(old.flushed),
            _ => {}
        }
        let (fetched_ms, end_then) = std::mem::replace(&mut follower.last_fetch, (now_ms, leader_end));
        if position.end >= leader_end {
            follower.caught_up_ms = now_ms;
        } else if position.end >= end_then {
            follower.caught_up_ms = follower.caught_up_ms.max(fetched_ms);
        }
        follower.report = Some((epoch, position));
    }

    /// Whether this run of the follower has shown, in this leader epoch, that its log agrees with the leader's.
    pub fn has_met(&self, node: NodeId, epoch: BrokerEpoch) -> bool {
        self.followers.get(&node).and_then(|follower| follower.report).is_some_and(|(known, _)| known == epoch)
    }

    pub fn record_flush(&mut self, node: NodeId, epoch: BrokerEpoch, flushed: Offset) {
        let report = self.followers.get_mut(&node).and_then(|follower| follower.report.as_mut());
        if let Some((_, position)) = report.filter(|(known, _)| *known == epoch) {
            position.flushed = position.flushed.max(flushed);
        }
    }

    /// Keeps time on each follower's progress towards `wanted`, so that one with a stuck disk leaves the ISR.
    pub fn track_flushes(&mut self, wanted: Offset, now_ms: u64) {
        for follower in self.followers.values_mut() {
            let flushed = follower.position().map_or(Offset::ZERO, |position| position.flushed);
            let still_owed = follower.owed_flush.filter(|&(_, offset)| flushed < offset);
            follower.owed_flush = still_owed.or((flushed < wanted).then_some((now_ms, wanted)));
        }
    }

    /// The least of `own` and of `pick` over the followers that a watermark must wait for. None while the ISR is too
    /// small for a watermark to move, or a member has yet to fetch.
    pub fn watermark(&self, state: &PartitionState, own: Offset, pick: impl Fn(&Position) -> Offset) -> Option<Offset> {
        if state.isr.len() < state.min_isr {
            return None;
        }
        let counts = |node: &NodeId| match (&self.pending, Rule::WaitForPendingIsr.holds()) {
            (Some(IsrChange::Add(joining, _)), true) if joining == node => true,
            (Some(IsrChange::Remove(leaving)), false) if leaving.contains(node) => false,
            _ => state.isr.contains(node),
        };
        let mut counted = self.followers.iter().filter(|(node, _)| counts(node));
        counted.try_fold(own, |least, (_, follower)| Some(least.min(pick(follower.position()?))))
    }

    /// The least log start among the ISR, which is what DeleteRecords waits for.
    pub fn low_watermark(&self, state: &PartitionState, own: Offset) -> Offset {
        let in_sync = self.followers.iter().filter(|(node, _)| state.isr.contains(node));
        in_sync
            .map(|(_, follower)| follower.position().map_or(Offset::ZERO, |position| position.start))
            .fold(own, Offset::min)
    }

    /// The offset that every assigned replica has compacted up to, whether it is running or not.
    pub fn cleaned_by_all(&self, own: Offset) -> Offset {
        let cleaned = |follower: &Follower| follower.position().map_or(Offset::ZERO, |position| position.cleaned);
        self.followers.values().map(cleaned).fold(own, Offset::min)
    }

    /// Followers in the ISR whose logs hold `offset`, for a consumer that would rather read nearby.
    pub fn holders(&self, state: &PartitionState, offset: Offset) -> impl Iterator<Item = NodeId> {
        let holds =
            move |follower: &Follower| follower.position().is_some_and(|at| (at.start..=at.end).contains(&offset));
        self.followers
            .iter()
            .filter(move |(node, follower)| state.isr.contains(node) && holds(follower))
            .map(|(node, _)| *node)
    }

    /// The members of the ISR that have not been caught up since `since_ms`.
    pub fn lagging(&self, state: &PartitionState, leader_end: Offset, since_ms: u64) -> Vec<NodeId> {
        let lagging = self
            .followers
            .iter()
            .filter(|(node, follower)| state.isr.contains(node) && follower.lags(leader_end, since_ms));
        lagging.map(|(node, _)| *node).collect()
    }

    pub fn propose_shrink(&mut self, state: &PartitionState, leader_end: Offset, since_ms: u64) {
        let lagging = self.lagging(state, leader_end, since_ms);
        if self.pending.is_none() && !lagging.is_empty() {
            self.pending = Some(IsrChange::Remove(lagging));
        }
    }

    /// Asks to add a follower that holds all that this leader or an earlier one may have committed (KAFKA-7128).
    pub fn propose_growth(
        &mut self,
        state: &PartitionState,
        image: &Image,
        high_watermark: Offset,
        leader_end: Offset,
        since_ms: u64,
    ) {
        if self.pending.is_some() || state.isr.len() == state.replicas.len() {
            return;
        }
        let ready = |(&node, follower): (&NodeId, &Follower)| {
            let (epoch, position) = follower.report.as_ref().filter(|_| !state.isr.contains(&node))?;
            let whole = position.end >= high_watermark.max(self.epoch_start)
                && position.flushed >= self.durable.max(self.epoch_start);
            let eligible = image.is_live_at(node, *epoch) || (!Rule::CheckBrokerEpoch.holds() && image.is_live(node));
            (whole && eligible && !follower.lags(leader_end, since_ms)).then_some(IsrChange::Add(node, *epoch))
        };
        self.pending = self.followers.iter().find_map(ready);
    }

    /// The leader itself did not run for `duration_ms`, which is no follower's fault (KIP-501).
    pub fn forgive(&mut self, duration_ms: u64) {
        for follower in self.followers.values_mut() {
            follower.caught_up_ms += duration_ms;
            follower.owed_flush.iter_mut().for_each(|(asked_ms, _)| *asked_ms += duration_ms);
        }
    }
}
