//! One group's committed offsets, and those that wait in a transaction.
//!
//! Of two commits for a partition, the one whose record comes later in the log wins, wherever a transaction's marker
//! sits. Compaction keeps that same record, so a reload gives the same answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_protocol::batch::Outcome;
use skidway_protocol::{Offset, ProducerId};

use super::record::CommittedOffset;
use crate::coordinator::machine::Position;
use crate::metadata::Image;

/// A topic's name and a partition's index.
pub(super) type Key = (Arc<str>, i32);

struct Logged {
    value: CommittedOffset,
    at: Offset,
}

#[derive(Default)]
pub(super) struct Offsets {
    committed: BTreeMap<Key, Logged>,
    pending: BTreeMap<ProducerId, BTreeMap<Key, Logged>>,
}

impl CommittedOffset {
    /// Whether the topic that this offset was committed for still exists. A record of Kafka's may have no id.
    pub(super) fn is_current(&self, topic: &str, image: &Image) -> bool {
        image.topic_ids.get(topic).is_some_and(|id| *id == self.topic_id || self.topic_id.0.is_nil())
    }
}

impl Offsets {
    pub fn replay(&mut self, key: Key, value: Option<CommittedOffset>, at: Position) {
        let Some(value) = value else {
            self.committed.remove(&key);
            self.pending.retain(|_, offsets| {
                offsets.remove(&key);
                !offsets.is_empty()
            });
            return;
        };
        let offsets = match at.transaction {
            Some(producer) => self.pending.entry(producer).or_default(),
            None => &mut self.committed,
        };
        offsets.insert(key, Logged { value, at: at.offset });
    }

    pub fn replay_marker(&mut self, producer: ProducerId, outcome: Outcome) {
        let pending = self.pending.remove(&producer).filter(|_| outcome == Outcome::Commit);
        for (key, logged) in pending.into_iter().flatten() {
            if self.committed.get(&key).is_none_or(|current| current.at < logged.at) {
                self.committed.insert(key, logged);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    pub fn get(&self, key: &Key) -> Option<&CommittedOffset> {
        self.committed.get(key).map(|logged| &logged.value)
    }

    pub fn is_pending(&self, key: &Key) -> bool {
        self.pending.values().any(|offsets| offsets.contains_key(key))
    }

    pub fn committed(&self) -> impl Iterator<Item = (&Key, &CommittedOffset)> {
        self.committed.iter().map(|(key, logged)| (key, &logged.value))
    }

    /// Every partition with a committed or a pending offset.
    pub fn keys(&self) -> BTreeSet<&Key> {
        self.committed.keys().chain(self.pending.values().flat_map(BTreeMap::keys)).collect()
    }

    /// The committed and the pending offsets of one partition.
    pub fn all_of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a CommittedOffset> {
        let maps = std::iter::once(&self.committed).chain(self.pending.values());
        maps.filter_map(|offsets| offsets.get(key)).map(|logged| &logged.value)
    }
}
