//! The records of `__transaction_state`, in Kafka's format: one per transactional id, holding its whole state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::batch::Outcome;
use skidway_protocol::{ProducerEpoch, ProducerId};

use crate::coordinator::machine::{self, Encoded};
use crate::coordinator::wire::{FIRST_OWN_TAG, Malformed, Reader, Style, TooLong, Writer};

const KEY_TYPE: i16 = 0;
const VALUE_VERSION: i16 = 1;
const PREVIOUS_ID_TAG: u32 = 0;
const NEXT_ID_TAG: u32 = 1;
const CLIENT_VERSION_TAG: u32 = 2;
/// Kafka keeps the previous epoch in memory only, and so fences a retry that follows a failover.
const PREVIOUS_EPOCH_TAG: u32 = FIRST_OWN_TAG;
const JOB_GENERATION_TAG: u32 = FIRST_OWN_TAG + 1;

/// What a transactional writer stamps on its batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Empty,
    Ongoing,
    /// The outcome is decided, and its markers are being written.
    Prepared(Outcome),
    Complete(Outcome),
}

impl State {
    /// In the order of Kafka's status codes.
    const ALL: [(Self, &'static str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Prepared(Outcome::Commit), "PrepareCommit"),
        (Self::Prepared(Outcome::Abort), "PrepareAbort"),
        (Self::Complete(Outcome::Commit), "CompleteCommit"),
        (Self::Complete(Outcome::Abort), "CompleteAbort"),
    ];

    fn code(self) -> usize {
        Self::ALL.iter().position(|(state, _)| *state == self).expect("every state is listed")
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self.code()].1
    }

    /// Whether Kafka has a state of this name. Two of them are never stored.
    pub fn is_name(name: &str) -> bool {
        Self::ALL.iter().any(|(_, known)| *known == name) || matches!(name, "Dead" | "PrepareEpochFence")
    }
}

/// Which transaction protocol a request speaks (KIP-890).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    /// One epoch serves many transactions.
    V1,
    /// Every transaction ends with a new epoch.
    V2,
}

pub(crate) type Partitions = BTreeMap<Arc<str>, BTreeSet<i32>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Transaction {
    /// While prepared, what the markers carry.
    pub producer: Producer,
    /// Who may learn the current id and epoch by repeating a request, because it has not been fenced by another.
    pub previous: Option<Producer>,
    /// While prepared: the id that takes over on completion, because this one's epochs have run out.
    pub next_id: Option<ProducerId>,
    pub timeout_ms: i32,
    pub state: State,
    pub partitions: Partitions,
    pub updated_ms: i64,
    /// -1 until a transaction has begun.
    pub started_ms: i64,
    pub version: Version,
    /// The highest generation of a job that has used this id.
    pub job_generation: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub id: Arc<str>,
    pub value: Option<Transaction>,
}

impl machine::Record for Record {
    fn encode(&self) -> Result<Encoded, TooLong> {
        let key = Writer::new(KEY_TYPE, Style::Fixed).string(&self.id).finish()?;
        Ok(Encoded { key, value: self.value.as_ref().map(Transaction::encode).transpose()? })
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, Malformed> {
        let (KEY_TYPE, mut key) = Reader::open_fixed(key)? else { return Ok(None) };
        Ok(Some(Self { id: key.string()?, value: value.map(Transaction::decode).transpose()? }))
    }

    fn is_tombstone(&self) -> bool {
        self.value.is_none()
    }
}

impl Transaction {
    fn encode(&self) -> Result<Vec<u8>, TooLong> {
        let mut value = Writer::new(VALUE_VERSION, Style::Flexible);
        value.i64(self.producer.id.0).i16(self.producer.epoch.0).i32(self.timeout_ms).i8(self.state.code() as i8);
        if self.state == State::Empty {
            value.null();
        } else {
            value.array(&self.partitions, |value, (topic, indexes)| {
                value.string(topic).array(indexes.iter().copied(), Writer::i32).no_tags()
            });
        }
        value.i64(self.updated_ms).i64(self.started_ms).tags(|tags| {
            let previous_id = self.previous.map(|previous| previous.id).filter(|id| *id != self.producer.id);
            tags.add(PREVIOUS_ID_TAG, previous_id.map(|id| id.0), Writer::i64);
            tags.add(NEXT_ID_TAG, self.next_id.map(|id| id.0), Writer::i64);
            tags.add(CLIENT_VERSION_TAG, (self.version == Version::V2).then_some(2), Writer::i16);
            tags.add(PREVIOUS_EPOCH_TAG, self.previous.map(|previous| previous.epoch.0), Writer::i16);
            tags.add(JOB_GENERATION_TAG, self.job_generation.map(u64::cast_signed), Writer::i64);
        });
        value.finish()
    }

    fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (_, mut value) = Reader::open_value(bytes, 1, VALUE_VERSION)?;
        let producer = Producer { id: ProducerId(value.i64()?), epoch: ProducerEpoch(value.i16()?) };
        let timeout_ms = value.i32()?;
        let status = value.i8()?;
        let (state, _) = *State::ALL.get(status as u8 as usize).ok_or(Malformed::Unknown("status", status.into()))?;
        let partitions = value.array(|topic| {
            let entry = (topic.string()?, topic.array(Reader::i32)?);
            topic.skip_tags().map(|()| entry)
        })?;
        let (updated_ms, started_ms) = (value.i64()?, value.i64()?);
        let (mut previous_id, mut previous_epoch, mut next_id) = (producer.id, None, None);
        let (mut version, mut job_generation) = (Version::V1, None);
        value.tags(|tag, field| {
            match tag {
                PREVIOUS_ID_TAG => previous_id = ProducerId(field.i64()?),
                NEXT_ID_TAG => next_id = Some(ProducerId(field.i64()?)),
                CLIENT_VERSION_TAG if field.i16()? >= 2 => version = Version::V2,
                PREVIOUS_EPOCH_TAG => previous_epoch = Some(ProducerEpoch(field.i16()?)),
                JOB_GENERATION_TAG => job_generation = Some(field.i64()?.cast_unsigned()),
                _ => {}
            }
            Ok(())
        })?;
        let previous = previous_epoch.map(|epoch| Producer { id: previous_id, epoch });
        Ok(Self {
            producer,
            previous,
            next_id,
            timeout_ms,
            state,
            partitions,
            updated_ms,
            started_ms,
            version,
            job_generation,
        })
    }
}
