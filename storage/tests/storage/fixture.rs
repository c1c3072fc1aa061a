//! One replica on a simulated disk, with a clock that the test moves.

use std::path::{Path, PathBuf};

use skidway_config::{NodeSettings, TopicSettings};
use skidway_protocol::batch::ValidBatch;
use skidway_protocol::{LeaderEpoch, Offset, TopicId};
use skidway_storage::sim::SimDisk;
use skidway_storage::{AppendError, Appended, Flush, Log, LogError, OpenError, Origin, Store, StoreSettings};
use uuid::Uuid;

use crate::batches::bytes_between;

pub const TOPIC_ID: TopicId = TopicId(Uuid::from_u128(7));
pub const COMPACT: &str = "cleanup.policy=compact min.cleanable.dirty.ratio=0 delete.retention.ms=100";

/// Topic settings from text such as `segment.bytes=100 retention.ms=5`.
pub fn topic(overrides: &str) -> TopicSettings {
    let pairs = overrides.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    let overrides = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    TopicSettings::resolve(&NodeSettings::default(), &overrides).unwrap()
}

pub fn store_settings() -> StoreSettings {
    StoreSettings {
        reserve_bytes: 0,
        min_free_bytes: 0,
        ..StoreSettings::new(&NodeSettings::default(), Uuid::from_u128(1))
    }
}

pub fn path(name: &str) -> PathBuf {
    Path::new("/data/t-0").join(name)
}

pub fn segment_path(base: i64, extension: &str) -> PathBuf {
    path(&format!("{base:020}.{extension}"))
}

pub fn finish(log: &mut Log, flush: Option<Flush>) -> Result<(), LogError> {
    flush.map_or(Ok(()), |flush| log.finish_flush(flush.run()))
}

pub struct Replica {
    pub log: Log,
    pub store: Store,
    pub disk: SimDisk,
    pub limits: StoreSettings,
    pub epoch: LeaderEpoch,
    pub now_ms: i64,
}

impl Replica {
    pub fn new(overrides: &str) -> Self {
        Self::with_limits(overrides, store_settings())
    }

    pub fn with_limits(overrides: &str, limits: StoreSettings) -> Self {
        Self::open(SimDisk::new(0), topic(overrides), limits, 0).unwrap()
    }

    pub fn open(disk: SimDisk, settings: TopicSettings, limits: StoreSettings, now_ms: i64) -> Result<Self, OpenError> {
        let store = Store::open(disk.mount(), "/data", limits.clone())
            .map_err(|error| OpenError::Failed { path: "/data".into(), cause: std::io::Error::other(error).into() })?;
        let log = store.open_log("t", 0, TOPIC_ID, settings, now_ms)?;
        Ok(Self { log, store, disk, limits, epoch: LeaderEpoch(0), now_ms })
    }

    /// Starts another process like this one on `disk`.
    pub fn open_on(&self, disk: &SimDisk) -> Result<Self, OpenError> {
        let opened = Self::open(disk.clone(), self.log.settings().clone(), self.limits.clone(), self.now_ms)?;
        Ok(Self { epoch: self.epoch, ..opened })
    }

    pub fn try_restart(&mut self) -> Result<(), OpenError> {
        self.disk.kill();
        self.open_on(&self.disk).map(|opened| *self = opened)
    }

    pub fn restart(&mut self) {
        self.try_restart().unwrap();
    }

    /// What would come up after a power cut now.
    pub fn after_power_cut(&self, seed: u64) -> Result<Self, OpenError> {
        let disk = self.disk.fork(seed);
        disk.cut_power();
        self.open_on(&disk)
    }

    pub fn try_append(&mut self, batch: &ValidBatch) -> Result<Appended, AppendError> {
        let origin = if batch.header.is_control() { Origin::Coordinator } else { Origin::Client };
        self.log.append_as_leader(batch, self.epoch, origin, self.now_ms)
    }

    pub fn append(&mut self, batch: ValidBatch) -> Appended {
        self.try_append(&batch).unwrap()
    }

    /// Appends, and raises the high watermark over it.
    pub fn commit(&mut self, batch: ValidBatch) {
        self.append(batch);
        self.log.set_high_watermark(Offset::MAX);
    }

    pub fn lead(&mut self, epoch: i32) {
        self.epoch = LeaderEpoch(epoch);
        self.log.begin_epoch(self.epoch);
    }

    pub fn follow(&mut self, leader: &Replica) {
        let bytes = bytes_between(&leader.log, self.log.end_offset(), leader.log.end_offset());
        self.log.append_as_follower(&bytes, self.now_ms).unwrap();
        self.log.set_high_watermark(leader.log.high_watermark());
    }

    pub fn flush(&mut self) -> Result<(), LogError> {
        let flush = self.log.plan_flush();
        finish(&mut self.log, flush)
    }

    pub fn checkpoint(&mut self) -> Result<(), LogError> {
        let flush = self.log.plan_checkpoint();
        finish(&mut self.log, flush)
    }

    pub fn apply_retention(&mut self) -> Result<(), LogError> {
        let flush = self.log.plan_retention(self.now_ms);
        finish(&mut self.log, flush)
    }

    pub fn seal(&mut self) {
        self.log.roll();
        self.checkpoint().unwrap();
    }

    /// Runs one pass, and returns whether one was due.
    pub fn compact_below(&mut self, removable_below: Offset) -> Result<bool, LogError> {
        let Some(compaction) = self.log.plan_compaction(removable_below, self.now_ms) else { return Ok(false) };
        self.log.finish_compaction(compaction.run())?;
        self.checkpoint().map(|()| true)
    }

    pub fn compact(&mut self) -> bool {
        self.compact_below(Offset::MAX).unwrap()
    }

    /// The names in the log's directory that end in `suffix`.
    pub fn files(&self, suffix: &str) -> Vec<String> {
        let names = self.disk.mount().list(&path("")).unwrap().into_iter().map(|entry| entry.name);
        names.filter(|name| name.ends_with(suffix)).collect()
    }

    pub fn file(&self, path: &Path) -> Vec<u8> {
        self.disk.mount().read(path).unwrap()
    }
}
