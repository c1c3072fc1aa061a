//! Numbers that JavaScript would round.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};

/// An offset or an id of 64 bits, written as a string.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Exact(pub i64);

impl Serialize for Exact {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl JsonSchema for Exact {
    fn schema_name() -> Cow<'static, str> {
        "Exact".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let description = "A 64-bit integer, as a string so that no reader rounds it.";
        json_schema!({ "type": "string", "pattern": "^-?[0-9]+$", "description": description })
    }
}
