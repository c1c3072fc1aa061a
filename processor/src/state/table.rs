//! A sorted map in a directory of its own.
//!
//! It is written only in sorted runs, each of which is atomic and goes straight to a file. So it has no journal
//! to replay and no memtable to hold. Any fault marks it as discarded, and is transient: the changelog can refill it.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fjall::compaction::Leveled;
use fjall::config::{FilterPolicy, PartitioningPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions};
use sha2::{Digest, Sha256};

use super::range::{KeyRange, Visit};
use crate::Failure;

/// fjall's keys are under 64 KiB. A key this long is filed under its first bytes and its hash, with the rest of it
/// ahead of the value. Keys that share these bytes are sorted in memory.
const LONG_KEY_BYTES: usize = 8 << 10;
/// Each read looks into every fresh file, so a write waits for a running compaction when there are more.
const MAX_FRESH_FILES: usize = 16;
const MAX_OPEN_FILES: usize = 128;

pub(super) struct Table {
    entries: Keyspace,
    database: Database,
    /// Last, so that it is dropped once the database is closed.
    directory: Directory,
}

struct Directory {
    path: PathBuf,
    is_discarded: AtomicBool,
}

impl Directory {
    /// Runs one step of fjall's, which may panic at damage that it does not expect.
    fn guard<T>(&self, step: impl FnOnce() -> fjall::Result<T>) -> Result<T, Failure> {
        match catch_unwind(AssertUnwindSafe(step)) {
            Ok(result) => result.map_err(|error| self.fault(error)),
            Err(_) => Err(self.fault("its files are damaged")),
        }
    }

    fn fault(&self, cause: impl Display) -> Failure {
        self.is_discarded.store(true, Ordering::Relaxed);
        Failure::Transient(format!("cannot use the local store in {}: {cause}", self.path.display()))
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        if *self.is_discarded.get_mut() {
            remove_directory(&self.path);
        }
    }
}

pub(super) fn remove_directory(path: &Path) {
    if let Err(error) = std::fs::remove_dir_all(path)
        && path.exists()
    {
        tracing::warn!("cannot remove the local store in {}: {error}", path.display());
    }
}

impl Table {
    /// Creates it if need be. `run_bytes` is about how large its runs are.
    pub fn open(path: PathBuf, cache_bytes: usize, run_bytes: usize) -> Result<Self, Failure> {
        let directory = Directory { path, is_discarded: AtomicBool::new(false) };
        let file_bytes = run_bytes.clamp(4 << 20, 64 << 20) as u64;
        // Every read is of a range, which fjall's filters do not help.
        let options = || {
            KeyspaceCreateOptions::default()
                .filter_policy(FilterPolicy::disabled())
                .index_block_partitioning_policy(PartitioningPolicy::all(true))
                .compaction_strategy(Arc::new(Leveled::default().with_table_target_size(file_bytes)))
        };
        let (entries, database) = directory.guard(|| {
            let builder = Database::builder(&directory.path).cache_size(cache_bytes as u64).worker_threads(1);
            let database = builder.max_cached_files(Some(MAX_OPEN_FILES)).open()?;
            Ok((database.keyspace("entries", options)?, database))
        })?;
        Ok(Self { entries, database, directory })
    }

    /// Its files go when its last user does.
    pub fn discard(&self) {
        self.directory.is_discarded.store(true, Ordering::Relaxed);
    }

    pub fn is_discarded(&self) -> bool {
        self.directory.is_discarded.load(Ordering::Relaxed)
    }

    /// For a user that finds it to hold something other than it must.
    pub fn fault(&self, cause: &str) -> Failure {
        self.directory.fault(cause)
    }

    /// Applies changes that are sorted by key. They are on disk when it returns.
    pub fn write<'a>(&self, changes: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> Result<(), Failure> {
        while self.entries.l0_table_count() > MAX_FRESH_FILES && self.database.active_compactions() > 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.directory.guard(|| {
            let (mut run, mut changes) = (self.entries.start_ingestion()?, changes.peekable());
            let mut write = |key: &[u8], value: Option<&[u8]>| match value {
                Some(value) => run.write(key, value),
                None => run.write_tombstone(key),
            };
            while let Some((key, value)) = changes.next() {
                let Some(head) = key.get(..LONG_KEY_BYTES) else {
                    write(key, value)?;
                    continue;
                };
                let alike = std::iter::from_fn(|| changes.next_if(|(other, _)| other.starts_with(head)));
                let mut filed: Vec<_> = std::iter::once((key, value)).chain(alike).map(shorten).collect();
                filed.sort_unstable();
                filed.iter().try_for_each(|(key, value)| write(key, value.as_deref()))?;
            }
            run.finish()
        })
    }

    pub fn scan(&self, range: &KeyRange, visit: Visit<'_>) -> Result<(), Failure> {
        let start = &range.start[..range.start.len().min(LONG_KEY_BYTES)];
        let long_end = range.end.get(..LONG_KEY_BYTES).map(|head| [head, &[0xff; 33]].concat());
        let end = long_end.as_ref().unwrap_or(&range.end).as_slice();
        let mut entries = self.directory.guard(|| Ok(self.entries.range(start..end)))?;
        let mut alike = Vec::<(Vec<u8>, Vec<u8>)>::new();
        loop {
            let next = self.directory.guard(|| entries.next().map(fjall::Guard::into_inner).transpose())?;
            if let Some((first, _)) = alike.first()
                && next.as_ref().is_none_or(|(key, _)| !key.starts_with(&first[..LONG_KEY_BYTES]))
            {
                alike.sort_unstable();
                for (key, value) in alike.drain(..).filter(|(key, _)| range.contains(key)) {
                    if !visit(&key, &value)? {
                        return Ok(());
                    }
                }
            }
            match next {
                Some((key, value)) if key.len() >= LONG_KEY_BYTES => {
                    alike.push(lengthen(&key, &value).ok_or_else(|| self.fault("an entry is malformed"))?);
                }
                Some((key, value)) if visit(&key, &value)? => {}
                _ => return Ok(()),
            }
        }
    }
}

fn shorten((key, value): (&[u8], Option<&[u8]>)) -> (Vec<u8>, Option<Vec<u8>>) {
    let (head, rest) = key.split_at(LONG_KEY_BYTES);
    let value = value.map(|value| [&(rest.len() as u32).to_le_bytes()[..], rest, value].concat());
    ([head, &Sha256::digest(rest)[..]].concat(), value)
}

fn lengthen(key: &[u8], mut value: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let len = u32::from_le_bytes(crate::key::take(&mut value)?);
    let rest = value.split_off(..len as usize)?;
    Some(([&key[..LONG_KEY_BYTES], rest].concat(), value.to_vec()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_table_agrees_with_a_sorted_map_for_keys_of_any_length() {
        let directory = tempfile::tempdir().unwrap();
        let (mut random, mut model) = (fastrand::Rng::with_seed(1), BTreeMap::new());
        let key = |random: &mut fastrand::Rng| {
            let len = [1, LONG_KEY_BYTES - 2, LONG_KEY_BYTES - 1, LONG_KEY_BYTES, 70_000][random.usize(..5)];
            [vec![random.u8(..2); len], vec![random.u8(..4)]].concat()
        };
        for round in 0..6 {
            let table = Table::open(directory.path().join("table"), 1 << 20, 0).unwrap();
            let run: BTreeMap<_, _> =
                (0..20).map(|n| (key(&mut random), (n % 4 > 0).then(|| vec![round, n]))).collect();
            table.write(run.iter().map(|(key, value)| (&key[..], value.as_deref()))).unwrap();
            model.extend(run);
            for _ in 0..20 {
                let (a, b) = (key(&mut random), key(&mut random));
                let (range, mut found) = (KeyRange { start: a.clone().min(b.clone()), end: a.max(b) }, Vec::new());
                let mut visit = |key: &[u8], value: &[u8]| {
                    found.push((key.to_vec(), Some(value.to_vec())));
                    Ok(true)
                };
                table.scan(&range, &mut visit).unwrap();
                let wanted = model.iter().filter(|(key, value)| range.contains(key) && value.is_some());
                assert!(found.iter().map(|(key, value)| (key, value)).eq(wanted), "round {round}");
            }
        }
    }
}
