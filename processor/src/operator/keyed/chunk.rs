//! A run of a bucket's entries, which is in memory or on the shelf.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use smallvec::SmallVec;

use super::name::Name;
use crate::index::prefetch;
use crate::key::KeyGroup;
use crate::state::Reader;

/// An entry's place in a vector that may have grown by half, and the allocator's header.
const ENTRY_OVERHEAD_BYTES: usize = 76;

pub(crate) struct Entry {
    /// The name, then the value.
    bytes: Box<[u8]>,
    /// As [`Name`] has it.
    head: [u64; 2],
    name_len: u32,
    pub(super) changed: bool,
    /// Whether the changelog has an entry of this name.
    pub(super) saved: bool,
}

impl Entry {
    pub(super) fn new(name: &[u8], value: &[u8], saved: bool) -> Self {
        let (bytes, head) = ([name, value].concat().into(), Name::new(name).head);
        Self { bytes, head, name_len: name.len() as u32, changed: !saved, saved }
    }

    pub fn name(&self) -> &[u8] {
        &self.bytes[..self.name_len as usize]
    }

    #[inline]
    pub(super) fn place(&self) -> Name<'_> {
        Name { head: self.head, bytes: self.name() }
    }

    pub fn value(&self) -> &[u8] {
        &self.bytes[self.name_len as usize..]
    }

    pub fn value_mut(&mut self) -> &mut [u8] {
        self.changed = true;
        &mut self.bytes[self.name_len as usize..]
    }

    pub(super) fn set_value(&mut self, value: &[u8]) {
        if self.value().len() == value.len() {
            return self.value_mut().copy_from_slice(value);
        }
        (self.bytes, self.changed) = ([self.name(), value].concat().into(), true);
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch(&*self.bytes);
    }

    pub(super) fn size(&self) -> usize {
        ENTRY_OVERHEAD_BYTES + self.bytes.len()
    }
}

/// Finds one bucket's entries on the shelf.
pub(super) struct Pager {
    pub reader: Arc<Reader>,
    pub group: KeyGroup,
    /// What their names there begin with.
    pub prefix: Vec<u8>,
}

/// Many keys have a single one.
pub(super) type Entries = SmallVec<[Entry; 1]>;

pub(super) struct Chunk {
    entries: OnceCell<Entries>,
    /// Present at least while `entries` is not, and then the shelf has exactly its entries between these names.
    away: Option<Box<Away>>,
    changed: bool,
}

struct Away {
    pager: Arc<Pager>,
    first: Box<[u8]>,
    last: Box<[u8]>,
}

impl Chunk {
    pub fn new(entries: Entries, changed: bool) -> Self {
        Self { entries: entries.into(), away: None, changed }
    }

    pub fn is_changed(&self) -> bool {
        self.changed
    }

    #[inline]
    pub fn last_name(&self) -> Name<'_> {
        match &self.away {
            Some(away) => Name::new(&away.last),
            None => self.resident().last().map_or(Name::new(&[]), Entry::place),
        }
    }

    /// Its entries, or none if they are away.
    #[inline]
    pub fn resident(&self) -> &[Entry] {
        self.entries.get().map_or(&[], |entries| entries)
    }

    /// If they have to be fetched, their size is added to `bytes`.
    #[inline]
    pub fn entries(&self, bytes: &Cell<usize>) -> &[Entry] {
        self.entries.get_or_init(|| self.fetch(bytes))
    }

    /// The entries, and the flag to raise if one of them is changed.
    #[inline]
    pub fn edit(&mut self, bytes: &Cell<usize>) -> (&mut Entries, &mut bool) {
        if self.away.is_some() {
            self.entries(bytes);
            self.away = None;
        }
        (self.entries.get_mut().expect("a chunk that is not away has its entries"), &mut self.changed)
    }

    pub fn put_away(&mut self, pager: &Arc<Pager>) {
        if let Some(entries) = self.entries.take()
            && let Some((first, last)) = entries.first().zip(entries.last())
        {
            self.away =
                Some(Box::new(Away { pager: pager.clone(), first: first.name().into(), last: last.name().into() }));
        }
    }

    /// Looking into a bucket has no way to fail, so a failure of the store unwinds to where the task contains it.
    #[cold]
    fn fetch(&self, bytes: &Cell<usize>) -> Entries {
        let Away { pager, first, last } = self.away.as_deref().expect("a chunk without entries is away");
        let (Pager { reader, group, prefix }, mut entries) = (&**pager, Entries::new());
        let mut add = |name: &[u8], value: &[u8]| {
            entries.push(Entry::new(&name[prefix.len()..], value, true));
            Ok(true)
        };
        let range = reader.between(*group, [prefix, first], [prefix, last]);
        let failure = reader.scan(*group, &range, &mut add).err();
        if let Some(failure) = failure.or_else(|| entries.is_empty().then(|| reader.lost())) {
            std::panic::resume_unwind(Box::new(failure));
        }
        bytes.set(bytes.get() + entries.iter().map(Entry::size).sum::<usize>());
        entries
    }
}
