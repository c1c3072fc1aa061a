//! What an operator's logic reads rows from, and writes rows to.
//!
//! State holds a row as its values one after another, encoded as keys are.

use arrow::datatypes::SchemaRef;
use skidway_plan::{RowKind, RowType, Time};

use super::order::misfit;
use crate::column::{ColumnBuilder, ColumnView, Lane, Value};
use crate::operator::Output;
use crate::rows::{BATCH_BYTES, BATCH_ROWS, Rows, Watermark};
use crate::{Failure, key};

/// One batch of one input.
pub(crate) struct Input<'a> {
    /// The position of its edge.
    pub side: usize,
    pub rows: &'a Rows,
    columns: Vec<ColumnView>,
    /// The processing time of all its rows.
    arrival: i64,
}

impl<'a> Input<'a> {
    pub fn new(side: usize, rows: &'a Rows, arrival: i64) -> Self {
        Self { side, rows, columns: rows.batch.columns().iter().map(|array| ColumnView::new(array)).collect(), arrival }
    }

    pub fn kind(&self, row: usize) -> RowKind {
        self.rows.kinds.as_ref().map_or(RowKind::Insert, |kinds| kinds[row])
    }

    #[inline]
    pub fn value(&self, column: usize, row: usize) -> Value<'_> {
        self.columns[column].get(row)
    }

    pub fn time(&self, time: Time, row: usize) -> Result<i64, Failure> {
        match time {
            Time::Processing => Ok(self.arrival),
            Time::Event(column) => match self.value(column, row) {
                Value::Int(time) => Ok(time),
                _ => Err(null_time(self.rows, column)),
            },
        }
    }

    /// Replaces the contents of `out` with `head` and then the row.
    pub fn encode<'b>(&self, row: usize, head: &[u8], out: &'b mut Vec<u8>) -> &'b [u8] {
        head.clone_into(out);
        self.columns.iter().for_each(|column| key::encode(column.get(row), out));
        out
    }
}

pub(crate) fn null_time(rows: &Rows, column: usize) -> Failure {
    let name = rows.batch.schema_ref().field(column).name();
    Failure::Fatal(format!("a row's event time `{name}` is NULL; filter such rows out before they are ordered by time"))
}

/// A batch that is written a row at a time, each from left to right.
pub(crate) struct RowBuilder {
    schema: SchemaRef,
    columns: Vec<(Lane, ColumnBuilder)>,
    next_column: usize,
    kinds: Vec<RowKind>,
    bytes: usize,
}

impl RowBuilder {
    pub fn new(row_type: &RowType) -> Self {
        let columns = row_type.columns.iter().map(|c| (Lane::of(&c.sql_type), ColumnBuilder::new(&c.sql_type)));
        Self { schema: row_type.to_arrow(), columns: columns.collect(), next_column: 0, kinds: Vec::new(), bytes: 0 }
    }

    pub fn value(&mut self, value: Value<'_>) -> &mut Self {
        self.columns[self.next_column].1.push(value);
        self.next_column += 1;
        self
    }

    pub fn nulls(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |builder, _| builder.value(Value::Null))
    }

    pub fn encoded(&mut self, mut values: &[u8]) -> Result<&mut Self, Failure> {
        self.bytes += values.len();
        while !values.is_empty() {
            let value = self.columns.get(self.next_column).and_then(|(lane, _)| key::decode(*lane, &mut values));
            self.value(value.ok_or_else(misfit)?);
        }
        Ok(self)
    }

    /// Counts the size of values that were not [`Self::encoded`] toward filling the batch.
    pub fn add_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// Returns whether the batch is now full.
    pub fn end_row(&mut self, kind: RowKind) -> Result<bool, Failure> {
        if std::mem::take(&mut self.next_column) != self.columns.len() {
            return Err(misfit());
        }
        self.kinds.push(kind);
        Ok(self.kinds.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES)
    }

    /// `None` if it has no row.
    pub fn finish(&mut self) -> Result<Option<Rows>, Failure> {
        if self.kinds.is_empty() {
            return Ok(None);
        }
        let columns = self.columns.iter_mut().map(|(_, column)| column.finish()).collect::<Result<_, _>>()?;
        let mut rows = Rows::inserts(&self.schema, columns, self.kinds.len())?;
        rows.kinds = self.kinds.iter().any(|kind| *kind != RowKind::Insert).then(|| self.kinds.as_slice().into());
        self.kinds.clear();
        self.bytes = 0;
        Ok(Some(rows))
    }
}

/// The surroundings of one key's turn.
pub(crate) struct Context<'a, 'b> {
    /// The key, encoded.
    pub key: &'a [u8],
    /// The watermark, or in processing time the last millisecond that is over.
    pub clock: Watermark,
    /// Write a row here, and then [`Self::emit`] it.
    pub row: &'a mut RowBuilder,
    pub out: &'a mut Output<'b>,
    pub emitted: usize,
}

impl Context<'_, '_> {
    /// The two rows of an update always travel in one batch.
    pub fn emit(&mut self, kind: RowKind) -> Result<(), Failure> {
        self.emitted += 1;
        if self.row.end_row(kind)? && kind != RowKind::UpdateBefore {
            self.row.finish()?.map_or(Ok(()), |rows| self.out.rows(rows))?;
        }
        Ok(())
    }

    /// Emits the difference between two states of one row, each of which `write` writes.
    pub fn emit_change(
        &mut self,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
        write: impl Fn(&mut RowBuilder, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let updates = old.is_some() && new.is_some();
        let kinds =
            if updates { [RowKind::UpdateBefore, RowKind::UpdateAfter] } else { [RowKind::Delete, RowKind::Insert] };
        for (state, kind) in [old, new].into_iter().zip(kinds) {
            if let Some(state) = state {
                write(self.row, state)?;
                self.emit(kind)?;
            }
        }
        Ok(())
    }

    pub fn drop_late(&mut self, input: &Input<'_>, row: usize) {
        self.out.effects.drop_late(input.rows, row);
    }
}
