//! Kafka's three requests about ACLs.

use anyhow::{Context, Result, anyhow};
use skidway_protocol::acl::{ANY, Acl, Entry, Pattern};
use skidway_protocol::messages::create_acls_request::AclCreation;
use skidway_protocol::messages::delete_acls_request::DeleteAclsFilter;
use skidway_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use skidway_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use crate::client::{Client, check_with, text};

fn everything() -> DescribeAclsRequest {
    DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY)
}

pub fn all(client: &mut Client) -> Result<Vec<Acl>> {
    let listed = client.retry(|client| {
        let response = client.call(&everything())?;
        check_with(response.error_code, &response.error_message).map(|()| response.resources)
    });
    let resources = listed.context("cannot list the ACLs")?;
    let acls = resources.iter().flat_map(|resource| resource.acls.iter().map(move |entry| acl(resource, entry)));
    let mut acls = acls.collect::<Result<Vec<_>, _>>().map_err(|cause| anyhow!("an ACL cannot be read: {cause}"))?;
    acls.sort();
    Ok(acls)
}

fn acl(resource: &DescribeAclsResource, entry: &AclDescription) -> Result<Acl, String> {
    let pattern = Pattern {
        resource_type: resource.resource_type.try_into()?,
        pattern_type: resource.pattern_type.try_into()?,
        name: resource.resource_name.to_string(),
    };
    let entry = Entry {
        principal: entry.principal.to_string(),
        host: entry.host.to_string(),
        operation: entry.operation.try_into()?,
        permission: entry.permission_type.try_into()?,
    };
    Ok(Acl { pattern, entry })
}

pub fn create(client: &mut Client, acls: &[Acl]) -> Result<()> {
    let creations = acls.iter().map(|Acl { pattern, entry }| {
        AclCreation::default()
            .with_resource_type(pattern.resource_type as i8)
            .with_resource_name(text(&pattern.name))
            .with_resource_pattern_type(pattern.pattern_type as i8)
            .with_principal(text(&entry.principal))
            .with_host(text(&entry.host))
            .with_operation(entry.operation as i8)
            .with_permission_type(entry.permission as i8)
    });
    let request = CreateAclsRequest::default().with_creations(creations.collect());
    client.retry(|client| {
        client
            .call(&request)?
            .results
            .iter()
            .try_for_each(|result| check_with(result.error_code, &result.error_message))
    })
}

pub fn delete(client: &mut Client, acls: &[Acl]) -> Result<()> {
    let filters = acls.iter().map(|Acl { pattern, entry }| {
        DeleteAclsFilter::default()
            .with_resource_type_filter(pattern.resource_type as i8)
            .with_resource_name_filter(Some(text(&pattern.name)))
            .with_pattern_type_filter(pattern.pattern_type as i8)
            .with_principal_filter(Some(text(&entry.principal)))
            .with_host_filter(Some(text(&entry.host)))
            .with_operation(entry.operation as i8)
            .with_permission_type(entry.permission as i8)
    });
    let request = DeleteAclsRequest::default().with_filters(filters.collect());
    client.retry(|client| {
        let results = client.call(&request)?.filter_results;
        results.iter().try_for_each(|result| check_with(result.error_code, &result.error_message))
    })
}

/// A node answers DescribeAcls only once it has every earlier change, and from then on it enforces them.
pub fn settle(client: &mut Client) {
    let nothing = everything().with_principal_filter(Some(text("")));
    client.briefly(|client| client.settle(|client, broker| client.call_broker(broker, &nothing).map(|_| true)));
}
