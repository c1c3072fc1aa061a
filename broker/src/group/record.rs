//! The records of `__consumer_offsets`, in Kafka's formats. Every key is a type, the group's id, and what else the
//! type needs.

use std::sync::Arc;

use skidway_protocol::{LeaderEpoch, Offset, TopicId};
use uuid::Uuid;

use super::classic::StoredGroup;
use super::consumer;
use crate::coordinator::machine::{self, Encoded};
use crate::coordinator::wire::{FIRST_OWN_TAG, Malformed, Reader, Style, TooLong, Writer};

const OLDEST_OFFSET_KEY: i16 = 0;
const OFFSET_KEY: i16 = 1;
const CLASSIC_GROUP_KEY: i16 = 2;
const OFFSET_VERSION: i16 = 4;
const TOPIC_ID_TAG: u32 = 0;
/// Kafka falls back to version 1 to store an expiry, and so loses the topic's id.
const EXPIRY_TAG: u32 = FIRST_OWN_TAG;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub group: Arc<str>,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    Offset { topic: Arc<str>, index: i32, value: Option<CommittedOffset> },
    Classic(Option<StoredGroup>),
    Consumer(consumer::Change),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CommittedOffset {
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub metadata: Arc<str>,
    pub committed_ms: i64,
    /// Set only by the retention time of OffsetCommit versions 2 to 4.
    pub expires_ms: Option<i64>,
    /// Tells the topic from a later one of the same name.
    pub topic_id: TopicId,
}

impl machine::Record for Record {
    fn encode(&self) -> Result<Encoded, TooLong> {
        let key = |kind| {
            let mut key = Writer::new(kind, Style::Fixed);
            key.string(&self.group);
            key
        };
        match &self.change {
            Change::Offset { topic, index, value } => Ok(Encoded {
                key: key(OFFSET_KEY).string(topic).i32(*index).finish()?,
                value: value.as_ref().map(CommittedOffset::encode).transpose()?,
            }),
            Change::Classic(value) => Ok(Encoded {
                key: key(CLASSIC_GROUP_KEY).finish()?,
                value: value.as_ref().map(StoredGroup::encode).transpose()?,
            }),
            Change::Consumer(change) => change.encode(key),
        }
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, Malformed> {
        let (kind, mut key) = Reader::open_fixed(key)?;
        if !matches!(kind, OLDEST_OFFSET_KEY..=CLASSIC_GROUP_KEY) && !consumer::Change::has_kind(kind) {
            return Ok(None);
        }
        let group = key.string()?;
        let change = match kind {
            OLDEST_OFFSET_KEY | OFFSET_KEY => Change::Offset {
                topic: key.string()?,
                index: key.i32()?,
                value: value.map(CommittedOffset::decode).transpose()?,
            },
            CLASSIC_GROUP_KEY => Change::Classic(value.map(StoredGroup::decode).transpose()?),
            _ => Change::Consumer(consumer::Change::decode(kind, key, value)?),
        };
        Ok(Some(Self { group, change }))
    }

    fn is_tombstone(&self) -> bool {
        match &self.change {
            Change::Offset { value, .. } => value.is_none(),
            Change::Classic(value) => value.is_none(),
            Change::Consumer(change) => change.is_tombstone(),
        }
    }
}

impl CommittedOffset {
    fn encode(&self) -> Result<Vec<u8>, TooLong> {
        let mut value = Writer::new(OFFSET_VERSION, Style::Flexible);
        value.i64(self.offset.0).i32(self.leader_epoch.0).string(&self.metadata).i64(self.committed_ms);
        value.tags(|tags| {
            tags.add(TOPIC_ID_TAG, Some(self.topic_id.0), Writer::uuid);
            tags.add(EXPIRY_TAG, self.expires_ms, Writer::i64);
        });
        value.finish()
    }

    fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (version, mut value) = Reader::open_value(bytes, 4, OFFSET_VERSION)?;
        let mut committed = Self {
            offset: Offset(value.i64()?),
            leader_epoch: LeaderEpoch(if version >= 3 { value.i32()? } else { -1 }),
            metadata: value.string()?,
            committed_ms: value.i64()?,
            expires_ms: if version == 1 { Some(value.i64()?).filter(|at| *at >= 0) } else { None },
            topic_id: TopicId(Uuid::nil()),
        };
        value.tags(|tag, field| {
            match tag {
                TOPIC_ID_TAG => committed.topic_id = TopicId(field.uuid()?),
                EXPIRY_TAG => committed.expires_ms = Some(field.i64()?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(committed)
    }
}
