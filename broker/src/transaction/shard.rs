//! The transactional ids of one partition of `__transaction_state`: replay, timeouts, expiry and listing.
//!
//! An id is in at most one deadline set: `open` while a transaction is ongoing, `idle` between transactions, and
//! neither while prepared, since a decided transaction always completes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_protocol::batch::Outcome;
use skidway_protocol::{ErrorCode, Offset};

use super::record::{Partitions, Producer, Record, State, Transaction, Version};
use crate::coordinator::machine::{self, Machine, Now, Position};

pub(crate) type Step<'a> = machine::Step<'a, Record>;

/// Timeouts or expiries that go into one batch.
const DEADLINES_PER_STEP: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub max_timeout_ms: i32,
    pub id_expiration_ms: i64,
    pub max_ids: usize,
}

struct Entry {
    transaction: Transaction,
    written_at: Offset,
    deadline_ms: u64,
}

/// A prepared transaction, whose markers the shell must write before it calls [`TransactionShard::complete`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Decision {
    pub id: Arc<str>,
    pub producer: Producer,
    pub outcome: Outcome,
    pub partitions: Partitions,
    pub decided_at: Offset,
}

pub(crate) struct TransactionShard {
    pub(super) limits: Limits,
    entries: BTreeMap<Arc<str>, Entry>,
    open: BTreeSet<(u64, Arc<str>)>,
    idle: BTreeSet<(u64, Arc<str>)>,
    /// Prepared, and not yet handed to the shell.
    decided: BTreeSet<Arc<str>>,
}

impl TransactionShard {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            entries: BTreeMap::new(),
            open: BTreeSet::new(),
            idle: BTreeSet::new(),
            decided: BTreeSet::new(),
        }
    }

    pub fn get(&self, id: &str) -> Option<&Transaction> {
        self.entries.get(id).map(|entry| &entry.transaction)
    }

    pub fn transactions(&self) -> impl Iterator<Item = (&Arc<str>, &Transaction)> {
        self.entries.iter().map(|(id, entry)| (id, &entry.transaction))
    }

    /// Each prepared transaction comes out once per load, those found in the log included.
    pub fn poll_decision(&mut self) -> Option<Decision> {
        let id = self.decided.pop_first()?;
        let Entry { transaction, written_at, .. } = &self.entries[&id];
        let State::Prepared(outcome) = transaction.state else {
            unreachable!("replay keeps `decided` to the prepared")
        };
        let partitions = transaction.partitions.clone();
        Some(Decision { id, producer: transaction.producer, outcome, partitions, decided_at: *written_at })
    }

    /// Records that every marker of `decision` is on disk.
    pub fn complete(&self, step: &mut Step<'_>, decision: &Decision) {
        if let Some(entry) = self.entries.get(&decision.id).filter(|entry| entry.written_at == decision.decided_at) {
            log(step, &decision.id, entry.transaction.completed(decision.outcome));
        }
    }

    /// At the limit, a new id takes the place of the longest idle one: a Flink sink leaves an id behind at every
    /// checkpoint, and refusing the next would stop it. A job's id stays, because it holds the job's fence.
    pub(super) fn make_room(&self, step: &mut Step<'_>) -> Result<(), ErrorCode> {
        if self.entries.len() >= self.limits.max_ids {
            let mut idle = self.idle.iter().map(|(_, id)| id);
            let oldest = idle.find(|id| self.entries[*id].transaction.job_generation.is_none());
            step.log(Record { id: oldest.ok_or(ErrorCode::PolicyViolation)?.clone(), value: None });
        }
        Ok(())
    }
}

pub(super) fn log(step: &mut Step<'_>, id: &str, transaction: Transaction) {
    let value = Some(Transaction { updated_ms: step.now.wall_ms, ..transaction });
    step.log(Record { id: id.into(), value });
}

impl Machine for TransactionShard {
    type Record = Record;

    fn replay(&mut self, Record { id, value }: Record, at: Position, now: Now) {
        if let Some(old) = self.entries.remove(&id) {
            let scheduled = (old.deadline_ms, id.clone());
            match old.transaction.state {
                State::Ongoing => self.open.remove(&scheduled),
                State::Prepared(_) => self.decided.remove(&id),
                State::Empty | State::Complete(_) => self.idle.remove(&scheduled),
            };
            // More partitions do not move the deadline, whatever the wall clock has done since the start.
            if let Some(transaction) = value.as_ref().filter(|new| old.transaction.continues_as(new)) {
                self.open.insert(scheduled);
                self.entries.insert(id, Entry { transaction: transaction.clone(), written_at: at.offset, ..old });
                return;
            }
        }
        let Some(transaction) = value else { return };
        let deadline_ms = match transaction.state {
            State::Ongoing => now.end_of(transaction.started_ms, transaction.timeout_ms.into()),
            _ => now.end_of(transaction.updated_ms, self.limits.id_expiration_ms),
        };
        match transaction.state {
            State::Ongoing => self.open.insert((deadline_ms, id.clone())),
            State::Prepared(_) => self.decided.insert(id.clone()),
            State::Empty | State::Complete(_) => self.idle.insert((deadline_ms, id.clone())),
        };
        self.entries.insert(id, Entry { transaction, written_at: at.offset, deadline_ms });
    }

    fn next_deadline(&self) -> Option<u64> {
        self.open.first().into_iter().chain(self.idle.first()).map(|(deadline_ms, _)| *deadline_ms).min()
    }

    fn handle_deadline(&mut self, step: &mut Step<'_>) {
        let now_ms = step.now.monotonic_ms;
        let is_due = |(deadline_ms, _): &&(u64, Arc<str>)| *deadline_ms <= now_ms;
        for (_, id) in self.open.iter().take_while(is_due).take(DEADLINES_PER_STEP) {
            let open = &self.entries[id].transaction;
            tracing::info!(transactional_id = ?id, timeout_ms = open.timeout_ms, "aborting a transaction that timed out");
            // Nobody has replaced the producer, so it may still claim the new epoch and go on.
            let aborted = Transaction { previous: Some(open.producer), ..open.fenced() };
            log(step, id, aborted);
        }
        for (_, id) in self.idle.iter().take_while(is_due).take(DEADLINES_PER_STEP) {
            step.log(Record { id: id.clone(), value: None });
        }
    }
}

impl Transaction {
    fn continues_as(&self, new: &Self) -> bool {
        let identity = |transaction: &Self| (transaction.state, transaction.producer, transaction.started_ms);
        self.state == State::Ongoing && identity(self) == identity(new)
    }

    /// An abort whose markers carry a higher epoch, so that each partition refuses the old one from then on.
    pub(super) fn fenced(&self) -> Self {
        let (producer, state) = (self.producer.bumped(), State::Prepared(Outcome::Abort));
        Self { producer, previous: None, state, version: Version::V2, ..self.clone() }
    }

    pub(super) fn completed(&self, outcome: Outcome) -> Self {
        let state = State::Complete(outcome);
        Self { producer: self.successor(), next_id: None, state, partitions: Partitions::new(), ..*self }
    }
}
