//! DescribeAcls: those that a filter selects.

use skidway_protocol::acl::Acl;
use skidway_protocol::messages::delete_acls_request::DeleteAclsFilter;
use skidway_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use skidway_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::Call;
use super::acl_filter::{current_acls, select};
use super::wire::{error_fields, text};

pub(super) async fn handle(call: &Call, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let filter = DeleteAclsFilter::default()
        .with_resource_type_filter(request.resource_type_filter)
        .with_resource_name_filter(request.resource_name_filter)
        .with_pattern_type_filter(request.pattern_type_filter)
        .with_principal_filter(request.principal_filter)
        .with_host_filter(request.host_filter)
        .with_operation(request.operation)
        .with_permission_type(request.permission_type);
    let selected = current_acls(call).await.and_then(|acls| select(&acls, &filter));
    let (code, message) = error_fields(&selected);
    let resources = selected.unwrap_or_default().chunk_by(|a, b| a.pattern == b.pattern).map(resource).collect();
    DescribeAclsResponse::default().with_error_code(code).with_error_message(message).with_resources(resources)
}

/// For ACLs of one pattern.
fn resource(acls: &[Acl]) -> DescribeAclsResource {
    let entries = acls.iter().map(|Acl { entry, .. }| {
        AclDescription::default()
            .with_principal(text(&entry.principal))
            .with_host(text(&entry.host))
            .with_operation(entry.operation as i8)
            .with_permission_type(entry.permission as i8)
    });
    let pattern = &acls[0].pattern;
    DescribeAclsResource::default()
        .with_resource_type(pattern.resource_type as i8)
        .with_resource_name(text(&pattern.name))
        .with_pattern_type(pattern.pattern_type as i8)
        .with_acls(entries.collect())
}
