//! A hash table whose memory can be asked for ahead of a lookup, which the usual tables do not allow.
//!
//! Looking up one of millions of keys is mostly waiting for memory. Keys come in batches, so while one is handled,
//! the places of later ones are already on their way into the CPU's cache.

use branches::prefetch_read_data;

/// So many keys stay in the CPU's cache by themselves.
const CACHED_KEYS: usize = 2048;
/// About how many lookups take as long as one wait for memory.
pub(crate) const AHEAD: usize = 8;
const CACHE_LINE_BYTES: usize = 64;
const MIN_PLACES: usize = 8;

/// Part of a key's hash, which is never [`Self::FREE`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tag(u32);

impl Tag {
    const FREE: Self = Self(0);

    #[inline]
    pub fn new(hash: u64) -> Self {
        Self((hash as u32).max(1))
    }
}

/// Its entries say where their keys are. Each is at its tag's home, or after it with no free place between.
#[derive(Default)]
pub(crate) struct Index<T> {
    /// None, or a power of two of which some are free.
    places: Vec<(Tag, T)>,
    len: usize,
}

impl<T: Copy + Default> Index<T> {
    /// What an entry takes while a large table is half full.
    pub const ENTRY_BYTES: usize = 2 * size_of::<(Tag, T)>();

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_large(&self) -> bool {
        self.len > CACHED_KEYS
    }

    #[inline]
    pub fn find(&self, tag: Tag, is_wanted: impl Fn(T) -> bool) -> Option<T> {
        self.place(tag, is_wanted).map(|at| self.places[at].1)
    }

    #[inline]
    pub fn find_mut(&mut self, tag: Tag, is_wanted: impl Fn(T) -> bool) -> Option<&mut T> {
        self.place(tag, is_wanted).map(|at| &mut self.places[at].1)
    }

    /// It must not have the entry's key.
    #[inline]
    pub fn insert(&mut self, tag: Tag, entry: T) {
        // A small table is kept sparse, which spares its lookups a second try.
        if self.len >= self.places.len() / 4 * if self.is_large() { 3 } else { 1 } {
            self.grow();
        }
        self.put(tag, entry);
        self.len += 1;
    }

    pub fn remove(&mut self, tag: Tag, is_wanted: impl Fn(T) -> bool) -> Option<T> {
        let mut gap = self.place(tag, is_wanted)?;
        let (removed, mut at, mask) = (self.places[gap].1, self.next(gap), self.places.len() - 1);
        while self.places[at].0 != Tag::FREE {
            if at.wrapping_sub(self.home(self.places[at].0)) & mask >= at.wrapping_sub(gap) & mask {
                self.places[std::mem::replace(&mut gap, at)] = self.places[at];
            }
            at = self.next(at);
        }
        self.places[gap].0 = Tag::FREE;
        self.len -= 1;
        Some(removed)
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.places.iter().filter(|(tag, _)| *tag != Tag::FREE).map(|(_, entry)| *entry)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.places.iter_mut().filter(|(tag, _)| *tag != Tag::FREE).map(|(_, entry)| entry)
    }

    /// Called before the first of `coming` is looked up. `fetch` should [`prefetch`] what an entry points to.
    #[inline]
    pub fn look_ahead(&self, coming: &[Tag], fetch: impl FnOnce(T)) {
        if self.is_large() {
            coming.get(2 * AHEAD).inspect(|tag| self.prefetch(**tag));
            coming.get(AHEAD).and_then(|tag| self.find(*tag, |_| true)).map(fetch);
        }
    }

    #[inline]
    pub fn prefetch(&self, tag: Tag) {
        self.places[self.home(tag)..].first_chunk::<4>().inspect(|places| prefetch(*places));
    }

    #[inline]
    fn home(&self, tag: Tag) -> usize {
        ((u64::from(tag.0) * self.places.len() as u64) >> 32) as usize
    }

    #[inline]
    fn next(&self, at: usize) -> usize {
        (at + 1) & (self.places.len() - 1)
    }

    #[inline]
    fn place(&self, tag: Tag, is_wanted: impl Fn(T) -> bool) -> Option<usize> {
        let mut at = self.home(tag);
        loop {
            match *self.places.get(at)? {
                (found, entry) if found == tag && is_wanted(entry) => return Some(at),
                (Tag::FREE, _) => return None,
                _ => at = self.next(at),
            }
        }
    }

    #[inline]
    fn put(&mut self, tag: Tag, entry: T) {
        let mut at = self.home(tag);
        while self.places[at].0 != Tag::FREE {
            at = self.next(at);
        }
        self.places[at] = (tag, entry);
    }

    /// Homes keep their order, so both tables are walked from front to back and no key is read.
    #[cold]
    fn grow(&mut self) {
        let larger = vec![(Tag::FREE, T::default()); MIN_PLACES.max(2 * self.places.len())];
        let entries = std::mem::replace(&mut self.places, larger).into_iter().filter(|(tag, _)| *tag != Tag::FREE);
        entries.for_each(|(tag, entry)| self.put(tag, entry));
    }
}

/// Has the CPU fetch the first few cache lines of `value`, without waiting for them.
#[inline]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    let (start, last) = (std::ptr::from_ref(value).cast::<u8>(), size_of_val(value).clamp(1, 6 * CACHE_LINE_BYTES) - 1);
    for at in (0..last).step_by(CACHE_LINE_BYTES).chain([last]) {
        prefetch_read_data::<u8, 0>(start.wrapping_add(at));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn an_index_agrees_with_a_set_when_tags_collide_and_runs_wrap_around() {
        let tags: [fn(u64) -> u64; 3] = [|key| key % 3, |key| u64::MAX - key % 50, |key| key.wrapping_mul(0x9e37_79b9)];
        for (tag, keys) in tags.into_iter().zip([60, 200, 4 * CACHED_KEYS as u64]) {
            let (mut random, mut index, mut model) = (fastrand::Rng::with_seed(1), Index::default(), BTreeSet::new());
            for step in 0..10 * keys {
                let key = random.u64(..keys);
                let (tag, is_key) = (Tag::new(tag(key)), |other| other == key);
                assert_eq!(index.find(tag, is_key), model.get(&key).copied());
                // It grows, and then shrinks.
                if random.u64(..10 * keys) < step {
                    assert_eq!(index.remove(tag, is_key), model.take(&key));
                } else if model.insert(key) {
                    index.insert(tag, key);
                }
                assert_eq!(index.len(), model.len());
            }
            assert_eq!(index.iter().collect::<BTreeSet<_>>(), model);
        }
    }
}
