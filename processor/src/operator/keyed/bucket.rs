//! One key's state: a sorted map of bytes that knows what has changed since the last barrier.
//!
//! Each entry is one changelog record. Entries are kept in sorted chunks, so that a key with one entry is
//! small, and a key with millions is still quick to change and to save. A large bucket can put its chunks
//! away on the shelf, and each comes back when it is next looked at.

use std::cell::Cell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::chunk::{Chunk, Entries, Entry, Pager};
use super::name::Name;
use crate::index::prefetch;
use crate::{Failure, key};

const MAX_CHUNK_ENTRIES: usize = 128;
/// A bucket with no more chunks leaves memory whole.
const MAX_SMALL_CHUNKS: usize = 2;
/// Enough for the few slices or rows that most keys have.
const PREFETCHED_ENTRIES: usize = 8;

#[derive(Default)]
pub(crate) struct Bucket {
    /// None is empty.
    chunks: SmallVec<[Chunk; 1]>,
    /// The names of removed entries that the changelog still has, each after its length.
    removed: SmallVec<[u8; 16]>,
    /// What the entries that are in memory take.
    bytes: Cell<usize>,
    /// How much more there is to save since [`Self::take_changed_bytes`].
    changed_bytes: usize,
}

impl Bucket {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn get(&self, name: &[u8]) -> Option<&[u8]> {
        let name = Name::new(name);
        self.first_from(name).filter(|entry| entry.place().is(name)).map(Entry::value)
    }

    /// The entries from `name` on.
    pub fn from<'a>(&'a self, name: &[u8]) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let (chunk, at) = self.find(Name::new(name));
        let first = self.chunks.get(chunk).map_or(&[][..], |chunk| &chunk.entries(&self.bytes)[at..]);
        first.iter().chain(self.chunks.iter().skip(chunk + 1).flat_map(|chunk| chunk.entries(&self.bytes)))
    }

    pub fn prefixed<'a>(&'a self, prefix: &[u8]) -> impl Iterator<Item = &'a Entry> {
        let name = Name::new(prefix);
        self.from(prefix).take_while(move |entry| entry.place().starts_with(name))
    }

    pub fn first(&self, prefix: &[u8]) -> Option<&Entry> {
        let prefix = Name::new(prefix);
        self.first_from(prefix).filter(|entry| entry.place().starts_with(prefix))
    }

    pub fn last(&self, prefix: &[u8]) -> Option<&Entry> {
        self.last_up_to(prefix).filter(|entry| entry.place().starts_with(Name::new(prefix)))
    }

    /// The last entry that has `prefix`, or else the last before it.
    pub fn last_up_to(&self, prefix: &[u8]) -> Option<&Entry> {
        let prefix = Name::new(prefix);
        match self.seek(|name| name.is_before(prefix) || name.starts_with(prefix)) {
            (0, 0) => None,
            (chunk, 0) => self.chunks[chunk - 1].entries(&self.bytes).last(),
            (chunk, at) => Some(&self.chunks[chunk].entries(&self.bytes)[at - 1]),
        }
    }

    /// Visits the entries from `name` on, for as long as `visit` returns true.
    pub fn edit_from(
        &mut self,
        name: &[u8],
        mut visit: impl FnMut(&mut Entry) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        let (first, mut at) = self.find(Name::new(name));
        for chunk in self.chunks.iter_mut().skip(first) {
            let (entries, changed) = chunk.edit(&self.bytes);
            for entry in &mut entries[std::mem::take(&mut at)..] {
                let was_changed = entry.changed;
                let go_on = visit(entry)?;
                self.changed_bytes += if entry.changed && !was_changed { entry.size() } else { 0 };
                *changed |= entry.changed;
                if !go_on {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub fn put(&mut self, name: &[u8], value: &[u8]) {
        self.write(name, value, false);
    }

    /// Adds an entry that the changelog already has.
    pub fn restore(&mut self, name: &[u8], value: &[u8]) {
        self.write(name, value, true);
    }

    /// Adds an entry whose name is `prefix` and a number that puts it after, or before, the others with that prefix.
    pub fn push(&mut self, prefix: &[u8], value: &[u8], in_front: bool) {
        let neighbour = if in_front { self.first(prefix) } else { self.last(prefix) };
        let number = neighbour
            .and_then(|entry| entry.name().last_chunk())
            .map_or(1 << 63, |number| u64::from_be_bytes(*number).wrapping_add_signed(if in_front { -1 } else { 1 }));
        self.put(&[prefix, &number.to_be_bytes()].concat(), value);
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<Entry> {
        self.pop_if(name, |entry| entry.place().is(Name::new(name)))
    }

    /// Removes the first entry that has `prefix`.
    pub fn pop(&mut self, prefix: &[u8]) -> Option<Entry> {
        self.pop_if(prefix, |entry| entry.place().starts_with(Name::new(prefix)))
    }

    /// Removes the first entry from `name` on, if it is `wanted`.
    pub fn pop_if(&mut self, name: &[u8], wanted: impl FnOnce(&Entry) -> bool) -> Option<Entry> {
        let (chunk, at) = self.find(Name::new(name));
        let (entries, _) = self.chunks.get_mut(chunk)?.edit(&self.bytes);
        let entry = wanted(entries.get(at)?).then(|| entries.remove(at))?;
        if entries.is_empty() {
            self.chunks.remove(chunk);
        }
        *self.bytes.get_mut() -= entry.size();
        self.note_removal(&entry);
        Some(entry)
    }

    pub fn clear(&mut self) {
        for chunk in std::mem::take(&mut self.chunks) {
            chunk.entries(&self.bytes).iter().for_each(|entry| self.note_removal(entry));
        }
        self.bytes.set(0);
    }

    /// Reports each change since the last call, as a name and a value or `None`. Deletions come first.
    pub fn save(&mut self, mut record: impl FnMut(&[u8], Option<&[u8]>) -> Result<(), Failure>) -> Result<(), Failure> {
        let mut removed = &std::mem::take(&mut self.removed)[..];
        while let Some(name) =
            key::take(&mut removed).and_then(|len| removed.split_off(..u32::from_le_bytes(len) as usize))
        {
            record(name, None)?;
        }
        for chunk in self.chunks.iter_mut().filter(|chunk| chunk.is_changed()) {
            let (entries, changed) = chunk.edit(&self.bytes);
            *changed = false;
            for entry in entries.iter_mut().filter(|entry| entry.changed) {
                (entry.changed, entry.saved) = (false, true);
                record(entry.name(), Some(entry.value()))?;
            }
        }
        Ok(())
    }

    /// How much memory its entries take.
    pub(in crate::operator) fn size(&self) -> usize {
        self.bytes.get()
    }

    pub(super) fn take_changed_bytes(&mut self) -> usize {
        std::mem::take(&mut self.changed_bytes)
    }

    pub(super) fn is_large(&self) -> bool {
        self.chunks.len() > MAX_SMALL_CHUNKS
    }

    /// Drops its entries, which must be saved, and keeps only which names each chunk spans.
    pub(super) fn put_away(&mut self, pager: &Arc<Pager>) {
        self.chunks.iter_mut().for_each(|chunk| chunk.put_away(pager));
        self.bytes.set(0);
    }

    /// Fetches its first entries into the CPU's cache.
    #[inline]
    pub(super) fn prefetch_entries(&self) {
        self.chunks.first().inspect(|chunk| prefetch(chunk.resident()));
    }

    /// Fetches their names and values, once the entries are there.
    #[inline]
    pub(super) fn prefetch_contents(&self) {
        let entries = self.chunks.first().map_or(&[][..], Chunk::resident);
        entries.iter().take(PREFETCHED_ENTRIES).for_each(Entry::prefetch);
    }

    fn note_removal(&mut self, entry: &Entry) {
        if entry.saved {
            self.removed.extend_from_slice(&(entry.name().len() as u32).to_le_bytes());
            self.removed.extend_from_slice(entry.name());
        }
    }

    #[inline]
    fn first_from(&self, name: Name<'_>) -> Option<&Entry> {
        let (chunk, at) = self.find(name);
        self.chunks.get(chunk)?.entries(&self.bytes).get(at)
    }

    fn find(&self, name: Name<'_>) -> (usize, usize) {
        self.seek(|other| other.is_before(name))
    }

    /// Where the first entry that is not `before` is. Only in the last chunk can that be past the end.
    #[inline]
    fn seek(&self, before: impl Fn(Name<'_>) -> bool) -> (usize, usize) {
        let Some((_, earlier)) = self.chunks.split_last() else { return (0, 0) };
        let chunk = earlier.partition_point(|chunk| before(chunk.last_name()));
        (chunk, self.chunks[chunk].entries(&self.bytes).partition_point(|entry| before(entry.place())))
    }

    fn write(&mut self, name: &[u8], value: &[u8], saved: bool) {
        let (index, at) = self.find(Name::new(name));
        if self.chunks.is_empty() {
            self.chunks.push(Chunk::new(Entries::new(), false));
        }
        let (entries, changed) = self.chunks[index].edit(&self.bytes);
        *changed |= !saved;
        if let Some(entry) = entries.get_mut(at).filter(|entry| entry.place().is(Name::new(name))) {
            if entry.value() != value {
                let counted = if entry.changed { entry.size() } else { 0 };
                *self.bytes.get_mut() -= entry.size();
                entry.set_value(value);
                *self.bytes.get_mut() += entry.size();
                self.changed_bytes += entry.size().saturating_sub(counted);
            }
            return;
        }
        let entry = Entry::new(name, value, saved);
        *self.bytes.get_mut() += entry.size();
        self.changed_bytes += if saved { 0 } else { entry.size() };
        entries.insert(at, entry);
        if entries.len() >= MAX_CHUNK_ENTRIES {
            let second = Chunk::new(entries.drain(MAX_CHUNK_ENTRIES / 2..).collect(), *changed);
            entries.shrink_to_fit();
            self.chunks.insert(index + 1, second);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_bucket_and_its_saved_changes_both_agree_with_a_sorted_map() {
        let pair = |entry: &Entry| (entry.name().to_vec(), entry.value().to_vec());
        for seed in 0..8 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut bucket, mut model, mut changelog) = (Bucket::default(), BTreeMap::new(), BTreeMap::new());
            for step in 0..4000 {
                let (name, value) = (vec![random.u8(..30), random.u8(..30)], vec![random.u8(..3); random.usize(1..3)]);
                // It grows over several chunks, and then shrinks to nothing.
                if random.usize(..4000) > step {
                    bucket.put(&name, &value);
                    model.insert(name.clone(), value);
                } else if let Some(entry) = bucket.pop(&name[..1]) {
                    assert_eq!(model.remove(entry.name()).as_deref(), Some(entry.value()), "seed {seed}");
                }

                let owned = |(name, value): (&Vec<u8>, &Vec<u8>)| (name.clone(), value.clone());
                let next = model.range(name.clone()..).take(70).map(owned);
                assert!(bucket.from(&name).take(70).map(pair).eq(next), "seed {seed}");
                let last = model.range(..vec![name[0] + 1]).next_back().map(owned);
                assert_eq!(bucket.last_up_to(&name[..1]).map(pair), last, "seed {seed}");
                if random.usize(..50) == 0 {
                    let record = |name: &[u8], value: Option<&[u8]>| {
                        match value {
                            Some(value) => drop(changelog.insert(name.to_vec(), value.to_vec())),
                            None => assert!(changelog.remove(name).is_some(), "seed {seed}: a needless tombstone"),
                        }
                        Ok(())
                    };
                    bucket.save(record).unwrap();
                    assert_eq!(changelog, model, "seed {seed}");
                    assert_eq!(bucket.size(), bucket.from(&[]).map(Entry::size).sum::<usize>(), "seed {seed}");
                }
            }
        }
    }
}
