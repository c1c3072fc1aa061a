//! The Raft log on disk: one file, `quorum/log`, that opens with a snapshot and goes on with batches of entries.
//!
//! A frame is its body's length, the body's CRC-32C, a CRC-32C of those eight bytes, and the body. Each frame is synced
//! before the next is written, so only the last can be torn: a bad frame with a good one behind it is damage.
//! A new snapshot replaces the whole file atomically.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skidway_storage::{File, FileSystem, write_atomically};

use crate::metadata::{self, FormatError, RaftId};

const FRAME_HEADER_BYTES: usize = 12;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("the metadata log cannot be read or written: {0}")]
    Io(#[from] io::Error),
    #[error(
        "the metadata log {path} is damaged at byte {position}; if the other voters are healthy, remove it and start \
         this node again, and if it is the only voter, restore it from a backup"
    )]
    Damaged { path: PathBuf, position: usize },
    #[error(
        "the metadata log {0} has lost entries that this node had acknowledged; remove it and start the node again, \
         which then copies it from the voters"
    )]
    Shortened(PathBuf),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(
        "the data directory belongs to a cluster, but its metadata log {0} is missing and there is no other voter to \
         copy it from; restore it from a backup"
    )]
    Missing(PathBuf),
    #[error("the data directory belongs to another cluster than its metadata log does")]
    OtherCluster,
    #[error("the metadata log is inconsistent: {0}")]
    Inconsistent(String),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub index: u64,
    pub term: u64,
    pub voters: Vec<u64>,
    pub learners: Vec<u64>,
    pub image: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub index: u64,
    pub term: u64,
    pub changes_members: bool,
    pub data: Bytes,
}

/// Raft's hard state, and entries that replace any earlier ones from their first index on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Batch {
    pub term: u64,
    pub vote: u64,
    pub commit: u64,
    pub entries: Vec<Entry>,
}

/// All that the file holds, and the body of its first frame.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stored {
    pub raft_id: RaftId,
    pub snapshot: Snapshot,
    pub tail: Batch,
}

pub(super) struct Journal {
    fs: Arc<dyn FileSystem>,
    path: PathBuf,
    file: Arc<dyn File>,
    size: u64,
}

pub(super) fn path_in(data_dir: &Path) -> PathBuf {
    data_dir.join("quorum").join("log")
}

impl Journal {
    /// `None` if the node has no Raft log yet.
    pub fn open(fs: Arc<dyn FileSystem>, path: PathBuf) -> Result<Option<(Self, Stored)>, JournalError> {
        let bytes = match fs.read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let damaged = |position| JournalError::Damaged { path: path.clone(), position };
        let first = frame_at(&bytes, 0).ok_or_else(|| damaged(0))?;
        let mut stored: Stored = metadata::decode(first)?;
        let mut position = FRAME_HEADER_BYTES + first.len();
        while let Some(body) = frame_at(&bytes, position) {
            let mut batch: Batch = metadata::decode(body)?;
            let replaced_from = batch.entries.first().map_or(u64::MAX, |entry| entry.index);
            let kept = stored.tail.entries.partition_point(|entry| entry.index < replaced_from);
            stored.tail.entries.truncate(kept);
            stored.tail.entries.append(&mut batch.entries);
            stored.tail = Batch { entries: stored.tail.entries, ..batch };
            position += FRAME_HEADER_BYTES + body.len();
        }
        if (position + 1..bytes.len()).any(|later| frame_at(&bytes, later).is_some()) {
            return Err(damaged(position));
        }
        // Writing it all again drops a torn frame, and puts on disk whatever was only in the page cache.
        Ok(Some((Self::create(fs, path, &stored)?, stored)))
    }

    pub fn create(fs: Arc<dyn FileSystem>, path: PathBuf, stored: &Stored) -> io::Result<Self> {
        let directory = path.parent().expect("the log is inside the data directory");
        skidway_storage::create_directory_durably(&*fs, directory)?;
        let frame = frame(stored);
        write_atomically(&*fs, &path, &frame)?;
        Ok(Self { file: fs.open(&path)?, size: frame.len() as u64, fs, path })
    }

    pub fn replace(&mut self, stored: &Stored) -> io::Result<()> {
        *self = Self::create(self.fs.clone(), self.path.clone(), stored)?;
        Ok(())
    }

    /// Returns once the batch is on disk. After an error, only the same batch may be tried again.
    pub fn append(&mut self, batch: &Batch) -> io::Result<()> {
        let frame = frame(batch);
        self.file.write_at(&frame, self.size)?;
        self.file.sync()?;
        self.size += frame.len() as u64;
        Ok(())
    }
}

fn frame(body: &impl Serialize) -> Vec<u8> {
    let body = metadata::encode(body);
    let mut frame = [(body.len() as u32).to_be_bytes(), crc32c::crc32c(&body).to_be_bytes()].concat();
    frame.extend(crc32c::crc32c(&frame).to_be_bytes());
    frame.extend(body);
    frame
}

/// The body of the intact frame at `position`.
fn frame_at(bytes: &[u8], position: usize) -> Option<&[u8]> {
    let (header, rest) = bytes.get(position..)?.split_first_chunk::<FRAME_HEADER_BYTES>()?;
    let word = |index: usize| u32::from_be_bytes(header.as_chunks().0[index]);
    if crc32c::crc32c(&header[..8]) != word(2) {
        return None;
    }
    rest.get(..word(0) as usize).filter(|body| crc32c::crc32c(body) == word(1))
}

#[cfg(test)]
mod tests {
    use skidway_storage::OsFileSystem;

    use super::*;

    fn batch(term: u64, indexes: std::ops::RangeInclusive<u64>) -> Batch {
        let entry = |index| Entry { index, term, changes_members: false, data: Bytes::from(vec![7; 40]) };
        Batch { term, vote: 9, commit: 0, entries: indexes.map(entry).collect() }
    }

    fn written(batches: &[Batch]) -> (tempfile::TempDir, PathBuf) {
        let dir = tempfile::tempdir().unwrap();
        let path = path_in(dir.path());
        let stored = Stored { raft_id: RaftId(5), snapshot: Snapshot::default(), tail: Batch::default() };
        let mut journal = Journal::create(Arc::new(OsFileSystem), path.clone(), &stored).unwrap();
        batches.iter().for_each(|batch| journal.append(batch).unwrap());
        (dir, path)
    }

    fn reopened(path: &Path) -> Result<Vec<(u64, u64)>, JournalError> {
        let (_, stored) = Journal::open(Arc::new(OsFileSystem), path.to_owned())?.unwrap();
        Ok(stored.tail.entries.iter().map(|entry| (entry.index, entry.term)).collect())
    }

    #[test]
    fn later_entries_replace_a_conflicting_suffix() {
        let (_dir, path) = written(&[batch(1, 1..=3), batch(2, 2..=2)]);
        assert_eq!(reopened(&path).unwrap(), [(1, 1), (2, 2)]);
    }

    #[test]
    fn a_torn_last_frame_is_dropped() {
        let (_dir, path) = written(&[batch(1, 1..=1), batch(1, 2..=2)]);
        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(&path, &bytes[..bytes.len() - 5]).unwrap();
        assert_eq!(reopened(&path).unwrap(), [(1, 1)]);
    }

    #[test]
    fn damage_before_the_last_frame_is_refused_and_left_alone() {
        let (_dir, path) = written(&[batch(1, 1..=1), batch(1, 2..=2)]);
        let mut bytes = std::fs::read(&path).unwrap();
        let inside_first_batch = bytes.len() - 80;
        bytes[inside_first_batch] ^= 1;
        std::fs::write(&path, &bytes).unwrap();
        assert!(matches!(reopened(&path), Err(JournalError::Damaged { .. })));
        assert_eq!(std::fs::read(&path).unwrap(), bytes);
    }
}
