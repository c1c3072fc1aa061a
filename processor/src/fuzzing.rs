//! The row formats and the messages between a job's nodes, for `tests/fuzz`.

use arrow::array::ArrayRef;
use skidway_plan::{Column, EnvelopeField, Format, RowKind};

use crate::column::{ColumnBuilder, ColumnView};
use crate::format::{EncodedField, decoder, encoder};
pub use crate::runtime::fuzzing::{packed, rewrite_answer, rewrite_request, unpacked};

/// Reads messages as a source does. Gives each one's number of rows or its fault, and the columns of all.
pub fn decode(
    format: &Format,
    layout: &[Column],
    envelope: &[EnvelopeField],
    messages: &[&[u8]],
) -> (Vec<Result<usize, String>>, Vec<ArrayRef>) {
    let types = layout.iter().map(|field| field.sql_type.clone()).chain(envelope.iter().map(|field| field.sql_type()));
    let mut columns: Vec<_> = types.map(|sql_type| ColumnBuilder::new(&sql_type)).collect();
    let mut decoder = decoder(format, layout, layout.iter().map(|field| field.name.clone()).collect(), envelope);
    let mut len = 0;
    let outcomes = messages.iter().map(|message| {
        let outcome = decoder.decode(message, &mut columns);
        match outcome {
            Ok(rows) => len += rows,
            Err(_) => columns.iter_mut().for_each(|column| column.truncate(len)),
        }
        outcome.map_err(|error| error.cause)
    });
    let outcomes = outcomes.collect();
    (outcomes, columns.iter_mut().map(|column| column.finish().expect("what was decoded makes a column")).collect())
}

/// Writes each row as a sink does an insert.
pub fn encode(format: &Format, layout: &[Column], columns: &[ArrayRef]) -> Result<Vec<Vec<u8>>, String> {
    let field = |(column, Column { name, sql_type, .. })| EncodedField { name, column, sql_type };
    let encoder = encoder(format, layout.iter().cloned().enumerate().map(field).collect());
    let views: Vec<_> = columns.iter().map(|column| ColumnView::new(column)).collect();
    let message = |row| {
        let mut out = Vec::new();
        encoder.encode(&views, row, RowKind::Insert, &mut out).map(|_| out)
    };
    (0..columns[0].len()).map(message).collect()
}
