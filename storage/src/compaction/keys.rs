//! The latest offset of each key, in a fixed amount of memory.
//!
//! A key is known by a 128-bit SipHash digest, salted with the topic id. Two keys with one digest would cost a
//! record; among ten million keys the chance of that is below 10^-24.

use std::hint::black_box;

use siphasher::sip128::SipHasher13;
use skidway_protocol::{Offset, TopicId};

/// How many keys are looked up together.
pub(super) const RUN: usize = 32;

pub(super) type Digest = [u64; 2];

#[derive(Clone, Copy)]
struct Slot {
    digest: Digest,
    /// [`Offset::NONE`] in a free slot.
    offset: Offset,
}

pub(super) struct LatestOffsets {
    hasher: SipHasher13,
    slots: Vec<Slot>,
    room: usize,
}

impl LatestOffsets {
    /// A table for `most_keys`, or for as many as fit in `max_bytes`, and for one at least.
    pub fn new(most_keys: u64, max_bytes: usize, salt: TopicId) -> Self {
        let slots = (max_bytes / size_of::<Slot>())
            .min(usize::try_from(most_keys.saturating_add(most_keys / 2 + 1)).unwrap_or(usize::MAX))
            .max(2);
        let hasher = SipHasher13::new_with_key(salt.0.as_bytes());
        // Probing slows sharply in a table that is fuller than this.
        let room = slots * 4 / 5;
        Self { hasher, slots: vec![Slot { digest: [0; 2], offset: Offset::NONE }; slots], room }
    }

    pub fn digest(&self, key: &[u8]) -> Digest {
        self.hasher.hash(key).as_u64().into()
    }

    /// Reads the slots of a run of keys in a tight loop, so that the CPU waits for all of that memory at once.
    pub fn warm(&self, digests: impl Iterator<Item = Digest>) {
        digests.for_each(|digest| _ = black_box(self.slots[self.home(digest)].offset));
    }

    /// Empties `run`. Stops at a key that is new when the table is full, and gives its offset.
    pub fn insert(&mut self, run: &mut Vec<(Digest, Offset)>) -> Option<Offset> {
        self.warm(run.iter().map(|(digest, _)| *digest));
        for (digest, offset) in run.drain(..) {
            let at = self.find(digest);
            if self.slots[at].offset == Offset::NONE {
                if self.room == 0 {
                    return Some(offset);
                }
                self.room -= 1;
            }
            self.slots[at] = Slot { digest, offset };
        }
        None
    }

    pub fn is_superseded(&self, digest: Digest, offset: Offset) -> bool {
        self.slots[self.find(digest)].offset > offset
    }

    fn home(&self, digest: Digest) -> usize {
        ((u128::from(digest[0]) * self.slots.len() as u128) >> 64) as usize
    }

    /// The slot that holds the key, or the free one that would.
    fn find(&self, digest: Digest) -> usize {
        let mut at = self.home(digest);
        while self.slots[at].offset != Offset::NONE && self.slots[at].digest != digest {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        at
    }
}
