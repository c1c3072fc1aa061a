//! `CURRENT_WATERMARK`: a filter and projection whose rows are given the watermark that they meet, as a last column.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::SchemaRef;
use skidway_plan::{Column, RowType, SqlType};

use super::calc::Calc;
use super::{Operator, Output};
use crate::Failure;
use crate::rows::{Rows, Watermark};

pub(super) struct WithWatermark {
    calc: Calc,
    schema: SchemaRef,
    watermark: Option<i64>,
}

impl WithWatermark {
    pub fn new(calc: Calc, input: &RowType) -> Self {
        let columns = input.columns.iter().cloned().chain([Column::new("watermark", SqlType::BigInt)]);
        Self { calc, schema: columns.collect::<RowType>().to_arrow(), watermark: None }
    }
}

impl Operator for WithWatermark {
    fn process(&mut self, input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        let mut columns = rows.batch.columns().to_vec();
        columns.push(Arc::new(Int64Array::from(vec![self.watermark; rows.len()])));
        self.calc.process(input, rows.with_columns(&self.schema, columns)?, out)
    }

    fn advance(&mut self, watermark: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        self.watermark = Some(watermark.0);
        out.watermark(watermark)
    }
}
