//! One machine, for one leader epoch of its partition.
//!
//! Every append to the partition, markers included, is made under this shard's lock and replayed before the lock is
//! released. The partition's own lock is taken inside it, never the other way round.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::select;
use parking_lot::Mutex;
use skidway_protocol::batch::{Marker, ValidBatch};
use skidway_protocol::{ErrorCode, LeaderEpoch, Offset, PartitionId, ProducerEpoch, ProducerId};
use skidway_storage::VerificationToken;
use skidway_storage::rules::Rule;
use tokio::sync::Notify;

use super::machine::{Now, Position, Step, TopicChange};
use super::{Backoff, Role, batches, load};
use crate::Broker;
use crate::host::Lane;
use crate::replica::{Partition, Receipt, Stage};

/// Kafka's `offsets.commit.timeout.ms`. Every request that a coordinator serves is safe to repeat.
const COMMIT_TIMEOUT_MS: u64 = 5000;
const TIMER_RETRY_MS: u64 = 500;
/// A backlog of deadlines lets other tasks run after this many steps.
const TIMER_STEPS_PER_TURN: u32 = 64;

/// How safe the log must be, as far as the machine had replayed it, before a reply is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hold {
    Nothing,
    Committed,
    Durable,
}

/// A producer on whose behalf records are written, with what [`Shard::verification`] gave before it was verified.
#[derive(Clone, Copy)]
pub(crate) struct Enlisted {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
    pub token: Option<VerificationToken>,
}

/// On whose account a step runs.
#[derive(Clone, Copy)]
enum Cause {
    Request,
    Transaction(Enlisted),
    Deadline,
}

pub(super) struct Active<M> {
    pub machine: M,
    pub partition: Arc<Partition>,
    /// The machine has replayed everything below this.
    pub end: Offset,
    /// When the timer task will next look.
    pub wakes_ms: u64,
}

enum State<M> {
    Loading,
    Active(Active<M>),
    Closed,
}

pub(crate) struct Shard<M> {
    pub id: PartitionId,
    pub epoch: LeaderEpoch,
    state: Mutex<State<M>>,
    /// Rung when the shard has loaded or closed.
    moved_on: Notify,
    /// Rung when it has replayed something or closed.
    replayed: Notify,
    earlier_deadline: Notify,
}

pub(super) fn now(broker: &Broker) -> Now {
    Now { monotonic_ms: broker.host.monotonic_ms(), wall_ms: broker.host.wall_ms() }
}

/// What a client is told when the shard's log cannot be written or committed.
fn wire_error(error: ErrorCode) -> ErrorCode {
    match error {
        // Another node leads, or soon will.
        ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch | ErrorCode::KafkaStorageError => {
            ErrorCode::NotCoordinator
        }
        // These are about the request.
        ErrorCode::MessageTooLarge | ErrorCode::InvalidProducerEpoch => error,
        // Too few replicas, or too slow.
        _ => ErrorCode::CoordinatorNotAvailable,
    }
}

impl<M> State<M> {
    fn active(&mut self) -> Result<&mut Active<M>, ErrorCode> {
        match self {
            Self::Loading => Err(ErrorCode::CoordinatorLoadInProgress),
            Self::Active(active) => Ok(active),
            Self::Closed => Err(ErrorCode::NotCoordinator),
        }
    }
}

impl<M: Role> Shard<M> {
    pub(super) fn open(broker: &Arc<Broker>, id: PartitionId, epoch: LeaderEpoch) -> Arc<Self> {
        let (moved_on, replayed, earlier_deadline) = Default::default();
        let shard =
            Arc::new(Self { id, epoch, state: Mutex::new(State::Loading), moved_on, replayed, earlier_deadline });
        let (own, owner) = (shard.clone(), broker.clone());
        broker.host.spawn(Lane::Io, async move {
            let serve = async {
                own.activate(&owner, load::load(&owner, &own).await);
                own.keep_time(&owner).await;
            };
            own.while_open(serve).await;
        });
        shard
    }

    fn activate(self: &Arc<Self>, broker: &Arc<Broker>, mut active: Active<M>) {
        let mut state = self.state.lock();
        if matches!(*state, State::Loading) {
            active.machine.activate(now(broker));
            active.machine.follow_up(broker, self);
            *state = State::Active(active);
            self.moved_on.notify_waiters();
        }
    }

    pub(super) fn close(&self) {
        let _unloaded = std::mem::replace(&mut *self.state.lock(), State::Closed);
        self.moved_on.notify_waiters();
        self.replayed.notify_waiters();
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(*self.state.lock(), State::Closed)
    }

    /// None unless the shard has loaded.
    pub(super) fn peek<T>(&self, read: impl FnOnce(&M) -> T) -> Option<T> {
        self.state.lock().active().ok().map(|active| read(&active.machine))
    }

    async fn reaches(&self, wanted: impl Fn(&State<M>) -> bool) {
        loop {
            let moved_on = self.moved_on.notified();
            if wanted(&self.state.lock()) {
                return;
            }
            moved_on.await;
        }
    }

    pub(super) async fn loaded(&self) -> Result<(), ErrorCode> {
        self.reaches(|state| !matches!(state, State::Loading)).await;
        self.state.lock().active().map(drop)
    }

    /// Runs `work` until it ends or the shard closes.
    pub async fn while_open(&self, work: impl Future<Output = ()>) {
        select(pin!(self.reaches(|state| matches!(state, State::Closed))), pin!(work)).await;
    }

    pub(super) fn topics_changed(&self, broker: &Broker, change: TopicChange) {
        if let Ok(active) = self.state.lock().active() {
            active.machine.topics_changed(change, now(broker));
            self.review_timer(active);
        }
    }

    /// After an error, what `decide` logged may or may not take effect.
    pub async fn run<T>(
        self: &Arc<Self>,
        broker: &Arc<Broker>,
        hold: Hold,
        decide: impl FnOnce(&mut M, &mut Step<'_, M::Record>) -> T,
    ) -> Result<T, ErrorCode> {
        let (reply, end) = self.step(broker, hold, Cause::Request, decide)?;
        self.settle(broker, hold, end).await.map(|()| reply)
    }

    /// Decides again after each write to the shard, until the reply is final or `patience_ms` has passed.
    pub async fn run_until<T>(
        self: &Arc<Self>,
        broker: &Arc<Broker>,
        (hold, patience_ms): (Hold, u64),
        mut decide: impl FnMut(&mut M, &mut Step<'_, M::Record>) -> T,
        is_final: impl Fn(&T) -> bool,
    ) -> Result<T, ErrorCode> {
        let deadline_ms = broker.host.monotonic_ms() + patience_ms;
        loop {
            let replayed = self.replayed.notified();
            let (reply, end) = self.step(broker, hold, Cause::Request, &mut decide)?;
            let has_time = || broker.host.monotonic_ms() < deadline_ms;
            if is_final(&reply) || !has_time() || broker.host.timeout_at(deadline_ms, replayed).await.is_none() {
                return self.settle(broker, hold, end).await.map(|()| reply);
            }
        }
    }

    /// Decides again after each failure. Call it inside [`Shard::while_open`].
    pub async fn run_persistently(
        self: &Arc<Self>,
        broker: &Arc<Broker>,
        hold: Hold,
        decide: impl Fn(&mut M, &mut Step<'_, M::Record>),
    ) {
        let mut backoff = Backoff::default();
        while self.run(broker, hold, &decide).await.is_err() {
            backoff.wait(broker, broker.image().index).await;
        }
    }

    /// `None` if the producer's transaction is already open in this partition, and so needs no verifying.
    pub fn verification(&self, id: ProducerId, epoch: ProducerEpoch) -> Result<Option<VerificationToken>, ErrorCode> {
        self.state.lock().active()?.partition.token_unless_open(id, epoch).map_err(wire_error)
    }

    /// Writes inside a producer's transaction, and waits for the disk as all of a transaction's data does.
    /// `ConcurrentTransactions` means that a marker came since the verification, and nothing was written.
    pub async fn run_in_transaction<T>(
        self: &Arc<Self>,
        broker: &Arc<Broker>,
        producer: Enlisted,
        decide: impl FnOnce(&mut M, &mut Step<'_, M::Record>) -> T,
    ) -> Result<T, ErrorCode> {
        let (reply, end) = self.step(broker, Hold::Durable, Cause::Transaction(producer), decide)?;
        self.settle(broker, Hold::Durable, end).await.map(|()| reply)
    }

    /// `batch` must hold `marker`. The errors are those of an append.
    pub fn append_marker(&self, batch: &ValidBatch, marker: Marker) -> Result<Receipt, ErrorCode> {
        let mut state = self.state.lock();
        let active = state.active().map_err(|_| ErrorCode::NotLeaderOrFollower)?;
        let appended = active.partition.append_as_coordinator(batch, Some(self.epoch), Stage::Durable);
        let receipt = appended.map_err(|refusal| refusal.code())?;
        active.end = receipt.end;
        active.machine.replay_marker(batch.header.producer_id, marker.outcome);
        self.replayed.notify_waiters();
        Ok(receipt)
    }

    /// Decides, appends and replays. Returns the reply, and how far the machine has replayed.
    fn step<T>(
        self: &Arc<Self>,
        broker: &Arc<Broker>,
        hold: Hold,
        cause: Cause,
        decide: impl FnOnce(&mut M, &mut Step<'_, M::Record>) -> T,
    ) -> Result<(T, Offset), ErrorCode> {
        let mut state = self.state.lock();
        let active = state.active()?;
        let image = broker.image();
        if image.partition(self.id).is_none_or(|state| state.leader_epoch != self.epoch) {
            return Err(ErrorCode::NotCoordinator);
        }
        if let Cause::Transaction(Enlisted { id, epoch, token }) = cause
            && Rule::VerifyTransactions.holds()
            && !active.partition.expects_marker(id, epoch, token)
        {
            return Err(ErrorCode::ConcurrentTransactions);
        }
        let mut step = Step { now: now(broker), image: &image, uuid: &|| broker.host.uuid(), records: Vec::new() };
        let reply = decide(&mut active.machine, &mut step);
        let mut written = Ok(());
        if !step.records.is_empty() {
            written = self.write(active, hold, cause, step.records, step.now);
            active.machine.follow_up(broker, self);
            self.replayed.notify_waiters();
        }
        self.review_timer(active);
        written.map(|()| (reply, active.end)).map_err(wire_error)
    }

    fn write(
        &self,
        active: &mut Active<M>,
        hold: Hold,
        cause: Cause,
        records: Vec<M::Record>,
        now: Now,
    ) -> Result<(), ErrorCode> {
        let producer =
            if let Cause::Transaction(Enlisted { id, epoch, .. }) = cause { Some((id, epoch)) } else { None };
        let size = batches::Size {
            max_bytes: active.partition.settings_as_leader()?.max_message_bytes as usize,
            is_binding: M::LIMITS_BATCHES && !matches!(cause, Cause::Deadline),
        };
        let stage = if hold == Hold::Durable { Stage::Durable } else { Stage::Committed };
        let mut rest = records.into_iter();
        while rest.len() > 0 {
            let batch = batches::build(rest.as_slice(), producer, size, now.wall_ms).inspect_err(|_| {
                let (topic, partition, limit) = (M::TOPIC, self.id.index, size.max_bytes);
                tracing::warn!(
                    topic,
                    partition,
                    limit,
                    "a request's records exceed max.message.bytes, or hold too long a name"
                );
            })?;
            let appended = active.partition.append_as_coordinator(&batch, Some(self.epoch), stage);
            let receipt = appended.map_err(|refusal| refusal.code())?;
            active.end = receipt.end;
            for (offset, record) in (receipt.base_offset.0..receipt.end.0).map(Offset).zip(&mut rest) {
                active.machine.replay(record, Position { offset, transaction: producer.map(|(id, _)| id) }, now);
            }
        }
        Ok(())
    }

    async fn settle(&self, broker: &Broker, hold: Hold, end: Offset) -> Result<(), ErrorCode> {
        let stage = match hold {
            Hold::Nothing => return Ok(()),
            Hold::Committed => Stage::Committed,
            Hold::Durable => Stage::Durable,
        };
        let partition = self.state.lock().active()?.partition.clone();
        let settled = broker.host.timeout(COMMIT_TIMEOUT_MS, partition.wait(self.epoch, end, stage)).await;
        settled.unwrap_or(Err(ErrorCode::RequestTimedOut)).map_err(wire_error)
    }

    fn review_timer(&self, active: &mut Active<M>) {
        if let Some(deadline_ms) = active.machine.next_deadline().filter(|deadline_ms| *deadline_ms < active.wakes_ms) {
            active.wakes_ms = deadline_ms;
            self.earlier_deadline.notify_one();
        }
    }

    async fn keep_time(self: &Arc<Self>, broker: &Arc<Broker>) {
        let plan = |active: &mut Active<M>| {
            let deadline_ms = active.machine.next_deadline();
            active.wakes_ms = deadline_ms.unwrap_or(u64::MAX);
            deadline_ms
        };
        let mut steps = 0u32;
        loop {
            let Ok(deadline_ms) = self.state.lock().active().map(plan) else { return };
            match deadline_ms {
                None => self.earlier_deadline.notified().await,
                Some(deadline_ms) if deadline_ms > broker.host.monotonic_ms() => {
                    broker.host.timeout_at(deadline_ms, self.earlier_deadline.notified()).await;
                }
                Some(_) => {
                    steps = steps.wrapping_add(1);
                    if self.step(broker, Hold::Nothing, Cause::Deadline, M::handle_deadline).is_err() {
                        broker.host.sleep(TIMER_RETRY_MS).await;
                    } else if steps.is_multiple_of(TIMER_STEPS_PER_TURN) {
                        broker.host.sleep(1).await;
                    }
                }
            }
        }
    }
}
