//! Saving a tumbling aggregate's groups, and keeping those that do not fit in memory on the shelf.
//!
//! An entry's name is the window's end, big-endian, and then the key. So a window's groups lie together in each key
//! group, and need no timers: when it is due, and those in memory have fired, the rest are read in their order.

use std::collections::BTreeMap;

use super::WindowEnd;
use super::groups::Groups;
use crate::Failure;
use crate::key::KeyGroup;
use crate::operator::aggregate::Slot;
use crate::rows::{BATCH_BYTES, Watermark};
use crate::state::{Changes, Shelf, damaged};

pub(super) struct Shelved {
    pub shelf: Shelf,
    /// The windows that have groups only on the shelf.
    away: BTreeMap<WindowEnd, Away>,
    saved: Vec<u8>,
}

#[derive(Default)]
struct Away {
    groups: usize,
    /// None of them comes before this key group and key.
    from: (u16, Vec<u8>),
}

impl Shelved {
    pub fn new(shelf: Shelf) -> Self {
        Self { shelf, away: BTreeMap::new(), saved: Vec::new() }
    }

    pub fn earliest_away(&self) -> Option<WindowEnd> {
        self.away.keys().next().copied()
    }

    /// Loads the restored state, which only the first call finds.
    pub fn load(&mut self, groups: &mut Groups, changes: &mut Changes) -> Result<(), Failure> {
        self.shelf.take_restored().for_each(|name, saved| {
            let (end, key) = name.split_first_chunk().ok_or_else(misfit)?;
            restore(groups, WindowEnd(i64::from_be_bytes(*end)), key, saved)?;
            self.make_room(groups, changes)
        })?;
        self.shelf.finish_loading();
        Ok(())
    }

    /// Brings a group back, if it is away.
    pub fn recall(&mut self, groups: &mut Groups, window: WindowEnd, key: &[u8]) -> Result<(), Failure> {
        let name = [&window.0.to_be_bytes()[..], key];
        if !self.away.contains_key(&window) || !self.shelf.may_be_away(name) || groups.contains(window, key) {
            return Ok(());
        }
        let (reader, group, mut found) = (self.shelf.reader(), self.shelf.group_of(key), 0);
        reader.scan(group, &reader.between(group, name, name), &mut |_, saved| {
            found += 1;
            restore(groups, window, key, saved).map(|()| false)
        })?;
        self.note_return(window, found);
        Ok(())
    }

    /// Brings back up to `limit` groups of the earliest window, if that is due and has none left in memory.
    pub fn recall_due(&mut self, groups: &mut Groups, watermark: Watermark, limit: usize) -> Result<(), Failure> {
        let Some((&window, away)) = self.away.iter_mut().next() else { return Ok(()) };
        if !window.is_due(watermark) || groups.earliest_window().is_some_and(|earliest| earliest <= window) {
            return Ok(());
        }
        let (reader, end, owned) = (self.shelf.reader(), window.0.to_be_bytes(), self.shelf.groups());
        let (limit, mut found, mut bytes) = (limit.min(away.groups), 0, 0);
        for group in away.from.0.max(owned.start)..owned.end {
            let mut range = reader.prefixed(KeyGroup(group), &[&end]);
            if group == away.from.0 {
                range.start.extend_from_slice(&away.from.1);
            }
            reader.scan(KeyGroup(group), &range, &mut |name, saved| {
                let key = &name[end.len()..];
                restore(groups, window, key, saved)?;
                away.from.0 = group;
                key.clone_into(&mut away.from.1);
                (found, bytes) = (found + 1, bytes + name.len() + saved.len());
                Ok(found < limit && bytes < BATCH_BYTES)
            })?;
            if found == limit || bytes >= BATCH_BYTES {
                break;
            }
        }
        if found == 0 {
            return Err(reader.lost());
        }
        self.note_return(window, found);
        Ok(())
    }

    /// Puts groups away if the task is over its budget.
    pub fn make_room(&mut self, groups: &mut Groups, changes: &mut Changes) -> Result<(), Failure> {
        let Some(room) = self.shelf.room(groups.size(), 0)? else { return Ok(()) };
        for slot in groups.evict(room) {
            self.save(groups, slot, changes)?;
            let group = groups.get(slot);
            self.shelf.note_departure([&group.window.0.to_be_bytes(), &group.key]);
            let away = self.away.entry(group.window).or_default();
            *away = Away { groups: away.groups + 1, ..Away::default() };
            groups.clear(slot);
        }
        Ok(())
    }

    /// Saves a group if it has fresh rows, and returns how long its saved form then is.
    pub fn save(&mut self, groups: &mut Groups, slot: Slot, changes: &mut Changes) -> Result<Option<usize>, Failure> {
        if std::mem::take(&mut groups.get(slot).fresh_rows) == 0 {
            return Ok(None);
        }
        self.saved.clear();
        groups.save(slot, &mut self.saved);
        let group = groups.get(slot);
        group.saved = true;
        let name = [&group.window.0.to_be_bytes()[..], &group.key];
        self.shelf.put(changes, self.shelf.group_of(&group.key), name, Some(&self.saved))?;
        Ok(Some(self.saved.len()))
    }

    pub fn delete(&mut self, window: WindowEnd, key: &[u8], changes: &mut Changes) -> Result<(), Failure> {
        self.shelf.put(changes, self.shelf.group_of(key), [&window.0.to_be_bytes(), key], None)
    }

    fn note_return(&mut self, window: WindowEnd, groups: usize) {
        (0..groups).for_each(|_| self.shelf.note_return());
        let away = self.away.get_mut(&window).expect("groups come back only from a window that has some away");
        away.groups -= groups;
        if away.groups == 0 {
            self.away.remove(&window);
        }
    }
}

fn restore(groups: &mut Groups, window: WindowEnd, key: &[u8], saved: &[u8]) -> Result<(), Failure> {
    let slot = groups.merge(window, key, 0, saved).ok_or_else(misfit)?;
    groups.get(slot).saved = true;
    groups.measure(slot, saved.len());
    Ok(())
}

fn misfit() -> Failure {
    damaged("a window's state does not fit its aggregate")
}
