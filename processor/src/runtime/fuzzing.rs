//! What a job's nodes send to each other, decoded and encoded again. An error is the cause.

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

pub fn rewrite_rows(bytes: Bytes) -> Result<Vec<u8>, String> {
    unpack(&bytes).and_then(|rows| pack(&rows)).map(Vec::from).map_err(|failure| failure.to_string())
}

/// A valid input for [`rewrite_rows`].
pub fn packed(batch: RecordBatch) -> Bytes {
    let kinds = Some(vec![skidway_plan::RowKind::Delete; batch.num_rows()].into());
    let origins = arrow::array::BinaryViewArray::from_iter_values(vec![[7; 20]; batch.num_rows()]);
    pack(&Rows { batch, kinds, origins: Some(std::sync::Arc::new(origins)) }).expect("any batch can be packed")
}
