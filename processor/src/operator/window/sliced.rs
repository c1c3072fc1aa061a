//! Aggregates over windows that are runs of slices: hopping, cumulating, in a time zone, in processing time, or
//! with allowed lateness.
//!
//! A key has an entry for each slice with rows, and one for the next window to fire. A window's result is the
//! merge of its slices. A slice is dropped, and a row in it is late, once its last window can fire no more.

use skidway_plan::{RowType, Time, WindowAggregateSpec};

use super::grid::Grid;
use super::partial::{PartialRow, key_type};
use super::write_window;
use super::zone::Zone;
use crate::Failure;
use crate::operator::aggregate::Mergeable;
use crate::operator::keyed::order::{take_number, time_of, timed};
use crate::operator::keyed::{Bucket, Context, Input, Logic, Traits};
use crate::rows::Watermark;

const SLICE: u8 = 0;
const NEXT_WINDOW: [u8; 1] = [1];

pub(in crate::operator) struct SlicedAggregate {
    grid: Grid,
    zone: Zone,
    time: Time,
    takes_partials: bool,
    key_type: RowType,
    lateness_ms: i64,
    aggregates: Mergeable,
    /// A clock, and the least ends of windows that at that clock still take rows, and have not fired.
    frontier: Option<(Watermark, i64, i64)>,
    buffer: Vec<u8>,
}

impl SlicedAggregate {
    pub fn new(spec: &WindowAggregateSpec, input: &RowType, takes_partials: bool) -> Self {
        Self {
            grid: Grid::new(spec.window),
            zone: Zone::new(&spec.zone, spec.time, input),
            time: spec.time,
            takes_partials,
            key_type: key_type(spec, input),
            lateness_ms: spec.allowed_lateness_ms,
            aggregates: Mergeable::new(&spec.aggregates, input),
            frontier: None,
            buffer: Vec::new(),
        }
    }

    fn frontier(&mut self, clock: Watermark) -> (i64, i64) {
        let (_, live, open) = self.frontier.filter(|(at, ..)| *at == clock).unwrap_or_else(|| {
            let grace =
                if clock == Watermark::END { clock } else { Watermark(clock.0.saturating_sub(self.lateness_ms)) };
            (clock, self.zone.first_open_end(grace), self.zone.first_open_end(clock))
        });
        self.frontier = Some((clock, live, open));
        (live, open)
    }

    /// The window's encoded results, unless it has no row. Its merged state is left in the aggregates.
    fn results(&mut self, window: i64, bucket: &Bucket) -> Result<Option<Vec<u8>>, Failure> {
        let (first, last) = (timed(SLICE, self.grid.start(window) + 1), timed(SLICE, window));
        let mut slices = bucket.from(&first).take_while(|slice| *slice.name() <= last[..]).peekable();
        if slices.peek().is_none() {
            return Ok(None);
        }
        self.aggregates.reset();
        slices.try_for_each(|slice| self.aggregates.merge(slice.value()))?;
        let mut results = Vec::new();
        self.aggregates.results(&mut results);
        Ok(Some(results))
    }

    fn emit(
        &self,
        window: i64,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let (key, labels) = (cx.key, self.zone.labels(self.grid.start(window), window));
        cx.emit_change(old, new, |row, results| write_window(row, key, labels, results))
    }

    fn store(&mut self, slice: i64, bucket: &mut Bucket) {
        self.buffer.clear();
        self.aggregates.save(&mut self.buffer);
        bucket.put(&timed(SLICE, slice), &self.buffer);
    }

    /// Adds rows that are all in `slice`, and fires again the windows of it that have fired.
    fn add(
        &mut self,
        slice: i64,
        input: &Input<'_>,
        rows: &[(i64, usize)],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let ((live, open), last_window) = (self.frontier(cx.clock), self.grid.last_window(slice));
        if last_window < slice {
            return Ok(());
        }
        if last_window < live {
            for &(_, row) in rows {
                match self.takes_partials {
                    true => PartialRow::at(input, row).drop_late(&self.key_type, cx.out.effects),
                    false => cx.drop_late(input, row),
                }
            }
            return Ok(());
        }
        let fired = self.grid.windows(slice, live).take_while(|window| *window < open);
        let before =
            fired.map(|window| Ok((window, self.results(window, bucket)?))).collect::<Result<Vec<_>, Failure>>()?;

        self.aggregates.reset();
        bucket.get(&timed(SLICE, slice)).map_or(Ok(()), |saved| self.aggregates.merge(saved))?;
        for &(_, row) in rows {
            match self.takes_partials {
                true => self.aggregates.merge(PartialRow::at(input, row).saved)?,
                false => self.aggregates.add(input, row),
            }
        }
        self.store(slice, bucket);

        if let Some(window) = self.grid.windows(slice, open).next()
            && next_window(bucket).is_none_or(|next| window < next)
        {
            bucket.put(&NEXT_WINDOW, &window.to_le_bytes());
        }
        for (window, old) in before {
            let new = self.results(window, bucket)?;
            if old != new {
                self.emit(window, old.as_deref(), new.as_deref(), cx)?;
            }
        }
        Ok(())
    }

    fn fire_window(&mut self, window: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        let results = self.results(window, bucket)?;
        self.emit(window, None, results.as_deref(), cx)?;
        if self.grid.cumulates() && self.lateness_ms == 0 && results.is_some() {
            // Every later window that has one of these slices has them all, so they become one.
            let (first, last) = (timed(SLICE, self.grid.start(window) + 1), timed(SLICE, window));
            while bucket.pop_if(&first, |slice| *slice.name() < last[..]).is_some() {}
            self.store(window, bucket);
        }

        let following = self.grid.first_window(window + 1);
        let slice = bucket.from(&timed(SLICE, self.grid.start(following) + 1)).next().filter(|e| e.name()[0] == SLICE);
        match slice.map(|slice| self.grid.first_window(time_of(slice.name()).max(following))) {
            Some(next) => bucket.put(&NEXT_WINDOW, &next.to_le_bytes()),
            None => drop(bucket.remove(&NEXT_WINDOW)),
        }
        Ok(())
    }

    fn expiry(&self, slice_name: &[u8]) -> i64 {
        self.zone.trigger(self.grid.last_window(time_of(slice_name))).saturating_add(self.lateness_ms)
    }
}

fn next_window(bucket: &Bucket) -> Option<i64> {
    take_number(&mut bucket.get(&NEXT_WINDOW)?).ok()
}

impl Logic for SlicedAggregate {
    fn traits(&self) -> Traits {
        Traits { processing_time: self.time == Time::Processing, ..Traits::default() }
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let mut slice_of = |row| match self.takes_partials {
            true => Ok::<_, Failure>(PartialRow::at(input, row).slice),
            false => Ok(self.grid.slice_of(self.zone.local(input.time(self.time, row)?)?)),
        };
        let mut rows = rows.iter().map(|&row| Ok((slice_of(row)?, row))).collect::<Result<Vec<_>, Failure>>()?;
        rows.sort_unstable();
        rows.chunk_by(|a, b| a.0 == b.0).try_for_each(|rows| self.add(rows[0].0, input, rows, bucket, cx))
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        let expiry = bucket.first(&[SLICE]).map(|slice| self.expiry(slice.name()));
        next_window(bucket).map(|window| self.zone.trigger(window)).into_iter().chain(expiry).min()
    }

    fn fire(&mut self, due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        while let Some(window) = next_window(bucket).filter(|window| self.zone.trigger(*window) <= due) {
            self.fire_window(window, bucket, cx)?;
        }
        while bucket.pop_if(&[SLICE], |slice| slice.name()[0] == SLICE && self.expiry(slice.name()) <= due).is_some() {}
        Ok(())
    }
}
