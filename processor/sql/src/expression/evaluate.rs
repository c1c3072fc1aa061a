//! Runs an expression over a batch.
//!
//! `CASE`, `AND`, `OR` and `COALESCE` pass each operand the rows that reach it. Other rows are made
//! NULL before a kernel sees them, so they cannot fail, and their results are never chosen.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, new_empty_array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{interleave, nullif};
use skidway_plan::{ColumnRef, Expression};

use super::arrays::{broadcast, check_repeated, from_arrow, from_longs};
use super::{Expr, Kind, Operation, Outcome, fail};

impl Expression for Expr {
    fn evaluate(&self, batch: &RecordBatch) -> Outcome {
        match batch.num_rows() {
            0 => Ok(new_empty_array(&self.ty.to_arrow())),
            rows => broadcast(&self.run(Some(batch), &BooleanBuffer::new_set(rows))?, rows),
        }
    }

    fn reads_watermark(&self) -> bool {
        match &*self.kind {
            Kind::Call(_, operands) => operands.iter().any(Self::reads_watermark),
            kind => *kind == Kind::Watermark,
        }
    }
}

impl Expr {
    pub(crate) fn evaluate_constant(&self) -> Outcome {
        self.run(None, &BooleanBuffer::new_set(1))
    }

    /// Evaluates an expression of column 0 alone.
    pub(crate) fn evaluate_on(&self, column: &ArrayRef) -> Outcome {
        self.evaluate(&from_arrow(RecordBatch::try_from_iter([("", column.clone())]))?)
    }

    /// One value for each row, or one for all. Only those of `live` rows mean anything.
    fn run(&self, batch: Option<&RecordBatch>, live: &BooleanBuffer) -> Outcome {
        let (operation, operands) = match (&*self.kind, batch) {
            (Kind::Column(index), Some(batch)) => return ColumnRef(*index).evaluate(batch),
            (Kind::EachRow, Some(_)) => return Ok(Arc::new(BooleanArray::new(live.clone(), None))),
            (Kind::Watermark, Some(batch)) => return ColumnRef(batch.num_columns() - 1).evaluate(batch),
            (Kind::Column(_) | Kind::EachRow | Kind::Watermark, None) => return fail("the value is not a constant"),
            (Kind::Constant(value), _) => return Ok(value.clone()),
            (Kind::ProcessingTime, _) => {
                let now = Int64Array::from(vec![jiff::Timestamp::now().as_millisecond()]);
                return Ok(from_longs(&now, &self.ty.to_arrow()));
            }
            (Kind::Call(operation, operands), _) => (operation, operands),
        };
        let live_rows = live.count_set_bits();
        if live_rows == 0 {
            return Ok(new_null_array(&self.ty.to_arrow(), 1));
        }
        match operation {
            Operation::And => connect(operands, false, batch, live),
            Operation::Or => connect(operands, true, batch, live),
            Operation::Case => case(operands, batch, live),
            Operation::Coalesce => coalesce(operands, batch, live),
            Operation::Kernel(kernel) => {
                let mut arguments = Vec::with_capacity(operands.len());
                for operand in operands {
                    arguments.push(operand.run(batch, live)?);
                }
                if live_rows < live.len()
                    && let Some(argument) = arguments.iter_mut().find(|argument| argument.len() > 1)
                {
                    *argument = from_arrow(nullif(argument, &BooleanArray::new(!live, None)))?;
                }
                (kernel.run)(&arguments)
            }
        }
    }
}

/// `OR` if a true operand is `decisive`, `AND` if a false one is.
fn connect(operands: &[Expr], decisive: bool, batch: Option<&RecordBatch>, live: &BooleanBuffer) -> Outcome {
    let mut undecided = live.clone();
    let mut all_known = BooleanBuffer::new_set(live.len());
    for operand in operands {
        let value = operand.run(batch, &undecided)?;
        undecided = &undecided & &!&rows_equal_to(decisive, &value, live.len());
        all_known = &all_known & &valid_rows(&value, live.len());
    }
    let decided = !&undecided;
    let nulls = NullBuffer::new(&decided | &all_known);
    Ok(Arc::new(BooleanArray::new(if decisive { decided } else { undecided }, Some(nulls))))
}

fn case(operands: &[Expr], batch: Option<&RecordBatch>, live: &BooleanBuffer) -> Outcome {
    let mut choice = Choice::new(live);
    for branch in operands.chunks(2) {
        let (taken, result) = match branch {
            [condition, result] => {
                let holds = rows_equal_to(true, &condition.run(batch, &choice.open)?, live.len());
                (&holds & &choice.open, result)
            }
            _ => (choice.open.clone(), &branch[0]),
        };
        choice.take(result.run(batch, &taken)?, &taken)?;
    }
    choice.finish()
}

fn coalesce(operands: &[Expr], batch: Option<&RecordBatch>, live: &BooleanBuffer) -> Outcome {
    let mut choice = Choice::new(live);
    for operand in operands {
        let value = operand.run(batch, &choice.open)?;
        let taken = &valid_rows(&value, live.len()) & &choice.open;
        choice.take(value, &taken)?;
    }
    choice.finish()
}

/// Picks each row from one of several arrays. A row that none takes is NULL.
struct Choice {
    open: BooleanBuffer,
    arrays: Vec<ArrayRef>,
    picks: Vec<(usize, usize)>,
}

impl Choice {
    fn new(live: &BooleanBuffer) -> Self {
        Self { open: live.clone(), arrays: Vec::new(), picks: vec![(0, 0); live.len()] }
    }

    fn take(&mut self, array: ArrayRef, rows: &BooleanBuffer) -> Outcome<()> {
        check_repeated(&array, rows.count_set_bits())?;
        if self.arrays.is_empty() {
            self.arrays.push(new_null_array(array.data_type(), 1));
        }
        let stride = usize::from(array.len() > 1);
        rows.set_indices().for_each(|row| self.picks[row] = (self.arrays.len(), row * stride));
        self.open = &self.open & &!rows;
        self.arrays.push(array);
        Ok(())
    }

    fn finish(self) -> Outcome {
        from_arrow(interleave(&self.arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &self.picks))
    }
}

fn rows_equal_to(wanted: bool, value: &ArrayRef, rows: usize) -> BooleanBuffer {
    let bits = value.as_boolean().values();
    let equal = if wanted { bits.clone() } else { !bits };
    &spread(equal, rows) & &valid_rows(value, rows)
}

fn valid_rows(value: &ArrayRef, rows: usize) -> BooleanBuffer {
    value.nulls().map_or_else(|| BooleanBuffer::new_set(rows), |nulls| spread(nulls.inner().clone(), rows))
}

fn spread(bits: BooleanBuffer, rows: usize) -> BooleanBuffer {
    match bits.len() == rows {
        true => bits,
        false if bits.value(0) => BooleanBuffer::new_set(rows),
        false => BooleanBuffer::new_unset(rows),
    }
}
