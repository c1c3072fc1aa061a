//! A data directory: its lock, its identity, and the logs in it.
//!
//! The store keeps no list of open logs. Its caller opens each at most once at a time, and does not open and delete
//! the same name at once. Nothing is ever deleted unasked: a directory in the way is moved aside.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use skidway_config::TopicSettings;
use skidway_protocol::{LeaderEpoch, Offset, TopicId};
use uuid::Uuid;

use crate::checkpoint::Checkpoint;
use crate::directory::Directory;
use crate::error::{Damage, LogError, OpenError, StoreError};
use crate::fs::{FileLock, FileSystem, create_directory_durably, if_present, write_atomically};
use crate::identity::{self, Identity};
use crate::log::Log;
use crate::names;
use crate::settings::StoreSettings;
use crate::volume::{Aside, Volume};

const LOCK: &str = ".lock";
const CLEAN_SHUTDOWN: &str = ".clean-shutdown";

#[derive(Debug)]
pub struct Store {
    volume: Arc<Volume>,
    identity: Mutex<Identity>,
    is_new: bool,
    was_clean_shutdown: bool,
    /// After an unclean stop, the logs that nobody has opened yet. They may hold records that are not flushed.
    unrecovered: Mutex<BTreeSet<String>>,
    _lock: FileLock,
}

/// A partition's directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredLog {
    pub topic: String,
    pub index: i32,
    /// `None` if the directory does not say, as when power failed before its first flush.
    pub topic_id: Option<TopicId>,
}

impl Store {
    /// Locks the directory, making it if need be. From here until [`Store::mark_clean_shutdown`], a stop is unclean.
    pub fn open(
        fs: Arc<dyn FileSystem>,
        data_dir: impl AsRef<Path>,
        settings: StoreSettings,
    ) -> Result<Self, StoreError> {
        let root = data_dir.as_ref();
        let failed = |source| StoreError::Io { path: root.to_owned(), source };
        create_directory_durably(&*fs, root).map_err(failed)?;
        let lock = fs.lock(&root.join(LOCK)).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => StoreError::Locked(root.to_owned()),
            _ => failed(error),
        })?;
        let path = root.join(identity::FILE);
        let stored =
            if_present(fs.read(&path)).map_err(failed)?.map(|bytes| Identity::parse(&path, &bytes)).transpose()?;
        let is_new = stored.is_none();
        let identity = stored.unwrap_or(Identity {
            node_id: settings.node_id,
            directory_id: settings.new_directory_id,
            cluster_id: None,
        });
        if identity.node_id != settings.node_id {
            return Err(StoreError::OtherNode {
                path: root.to_owned(),
                found: identity.node_id,
                expected: settings.node_id,
            });
        }
        if is_new {
            write_atomically(&*fs, &path, identity.to_text().as_bytes()).map_err(failed)?;
        }
        let was_clean_shutdown =
            if_present(fs.remove_file(&root.join(CLEAN_SHUTDOWN))).map_err(failed)?.is_some() && !is_new;
        let volume = Volume::new(fs, root.to_owned(), settings);
        volume.sync_names().map_err(failed)?;
        let entries = if was_clean_shutdown { Vec::new() } else { volume.fs.list(root).map_err(failed)? };
        let logs = entries.into_iter().filter(|entry| entry.is_directory && parse_log_name(&entry.name).is_some());
        let unrecovered = Mutex::new(logs.map(|entry| entry.name).collect());
        let store =
            Self { volume, identity: Mutex::new(identity), is_new, was_clean_shutdown, unrecovered, _lock: lock };
        store.check_free_space().map_err(failed)?;
        Ok(store)
    }

    pub fn file_system(&self) -> &Arc<dyn FileSystem> {
        &self.volume.fs
    }

    pub fn path(&self) -> &Path {
        &self.volume.root
    }

    /// Whether the directory got its identity from this very call to [`Store::open`].
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Whether the last process flushed everything before it stopped. False for a new directory.
    pub fn was_clean_shutdown(&self) -> bool {
        self.was_clean_shutdown
    }

    pub fn directory_id(&self) -> Uuid {
        self.identity.lock().directory_id
    }

    pub fn cluster_id(&self) -> Option<String> {
        self.identity.lock().cluster_id.clone()
    }

    /// Binds the directory to a cluster, durably, or checks that it is bound to this one.
    pub fn set_cluster_id(&self, cluster_id: &str) -> Result<(), StoreError> {
        let (mut identity, path) = (self.identity.lock(), self.path().join(identity::FILE));
        match identity.cluster_id.clone() {
            Some(found) if found == cluster_id => Ok(()),
            Some(found) => {
                Err(StoreError::OtherCluster { path: self.path().to_owned(), found, expected: cluster_id.to_owned() })
            }
            None if cluster_id.contains(char::is_control) => Err(StoreError::Format {
                path,
                cause: format!("the cluster id {cluster_id:?} holds a control character"),
            }),
            None => {
                let bound = Identity { cluster_id: Some(cluster_id.to_owned()), ..identity.clone() };
                write_atomically(&*self.volume.fs, &path, bound.to_text().as_bytes())
                    .map_err(|source| StoreError::Io { path, source })?;
                *identity = bound;
                Ok(())
            }
        }
    }

    /// The partition directories, sorted by name.
    pub fn list_logs(&self) -> io::Result<Vec<StoredLog>> {
        let mut logs = Vec::new();
        for entry in self.volume.fs.list(self.path())?.into_iter().filter(|entry| entry.is_directory) {
            if let Some((topic, index)) = parse_log_name(&entry.name) {
                logs.push(StoredLog {
                    topic: topic.to_owned(),
                    index,
                    topic_id: self.inspect(&entry.name)?.topic_id(),
                });
            }
        }
        Ok(logs)
    }

    /// Recovers a partition's log, or makes it without a sync. A directory of another topic id is moved aside.
    pub fn open_log(
        &self,
        topic: &str,
        index: i32,
        topic_id: TopicId,
        settings: TopicSettings,
        now_ms: i64,
    ) -> Result<Log, OpenError> {
        let open = || {
            let log = Log::open(self.prepare(log_name(topic, index)?, topic_id)?, settings, now_ms)?;
            self.unrecovered.lock().remove(log.name());
            Ok(log)
        };
        open().map_err(|cause| match cause {
            LogError::Damaged(damage) => OpenError::Damaged(damage),
            cause => OpenError::Failed { path: self.path().join(format!("{topic}-{index}")), cause },
        })
    }

    /// For a log that [`Store::open_log`] found damaged: the leader epoch of its last record and the offset after
    /// that, if its files still show them.
    pub fn damaged_reach(&self, topic: &str, index: i32) -> Option<(LeaderEpoch, Offset)> {
        let name = log_name(topic, index).ok()?;
        let checkpoint = self.inspect(&name).ok()?.checkpoint?.ok()?;
        crate::log::reach(&Directory::new(self.volume.clone(), name, checkpoint, true)).ok()?
    }

    fn prepare(&self, name: String, topic_id: TopicId) -> Result<Arc<Directory>, LogError> {
        let (mut found, path) = (self.inspect(&name)?, self.path().join(&name));
        let mut start = Offset::ZERO;
        let objection = match (found.topic_id(), &found.checkpoint) {
            (_, Some(Err(cause))) => {
                return Err(Damage { file: path.join(names::CHECKPOINT), position: 0, cause: cause.clone() }.into());
            }
            (Some(other), _) if other != topic_id => Some(format!("belonged to topic id {other}, not {topic_id}")),
            (_, Some(Ok(_))) => None,
            // Either the log was never flushed, or its checkpoint was removed. The id is synced before any record
            // is, and a snapshot is written only once the segments before it are safe.
            (stated_id, None) => {
                let entries = if_present(self.volume.fs.list(&path))?.unwrap_or_default();
                let files: Vec<_> = entries.iter().filter_map(|entry| names::parse_numbered(&entry.name)).collect();
                match files.iter().find(|file| file.1 == names::LOG).map(|file| file.0) {
                    Some(_) if stated_id.is_none() => Some("had no topic id".to_owned()),
                    None | Some(Offset::ZERO) => None,
                    Some(first) if files.contains(&(first, names::SNAPSHOT)) => {
                        start = first;
                        None
                    }
                    Some(first) => Some(format!("had lost all before offset {first}")),
                }
            }
        };
        if let Some(objection) = objection {
            let aside = self.volume.move_aside(&name, Aside::Stray)?;
            tracing::warn!("{name} {objection}: moved it to {}", aside.display());
            found = Inspection::default();
        }
        let checkpoint = found.checkpoint.and_then(Result::ok);
        let exists = checkpoint.is_some();
        let checkpoint = checkpoint.unwrap_or_else(|| Checkpoint::empty(topic_id, start));
        let directory = Directory::new(self.volume.clone(), name, checkpoint, exists);
        if found.stated_id != Some(topic_id) {
            directory.create()?;
        }
        Ok(directory)
    }

    fn inspect(&self, name: &str) -> io::Result<Inspection> {
        let read = |file| if_present(self.volume.fs.read(&self.path().join(name).join(file)));
        let stated_id = read(names::TOPIC_ID)?.and_then(|bytes| {
            str::from_utf8(&bytes).ok()?.strip_prefix("version: 0\ntopic_id: ")?.trim_end().parse().ok()
        });
        Ok(Inspection { stated_id, checkpoint: read(names::CHECKPOINT)?.map(|bytes| Checkpoint::decode(&bytes)) })
    }

    /// Closes a log and frees its name. [`Store::purge_deleted`] then frees its space.
    pub fn delete_log(&self, log: &mut Log) -> io::Result<()> {
        if log.abandon() { self.volume.move_aside(log.name(), Aside::Delete).map(drop) } else { Ok(()) }
    }

    /// Like [`Store::delete_log`], for a log that is not open. It need not exist.
    pub fn delete_stored(&self, topic: &str, index: i32) -> io::Result<()> {
        if_present(self.volume.move_aside(&log_name(topic, index)?, Aside::Delete)).map(drop)
    }

    /// Unlinks deleted logs, those of earlier processes too, and returns how many. This is slow.
    pub fn purge_deleted(&self) -> io::Result<usize> {
        let mut deleted = self.volume.fs.list(self.path())?;
        deleted.retain(|entry| entry.is_directory && entry.name.ends_with(Aside::Delete.suffix()));
        if !deleted.is_empty() {
            // Otherwise a power cut could bring a directory back under its old name, half empty.
            self.volume.sync_names()?;
        }
        for entry in &deleted {
            if_present(self.volume.fs.remove_directory(&self.path().join(&entry.name)))?;
        }
        Ok(deleted.len())
    }

    /// Keeps a log that the cluster does not know under a name ending in `-stray`. It must not be open.
    pub fn move_stray_aside(&self, topic: &str, index: i32) -> io::Result<PathBuf> {
        self.volume.move_aside(&log_name(topic, index)?, Aside::Stray)
    }

    /// Keeps a damaged log under a name ending in `-damaged`, so that the partition opens empty and can refill from
    /// a peer. It must not be open.
    pub fn move_damaged_aside(&self, topic: &str, index: i32) -> io::Result<PathBuf> {
        let path = self.volume.move_aside(&log_name(topic, index)?, Aside::Damaged)?;
        self.volume.sync_names().map(|()| path)
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        self.volume.fs.free_bytes(self.path())
    }

    /// Compares the free space with `min_free_bytes`, and returns whether clients may append. Appends go by the
    /// latest answer, and a full disk turns it to no, so call this every second or so.
    pub fn check_free_space(&self) -> io::Result<bool> {
        let (free, settings) = (self.free_bytes()?, &self.volume.settings);
        if free > settings.min_free_bytes.saturating_add(settings.reserve_bytes)
            && let Err(error) = self.volume.fill_reserve()
        {
            tracing::warn!("cannot reserve space in {}: {error}", self.path().display());
        }
        let has_room = free > settings.min_free_bytes;
        self.volume.low_on_space.store(!has_room, Ordering::Relaxed);
        Ok(has_room)
    }

    /// Runs `write`, and once more with the reserve released if the disk was full. For files beside the logs.
    pub fn with_reserve<T>(&self, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        match write() {
            Err(error) if crate::error::is_disk_full(&error) && self.volume.release_reserve()? => write(),
            result => result,
        }
    }

    /// Whether a disk fault has fenced any log since the store was opened.
    pub fn has_failed(&self) -> bool {
        self.volume.has_failed()
    }

    /// Records that nothing was lost. Call it last, after every log's [`Log::plan_checkpoint`] has finished.
    pub fn mark_clean_shutdown(&self) -> Result<(), StoreError> {
        if self.has_failed() {
            return Err(StoreError::Unclean("the disk has failed"));
        }
        if self.volume.unflushed_logs.load(Ordering::SeqCst) > 0 {
            return Err(StoreError::Unclean("a log has records that are not flushed"));
        }
        if self
            .unrecovered
            .lock()
            .iter()
            .any(|name| !matches!(if_present(self.volume.fs.list(&self.path().join(name))), Ok(None)))
        {
            return Err(StoreError::Unclean("a log has not been opened since the last unclean stop"));
        }
        let path = self.path().join(CLEAN_SHUTDOWN);
        self.volume
            .fs
            .create(&path)
            .and_then(|_| self.volume.sync_names())
            .map_err(|source| StoreError::Io { path, source })
    }
}

/// What a partition's directory says of itself.
#[derive(Default)]
struct Inspection {
    stated_id: Option<TopicId>,
    checkpoint: Option<Result<Checkpoint, String>>,
}

impl Inspection {
    /// The checkpoint has a checksum, so it is believed first.
    fn topic_id(&self) -> Option<TopicId> {
        self.checkpoint.as_ref().and_then(|checkpoint| Some(checkpoint.as_ref().ok()?.topic_id)).or(self.stated_id)
    }
}

fn log_name(topic: &str, index: i32) -> io::Result<String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if topic.is_empty() || !topic.bytes().all(is_legal) || index < 0 {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            format!("{topic:?} and {index} do not name a partition"),
        ));
    }
    Ok(format!("{topic}-{index}"))
}

fn parse_log_name(name: &str) -> Option<(&str, i32)> {
    let (topic, index) = name.rsplit_once('-')?;
    let index = index.parse().ok()?;
    (log_name(topic, index).ok()? == name).then_some((topic, index))
}
