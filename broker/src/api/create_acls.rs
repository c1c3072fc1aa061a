//! CreateAcls. Creating one that exists is no error.

use skidway_protocol::ErrorCode;
use skidway_protocol::acl::{Acl, Entry, Pattern};
use skidway_protocol::messages::create_acls_request::AclCreation;
use skidway_protocol::messages::create_acls_response::AclCreationResult;
use skidway_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use super::Call;
use super::acl_filter::check_enforced;
use super::wire::{ADMIN_TIMEOUT_MS, error_fields};
use crate::controller::{Command, Refusal};

pub(super) async fn handle(call: &Call, request: CreateAclsRequest) -> CreateAclsResponse {
    let command = |creation| {
        check_enforced(call)?;
        acl(creation).map(Command::CreateAcl).map_err(|cause| Refusal::new(ErrorCode::InvalidRequest, cause))
    };
    let results = call.submit(request.creations.iter().map(command).collect(), ADMIN_TIMEOUT_MS).await;
    let answer = |(code, message)| AclCreationResult::default().with_error_code(code).with_error_message(message);
    CreateAclsResponse::default().with_results(results.iter().map(error_fields).map(answer).collect())
}

fn acl(creation: &AclCreation) -> Result<Acl, String> {
    let pattern = Pattern {
        resource_type: creation.resource_type.try_into()?,
        pattern_type: creation.resource_pattern_type.try_into()?,
        name: creation.resource_name.to_string(),
    };
    let entry = Entry {
        principal: creation.principal.to_string(),
        host: creation.host.to_string(),
        operation: creation.operation.try_into()?,
        permission: creation.permission_type.try_into()?,
    };
    Ok(Acl { pattern, entry })
}
