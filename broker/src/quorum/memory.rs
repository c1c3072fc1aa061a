//! The Raft log in memory, as the `raft` crate reads it, and the image that its applied part has built.

use std::sync::Arc;

use raft::prelude::{ConfState, Entry, EntryType, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};

use super::journal::{self, Batch, Stored};
use crate::metadata::{self, FormatError, Image, RaftId};

pub(super) struct Memory {
    pub hard_state: HardState,
    /// As of the last applied entry.
    pub conf_state: ConfState,
    pub image: Arc<Image>,
    /// The index and term of the entry before `entries`.
    base: (u64, u64),
    entries: Vec<Entry>,
}

impl Memory {
    pub fn new(stored: Stored) -> Result<Self, FormatError> {
        let Stored { snapshot, tail, .. } = stored;
        let entry = |stored: journal::Entry| Entry {
            entry_type: if stored.changes_members { EntryType::EntryConfChange } else { EntryType::EntryNormal },
            index: stored.index,
            term: stored.term,
            data: stored.data,
            ..Entry::default()
        };
        Ok(Self {
            hard_state: HardState { term: tail.term, vote: tail.vote, commit: tail.commit, ..HardState::default() },
            conf_state: ConfState::from((snapshot.voters, snapshot.learners)),
            image: Arc::new(metadata::decode_image(&snapshot.image)?),
            base: (snapshot.index, snapshot.term),
            entries: tail.entries.into_iter().map(entry).collect(),
        })
    }

    pub fn install(&mut self, snapshot: &Snapshot) -> Result<(), FormatError> {
        let at = snapshot.get_metadata();
        self.image = Arc::new(metadata::decode_image(&snapshot.data)?);
        self.conf_state = at.get_conf_state().clone();
        self.base = (at.index, at.term);
        self.entries.clear();
        self.hard_state.commit = self.hard_state.commit.max(at.index);
        Ok(())
    }

    pub fn append(&mut self, entries: &[Entry]) {
        if let Some(first) = entries.first() {
            self.entries.truncate((first.index - self.base.0 - 1) as usize);
            self.entries.extend_from_slice(entries);
        }
    }

    /// How many entries a snapshot would make unnecessary, and their size.
    pub fn applied(&self) -> (usize, usize) {
        let applied = &self.entries[..(self.image.index - self.base.0) as usize];
        (applied.len(), applied.iter().map(|entry| entry.data.len()).sum())
    }

    /// Forgets the applied entries, and gives what the journal must hold from now on.
    pub fn compact(&mut self, raft_id: RaftId) -> Stored {
        let snapshot = self.applied_snapshot();
        self.entries.drain(..(snapshot.index - self.base.0) as usize);
        self.base = (snapshot.index, snapshot.term);
        Stored { raft_id, snapshot, tail: self.batch(&self.entries) }
    }

    pub fn batch(&self, entries: &[Entry]) -> Batch {
        let stored = |entry: &Entry| journal::Entry {
            index: entry.index,
            term: entry.term,
            changes_members: entry.entry_type == EntryType::EntryConfChange,
            data: entry.data.clone(),
        };
        let HardState { term, vote, commit, .. } = self.hard_state;
        Batch { term, vote, commit, entries: entries.iter().map(stored).collect() }
    }

    fn applied_snapshot(&self) -> journal::Snapshot {
        journal::Snapshot {
            index: self.image.index,
            term: raft::Storage::term(self, self.image.index).expect("the applied entry is kept"),
            voters: self.conf_state.voters.clone(),
            learners: self.conf_state.learners.clone(),
            image: metadata::encode(&self.image).into(),
        }
    }
}

impl raft::Storage for Memory {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.hard_state.clone(), self.conf_state.clone()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let first = self.base.0 + 1;
        if low < first {
            return Err(StorageError::Compacted.into());
        }
        let range = self.entries.get((low - first) as usize..(high - first) as usize);
        let mut entries = range.ok_or(StorageError::Unavailable)?.to_vec();
        raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match index.checked_sub(self.base.0).ok_or(StorageError::Compacted)? {
            0 => Ok(self.base.1),
            distance => Ok(self.entries.get(distance as usize - 1).ok_or(StorageError::Unavailable)?.term),
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.0 + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.base.0 + self.entries.len() as u64)
    }

    /// Always made from the newest state, since a node ignores a snapshot from before it was a member.
    fn snapshot(&self, _request_index: u64, _to: u64) -> raft::Result<Snapshot> {
        let applied = self.applied_snapshot();
        let mut snapshot = Snapshot { data: applied.image, ..Snapshot::default() };
        let at = snapshot.mut_metadata();
        (at.index, at.term) = (applied.index, applied.term);
        at.set_conf_state(self.conf_state.clone());
        Ok(snapshot)
    }
}
