//! A filter and a projection. The projection sees only rows that passed, so it cannot fail on the others.

use arrow::array::AsArray;
use arrow::datatypes::SchemaRef;
use skidway_plan::CalcSpec;

use super::{Operator, Output};
use crate::Failure;
use crate::rows::Rows;

pub(crate) struct Calc {
    spec: CalcSpec,
    schema: SchemaRef,
}

impl Calc {
    pub fn new(spec: &CalcSpec) -> Self {
        Self { spec: spec.clone(), schema: spec.output.to_arrow() }
    }
}

impl Operator for Calc {
    fn process(&mut self, _input: usize, mut rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        if let Some(filter) = &self.spec.filter {
            rows = rows.filter(filter.evaluate(&rows.batch)?.as_boolean())?;
            if rows.len() == 0 {
                return Ok(());
            }
        }
        let columns = self.spec.projection.iter().map(|expression| expression.evaluate(&rows.batch));
        out.rows(rows.with_columns(&self.schema, columns.collect::<Result<_, _>>()?)?)
    }
}
