//! A filter and a projection. The projection sees only rows that passed, so it cannot fail on the others.

use arrow::array::AsArray;
use arrow::datatypes::SchemaRef;
use skidway_plan::{CalcSpec, JobSettings};

use super::{Operator, Output};
use crate::Failure;
use crate::rows::Rows;
use crate::skip::SkippedRows;

pub(crate) struct Calc {
    spec: CalcSpec,
    schema: SchemaRef,
    skipped: SkippedRows,
}

impl Calc {
    pub fn new(spec: &CalcSpec, settings: &JobSettings) -> Self {
        Self { spec: spec.clone(), schema: spec.output.to_arrow(), skipped: SkippedRows::new(settings) }
    }

    /// `None` if no row passes.
    fn apply(&self, mut rows: Rows) -> Result<Option<Rows>, Failure> {
        if let Some(filter) = &self.spec.filter {
            rows = rows.filter(filter.evaluate(&rows.batch)?.as_boolean())?;
            if rows.len() == 0 {
                return Ok(None);
            }
        }
        let columns = self.spec.projection.iter().map(|expression| expression.evaluate(&rows.batch));
        rows.with_columns(&self.schema, columns.collect::<Result<_, _>>()?).map(Some)
    }
}

impl Operator for Calc {
    /// A batch that fails is halved until the row that fails stands alone.
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        match (self.apply(rows.clone()), rows.len()) {
            (Ok(rows), _) => rows.map_or(Ok(()), |rows| out.rows(rows)),
            (Err(error), 1) => {
                self.skipped.excuse(&rows, &error)?.account(rows.has_retractions(), out.effects);
                Ok(())
            }
            (Err(_), len) => {
                self.process(0, rows.slice(0, len / 2), out)?;
                self.process(0, rows.slice(len / 2, len), out)
            }
        }
    }
}
