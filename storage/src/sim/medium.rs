//! What a simulated disk holds: for each file and directory, what processes see and what would outlive the power.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Component, Path};

use fastrand::Rng;

/// Far smaller than a real page, so that even small batches tear.
const PAGE_BYTES: usize = 256;

pub(super) type NodeId = usize;
const ROOT: NodeId = 0;

#[derive(Clone, Debug)]
pub(super) enum Node {
    File(Content),
    Directory(Names),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Content {
    pub cached: Vec<u8>,
    pub durable: Vec<u8>,
    dirty_pages: BTreeSet<usize>,
    /// The least size that the file was cut to since its last sync.
    cut_to: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    pub cached: BTreeMap<String, NodeId>,
    durable: BTreeMap<String, NodeId>,
    unsynced: Vec<Change>,
}

/// A link, an unlink or a rename. Each survives a power cut whole or not at all, regardless of the others.
#[derive(Clone, Debug)]
struct Change {
    node: NodeId,
    from: Option<String>,
    to: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Medium {
    pub nodes: Vec<Node>,
}

impl Content {
    pub fn write(&mut self, bytes: &[u8], position: usize) {
        if bytes.is_empty() {
            return;
        }
        let end = position + bytes.len();
        if position >= self.cached.len() {
            self.cached.resize(position, 0);
            self.cached.extend_from_slice(bytes);
        } else {
            self.cached.resize(end.max(self.cached.len()), 0);
            self.cached[position..end].copy_from_slice(bytes);
        }
        self.dirty_pages.extend(position / PAGE_BYTES..end.div_ceil(PAGE_BYTES));
    }

    pub fn set_size(&mut self, size: usize) {
        if size < self.cached.len() {
            self.cut_to = Some(self.cut_to.map_or(size, |cut_to| cut_to.min(size)));
        }
        self.cached.resize(size, 0);
    }

    /// Writes back the dirty pages that `keep` accepts, and marks them all clean, as Linux does.
    pub fn sync(&mut self, keep: impl FnMut() -> bool) {
        if let Some(size) = self.cut_to.take() {
            self.durable.truncate(size);
        }
        self.durable.resize(self.cached.len(), 0);
        self.write_back(keep);
    }

    fn write_back(&mut self, mut keep: impl FnMut() -> bool) {
        let size = self.cached.len().min(self.durable.len());
        for page in std::mem::take(&mut self.dirty_pages) {
            let range = page * PAGE_BYTES..size.min((page + 1) * PAGE_BYTES);
            if !range.is_empty() && keep() {
                self.durable[range.clone()].copy_from_slice(&self.cached[range]);
            }
        }
    }

    fn lose_power(&mut self, random: &mut Rng, survival: f64) {
        if let Some(size) = self.cut_to.take()
            && random.f64() < survival
        {
            self.durable.truncate(size);
        }
        let (old, new) = (self.durable.len(), self.cached.len());
        if new > old {
            let size = if random.f64() < survival { new } else { [old, random.usize(old..=new)][random.usize(..2)] };
            self.durable.resize(size, 0);
        }
        self.write_back(|| random.f64() < survival);
        self.cached.clone_from(&self.durable);
    }
}

impl Change {
    fn apply(&self, names: &mut BTreeMap<String, NodeId>) {
        if let Some(from) = &self.from
            && names.get(from) == Some(&self.node)
        {
            names.remove(from);
        }
        if let Some(to) = &self.to {
            // A node has one name: an earlier rename that was lost must not leave it with two.
            if self.from.is_some() {
                names.retain(|_, node| *node != self.node);
            }
            names.insert(to.clone(), self.node);
        }
    }
}

impl Names {
    pub fn change(&mut self, node: NodeId, from: Option<&str>, to: Option<&str>) {
        let change = Change { node, from: from.map(str::to_owned), to: to.map(str::to_owned) };
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self, mut keep: impl FnMut() -> bool) {
        for change in self.unsynced.drain(..).filter(|_| keep()) {
            change.apply(&mut self.durable);
        }
    }
}

impl Medium {
    pub fn new() -> Self {
        Self { nodes: vec![Node::Directory(Names::default())] }
    }

    pub fn lose_power(&mut self, random: &mut Rng) {
        let mut survival = || [0.0, 0.5, 0.5, 0.9, 1.0][random.usize(..5)];
        let (pages, changes) = (survival(), survival());
        for node in &mut self.nodes {
            match node {
                Node::File(content) => content.lose_power(random, pages),
                Node::Directory(names) => {
                    names.sync(|| random.f64() < changes);
                    names.cached.clone_from(&names.durable);
                }
            }
        }
    }

    /// Relative paths start at the root, too.
    pub fn find(&mut self, path: &Path) -> io::Result<NodeId> {
        path.components().try_fold(ROOT, |node, component| match component {
            Component::Normal(name) => {
                let found = self.directory(node)?.cached.get(name.to_str().unwrap_or_default());
                found.copied().ok_or(ErrorKind::NotFound.into())
            }
            _ => Ok(node),
        })
    }

    /// The directory that holds `path`, and its name there.
    pub fn place<'a>(&mut self, path: &'a Path) -> io::Result<(&mut Names, &'a str)> {
        let name = path.file_name().and_then(|name| name.to_str()).ok_or(ErrorKind::InvalidInput)?;
        let parent = self.find(path.parent().ok_or(ErrorKind::InvalidInput)?)?;
        Ok((self.directory(parent)?, name))
    }

    pub fn find_or_add(&mut self, path: &Path, new: Node) -> io::Result<NodeId> {
        if let Ok(node) = self.find(path) {
            return Ok(node);
        }
        let node = self.nodes.len();
        let (names, name) = self.place(path)?;
        names.change(node, None, Some(name));
        self.nodes.push(new);
        Ok(node)
    }

    pub fn file(&mut self, node: NodeId) -> io::Result<&mut Content> {
        match &mut self.nodes[node] {
            Node::File(content) => Ok(content),
            Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn directory(&mut self, node: NodeId) -> io::Result<&mut Names> {
        match &mut self.nodes[node] {
            Node::Directory(names) => Ok(names),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn used_bytes(&self) -> u64 {
        self.bytes_under(ROOT)
    }

    fn bytes_under(&self, node: NodeId) -> u64 {
        match &self.nodes[node] {
            Node::File(content) => content.cached.len() as u64,
            Node::Directory(names) => names.cached.values().map(|node| self.bytes_under(*node)).sum(),
        }
    }
}
