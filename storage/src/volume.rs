//! What all logs of one data directory share: the file system, the open files, and the state of the disk.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::error::LogError;
use crate::fs::{FileCache, FileSystem, if_present, sync_names};
use crate::settings::StoreSettings;

const RESERVE: &str = ".reserve";
/// Leaves room for a suffix within the 255 bytes that a name may have.
const MAX_STEM_BYTES: usize = 220;

#[derive(Debug)]
pub(crate) struct Volume {
    pub fs: Arc<dyn FileSystem>,
    pub root: PathBuf,
    pub settings: StoreSettings,
    pub files: Arc<FileCache>,
    pub low_on_space: AtomicBool,
    /// How many logs hold records that are not flushed.
    pub unflushed_logs: AtomicU64,
    failed: AtomicBool,
    serial: AtomicU64,
}

/// Why a directory no longer bears its partition's name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Aside {
    Delete,
    Stray,
    Damaged,
}

impl Aside {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Delete => "-delete",
            Self::Stray => "-stray",
            Self::Damaged => "-damaged",
        }
    }
}

impl Volume {
    pub fn new(fs: Arc<dyn FileSystem>, root: PathBuf, settings: StoreSettings) -> Arc<Self> {
        Arc::new(Self {
            files: FileCache::new(fs.clone(), settings.max_open_files),
            fs,
            root,
            settings,
            low_on_space: AtomicBool::new(false),
            unflushed_logs: AtomicU64::new(0),
            failed: AtomicBool::new(false),
            serial: AtomicU64::new(0),
        })
    }

    pub fn fail(&self) {
        self.failed.store(true, Ordering::SeqCst);
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::SeqCst)
    }

    pub fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    pub fn sync_names(&self) -> io::Result<()> {
        sync_names(&*self.fs, &self.root).inspect_err(|_| self.fail())
    }

    /// Gives a log's directory a name that no partition has. The rename is not synced.
    pub fn move_aside(&self, name: &str, reason: Aside) -> io::Result<PathBuf> {
        let stem = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_STEM_BYTES))..];
        loop {
            let path = self.root.join(format!("{stem}.{}{}", self.next_serial(), reason.suffix()));
            if if_present(self.fs.list(&path))?.is_none() {
                return self.fs.rename(&self.root.join(name), &path).map(|()| path);
            }
        }
    }

    /// Sets some bytes aside, so that a full disk can still record a deletion.
    pub fn fill_reserve(&self) -> io::Result<()> {
        let (path, bytes) = (self.root.join(RESERVE), self.settings.reserve_bytes);
        if bytes == 0 || if_present(self.fs.open(&path).and_then(|file| file.size()))? == Some(bytes) {
            return Ok(());
        }
        // Random, because a file system that compresses would store zeros in no space at all.
        let mut filler = vec![0; bytes as usize];
        fastrand::Rng::with_seed(bytes).fill(&mut filler);
        self.fs.create(&path)?.write_at(&filler, 0).inspect_err(|_| drop(self.release_reserve()))
    }

    /// Returns whether there was a reserve to release.
    pub fn release_reserve(&self) -> io::Result<bool> {
        self.low_on_space.store(true, Ordering::Relaxed);
        Ok(if_present(self.fs.remove_file(&self.root.join(RESERVE)))?.is_some())
    }

    /// Runs `write`, and once more with the reserve released if the disk was full.
    pub fn with_reserve<T>(&self, mut write: impl FnMut() -> Result<T, LogError>) -> Result<T, LogError> {
        match write() {
            Err(error) if error.is_disk_full() && self.release_reserve()? => write(),
            result => result,
        }
    }
}
