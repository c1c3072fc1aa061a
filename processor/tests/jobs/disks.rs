//! Local stores in real files for each of a test's nodes, which outlive the runs of its job.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use skidway_plan::JobPlan;
use skidway_processor::Stores;
use tempfile::TempDir;

use crate::memory_log::MemoryLog;
use crate::running::{Running, job};

pub struct Disks {
    pub stores: Vec<Stores>,
    pub budget_bytes: usize,
    /// How much input an epoch takes.
    pub epoch_bytes: Option<usize>,
    log: MemoryLog,
    directory: TempDir,
}

impl Disks {
    pub fn new(log: &MemoryLog, budget_bytes: usize) -> Self {
        // A tiny budget makes a flush of nearly every change.
        let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let mut disks = Self { stores: Vec::new(), budget_bytes, epoch_bytes: None, log: log.clone(), directory };
        disks.crash();
        disks
    }

    pub fn path(&self, node: usize) -> PathBuf {
        self.directory.path().join(node.to_string())
    }

    /// Loses what the stores have in memory. No job may be running.
    pub fn crash(&mut self) {
        self.stores.clear();
        let open = |node| Stores::new(self.path(node), Arc::new(self.log.clone()), Duration::from_secs(3600));
        self.stores = (0..3).map(open).collect();
    }

    /// Brings every store up to date on disk, as a node that stops does.
    pub fn close(&self) {
        self.stores.iter().for_each(|stores| stores.unused().into_iter().for_each(|partition| stores.close(partition)));
    }

    pub fn run(&self, plan: JobPlan, parallelism: u16) -> Running {
        let mut job = job(&self.log, plan, parallelism);
        job.limits.state_bytes = self.budget_bytes;
        if let Some(epoch_bytes) = self.epoch_bytes {
            (job.limits.epoch_bytes, job.limits.firings_per_epoch) = (epoch_bytes, 500);
        }
        Running::start_with(&self.log, job, &self.stores)
    }
}
