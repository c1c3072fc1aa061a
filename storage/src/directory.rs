//! A log's directory: what the log shares with the slow work that runs outside its lock.
//!
//! Whoever syncs, renames or removes a file of the log holds the `durable` lock, so work planned before a
//! truncation can never touch the files after it. Appends and reads do not take that lock.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use skidway_protocol::{Offset, TopicId};

use crate::checkpoint::Checkpoint;
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::fs::{File, FileSystem, if_present, sync_names};
use crate::names;
use crate::volume::Volume;

#[derive(Debug)]
pub(crate) struct Directory {
    pub volume: Arc<Volume>,
    pub name: String,
    pub path: PathBuf,
    pub topic_id: TopicId,
    durable: Mutex<Durable>,
    generation: AtomicU64,
    fence: OnceLock<String>,
}

#[derive(Debug)]
pub(crate) struct Durable {
    pub checkpoint: Checkpoint,
    /// False until the first checkpoint: not even the directory's name is sure to be on disk.
    pub exists: bool,
    /// The number of the latest plan that was written, so that an older one cannot replace it.
    pub plan: u64,
    /// The latest flush in the flush note, for the same reason.
    pub noted: Option<(Generation, Offset)>,
}

/// Counts the truncations, resets and closings of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Generation(u64);

impl Directory {
    pub fn new(volume: Arc<Volume>, name: String, checkpoint: Checkpoint, exists: bool) -> Arc<Self> {
        let topic_id = checkpoint.topic_id;
        let durable = Mutex::new(Durable { checkpoint, exists, plan: 0, noted: None });
        let path = volume.root.join(&name);
        Arc::new(Self { volume, name, path, topic_id, durable, generation: AtomicU64::new(0), fence: OnceLock::new() })
    }

    pub fn fs(&self) -> &dyn FileSystem {
        &*self.volume.fs
    }

    pub fn generation(&self) -> Generation {
        Generation(self.generation.load(Ordering::SeqCst))
    }

    /// Waits for running work, and cancels all work planned so far.
    pub fn supersede(&self) -> MutexGuard<'_, Durable> {
        let durable = self.durable.lock();
        self.generation.fetch_add(1, Ordering::SeqCst);
        durable
    }

    /// Takes the lock for work that was planned in `generation`.
    pub fn enter(&self, generation: Generation) -> Result<MutexGuard<'_, Durable>, LogError> {
        let durable = self.durable.lock();
        self.check(generation)?;
        Ok(durable)
    }

    pub fn check(&self, generation: Generation) -> Result<(), LogError> {
        self.check_fence()?;
        if self.generation() == generation { Ok(()) } else { Err(LogError::Superseded) }
    }

    pub fn check_fence(&self) -> Result<(), LogError> {
        self.fence.get().map_or(Ok(()), |cause| Err(LogError::Fenced(cause.clone())))
    }

    pub fn fence(&self, action: &str, cause: &dyn std::fmt::Display) -> LogError {
        self.volume.fail();
        let cause = self.fence.get_or_init(|| {
            tracing::error!(log = self.name, "fencing the log: cannot {action}: {cause}");
            format!("cannot {action} in {}: {cause}", self.path.display())
        });
        LogError::Fenced(cause.clone())
    }

    /// A failed sync is never retried: the kernel has forgotten which pages it lost.
    pub fn sync(&self, file: &dyn File) -> Result<(), LogError> {
        file.sync().map_err(|error| self.fence("sync a file", &error))
    }

    pub fn sync_names(&self) -> Result<(), LogError> {
        sync_names(self.fs(), &self.path).map_err(|error| self.fence("sync the directory", &error))
    }

    /// Makes the directory and its topic id, without syncing either.
    pub fn create(&self) -> io::Result<()> {
        self.fs().create_directory(&self.path)?;
        self.write(names::TOPIC_ID, self.topic_id_text().as_bytes()).map(drop)
    }

    pub fn topic_id_text(&self) -> String {
        format!("version: 0\ntopic_id: {}", self.topic_id)
    }

    /// Makes the topic id, the names in the directory and its own name durable. The id is written anew, in case an
    /// earlier process failed to sync it.
    pub fn anchor(&self) -> Result<(), LogError> {
        let file = self.fs().open(&self.path.join(names::TOPIC_ID))?;
        file.write_at(self.topic_id_text().as_bytes(), 0)?;
        self.sync(&*file)?;
        self.sync_names()?;
        sync_names(self.fs(), &self.volume.root).map_err(|error| self.fence("sync the data directory", &error))
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<Arc<dyn File>> {
        let file = self.fs().create(&self.path.join(name))?;
        file.write_at(bytes, 0)?;
        Ok(file)
    }

    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        if_present(self.fs().read(&self.path.join(name)))
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        if_present(self.fs().remove_file(&self.path.join(name))).map(drop)
    }

    pub fn write_snapshot(&self, offset: Offset, snapshot: &[u8]) -> Result<(), LogError> {
        self.sync(&*self.write(&names::numbered(offset, names::SNAPSHOT), snapshot)?)
    }

    /// This file is for Kafka's tools. Recovery reads the checkpoint's copy, so it needs no sync.
    pub fn write_epochs(&self, epochs: &Epochs) -> io::Result<()> {
        self.write(names::EPOCHS, epochs.to_text().as_bytes()).map(drop)
    }

    /// Replaces the checkpoint. Unless the log is fenced, a failure leaves the old one in force.
    pub fn commit(&self, durable: &mut Durable, checkpoint: Checkpoint) -> Result<(), LogError> {
        let temporary = format!("{}.tmp", names::CHECKPOINT);
        self.sync(&*self.write(&temporary, &checkpoint.encode())?)?;
        self.write(names::UNSYNCED, &[])?;
        self.fs()
            .rename(&self.path.join(temporary), &self.path.join(names::CHECKPOINT))
            .map_err(|error| self.fence("replace the checkpoint", &error))?;
        self.sync_names()?;
        let old = std::mem::replace(&mut durable.checkpoint, checkpoint);
        durable.exists = true;
        let unwanted = old.snapshots().filter(|offset| !durable.checkpoint.has_snapshot(*offset));
        for name in unwanted.map(|offset| names::numbered(offset, names::SNAPSHOT)).chain([names::UNSYNCED.to_owned()])
        {
            if let Err(error) = self.remove(&name) {
                tracing::warn!(log = self.name, "cannot remove {name}: {error}");
            }
        }
        Ok(())
    }
}
