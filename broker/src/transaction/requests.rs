//! What a producer may do to its transactional id: start, add partitions, and end.
//!
//! `ConcurrentTransactions` means "ask again once the prepared transaction has completed", which the shell does on the
//! producer's behalf. No new epoch is granted until then: readers match an abort marker by producer id alone, so a late
//! marker would take the next transaction with it.
//!
//! The last epoch is never handed out. It is kept for the markers that fence the one before it.

use skidway_protocol::batch::Outcome;
use skidway_protocol::{ErrorCode, ProducerEpoch, ProducerId};

use super::record::{Partitions, Producer, State, Transaction, Version};
use super::shard::{Step, TransactionShard, log};
use crate::coordinator::wire::MAX_STRING_BYTES;

const LAST_EPOCH: i16 = i16::MAX;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Init {
    pub timeout_ms: i32,
    /// What a running producer holds when it asks for a new epoch (KIP-360).
    pub held: Option<Producer>,
    pub job_generation: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Grant {
    Granted(Producer),
    /// Nothing was done. Ask again with an unused producer id.
    NeedsId,
}

impl Producer {
    fn first(id: ProducerId) -> Self {
        Self { id, epoch: ProducerEpoch(0) }
    }

    pub(super) fn bumped(self) -> Self {
        Self { epoch: ProducerEpoch(self.epoch.0.saturating_add(1)), ..self }
    }

    fn is_usable(self) -> bool {
        self.epoch.0 < LAST_EPOCH
    }
}

impl Transaction {
    /// What the next transaction will write with.
    pub(super) fn successor(&self) -> Producer {
        self.next_id.map_or(self.producer, Producer::first)
    }

    fn check_current(&self, producer: Producer) -> Result<(), ErrorCode> {
        let current = self.successor();
        if producer == current && current.is_usable() {
            Ok(())
        } else if producer.id == current.id || self.previous.is_some_and(|previous| previous.id == producer.id) {
            Err(ErrorCode::ProducerFenced)
        } else {
            Err(ErrorCode::InvalidProducerIdMapping)
        }
    }

    fn check_settled(&self) -> Result<(), ErrorCode> {
        if matches!(self.state, State::Prepared(_)) { Err(ErrorCode::ConcurrentTransactions) } else { Ok(()) }
    }

    fn holds(&self, topic: &str, index: i32) -> bool {
        self.state == State::Ongoing && self.partitions.get(topic).is_some_and(|indexes| indexes.contains(&index))
    }
}

impl TransactionShard {
    pub fn init(
        &self,
        step: &mut Step<'_>,
        id: &str,
        init: Init,
        unused: Option<ProducerId>,
    ) -> Result<Grant, ErrorCode> {
        if id.is_empty() || id.len() > MAX_STRING_BYTES {
            return Err(ErrorCode::InvalidRequest);
        }
        if !(1..=self.limits.max_timeout_ms).contains(&init.timeout_ms) {
            return Err(ErrorCode::InvalidTransactionTimeout);
        }
        let known = self.get(id);
        let job_generation = init.job_generation.max(known.and_then(|known| known.job_generation));
        let mut producer = None;
        if let Some(known) = known {
            let is_repeat = init.held.is_some() && init.held == known.previous;
            let is_stale = !is_repeat && init.held.is_some_and(|held| held != known.successor());
            if is_stale || init.job_generation.is_some_and(|generation| Some(generation) < job_generation) {
                return Err(ErrorCode::ProducerFenced);
            }
            known.check_settled()?;
            if known.state == State::Ongoing {
                log(step, id, Transaction { previous: init.held, job_generation, ..known.fenced() });
                return Err(ErrorCode::ConcurrentTransactions);
            }
            let next = if is_repeat { known.producer } else { known.producer.bumped() };
            producer = next.is_usable().then_some(next);
        }
        let Some(producer) = producer.or(unused.map(Producer::first)) else { return Ok(Grant::NeedsId) };
        if known.is_none() {
            self.make_room(step)?;
        }
        let empty = Transaction {
            producer,
            previous: init.held,
            next_id: None,
            timeout_ms: init.timeout_ms,
            state: State::Empty,
            partitions: Partitions::new(),
            updated_ms: step.now.wall_ms,
            started_ms: -1,
            version: Version::V1,
            job_generation,
        };
        log(step, id, empty);
        Ok(Grant::Granted(producer))
    }

    /// Adds all of `partitions` or none.
    pub fn add(
        &self,
        step: &mut Step<'_>,
        id: &str,
        producer: Producer,
        partitions: &[(&str, i32)],
        version: Version,
    ) -> Result<(), ErrorCode> {
        // A partition that this node has not heard of would look deleted when its marker is due.
        if partitions.iter().any(|(topic, index)| step.image.topic(topic).and_then(|t| t.partition(*index)).is_none()) {
            return Err(ErrorCode::UnknownTopicOrPartition);
        }
        let known = self.settled(id, producer)?;
        if partitions.iter().all(|(topic, index)| known.holds(topic, *index)) {
            return Ok(());
        }
        let started_ms = if known.state == State::Ongoing { known.started_ms } else { step.now.wall_ms };
        let mut ongoing = Transaction { previous: None, state: State::Ongoing, started_ms, version, ..known.clone() };
        for (topic, index) in partitions {
            ongoing.partitions.entry((*topic).into()).or_default().insert(*index);
        }
        log(step, id, ongoing);
        Ok(())
    }

    /// Whether a write to this partition will be followed by a marker (KIP-890).
    pub fn verify(&self, id: &str, producer: Producer, topic: &str, index: i32) -> Result<(), ErrorCode> {
        if self.settled(id, producer)?.holds(topic, index) { Ok(()) } else { Err(ErrorCode::InvalidTxnState) }
    }

    /// Decides the transaction, and grants what the next one writes with. A repeat gets the same answer.
    pub fn end(
        &self,
        step: &mut Step<'_>,
        id: &str,
        producer: Producer,
        (outcome, version): (Outcome, Version),
        unused: Option<ProducerId>,
    ) -> Result<Grant, ErrorCode> {
        let known = self.find(id)?;
        if let State::Prepared(decided) | State::Complete(decided) = known.state {
            // Flink repeats a commit from a new process, which may speak the other version. An older client is told
            // of no new epoch, so an abort that moved the epoch has to fence it.
            let is_previous = known.previous == Some(producer) && known.version == Version::V2;
            let is_same_epoch = known.producer == producer && known.version == Version::V1;
            let is_repeat = match version {
                Version::V1 => is_same_epoch || (is_previous && decided == Outcome::Commit),
                Version::V2 => is_previous || (is_same_epoch && outcome == Outcome::Commit),
            };
            if is_repeat && decided != outcome {
                return Err(ErrorCode::InvalidTxnState);
            }
            if is_repeat && known.successor().is_usable() {
                return Ok(Grant::Granted(known.successor()));
            }
        }
        self.settled(id, producer)?;
        // In v2 a client cannot know whether its failed write began a transaction, so it may always abort.
        if known.state != State::Ongoing && (outcome, version) != (Outcome::Abort, Version::V2) {
            return Err(ErrorCode::InvalidTxnState);
        }
        let started_ms = if known.state == State::Ongoing { known.started_ms } else { step.now.wall_ms };
        let mut prepared = Transaction { state: State::Prepared(outcome), version, started_ms, ..known.clone() };
        if version == Version::V2 {
            prepared.previous = Some(producer);
            prepared.producer = producer.bumped();
            if !prepared.producer.is_usable() {
                let Some(unused) = unused else { return Ok(Grant::NeedsId) };
                prepared.next_id = Some(unused);
            }
        }
        let granted = prepared.successor();
        log(step, id, if prepared.partitions.is_empty() { prepared.completed(outcome) } else { prepared });
        Ok(Grant::Granted(granted))
    }

    /// Succeeds unless the markers of a decided transaction are still being written.
    pub fn check_complete(&self, id: &str) -> Result<(), ErrorCode> {
        self.get(id).map_or(Ok(()), Transaction::check_settled)
    }

    fn find(&self, id: &str) -> Result<&Transaction, ErrorCode> {
        self.get(id).ok_or(if id.is_empty() { ErrorCode::InvalidRequest } else { ErrorCode::InvalidProducerIdMapping })
    }

    fn settled(&self, id: &str, producer: Producer) -> Result<&Transaction, ErrorCode> {
        let known = self.find(id)?;
        known.check_current(producer)?;
        known.check_settled()?;
        Ok(known)
    }
}
