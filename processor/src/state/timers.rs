//! The timers of keys that are not in memory: a queue that keeps its earliest in memory and the rest in a file.
//!
//! Timers follow from state, so their files belong to one attempt and go with it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use super::budget::Budget;
use super::buffer::Buffer;
use super::range::KeyRange;
use super::table::Table;
use crate::Failure;

/// An entry is its queue's number, its time and its key.
const TIME_AT: usize = 4;
const KEY_AT: usize = 12;
const ENTRY_OVERHEAD_BYTES: usize = 64;

/// The table that an attempt's queues share, which is made when one first needs it.
pub(super) struct Scratch {
    path: PathBuf,
    budget: Budget,
    table: Mutex<Option<Arc<Table>>>,
    queues: AtomicU32,
}

impl Scratch {
    pub fn new(path: PathBuf, budget: Budget) -> Arc<Self> {
        Arc::new(Self { path, budget, table: Mutex::default(), queues: AtomicU32::new(0) })
    }

    fn table(&self) -> Result<Arc<Table>, Failure> {
        let mut table = self.table.lock();
        if let Some(table) = &*table {
            return Ok(table.clone());
        }
        let new = Table::open(self.path.clone(), self.budget.cache_bytes() / 8, 0)?;
        new.discard();
        Ok(table.insert(Arc::new(new)).clone())
    }
}

pub(crate) struct Timers {
    scratch: Arc<Scratch>,
    number: [u8; 4],
    /// The limit of `earliest`, and that of `unwritten`.
    max_bytes: usize,
    /// Empty only if the queue is.
    earliest: BTreeSet<Box<[u8]>>,
    earliest_bytes: usize,
    /// The entries from this one on are in the table, as `unwritten` changes it.
    boundary: Option<Box<[u8]>>,
    unwritten: Buffer,
}

impl Timers {
    pub(super) fn new(scratch: &Arc<Scratch>, max_bytes: usize) -> Self {
        Self {
            scratch: scratch.clone(),
            number: scratch.queues.fetch_add(1, Ordering::Relaxed).to_be_bytes(),
            max_bytes,
            earliest: BTreeSet::new(),
            earliest_bytes: 0,
            boundary: None,
            unwritten: Buffer::default(),
        }
    }

    pub fn size(&self) -> usize {
        self.earliest_bytes + self.unwritten.size()
    }

    /// The earliest time, and its key.
    pub fn first(&self) -> Option<(i64, &[u8])> {
        let entry = self.earliest.first()?;
        Some((i64::from_be_bytes(*entry[TIME_AT..].first_chunk()?) ^ i64::MIN, &entry[KEY_AT..]))
    }

    pub fn insert(&mut self, time: i64, key: &[u8]) -> Result<(), Failure> {
        let entry = self.entry(time, key);
        if self.is_in_table(&entry) {
            return self.write(&entry, Some(&[]));
        }
        self.keep(entry);
        while self.earliest_bytes > self.max_bytes
            && self.earliest.len() > 1
            && let Some(last) = self.earliest.pop_last()
        {
            self.earliest_bytes -= size(&last);
            self.write(&last, Some(&[]))?;
            self.boundary = Some(last);
        }
        Ok(())
    }

    pub fn remove(&mut self, time: i64, key: &[u8]) -> Result<(), Failure> {
        let entry = self.entry(time, key);
        if self.is_in_table(&entry) {
            return self.write(&entry, None);
        }
        if self.earliest.remove(&entry) {
            self.earliest_bytes -= size(&entry);
        }
        if self.earliest.is_empty() { self.refill() } else { Ok(()) }
    }

    fn entry(&self, time: i64, key: &[u8]) -> Box<[u8]> {
        [&self.number[..], &(time ^ i64::MIN).to_be_bytes(), key].concat().into()
    }

    fn is_in_table(&self, entry: &[u8]) -> bool {
        self.boundary.as_deref().is_some_and(|boundary| entry >= boundary)
    }

    fn keep(&mut self, entry: Box<[u8]>) {
        let bytes = size(&entry);
        if self.earliest.insert(entry) {
            self.earliest_bytes += bytes;
        }
    }

    fn write(&mut self, entry: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        self.unwritten.put(entry, value);
        if self.unwritten.size() > self.max_bytes { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), Failure> {
        self.scratch.table()?.write(std::mem::take(&mut self.unwritten).into_sorted().iter())
    }

    fn refill(&mut self) -> Result<(), Failure> {
        let Some(boundary) = self.boundary.take() else { return Ok(()) };
        self.flush()?;
        let range = KeyRange { start: boundary.into(), ..KeyRange::prefixed(self.number.into()) };
        self.scratch.table()?.scan(&range, &mut |entry, _| {
            if self.earliest_bytes > self.max_bytes / 2 {
                self.boundary = Some(entry.into());
                return Ok(false);
            }
            self.keep(entry.into());
            self.unwritten.put(entry, None);
            Ok(true)
        })
    }
}

fn size(entry: &[u8]) -> usize {
    ENTRY_OVERHEAD_BYTES + entry.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_larger_than_its_memory_agrees_with_a_sorted_set_and_leaves_no_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("timers");
        let scratch = Scratch::new(path.clone(), Budget { bytes: 1 << 20, partitions: 1 });
        let (mut timers, mut model) = (Timers::new(&scratch, 4000), BTreeSet::new());
        let mut random = fastrand::Rng::with_seed(1);
        for step in 0..3000 {
            let (time, key) = (random.i64(-40..40), [random.u8(..8)]);
            if random.usize(..2000) > step {
                timers.insert(time, &key).unwrap();
                model.insert((time, key));
            } else {
                let (time, key) = model.first().copied().filter(|_| random.bool()).unwrap_or((time, key));
                timers.remove(time, &key).unwrap();
                model.remove(&(time, key));
            }
            assert_eq!(timers.first(), model.first().map(|(time, key)| (*time, &key[..])), "step {step}");
            assert!(timers.size() <= 10_000);
        }
        assert!(model.is_empty() && path.exists());
        drop((timers, scratch));
        assert!(!path.exists());
    }
}
