//! Reading the changelog back: its head on the coordinator, and then on each node the state of that node's tasks.
//!
//! It must follow a fence. The ends are then past the markers of every earlier transaction, and
//! reading `read_committed` up to them gives exactly the last commit, whatever became of a doubtful one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use skidway_plan::OperatorId;
use skidway_protocol::Offset;

use super::budget::{Budget, Pool};
use super::changelog::{Entry, deserialize};
use super::keeper::{Lease, Loan};
use super::snapshot::{Snapshot, Source};
use super::tail::Goal;
use super::timers::Scratch;
use super::{Progress, Shelf, Split, SplitState};
use crate::key::{KeyGroup, KeyGroups};
use crate::operator::TaskContext;
use crate::rows::Watermark;
use crate::{Failure, Job, Log, OffsetAt, Site};

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

/// What the last commit says of the job as a whole.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// `None` if the job has never committed.
    pub progress: Option<Progress>,
    pub splits: BTreeMap<Split, SplitState>,
    pub watermarks: BTreeMap<OperatorId, Watermark>,
    /// The operators that have entries without a key.
    unkeyed: BTreeSet<OperatorId>,
    /// For each partition.
    pub ends: Vec<Offset>,
}

impl Head {
    pub async fn read(log: &dyn Log, site: &Site, job: &Job) -> Result<Self, Failure> {
        let topic = &job.changelog.topic;
        let ends: Vec<_> =
            (0..topic.partitions).map(|index| log.offset(topic.partition(index), OffsetAt::End)).collect();
        let mut head = Self { ends: try_join_all(ends).await?, ..Self::default() };
        for (key, value) in head.read_unkeyed(log, site, job).await? {
            match Entry::parse(&key)? {
                Entry::Progress => head.progress = Some(deserialize(&value)?),
                Entry::Split(split) => drop(head.splits.insert(split, deserialize(&value)?)),
                Entry::Watermark(operator) => drop(head.watermarks.insert(operator, deserialize(&value)?)),
                Entry::Unkeyed(operator, _) => drop(head.unkeyed.insert(operator)),
                Entry::Keyed(..) | Entry::Mark(_) => {}
            }
        }
        Ok(head)
    }

    /// Every operator that has state other than keyed, some more than once.
    pub fn operators(&self) -> impl Iterator<Item = OperatorId> {
        self.splits.keys().map(|split| split.source).chain(self.watermarks.keys().chain(&self.unkeyed).copied())
    }

    async fn read_unkeyed(&self, log: &dyn Log, site: &Site, job: &Job) -> Result<Entries, Failure> {
        let mut loan = site.stores.lend_if_any(job.changelog.topic.partition(0), budget(job)).await;
        self.catch_up(&mut loan, log, site).await?;
        loan.tail().copy.unkeyed()
    }

    async fn catch_up(&self, loan: &mut Loan, log: &dyn Log, site: &Site) -> Result<(), Failure> {
        let tail = loan.tail();
        let (end, buffer_bytes) = (self.ends[tail.partition.index as usize], tail.copy.budget.restore_bytes());
        tail.catch_up(log, &*site.host, Goal { end, as_of_ms: None, buffer_bytes }).await
    }
}

fn budget(job: &Job) -> Budget {
    Budget::new(&job.changelog, job.plan.settings.state.memory_bytes.unwrap_or(job.limits.state_bytes))
}

/// The state of one node's tasks. By default there is none.
#[derive(Default)]
pub(crate) struct Restored {
    watermarks: BTreeMap<OperatorId, Watermark>,
    unkeyed: BTreeMap<OperatorId, Entries>,
    keyed: Option<Snapshot>,
    operators: BTreeSet<OperatorId>,
    /// Empty on a node without stores.
    leases: Vec<Lease>,
    spill: Option<(Arc<Pool>, Arc<Scratch>)>,
}

impl Restored {
    /// Reads the partitions that have a key group that this node `owns`.
    pub async fn read(
        log: &dyn Log,
        site: &Site,
        job: &Job,
        head: &Head,
        owns: &(dyn Fn(KeyGroup) -> bool + Sync),
    ) -> Result<Self, Failure> {
        let (changelog, budget, started_ms) = (&job.changelog, budget(job), log.now_ms());
        let owned = (0..changelog.key_groups).map(KeyGroup).filter(|group| owns(*group));
        let partitions: BTreeSet<_> = owned.map(|group| changelog.partition_of(group)).collect();
        let (mut loans, mut records, mut is_on_disk) = (Vec::new(), 0, false);
        for index in partitions {
            let mut loan = site.stores.lend(changelog.topic.partition(index), budget).await;
            let before = loan.tail().read_records;
            head.catch_up(&mut loan, log, site).await?;
            records += loan.tail().read_records - before;
            is_on_disk |= loan.tail().copy.table.is_some();
            let has_store = loan.tail().copy.has_directory();
            loans.push(loan);
            let bytes: usize = loans.iter_mut().map(|loan| loan.tail().copy.buffer.size()).sum();
            is_on_disk |= has_store && bytes > budget.resident_bytes();
            if is_on_disk {
                loans.iter_mut().try_for_each(|loan| loan.tail().flush().map(drop))?;
            }
        }

        let (mut keyed, leases) = (Snapshot::default(), Vec::from_iter(loans.iter().filter_map(Loan::lease)));
        for mut loan in loans {
            let tail = loan.tail();
            let table = tail.copy.table.clone();
            let source = table.map_or_else(|| Source::Memory(Arc::new(tail.copy.buffer.to_sorted())), Source::Disk);
            keyed.0.insert(tail.partition.index, source);
        }
        let mut unkeyed = BTreeMap::<_, Entries>::new();
        if !head.unkeyed.is_empty() {
            for (key, value) in head.read_unkeyed(log, site, job).await? {
                if let Entry::Unkeyed(operator, name) = Entry::parse(&key)? {
                    unkeyed.entry(operator).or_default().insert(name.into(), value);
                }
            }
        }
        if head.ends.iter().any(|end| *end > Offset::ZERO) {
            let (partitions, elapsed_ms) = (keyed.0.len(), log.now_ms() - started_ms);
            tracing::info!(job = job.name, partitions, records, elapsed_ms, "replayed the changelog");
        }
        let scratch =
            |lease: &Lease| Scratch::new(lease.directory.join(format!("timers-{:x}", fastrand::u64(..))), budget);
        Ok(Self {
            watermarks: head.watermarks.clone(),
            unkeyed,
            operators: keyed.operators()?,
            keyed: Some(keyed),
            spill: leases.first().map(|lease| (Pool::new(budget), scratch(lease))),
            leases,
        })
    }

    /// Every operator that has keyed state here.
    pub fn operators(&self) -> impl Iterator<Item = OperatorId> {
        self.operators.iter().copied()
    }

    pub fn watermark(&self, operator: OperatorId) -> Watermark {
        self.watermarks.get(&operator).copied().unwrap_or(Watermark::START)
    }

    /// All of the operator's entries that have no key, as names and values, sorted.
    pub fn unkeyed(&self, operator: OperatorId) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.unkeyed.get(&operator).into_iter().flatten().map(|(name, value)| (&name[..], &value[..]))
    }

    /// The operator's keyed state in the task's range of key groups.
    pub fn shelf(&self, operator: OperatorId, task: TaskContext<'_>) -> Shelf {
        let groups = KeyGroups(task.changelog.key_groups).range(task.index, task.parallelism);
        let partitions: BTreeSet<_> =
            groups.clone().map(|group| task.changelog.partition_of(KeyGroup(group))).collect();
        let snapshot = self.keyed.as_ref().map(|keyed| keyed.of(&partitions)).unwrap_or_default();
        let leases = self.leases.iter().filter(|lease| partitions.contains(&lease.partition)).cloned().collect();
        let backing = self.spill.as_ref().map(|(pool, scratch)| (pool.share(), scratch.clone(), leases));
        Shelf::new(operator, task.changelog, groups, snapshot, backing)
    }
}
