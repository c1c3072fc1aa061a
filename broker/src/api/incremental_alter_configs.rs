//! IncrementalAlterConfigs: set, delete, append to or subtract from single settings (KIP-339).

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use skidway_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use skidway_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::wire::{error_fields, repeated};
use super::{Call, describe_configs};
use crate::controller::{Command, ConfigEdit, Outcome, Refusal};

pub(super) async fn handle(call: &Call, request: IncrementalAlterConfigsRequest) -> IncrementalAlterConfigsResponse {
    let results = alter(call, &request.resources, false, request.validate_only).await;
    let answers = request.resources.into_iter().zip(results).map(|(resource, result)| {
        let (code, message) = error_fields(&result);
        let answer = AlterConfigsResourceResponse::default().with_error_code(code).with_error_message(message);
        answer.with_resource_type(resource.resource_type).with_resource_name(resource.resource_name)
    });
    IncrementalAlterConfigsResponse::default().with_responses(answers.collect())
}

pub(super) async fn alter(
    call: &Call,
    resources: &[AlterConfigsResource],
    replace: bool,
    validate_only: bool,
) -> Vec<Result<Outcome, Refusal>> {
    let twice = repeated(resources.iter().map(|resource| (resource.resource_type, resource.resource_name.clone())));
    let command = |resource: &AlterConfigsResource| {
        if twice.contains(&(resource.resource_type, resource.resource_name.clone())) {
            return Err(Refusal::new(ErrorCode::InvalidRequest, "the request names the resource twice"));
        }
        if let Some(name) = repeated(resource.configs.iter().map(|config| config.name.as_str())).first() {
            return Err(Refusal::new(ErrorCode::InvalidRequest, format!("the request names {name:?} twice")));
        }
        let target = describe_configs::target(resource.resource_type, &resource.resource_name)?;
        let edits = resource.configs.iter().map(edit).collect::<Result<_, _>>()?;
        Ok(Command::AlterConfigs { target, replace, edits, validate_only })
    };
    call.submit(resources.iter().map(command).collect(), super::wire::ADMIN_TIMEOUT_MS).await
}

fn edit(config: &AlterableConfig) -> Result<(String, ConfigEdit), Refusal> {
    let invalid = |fault| Refusal::new(ErrorCode::InvalidRequest, format!("{:?} {fault}", config.name.as_str()));
    let value = || config.value.as_ref().map(|value| value.to_string()).ok_or_else(|| invalid("has no value"));
    let edit = match config.config_operation {
        0 => ConfigEdit::Set(value()?),
        1 => ConfigEdit::Delete,
        2 => ConfigEdit::Append(value()?),
        3 => ConfigEdit::Subtract(value()?),
        _ => return Err(invalid("has an unknown operation")),
    };
    Ok((config.name.to_string(), edit))
}
