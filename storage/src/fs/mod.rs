//! The one seam between storage and a disk.
//!
//! Nothing is durable until it is synced: a file's bytes by [`File::sync`], and its name by
//! [`FileSystem::sync_directory`] on the directory that holds it.

mod cache;
mod os;

use std::fmt::Debug;
use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

pub(crate) use cache::{CachedFile, FileCache};
pub use os::OsFileSystem;

use crate::rules::Rule;

/// One name in a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirectoryEntry {
    pub name: String,
    pub is_directory: bool,
    /// Zero for a directory.
    pub size_bytes: u64,
}

/// An exclusive lock, held until it is dropped or its process dies.
pub type FileLock = Box<dyn Debug + Send + Sync>;

pub trait FileSystem: Debug + Send + Sync {
    /// Opens a file for reading and writing, making it if it is missing and emptying it if it is not.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    /// Opens an existing file for reading and writing.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    /// Renames a file or directory within one directory, atomically replacing a file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Makes one directory, whose parent must exist. Succeeds if it is already there.
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    /// Removes a directory and all that it holds.
    fn remove_directory(&self, path: &Path) -> io::Result<()>;
    /// Lists a directory, sorted by name.
    fn list(&self, path: &Path) -> io::Result<Vec<DirectoryEntry>>;
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    /// Locks a file, making it if need be. Fails with `WouldBlock` if it is already locked.
    fn lock(&self, path: &Path) -> io::Result<FileLock>;
    fn free_bytes(&self, path: &Path) -> io::Result<u64>;

    /// Reads a whole file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.open(path)?;
        let mut bytes = vec![0; usize::try_from(file.size()?).map_err(io::Error::other)?];
        file.read_at(&mut bytes, 0)?;
        Ok(bytes)
    }
}

/// An open file. It stays usable after its name is changed or removed.
pub trait File: Debug + Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer`, or fails with `UnexpectedEof`.
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    /// Writes all of `parts`, one after another. A failure may leave any prefix written.
    fn write_vectored_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Makes the bytes and the size durable. After a failure, a later success proves nothing about earlier writes.
    fn sync(&self) -> io::Result<()>;
    /// The descriptor to hand to `sendfile`, if this is a file of the operating system.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.write_vectored_at(&mut [IoSlice::new(bytes)], position)
    }
}

/// Replaces the file at `path` durably: whenever power fails, it holds either its old bytes or the new ones.
pub fn write_atomically(fs: &dyn FileSystem, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let temporary = path.with_added_extension("tmp");
    let file = fs.create(&temporary)?;
    file.write_at(bytes, 0)?;
    file.sync()?;
    fs.rename(&temporary, path)?;
    sync_names(fs, parent(path))
}

/// Makes a directory and any missing parents, durably.
pub fn create_directory_durably(fs: &dyn FileSystem, path: &Path) -> io::Result<()> {
    match fs.create_directory(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && parent(path) != path => {
            create_directory_durably(fs, parent(path))?;
            fs.create_directory(path)?;
        }
        result => result?,
    }
    match sync_names(fs, parent(path)) {
        // A parent that cannot be read cannot be synced, and whoever may read it made this directory.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        result => result,
    }
}

/// Every directory sync in this crate goes through here, so that a simulator can switch them off.
pub(crate) fn sync_names(fs: &dyn FileSystem, directory: &Path) -> io::Result<()> {
    if Rule::SyncDirectories.holds() { fs.sync_directory(directory) } else { Ok(()) }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn parent(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        Some(parent) => parent,
        None => path,
    }
}
