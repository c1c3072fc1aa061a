//! AlterConfigs: replace all of a resource's overrides. What the request leaves out returns to its default.

use skidway_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use skidway_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use skidway_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::wire::error_fields;
use super::{Call, incremental_alter_configs};

pub(super) async fn handle(call: &Call, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let resources = request.resources.into_iter().map(|resource| {
        let sets = resource
            .configs
            .into_iter()
            .map(|config| AlterableConfig::default().with_name(config.name).with_value(config.value));
        let named = AlterConfigsResource::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name);
        named.with_configs(sets.collect())
    });
    let resources: Vec<_> = resources.collect();
    let results = incremental_alter_configs::alter(call, &resources, true, request.validate_only).await;
    let mut response = AlterConfigsResponse::default();
    for (resource, (code, message)) in resources.into_iter().zip(results.iter().map(error_fields)) {
        let answer = AlterConfigsResourceResponse::default().with_resource_type(resource.resource_type);
        response
            .responses
            .push(answer.with_resource_name(resource.resource_name).with_error_code(code).with_error_message(message));
    }
    response
}
