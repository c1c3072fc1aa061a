//! DeleteAcls: those that each filter selects.
//!
//! Filters are turned into ACLs first, so that a repeated command cannot delete one that the reply does not name.

use skidway_protocol::acl::Acl;
use skidway_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use skidway_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::Call;
use super::acl_filter::{current_acls, select};
use super::wire::{ADMIN_TIMEOUT_MS, error_fields, text};
use crate::controller::Command;

pub(super) async fn handle(call: &Call, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let acls = current_acls(call).await;
    let selected: Vec<_> = request.filters.iter().map(|filter| select(&*acls.clone()?, filter)).collect();
    let commands = selected.iter().map(|acls| acls.clone().map(Command::DeleteAcls)).collect();
    let results = call.submit(commands, ADMIN_TIMEOUT_MS).await;
    let answers = results.into_iter().zip(selected).map(|(result, selected)| {
        let (code, message) = error_fields(&result);
        let deleted = result.and(selected).unwrap_or_default().iter().map(matching).collect();
        DeleteAclsFilterResult::default().with_error_code(code).with_error_message(message).with_matching_acls(deleted)
    });
    DeleteAclsResponse::default().with_filter_results(answers.collect())
}

fn matching(Acl { pattern, entry }: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(pattern.resource_type as i8)
        .with_resource_name(text(&pattern.name))
        .with_pattern_type(pattern.pattern_type as i8)
        .with_principal(text(&entry.principal))
        .with_host(text(&entry.host))
        .with_operation(entry.operation as i8)
        .with_permission_type(entry.permission as i8)
}
