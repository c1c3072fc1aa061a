//! Looking up one of many keys is mostly waiting for memory, one wait after another. So a few keys' memory is first
//! read in a tight loop, which lets the CPU wait for all of them at once.

use std::hint::black_box;

use hashbrown::HashTable;

/// How many keys are warmed together.
pub(crate) const RUN: usize = 32;
/// So many keys stay in the CPU's cache by themselves.
pub(crate) const CACHED_KEYS: usize = 4096;

/// Reads the likely entries of a run of hashes, and then whatever `follow` reads of each.
#[inline]
pub(crate) fn warm<T: Copy, R>(table: &HashTable<T>, hashes: impl Iterator<Item = u64>, follow: impl Fn(T) -> R) {
    if table.len() > CACHED_KEYS {
        let mut likely = [None; RUN];
        likely.iter_mut().zip(hashes).for_each(|(entry, hash)| *entry = table.iter_hash(hash).next());
        likely.into_iter().flatten().for_each(|entry| _ = black_box(follow(*entry)));
    }
}

/// The first eight bytes, padded with zeros, as a number that sorts as they do.
#[inline]
pub(crate) fn first_word(bytes: &[u8]) -> u64 {
    let padded = || bytes.iter().rev().fold(0, |word, byte| word >> 8 | u64::from(*byte) << 56);
    bytes.first_chunk().map_or_else(padded, |word| u64::from_be_bytes(*word))
}

/// Byte strings in one allocation.
#[derive(Default)]
pub(crate) struct Strings {
    /// Where the next one is written.
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    /// Ends the one that was being written.
    #[inline]
    pub fn end(&mut self) {
        self.ends.push(self.bytes.len());
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.ends.iter().scan(0, |start, &end| Some(&self.bytes[std::mem::replace(start, end)..end]))
    }
}
