//! What flows between operators: batches of rows, and watermarks.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{filter, filter_record_batch, take, take_arrays};
use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use skidway_plan::RowKind;

use crate::Failure;

/// Producers of rows cut a batch when it reaches either limit.
pub(crate) const BATCH_ROWS: usize = 4096;
pub(crate) const BATCH_BYTES: usize = 4 << 20;

/// Event time in epoch milliseconds, up to and including which a stream is taken to be complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Watermark(pub i64);

impl Watermark {
    pub const START: Self = Self(i64::MIN);
    /// The input is over.
    pub const END: Self = Self(i64::MAX);

    /// `None` at the start.
    pub fn known(self) -> Option<i64> {
        Some(self.0).filter(|_| self != Self::START)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub batch: RecordBatch,
    /// One for each row, or `None` if all are inserts.
    pub kinds: Option<Arc<[RowKind]>>,
    /// The record that each row came from, in a job that writes late ones to a dead-letter topic.
    pub origins: Option<ArrayRef>,
}

impl Rows {
    pub fn inserts(schema: &SchemaRef, columns: Vec<ArrayRef>, len: usize) -> Result<Self, Failure> {
        let options = RecordBatchOptions::new().with_row_count(Some(len));
        let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
        Ok(Self { batch, kinds: None, origins: None })
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    pub fn has_retractions(&self) -> bool {
        self.kinds.as_ref().is_some_and(|kinds| kinds.iter().any(|kind| kind.is_retraction()))
    }

    /// The same rows with other columns.
    pub fn with_columns(&self, schema: &SchemaRef, columns: Vec<ArrayRef>) -> Result<Self, Failure> {
        Ok(Self {
            kinds: self.kinds.clone(),
            origins: self.origins.clone(),
            ..Self::inserts(schema, columns, self.len())?
        })
    }

    /// The rows for which `keep` is true, and not NULL.
    pub fn filter(&self, keep: &BooleanArray) -> Result<Self, Failure> {
        let kinds = self.kinds.as_ref().map(|kinds| {
            kinds.iter().zip(keep).filter_map(|(kind, keep)| (keep == Some(true)).then_some(*kind)).collect()
        });
        let origins = self.origins.as_ref().map(|origins| filter(origins, keep)).transpose()?;
        Ok(Self { batch: filter_record_batch(&self.batch, keep)?, kinds, origins })
    }

    pub fn take(&self, rows: Vec<u32>) -> Result<Self, Failure> {
        let kinds = self.kinds.as_ref().map(|kinds| rows.iter().map(|&row| kinds[row as usize]).collect());
        let (len, rows) = (rows.len(), UInt32Array::from(rows));
        let columns = take_arrays(self.batch.columns(), &rows, None)?;
        let origins = self.origins.as_ref().map(|origins| take(origins, &rows, None)).transpose()?;
        Ok(Self { kinds, origins, ..Self::inserts(self.batch.schema_ref(), columns, len)? })
    }

    pub fn slice(&self, start: usize, end: usize) -> Self {
        Self {
            batch: self.batch.slice(start, end - start),
            kinds: self.kinds.as_ref().map(|kinds| kinds[start..end].into()),
            origins: self.origins.as_ref().map(|origins| origins.slice(start, end - start)),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;
    use skidway_plan::RowKind::{Delete, Insert, UpdateAfter, UpdateBefore};

    use super::*;

    #[test]
    fn kinds_follow_their_rows() {
        let batch = RecordBatch::try_from_iter([("n", Arc::new(Int32Array::from(vec![0, 1, 2, 3])) as ArrayRef)]);
        let kinds = Some([Insert, UpdateBefore, UpdateAfter, Delete].into());
        let rows = Rows { batch: batch.unwrap(), kinds, origins: None };
        let kinds = |rows: Rows| rows.kinds.unwrap().to_vec();

        let keep = BooleanArray::from(vec![Some(false), Some(true), None, Some(true)]);
        assert_eq!(kinds(rows.filter(&keep).unwrap()), [UpdateBefore, Delete]);
        assert_eq!(kinds(rows.take(vec![2, 0]).unwrap()), [UpdateAfter, Insert]);
        assert_eq!(kinds(rows.slice(1, 3)), [UpdateBefore, UpdateAfter]);
        assert!(rows.has_retractions() && !rows.slice(2, 3).has_retractions());
    }
}
