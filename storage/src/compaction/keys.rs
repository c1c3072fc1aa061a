//! The latest offset of each key, in a fixed amount of memory.
//!
//! A key is known by a 128-bit SipHash digest, salted with the topic id. Two keys with one digest would cost a
//! record; among ten million keys the chance of that is below 10^-24.

use std::hash::{DefaultHasher, Hasher};

use skidway_protocol::{Offset, TopicId};

#[derive(Clone, Copy)]
struct Slot {
    digest: [u64; 2],
    /// [`Offset::NONE`] in a free slot.
    offset: Offset,
}

pub(super) struct LatestOffsets {
    hashers: [DefaultHasher; 2],
    slots: Vec<Slot>,
    room: usize,
}

impl LatestOffsets {
    /// A table for `most_keys`, or for as many as fit in `max_bytes`, and for one at least.
    pub fn new(most_keys: u64, max_bytes: usize, salt: TopicId) -> Self {
        let slots = (max_bytes / size_of::<Slot>())
            .min(usize::try_from(most_keys.saturating_add(most_keys / 2 + 1)).unwrap_or(usize::MAX))
            .max(2);
        let hashers = [0, 1].map(|half| {
            let mut hasher = DefaultHasher::new();
            hasher.write(salt.0.as_bytes());
            hasher.write_u64(half);
            hasher
        });
        // Probing slows sharply in a table that is fuller than this.
        let room = slots * 4 / 5;
        Self { hashers, slots: vec![Slot { digest: [0; 2], offset: Offset::NONE }; slots], room }
    }

    /// Returns false, and changes nothing, if the key is new and the table is full.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let (at, digest) = self.find(key);
        if self.slots[at].offset == Offset::NONE {
            if self.room == 0 {
                return false;
            }
            self.room -= 1;
        }
        self.slots[at] = Slot { digest, offset };
        true
    }

    pub fn is_superseded(&self, key: &[u8], offset: Offset) -> bool {
        self.slots[self.find(key).0].offset > offset
    }

    /// The slot that holds the key, or the free one that would.
    fn find(&self, key: &[u8]) -> (usize, [u64; 2]) {
        let digest = self.hashers.clone().map(|mut hasher| {
            hasher.write(key);
            hasher.finish()
        });
        let mut at = ((u128::from(digest[0]) * self.slots.len() as u128) >> 64) as usize;
        while self.slots[at].offset != Offset::NONE && self.slots[at].digest != digest {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        (at, digest)
    }
}
