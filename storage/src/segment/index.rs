//! A file of fixed-size entries that only grows, with its newest entries in memory.
//!
//! Entries reach the file at checkpoints, so the file is always a valid prefix of the index. Nothing is mapped.

use std::io;

use crate::fs::CachedFile;

/// A search reads single entries until the rest fits in one read of this size.
const FINAL_READ_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Index {
    pub file: CachedFile,
    /// The bytes before `held` are only in the file.
    held_from: usize,
    held: Vec<u8>,
    /// The bytes that are known to be in the file. Never less than `held_from`.
    written: usize,
}

/// The end of an index, on its way to the file.
#[derive(Debug)]
pub(crate) struct Unwritten {
    pub file: CachedFile,
    pub position: usize,
    pub bytes: Vec<u8>,
}

impl Index {
    pub fn stored(file: CachedFile, size: usize) -> Self {
        Self { file, held_from: size, held: Vec::new(), written: size }
    }

    pub fn loaded(file: CachedFile, bytes: Vec<u8>) -> Self {
        Self { file, held_from: 0, written: bytes.len(), held: bytes }
    }

    pub fn held<const N: usize>(&self) -> &[[u8; N]] {
        self.held.as_chunks().0
    }

    pub fn push(&mut self, entry: &[u8]) {
        self.held.extend_from_slice(entry);
    }

    pub fn unwritten(&self) -> Unwritten {
        let bytes = self.held[self.written - self.held_from..].to_vec();
        Unwritten { file: self.file.clone(), position: self.written, bytes }
    }

    /// Notes that the file holds `size` bytes, and keeps at most `keep` of them in memory.
    pub fn set_written(&mut self, size: usize, keep: usize) {
        self.written = self.written.max(size);
        let surplus = self.written.saturating_sub(keep).saturating_sub(self.held_from);
        if surplus > 0 {
            self.held.drain(..surplus);
            self.held.shrink_to_fit();
            self.held_from += surplus;
        }
    }

    /// The last entry that `accept` takes. It must take a prefix of the entries.
    pub fn last_where<const N: usize>(&self, accept: impl Fn(&[u8; N]) -> bool) -> io::Result<Option<[u8; N]>> {
        let last_of = |entries: &[[u8; N]]| entries[..entries.partition_point(&accept)].last().copied();
        let found = last_of(self.held());
        if found.is_some() || self.held_from == 0 {
            return Ok(found);
        }
        let file = self.file.get()?;
        let (mut low, mut high) = (0, self.held_from / N);
        while (high - low) * N > FINAL_READ_BYTES {
            let (middle, mut entry) = (low.midpoint(high), [0; N]);
            file.read_at(&mut entry, (middle * N) as u64)?;
            if accept(&entry) { low = middle } else { high = middle }
        }
        let rest = &mut [0; FINAL_READ_BYTES][..(high - low) * N];
        file.read_at(rest, (low * N) as u64)?;
        Ok(last_of(rest.as_chunks().0))
    }
}
