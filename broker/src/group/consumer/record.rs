//! A consumer group as the log holds it, in Kafka's formats: its epoch, its target's epoch, and for each member a
//! subscription, a target and its progress towards that target.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_protocol::{PartitionId, TopicId};

use crate::coordinator::machine::Encoded;
use crate::coordinator::wire::{FIRST_OWN_TAG, Malformed, Reader, Style, TooLong, Writer};
use crate::group::classic::Protocol;
use crate::security::{Grantee, Principal};

const GRANTEE_TAG: u32 = FIRST_OWN_TAG;
const EPOCH_KEY: i16 = 3;
const MEMBER_KEY: i16 = 5;
const TARGET_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const PROGRESS_KEY: i16 = 8;

/// No value makes a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    Epoch(Option<GroupEpoch>),
    Member(Arc<str>, Option<Subscription>),
    TargetEpoch(Option<i32>),
    Target(Arc<str>, Option<BTreeSet<PartitionId>>),
    Progress(Arc<str>, Option<Progress>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GroupEpoch {
    pub number: i32,
    /// Of the subscribed topics when the epoch began.
    pub topics_hash: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Subscription {
    pub instance_id: Option<Arc<str>>,
    pub rack: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub topics: BTreeSet<Arc<str>>,
    pub regex: Option<Arc<str>>,
    /// Whose rights narrow what the pattern matches.
    pub grantee: Option<Grantee>,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<Arc<str>>,
    /// Set for a member that speaks the classic protocol.
    pub classic: Option<ClassicTerms>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClassicTerms {
    pub session_timeout_ms: i32,
    pub protocols: Vec<Protocol>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Standing {
    #[default]
    Stable = 0,
    /// It must give up partitions before it may reach the target's epoch.
    Revoking = 1,
    /// It is at the target's epoch, and another member still holds some of its partitions.
    Waiting = 2,
}

/// Partitions, each with the member epoch at which it was assigned.
pub(super) type Holdings = BTreeMap<PartitionId, i32>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Progress {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub standing: Standing,
    pub assigned: Holdings,
    pub revoking: Holdings,
}

impl Progress {
    pub fn held(&self) -> impl Iterator<Item = PartitionId> {
        self.assigned.keys().chain(self.revoking.keys()).copied()
    }

    pub fn held_since(&self, partition: PartitionId) -> Option<i32> {
        self.assigned.get(&partition).or_else(|| self.revoking.get(&partition)).copied()
    }
}

pub(super) fn by_topic(partitions: impl IntoIterator<Item = PartitionId>) -> BTreeMap<TopicId, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for partition in partitions {
        topics.entry(partition.topic).or_default().push(partition.index);
    }
    topics
}

impl Change {
    pub fn has_kind(kind: i16) -> bool {
        kind == EPOCH_KEY || (MEMBER_KEY..=PROGRESS_KEY).contains(&kind)
    }

    pub(super) fn removal_of(id: &Arc<str>) -> [Self; 3] {
        [Self::Progress(id.clone(), None), Self::Target(id.clone(), None), Self::Member(id.clone(), None)]
    }

    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::Epoch(None)
                | Self::Member(_, None)
                | Self::TargetEpoch(None)
                | Self::Target(_, None)
                | Self::Progress(_, None)
        )
    }

    /// `key` begins a key of the given type with the group's id.
    pub fn encode(&self, key: impl Fn(i16) -> Writer) -> Result<Encoded, TooLong> {
        fn value<T>(
            value: Option<T>,
            write: impl FnOnce(&mut Writer, T) -> &mut Writer,
        ) -> Result<Option<Vec<u8>>, TooLong> {
            value.map(|value| write(&mut Writer::new(0, Style::Flexible), value).finish()).transpose()
        }
        let member_key = |kind, id: &str| key(kind).string(id).finish();
        let (key, value) = match self {
            Self::Epoch(epoch) => (key(EPOCH_KEY).finish(), value(*epoch, write_epoch)),
            Self::Member(id, member) => (member_key(MEMBER_KEY, id), value(member.as_ref(), write_subscription)),
            Self::TargetEpoch(epoch) => (key(TARGET_EPOCH_KEY).finish(), value(*epoch, |w, at| w.i32(at).no_tags())),
            Self::Target(id, target) => (member_key(TARGET_KEY, id), value(target.as_ref(), write_target)),
            Self::Progress(id, progress) => (member_key(PROGRESS_KEY, id), value(progress.as_ref(), write_progress)),
        };
        Ok(Encoded { key: key?, value: value? })
    }

    /// `key` has been read up to the end of the group's id.
    pub fn decode(kind: i16, mut key: Reader<'_>, value: Option<&[u8]>) -> Result<Self, Malformed> {
        let mut value = value.map(|bytes| Reader::open_value(bytes, 0, 0)).transpose()?.map(|(_, reader)| reader);
        let value = value.as_mut();
        Ok(match kind {
            EPOCH_KEY => Self::Epoch(value.map(read_epoch).transpose()?),
            MEMBER_KEY => Self::Member(key.string()?, value.map(read_subscription).transpose()?),
            TARGET_EPOCH_KEY => Self::TargetEpoch(value.map(Reader::i32).transpose()?),
            TARGET_KEY => {
                let target = value.map(|value| read_holdings(value, 0)).transpose()?;
                Self::Target(key.string()?, target.map(|holdings| holdings.into_keys().collect()))
            }
            PROGRESS_KEY => Self::Progress(key.string()?, value.map(read_progress).transpose()?),
            _ => return Err(Malformed::Unknown("type", kind)),
        })
    }
}

fn write_epoch(value: &mut Writer, epoch: GroupEpoch) -> &mut Writer {
    value.i32(epoch.number).tags(|tags| tags.add(0, Some(epoch.topics_hash), Writer::i64))
}

fn read_epoch(value: &mut Reader<'_>) -> Result<GroupEpoch, Malformed> {
    let mut epoch = GroupEpoch { number: value.i32()?, topics_hash: 0 };
    value.tags(|tag, field| if tag == 0 { field.i64().map(|hash| epoch.topics_hash = hash) } else { Ok(()) })?;
    Ok(epoch)
}

fn write_subscription<'w>(value: &'w mut Writer, member: &Subscription) -> &'w mut Writer {
    value.nullable_string(member.instance_id.as_deref()).nullable_string(member.rack.as_deref());
    value.string(&member.client_id).string(&member.client_host);
    value.array(&member.topics, |value, topic| value.string(topic)).nullable_string(member.regex.as_deref());
    value.i32(member.rebalance_timeout_ms).nullable_string(member.assignor.as_deref());
    value.tags(|tags| {
        tags.add(0, member.classic.as_ref(), |field, classic| {
            // A nullable structure opens with 1 when it is present.
            field.i8(1).i32(classic.session_timeout_ms);
            field.array(&classic.protocols, |field, offer| field.string(&offer.name).bytes(&offer.metadata).no_tags());
            field.no_tags()
        });
        tags.add(GRANTEE_TAG, member.grantee.as_ref(), |field, Grantee { principal, host, may_use_uncovered }| {
            let user = (*principal != Principal::Anonymous).then(|| principal.name());
            field.nullable_string(user).string(&host.to_string()).i8((*may_use_uncovered).into())
        });
    })
}

fn read_subscription(value: &mut Reader<'_>) -> Result<Subscription, Malformed> {
    let mut member = Subscription {
        instance_id: value.nullable_string()?,
        rack: value.nullable_string()?,
        client_id: value.string()?,
        client_host: value.string()?,
        topics: value.array(Reader::string)?,
        regex: value.nullable_string()?,
        rebalance_timeout_ms: value.i32()?,
        assignor: value.nullable_string()?,
        grantee: None,
        classic: None,
    };
    value.tags(|tag, field| {
        if tag == 0 && field.i8()? > 0 {
            let session_timeout_ms = field.i32()?;
            let protocols = field.array(|field| {
                let protocol = Protocol { name: field.string()?, metadata: field.bytes()? };
                field.skip_tags().map(|()| protocol)
            })?;
            member.classic = Some(ClassicTerms { session_timeout_ms, protocols });
        } else if tag == GRANTEE_TAG {
            member.grantee = Some(Grantee {
                principal: field.nullable_string()?.map_or(Principal::Anonymous, Principal::User),
                host: field.string()?.parse().map_err(|_| Malformed::Text)?,
                may_use_uncovered: field.i8()? != 0,
            });
        }
        Ok(())
    })?;
    Ok(member)
}

fn write_target<'w>(value: &'w mut Writer, target: &BTreeSet<PartitionId>) -> &'w mut Writer {
    let topics = by_topic(target.iter().copied());
    value.array(topics, |value, (topic, indexes)| value.uuid(topic.0).array(indexes, Writer::i32).no_tags()).no_tags()
}

fn write_progress<'w>(value: &'w mut Writer, progress: &Progress) -> &'w mut Writer {
    value.i32(progress.epoch).i32(progress.previous_epoch).i8(progress.standing as i8);
    for holdings in [&progress.assigned, &progress.revoking] {
        value.array(by_topic(holdings.keys().copied()), |value, (topic, indexes)| {
            let epochs = indexes.iter().map(|&index| holdings[&PartitionId { topic, index }]);
            value.uuid(topic.0).array(indexes.iter().copied(), Writer::i32);
            value.tags(|tags| tags.add(0, Some(epochs), |field, epochs| field.array(epochs, Writer::i32)))
        });
    }
    value.no_tags()
}

fn read_progress(value: &mut Reader<'_>) -> Result<Progress, Malformed> {
    let (epoch, previous_epoch) = (value.i32()?, value.i32()?);
    let standing = match value.i8()? {
        0 => Standing::Stable,
        1 => Standing::Revoking,
        2 => Standing::Waiting,
        other => return Err(Malformed::Unknown("member state", other.into())),
    };
    let (assigned, revoking) = (read_holdings(value, epoch)?, read_holdings(value, epoch)?);
    Ok(Progress { epoch, previous_epoch, standing, assigned, revoking })
}

fn read_holdings(value: &mut Reader<'_>, default_epoch: i32) -> Result<Holdings, Malformed> {
    let topics: Vec<_> = value.array(|value| {
        let (topic, indexes): (_, Vec<i32>) = (TopicId(value.uuid()?), value.array(Reader::i32)?);
        let mut epochs = Vec::new();
        value.tags(|tag, field| if tag == 0 { field.array(Reader::i32).map(|read| epochs = read) } else { Ok(()) })?;
        let partitions = indexes.into_iter().map(move |index| PartitionId { topic, index });
        Ok(partitions.zip(epochs.into_iter().chain(std::iter::repeat(default_epoch))))
    })?;
    Ok(topics.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_coordinator_knows_whose_rights_narrow_a_pattern() {
        for (principal, may_use_uncovered) in [(Principal::Anonymous, true), (Principal::User("ann".into()), false)] {
            let grantee = Grantee { principal, host: "::1".parse().unwrap(), may_use_uncovered };
            let member = Subscription { regex: Some(".*".into()), grantee: Some(grantee), ..Subscription::default() };
            let bytes = write_subscription(&mut Writer::new(0, Style::Flexible), &member).finish().unwrap();
            assert_eq!(read_subscription(&mut Reader::open_value(&bytes, 0, 0).unwrap().1), Ok(member));
        }
    }
}
