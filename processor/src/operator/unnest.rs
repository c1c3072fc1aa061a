//! `UNNEST`: a row for each element of an array, or entry of a map.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int32Array, UInt32Array, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use skidway_plan::UnnestSpec;

use super::{Operator, Output};
use crate::Failure;
use crate::rows::Rows;

/// Each output row copies the whole array, so a batch is cut by the elements that it copies.
const MAX_COPIED_ELEMENTS: usize = 1 << 18;

pub(super) struct Unnest {
    pub spec: UnnestSpec,
    pub schema: SchemaRef,
}

/// An input row, and unless it is padded, an element's index among all and its position in its row.
type Pick = (u32, Option<(u32, i32)>);

impl Unnest {
    fn emit(&self, rows: &Rows, picks: &[Pick], out: &mut Output<'_>) -> Result<(), Failure> {
        let indices: UInt32Array = picks.iter().map(|(_, element)| element.map(|(index, _)| index)).collect();
        let elements = take(rows.batch.column(self.spec.column).as_list::<i32>().values(), &indices, None)?;
        let rows = rows.take(picks.iter().map(|(row, _)| *row).collect())?;

        let mut columns = rows.batch.columns().to_vec();
        match elements.as_struct_opt() {
            Some(fields) => {
                for field in fields.columns() {
                    let nulls = NullBuffer::union(fields.nulls(), field.nulls());
                    columns.push(make_array(field.to_data().into_builder().nulls(nulls).build()?));
                }
            }
            None => columns.push(elements),
        }
        if self.spec.with_ordinality {
            columns.push(Arc::new(Int32Array::from_iter(picks.iter().map(|(_, element)| element.map(|(_, at)| at)))));
        }
        out.rows(rows.with_columns(&self.schema, columns)?)
    }
}

impl Operator for Unnest {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        let lists = rows.batch.column(self.spec.column).as_list::<i32>();
        let (mut picks, mut copied) = (Vec::new(), 0);
        for (row, ends) in lists.value_offsets().windows(2).enumerate() {
            let elements = if lists.is_valid(row) { ends[0] as u32..ends[1] as u32 } else { 0..0 };
            let (count, padding) = (elements.len(), (self.spec.outer && elements.is_empty()).then_some(None));
            for element in elements.zip(1..).map(Some).chain(padding) {
                picks.push((row as u32, element));
                copied += count;
                if copied >= MAX_COPIED_ELEMENTS {
                    self.emit(&rows, &std::mem::take(&mut picks), out)?;
                    copied = 0;
                }
            }
        }
        self.emit(&rows, &picks, out)
    }
}
