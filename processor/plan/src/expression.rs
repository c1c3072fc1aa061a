//! Vectorised scalar expressions, as the runtime sees them.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

/// A pure function of a batch's columns.
pub trait Expression: Debug + Send + Sync {
    /// One value for each row of `batch`, which may have rows but no columns.
    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, ExpressionError>;

    /// If so, only a `Calc` may hold it, whose batches then end with one more column: the operator's watermark
    /// as a `BIGINT`, NULL until there is one.
    fn reads_watermark(&self) -> bool {
        false
    }
}

pub type ExpressionRef = Arc<dyn Expression>;

/// Why an expression has no value for some row. It fails the job, and the user reads the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExpressionError(pub String);

/// The input column at this position.
#[derive(Clone, Copy, Debug)]
pub struct ColumnRef(pub usize);

impl Expression for ColumnRef {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, ExpressionError> {
        let column = batch.columns().get(self.0);
        column.cloned().ok_or_else(|| ExpressionError(format!("the input has no column {}", self.0)))
    }
}
