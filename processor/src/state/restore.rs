//! Reading the changelog back.
//!
//! It must follow a fence. The ends are then past the markers of every earlier transaction, and
//! reading `read_committed` up to them gives exactly the last commit, whatever became of a doubtful one.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use skidway_plan::OperatorId;
use skidway_protocol::PartitionId;
use skidway_protocol::batch::{Record, read_committed};

use super::changelog::{Entry, deserialize};
use super::{Changelog, Progress, Split, SplitState, damaged};
use crate::key::{KeyGroup, KeyGroups};
use crate::operator::TaskContext;
use crate::rows::Watermark;
use crate::{Failure, Fetch, Log, OffsetAt};

const FETCH_BYTES: usize = 4 << 20;
/// Everything that a restore asks for exists, so a fetch that takes this long is stuck.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

type Entries = HashMap<Box<[u8]>, Box<[u8]>>;

#[derive(Default)]
pub(crate) struct Restored {
    /// `None` if the job has never committed.
    pub progress: Option<Progress>,
    pub splits: BTreeMap<Split, SplitState>,
    watermarks: BTreeMap<OperatorId, Watermark>,
    keyed: BTreeMap<(OperatorId, KeyGroup), Entries>,
    unkeyed: BTreeMap<OperatorId, BTreeMap<Vec<u8>, Vec<u8>>>,
}

impl Restored {
    pub fn read(log: &dyn Log, changelog: &Changelog) -> Result<Self, Failure> {
        let mut restored = Self::default();
        for index in 0..changelog.topic.partitions {
            replay(log, changelog.topic.partition(index), |record| restored.apply(record))?;
        }
        Ok(restored)
    }

    /// Reads the job's progress, and keeps no state.
    pub fn read_progress(log: &dyn Log, changelog: &Changelog) -> Result<Option<Progress>, Failure> {
        let mut progress = None;
        replay(log, changelog.topic.partition(0), |record| {
            if let Entry::Progress = Entry::parse(record.key.unwrap_or_default())? {
                progress = record.value.map(deserialize).transpose()?;
            }
            Ok(())
        })?;
        Ok(progress)
    }

    /// Every operator that has state, some more than once.
    pub fn operators(&self) -> impl Iterator<Item = OperatorId> {
        let keyed = self.keyed.iter().filter(|(_, entries)| !entries.is_empty()).map(|((operator, _), _)| *operator);
        let unkeyed = self.unkeyed.iter().filter(|(_, entries)| !entries.is_empty()).map(|(operator, _)| *operator);
        self.splits.keys().map(|split| split.source).chain(self.watermarks.keys().copied()).chain(keyed).chain(unkeyed)
    }

    /// All of the operator's entries that have no key, as names and values, sorted.
    pub fn unkeyed(&self, operator: OperatorId) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.unkeyed.get(&operator).into_iter().flatten().map(|(name, value)| (&name[..], &value[..]))
    }

    pub fn watermark(&self, operator: OperatorId) -> Watermark {
        self.watermarks.get(&operator).copied().unwrap_or(Watermark::START)
    }

    /// The operator's entries in the task's range of key groups, as names and values.
    pub fn take_keyed(
        &mut self,
        operator: OperatorId,
        task: TaskContext<'_>,
    ) -> impl Iterator<Item = (Box<[u8]>, Box<[u8]>)> {
        let (key_groups, index, parallelism) = (KeyGroups(task.changelog.key_groups), task.index, task.parallelism);
        let all = (operator, KeyGroup(0))..=(operator, KeyGroup(u16::MAX));
        let owned = self.keyed.extract_if(all, move |(_, group), _| key_groups.owner(*group, parallelism) == index);
        owned.flat_map(|(_, entries)| {
            // The order decides the order of output, which should not differ from run to run.
            let mut entries = Vec::from_iter(entries);
            entries.sort_unstable();
            entries
        })
    }

    fn apply(&mut self, record: &Record<'_>) -> Result<(), Failure> {
        match (Entry::parse(record.key.unwrap_or_default())?, record.value) {
            (Entry::Progress, value) => self.progress = value.map(deserialize).transpose()?,
            (Entry::Split(split), Some(value)) => drop(self.splits.insert(split, deserialize(value)?)),
            (Entry::Split(split), None) => drop(self.splits.remove(&split)),
            (Entry::Watermark(operator), Some(value)) => drop(self.watermarks.insert(operator, deserialize(value)?)),
            (Entry::Watermark(operator), None) => drop(self.watermarks.remove(&operator)),
            (Entry::Mark(_), _) => {}
            (Entry::Unkeyed(operator, name), value) => {
                let entries = self.unkeyed.entry(operator).or_default();
                match value {
                    Some(value) => entries.insert(name.into(), value.into()),
                    None => entries.remove(name),
                };
            }
            (Entry::Keyed(operator, group, name), value) => {
                let entries = self.keyed.entry((operator, group)).or_default();
                match value {
                    Some(value) => entries.insert(name.into(), value.into()),
                    None => entries.remove(name),
                };
            }
        }
        Ok(())
    }
}

/// A reader slower than the cleaner can see a value and then miss the tombstone that deleted it. The value is gone by
/// then too, so a second pass that finds as many records shows that this did not happen.
fn replay(
    log: &dyn Log,
    partition: PartitionId,
    apply: impl FnMut(&Record<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let started_ms = log.now_ms();
    let records = scan(log, partition, apply)?;
    if log.now_ms() - started_ms >= Changelog::TOMBSTONE_RETENTION_MS / 2
        && scan(log, partition, |_| Ok(()))? != records
    {
        return Err(Failure::Transient("the changelog was compacted while it was being read".into()));
    }
    Ok(())
}

/// Returns how many records there were.
fn scan(
    log: &dyn Log,
    partition: PartitionId,
    mut apply: impl FnMut(&Record<'_>) -> Result<(), Failure>,
) -> Result<u64, Failure> {
    let mut count = 0;
    let (mut offset, end) = (log.offset(partition, OffsetAt::Start)?, log.offset(partition, OffsetAt::End)?);
    while offset < end {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let fetch = Fetch { partition, offset, max_bytes: FETCH_BYTES };
        let _pending = log.fetch(fetch, Box::new(move |fetched| drop(sender.send(fetched))));
        let stuck = |_| Failure::Transient(format!("changelog partition {} is stuck at {offset}", partition.index));
        let fetched = receiver.recv_timeout(FETCH_TIMEOUT).map_err(stuck)??;

        let mut batches = read_committed(&fetched.records, fetched.aborted);
        for batch in &mut batches {
            let batch = batch.and_then(|batch| batch.verify_crc().map(|()| batch)).map_err(damaged)?;
            let mut records = batch.records();
            while let Some(record) = records.next_record().map_err(damaged)? {
                apply(&record)?;
                count += 1;
            }
        }
        offset = batches.next_offset().ok_or_else(|| damaged(format!("there is no batch at offset {offset}")))?;
    }
    Ok(count)
}
