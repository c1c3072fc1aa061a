//! A savepoint's entries as the first batches of a new changelog.
//!
//! Positions go by the topic's name, and are given this cluster's topic ids. The new job counts from zero.

use std::collections::BTreeSet;

use skidway_plan::StateName;
use skidway_protocol::batch::ValidBatch;
use skidway_protocol::{LeaderEpoch, PartitionId};

use super::Entries;
use crate::maintenance::scan::Standing;
use crate::state::{Changes, Entry, Split, SplitState};
use crate::{Changelog, Failure, Log, OffsetAt, Progress};

type Batches = Vec<(PartitionId, ValidBatch)>;

pub struct Loader {
    changes: Changes,
    dropped: Vec<StateName>,
    /// Held back until the end, when the last of each is known.
    standing: Standing,
}

impl Loader {
    /// The changelog must have the savepoint's key groups.
    pub fn new(changelog: &Changelog, dropped: Vec<StateName>, now_ms: i64) -> Self {
        Self { changes: Changes::new(changelog, now_ms), dropped, standing: Standing::default() }
    }

    pub fn add(&mut self, entries: &Entries) -> Result<Batches, Failure> {
        for (key, value) in entries.iter() {
            match Entry::parse(key)? {
                entry if entry.is_of(&self.dropped) => {}
                entry @ (Entry::Progress | Entry::Split(_)) => self.standing.apply(entry, value)?,
                _ => self.changes.put_entry(key, value)?,
            }
        }
        Ok(self.drain())
    }

    /// The last batches, and the topics that are not the very ones that the savepoint's job read.
    /// With `skip_lost`, a position that a topic lacks is left for the job to pass over.
    pub async fn finish(mut self, log: &dyn Log, skip_lost: bool) -> Result<(Batches, BTreeSet<String>), Failure> {
        let mut others = BTreeSet::new();
        for (split, mut state) in std::mem::take(&mut self.standing.splits) {
            let topic = log.topic(&split.topic).filter(|topic| (0..topic.partitions).contains(&split.partition));
            if let Some(topic) = topic.as_ref().filter(|topic| topic.id != state.topic) {
                (state.topic, state.position.leader_epoch) = (topic.id, LeaderEpoch::NONE);
                others.insert(split.topic.clone());
            }
            let is_read = !split.is_generated() && !state.is_finished();
            let gap = match topic {
                _ if !is_read => None,
                Some(_) => gap(log, &split, &state).await?,
                None if skip_lost => continue,
                None => Some("which does not exist here".into()),
            };
            if let Some(gap) = gap.filter(|_| !skip_lost) {
                return Err(Failure::Fatal(format!(
                    "the savepoint is at offset {} of {split}, {gap}; `--skip-lost` goes on from what is there",
                    state.position.offset
                )));
            }
            self.changes.put_split(&split, Some(&state))?;
        }
        self.changes.put_progress(&Progress { epochs: 1, ..Progress::default() })?;
        Ok((self.drain(), others))
    }

    fn drain(&mut self) -> Batches {
        let mut batches = Vec::new();
        self.changes.drain_into(&mut batches);
        batches
    }
}

async fn gap(log: &dyn Log, split: &Split, state: &SplitState) -> Result<Option<String>, Failure> {
    let (partition, offset) = (state.partition(split), state.position.offset);
    let (start, end) = (log.offset(partition, OffsetAt::Start).await?, log.offset(partition, OffsetAt::End).await?);
    Ok(match offset {
        _ if offset < start => Some(format!("which now starts at offset {start}")),
        _ if offset > end => Some(format!("which ends at offset {end}")),
        _ => None,
    })
}
