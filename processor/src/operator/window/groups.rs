//! The open groups of a columnar aggregate: one slot for each slice and key, with its accumulators.
//!
//! A freed slot is used again, so memory follows the most groups that were ever open at once.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use skidway_plan::{RowType, Time, WindowAggregateSpec};
use smallvec::SmallVec;

use super::WindowEnd;
use super::grid::Grid;
use super::zone::Zone;
use crate::column::{ColumnBuilder, ColumnView, Value};
use crate::index::{AHEAD, Index, Tag, prefetch};
use crate::operator::aggregate::{Accumulator, Slot, accumulator};
use crate::operator::keyed::null_time;
use crate::rows::{Rows, Watermark};
use crate::strings::Strings;
use crate::{Failure, key};

/// A group, and its places in the table and in two lists.
const GROUP_OVERHEAD_BYTES: usize = size_of::<Group>() + Index::<Slot>::ENTRY_BYTES + 24;
const ACCUMULATOR_BYTES: usize = 48;
/// The most that a freed slot may go on holding.
const MAX_IDLE_BYTES: usize = 1024;

pub(super) struct Group {
    pub window: WindowEnd,
    /// The key columns, encoded.
    pub key: SmallVec<[u8; 24]>,
    /// Of the window and the key.
    tag: Tag,
    /// The rows added since the group last changed in the changelog or was passed on.
    pub fresh_rows: u64,
    /// Whether the changelog has an entry for it.
    pub saved: bool,
    /// Whether it has had rows since [`Groups::evict`] last passed it.
    is_recent: bool,
    /// About how much memory it takes, as of when it was last saved.
    size: usize,
}

pub(super) struct Groups {
    pub grid: Grid,
    pub zone: Zone,
    time_column: usize,
    spec: WindowAggregateSpec,
    table: Index<Slot>,
    hasher: RandomState,
    groups: Vec<Group>,
    free: Vec<Slot>,
    by_window: BTreeMap<WindowEnd, Vec<Slot>>,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// Slots whose `fresh_rows` left zero since the last [`Self::take_fresh`]. Some may have been freed since.
    fresh: Vec<Slot>,
    /// The sum of the open groups' sizes.
    size: usize,
    /// The sum of the sizes of the groups in `fresh`.
    fresh_size: usize,
    /// A guess at the saved form of the groups that are being opened, which stands until they are saved.
    expected_len: usize,
}

impl Groups {
    pub fn new(spec: &WindowAggregateSpec, input: &RowType) -> Self {
        let Time::Event(time_column) = spec.time else { unreachable!("only event time gives a row its slice") };
        let calls = spec.aggregates.iter();
        Self {
            grid: Grid::new(spec.window),
            zone: Zone::new(&spec.zone, spec.time, input),
            time_column,
            spec: spec.clone(),
            table: Index::default(),
            hasher: RandomState::default(),
            groups: Vec::new(),
            free: Vec::new(),
            by_window: BTreeMap::new(),
            accumulators: calls.map(|call| accumulator(call, input)).collect(),
            fresh: Vec::new(),
            size: 0,
            fresh_size: 0,
            expected_len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn get(&mut self, slot: Slot) -> &mut Group {
        &mut self.groups[slot.index()]
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn fresh_size(&self) -> usize {
        self.fresh_size
    }

    pub fn contains(&self, window: WindowEnd, key: &[u8]) -> bool {
        self.find(window, key, self.tag(window, key)).is_some()
    }

    /// Gives `visit` the window and the key of each row in turn, and their tag.
    #[inline]
    pub fn for_each_row(
        &mut self,
        rows: &Rows,
        mut visit: impl FnMut(&mut Self, WindowEnd, &[u8], Tag) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let view = |column: usize| ColumnView::new(rows.batch.column(column));
        let (times, columns) = (view(self.time_column), self.spec.keys.iter().copied().map(view).collect::<Vec<_>>());
        let (mut keys, mut windows) = (Strings::default(), Vec::with_capacity(rows.len()));
        for row in 0..rows.len() {
            let Value::Int(time) = times.get(row) else { return Err(null_time(rows, self.time_column)) };
            windows.push(WindowEnd(self.grid.slice_of(self.zone.local(time)?)));
            columns.iter().for_each(|column| key::encode(column.get(row), &mut keys.bytes));
            keys.end();
        }
        let tags: Vec<_> = keys.iter().zip(&windows).map(|(key, window)| self.tag(*window, key)).collect();
        for (row, (key, window)) in keys.iter().zip(windows).enumerate() {
            self.look_ahead(&tags[row..]);
            visit(self, window, key, tags[row])?;
        }
        Ok(())
    }

    #[inline]
    pub fn tag(&self, window: WindowEnd, key: &[u8]) -> Tag {
        // The hasher takes a longer way for more than two words.
        let (first, rest) = key.split_at(key.len().min(16));
        let mut hasher = self.hasher.build_hasher();
        hasher.write(first);
        hasher.write(rest);
        hasher.write_i64(window.0);
        Tag::new(hasher.finish())
    }

    /// Called before the first of these groups is looked up.
    #[inline]
    pub fn look_ahead(&self, coming: &[Tag]) {
        self.table.look_ahead(coming, |slot| prefetch(&self.groups[slot.index()]));
    }

    /// Adds input rows, but for those whose window is due at `watermark`, whose positions it returns.
    pub fn add_rows(&mut self, rows: &Rows, watermark: Watermark) -> Result<Vec<usize>, Failure> {
        if rows.has_retractions() {
            return Err(Failure::Fatal("a window aggregate takes only inserts, and its input retracted a row".into()));
        }
        let arguments = self.spec.aggregates.iter().filter_map(|call| call.argument);
        let argument_bytes = arguments.map(|column| rows.batch.column(column).to_data().get_slice_memory_size());
        self.expected_len = argument_bytes.flatten().sum::<usize>() / rows.len().max(1);
        let (mut slots, mut late) = (Vec::with_capacity(rows.len()), Vec::new());
        self.for_each_row(rows, |groups, window, key, tag| {
            if window.is_due(watermark) {
                late.push(slots.len());
            }
            slots.push((!window.is_due(watermark)).then(|| groups.slot(window, key, tag, 1)));
            Ok(())
        })?;

        let view = |column: usize| ColumnView::new(rows.batch.column(column));
        for (call, accumulator) in self.spec.aggregates.iter().zip(&mut self.accumulators) {
            let passing = call.filter.map(view).map(|filter| {
                let slots = slots.iter().enumerate();
                slots.map(|(row, slot)| slot.filter(|_| filter.get(row) == Value::Int(1))).collect::<Vec<_>>()
            });
            accumulator.update(passing.as_ref().unwrap_or(&slots), call.argument.map(view).as_ref());
        }
        Ok(late)
    }

    /// Adds what [`Self::save`] wrote for a group, which stands for `rows` fresh rows. `None` if it is damaged.
    pub fn merge(&mut self, window: WindowEnd, key: &[u8], rows: u64, mut saved: &[u8]) -> Option<Slot> {
        self.expected_len = saved.len();
        let slot = self.slot(window, key, self.tag(window, key), rows);
        self.accumulators.iter_mut().try_for_each(|accumulator| accumulator.merge(slot, &mut saved))?;
        saved.is_empty().then_some(slot)
    }

    pub fn save(&self, slot: Slot, out: &mut Vec<u8>) {
        self.accumulators.iter().for_each(|accumulator| accumulator.save(slot, out));
    }

    /// Appends the group's results, one to each of `columns`.
    pub fn finish(&self, slot: Slot, columns: &mut [ColumnBuilder]) {
        self.accumulators.iter().zip(columns).for_each(|(accumulator, column)| column.push(accumulator.result(slot)));
    }

    pub fn take_fresh(&mut self) -> Vec<Slot> {
        self.fresh_size = 0;
        std::mem::take(&mut self.fresh)
    }

    pub fn earliest_window(&self) -> Option<WindowEnd> {
        self.by_window.keys().next().copied()
    }

    /// Frees a group of the earliest window, if that is due. The slot stays readable until a group is next added.
    pub fn pop_due(&mut self, watermark: Watermark) -> Option<Slot> {
        let mut earliest = self.by_window.first_entry().filter(|entry| entry.key().is_due(watermark))?;
        let slot = earliest.get_mut().pop().expect("a listed window has a group");
        if let Some([far, near]) = earliest.get().last_chunk::<AHEAD>().map(|slots| [slots[0], slots[AHEAD / 2]]) {
            prefetch(&self.groups[far.index()]);
            self.table.prefetch(self.groups[near.index()].tag);
        }
        if earliest.get().is_empty() {
            earliest.remove();
        }
        self.close(slot);
        Some(slot)
    }

    /// Counts an open group's size anew, from the length of its saved form. A set takes several times as much.
    pub fn measure(&mut self, slot: Slot, saved_len: usize) {
        let factor = if self.spec.aggregates.iter().any(|call| call.distinct) { 6 } else { 1 };
        let group = &mut self.groups[slot.index()];
        let size =
            GROUP_OVERHEAD_BYTES + ACCUMULATOR_BYTES * self.accumulators.len() + group.key.len() + factor * saved_len;
        self.size = self.size - std::mem::replace(&mut group.size, size) + size;
    }

    /// Frees groups until the rest take at most `room`, sparing at first those that had rows lately.
    /// Their slots stay readable until a group is next added.
    pub fn evict(&mut self, room: usize) -> Vec<Slot> {
        let (mut evicted, mut size) = (Vec::new(), self.size);
        while size > room {
            self.by_window.retain(|_, slots| {
                evicted.extend(slots.extract_if(.., |slot| {
                    let group = &mut self.groups[slot.index()];
                    let goes = size > room && !std::mem::take(&mut group.is_recent);
                    size -= if goes { group.size } else { 0 };
                    goes
                }));
                !slots.is_empty()
            });
        }
        evicted.iter().for_each(|slot| self.close(*slot));
        evicted
    }

    /// Lets go of what a freed slot holds, if that is much, and returns its size.
    pub fn clear(&mut self, slot: Slot) -> usize {
        let group = &mut self.groups[slot.index()];
        if group.size > MAX_IDLE_BYTES {
            group.key = SmallVec::new();
            self.accumulators.iter_mut().for_each(|accumulator| accumulator.reset(slot));
        }
        group.size
    }

    fn close(&mut self, slot: Slot) {
        let group = &self.groups[slot.index()];
        self.table.remove(group.tag, |other| other == slot).expect("a listed group is in the table");
        self.free.push(slot);
        self.size -= group.size;
    }

    #[inline]
    fn find(&self, window: WindowEnd, key: &[u8], tag: Tag) -> Option<Slot> {
        let same = |slot: Slot| self.groups[slot.index()].window == window && *self.groups[slot.index()].key == *key;
        self.table.find(tag, same)
    }

    #[inline]
    fn slot(&mut self, window: WindowEnd, key: &[u8], tag: Tag, rows: u64) -> Slot {
        let slot = self.find(window, key, tag).unwrap_or_else(|| self.open(window, key, tag));
        let group = &mut self.groups[slot.index()];
        if group.fresh_rows == 0 && rows > 0 {
            group.is_recent = true;
            self.fresh.push(slot);
            self.fresh_size += group.size;
        }
        group.fresh_rows += rows;
        slot
    }

    fn open(&mut self, window: WindowEnd, key: &[u8], tag: Tag) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            let key = SmallVec::new();
            self.groups.push(Group { window, key, tag, fresh_rows: 0, saved: false, is_recent: false, size: 0 });
            Slot(u32::try_from(self.groups.len() - 1).expect("a task has fewer than 2^32 open groups"))
        });
        let group = &mut self.groups[slot.index()];
        (group.window, group.tag, group.fresh_rows, group.saved, group.size) = (window, tag, 0, false, 0);
        group.key.clear();
        group.key.extend_from_slice(key);
        self.measure(slot, self.expected_len);
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.reset(slot));
        self.by_window.entry(window).or_default().push(slot);
        self.table.insert(tag, slot);
        slot
    }
}
