//! One task's copy of the small side: a sorted map that knows what has changed. A name begins with the join key.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

/// An entry beside its name and value: two allocations, and its place in a half-full tree.
const ENTRY_OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub(in crate::operator) struct Table {
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    changed: BTreeSet<Vec<u8>>,
    size: usize,
}

impl Table {
    pub fn restore(&mut self, name: &[u8], value: &[u8]) {
        self.replace(name, Some(value));
    }

    /// How much memory its entries take.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn get(&self, name: &[u8]) -> Option<&[u8]> {
        self.entries.get(name).map(Vec::as_slice)
    }

    pub fn set(&mut self, name: &[u8], value: Option<&[u8]>) {
        self.replace(name, value);
        self.changed.insert(name.into());
    }

    fn replace(&mut self, name: &[u8], value: Option<&[u8]>) {
        let old = match value {
            Some(value) => self.entries.insert(name.into(), value.into()),
            None => self.entries.remove(name),
        };
        let size = |value: Option<&[u8]>| value.map_or(0, |value| ENTRY_OVERHEAD_BYTES + name.len() + value.len());
        self.size = self.size + size(value) - size(old.as_deref());
    }

    /// The entries of one join key, each without that part of its name.
    pub fn of_key<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let from = self.entries.range::<[u8], _>((Included(key), Unbounded));
        from.map_while(move |(name, value)| Some((name.strip_prefix(key)?, value.as_slice())))
    }

    /// The last entry of one join key whose name is at most `name`.
    pub fn last_up_to(&self, key: &[u8], name: &[u8]) -> Option<(&[u8], &[u8])> {
        let (name, value) = self.entries.range::<[u8], _>((Included(key), Included(name))).next_back()?;
        Some((name, value))
    }

    pub fn take_changed(&mut self) -> BTreeSet<Vec<u8>> {
        std::mem::take(&mut self.changed)
    }
}
