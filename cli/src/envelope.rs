//! A whole record as one line of JSON: what `consume --format json` writes and `produce --records` reads.
//!
//! Bytes that are UTF-8 are a string, and any others are `{"base64": "..."}`, so that nothing is lost on the way.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use skidway_protocol::batch::Record;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Envelope<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<i64>,
    pub key: Option<Data<'a>>,
    pub value: Option<Data<'a>>,
    #[serde(default)]
    pub headers: Vec<NamedData<'a>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedData<'a> {
    pub key: Data<'a>,
    pub value: Option<Data<'a>>,
}

#[derive(Clone)]
pub struct Data<'a>(pub Cow<'a, [u8]>);

impl<'a> From<&'a [u8]> for Data<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes.into())
    }
}

impl<'a> Envelope<'a> {
    pub fn of(record: &Record<'a>) -> Self {
        let headers = record.headers.iter();
        Self {
            offset: Some(record.offset.0),
            timestamp: Some(record.timestamp),
            key: record.key.map(Data::from),
            value: record.value.map(Data::from),
            headers: headers
                .map(|header| NamedData { key: header.key.into(), value: header.value.map(Data::from) })
                .collect(),
            ..Self::default()
        }
    }
}

pub fn bytes<'a>(data: &'a Option<Data>) -> Option<&'a [u8]> {
    data.as_ref().map(|data| &*data.0)
}

impl Serialize for Data<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_map([("base64", STANDARD.encode(&self.0))]),
        }
    }
}

impl<'de> Deserialize<'de> for Data<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = match Value::deserialize(deserializer)? {
            Value::String(text) => Some(text.into_bytes()),
            Value::Object(fields) if fields.len() == 1 => {
                fields.get("base64").and_then(Value::as_str).and_then(|text| STANDARD.decode(text).ok())
            }
            _ => None,
        };
        let expected = r#"a key or value must be a string, null or {"base64": "..."}"#;
        bytes.map(|bytes| Self(bytes.into())).ok_or_else(|| de::Error::custom(expected))
    }
}
