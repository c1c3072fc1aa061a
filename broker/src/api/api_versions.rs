//! ApiVersions: what this broker serves.
//!
//! v3 added features and tagged fields, one of which tells Skidway's own commands where the HTTP API is.

use kafka_protocol::protocol::Request;
use skidway_protocol::discovery::{HTTP_ADDRESS_TAG, HTTPS_TAG};
use skidway_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use skidway_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse, ProduceRequest};
use skidway_protocol::{ErrorCode, StrBytes};

use super::table::SERVED;
use super::{Answer, Call, Hangup};

/// Each is fixed at one level. Clients and tools switch their own behaviour on these; 27 is Kafka 4.1's metadata.
const FEATURES: &[(&str, i16)] = &[
    ("metadata.version", 27),
    ("group.version", 1),
    ("transaction.version", 2),
    ("eligible.leader.replicas.version", 1),
];

pub(super) async fn handle(call: &Call, request: ApiVersionsRequest) -> ApiVersionsResponse {
    let mut response = ApiVersionsResponse::default();
    if call.version >= 3 && !(is_name(&request.client_software_name) && is_name(&request.client_software_version)) {
        return response.with_error_code(ErrorCode::InvalidRequest.code());
    }
    response.api_keys =
        SERVED.iter().map(|(key, versions)| advertised(*key, *versions.start(), *versions.end())).collect();
    response.api_keys.sort_by_key(|api| api.api_key);
    if call.version >= 3 {
        for &(name, level) in FEATURES {
            let name = StrBytes::from_static_str(name);
            let supported = SupportedFeatureKey::default().with_min_version(level).with_max_version(level);
            response.supported_features.push(supported.with_name(name.clone()));
            let finalized = FinalizedFeatureKey::default().with_min_version_level(level).with_max_version_level(level);
            response.finalized_features.push(finalized.with_name(name));
        }
        response.finalized_features_epoch = call.broker.image().index as i64;
        if let Some(address) = &call.broker.profile.http_address {
            response.unknown_tagged_fields.insert(HTTP_ADDRESS_TAG, address.clone().into());
            response.unknown_tagged_fields.extend(call.broker.serves_https.then(|| (HTTPS_TAG, Default::default())));
        }
    }
    response
}

/// A version that is too new is answered in the layout of v0, so that the client can try again with an older one.
pub(super) fn too_new(call: Call) -> Result<Answer, Hangup> {
    let own = SERVED.iter().filter(|(key, _)| *key == ApiVersionsRequest::KEY);
    let response = ApiVersionsResponse::default()
        .with_error_code(ErrorCode::UnsupportedVersion.code())
        .with_api_keys(own.map(|(key, versions)| advertised(*key, *versions.start(), *versions.end())).collect());
    Call { version: 0, ..call }.reply(&response).map(Answer::Now)
}

/// Like Kafka 4, this claims Produce from v0 and serves it from v3: older librdkafka stops compressing otherwise.
fn advertised(key: i16, min: i16, max: i16) -> ApiVersion {
    let min = if key == ProduceRequest::KEY { 0 } else { min };
    ApiVersion::default().with_api_key(key).with_min_version(min).with_max_version(max)
}

fn is_name(name: &str) -> bool {
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name.chars().all(|c| alphanumeric(c) || c == '.' || c == '-')
}
