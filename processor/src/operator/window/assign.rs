//! A window function without an aggregate: it labels rows, and none is ever late.

use arrow::compute::is_not_null;
use arrow::datatypes::SchemaRef;
use skidway_plan::{RowType, WindowAssignSpec};

use super::Assigner;
use crate::Failure;
use crate::column::{ColumnBuilder, ColumnView, Value};
use crate::operator::{Operator, Output};
use crate::rows::Rows;

pub(crate) struct WindowAssign {
    assigner: Assigner,
    time_column: usize,
    schema: SchemaRef,
    labels: Vec<ColumnBuilder>,
}

impl WindowAssign {
    pub fn new(spec: &WindowAssignSpec, output: &RowType) -> Self {
        let labels = &output.columns[output.columns.len() - 3..];
        Self {
            assigner: Assigner::new(spec.window),
            time_column: super::time_column(spec.time),
            schema: output.to_arrow(),
            labels: labels.iter().map(|column| ColumnBuilder::new(&column.sql_type)).collect(),
        }
    }
}

impl Operator for WindowAssign {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        let timed = rows.filter(&is_not_null(rows.batch.column(self.time_column))?)?;
        out.effects.counters.bad_records += (rows.len() - timed.len()) as u64;

        let times = ColumnView::new(timed.batch.column(self.time_column));
        for row in 0..timed.len() {
            let Value::Int(time) = times.get(row) else { unreachable!("rows without a time were dropped") };
            let end = self.assigner.assign(time)?;
            for (label, value) in self.labels.iter_mut().zip(self.assigner.columns(end)) {
                label.push(Value::Int(value));
            }
        }
        let mut columns = timed.batch.columns().to_vec();
        for label in &mut self.labels {
            columns.push(label.finish()?);
        }
        out.rows(timed.with_columns(&self.schema, columns)?)
    }
}
