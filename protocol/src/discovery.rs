//! How a command that knows only a broker's Kafka address finds its HTTP API.
//!
//! The broker adds a tagged field to its flexible ApiVersions responses. Kafka's clients skip tags they do not know.

use crate::messages::ApiVersionsResponse;

/// The tag of the field, which holds `host:port` in UTF-8. It is far above any that Kafka assigns.
pub const HTTP_ADDRESS_TAG: i32 = 10_000;

/// The HTTP API's `host:port`, or `None` from a broker that is not Skidway.
pub fn http_address(response: &ApiVersionsResponse) -> Option<&str> {
    str::from_utf8(response.unknown_tagged_fields.get(&HTTP_ADDRESS_TAG)?).ok()
}

/// The field with this tag is there, and empty, if the HTTP API uses TLS.
pub const HTTPS_TAG: i32 = 10_001;

pub fn uses_https(response: &ApiVersionsResponse) -> bool {
    response.unknown_tagged_fields.contains_key(&HTTPS_TAG)
}
