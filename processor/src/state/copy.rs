//! What a node has of one changelog partition: a table on disk, and the changes that have yet to be written to it.
//!
//! The partition's directory has a numbered directory for the table. A discarded table may still have readers, so
//! its successor takes the next number.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::PartitionId;

use super::budget::Budget;
use super::buffer::Buffer;
use super::changelog::{is_keyed, unkeyed_ranges};
use super::range::KeyRange;
use super::table::{Table, remove_directory};
use crate::index::Tag;
use crate::strings::Strings;
use crate::{Failure, Position};

/// The checkpoint's key, which sorts before every changelog key. Its last byte is the version of a store's format.
const CHECKPOINT: [u8; 2] = [0, 1];

/// A run is applied once its keys and values take this much.
const RUN_BYTES: usize = 64 << 10;

/// How far a table has read. It is written with the changes that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub partition: PartitionId,
    pub position: Position,
    /// By this node's wall clock, no record past the position was written before this.
    pub current_ms: i64,
}

pub(super) struct LocalCopy {
    /// `None` for a copy that is only in memory.
    directory: Option<PathBuf>,
    pub budget: Budget,
    pub table: Option<Arc<Table>>,
    pub buffer: Buffer,
}

impl LocalCopy {
    pub fn new(directory: Option<PathBuf>, budget: Budget) -> Self {
        Self { directory, budget, table: None, buffer: Buffer::default() }
    }

    pub fn has_directory(&self) -> bool {
        self.directory.is_some()
    }

    /// Opens the table that an earlier run left, if any, and removes all else. Only if nothing here is in use.
    pub fn open(&mut self, partition: PartitionId) -> Result<Option<Checkpoint>, String> {
        let Some(directory) = &self.directory else { return Ok(None) };
        let newest = last_number(directory).map(|number| directory.join(number.to_string()));
        children(directory).filter(|path| Some(path) != newest.as_ref()).for_each(|path| remove_directory(&path));
        let Some(path) = newest else { return Ok(None) };

        let (table, mut checkpoint) = (self.open_table(path).map_err(|failure| failure.to_string())?, None);
        let mut decode = |_: &[u8], value: &[u8]| {
            checkpoint = postcard::from_bytes::<Checkpoint>(value).ok();
            Ok(false)
        };
        table.scan(&KeyRange::prefixed(CHECKPOINT.into()), &mut decode).map_err(|failure| failure.to_string())?;
        match checkpoint {
            Some(checkpoint) if checkpoint.partition == partition => Ok(Some(checkpoint)),
            Some(_) => Err("it is another changelog's".into()),
            None => Err("it has no checkpoint".into()),
        }
    }

    pub fn clear(&mut self) {
        self.table.take().inspect(|table| table.discard());
        self.buffer = Buffer::default();
    }

    #[inline]
    fn apply(&mut self, key: &[u8], value: Option<&[u8]>) {
        if value.is_none() && self.table.is_none() { self.buffer.forget(key) } else { self.buffer.put(key, value) }
    }

    /// Writes the buffer to the table, which is made if need be. Without a checkpoint it will not be opened again.
    pub fn flush(&mut self, checkpoint: Option<Checkpoint>) -> Result<Arc<Table>, Failure> {
        let directory = self.directory.as_ref().expect("only a copy with a directory is flushed");
        let table = match &self.table {
            Some(table) => table.clone(),
            None => self.open_table(directory.join(last_number(directory).map_or(0, |last| last + 1).to_string()))?,
        };
        let checkpoint = checkpoint.map(|checkpoint| postcard::to_stdvec(&checkpoint).expect("plain data serializes"));
        self.buffer.put(&CHECKPOINT, checkpoint.as_deref());
        table.write(std::mem::take(&mut self.buffer).into_sorted().iter())?;
        Ok(table)
    }

    /// All entries but those of keyed state.
    pub fn unkeyed(&self) -> Result<BTreeMap<Vec<u8>, Vec<u8>>, Failure> {
        let mut entries = BTreeMap::new();
        if let Some(table) = &self.table {
            let mut add = |key: &[u8], value: &[u8]| Ok(entries.insert(key.to_vec(), value.to_vec()).is_none());
            unkeyed_ranges().iter().try_for_each(|range| table.scan(range, &mut add))?;
        }
        for (key, value) in self.buffer.unordered().filter(|(key, _)| !is_keyed(key)) {
            match value {
                Some(value) => entries.insert(key.into(), value.into()),
                None => entries.remove(key),
            };
        }
        Ok(entries)
    }

    fn open_table(&mut self, path: PathBuf) -> Result<Arc<Table>, Failure> {
        let table = Table::open(path, self.budget.cache_bytes(), self.budget.buffer_bytes())?;
        Ok(self.table.insert(Arc::new(table)).clone())
    }
}

/// Changes that wait to be applied a run at a time.
#[derive(Default)]
pub(super) struct Run {
    keys: Strings,
    values: Strings,
    has_values: Vec<bool>,
}

impl Run {
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>, copy: &mut LocalCopy) {
        for (strings, bytes) in [(&mut self.keys, key), (&mut self.values, value.unwrap_or_default())] {
            strings.bytes.extend_from_slice(bytes);
            strings.end();
        }
        self.has_values.push(value.is_some());
        if self.keys.bytes.len() + self.values.bytes.len() >= RUN_BYTES {
            self.apply_to(copy);
        }
    }

    pub fn apply_to(&mut self, copy: &mut LocalCopy) {
        let tags: Vec<Tag> = self.keys.iter().map(|key| copy.buffer.tag(key)).collect();
        let changes = self.keys.iter().zip(self.values.iter()).zip(self.has_values.drain(..));
        for (at, ((key, value), has_value)) in changes.enumerate() {
            copy.buffer.look_ahead(&tags[at..]);
            copy.apply(key, has_value.then_some(value));
        }
        self.keys.clear();
        self.values.clear();
    }
}

pub(super) fn children(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn last_number(directory: &Path) -> Option<u64> {
    children(directory).filter_map(|path| path.file_name()?.to_str()?.parse::<u32>().ok()).max().map(u64::from)
}
