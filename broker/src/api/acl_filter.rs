//! What the requests about ACLs share: the filter that selects some.

use std::sync::Arc;

use skidway_protocol::ErrorCode;
use skidway_protocol::acl::{ANY, Acl, MATCH, Operation, PatternType, Permission, ResourceType};
use skidway_protocol::messages::delete_acls_request::DeleteAclsFilter as Filter;

use super::Call;
use super::wire::ADMIN_TIMEOUT_MS;
use crate::controller::Refusal;
use crate::metadata::Acls;

/// ACLs that nothing enforces would only give a false sense of safety.
pub(super) fn check_enforced(call: &Call) -> Result<(), Refusal> {
    let message = "there is no authorizer, and so no ACL: authorizer.class.name switches it on";
    if call.broker.has_authorizer() { Ok(()) } else { Err(Refusal::new(ErrorCode::SecurityDisabled, message)) }
}

/// With every change that was made before the request, through any node.
pub(super) async fn current_acls(call: &Call) -> Result<Arc<Acls>, Refusal> {
    check_enforced(call)?;
    Ok(call.broker.current_image(ADMIN_TIMEOUT_MS).await?.acls.clone())
}

/// In order of pattern.
pub(super) fn select(acls: &Acls, filter: &Filter) -> Result<Vec<Acl>, Refusal> {
    let resource_type = word::<ResourceType>(filter.resource_type_filter)?;
    let by_reach = filter.pattern_type_filter == MATCH;
    let pattern_type = if by_reach { None } else { word::<PatternType>(filter.pattern_type_filter)? };
    let (operation, permission) = (word::<Operation>(filter.operation)?, word::<Permission>(filter.permission_type)?);
    let mut selected = Vec::new();
    for (pattern, entries) in acls.patterns() {
        let is_named = |name: &str| if by_reach { pattern.covers(name) } else { pattern.name == name };
        if fits(resource_type, pattern.resource_type)
            && fits(pattern_type, pattern.pattern_type)
            && filter.resource_name_filter.as_deref().is_none_or(is_named)
        {
            let entries = entries.iter().filter(|entry| {
                fits(filter.principal_filter.as_deref(), &entry.principal)
                    && fits(filter.host_filter.as_deref(), &entry.host)
                    && fits(operation, entry.operation)
                    && fits(permission, entry.permission)
            });
            selected.extend(entries.map(|entry| Acl { pattern: pattern.clone(), entry: entry.clone() }));
        }
    }
    Ok(selected)
}

fn word<T: TryFrom<i8, Error = String>>(code: i8) -> Result<Option<T>, Refusal> {
    let word = (code != ANY).then(|| T::try_from(code)).transpose();
    word.map_err(|cause| Refusal::new(ErrorCode::InvalidRequest, cause))
}

fn fits<T: PartialEq>(wanted: Option<T>, found: T) -> bool {
    wanted.is_none_or(|wanted| wanted == found)
}
