//! A stage's state in memory, as the host would keep it.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::interface::{Entry, Store, entry, time_at};

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Default)]
pub(super) struct StageState {
    keys: BTreeMap<Vec<u8>, Entries>,
    task: Entries,
    /// The key of the current request.
    pub key: Vec<u8>,
}

impl StageState {
    pub fn len(&self) -> usize {
        self.task.len() + self.keys.values().map(Entries::len).sum::<usize>()
    }

    /// The time, the key and the name of the earliest timer of a kind.
    pub fn first_timer(&self, kind: u8) -> Option<(i64, Vec<u8>, Vec<u8>)> {
        let firsts = self.keys.iter().filter_map(|(key, entries)| {
            let (name, _) = entries.range(vec![kind]..vec![kind + 1]).next()?;
            Some((time_at(&name[1..]), key, name))
        });
        firsts.min().map(|(time, key, name)| (time, key.clone(), name.clone()))
    }

    fn entries(&mut self, name: &[u8]) -> &mut Entries {
        if name[0] >= entry::SPLIT_LIST { &mut self.task } else { self.keys.entry(self.key.clone()).or_default() }
    }
}

impl Store for StageState {
    fn seek(&self, name: &[u8], shared: usize) -> Option<Entry> {
        let entries = if name[0] >= entry::SPLIT_LIST { &self.task } else { self.keys.get(&self.key)? };
        let (found, value) = entries.range::<[u8], _>((Bound::Included(name), Bound::Unbounded)).next()?;
        found.starts_with(&name[..shared]).then(|| Entry::new(found, value))
    }

    fn put(&mut self, name: &[u8], value: &[u8]) {
        self.entries(name).insert(name.into(), value.into());
    }

    fn push(&mut self, prefix: &[u8], value: &[u8]) {
        let at = |position: u64| [prefix, &position.to_be_bytes()].concat();
        let last = self.entries(prefix).range(at(0)..=at(u64::MAX)).next_back();
        let position = last.and_then(|(name, _)| name.last_chunk()).map_or(0, |last| u64::from_be_bytes(*last) + 1);
        self.put(&at(position), value);
    }

    fn remove(&mut self, name: &[u8]) {
        self.entries(name).remove(name);
    }
}
