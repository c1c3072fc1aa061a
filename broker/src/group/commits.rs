//! Committing and fetching offsets: who may, and what they are told.

use std::collections::BTreeSet;
use std::sync::Arc;

use skidway_protocol::messages::TopicName;
use skidway_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use skidway_protocol::messages::offset_fetch_response::{OffsetFetchResponsePartitions, OffsetFetchResponseTopics};
use skidway_protocol::{ErrorCode, LeaderEpoch, Offset, PartitionId};

use super::offsets::{Key, Offsets};
use super::record::{Change, CommittedOffset, Record};
use super::shard::{Claim, GroupShard, Membership, Step};
use crate::coordinator::machine::{owned, text};
use crate::coordinator::wire::MAX_STRING_BYTES;
use crate::metadata::Image;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CommitKind {
    /// OffsetCommit before version 9, which knows nothing of member epochs.
    Plain {
        retention_ms: Option<i64>,
    },
    PlainWithEpoch,
    Transactional,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NewOffset<'a> {
    pub topic: &'a str,
    pub index: i32,
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub metadata: &'a str,
}

impl GroupShard {
    /// Each offset has a result of its own. As in Kafka, an unknown partition is named before any fault of the member.
    pub fn commit(
        &mut self,
        step: &mut Step<'_>,
        id: &str,
        (claim, kind): (Claim<'_>, CommitKind),
        offsets: &[NewOffset<'_>],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        // As in Kafka, the empty group id may hold offsets, though it cannot be joined.
        if id.len() > MAX_STRING_BYTES {
            return Err(ErrorCode::InvalidGroupId);
        }
        let image = step.image;
        let resolve = |new: &NewOffset<'_>| {
            let topic = image.topic(new.topic).filter(|topic| topic.partition(new.index).is_some())?;
            Some((topic, PartitionId { topic: topic.id, index: new.index }))
        };
        let allowed = match self.membership(id) {
            Some(Membership::Classic(group)) => group.check_commit(claim, kind, step.now),
            Some(Membership::Consumer(group)) => {
                group.check_commit(claim, kind, offsets.iter().filter_map(resolve).map(|(_, partition)| partition))
            }
            None if claim.generation < 0 => self.check_room_for(id),
            None if kind == CommitKind::PlainWithEpoch => Err(ErrorCode::GroupIdNotFound),
            None => Err(ErrorCode::IllegalGeneration),
        };
        let group = owned(id);
        let committed_ms = step.now.wall_ms;
        let expires_ms = match kind {
            CommitKind::Plain { retention_ms } => retention_ms.map(|ms| committed_ms.saturating_add(ms)),
            CommitKind::PlainWithEpoch | CommitKind::Transactional => None,
        };
        let commit_one = |new: &NewOffset<'_>| {
            let (topic, _) = resolve(new).ok_or(ErrorCode::UnknownTopicOrPartition)?;
            allowed?;
            if new.metadata.len() > self.limits.offset_metadata_max_bytes {
                return Err(ErrorCode::OffsetMetadataTooLarge);
            }
            let value = Some(CommittedOffset {
                offset: new.offset,
                leader_epoch: new.leader_epoch,
                metadata: if new.metadata.is_empty() { Arc::default() } else { owned(new.metadata) },
                committed_ms,
                expires_ms,
                topic_id: topic.id,
            });
            let change = Change::Offset { topic: topic.name.clone(), index: new.index, value };
            step.log(Record { group: group.clone(), change });
            Ok(())
        };
        Ok(offsets.iter().map(commit_one).collect())
    }

    pub fn committed(&self, image: &Image, id: &str, partition: PartitionId) -> Option<Offset> {
        let topic = &image.topics.get(&partition.topic)?.name;
        let committed = self.groups.get(id)?.offsets.get(&(topic.clone(), partition.index))?;
        (committed.is_current(topic, image) && committed.offset >= Offset::ZERO).then_some(committed.offset)
    }

    /// With `require_stable`, a partition whose offset a transaction may yet change gets an error instead (KIP-447).
    pub fn fetch(
        &self,
        image: &Image,
        request: &OffsetFetchRequestGroup,
        require_stable: bool,
    ) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
        let group = self.groups.get(request.group_id.as_str());
        if let Some(Membership::Consumer(consumer)) = group.map(|group| &group.membership) {
            consumer.check_fetch(request.member_id.as_deref(), request.member_epoch)?;
        }
        let none = Offsets::default();
        let offsets = group.map_or(&none, |group| &group.offsets);
        let answer = |key: &Key| {
            let reply = OffsetFetchResponsePartitions::default()
                .with_partition_index(key.1)
                .with_committed_offset(-1)
                .with_committed_leader_epoch(-1)
                .with_metadata(Some(text("")));
            if require_stable && offsets.is_pending(key) {
                return reply.with_error_code(ErrorCode::UnstableOffsetCommit.code());
            }
            // The tombstones of a deleted topic may not have been written yet.
            match offsets.get(key).filter(|committed| committed.is_current(&key.0, image)) {
                Some(committed) => reply
                    .with_committed_offset(committed.offset.0)
                    .with_committed_leader_epoch(committed.leader_epoch.0)
                    .with_metadata(Some(text(&committed.metadata))),
                None => reply,
            }
        };
        let topic = |name, partitions| OffsetFetchResponseTopics::default().with_name(name).with_partitions(partitions);
        // Each partition is answered once, so that repeating it cannot multiply its metadata.
        let mut answered = BTreeSet::new();
        Ok(match &request.topics {
            Some(wanted) => (wanted.iter())
                .map(|wanted| {
                    let name = owned(&wanted.name);
                    let keys = wanted.partition_indexes.iter().map(|index| (name.clone(), *index));
                    let partitions = keys.filter(|key| answered.insert(key.clone())).map(|key| answer(&key));
                    topic(wanted.name.clone(), partitions.collect())
                })
                .collect(),
            None => {
                let current = offsets.committed().filter(|((name, _), committed)| committed.is_current(name, image));
                let keys: Vec<&Key> = current.map(|(key, _)| key).collect();
                (keys.chunk_by(|a, b| a.0 == b.0))
                    .map(|keys| topic(TopicName(text(&keys[0].0)), keys.iter().map(|key| answer(key)).collect()))
                    .collect()
            }
        })
    }
}
