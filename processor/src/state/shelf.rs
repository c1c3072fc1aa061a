//! Where one task of one operator saves its keyed state, and puts away what does not fit in memory.
//!
//! While the state fits, changes go straight to the changelog and the store is never read. Near the budget the
//! shelf starts to remember them as well, until the store has them. It learns that by writing a mark into the
//! changelog, which the store sees only once the mark's epoch has committed. From the first such mark on, the
//! store and the remembered changes together are all of the saved state, and the operator may drop any of it.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

use parking_lot::Mutex;
use skidway_plan::OperatorId;

use super::budget::Share;
use super::changelog::{KEYED_PREFIX_BYTES, keyed_key};
use super::filter::Filter;
use super::keeper::Lease;
use super::marks::Awaited;
use super::range::{KeyRange, Visit};
use super::snapshot::Snapshot;
use super::table::Table;
use super::timers::{Scratch, Timers};
use super::{Changelog, Changes};
use crate::Failure;
use crate::key::{KeyGroup, KeyGroups};
use crate::operator::Need;

/// A remembered change beside its key and value: two allocations, and its place in a half-full tree.
const CHANGE_OVERHEAD_BYTES: usize = 160;

pub(crate) struct Shelf {
    operator: OperatorId,
    key_groups: KeyGroups,
    groups: Range<u16>,
    /// What was restored, until the operator takes it.
    snapshot: Snapshot,
    /// `None` on a node without stores, where all state stays in memory.
    backing: Option<Backing>,
}

struct Backing {
    share: Share,
    scratch: Arc<Scratch>,
    reader: Arc<Reader>,
    is_remembering: bool,
    /// Whether the reader has all of the saved state.
    is_complete: bool,
    is_over_budget: bool,
    /// Remembered changes that the epoch's changelog records lack.
    unlogged: Vec<Arc<[u8]>>,
    unlogged_bytes: usize,
    /// The size of the remembered changes from before the last marks, and since.
    marked_bytes: usize,
    unmarked_bytes: usize,
    /// The last marks, for as long as the store has not seen them.
    awaited: Vec<Awaited>,
    /// How many keys are only on the shelf.
    away: usize,
    filter: Filter,
}

/// Reads what a task has saved.
pub(crate) struct Reader {
    operator: OperatorId,
    changelog: Changelog,
    leases: Vec<Lease>,
    saved: Mutex<Saved>,
}

struct Saved {
    tables: BTreeMap<i32, Arc<Table>>,
    changes: BTreeMap<Arc<[u8]>, Change>,
}

struct Change {
    value: Option<Box<[u8]>>,
    is_logged: bool,
    is_marked: bool,
}

impl Change {
    fn size(&self, key: &[u8]) -> usize {
        CHANGE_OVERHEAD_BYTES + key.len() + self.value.as_ref().map_or(0, |value| value.len())
    }
}

impl Shelf {
    pub(super) fn new(
        operator: OperatorId,
        changelog: &Changelog,
        groups: Range<u16>,
        snapshot: Snapshot,
        backing: Option<(Share, Arc<Scratch>, Vec<Lease>)>,
    ) -> Self {
        let backing = backing.map(|(share, scratch, leases)| {
            let tables = snapshot.tables();
            Backing {
                share,
                scratch,
                is_remembering: false,
                is_complete: tables.len() == leases.len(),
                is_over_budget: false,
                unlogged: Vec::new(),
                unlogged_bytes: 0,
                marked_bytes: 0,
                unmarked_bytes: 0,
                awaited: Vec::new(),
                away: 0,
                filter: Filter::default(),
                reader: Arc::new(Reader {
                    operator,
                    changelog: changelog.clone(),
                    leases,
                    saved: Mutex::new(Saved { tables, changes: BTreeMap::new() }),
                }),
            }
        });
        Self { operator, key_groups: KeyGroups(changelog.key_groups), groups, snapshot, backing }
    }

    /// The task's key groups.
    pub fn groups(&self) -> Range<u16> {
        self.groups.clone()
    }

    pub fn group_of(&self, key: &[u8]) -> KeyGroup {
        self.key_groups.of(key)
    }

    /// Takes the restored entries, which only the first call has. [`Self::finish_loading`] must follow.
    pub fn take_restored(&mut self) -> RestoredEntries {
        let [start, end] =
            [self.groups.start, self.groups.end].map(|group| keyed_key(self.operator, KeyGroup(group), &[]));
        RestoredEntries { snapshot: std::mem::take(&mut self.snapshot), range: KeyRange { start, end } }
    }

    pub fn finish_loading(&mut self) {
        if let Some(backing) = &mut self.backing {
            backing.share.finish_loading();
        }
    }

    /// Whether state may be away. Reading it back costs memory, so the operator should make room often.
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.backing.as_ref().is_some_and(|backing| backing.is_remembering)
    }

    /// An epoch's changes, of which the operator has made `changed_bytes`, are copied when it ends and cannot leave
    /// memory until it commits. So it should end when they are many. And no state can leave before the store has
    /// seen a mark, which takes epochs too.
    pub fn need(&self, changed_bytes: usize) -> Need {
        let is_full = self.backing.as_ref().is_some_and(|backing| {
            let awaits_store = backing.is_remembering && backing.is_over_budget && !backing.is_complete;
            awaits_store || backing.unlogged_bytes.max(changed_bytes) > backing.share.even() / 8
        });
        if is_full { Need::Barrier } else { Need::Nothing }
    }

    /// Saves an entry, whose name is in two parts. It is in the changelog of the epoch that [`Self::close_epoch`] ends.
    #[inline]
    pub fn put(
        &mut self,
        changes: &mut Changes,
        group: KeyGroup,
        name: [&[u8]; 2],
        value: Option<&[u8]>,
    ) -> Result<(), Failure> {
        if let Some(backing) = &mut self.backing {
            if backing.is_remembering {
                backing.remember(keyed_key(self.operator, group, &name).into(), value);
                return Ok(());
            }
            backing.is_complete = false;
        }
        changes.put_keyed(self.operator, group, name, value)
    }

    /// Takes how many bytes the operator holds that it could put away, and how many that it could not.
    /// If it must make room, returns how many of the former it may keep.
    pub fn room(&mut self, movable: usize, fixed: usize) -> Result<Option<usize>, Failure> {
        let Some(backing) = &mut self.backing else { return Ok(None) };
        backing.collect_marks(false)?;
        let fixed = fixed + backing.marked_bytes + backing.unmarked_bytes + backing.filter.size();
        let allowed = backing.share.report(movable + fixed);
        // It takes two epochs before anything can be dropped, unless nothing has changed since the restore.
        backing.is_remembering |= movable > if backing.is_complete { allowed } else { allowed / 4 * 3 };
        let room = allowed.saturating_sub(fixed).max(allowed / 4);
        backing.is_over_budget = movable > room;
        let must_drop = backing.is_over_budget && backing.is_remembering && backing.is_complete;
        Ok(must_drop.then_some(room / 8 * 7))
    }

    /// A key whose entries are all saved has left memory. Only [`Self::room`] allows that.
    pub fn note_departure(&mut self, key: [&[u8]; 2]) {
        let backing = self.backing_mut();
        if backing.away == 0 && backing.filter.size() == 0 {
            backing.filter = Filter::new(backing.share.even() / 16);
        }
        backing.away += 1;
        backing.filter.insert(key);
    }

    pub fn note_return(&mut self) {
        self.backing_mut().away -= 1;
    }

    #[inline]
    pub fn may_be_away(&self, key: [&[u8]; 2]) -> bool {
        self.backing.as_ref().is_some_and(|backing| backing.away > 0 && backing.filter.may_hold(key))
    }

    /// Only for state that has been put away.
    pub fn reader(&self) -> &Arc<Reader> {
        &self.backing.as_ref().expect("state is away only where there is a store").reader
    }

    /// An empty queue for the timers of keys that are away.
    pub fn timers(&mut self) -> Timers {
        let backing = self.backing_mut();
        Timers::new(&backing.scratch, backing.share.even() / 32)
    }

    /// Follows the epoch's last [`Self::put`]. `held` is all that the operator has in memory.
    ///
    /// The epoch before has committed by now, so its marks can be waited for. That holds a job to its store's pace.
    pub fn close_epoch(&mut self, changes: &mut Changes, held: usize) -> Result<(), Failure> {
        let Some(backing) = self.backing.as_mut().filter(|backing| backing.is_remembering) else { return Ok(()) };
        backing.log(changes)?;
        let allowed =
            backing.share.report(held + backing.marked_bytes + backing.unmarked_bytes + backing.filter.size());
        if backing.away == 0 {
            backing.filter = Filter::default();
            if held < allowed / 2 && Arc::strong_count(&backing.reader) == 1 {
                backing.stop_remembering();
                return Ok(());
            }
        }
        let is_full = backing.unmarked_bytes > allowed / 8;
        backing.collect_marks(is_full || backing.is_over_budget && !backing.is_complete)?;
        if backing.awaited.is_empty() && (is_full || !backing.is_complete) {
            backing.mark(changes)?;
        }
        Ok(())
    }

    fn backing_mut(&mut self) -> &mut Backing {
        self.backing.as_mut().expect("state is away only where there is a store")
    }
}

impl Backing {
    fn remember(&mut self, key: Arc<[u8]>, value: Option<&[u8]>) {
        let change = Change { value: value.map(Box::from), is_logged: false, is_marked: false };
        let size = change.size(&key);
        self.unmarked_bytes += size;
        let old = self.reader.saved.lock().changes.insert(key.clone(), change);
        if let Some(old) = &old {
            *if old.is_marked { &mut self.marked_bytes } else { &mut self.unmarked_bytes } -= old.size(&key);
        }
        if old.is_none_or(|old| old.is_logged) {
            self.unlogged.push(key);
            self.unlogged_bytes += size;
        }
    }

    fn log(&mut self, changes: &mut Changes) -> Result<(), Failure> {
        let mut saved = self.reader.saved.lock();
        self.unlogged_bytes = 0;
        for key in std::mem::take(&mut self.unlogged) {
            let change = saved.changes.get_mut(&key).expect("a change is remembered until it is logged");
            change.is_logged = true;
            let (prefix, name) = key.split_at(KEYED_PREFIX_BYTES);
            let group = KeyGroup(u16::from_be_bytes(*prefix.last_chunk().expect("the prefix ends in the group")));
            changes.put_keyed(self.reader.operator, group, [name, &[]], change.value.as_deref())?;
        }
        Ok(())
    }

    fn mark(&mut self, changes: &mut Changes) -> Result<(), Failure> {
        self.reader.saved.lock().changes.values_mut().for_each(|change| change.is_marked = true);
        self.marked_bytes += std::mem::take(&mut self.unmarked_bytes);
        self.awaited = self.reader.leases.iter().map(Lease::await_mark).collect();
        self.awaited.iter().try_for_each(|mark| changes.put_mark(mark.partition, mark.token))
    }

    /// Forgets the marked changes once the store has seen all the marks.
    fn collect_marks(&mut self, waits: bool) -> Result<(), Failure> {
        while let Some(mark) = self.awaited.last() {
            let Some(table) = mark.table(waits)? else { break };
            let mut saved = self.reader.saved.lock();
            saved.tables.insert(mark.partition, table);
            self.awaited.pop();
            if self.awaited.is_empty() {
                saved.changes.retain(|_, change| !change.is_marked);
                (self.marked_bytes, self.is_complete) = (0, true);
            }
        }
        Ok(())
    }

    fn stop_remembering(&mut self) {
        *self.reader.saved.lock() = Saved { tables: BTreeMap::new(), changes: BTreeMap::new() };
        self.awaited.clear();
        (self.is_remembering, self.is_complete, self.marked_bytes, self.unmarked_bytes) = (false, false, 0, 0);
    }
}

impl Reader {
    /// The entries of `group` whose names begin with these parts.
    pub fn prefixed(&self, group: KeyGroup, name: &[&[u8]]) -> KeyRange {
        KeyRange::prefixed(keyed_key(self.operator, group, name))
    }

    /// The entries of `group` from one name up to and with another.
    pub fn between(&self, group: KeyGroup, first: [&[u8]; 2], [a, b]: [&[u8]; 2]) -> KeyRange {
        KeyRange { start: keyed_key(self.operator, group, &first), end: keyed_key(self.operator, group, &[a, b, &[0]]) }
    }

    /// Visits the names and values in a range of `group`, in order.
    pub fn scan(&self, group: KeyGroup, range: &KeyRange, visit: Visit<'_>) -> Result<(), Failure> {
        let saved = self.saved.lock();
        let bounds = (Bound::Included(&range.start[..]), Bound::Excluded(&range.end[..]));
        let (mut changes, mut goes_on) = (saved.changes.range::<[u8], _>(bounds).peekable(), true);
        // Visits what comes before the store's next entry, and then that unless a change replaces it.
        let mut merge = |key: &[u8], mut stored: Option<&[u8]>| {
            while goes_on && let Some((changed, change)) = changes.next_if(|(changed, _)| changed[..] <= *key) {
                stored = stored.filter(|_| changed[..] != *key);
                if let Some(value) = &change.value {
                    goes_on = visit(&changed[KEYED_PREFIX_BYTES..], value)?;
                }
            }
            if goes_on && let Some(value) = stored {
                goes_on = visit(&key[KEYED_PREFIX_BYTES..], value)?;
            }
            Ok(goes_on)
        };
        saved.tables[&self.changelog.partition_of(group)].scan(range, &mut |key, value| merge(key, Some(value)))?;
        merge(&range.end, None).map(drop)
    }

    /// The store lacks something that was put away, so it is rebuilt when the job restarts.
    pub fn lost(&self) -> Failure {
        let failures =
            self.saved.lock().tables.values().map(|table| table.fault("it has lost entries")).collect::<Vec<_>>();
        failures.into_iter().next().expect("a task has a partition")
    }
}

/// One task's entries as of the last commit.
pub(crate) struct RestoredEntries {
    snapshot: Snapshot,
    range: KeyRange,
}

impl RestoredEntries {
    /// Visits their names and values, in the order of their key groups and then of their names.
    pub fn for_each(self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Failure>) -> Result<(), Failure> {
        self.snapshot.scan(&self.range, &mut |key, value| visit(&key[KEYED_PREFIX_BYTES..], value).map(|()| true))
    }
}
