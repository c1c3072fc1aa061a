//! A record as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skidway_protocol::batch::Record;

use crate::http::Exact;

/// How much of a record's key, value and headers a list shows, of each.
pub(super) const PREVIEW_BYTES: usize = 16 << 10;

/// Text if the bytes are UTF-8.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = r#"a key or value must be a string, null or {"base64": "..."}"#)]
pub(crate) enum Data {
    Text(String),
    Binary { base64: String },
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Header {
    pub key: Data,
    pub value: Option<Data>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct RecordView {
    pub partition: i32,
    pub offset: Exact,
    /// Epoch milliseconds.
    pub timestamp: i64,
    pub key: Option<Data>,
    /// Null for a tombstone.
    pub value: Option<Data>,
    pub headers: Vec<Header>,
    /// The size of the whole value.
    pub value_bytes: usize,
    /// Whether something was cut short. The record's own route gives all of it.
    pub truncated: bool,
}

impl Data {
    /// The first `limit` bytes, or a few less where that would split a character.
    fn of(bytes: &[u8], limit: usize) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Text(text[..text.floor_char_boundary(limit)].to_owned()),
            Err(_) => Self::Binary { base64: STANDARD.encode(&bytes[..bytes.len().min(limit)]) },
        }
    }

    pub fn into_bytes(self) -> Result<Vec<u8>, String> {
        match self {
            Self::Text(text) => Ok(text.into()),
            Self::Binary { base64 } => STANDARD.decode(base64).map_err(|error| format!("this is not base64: {error}")),
        }
    }
}

impl RecordView {
    pub(super) fn of(partition: i32, record: &Record<'_>, limit: usize) -> Self {
        let size = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let mut room = limit;
        let headers = record.headers.iter().map_while(|header| {
            // Each costs something, so that empty ones cannot be without number.
            room = room.checked_sub(header.key.len() + size(header.value) + size_of::<Header>())?;
            Some(Header { key: Data::of(header.key, limit), value: header.value.map(|value| Data::of(value, limit)) })
        });
        let headers = Vec::from_iter(headers);
        Self {
            partition,
            offset: Exact(record.offset.0),
            timestamp: record.timestamp,
            key: record.key.map(|key| Data::of(key, limit)),
            value: record.value.map(|value| Data::of(value, limit)),
            value_bytes: size(record.value),
            truncated: size(record.key).max(size(record.value)) > limit || headers.len() < record.headers.len(),
            headers,
        }
    }
}
