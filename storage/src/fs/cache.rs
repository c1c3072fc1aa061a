//! A bound on open files, shared by all logs.
//!
//! Using a file that is already open takes only that file's own lock. The shared queue is touched when a file is
//! opened, and closes the files that were not used since its last sweep. Nobody holds both locks at once.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{File, FileSystem, if_present};

#[derive(Debug)]
pub(crate) struct FileCache {
    fs: Arc<dyn FileSystem>,
    capacity: usize,
    open: Mutex<VecDeque<Weak<Mutex<Slot>>>>,
}

/// A file that is opened on demand, and follows its own renames.
#[derive(Clone, Debug)]
pub(crate) struct CachedFile {
    cache: Arc<FileCache>,
    slot: Arc<Mutex<Slot>>,
}

#[derive(Debug)]
struct Slot {
    path: PathBuf,
    file: Option<Arc<dyn File>>,
    used: bool,
}

impl FileCache {
    pub fn new(fs: Arc<dyn FileSystem>, capacity: usize) -> Arc<Self> {
        Arc::new(Self { fs, capacity: capacity.max(1), open: Mutex::default() })
    }

    pub fn file(self: &Arc<Self>, path: PathBuf) -> CachedFile {
        CachedFile { cache: self.clone(), slot: Arc::new(Mutex::new(Slot { path, file: None, used: false })) }
    }

    fn admit(&self, slot: &Arc<Mutex<Slot>>) {
        self.open.lock().push_back(Arc::downgrade(slot));
        // Busy files could be marked as fast as the sweep clears them, so second chances run out.
        let mut second_chances = self.capacity;
        while let Some(oldest) = self.surplus() {
            let Some(slot) = oldest.upgrade() else { continue };
            let mut slot = slot.lock();
            if std::mem::take(&mut slot.used) && second_chances > 0 {
                drop(slot);
                second_chances -= 1;
                self.open.lock().push_back(oldest);
            } else {
                slot.file = None;
            }
        }
    }

    fn surplus(&self) -> Option<Weak<Mutex<Slot>>> {
        let mut open = self.open.lock();
        if open.len() > self.capacity { open.pop_front() } else { None }
    }
}

impl CachedFile {
    pub fn get(&self) -> io::Result<Arc<dyn File>> {
        let mut slot = self.slot.lock();
        slot.used = true;
        if let Some(file) = &slot.file {
            return Ok(file.clone());
        }
        let file = self.cache.fs.open(&slot.path)?;
        slot.file = Some(file.clone());
        drop(slot);
        self.cache.admit(&self.slot);
        Ok(file)
    }

    /// The file, for a caller that will not be back soon: it takes no place in the cache.
    pub fn get_once(&self) -> io::Result<Arc<dyn File>> {
        let slot = self.slot.lock();
        slot.file.clone().map_or_else(|| self.cache.fs.open(&slot.path), Ok)
    }

    /// Makes the file, or empties it. It is left closed.
    pub fn create(&self) -> io::Result<Arc<dyn File>> {
        self.cache.fs.create(&self.slot.lock().path)
    }

    /// Renames the file, if it exists.
    pub fn rename(&self, to: PathBuf) -> io::Result<()> {
        let mut slot = self.slot.lock();
        if_present(self.cache.fs.rename(&slot.path, &to))?;
        slot.path = to;
        Ok(())
    }

    /// Removes the file, if it exists.
    pub fn remove(&self) -> io::Result<()> {
        let (path, _open) = {
            let mut slot = self.slot.lock();
            (slot.path.clone(), slot.file.take())
        };
        if_present(self.cache.fs.remove_file(&path)).map(drop)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.slot, &other.slot)
    }

    pub fn path(&self) -> PathBuf {
        self.slot.lock().path.clone()
    }

    pub fn close(&self) {
        self.slot.lock().file = None;
    }
}
