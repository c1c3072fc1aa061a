//! The buckets of one task's keys, and queues of when each needs attention.
//!
//! A queue may hold a bucket earlier than it needs, never later. So a time that only moves forward, as a
//! session's end does, costs no queue operation until it is reached.
//!
//! Over the budget, buckets that were not used lately go to the shelf. A small one leaves whole, and its times go to
//! queues on disk. A large one keeps its place here and puts only its entries away.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::Bucket;
use super::agenda::Agenda;
use super::chunk::Pager;
use super::order::misfit;
use crate::Failure;
use crate::index::{AHEAD, Index, Tag, prefetch};
use crate::key::{self, KeyGroup};
use crate::operator::Need;
use crate::state::{Changes, Shelf, Timers};

/// A slot, and its places in the table and a queue.
const SLOT_OVERHEAD_BYTES: usize = size_of::<Slot>() + Index::<KeyId>::ENTRY_BYTES + 24;
/// How many keys of a walk are fetched together.
const STRIDE: usize = AHEAD / 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyId(pub(super) u32);

impl KeyId {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy)]
pub(super) enum Queue {
    /// By the operator's clock.
    Timers,
    /// By the wall clock.
    Expiry,
}

/// Says when a bucket next needs attention, for each [`Queue`].
pub(super) trait Times: Fn(&Bucket) -> [Option<i64>; 2] {}

impl<F: Fn(&Bucket) -> [Option<i64>; 2]> Times for F {}

#[derive(Default)]
struct Slot {
    /// Inline, which spares a short key one wait for memory.
    key: SmallVec<[u8; 24]>,
    tag: Tag,
    bucket: Bucket,
    queued: [Option<i64>; 2],
    /// How much putting it away would free, as of its last [`Store::close`].
    size: usize,
    touched: bool,
    /// Whether it was opened since [`Store::make_room`] last passed it.
    is_recent: bool,
}

pub(crate) struct Store {
    table: Index<KeyId>,
    hasher: RandomState,
    slots: Vec<Slot>,
    free: Vec<KeyId>,
    /// The buckets that were opened since the last barrier, and some that have left since.
    touched: Vec<KeyId>,
    queues: [Agenda; 2],
    dequeued: usize,
    shelf: Shelf,
    key_names_group: bool,
    /// The sum of the slots' sizes.
    size: usize,
    /// How much the open epoch has changed.
    changed_bytes: usize,
    /// The slot at which [`Self::make_room`] goes on.
    hand: usize,
    /// The queues of the keys that are only on the shelf. There are none until a key leaves.
    away: Vec<Timers>,
}

/// An entry's name on the shelf is its key's length, the key, and its name in the bucket.
fn length(key: &[u8]) -> [u8; 4] {
    (key.len() as u32).to_be_bytes()
}

impl Store {
    pub(super) fn new(shelf: Shelf, key_names_group: bool) -> Self {
        Self {
            table: Index::default(),
            hasher: RandomState::default(),
            slots: Vec::new(),
            free: Vec::new(),
            touched: Vec::new(),
            queues: Default::default(),
            dequeued: 0,
            shelf,
            key_names_group,
            size: 0,
            changed_bytes: 0,
            hand: 0,
            away: Vec::new(),
        }
    }

    pub fn bucket(&self, id: KeyId) -> &Bucket {
        &self.slots[id.index()].bucket
    }

    /// Whether a key may have to be read back, so that [`Self::make_room`] should be called often.
    #[inline]
    pub(super) fn is_spilling(&self) -> bool {
        self.shelf.is_in_use()
    }

    pub(super) fn need(&self) -> Need {
        self.shelf.need(self.changed_bytes)
    }

    /// The ids are good until the next [`Self::save`] or [`Self::make_room`].
    pub(super) fn find_or_add_all<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a [u8]> + Clone,
        times: &impl Times,
    ) -> Result<Vec<KeyId>, Failure> {
        let tags: Vec<_> = keys.clone().map(|key| self.tag(key)).collect();
        let mut ids = Vec::with_capacity(tags.len());
        for (at, key) in keys.enumerate() {
            self.table.look_ahead(&tags[at..], |id| prefetch(&self.slots[id.index()]));
            ids.push(self.find_or_add(key, tags[at], times)?);
        }
        Ok(ids)
    }

    /// Called before each step of a walk over keys, with those still to come. The nearer a key is, the more
    /// pointers deep its memory is fetched.
    #[inline]
    pub(super) fn look_ahead(&self, step: usize, coming: impl Iterator<Item = KeyId>) {
        if step.is_multiple_of(STRIDE) && self.table.is_large() {
            let mut slots = coming.skip(STRIDE).map(|id| &self.slots[id.index()]);
            slots.by_ref().take(STRIDE).for_each(|slot| slot.bucket.prefetch_contents());
            for slot in slots.by_ref().take(STRIDE) {
                // One that is empty is about to be forgotten.
                if slot.bucket.is_empty() { self.table.prefetch(slot.tag) } else { slot.bucket.prefetch_entries() }
            }
            slots.take(STRIDE).for_each(prefetch);
        }
    }

    #[inline]
    fn tag(&self, key: &[u8]) -> Tag {
        Tag::new(self.hasher.hash_one(key))
    }

    #[inline]
    fn find_or_add(&mut self, key: &[u8], tag: Tag, times: &impl Times) -> Result<KeyId, Failure> {
        if let Some(id) = self.table.find(tag, |id| *self.slots[id.index()].key == *key) {
            return Ok(id);
        }
        let id = self.add(key, tag);
        if self.shelf.may_be_away([&[], key]) {
            self.recall(id, times)?;
        }
        Ok(id)
    }

    /// The key, and its bucket to change. [`Self::close`] must follow.
    pub(super) fn open(&mut self, id: KeyId) -> (&[u8], &mut Bucket) {
        let slot = &mut self.slots[id.index()];
        slot.is_recent = true;
        if !std::mem::replace(&mut slot.touched, true) {
            self.touched.push(id);
        }
        (&slot.key, &mut slot.bucket)
    }

    /// Queues the bucket for what it now holds, and counts its size.
    pub(super) fn close(&mut self, id: KeyId, times: &impl Times) {
        let slot = &mut self.slots[id.index()];
        for ((queue, queued), time) in self.queues.iter_mut().zip(&mut slot.queued).zip(times(&slot.bucket)) {
            if let Some(time) = time.filter(|time| queued.is_none_or(|queued| *time < queued)) {
                if let Some(later) = queued.replace(time) {
                    queue.remove(later, id);
                }
                queue.insert(time, id);
            }
        }
        self.changed_bytes += slot.bucket.take_changed_bytes();
        let size = slot.bucket.size() + if slot.bucket.is_large() { 0 } else { SLOT_OVERHEAD_BYTES + slot.key.len() };
        self.size = self.size - std::mem::replace(&mut slot.size, size) + size;
    }

    /// How much memory its buckets take.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn earliest(&self, queue: Queue) -> Option<i64> {
        let away = self.away.get(queue as usize).and_then(Timers::first).map(|(time, _)| time);
        self.queues[queue as usize].first().map(|(time, _)| time).into_iter().chain(away).min()
    }

    /// [`Self::close`] must follow.
    pub(super) fn dequeue(
        &mut self,
        queue: Queue,
        until: i64,
        times: &impl Times,
    ) -> Result<Option<(i64, KeyId)>, Failure> {
        let queue = queue as usize;
        while let Some((time, key)) = self.away.get(queue).and_then(Timers::first)
            && time <= until
            && self.queues[queue].first().is_none_or(|(first, _)| time < first)
        {
            let key = key.to_vec();
            self.away[queue].remove(time, &key)?;
            let id = self.find_or_add(&key, self.tag(&key), times)?;
            self.open(id);
        }
        let Some((time, id)) = self.queues[queue].first().filter(|(time, _)| *time <= until) else { return Ok(None) };
        self.look_ahead(self.dequeued, self.queues[queue].soonest().map(|(_, id)| id));
        self.dequeued = self.dequeued.wrapping_add(1);
        self.queues[queue].pop_first();
        self.slots[id.index()].queued[queue] = None;
        Ok(Some((time, id)))
    }

    /// Loads the restored state, which only the first call finds.
    pub(super) fn load(&mut self, changes: &mut Changes, times: &impl Times) -> Result<(), Failure> {
        let mut current: Option<KeyId> = None;
        self.shelf.take_restored().for_each(|mut name, value| {
            let key = key::take(&mut name).and_then(|len| name.split_off(..u32::from_be_bytes(len) as usize));
            let key = key.ok_or_else(misfit)?;
            let same = current.filter(|id| *self.slots[id.index()].key == *key);
            // A key that is still being loaded must keep its slot, which only a large one is sure to.
            if let Some(id) = current.filter(|id| same.is_none() || self.is_oversized(*id)) {
                self.close(id, times);
                self.make_room(changes, times)?;
            }
            let id = *current.insert(same.unwrap_or_else(|| self.add(key, self.tag(key))));
            self.slots[id.index()].bucket.restore(name, value);
            Ok(())
        })?;
        current.inspect(|id| self.close(*id, times));
        self.shelf.finish_loading();
        Ok(())
    }

    /// Puts buckets away if the task is over its budget. None may be open.
    pub(super) fn make_room(&mut self, changes: &mut Changes, times: &impl Times) -> Result<(), Failure> {
        let Some(room) = self.shelf.room(self.size, self.away.iter().map(Timers::size).sum())? else { return Ok(()) };
        while self.size > room {
            self.hand = (self.hand + 1) % self.slots.len();
            let slot = &mut self.slots[self.hand];
            if slot.size > 0 && !std::mem::take(&mut slot.is_recent) {
                self.put_away(KeyId(self.hand as u32), changes, times)?;
            }
        }
        Ok(())
    }

    /// Records what has changed, and forgets the keys that have no state left.
    pub(super) fn save(&mut self, changes: &mut Changes) -> Result<(), Failure> {
        let mut prefix = Vec::new();
        self.changed_bytes = 0;
        let mut touched = std::mem::take(&mut self.touched);
        // Slots that are walked in order share pages.
        touched.sort_unstable();
        for (index, &id) in touched.iter().enumerate() {
            self.look_ahead(index, touched[index..].iter().copied());
            if self.slots[id.index()].touched {
                self.save_bucket(id, &mut prefix, changes)?;
                if self.bucket(id).is_empty() {
                    self.forget(id);
                }
            }
        }
        self.shelf.close_epoch(changes, self.size + self.away.iter().map(Timers::size).sum::<usize>())
    }

    /// Whether a bucket that is being loaded has grown enough since it was last counted.
    fn is_oversized(&self, id: KeyId) -> bool {
        let slot = &self.slots[id.index()];
        slot.bucket.is_large() && slot.bucket.size() > slot.size + (64 << 10)
    }

    fn group(&self, key: &[u8]) -> KeyGroup {
        let named = key.first_chunk().filter(|_| self.key_names_group);
        named.map_or_else(|| self.shelf.group_of(key), |group| KeyGroup(u16::from_be_bytes(*group)))
    }

    fn add(&mut self, key: &[u8], tag: Tag) -> KeyId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            KeyId(u32::try_from(self.slots.len() - 1).expect("a task has fewer than 2^32 keys"))
        });
        let slot = &mut self.slots[id.index()];
        (slot.key, slot.tag) = (SmallVec::from_slice(key), tag);
        self.table.insert(tag, id);
        self.free.iter().nth_back(STRIDE).inspect(|id| prefetch(&self.slots[id.index()]));
        id
    }

    fn forget(&mut self, id: KeyId) -> Slot {
        let slot = std::mem::take(&mut self.slots[id.index()]);
        for (queue, time) in self.queues.iter_mut().zip(slot.queued) {
            time.into_iter().for_each(|time| queue.remove(time, id));
        }
        self.table.remove(slot.tag, |other| other == id).expect("a slot in use is in the table");
        self.free.push(id);
        self.size -= slot.size;
        slot
    }

    /// Leaves in `prefix` what the names of its entries on the shelf begin with.
    fn save_bucket(&mut self, id: KeyId, prefix: &mut Vec<u8>, changes: &mut Changes) -> Result<KeyGroup, Failure> {
        let group = self.group(&self.slots[id.index()].key);
        let slot = &mut self.slots[id.index()];
        slot.touched = false;
        prefix.clear();
        prefix.extend_from_slice(&length(&slot.key));
        prefix.extend_from_slice(&slot.key);
        slot.bucket.save(|name, value| self.shelf.put(changes, group, [prefix, name], value)).map(|()| group)
    }

    fn put_away(&mut self, id: KeyId, changes: &mut Changes, times: &impl Times) -> Result<(), Failure> {
        let mut prefix = Vec::new();
        let group = self.save_bucket(id, &mut prefix, changes)?;
        let slot = &mut self.slots[id.index()];
        if slot.bucket.is_large() {
            slot.bucket.put_away(&Arc::new(Pager { reader: self.shelf.reader().clone(), group, prefix }));
            self.size -= std::mem::take(&mut slot.size);
            return Ok(());
        }
        let Slot { key, bucket, .. } = self.forget(id);
        if !bucket.is_empty() {
            self.shelf.note_departure([&[], &key]);
            self.away.resize_with(self.queues.len(), || self.shelf.timers());
            for (queue, time) in self.away.iter_mut().zip(times(&bucket)) {
                time.map_or(Ok(()), |time| queue.insert(time, &key))?;
            }
        }
        Ok(())
    }

    /// Fills a new slot with what the shelf has for its key.
    fn recall(&mut self, id: KeyId, times: &impl Times) -> Result<(), Failure> {
        let (group, reader) = (self.group(&self.slots[id.index()].key), self.shelf.reader());
        let Slot { key, bucket, .. } = &mut self.slots[id.index()];
        let prefix = [&length(key)[..], key];
        let skipped = prefix[0].len() + key.len();
        reader.scan(group, &reader.prefixed(group, &prefix), &mut |name, value| {
            bucket.restore(&name[skipped..], value);
            Ok(true)
        })?;
        if !bucket.is_empty() {
            self.shelf.note_return();
            for (queue, time) in self.away.iter_mut().zip(times(bucket)) {
                time.map_or(Ok(()), |time| queue.remove(time, key))?;
            }
            self.close(id, times);
        }
        Ok(())
    }
}
