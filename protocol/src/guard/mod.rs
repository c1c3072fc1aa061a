//! Decodes requests without trusting the lengths they claim.
//!
//! `kafka-protocol` allocates an array from its claimed length before it reads an entry, so four hostile bytes can
//! abort the process. Everything from a socket is therefore decoded through this module, which lets a claim through
//! only if the frame has a byte left for each entry, and caps the fields of a request.

mod bounded;
mod produce;
mod walk;

use bytes::Bytes;
use kafka_protocol::protocol::{Decodable, Request, StrBytes};

use self::bounded::Bounded;
use self::walk::Walk;
use crate::messages::{ApiKey, ProduceRequest, RequestHeader};

/// The largest frame of any request but Produce, whose decoded form does not grow with its records.
pub const MAX_FRAME_BYTES: usize = 8 * 1024 * 1024;
/// The most numbers and lengths in such a request. A Fetch has about seven for each partition.
pub const MAX_FIELDS: usize = 1 << 20;
/// The most memory that a field takes once it is decoded. Most take a quarter of this.
pub const MAX_FIELD_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GuardError {
    #[error("the API key {0} is unknown")]
    UnknownApi(i16),
    #[error("version {0} of this request is not supported")]
    UnsupportedVersion(i16),
    #[error("the request has {0} bytes, above the limit of {MAX_FRAME_BYTES}")]
    TooLarge(usize),
    #[error("the request has more than {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("the message ends before the lengths that it claims")]
    Truncated,
    #[error("the message is malformed: {0}")]
    Malformed(String),
}

/// Takes the header off the front of a frame that has lost its size prefix, and leaves the body.
///
/// The version is not checked, so that a too-new ApiVersions can still be answered. Tagged fields are skipped.
pub fn decode_header(frame: &mut Bytes) -> Result<RequestHeader, GuardError> {
    let mut walk = Walk::new(frame, false);
    let (key, version) = (i16::from_be_bytes(walk.array()?), i16::from_be_bytes(walk.array()?));
    let api = ApiKey::try_from(key).map_err(|()| GuardError::UnknownApi(key))?;
    let correlation_id = i32::from_be_bytes(walk.array()?);
    // The client id keeps its old encoding even in flexible headers.
    let client_id = walk.string()?.map(|id| {
        StrBytes::from_utf8(frame.slice_ref(id)).unwrap_or_else(|_| String::from_utf8_lossy(id).into_owned().into())
    });
    walk.flexible = api.request_header_version(version) >= 2;
    walk.tagged_fields()?;
    *frame = frame.slice(frame.len() - walk.remaining()..);
    Ok(RequestHeader::default()
        .with_request_api_key(key)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(client_id))
}

/// Decodes a request's body. Its strings and records share the body's memory.
pub fn decode<R: Request>(body: Bytes, version: i16) -> Result<R, GuardError> {
    decode_counted(body, version).map(|(request, _)| request)
}

/// As [`decode`], and also gives the number of fields.
pub fn decode_counted<R: Request>(mut body: Bytes, version: i16) -> Result<(R, usize), GuardError> {
    if !(R::VERSIONS.min..=R::VERSIONS.max).contains(&version) {
        return Err(GuardError::UnsupportedVersion(version));
    }
    if R::KEY == ProduceRequest::KEY {
        let fields = produce::walk(&body, version)?;
        return Ok((R::decode(&mut body, version).map_err(malformed)?, fields));
    }
    if body.len() > MAX_FRAME_BYTES {
        return Err(GuardError::TooLarge(body.len()));
    }
    decode_within(body, version, is_flexible::<R>(version), MAX_FIELDS)
}

/// Decodes the body of the response to `R`.
pub fn decode_response<R: Request>(body: Bytes, version: i16) -> Result<R::Response, GuardError> {
    decode_message(body, version, is_flexible::<R>(version))
}

/// Decodes a message that travels inside another one's bytes, such as a consumer's subscription. `flexible` says
/// whether this version uses compact lengths and tagged fields.
pub fn decode_message<M: Decodable>(body: Bytes, version: i16, flexible: bool) -> Result<M, GuardError> {
    decode_within(body, version, flexible, usize::MAX).map(|(message, _)| message)
}

fn decode_within<M: Decodable>(
    mut body: Bytes,
    version: i16,
    flexible: bool,
    max_fields: usize,
) -> Result<(M, usize), GuardError> {
    let mut bounded = Bounded::new(body.clone(), flexible, max_fields);
    let message = M::decode(&mut bounded, version);
    let fields = bounded.fields().ok_or(GuardError::TooMany { what: "fields", limit: max_fields })?;
    let message = message.map_err(malformed)?;
    if !bounded.has_clamped() {
        return Ok((message, fields));
    }
    // An array of a clamped length cannot be satisfied, so every array's length is true.
    drop(message);
    Ok((M::decode(&mut body, version).map_err(malformed)?, fields))
}

fn is_flexible<R: Request>(version: i16) -> bool {
    R::header_version(version) >= 2
}

fn malformed(cause: impl ToString) -> GuardError {
    GuardError::Malformed(cause.to_string().trim_end().to_owned())
}
