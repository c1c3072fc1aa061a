//! The buckets of one task's keys, and queues of when each needs attention.
//!
//! A queue may hold a bucket earlier than it needs, never later. So a time that only moves forward, as a
//! session's end does, costs no queue operation until it is reached.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use skidway_plan::OperatorId;

use super::Bucket;
use super::order::misfit;
use crate::state::Changes;
use crate::{Failure, key};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyId(u32);

#[derive(Clone, Copy)]
pub(super) enum Queue {
    /// By the operator's clock.
    Timers,
    /// By the wall clock.
    Expiry,
}

#[derive(Default)]
struct Slot {
    key: Box<[u8]>,
    bucket: Bucket,
    queued: [Option<i64>; 2],
    touched: bool,
}

#[derive(Default)]
pub(crate) struct Store {
    table: HashTable<KeyId>,
    hasher: RandomState,
    slots: Vec<Slot>,
    free: Vec<KeyId>,
    /// The buckets that were opened since the last barrier.
    touched: Vec<KeyId>,
    queues: [BTreeSet<(i64, KeyId)>; 2],
}

impl Store {
    pub fn bucket(&self, id: KeyId) -> &Bucket {
        &self.slots[id.0 as usize].bucket
    }

    /// The id is good until the next [`Self::save`].
    pub(super) fn find_or_add(&mut self, key: &[u8]) -> KeyId {
        let hash = self.hasher.hash_one(key);
        if let Some(id) = self.table.find(hash, |id| *self.slots[id.0 as usize].key == *key) {
            return *id;
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            KeyId(u32::try_from(self.slots.len() - 1).expect("a task has fewer than 2^32 keys"))
        });
        self.slots[id.0 as usize].key = key.into();
        self.table.insert_unique(hash, id, |other| self.hasher.hash_one(&*self.slots[other.0 as usize].key));
        id
    }

    /// The key, and its bucket to change.
    pub(super) fn open(&mut self, id: KeyId) -> (&[u8], &mut Bucket) {
        let slot = &mut self.slots[id.0 as usize];
        if !std::mem::replace(&mut slot.touched, true) {
            self.touched.push(id);
        }
        (&slot.key, &mut slot.bucket)
    }

    pub(super) fn enqueue(&mut self, queue: Queue, id: KeyId, time: Option<i64>) {
        let (queued, queue) = (&mut self.slots[id.0 as usize].queued[queue as usize], &mut self.queues[queue as usize]);
        if let Some(time) = time.filter(|time| queued.is_none_or(|queued| *time < queued)) {
            if let Some(later) = queued.replace(time) {
                queue.remove(&(later, id));
            }
            queue.insert((time, id));
        }
    }

    pub(super) fn earliest(&self, queue: Queue) -> Option<i64> {
        self.queues[queue as usize].first().map(|(time, _)| *time)
    }

    pub(super) fn dequeue(&mut self, queue: Queue, until: i64) -> Option<(i64, KeyId)> {
        self.earliest(queue).filter(|time| *time <= until)?;
        let (time, id) = self.queues[queue as usize].pop_first()?;
        self.slots[id.0 as usize].queued[queue as usize] = None;
        Some((time, id))
    }

    /// Takes changelog entries, whose names are a key's length, the key and a name in its bucket. Returns the keys.
    pub(super) fn restore(
        &mut self,
        entries: impl Iterator<Item = (Box<[u8]>, Box<[u8]>)>,
    ) -> Result<Vec<KeyId>, Failure> {
        for (entry, value) in entries {
            let mut name = &*entry;
            let key = key::take(&mut name).and_then(|len| name.split_off(..u32::from_be_bytes(len) as usize));
            let id = self.find_or_add(key.ok_or_else(misfit)?);
            self.slots[id.0 as usize].bucket.restore(name, &value);
        }
        Ok((0..self.slots.len() as u32).map(KeyId).collect())
    }

    /// Records what has changed, and forgets the keys that have no state left.
    pub(super) fn save(
        &mut self,
        operator: OperatorId,
        key_names_group: bool,
        changes: &mut Changes,
    ) -> Result<(), Failure> {
        let mut prefix = Vec::new();
        for id in std::mem::take(&mut self.touched) {
            let slot = &mut self.slots[id.0 as usize];
            slot.touched = false;
            prefix.clear();
            prefix.extend_from_slice(&(slot.key.len() as u32).to_be_bytes());
            prefix.extend_from_slice(&slot.key);
            let named = slot.key.first_chunk().filter(|_| key_names_group);
            let group =
                named.map_or_else(|| changes.key_group(&slot.key), |group| key::KeyGroup(u16::from_be_bytes(*group)));
            slot.bucket.save(|name, value| changes.put_keyed(operator, group, [&prefix, name], value))?;

            if slot.bucket.is_empty() {
                let Slot { key, queued, .. } = std::mem::take(slot);
                for (queue, time) in self.queues.iter_mut().zip(queued) {
                    time.map(|time| queue.remove(&(time, id)));
                }
                let entry = self.table.find_entry(self.hasher.hash_one(&*key), |other| *other == id);
                entry.expect("a touched key is in the table").remove();
                self.free.push(id);
            }
        }
        Ok(())
    }
}
