//! One replica: its log, and its part as leader or follower. No sockets, no clock, and no fsync but in a truncation.
//!
//! A follower never cuts its log to the high watermark, only where its leader epochs show a fork (KIP-101).

use std::sync::Arc;

use skidway_config::TopicSettings;
use skidway_protocol::batch::ValidBatch;
use skidway_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};
use skidway_storage::rules::Rule;
use skidway_storage::{AppendError, Appended, Log, LogError, Origin};

use super::leadership::Leadership;
use super::messages::{Marks, News, Position, Update};
use crate::metadata::{BrokerEpoch, Image, PartitionState};
use crate::reply::Records;

pub(super) struct Replica {
    pub node: NodeId,
    pub log: Log,
    pub state: Arc<PartitionState>,
    pub settings: Arc<TopicSettings>,
    /// Present while this node leads.
    pub leadership: Option<Leadership>,
    /// Someone waits for everything below this to be on disk on the whole ISR.
    pub flush_wanted: Offset,
    /// A follower's copy of [`Marks::removable_below`].
    removable_below: Offset,
    /// This leader reaches neither a controller nor its followers, so another has probably replaced it.
    pub stranded: bool,
}

/// How a follower's log relates to its leader's.
pub(super) enum Agreement {
    /// It is a prefix.
    Follows,
    Diverged {
        epoch: LeaderEpoch,
        end: Offset,
    },
    Disjoint,
}

impl Replica {
    pub fn new(node: NodeId, log: Log, state: Arc<PartitionState>, settings: Arc<TopicSettings>, now_ms: u64) -> Self {
        let (flush_wanted, removable_below) = (Offset::ZERO, Offset::ZERO);
        let mut replica =
            Self { node, log, state, settings, leadership: None, flush_wanted, removable_below, stranded: false };
        replica.begin_epoch(now_ms);
        replica
    }

    pub fn apply(&mut self, state: &Arc<PartitionState>, settings: &Arc<TopicSettings>, now_ms: u64) {
        if *settings != self.settings {
            self.log.set_settings(TopicSettings::clone(settings));
            self.settings = settings.clone();
            if self.leadership.is_some() && self.syncs_every_append() {
                self.flush_wanted = self.log.end_offset();
            }
        }
        let old = std::mem::replace(&mut self.state, state.clone());
        if old.leader_epoch != state.leader_epoch {
            self.begin_epoch(now_ms);
        } else if let Some(leadership) =
            self.leadership.as_mut().filter(|_| old.partition_epoch != state.partition_epoch)
        {
            leadership.follow_state(state, now_ms);
        }
    }

    fn begin_epoch(&mut self, now_ms: u64) {
        self.stranded = false;
        self.removable_below = Offset::ZERO;
        if self.state.leader == Some(self.node) {
            self.log.begin_epoch(self.state.leader_epoch);
            let mut leadership = Leadership::new(self.log.end_offset());
            leadership.follow_state(&self.state, now_ms);
            self.leadership = Some(leadership);
            // An earlier leader may have promised that any of it was on disk, so a replica that joins must flush it all.
            self.flush_wanted = self.log.end_offset();
        } else {
            self.leadership = None;
            self.flush_wanted = Offset::ZERO;
            if !Rule::TruncateByEpoch.holds() {
                let _ = self.log.truncate_to(self.log.high_watermark());
            }
        }
    }

    /// `flush.messages=1`: a record counts as committed only once it is on disk on the whole ISR.
    pub fn syncs_every_append(&self) -> bool {
        self.settings.flush_messages == 1
    }

    /// Checks the leader epoch that a client believes in (KIP-320).
    pub fn check_epoch(&self, claimed: Option<LeaderEpoch>) -> Result<(), ErrorCode> {
        match claimed.map(|claimed| claimed.cmp(&self.state.leader_epoch)) {
            Some(std::cmp::Ordering::Less) => Err(ErrorCode::FencedLeaderEpoch),
            Some(std::cmp::Ordering::Greater) => Err(ErrorCode::UnknownLeaderEpoch),
            _ => Ok(()),
        }
    }

    pub fn as_leader(&self, claimed: Option<LeaderEpoch>) -> Result<&Leadership, ErrorCode> {
        self.check_epoch(claimed)?;
        self.leadership.as_ref().ok_or(ErrorCode::NotLeaderOrFollower)
    }

    pub fn is_below_min_isr(&self) -> bool {
        self.state.isr.len() < self.state.min_isr
    }

    /// Moves the watermarks as far as the ISR allows. It must follow every change.
    pub fn advance(&mut self, now_ms: u64) {
        let synced = self.syncs_every_append();
        let Some(leadership) = &mut self.leadership else { return };
        leadership.track_flushes(self.flush_wanted, now_ms);
        if let Some(durable) = leadership.watermark(&self.state, self.log.flushed_offset(), |position| position.flushed)
        {
            leadership.durable = leadership.durable.max(durable);
        }
        if let Some(copied) = leadership.watermark(&self.state, self.log.end_offset(), |position| position.end) {
            self.log.set_high_watermark(if synced { copied.min(leadership.durable) } else { copied });
        }
    }

    /// Proposes to add a follower to the ISR, if one is ready.
    pub fn review_growth(&mut self, image: &Image, caught_up_since_ms: u64) {
        if let Some(leadership) = &mut self.leadership {
            let (high_watermark, end) = (self.log.high_watermark(), self.log.end_offset());
            leadership.propose_growth(&self.state, image, high_watermark, end, caught_up_since_ms);
        }
    }

    /// The caller has checked that this node leads.
    pub fn append(
        &mut self,
        batch: &ValidBatch,
        origin: Origin,
        now_ms: u64,
        wall_ms: i64,
    ) -> Result<Appended, AppendError> {
        let end = self.log.end_offset();
        self.leadership.iter_mut().for_each(|leadership| leadership.before_append(end, now_ms));
        let appended = self.log.append_as_leader(batch, self.state.leader_epoch, origin, wall_ms)?;
        let end = self.log.end_offset();
        if end - self.log.flushed_offset().max(self.flush_wanted) >= self.settings.flush_messages {
            self.flush_wanted = end;
        }
        Ok(appended)
    }

    pub fn marks(&self) -> Marks {
        let cleaned_by_all = |leadership: &Leadership| leadership.cleaned_by_all(self.log.cleaned_offset());
        Marks {
            start: self.log.start_offset(),
            high_watermark: self.log.high_watermark(),
            flush_wanted: self.flush_wanted,
            removable_below: self.leadership.as_ref().map_or(self.removable_below, cleaned_by_all),
        }
    }

    /// Compares a follower's log with this leader's. Only one that follows counts as progress (KAFKA-13141).
    pub fn meet_follower(&mut self, node: NodeId, epoch: BrokerEpoch, position: Position, now_ms: u64) -> Agreement {
        let (start, end) = (self.log.start_offset(), self.log.end_offset());
        // A fork below the start can no longer be found, and its producers' state would outlive a truncation.
        let ends_before_start = position.last_epoch.is_some_and(|last| Some(last) < self.log.epoch_at(start));
        let has_met = self.leadership.as_ref().is_some_and(|leadership| leadership.has_met(node, epoch));
        if start > Offset::ZERO && ends_before_start && !has_met {
            return Agreement::Disjoint;
        }
        if let Some(last) = position.last_epoch
            && let Some((epoch, end)) = self.log.end_offset_for_epoch(last)
            && (epoch < last || end < position.end)
        {
            return Agreement::Diverged { epoch, end };
        }
        if !(start..=end).contains(&position.end) {
            return Agreement::Disjoint;
        }
        self.leadership.iter_mut().for_each(|leadership| leadership.record_fetch(node, epoch, position, end, now_ms));
        Agreement::Follows
    }

    pub fn position(&self) -> Position {
        let (start, end) = (self.log.start_offset(), self.log.end_offset());
        Position {
            leader_epoch: self.state.leader_epoch,
            last_epoch: self.log.epoch_at(end - 1).filter(|_| start < end),
            start: self.log.flushed_start_offset(),
            end,
            flushed: self.log.flushed_offset(),
            cleaned: self.log.cleaned_offset(),
        }
    }

    /// Acts on a leader's answer, unless the role or the log has changed since the question (KAFKA-13207).
    pub fn follow(&mut self, update: Update, wall_ms: i64) -> Result<(), AppendError> {
        if self.leadership.is_some()
            || update.leader_epoch != self.state.leader_epoch
            || update.from != self.log.end_offset()
        {
            return Ok(());
        }
        match update.news {
            News::Records { marks, records, .. } => {
                if let Records::Copied(bytes) = &records
                    && !bytes.is_empty()
                {
                    self.log.append_as_follower(bytes, wall_ms)?;
                }
                self.log.set_high_watermark(marks.high_watermark);
                self.log.advance_start_offset(marks.start);
                (self.flush_wanted, self.removable_below) = (marks.flush_wanted, marks.removable_below);
            }
            News::Diverged { epoch, end } => {
                let own_end = self.log.end_offset_for_epoch(epoch).map_or(end, |(_, own_end)| own_end);
                self.truncate(end.min(own_end))?;
            }
            News::Restart { start, producers } => {
                tracing::info!(partition = self.log.name(), %start, "starting afresh at the leader's log start");
                self.log.reset_to(start, Some(&producers))?;
            }
        }
        Ok(())
    }

    fn truncate(&mut self, offset: Offset) -> Result<(), LogError> {
        let (partition, end) = (self.log.name(), self.log.end_offset());
        match offset < self.log.high_watermark() {
            true => {
                tracing::warn!(partition, %offset, %end, "cutting committed records that the new leader does not have")
            }
            false => {
                tracing::info!(partition, %offset, %end, "cutting uncommitted records that the new leader does not have")
            }
        }
        self.log.truncate_to(offset)
    }
}
