//! A simulated disk as one process sees it.

use std::fmt;
use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::medium::{Content, Names, Node, NodeId};
use super::{State, dead};
use crate::fs::{DirectoryEntry, File, FileLock, FileSystem};

#[derive(Clone)]
pub(super) struct Mount {
    pub state: Arc<Mutex<State>>,
    pub process: u64,
}

#[derive(Debug)]
struct SimFile {
    mount: Mount,
    node: NodeId,
}

#[derive(Debug)]
struct SimLock {
    mount: Mount,
    node: NodeId,
}

impl fmt::Debug for Mount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "simulated disk of process {}", self.process)
    }
}

impl Mount {
    fn enter(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if state.process == self.process { Ok(state) } else { Err(dead()) }
    }

    fn step(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.enter()?;
        state.step()?;
        Ok(state)
    }

    fn opened(&self, state: &mut State, node: NodeId) -> Arc<dyn File> {
        state.counts.open_files += 1;
        Arc::new(SimFile { mount: self.clone(), node })
    }

    fn unlink(&self, path: &Path) -> io::Result<()> {
        let mut state = self.step()?;
        let node = state.medium.find(path)?;
        let (names, name) = state.medium.place(path)?;
        names.change(node, Some(name), None);
        Ok(())
    }
}

impl FileSystem for Mount {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let mut state = self.step()?;
        let node = state.medium.find_or_add(path, Node::File(Content::default()))?;
        state.medium.file(node)?.set_size(0);
        Ok(self.opened(&mut state, node))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let mut state = self.enter()?;
        let node = state.medium.find(path)?;
        state.medium.file(node)?;
        Ok(self.opened(&mut state, node))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        if from.parent() != to.parent() {
            return Err(ErrorKind::CrossesDevices.into());
        }
        let medium = &mut self.step()?.medium;
        let node = medium.find(from)?;
        if medium.find(to).is_ok_and(|target| medium.directory(target).is_ok()) {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        let (_, old_name) = medium.place(from)?;
        let (names, new_name) = medium.place(to)?;
        names.change(node, Some(old_name), Some(new_name));
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.unlink(path)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let medium = &mut self.step()?.medium;
        let node = medium.find_or_add(path, Node::Directory(Names::default()))?;
        medium.directory(node).map(drop)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        for entry in self.list(path)? {
            let inner = path.join(entry.name);
            if entry.is_directory { self.remove_directory(&inner)? } else { self.unlink(&inner)? }
        }
        self.unlink(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<DirectoryEntry>> {
        let medium = &mut self.enter()?.medium;
        let node = medium.find(path)?;
        let Node::Directory(names) = &medium.nodes[node] else { return Err(ErrorKind::NotADirectory.into()) };
        let entries = names.cached.iter().map(|(name, node)| {
            let (is_directory, size) = match &medium.nodes[*node] {
                Node::File(content) => (false, content.cached.len()),
                Node::Directory(_) => (true, 0),
            };
            DirectoryEntry { name: name.clone(), is_directory, size_bytes: size as u64 }
        });
        Ok(entries.collect())
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let mut state = self.enter()?;
        state.sync_step()?;
        let node = state.medium.find(path)?;
        state.medium.directory(node)?.sync(|| true);
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<FileLock> {
        let mut state = self.step()?;
        let node = state.medium.find_or_add(path, Node::File(Content::default()))?;
        if !state.locked.insert(node) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(SimLock { mount: self.clone(), node }))
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(self.enter()?.free_bytes())
    }
}

impl File for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.mount.enter()?.medium.file(self.node)?.cached.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let mut state = self.mount.enter()?;
        state.counts.read_bytes += buffer.len() as u64;
        let range = position as usize..position as usize + buffer.len();
        buffer.copy_from_slice(state.medium.file(self.node)?.cached.get(range).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_vectored_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        let state = &mut *self.mount.enter()?;
        state.counts.writes += 1;
        let mut result = state.step();
        let mut position = position as usize;
        let wanted: usize = parts.iter().map(|part| part.len()).sum();
        let mut allowed = if result.is_ok() { wanted } else { state.random.usize(..=wanted) };
        let free = state.free_bytes() as usize;
        let content = state.medium.file(self.node)?;
        let room = (content.cached.len() + free).saturating_sub(position);
        if allowed > room {
            allowed = room;
            result = result.and(Err(ErrorKind::StorageFull.into()));
        }
        for part in parts {
            let part = &part[..part.len().min(allowed)];
            content.write(part, position);
            position += part.len();
            allowed -= part.len();
        }
        result
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.mount.step()?.medium.file(self.node)?.set_size(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.mount.enter()?;
        let result = state.sync_step();
        if state.process == self.mount.process {
            state.medium.file(self.node)?.sync(|| result.is_ok() || state.random.bool());
        }
        result
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        if let Ok(mut state) = self.mount.enter() {
            state.counts.open_files -= 1;
        }
    }
}

impl Drop for SimLock {
    fn drop(&mut self) {
        if let Ok(mut state) = self.mount.enter() {
            state.locked.remove(&self.node);
        }
    }
}
