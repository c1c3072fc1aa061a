//! How a value lies in a record's key or value.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Raw;

pub trait Decoder<T>: Send + 'static {
    /// An error fails the job and names the record, unless the job has a dead-letter topic.
    fn decode(&self, bytes: &[u8]) -> Result<T, String>;
}

pub trait Encoder<T>: Send + 'static {
    fn encode(&self, value: &T, out: &mut Vec<u8>);
}

/// Any serde type.
#[derive(Clone, Copy, Debug)]
pub struct Json;

impl<T: DeserializeOwned> Decoder<T> for Json {
    fn decode(&self, bytes: &[u8]) -> Result<T, String> {
        serde_json::from_slice(bytes).map_err(|error| error.to_string())
    }
}

impl<T: Serialize> Encoder<T> for Json {
    fn encode(&self, value: &T, out: &mut Vec<u8>) {
        if let Err(error) = serde_json::to_writer(out, value) {
            panic!("cannot write a {} as JSON: {error}", std::any::type_name::<T>());
        }
    }
}

/// A `String` as UTF-8.
#[derive(Clone, Copy, Debug)]
pub struct Text;

impl Decoder<String> for Text {
    fn decode(&self, bytes: &[u8]) -> Result<String, String> {
        String::from_utf8(bytes.into()).map_err(|error| error.to_string())
    }
}

impl Encoder<String> for Text {
    fn encode(&self, value: &String, out: &mut Vec<u8>) {
        out.extend_from_slice(value.as_bytes());
    }
}

/// [`Raw`] bytes, as they are.
#[derive(Clone, Copy, Debug)]
pub struct Bytes;

impl Decoder<Raw> for Bytes {
    fn decode(&self, bytes: &[u8]) -> Result<Raw, String> {
        Ok(Raw(bytes.into()))
    }
}

impl Encoder<Raw> for Bytes {
    fn encode(&self, value: &Raw, out: &mut Vec<u8>) {
        out.extend_from_slice(&value.0);
    }
}
