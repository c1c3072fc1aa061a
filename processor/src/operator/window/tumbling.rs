//! Aggregates over tumbling event-time windows, a column at a time.
//!
//! Its changelog entries are one per open group (the window's end, big-endian, then the key) and its
//! watermark, which is also its only timer. An epoch may fire a limited number of groups: the rest
//! stay in the state, due, and hold the output watermark back until later epochs have emitted them.

use arrow::datatypes::SchemaRef;
use skidway_plan::{OperatorId, RowType, WindowAggregateSpec};

use super::groups::Groups;
use super::partial::PartialRow;
use super::shelved::Shelved;
use super::{WindowEnd, partial};
use crate::column::{ColumnBuilder, Lane, Value};
use crate::facts::Timer;
use crate::operator::keyed::{Input, slices};
use crate::operator::{Need, Operator, Output, TaskContext};
use crate::rows::{BATCH_BYTES, BATCH_ROWS, Rows, Watermark};
use crate::state::{Changes, Restored, damaged};
use crate::{Failure, key};

pub(in crate::operator) struct TumblingAggregate {
    id: OperatorId,
    takes_partials: bool,
    groups: Groups,
    shelved: Shelved,
    schema: SchemaRef,
    key_type: RowType,
    columns: Vec<ColumnBuilder>,
    watermark: Watermark,
    forwarded: Watermark,
    /// What the changelog has, in the one task that keeps it there. At a barrier all tasks have the same.
    saved_watermark: Option<Watermark>,
    firings_per_epoch: usize,
    firings_left: usize,
}

impl TumblingAggregate {
    pub fn new(
        id: OperatorId,
        spec: &WindowAggregateSpec,
        (input, output): (&RowType, &RowType),
        takes_partials: bool,
        task: TaskContext<'_>,
        restored: &mut Restored,
    ) -> Result<Self, Failure> {
        let watermark = restored.watermark(id);
        Ok(Self {
            id,
            takes_partials,
            groups: Groups::new(spec, input),
            shelved: Shelved::new(restored.shelf(id, task)),
            schema: output.to_arrow(),
            key_type: partial::key_type(spec, input),
            columns: output.columns.iter().map(|column| ColumnBuilder::new(&column.sql_type)).collect(),
            watermark,
            forwarded: Watermark::START,
            saved_watermark: (task.index == 0).then_some(watermark),
            firings_per_epoch: task.limits.firings_per_epoch,
            firings_left: 0,
        })
    }

    fn earliest_window(&self) -> Option<WindowEnd> {
        self.groups.earliest_window().into_iter().chain(self.shelved.earliest_away()).min()
    }

    fn next_due(&self) -> Option<WindowEnd> {
        self.earliest_window().filter(|window| window.is_due(self.watermark))
    }

    /// Brings back the groups that `rows` are for.
    fn recall(&mut self, rows: &Rows) -> Result<(), Failure> {
        if !self.takes_partials {
            return self.groups.for_each_row(rows, |groups, window, key, _| {
                if window.is_due(self.watermark) { Ok(()) } else { self.shelved.recall(groups, window, key) }
            });
        }
        let input = Input::new(0, rows, 0);
        let groups = (0..rows.len()).map(|row| PartialRow::at(&input, row)).map(|row| (WindowEnd(row.slice), row.key));
        let mut open = groups.filter(|(window, _)| !window.is_due(self.watermark));
        open.try_for_each(|(window, key)| self.shelved.recall(&mut self.groups, window, key))
    }

    fn add(&mut self, rows: &Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        if self.shelved.earliest_away().is_some() {
            self.recall(rows)?;
        }
        let before = self.groups.len();
        if self.takes_partials {
            partial::merge_into(&mut self.groups, rows, self.watermark, &self.key_type, out.effects);
        } else {
            self.groups.add_rows(rows, self.watermark)?.into_iter().for_each(|row| out.effects.drop_late(rows, row));
        }
        // Firing must keep up with the opening of groups, or the state would grow without bound.
        self.firings_left += self.groups.len() - before;
        self.shelved.make_room(&mut self.groups, &mut out.effects.changes)
    }

    fn fire(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        while self.firings_left > 0 && self.next_due().is_some() {
            let rows = self.fire_batch(&mut out.effects.changes)?;
            out.effects.raise(Need::Progress);
            out.rows(rows)?;
        }
        let mut complete = self.watermark;
        if let Some(window) = self.next_due() {
            out.effects.raise(Need::Barrier);
            // Its rows will have the time `end - 1`, which the watermark must stay below.
            complete = Watermark(window.0.saturating_sub(2));
        }
        if self.forwarded < complete {
            self.forwarded = complete;
            out.watermark(complete)?;
        }
        Ok(())
    }

    fn fire_batch(&mut self, changes: &mut Changes) -> Result<Rows, Failure> {
        self.shelved.recall_due(&mut self.groups, self.watermark, BATCH_ROWS.min(self.firings_left))?;
        let until = self.shelved.earliest_away().map_or(self.watermark, |end| self.watermark.min(Watermark(end.0 - 1)));
        let (keys, rest) = self.columns.split_at_mut(self.key_type.columns.len());
        let (labels, results) = rest.split_at_mut(3);
        let (mut len, mut bytes) = (0, 0);
        while len < BATCH_ROWS.min(self.firings_left)
            && bytes < BATCH_BYTES
            && let Some(slot) = self.groups.pop_due(until)
        {
            self.groups.finish(slot, results);
            let group = self.groups.get(slot);
            group.fresh_rows = 0;
            if group.saved {
                self.shelved.delete(group.window, &group.key, changes)?;
            }
            let (window, mut key) = (group.window, group.key.as_slice());
            (len, bytes) = (len + 1, bytes + key.len());
            for column in keys.iter_mut() {
                let value = key::decode(Lane::of(column.sql_type()), &mut key);
                column.push(value.ok_or_else(|| damaged("a window's key does not fit its aggregate"))?);
            }
            for (label, value) in
                labels.iter_mut().zip(self.groups.zone.labels(self.groups.grid.start(window.0), window.0))
            {
                label.push(Value::Int(value));
            }
            bytes += self.groups.clear(slot);
        }
        self.firings_left -= len;
        Rows::inserts(&self.schema, self.columns.iter_mut().map(ColumnBuilder::finish).collect::<Result<_, _>>()?, len)
    }
}

impl Operator for TumblingAggregate {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        slices(&rows, self.shelved.shelf.is_in_use()).try_for_each(|rows| self.add(&rows, out))?;
        out.effects.raise(self.shelved.shelf.need(self.groups.fresh_size()));
        Ok(())
    }

    fn advance(&mut self, watermark: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        self.watermark = self.watermark.max(watermark);
        self.fire(out)
    }

    fn state_bytes(&self) -> usize {
        self.groups.size()
    }

    fn timer(&self) -> Option<Timer> {
        let due = self.earliest_window()?.0 - 1;
        Some(Timer { operator: self.id, due, by_wall_clock: false, watermark: self.watermark.known() })
    }

    fn open_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.shelved.load(&mut self.groups, &mut out.effects.changes)?;
        self.firings_left = self.firings_per_epoch;
        self.fire(out)
    }

    fn close_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        let changes = &mut out.effects.changes;
        for slot in self.groups.take_fresh() {
            if let Some(saved_len) = self.shelved.save(&mut self.groups, slot, changes)? {
                self.groups.measure(slot, saved_len);
            }
        }
        self.shelved.make_room(&mut self.groups, changes)?;
        self.shelved.shelf.close_epoch(changes, self.groups.size())?;
        if let Some(saved) = self.saved_watermark.as_mut().filter(|saved| **saved < self.watermark) {
            *saved = self.watermark;
            out.effects.changes.put_watermark(self.id, self.watermark)?;
        }
        if self.next_due().is_some() {
            out.effects.carry_over();
        }
        Ok(())
    }
}
