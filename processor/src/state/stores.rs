//! One node's local stores: a directory for each changelog partition that it has run or stands by for.
//!
//! A store is a cache of its changelog, and may be removed whenever it is not in use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skidway_protocol::{PartitionId, TopicId};

use super::Changelog;
use super::budget::Budget;
use super::copy::children;
use super::keeper::{Keeper, Loan};
use crate::Log;
use crate::key::KeyGroup;

/// By default there are none: all state is then in memory, whatever the budget, and no thread or file is used.
#[derive(Clone, Default)]
pub struct Stores(Option<Arc<Registry>>);

struct Registry {
    directory: PathBuf,
    log: Arc<dyn Log>,
    checkpoint_interval: Duration,
    keepers: Mutex<BTreeMap<PartitionId, Arc<Keeper>>>,
}

impl Registry {
    fn keeper(&self, partition: PartitionId) -> Arc<Keeper> {
        let new = || {
            let directory = self.directory.join(format!("{}-{}", partition.topic.0, partition.index));
            Arc::new(Keeper::new(partition, directory, self.log.clone(), self.checkpoint_interval))
        };
        self.keepers.lock().entry(partition).or_insert_with(new).clone()
    }
}

fn partition_of(path: &Path) -> Option<PartitionId> {
    let (topic, index) = path.file_name()?.to_str()?.rsplit_once('-')?;
    Some(PartitionId { topic: TopicId(topic.parse().ok()?), index: index.parse().ok()? })
}

impl Stores {
    /// Takes over the stores in `directory`. They read through `log`, and write at least this often what they read.
    pub fn new(directory: PathBuf, log: Arc<dyn Log>, checkpoint_interval: Duration) -> Self {
        let registry = Registry { directory, log, checkpoint_interval, keepers: Mutex::default() };
        children(&registry.directory).filter_map(|path| partition_of(&path)).for_each(|id| drop(registry.keeper(id)));
        Self(Some(Arc::new(registry)))
    }

    /// Follows a partition although no task here needs it, until [`Self::close`].
    pub fn keep_warm(&self, changelog: &Changelog, index: i32, budget_bytes: usize) {
        if let Some(registry) = &self.0 {
            registry.keeper(changelog.topic.partition(index)).keep_warm(Budget::new(changelog, budget_bytes));
        }
    }

    /// The stores that no task uses.
    pub fn unused(&self) -> Vec<PartitionId> {
        let Some(registry) = &self.0 else { return Vec::new() };
        registry.keepers.lock().iter().filter(|(_, keeper)| !keeper.is_in_use()).map(|(id, _)| *id).collect()
    }

    /// Brings an unused store up to date on disk, and frees its memory. It blocks.
    pub fn close(&self, partition: PartitionId) {
        self.find(partition).inspect(|keeper| _ = keeper.close(false));
    }

    /// Removes an unused store. It blocks.
    pub fn remove(&self, partition: PartitionId) {
        if let Some(registry) = &self.0
            && self.find(partition).is_some_and(|keeper| keeper.close(true))
        {
            let is_taken = |keeper: &Arc<Keeper>| Arc::strong_count(keeper) > 1 || keeper.is_in_use();
            registry.keepers.lock().retain(|id, keeper| *id != partition || is_taken(keeper));
        }
    }

    /// The job's key groups that there is a store for.
    pub(crate) fn warm(&self, changelog: &Changelog) -> BTreeSet<u16> {
        let is_warm = |index: &i32| self.find(changelog.topic.partition(*index)).is_some_and(|keeper| keeper.is_warm());
        let held: Vec<_> = (0..changelog.topic.partitions).filter(is_warm).collect();
        (0..changelog.key_groups).filter(|group| held.contains(&changelog.partition_of(KeyGroup(*group)))).collect()
    }

    /// The partition's store, which is made if there is none.
    pub(super) async fn lend(&self, partition: PartitionId, budget: Budget) -> Loan {
        match &self.0 {
            Some(registry) => registry.keeper(partition).lend(budget).await,
            None => Loan::temporary(partition, budget, true),
        }
    }

    /// For reading what is not keyed, which is not worth making a store for.
    pub(super) async fn lend_if_any(&self, partition: PartitionId, budget: Budget) -> Loan {
        match self.find(partition) {
            Some(keeper) => keeper.lend(budget).await,
            None => Loan::temporary(partition, budget, false),
        }
    }

    fn find(&self, partition: PartitionId) -> Option<Arc<Keeper>> {
        self.0.as_ref()?.keepers.lock().get(&partition).cloned()
    }
}
