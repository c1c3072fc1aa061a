//! `UNION ALL`. The task's gate has already merged the inputs' watermarks and barriers.

use arrow::datatypes::SchemaRef;

use super::{Operator, Output};
use crate::Failure;
use crate::rows::Rows;

pub(crate) struct Union {
    pub schema: SchemaRef,
}

impl Operator for Union {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        out.rows(rows.with_columns(&self.schema, rows.batch.columns().to_vec())?)
    }
}
