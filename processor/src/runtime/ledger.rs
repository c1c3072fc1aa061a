//! What a job has committed, and what each further epoch must commit.
//!
//! It runs ahead of the log from the moment it hands out a transaction, so the attempt must end if that one fails.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skidway_protocol::{NodeId, PartitionId};

use crate::state::{Changes, Split, SplitState};
use crate::{Changelog, Counters, Failure, Position, Progress, Transaction};

/// What the coordinator must know of one task's part in one epoch. The records stay on the task's node.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Share {
    pub counters: Counters,
    pub unfinished: bool,
    /// The splits that were read.
    pub splits: Vec<(Split, SplitState)>,
    /// Those that it has records for.
    pub partitions: BTreeSet<PartitionId>,
}

pub(super) struct Epoch {
    /// The coordinator's part: positions and progress.
    pub own: Transaction,
    /// Every partition that anyone writes.
    pub partitions: BTreeSet<PartitionId>,
    /// The nodes whose tasks have records.
    pub writers: BTreeSet<NodeId>,
    pub counters: Counters,
}

pub(super) struct Ledger {
    changelog: Changelog,
    pub progress: Progress,
    pub splits: BTreeMap<Split, SplitState>,
}

impl Ledger {
    pub fn new(changelog: &Changelog, progress: Progress, splits: BTreeMap<Split, SplitState>) -> Self {
        Self { changelog: changelog.clone(), progress, splits }
    }

    /// The differences between the known splits and `splits`, as an epoch of their own.
    pub fn set_splits(
        &mut self,
        splits: &BTreeMap<Split, SplitState>,
        now_ms: i64,
    ) -> Result<Option<Transaction>, Failure> {
        // The first epoch commits even with no split, to record that the job has started.
        if *splits == self.splits && self.progress.epochs > 0 {
            return Ok(None);
        }
        let mut changes = Changes::new(&self.changelog, now_ms);
        for (gone, _) in self.splits.extract_if(.., |split, _| !splits.contains_key(split)) {
            changes.put_split(&gone, None)?;
        }
        let changed = splits.iter().filter(|(split, state)| self.splits.get(split) != Some(state));
        let changed = changed.map(|(split, state)| (split.clone(), *state)).collect();
        self.advance(changes, changed).map(Some)
    }

    /// The epoch that every task's share makes, unless nothing happened in it.
    pub fn close(&mut self, shares: Vec<(NodeId, Share)>, now_ms: i64) -> Result<Option<Epoch>, Failure> {
        let (mut progress, mut counters) = (Progress { finished: true, ..self.progress }, Counters::default());
        let (mut partitions, mut writers, mut moved) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for (node, share) in shares {
            counters += share.counters;
            progress.finished &= !share.unfinished;
            writers.extend((!share.partitions.is_empty()).then_some(node));
            partitions.extend(share.partitions);
            moved.extend(share.splits);
        }
        progress.counters += counters;
        if progress == self.progress && partitions.is_empty() && moved.is_empty() {
            return Ok(None);
        }
        self.progress = progress;
        let own = self.advance(Changes::new(&self.changelog, now_ms), moved)?;
        partitions.extend(own.batches.keys());
        Ok(Some(Epoch { own, partitions, writers, counters }))
    }

    /// A partition that several sources read shows the one furthest behind.
    pub fn positions(&self) -> Vec<(PartitionId, Position)> {
        let mut positions = BTreeMap::<PartitionId, Position>::new();
        for (split, state) in self.splits.iter().filter(|(split, _)| !split.is_generated()) {
            let least = positions.entry(state.partition(split)).or_insert(state.position);
            *least = std::cmp::min_by_key(*least, state.position, |position| position.offset);
        }
        positions.into_iter().collect()
    }

    fn advance(&mut self, mut changes: Changes, moved: Vec<(Split, SplitState)>) -> Result<Transaction, Failure> {
        let (mut transaction, mut records) = (Transaction::default(), Vec::new());
        for (split, state) in moved {
            changes.put_split(&split, Some(&state))?;
            transaction.consumed.extend((!split.is_generated()).then(|| (state.partition(&split), state.position)));
            self.splits.insert(split, state);
        }
        self.progress.epochs += 1;
        changes.put_progress(&self.progress)?;
        changes.drain_into(&mut records);
        for (partition, batch) in records {
            transaction.batches.entry(partition).or_default().push(batch);
        }
        Ok(transaction)
    }
}
