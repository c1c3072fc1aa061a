//! Aggregation before the shuffle, so that a group crosses it once per epoch instead of once per row.
//!
//! It keeps nothing over a barrier and so has no state to save. It judges no row late, but passes a
//! group on ahead of the watermark that would fire it, so the final aggregate judges as if it saw each row.

use arrow::datatypes::SchemaRef;
use skidway_plan::{Column, RowKind, RowType, SqlType, WindowAggregateSpec};

use super::WindowEnd;
use super::groups::Groups;
use crate::Failure;
use crate::column::{ColumnBuilder, Value};
use crate::facts::moment;
use crate::operator::keyed::{Input, RowBuilder};
use crate::operator::{Effects, Operator, Output};
use crate::rows::{BATCH_BYTES, BATCH_ROWS, Rows, Watermark};
use crate::skip::quote;

/// Where a partial row has its encoded key.
pub(in crate::operator) const PARTIAL_KEY_COLUMN: usize = 0;
const COLUMNS: [(&str, SqlType); 4] =
    [("key", SqlType::Bytes), ("window_end", SqlType::BigInt), ("rows", SqlType::BigInt), ("saved", SqlType::Bytes)];
/// Beyond this everything is passed on. It is outside the job's budget, as rows on their way are.
const MAX_BYTES: usize = 8 << 20;

pub(in crate::operator) struct PartialAggregate {
    groups: Groups,
    schema: SchemaRef,
    columns: [ColumnBuilder; 4],
    watermark: Watermark,
    /// Watermarks that fire no window wait for the barrier, which spares the receivers a wake-up for each.
    forwarded: Watermark,
    /// Otherwise any watermark may matter, and everything is passed on ahead of each.
    follows_slices: bool,
}

impl PartialAggregate {
    pub fn new(spec: &WindowAggregateSpec, input: &RowType) -> Self {
        let row_type: RowType = COLUMNS.into_iter().map(|(name, sql_type)| Column::new(name, sql_type)).collect();
        Self {
            groups: Groups::new(spec, input),
            schema: row_type.to_arrow(),
            columns: COLUMNS.map(|(_, sql_type)| ColumnBuilder::new(&sql_type)),
            watermark: Watermark::START,
            forwarded: Watermark::START,
            follows_slices: super::follows_slices(spec, input),
        }
    }

    /// Passes on the groups whose window is due at `until`.
    fn flush(&mut self, until: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        self.groups.take_fresh();
        let mut saved = Vec::new();
        loop {
            let (mut len, mut bytes) = (0, 0);
            while len < BATCH_ROWS
                && bytes < BATCH_BYTES
                && let Some(slot) = self.groups.pop_due(until)
            {
                saved.clear();
                self.groups.save(slot, &mut saved);
                let group = self.groups.get(slot);
                let rows = Value::Int(group.fresh_rows.cast_signed());
                let values = [Value::Bytes(&group.key), Value::Int(group.window.0), rows, Value::Bytes(&saved)];
                self.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
                (len, bytes) = (len + 1, bytes + group.key.len() + saved.len());
                self.groups.clear(slot);
            }
            if len == 0 {
                return Ok(());
            }
            let columns = self.columns.iter_mut().map(ColumnBuilder::finish).collect::<Result<_, _>>()?;
            out.rows(Rows::inserts(&self.schema, columns, len)?)?;
        }
    }

    fn forward(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        if self.forwarded < self.watermark {
            self.forwarded = self.watermark;
            out.watermark(self.watermark)?;
        }
        Ok(())
    }
}

impl Operator for PartialAggregate {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        self.groups.add_rows(&rows, Watermark::START)?;
        self.flush(if self.groups.size() > MAX_BYTES { Watermark::END } else { self.watermark }, out)
    }

    fn advance(&mut self, watermark: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        self.watermark = watermark;
        if !self.follows_slices {
            return self.close_epoch(out);
        }
        let mut open_slice = |watermark| self.groups.grid.slice_of(self.groups.zone.first_open_end(watermark) - 1);
        if watermark == Watermark::END || open_slice(self.forwarded) < open_slice(watermark) {
            self.flush(watermark, out)?;
            self.forward(out)?;
        }
        Ok(())
    }

    fn close_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.flush(Watermark::END, out)?;
        self.forward(out)
    }
}

/// What one task has aggregated of one key in one slice.
pub(super) struct PartialRow<'a> {
    pub key: &'a [u8],
    pub slice: i64,
    /// How many input rows it stands for.
    pub rows: u64,
    pub saved: &'a [u8],
}

impl<'a> PartialRow<'a> {
    pub fn at(input: &'a Input<'_>, row: usize) -> Self {
        match std::array::from_fn(|column| input.value(column, row)) {
            [Value::Bytes(key), Value::Int(slice), Value::Int(rows), Value::Bytes(saved)] => {
                Self { key, slice, rows: rows.cast_unsigned(), saved }
            }
            _ => unreachable!("a partial row has no NULL"),
        }
    }

    /// Of the rows that it stands for, only their key and their slice are still known.
    pub fn drop_late(&self, keys: &RowType, effects: &mut Effects) {
        effects.counters.late_records += self.rows;
        effects.samples.late.get_or_insert_with(|| {
            let mut builder = RowBuilder::new(keys);
            let key =
                builder.encoded(self.key).and_then(|row| row.end_row(RowKind::Insert)).and_then(|_| builder.finish());
            let key = key.ok().flatten().map(|key| quote(&key)).unwrap_or_default();
            format!("one of the group ({key}) from just before {}", moment(self.slice))
        });
    }
}

/// Adds partial rows, but for those whose window is due at `watermark`, which are late.
pub(super) fn merge_into(
    groups: &mut Groups,
    partials: &Rows,
    watermark: Watermark,
    keys: &RowType,
    effects: &mut Effects,
) {
    let input = Input::new(0, partials, 0);
    let rows: Vec<_> = (0..partials.len()).map(|row| PartialRow::at(&input, row)).collect();
    let tags: Vec<_> = rows.iter().map(|row| groups.tag(WindowEnd(row.slice), row.key)).collect();
    for (index, row) in rows.iter().enumerate() {
        groups.look_ahead(&tags[index..]);
        if WindowEnd(row.slice).is_due(watermark) {
            row.drop_late(keys, effects);
        } else {
            groups.merge(WindowEnd(row.slice), row.key, row.rows, row.saved).expect("both ends have the same calls");
        }
    }
}

pub(super) fn key_type(spec: &WindowAggregateSpec, input: &RowType) -> RowType {
    spec.keys.iter().map(|key| input.columns[*key].clone()).collect()
}
