//! The changelog's records. `docs/jobs.md` describes the format.
//!
//! A key is a version byte, a kind byte and the entry's name. Keyed state goes to the partition whose
//! range holds its key group, and everything else to partition 0. A null value deletes an entry.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skidway_plan::{OperatorId, StateName};
use skidway_protocol::PartitionId;
use skidway_protocol::batch::ValidBatch;

use super::range::KeyRange;
use super::{Progress, Split, SplitState, damaged};
use crate::batching::Batcher;
use crate::key::{KeyGroup, KeyGroups, take};
use crate::rows::Watermark;
use crate::{Failure, Topic};

const VERSION: u8 = 1;
const PROGRESS: u8 = 0;
const SPLIT: u8 = 1;
const WATERMARK: u8 = 2;
const KEYED: u8 = 3;
const UNKEYED: u8 = 4;
const MARK: u8 = 5;
/// What a keyed entry's key has before the name: the version, the kind, the operator and the key group.
pub(super) const KEYED_PREFIX_BYTES: usize = 12;

/// Both counts are fixed when the job is created.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changelog {
    pub topic: Topic,
    pub key_groups: u16,
}

impl Changelog {
    /// The topic's `delete.retention.ms`. It is short because every closed window leaves a tombstone.
    pub const TOMBSTONE_RETENTION_MS: i64 = 60_000;

    pub(super) fn partition_of(&self, group: KeyGroup) -> i32 {
        KeyGroups(self.key_groups).owner(group, self.topic.partitions as usize) as i32
    }
}

/// The key that [`Changes::put_keyed`] writes.
pub(super) fn keyed_key(operator: OperatorId, group: KeyGroup, name: &[&[u8]]) -> Vec<u8> {
    let mut key = Vec::with_capacity(KEYED_PREFIX_BYTES + name.iter().map(|part| part.len()).sum::<usize>());
    let prefix = [&[VERSION, KEYED][..], &operator.0.to_be_bytes(), &group.0.to_be_bytes()];
    prefix.iter().chain(name).for_each(|part| key.extend_from_slice(part));
    key
}

pub(super) fn is_keyed(key: &[u8]) -> bool {
    key.starts_with(&[VERSION, KEYED])
}

pub(super) fn keyed_range() -> KeyRange {
    KeyRange::prefixed(vec![VERSION, KEYED])
}

/// The operator's keyed entries.
pub(super) fn operator_range(operator: OperatorId) -> KeyRange {
    KeyRange::prefixed([&[VERSION, KEYED][..], &operator.0.to_be_bytes()].concat())
}

pub(super) fn unkeyed_ranges() -> [KeyRange; 2] {
    let (all, keyed) = (KeyRange::prefixed(vec![VERSION]), keyed_range());
    [KeyRange { start: all.start, end: keyed.start }, KeyRange { start: keyed.end, end: all.end }]
}

/// Changelog records on their way into a transaction.
pub(crate) struct Changes {
    key_groups: KeyGroups,
    now_ms: i64,
    partitions: Vec<Batcher>,
    key: Vec<u8>,
}

impl Changes {
    pub fn new(changelog: &Changelog, now_ms: i64) -> Self {
        let topic = &changelog.topic;
        let partitions = (0..topic.partitions).map(|index| Batcher::new(topic.partition(index), topic.max_batch_bytes));
        Self { key_groups: KeyGroups(changelog.key_groups), now_ms, partitions: partitions.collect(), key: Vec::new() }
    }

    pub fn put_progress(&mut self, progress: &Progress) -> Result<(), Failure> {
        self.put(0, PROGRESS, &[], Some(&serialize(progress)))
    }

    pub fn put_split(&mut self, split: &Split, state: Option<&SplitState>) -> Result<(), Failure> {
        let name = [&split.source.0.to_be_bytes()[..], &split.partition.to_be_bytes(), split.topic.as_bytes()];
        self.put(0, SPLIT, &name, state.map(serialize).as_deref())
    }

    pub fn put_watermark(&mut self, operator: OperatorId, watermark: Watermark) -> Result<(), Failure> {
        self.put(0, WATERMARK, &[&operator.0.to_be_bytes()], Some(&serialize(&watermark)))
    }

    /// The two parts of `name`, and `value`, mean something only to the operator.
    pub fn put_keyed(
        &mut self,
        operator: OperatorId,
        group: KeyGroup,
        name: [&[u8]; 2],
        value: Option<&[u8]>,
    ) -> Result<(), Failure> {
        let partition = self.key_groups.owner(group, self.partitions.len());
        self.put(partition, KEYED, &[&operator.0.to_be_bytes(), &group.0.to_be_bytes(), name[0], name[1]], value)
    }

    /// State that belongs to no key. Every task of the operator gets all of it at a restore.
    pub fn put_unkeyed(&mut self, operator: OperatorId, name: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        self.put(0, UNKEYED, &[&operator.0.to_be_bytes(), name], value)
    }

    pub(super) fn put_mark(&mut self, partition: i32, token: u64) -> Result<(), Failure> {
        self.put(partition as usize, MARK, &[&token.to_be_bytes()], None)
    }

    /// Writes under a key as it was read from a changelog with as many key groups.
    pub fn put_entry(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        let partition = match Entry::parse(key)? {
            Entry::Keyed(_, group) if group.0 >= self.key_groups.0 => return Err(damaged("a key group is unknown")),
            Entry::Keyed(_, group) => self.key_groups.owner(group, self.partitions.len()),
            _ => 0,
        };
        self.put(partition, key[1], &[&key[2..]], value)
    }

    pub fn drain_into(&mut self, out: &mut Vec<(PartitionId, ValidBatch)>) {
        self.partitions.iter_mut().for_each(|batcher| batcher.drain_into(out));
    }

    fn put(&mut self, partition: usize, kind: u8, name: &[&[u8]], value: Option<&[u8]>) -> Result<(), Failure> {
        self.key.clear();
        self.key.extend_from_slice(&[VERSION, kind]);
        name.iter().for_each(|part| self.key.extend_from_slice(part));
        match self.partitions[partition].push(self.now_ms, Some(&self.key), value) {
            Ok(_) => Ok(()),
            Err(error) => Err(Failure::Fatal(format!("cannot write state to the job's changelog: {error}"))),
        }
    }
}

/// What a changelog record's key names.
pub(crate) enum Entry<'a> {
    Progress,
    Split(Split),
    Watermark(OperatorId),
    Keyed(OperatorId, KeyGroup),
    Unkeyed(OperatorId, &'a [u8]),
    /// No state: a tombstone by which a task learns that its node's store has read this far.
    Mark(u64),
}

impl<'a> Entry<'a> {
    pub fn parse(key: &'a [u8]) -> Result<Self, Failure> {
        match key {
            [VERSION, kind, name @ ..] => Self::named(*kind, name).ok_or_else(|| damaged("a key is malformed")),
            _ => Err(damaged("a record is not in format 1, so a newer Skidway or another program wrote it")),
        }
    }

    /// Whether it is part of one of these states.
    pub fn is_of(&self, states: &[StateName]) -> bool {
        let (operator, topic) = match self {
            Self::Progress | Self::Mark(_) => return false,
            Self::Split(split) => (split.source, Some(&split.topic)),
            Self::Watermark(operator) | Self::Keyed(operator, ..) | Self::Unkeyed(operator, _) => (*operator, None),
        };
        states.iter().any(|state| state.operator == operator && state.topic.as_ref() == topic)
    }

    fn named(kind: u8, mut name: &'a [u8]) -> Option<Self> {
        if kind == PROGRESS {
            return Some(Self::Progress);
        }
        if kind == MARK {
            return Some(Self::Mark(u64::from_be_bytes(take(&mut name)?)));
        }
        let operator = OperatorId(u64::from_be_bytes(take(&mut name)?));
        match kind {
            SPLIT => {
                let partition = i32::from_be_bytes(take(&mut name)?);
                Some(Self::Split(Split { source: operator, topic: str::from_utf8(name).ok()?.into(), partition }))
            }
            WATERMARK => Some(Self::Watermark(operator)),
            KEYED => Some(Self::Keyed(operator, KeyGroup(u16::from_be_bytes(take(&mut name)?)))),
            UNKEYED => Some(Self::Unkeyed(operator, name)),
            _ => None,
        }
    }
}

fn serialize(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always serializes")
}

pub(crate) fn deserialize<T: DeserializeOwned>(value: &[u8]) -> Result<T, Failure> {
    postcard::from_bytes(value).map_err(damaged)
}
