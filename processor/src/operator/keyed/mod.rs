//! What all keyed operators share: state by key, timers, time to live, and saving and restoring them.
//!
//! An operator's [`Logic`] sees one key's [`Bucket`] at a time. It sets no timers: it says from the bucket's
//! contents when the key is next due, so timers are saved, restored and moved with the state.
//!
//! An epoch fires and expires only so much. What remains holds the output watermark back, and a key is always brought up
//! to the clock before it sees a new row, so where an epoch ends never changes a result.

mod agenda;
mod bucket;
mod chunk;
mod context;
mod name;
pub(super) mod order;
mod store;

use std::borrow::Cow;

pub(super) use bucket::Bucket;
pub(super) use chunk::Entry;
pub(super) use context::{Context, Input, RowBuilder, null_time};
use skidway_plan::{OperatorId, RowKind, RowType};
pub(super) use store::{KeyId, Store};
use store::{Queue, Times};

use super::{Need, Operator, Output, TaskContext};
use crate::facts::Timer;
use crate::rows::{Rows, Watermark};
use crate::state::Restored;
use crate::strings::Strings;
use crate::{Failure, key};

/// Under a time to live, this entry holds the wall-clock time from which it counts. Logic uses lower names.
const WRITTEN: [u8; 1] = [0xff];

/// While state is on the shelf, so many rows may bring their keys back before room is made again.
const SLICE_ROWS: usize = 256;

pub(super) trait Logic: Send {
    fn traits(&self) -> Traits;

    /// Looks over a batch before [`Self::process`] gets its keys, in the same order. It may read only those keys.
    fn prepare(&mut self, _input: &Input<'_>, _keys: &[(KeyId, &[usize])], _store: &Store) -> Result<(), Failure> {
        Ok(())
    }

    /// Takes one key's `rows` of a batch, in their order.
    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure>;

    /// The time on the operator's clock at which the key next has something to do.
    fn next_due(&self, _bucket: &Bucket) -> Option<i64> {
        None
    }

    /// Does all that is due at `due`, which is what [`Self::next_due`] gave.
    fn fire(&mut self, _due: i64, _bucket: &mut Bucket, _cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        Ok(())
    }

    /// The wall-clock time of the key's next alarm, a second timer for an operator without a time to live.
    fn next_alarm(&self, _bucket: &Bucket) -> Option<i64> {
        None
    }

    /// Handles the alarm that [`Self::next_alarm`] gave.
    fn ring(&mut self, _bucket: &mut Bucket, _cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether a key's group is its first two bytes, big-endian, and not its hash.
    fn key_names_group(&self) -> bool {
        false
    }

    /// Drops what was last written at or before `cutoff_ms`, and says when the oldest of the rest was written.
    fn expire(&mut self, bucket: &mut Bucket, _cutoff_ms: i64) -> Result<Option<i64>, Failure> {
        bucket.clear();
        Ok(None)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    /// Whether the operator's clock is the wall clock, and not the watermark.
    pub processing_time: bool,
    /// Whether each input may retract rows.
    pub takes_retractions: [bool; 2],
    /// How far the event times that it emits may lie behind its clock.
    pub output_delay_ms: i64,
    pub expiry: Expiry,
}

/// How a time to live applies.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Expiry {
    /// Not at all: the clock frees the state.
    #[default]
    Never,
    /// From a key's last row.
    PerKey,
    /// To each entry, by [`Logic::expire`].
    PerEntry,
}

/// Where an input's rows have their key.
#[derive(Clone)]
pub(super) enum KeyColumns {
    Plain(Vec<usize>),
    Encoded(usize),
}

/// What the plan says of an operator, beside its logic.
pub(super) struct Wiring<'a> {
    pub id: OperatorId,
    /// One for each input.
    pub keys: Vec<KeyColumns>,
    pub output: &'a RowType,
    pub ttl_ms: Option<i64>,
}

pub(super) struct Keyed<L> {
    id: OperatorId,
    keys: Vec<KeyColumns>,
    ttl_ms: Option<i64>,
    logic: L,
    traits: Traits,
    store: Store,
    row: RowBuilder,
    clock: Watermark,
    /// What the changelog has, in the one task that keeps it there.
    saved_clock: Option<Watermark>,
    watermark: Watermark,
    forwarded: Watermark,
    firings_per_epoch: usize,
    firings_left: usize,
}

impl<L: Logic> Keyed<L> {
    pub fn new(logic: L, wiring: Wiring<'_>, task: TaskContext<'_>, restored: &mut Restored) -> Result<Self, Failure> {
        let (Wiring { id, keys, output, ttl_ms }, traits) = (wiring, logic.traits());
        let clock = restored.watermark(id);
        let store = Store::new(restored.shelf(id, task), logic.key_names_group());
        Ok(Self {
            id,
            keys,
            ttl_ms: ttl_ms.filter(|ttl_ms| *ttl_ms > 0 && traits.expiry != Expiry::Never),
            logic,
            traits,
            store,
            row: RowBuilder::new(output),
            clock,
            saved_clock: (task.index == 0).then_some(clock),
            watermark: Watermark::START,
            forwarded: Watermark::START,
            firings_per_epoch: task.limits.firings_per_epoch,
            firings_left: 0,
        })
    }

    pub fn logic(&self) -> &L {
        &self.logic
    }

    pub fn logic_mut(&mut self) -> &mut L {
        &mut self.logic
    }

    /// Loads the restored state, unless it has. The first epoch opens with this.
    pub fn load(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.store.load(&mut out.effects.changes, &times(&self.logic, self.ttl_ms))
    }

    fn close(&mut self, id: KeyId) {
        self.store.close(id, &times(&self.logic, self.ttl_ms));
    }

    fn make_room(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.store.make_room(&mut out.effects.changes, &times(&self.logic, self.ttl_ms))?;
        out.effects.raise(self.store.need());
        Ok(())
    }

    /// The next key that is queued for no later than `until`.
    fn dequeue(&mut self, queue: Queue, until: i64, out: &mut Output<'_>) -> Result<Option<(i64, KeyId)>, Failure> {
        if self.store.is_spilling() {
            self.make_room(out)?;
        }
        self.store.dequeue(queue, until, &times(&self.logic, self.ttl_ms))
    }

    fn backlog(&self) -> Option<i64> {
        self.store.earliest(Queue::Timers).filter(|due| *due <= self.clock.0)
    }

    /// Fires one key's timers up to `until`.
    fn fire_key(&mut self, id: KeyId, until: i64, out: &mut Output<'_>) -> Result<(), Failure> {
        while let Some(due) = self.logic.next_due(self.store.bucket(id)).filter(|due| *due <= until) {
            let (key, bucket) = self.store.open(id);
            let mut cx = Context { key, clock: self.clock, row: &mut self.row, out, emitted: 0 };
            self.logic.fire(due, bucket, &mut cx)?;
            self.firings_left = self.firings_left.saturating_sub(cx.emitted.max(1));
            out.effects.raise(Need::Progress);
        }
        Ok(())
    }

    /// Brings what follows the wall clock up to date.
    fn read_wall_clock(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        let now_ms = out.effects.now_ms;
        if self.traits.processing_time {
            self.clock = self.clock.max(Watermark(now_ms - 1));
        }
        if self.ttl_ms.is_none() {
            return self.ring_alarms(out);
        }
        while self.store.need() < Need::Barrier
            && let Some((_, id)) = self.dequeue(Queue::Expiry, now_ms, out)?
        {
            self.expire_key(id, out)?;
            self.close(id);
        }
        Ok(())
    }

    /// Drops what has outlived the time to live of one key's state.
    fn expire_key(&mut self, id: KeyId, out: &mut Output<'_>) -> Result<(), Failure> {
        let (now_ms, Some(ttl_ms)) = (out.effects.now_ms, self.ttl_ms) else { return Ok(()) };
        let cutoff_ms = now_ms.saturating_sub(ttl_ms);
        if written(self.store.bucket(id)).is_some_and(|written| written <= cutoff_ms) {
            let (_, bucket) = self.store.open(id);
            bucket.remove(&WRITTEN);
            // Rows that wait for the watermark are not idle state.
            let waits = self.logic.next_due(bucket).is_some();
            if let Some(oldest) = if waits { Some(now_ms) } else { self.logic.expire(bucket, cutoff_ms)? } {
                // A busy key is not searched again for every millisecond's entries.
                bucket.put(&WRITTEN, &oldest.max(cutoff_ms + ttl_ms / 16 + 1).to_le_bytes());
            }
            out.effects.raise(Need::Progress);
        }
        Ok(())
    }

    fn ring_alarms(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        let now_ms = out.effects.now_ms;
        while self.firings_left > 0
            && let Some((_, id)) = self.dequeue(Queue::Expiry, now_ms, out)?
        {
            if self.logic.next_alarm(self.store.bucket(id)).is_some_and(|alarm_ms| alarm_ms <= now_ms) {
                let (key, bucket) = self.store.open(id);
                let mut cx = Context { key, clock: self.clock, row: &mut self.row, out, emitted: 0 };
                self.logic.ring(bucket, &mut cx)?;
                self.firings_left = self.firings_left.saturating_sub(cx.emitted.max(1));
                out.effects.raise(Need::Progress);
            }
            self.close(id);
        }
        if self.store.earliest(Queue::Expiry).is_some_and(|alarm_ms| alarm_ms <= now_ms) {
            out.effects.raise(Need::Barrier);
        }
        Ok(())
    }

    /// Fires what is due and the epoch has room for, and passes on the rows and the watermark.
    fn settle(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        while self.firings_left > 0
            && let Some((due, id)) = self.dequeue(Queue::Timers, self.clock.0, out)?
        {
            self.fire_key(id, due, out)?;
            self.close(id);
        }
        self.row.finish()?.map_or(Ok(()), |rows| out.rows(rows))?;

        let mut complete = self.watermark;
        if let Some(due) = self.backlog() {
            out.effects.raise(Need::Barrier);
            if !self.traits.processing_time {
                complete = complete.min(Watermark(due.saturating_sub(1)));
            }
        }
        if complete != Watermark::END {
            complete.0 = complete.0.saturating_sub(self.traits.output_delay_ms);
        }
        if self.forwarded < complete {
            self.forwarded = complete;
            out.watermark(complete)?;
        }
        Ok(())
    }

    /// Each row's key and position, sorted.
    fn sort_by_key(&mut self, input: &Input<'_>) -> Result<Vec<(KeyId, usize)>, Failure> {
        let mut keys = Strings::default();
        for row in 0..input.rows.len() {
            match &self.keys[input.side] {
                KeyColumns::Plain(columns) => {
                    columns.iter().for_each(|column| key::encode(input.value(*column, row), &mut keys.bytes));
                }
                KeyColumns::Encoded(column) => {
                    keys.bytes.extend_from_slice(input.value(*column, row).bytes().expect("an encoded key is bytes"));
                }
            }
            keys.end();
        }
        let ids = self.store.find_or_add_all(keys.iter(), &times(&self.logic, self.ttl_ms))?;
        let mut rows: Vec<_> = ids.into_iter().zip(0..).collect();
        rows.sort_unstable();
        Ok(rows)
    }

    fn take(&mut self, side: usize, rows: &Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        let input = Input::new(side, rows, self.clock.0.saturating_add(1));
        let sorted = self.sort_by_key(&input)?;
        let positions: Vec<_> = sorted.iter().map(|(_, row)| *row).collect();
        let mut rest = positions.as_slice();
        let runs = sorted.chunk_by(|a, b| a.0 == b.0);
        let keys: Vec<_> = runs.filter_map(|run| Some((run[0].0, rest.split_off(..run.len())?))).collect();

        if self.store.earliest(Queue::Expiry).is_some_and(|expiry_ms| expiry_ms <= out.effects.now_ms) {
            keys.iter().try_for_each(|(id, _)| self.expire_key(*id, out))?;
        }
        if self.backlog().is_some() {
            keys.iter().try_for_each(|(id, _)| self.fire_key(*id, self.clock.0, out))?;
        }
        self.logic.prepare(&input, &keys, &self.store)?;
        for (index, &(id, rows)) in keys.iter().enumerate() {
            self.store.look_ahead(index, keys[index..].iter().map(|(id, _)| *id));
            let (key, bucket) = self.store.open(id);
            let mut cx = Context { key, clock: self.clock, row: &mut self.row, out, emitted: 0 };
            self.logic.process(&input, rows, bucket, &mut cx)?;
            if self.ttl_ms.is_some() {
                if bucket.from(&[]).next().is_none_or(|first| first.name() == WRITTEN) {
                    bucket.clear();
                } else if self.traits.expiry == Expiry::PerKey || written(bucket).is_none() {
                    bucket.put(&WRITTEN, &out.effects.now_ms.to_le_bytes());
                }
            }
            self.close(id);
        }
        self.make_room(out)
    }
}

fn times(logic: &impl Logic, ttl_ms: Option<i64>) -> impl Times {
    move |bucket: &Bucket| {
        let expiry = ttl_ms.and_then(|ttl_ms| Some(written(bucket)?.saturating_add(ttl_ms)));
        [logic.next_due(bucket), expiry.or_else(|| logic.next_alarm(bucket))]
    }
}

/// The batch whole, or in small parts if state is spilling. The two rows of an update stay together.
pub(super) fn slices(rows: &Rows, is_spilling: bool) -> impl Iterator<Item = Cow<'_, Rows>> {
    let (mut start, most) = (0, if is_spilling { SLICE_ROWS } else { rows.len() });
    std::iter::from_fn(move || {
        let mut end = rows.len().min(start + most);
        if end < rows.len() && rows.kinds.as_ref().is_some_and(|kinds| kinds[end - 1] == RowKind::UpdateBefore) {
            end += 1;
        }
        match std::mem::replace(&mut start, end) {
            start if start == end => None,
            0 if end == rows.len() => Some(Cow::Borrowed(rows)),
            start => Some(Cow::Owned(rows.slice(start, end))),
        }
    })
}

fn written(bucket: &Bucket) -> Option<i64> {
    order::take_number(&mut bucket.get(&WRITTEN)?).ok()
}

impl<L: Logic> Operator for Keyed<L> {
    fn process(&mut self, side: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        if !self.traits.takes_retractions[side] && rows.has_retractions() {
            return Err(Failure::Fatal("an operator that takes only inserts was sent a retraction".into()));
        }
        self.read_wall_clock(out)?;
        slices(&rows, self.store.is_spilling()).try_for_each(|rows| self.take(side, &rows, out))?;
        // Firing must keep up with the input, or the state would grow without bound.
        self.firings_left += rows.len();
        self.settle(out)
    }

    fn advance(&mut self, watermark: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        self.watermark = watermark;
        if !self.traits.processing_time {
            self.clock = self.clock.max(watermark);
        }
        self.settle(out)
    }

    fn next_wake_ms(&self) -> Option<i64> {
        let timer = self.store.earliest(Queue::Timers).filter(|_| self.traits.processing_time && self.firings_left > 0);
        let has_room = if self.ttl_ms.is_some() { self.store.need() < Need::Barrier } else { self.firings_left > 0 };
        let expiry = self.store.earliest(Queue::Expiry).filter(|_| has_room);
        timer.map(|due| due.saturating_add(1)).into_iter().chain(expiry).min()
    }

    fn state_bytes(&self) -> usize {
        self.store.size()
    }

    fn timer(&self) -> Option<Timer> {
        let (due, by_wall_clock) = (self.store.earliest(Queue::Timers)?, self.traits.processing_time);
        Some(Timer { operator: self.id, due, by_wall_clock, watermark: self.clock.known() })
    }

    fn wake(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.read_wall_clock(out)?;
        self.settle(out)
    }

    fn open_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.load(out)?;
        self.firings_left = self.firings_per_epoch;
        self.settle(out)
    }

    fn close_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.make_room(out)?;
        self.store.save(&mut out.effects.changes)?;
        if let Some(saved) = self.saved_clock.as_mut().filter(|saved| **saved < self.clock) {
            *saved = self.clock;
            out.effects.changes.put_watermark(self.id, self.clock)?;
        }
        if self.backlog().is_some() {
            out.effects.carry_over();
        }
        Ok(())
    }
}
