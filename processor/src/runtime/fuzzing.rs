//! The parsers of what a job's nodes send to each other. An error is the cause.

use arrow::array::RecordBatch;
use bytes::Bytes;

use super::message::{Answer, Request, decode, encode};
use super::packing::{pack, unpack};
use crate::rows::Rows;

pub fn rewrite_request(bytes: Bytes) -> Result<Vec<u8>, String> {
    decode::<Request>(&bytes).map(|request| encode(&request).into())
}

pub fn rewrite_answer(bytes: Bytes) -> Result<Vec<u8>, String> {
    decode::<Answer>(&bytes).map(|answer| encode(&answer).into())
}

/// The columns, and how many kinds and origins came with them.
pub fn unpacked(bytes: Bytes) -> Result<(RecordBatch, [Option<usize>; 2]), String> {
    let Rows { batch, kinds, origins } = unpack(&bytes).map_err(|failure| failure.to_string())?;
    Ok((batch, [kinds.map(|kinds| kinds.len()), origins.map(|origins| origins.len())]))
}

pub fn packed(batch: RecordBatch) -> Bytes {
    let kinds = Some(vec![skidway_plan::RowKind::Delete; batch.num_rows()].into());
    let origins = arrow::array::BinaryViewArray::from_iter_values(vec![[7; 20]; batch.num_rows()]);
    pack(&Rows { batch, kinds, origins: Some(std::sync::Arc::new(origins)) }).expect("any batch can be packed")
}
