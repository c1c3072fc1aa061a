//! The parsers of what one node sends to another, for `tests/fuzz`.

use bytes::Bytes;
use serde::Serialize;

use super::{Rpc, calls, decode_reply};
use crate::metadata::{self, Record};

/// Decodes a message and encodes it again. The error is the cause.
pub type Parser = fn(Bytes) -> Result<Vec<u8>, String>;

/// Raft's messages, entries and snapshots, and then each call's request and reply.
pub fn parsers() -> Vec<Parser> {
    let entry: Parser = |bytes| match metadata::decode::<Vec<Record>>(&bytes) {
        Ok(records) => Ok(metadata::encode(&records)),
        Err(error) => Err(error.to_string()),
    };
    let snapshot: Parser =
        |bytes| metadata::decode_image(&bytes).map(|image| metadata::encode(&image)).map_err(|error| error.to_string());
    [&[crate::quorum::rewrite_message, entry, snapshot], calls::PARSERS].concat()
}

pub(super) fn request<R: Rpc>(body: Bytes) -> Result<Vec<u8>, String> {
    encoded(postcard::from_bytes::<R>(&body))
}

pub(super) fn reply<R: Rpc>(body: Bytes) -> Result<Vec<u8>, String> {
    encoded(decode_reply::<R>(body))
}

fn encoded(decoded: postcard::Result<impl Serialize>) -> Result<Vec<u8>, String> {
    let value = decoded.map_err(|error| error.to_string())?;
    Ok(postcard::to_extend(&value, Vec::new()).expect("what was decoded serializes"))
}
