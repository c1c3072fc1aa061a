//! Reading the changelog back.
//!
//! It must follow a fence. The ends are then past the markers of every earlier transaction, and
//! reading `read_committed` up to them gives exactly the last commit, whatever became of a doubtful one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use skidway_plan::OperatorId;
use skidway_protocol::batch::{Record, read_committed};
use skidway_protocol::{Offset, PartitionId};

use super::changelog::{Entry, deserialize};
use super::{Changelog, Progress, Split, SplitState, damaged};
use crate::key::{KeyGroup, KeyGroups};
use crate::operator::TaskContext;
use crate::rows::Watermark;
use crate::{Failure, Fetch, Host, Log, OffsetAt};

const FETCH_BYTES: usize = 4 << 20;
/// Everything that a restore asks for exists, so a fetch that takes this long is stuck.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

type Entries = HashMap<Box<[u8]>, Box<[u8]>>;

/// What the coordinator needs of the changelog, and tells every node.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// `None` if the job has never committed.
    pub progress: Option<Progress>,
    pub splits: BTreeMap<Split, SplitState>,
    watermarks: BTreeMap<OperatorId, Watermark>,
    /// Of each partition. A node with older metadata might ask a deposed leader, and stop short.
    ends: Vec<Offset>,
}

impl Head {
    pub async fn read(log: &dyn Log, host: &dyn Host, changelog: &Changelog) -> Result<Self, Failure> {
        let mut head = Self::default();
        for index in 0..changelog.topic.partitions {
            head.ends.push(log.offset(changelog.topic.partition(index), OffsetAt::End).await?);
        }
        replay(log, host, (changelog.topic.partition(0), head.ends[0]), |record| head.apply(record)).await?;
        Ok(head)
    }

    /// The operators that have a position or a watermark, some more than once.
    pub fn operators(&self) -> impl Iterator<Item = OperatorId> {
        self.splits.keys().map(|split| split.source).chain(self.watermarks.keys().copied())
    }

    fn apply(&mut self, record: &Record<'_>) -> Result<(), Failure> {
        match (Entry::parse(record.key.unwrap_or_default())?, record.value) {
            (Entry::Progress, value) => self.progress = value.map(deserialize).transpose()?,
            (Entry::Split(split), Some(value)) => drop(self.splits.insert(split, deserialize(value)?)),
            (Entry::Split(split), None) => drop(self.splits.remove(&split)),
            (Entry::Watermark(operator), Some(value)) => drop(self.watermarks.insert(operator, deserialize(value)?)),
            (Entry::Watermark(operator), None) => drop(self.watermarks.remove(&operator)),
            _ => {}
        }
        Ok(())
    }
}

/// One node's state.
#[derive(Default)]
pub(crate) struct Restored {
    watermarks: BTreeMap<OperatorId, Watermark>,
    keyed: BTreeMap<(OperatorId, KeyGroup), Entries>,
    unkeyed: BTreeMap<OperatorId, BTreeMap<Vec<u8>, Vec<u8>>>,
}

impl Restored {
    pub async fn read(
        log: &dyn Log,
        host: &dyn Host,
        changelog: &Changelog,
        head: &Head,
        owns: &(dyn Fn(KeyGroup) -> bool + Sync),
    ) -> Result<Self, Failure> {
        let mut restored = Self { watermarks: head.watermarks.clone(), ..Self::default() };
        let (groups, partitions) = (KeyGroups(changelog.key_groups), head.ends.len());
        let owned = (0..groups.0).map(KeyGroup).filter(|group| owns(*group));
        let wanted: BTreeSet<_> = owned.map(|group| groups.owner(group, partitions)).chain([0]).collect();
        for index in wanted {
            let range = (changelog.topic.partition(index as i32), head.ends[index]);
            replay(log, host, range, |record| restored.apply(record, owns)).await?;
        }
        Ok(restored)
    }

    /// Every operator that has state, some more than once.
    pub fn operators(&self) -> impl Iterator<Item = OperatorId> {
        let keyed = self.keyed.iter().filter(|(_, entries)| !entries.is_empty()).map(|((operator, _), _)| *operator);
        let unkeyed = self.unkeyed.iter().filter(|(_, entries)| !entries.is_empty()).map(|(operator, _)| *operator);
        keyed.chain(unkeyed)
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

    fn apply(&mut self, record: &Record<'_>, owns: &dyn Fn(KeyGroup) -> bool) -> Result<(), Failure> {
        match (Entry::parse(record.key.unwrap_or_default())?, record.value) {
            (Entry::Progress | Entry::Split(_) | Entry::Watermark(_) | Entry::Mark(_), _) => {}
            (Entry::Keyed(_, group, _), _) if !owns(group) => {}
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
async fn replay(
    log: &dyn Log,
    host: &dyn Host,
    range: (PartitionId, Offset),
    apply: impl FnMut(&Record<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let started_ms = log.now_ms();
    let records = scan(log, host, range, apply).await?;
    if log.now_ms() - started_ms >= Changelog::TOMBSTONE_RETENTION_MS / 2
        && scan(log, host, range, |_| Ok(())).await? != records
    {
        return Err(Failure::Transient("the changelog was compacted while it was being read".into()));
    }
    Ok(())
}

/// Returns how many records there were.
async fn scan(
    log: &dyn Log,
    host: &dyn Host,
    (partition, end): (PartitionId, Offset),
    mut apply: impl FnMut(&Record<'_>) -> Result<(), Failure>,
) -> Result<u64, Failure> {
    let mut count = 0;
    let mut offset = log.offset(partition, OffsetAt::Start).await?;
    while offset < end {
        let fetch = log.fetch(Fetch { partition, offset, max_bytes: FETCH_BYTES });
        let stuck = || Failure::Transient(format!("changelog partition {} is stuck at {offset}", partition.index));
        let fetched = host.timeout(FETCH_TIMEOUT, fetch).await.ok_or_else(stuck)??;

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
