//! A window function without an aggregate: it labels rows, and none is ever late.

use arrow::datatypes::SchemaRef;
use skidway_plan::{RowType, Time, WindowAssignSpec};

use super::grid::Grid;
use super::zone::Zone;
use crate::Failure;
use crate::column::{ColumnBuilder, ColumnView, Value};
use crate::operator::{Operator, Output};
use crate::rows::{BATCH_BYTES, BATCH_ROWS, Rows};

pub(in crate::operator) struct WindowAssign {
    grid: Grid,
    zone: Zone,
    time: Time,
    schema: SchemaRef,
    labels: Vec<ColumnBuilder>,
}

impl WindowAssign {
    pub fn new(spec: &WindowAssignSpec, input: &RowType, output: &RowType) -> Self {
        Self {
            grid: Grid::new(spec.window),
            zone: Zone::new(&spec.zone, spec.time, input),
            time: spec.time,
            schema: output.to_arrow(),
            labels: output.columns[input.columns.len()..].iter().map(|c| ColumnBuilder::new(&c.sql_type)).collect(),
        }
    }

    /// Emits the rows at these positions with the labels gathered so far.
    fn emit(&mut self, rows: &Rows, picked: Vec<u32>, out: &mut Output<'_>) -> Result<(), Failure> {
        let is_all = picked.iter().copied().eq(0..rows.len() as u32);
        let rows = if is_all { rows.clone() } else { rows.take(picked)? };
        let mut columns = rows.batch.columns().to_vec();
        for label in &mut self.labels {
            columns.push(label.finish()?);
        }
        out.rows(rows.with_columns(&self.schema, columns)?)
    }
}

impl Operator for WindowAssign {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        let times = match self.time {
            Time::Event(column) => Some(ColumnView::new(rows.batch.column(column))),
            Time::Processing => None,
        };
        let row_bytes = rows.batch.get_array_memory_size() / rows.len() + 1;
        let max_rows = (BATCH_BYTES / row_bytes).min(BATCH_ROWS).max(rows.len());
        let mut picked = Vec::new();
        for row in 0..rows.len() {
            let Value::Int(time) = times.as_ref().map_or(Value::Int(out.effects.now_ms), |times| times.get(row)) else {
                out.effects.drop_timeless(&rows, row);
                continue;
            };
            let slice = self.grid.slice_of(self.zone.local(time)?);
            for window in self.grid.windows(slice, slice) {
                if picked.len() >= max_rows {
                    self.emit(&rows, std::mem::take(&mut picked), out)?;
                }
                picked.push(row as u32);
                let values = self.zone.labels(self.grid.start(window), window);
                self.labels.iter_mut().zip(values).for_each(|(label, value)| label.push(Value::Int(value)));
            }
        }
        self.emit(&rows, picked, out)
    }
}
