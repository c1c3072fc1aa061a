//! A replica under its lock, with all who wait on it.
//!
//! Every change goes through [`Partition::update`], which afterwards compares the replica with how it last looked and
//! wakes whoever cares. No fsync of the normal path happens under the lock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use skidway_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId};
use skidway_storage::{Flush, Log, LogError};
use tokio::sync::oneshot;

use super::Shared;
use super::messages::{Marks, Position};
use super::state::Replica;
use super::watch::{Subscribers, Watch};
use crate::controller::LogEnd;
use crate::host::Lane;

const FLUSH_RETRY_MS: u64 = 500;

pub(crate) struct Partition {
    pub id: PartitionId,
    pub topic: Arc<str>,
    pub(super) shared: Arc<Shared>,
    pub(super) inner: Mutex<Inner>,
}

/// How safe a write must be before its writer hears of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// In the leader's log, and on its disk if `flush.messages` says so.
    Written,
    /// Below the high watermark.
    Committed,
    /// On disk on every member of the ISR.
    Durable,
}

pub(super) enum Slot {
    Online(Box<Replica>),
    /// Flushed data is wrong or missing. The replica refills once another node leads. It reached this far,
    /// if that is known.
    Damaged(Option<LogEnd>),
    /// The disk failed. The replica stays offline until the node restarts.
    Failed,
    Closed,
}

type Waiter = (Offset, oneshot::Sender<Result<(), ErrorCode>>);

pub(super) struct Inner {
    pub slot: Slot,
    pub consumers: Subscribers,
    pub followers: Subscribers,
    /// The leader that this replica follows, and the watch of the task that fetches from it.
    pub fetcher: Option<(NodeId, Arc<Watch>)>,
    /// By [`Stage`], in order of offset. All belong to the present leader epoch.
    waiters: [VecDeque<Waiter>; 3],
    seen: Option<Seen>,
    pub(super) listed_unflushed: bool,
    flushing: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Seen {
    position: Position,
    marks: Marks,
    last_stable: Offset,
    low_watermark: Offset,
    partition_epoch: u32,
    isr_size: usize,
    isr_change_pending: bool,
}

/// The end of a wait. It fails if leadership is lost or the ISR shrinks too far, and the write may then still commit.
pub(crate) struct Wait(Option<oneshot::Receiver<Result<(), ErrorCode>>>);

impl Wait {
    pub fn is_over(&self) -> bool {
        self.0.is_none()
    }

    pub async fn over(&mut self) -> Result<(), ErrorCode> {
        let Some(outcome) = &mut self.0 else { return Ok(()) };
        outcome.await.unwrap_or(Err(ErrorCode::NotLeaderOrFollower))
    }
}

impl Inner {
    pub fn replica(&mut self) -> Result<&mut Replica, ErrorCode> {
        match &mut self.slot {
            Slot::Online(replica) => Ok(replica),
            Slot::Damaged(_) | Slot::Failed => Err(ErrorCode::KafkaStorageError),
            Slot::Closed => Err(ErrorCode::NotLeaderOrFollower),
        }
    }

    /// Whether the replica has entered a leader epoch during this update.
    pub fn is_new_epoch(&self) -> bool {
        let Slot::Online(replica) = &self.slot else { return false };
        self.seen.is_none_or(|seen| seen.position.leader_epoch != replica.state.leader_epoch)
    }

    /// Starts to wait for everything below `end`. The caller has checked that this node leads.
    pub fn wait(&mut self, end: Offset, stage: Stage, now_ms: u64) -> Result<Wait, ErrorCode> {
        let replica = self.replica()?;
        if stage == Stage::Durable {
            replica.flush_wanted = replica.flush_wanted.max(end);
        }
        replica.advance(now_ms);
        if reached(replica, stage) >= end || (stage == Stage::Written && replica.flush_wanted < end) {
            return Ok(Wait(None));
        }
        let (sender, outcome) = oneshot::channel();
        let waiters = &mut self.waiters[stage as usize];
        while waiters.pop_front_if(|(_, sender)| sender.is_closed()).is_some() {}
        waiters.insert(waiters.partition_point(|(other, _)| *other <= end), (end, sender));
        Ok(Wait(Some(outcome)))
    }
}

fn reached(replica: &Replica, stage: Stage) -> Offset {
    match stage {
        Stage::Written => replica.log.flushed_offset(),
        Stage::Committed => replica.log.high_watermark(),
        Stage::Durable => replica.leadership.as_ref().map_or(Offset::ZERO, |leadership| leadership.durable),
    }
}

/// A flush that someone waits for is still to do. A new log start counts, since DeleteRecords waits for it.
fn owes_flush(replica: &Replica) -> bool {
    let log = &replica.log;
    log.flushed_offset() < replica.flush_wanted.min(log.end_offset()) || log.flushed_start_offset() < log.start_offset()
}

impl Partition {
    pub(super) fn new(id: PartitionId, topic: Arc<str>, shared: Arc<Shared>) -> Arc<Self> {
        let (consumers, followers, waiters) = Default::default();
        let inner = Inner {
            slot: Slot::Closed,
            consumers,
            followers,
            fetcher: None,
            waiters,
            seen: None,
            listed_unflushed: false,
            flushing: false,
        };
        Arc::new(Self { id, topic, shared, inner: Mutex::new(inner) })
    }

    pub(super) fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Inner, u64) -> T) -> T {
        let mut inner = self.inner.lock();
        let now_ms = self.shared.host.monotonic_ms();
        let result = change(&mut inner, now_ms);
        if inner.replica().is_ok_and(|replica| replica.log.is_fenced()) {
            tracing::error!(topic = %self.topic, partition = self.id.index, "a disk fault takes this replica offline until the node restarts");
            inner.slot = Slot::Failed;
        }
        self.announce(&mut inner, now_ms);
        result
    }

    /// Like [`Partition::update`], and does nothing for a replica that is not online.
    pub(super) fn with_replica<T>(self: &Arc<Self>, change: impl FnOnce(&mut Replica, u64) -> T) -> Option<T> {
        self.update(|inner, now_ms| inner.replica().ok().map(|replica| change(replica, now_ms)))
    }

    fn announce(self: &Arc<Self>, inner: &mut Inner, now_ms: u64) {
        let Slot::Online(replica) = &mut inner.slot else { return self.announce_offline(inner) };
        replica.advance(now_ms);
        let own_start = replica.log.flushed_start_offset();
        let leadership = replica.leadership.as_ref();
        let new = Seen {
            position: replica.position(),
            marks: replica.marks(),
            last_stable: replica.log.last_stable_offset(),
            low_watermark: leadership
                .map_or(own_start, |leadership| leadership.low_watermark(&replica.state, own_start)),
            partition_epoch: replica.state.partition_epoch,
            isr_size: replica.state.isr.len(),
            isr_change_pending: leadership.is_some_and(|leadership| leadership.pending.is_some()),
        };
        if let Some(old) = inner.seen.filter(|old| old.isr_size != new.isr_size && leadership.is_some()) {
            let metrics = &self.shared.metrics;
            if new.isr_size < old.isr_size { &metrics.isr_shrinks } else { &metrics.isr_expands }.inc();
        }
        let old = inner.seen.replace(new).filter(|old| old.position.leader_epoch == new.position.leader_epoch);
        let differs = |pick: fn(&Seen) -> [Offset; 3]| old.is_none_or(|old| pick(&old) != pick(&new));

        for (stage, waiters) in [Stage::Written, Stage::Committed, Stage::Durable].into_iter().zip(&mut inner.waiters) {
            if old.is_none() || replica.stranded {
                waiters.clear();
            }
            while let Some((_, sender)) = waiters.pop_front_if(|(end, _)| *end <= reached(replica, stage)) {
                let _ = sender.send(Ok(()));
            }
            if stage != Stage::Written && replica.is_below_min_isr() {
                waiters.drain(..).for_each(|(_, sender)| _ = sender.send(Err(ErrorCode::NotEnoughReplicasAfterAppend)));
            }
        }
        if differs(|seen| [seen.marks.high_watermark, seen.last_stable, seen.low_watermark]) {
            inner.consumers.wake(self.id);
        }
        // Only consumers that read from a follower need its high watermark promptly, and they need racks.
        let committed_more = old.is_none_or(|old| old.marks.high_watermark != new.marks.high_watermark);
        if differs(|seen| [seen.position.end, seen.marks.start, seen.marks.flush_wanted])
            || old.is_some_and(|old| old.partition_epoch != new.partition_epoch)
            || (committed_more && self.shared.settings.broker_rack.is_some())
        {
            inner.followers.wake(self.id);
        } else if old.is_some_and(|old| old.marks != new.marks) {
            inner.followers.mark_quietly(self.id);
        }
        if new.isr_change_pending
            && old.is_none_or(|old| !old.isr_change_pending || old.partition_epoch != new.partition_epoch)
        {
            self.shared.isr_changes.mark(self.id);
        }
        if let Some((_, fetcher)) =
            inner.fetcher.as_ref().filter(|_| old.is_none_or(|old| old.position != new.position))
        {
            fetcher.mark(self.id);
            if old.is_some_and(|old| old.position.flushed < new.position.flushed.min(new.marks.flush_wanted)) {
                self.shared.flushes_to_report.mark(self.id);
            }
        }

        if owes_flush(replica) && !std::mem::replace(&mut inner.flushing, true) {
            self.shared.host.spawn(Lane::Io, self.clone().flush_while_owed());
        }
        if replica.log.needs_flush() && !std::mem::replace(&mut inner.listed_unflushed, true) {
            self.schedule_flush(replica.settings.flush_ms);
        }
    }

    fn announce_offline(&self, inner: &mut Inner) {
        inner.seen = None;
        inner.waiters.iter_mut().for_each(VecDeque::clear);
        inner.consumers.wake(self.id);
        inner.fetcher.take().into_iter().for_each(|(_, fetcher)| fetcher.mark(self.id));
        let mut offline = self.shared.offline.lock();
        if matches!(inner.slot, Slot::Closed) {
            offline.remove(&self.id);
        } else if let std::collections::btree_map::Entry::Vacant(entry) = offline.entry(self.id) {
            entry.insert(false);
            self.shared.went_offline.notify_one();
        }
    }

    /// The background flusher's next round will do, unless `flush.ms` is shorter than that.
    fn schedule_flush(self: &Arc<Self>, flush_ms: i64) {
        if flush_ms >= self.shared.settings.log_flush_scheduler_interval_ms {
            return self.shared.unflushed.mark_quietly(self.id);
        }
        let (partition, due) = (self.clone(), self.shared.host.sleep(flush_ms as u64));
        self.shared.host.spawn(Lane::Io, async move {
            due.await;
            partition.flush_in_background().await;
        });
    }

    pub(super) async fn flush_in_background(self: &Arc<Self>) {
        self.flush(Log::plan_flush).await;
        self.update(|inner, _| inner.listed_unflushed = false);
    }

    /// Group commit: each fsync covers all that was appended while the last one ran.
    async fn flush_while_owed(self: Arc<Self>) {
        let still_owed = |inner: &mut Inner| {
            inner.flushing = inner.replica().is_ok_and(|replica| owes_flush(replica));
            inner.flushing
        };
        while still_owed(&mut self.inner.lock()) {
            if !self.flush(Log::plan_flush).await {
                self.shared.host.sleep(FLUSH_RETRY_MS).await;
            }
        }
    }

    /// Plans under the lock and runs outside it. Gives whether there was work, and it went well.
    pub(super) async fn flush(self: &Arc<Self>, plan: impl FnOnce(&mut Log) -> Option<Flush>) -> bool {
        let Some(flush) = self.with_replica(|replica, _| plan(&mut replica.log)).flatten() else { return false };
        let partition = self.clone();
        self.shared.flushes.0.fetch_add(1, Ordering::Relaxed);
        self.shared.host.blocking(move || partition.finish_flush(flush)).await
    }

    fn finish_flush(self: &Arc<Self>, flush: Flush) -> bool {
        let started_us = self.shared.host.monotonic_us();
        let flushed = flush.run();
        self.shared.metrics.flushes.observe((self.shared.host.monotonic_us() - started_us) as f64 / 1e6);
        self.shared.flushes.1.fetch_add(1, Ordering::Relaxed);
        let result = self.with_replica(|replica, _| replica.log.finish_flush(flushed));
        result.is_some_and(|result| result.map_err(|error| self.fault("flush", &error)).is_ok())
    }

    /// Reports a log's error, and gives its code. Damage takes the replica offline if it can be refilled from another.
    /// It must not be called under the lock.
    pub(super) fn fault(self: &Arc<Self>, action: &str, error: &LogError) -> ErrorCode {
        if !matches!(error, LogError::OutOfRange { .. } | LogError::Closed | LogError::Superseded) {
            tracing::error!(topic = %self.topic, partition = self.id.index, "cannot {action} the log: {error}");
        }
        if matches!(error, LogError::Damaged(_)) {
            self.update(|inner, _| {
                if let Ok(replica) = inner.replica()
                    && replica.state.isr.len() > usize::from(replica.leadership.is_some())
                {
                    inner.slot = Slot::Damaged(Some(LogEnd::of(&replica.log)));
                }
            });
        }
        error.code()
    }

    /// Waits until everything below `end` has reached `stage`, provided that this node leads in `epoch` throughout.
    pub async fn wait(self: &Arc<Self>, epoch: LeaderEpoch, end: Offset, stage: Stage) -> Result<(), ErrorCode> {
        let mut wait = self.update(|inner, now_ms| {
            inner.replica()?.as_leader(Some(epoch)).map_err(|_| ErrorCode::NotLeaderOrFollower)?;
            inner.wait(end, stage, now_ms)
        })?;
        wait.over().await
    }

    /// Takes the replica out of use, and gives its log if it was online.
    pub(super) fn take_log(self: &Arc<Self>) -> Option<Log> {
        match self.update(|inner, _| std::mem::replace(&mut inner.slot, Slot::Closed)) {
            Slot::Online(replica) => Some(replica.log),
            _ => None,
        }
    }

    /// Gives whether nothing was left unflushed. Blocks.
    pub(super) fn close(self: &Arc<Self>) -> bool {
        let unreported = self.shared.offline.lock().get(&self.id) == Some(&false);
        let Some(mut log) = self.take_log() else { return !unreported };
        let closed = log.plan_checkpoint().map_or(Ok(()), |checkpoint| log.finish_flush(checkpoint.run()));
        closed.map_err(|error| self.fault("close", &error)).is_ok()
    }
}
