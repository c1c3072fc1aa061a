//! A Bloom filter of the keys that have left memory, which spares a new key the search of the store.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// All of a key's bits are in one word.
#[derive(Default)]
pub(super) struct Filter(Vec<u64>);

impl Filter {
    pub fn new(bytes: usize) -> Self {
        Self(vec![0; (bytes / 8).max(1)])
    }

    pub fn size(&self) -> usize {
        self.0.len() * 8
    }

    pub fn insert(&mut self, key: [&[u8]; 2]) {
        let (word, bits) = self.locate(key);
        self.0[word] |= bits;
    }

    pub fn may_hold(&self, key: [&[u8]; 2]) -> bool {
        let (word, bits) = self.locate(key);
        self.0.get(word).is_some_and(|word| word & bits == bits)
    }

    fn locate(&self, key: [&[u8]; 2]) -> (usize, u64) {
        let hash = FixedState::default().hash_one(key);
        let bits = (0..4).fold(0, |bits, nth| bits | 1 << (hash >> (6 * nth) & 63));
        (((u128::from(hash) * self.0.len() as u128) >> 64) as usize, bits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_all_that_it_was_given_and_little_else() {
        let mut filter = Filter::new(20_000);
        (0..10_000u32).for_each(|key| filter.insert([&[], &key.to_le_bytes()]));
        let held = |keys: std::ops::Range<u32>| keys.filter(|key| filter.may_hold([&[], &key.to_le_bytes()])).count();
        assert_eq!(held(0..10_000), 10_000);
        assert!(held(10_000..20_000) < 150);
    }
}
