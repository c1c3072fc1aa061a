//! What one caller may do, decided as by Kafka's `StandardAuthorizer`.
//!
//! A super user may do anything. For others a denial wins over a grant, and with neither the answer is no, unless
//! `allow.everyone.if.no.acl.found` is set and no ACL at all covers the resource.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use skidway_protocol::ErrorCode;
use skidway_protocol::acl::{
    CLUSTER_NAME, EVERY_USER, Entry, Operation, PatternType, Permission, ResourceType, WILDCARD,
};

use super::Principal;
use crate::Broker;
use crate::controller::Refusal;
use crate::metadata::Acls;

/// Added to a prefix, it makes a name that only the prefix and shorter ones cover.
const UNUSED_SUFFIX: &str = "\0";
/// A name comes from the caller, and is cut to this length in messages.
const MAX_QUOTED_BYTES: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> Resource<'a> {
    fn parts(self) -> (ResourceType, &'a str) {
        match self {
            Self::Cluster => (ResourceType::Cluster, CLUSTER_NAME),
            Self::Topic(name) => (ResourceType::Topic, name),
            Self::Group(name) => (ResourceType::Group, name),
            Self::TransactionalId(name) => (ResourceType::TransactionalId, name),
        }
    }

    fn denial(self) -> ErrorCode {
        match self {
            Self::Cluster => ErrorCode::ClusterAuthorizationFailed,
            Self::Topic(_) => ErrorCode::TopicAuthorizationFailed,
            Self::Group(_) => ErrorCode::GroupAuthorizationFailed,
            Self::TransactionalId(_) => ErrorCode::TransactionalIdAuthorizationFailed,
        }
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (ResourceType::Cluster, _) => f.write_str("Cluster"),
            (resource_type, name) => write!(f, "{resource_type} {:?}", quoted(name)),
        }
    }
}

fn quoted(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_QUOTED_BYTES)]
}

/// A caller's rights at one moment. It holds nothing for a super user, or where there is no authorizer.
#[derive(Clone)]
pub struct Rights(Option<Arc<Limited>>);

struct Limited {
    broker: Arc<Broker>,
    acls: Arc<Acls>,
    caller: Grantee,
    request: String,
}

/// A caller whom ACLs limit, which can be kept and judged again when they change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Grantee {
    pub principal: Principal,
    pub host: IpAddr,
    /// `allow.everyone.if.no.acl.found`.
    pub may_use_uncovered: bool,
}

impl Broker {
    pub fn has_authorizer(&self) -> bool {
        self.fixed_settings.authorizer_class_name.is_some()
    }

    /// `request` names what the caller is doing, for the log of denials.
    pub fn rights(self: &Arc<Self>, principal: &Principal, host: IpAddr, request: impl FnOnce() -> String) -> Rights {
        if !self.has_authorizer() || self.fixed_settings.super_users.0.iter().any(|user| is_named(principal, user)) {
            return Rights::UNLIMITED;
        }
        Rights(Some(Arc::new(Limited {
            broker: self.clone(),
            acls: self.image().acls.clone(),
            caller: Grantee {
                principal: principal.clone(),
                host: host.to_canonical(),
                may_use_uncovered: self.fixed_settings.allow_everyone_if_no_acl_found,
            },
            request: request(),
        })))
    }
}

fn is_named(principal: &Principal, spelled: &str) -> bool {
    spelled.strip_prefix("User:") == Some(principal.name())
}

impl Rights {
    /// Those of the node itself.
    pub const UNLIMITED: Self = Self(None);

    pub fn is_unlimited(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn grantee(&self) -> Option<&Grantee> {
        self.0.as_ref().map(|limited| &limited.caller)
    }

    /// For choosing what to show. Nothing is logged.
    pub fn allow(&self, operation: Operation, resource: Resource<'_>) -> bool {
        self.0.as_ref().is_none_or(|limited| limited.allows(operation, resource.parts()))
    }

    /// For what the caller has asked for. A denial is logged.
    pub fn check(&self, operation: Operation, resource: Resource<'_>) -> Result<(), Refusal> {
        match &self.0 {
            Some(limited) if !limited.allows(operation, resource.parts()) => {
                Err(limited.deny(resource.denial(), format_args!("{operation} on {resource}")))
            }
            _ => Ok(()),
        }
    }

    /// As [`Self::check`], for a topic that the caller has not named, and whose name it must not learn.
    pub fn check_unnamed(&self, operation: Operation, topic: &str) -> Result<(), Refusal> {
        self.check(operation, Resource::Topic(topic)).map_err(|refusal| refusal.code().into())
    }

    pub fn check_create(&self, topic: &str) -> Result<(), Refusal> {
        match self.allow(Operation::Create, Resource::Cluster) {
            true => Ok(()),
            false => self.check(Operation::Create, Resource::Topic(topic)),
        }
    }

    /// Whether the operation is allowed on at least one resource, existing or not, whose name starts with `prefix`.
    pub fn check_some(&self, operation: Operation, prefix: Resource<'_>) -> Result<(), Refusal> {
        let Some(limited) = &self.0 else { return Ok(()) };
        let (resource_type, start) = prefix.parts();
        let own = |pattern_type| {
            let named = limited.acls.named((resource_type, pattern_type));
            named.filter(|(name, entries)| {
                name.starts_with(start) && entries.iter().any(|it| limited.caller.is_about(it))
            })
        };
        let prefixes = own(PatternType::Prefixed).map(|(name, _)| name).chain([start]);
        let literals = own(PatternType::Literal).map(|(name, _)| name.to_owned());
        let mut names = prefixes.map(|name| format!("{name}{UNUSED_SUFFIX}")).chain(literals);
        if names.any(|name| limited.allows(operation, (resource_type, &name))) {
            return Ok(());
        }
        let which = if start.is_empty() { String::new() } else { format!(" that starts with {start:?}") };
        Err(limited.deny(prefix.denial(), format_args!("{operation} on any {resource_type}{which}")))
    }

    /// The allowed operations as bits, as replies list them (KIP-430).
    pub(crate) fn operations(&self, resource: Resource<'_>) -> i32 {
        let allowed = resource.parts().0.operations().iter().filter(|operation| self.allow(**operation, resource));
        allowed.fold(0, |bits, operation| bits | 1 << *operation as i32)
    }
}

impl Grantee {
    pub fn may_describe(&self, acls: &Acls, topic: &str) -> bool {
        self.allows(acls, Operation::Describe, Resource::Topic(topic).parts())
    }

    fn allows(&self, acls: &Acls, operation: Operation, (resource_type, name): (ResourceType, &str)) -> bool {
        let (mut is_covered, mut is_granted) = (false, false);
        for entry in acls.covering(resource_type, name) {
            is_covered = true;
            match entry.permission {
                _ if !self.is_about(entry) => {}
                Permission::Deny if [Operation::All, operation].contains(&entry.operation) => return false,
                Permission::Deny => {}
                Permission::Allow => is_granted |= grants(entry.operation, operation),
            }
        }
        is_granted || !is_covered && self.may_use_uncovered
    }

    fn is_about(&self, Entry { principal, host, .. }: &Entry) -> bool {
        (principal == EVERY_USER || is_named(&self.principal, principal))
            && (host == WILDCARD || host.parse().is_ok_and(|host: IpAddr| host.to_canonical() == self.host))
    }
}

impl Limited {
    fn allows(&self, operation: Operation, resource: (ResourceType, &str)) -> bool {
        self.caller.allows(&self.acls, operation, resource)
    }

    fn deny(&self, code: ErrorCode, right: fmt::Arguments<'_>) -> Refusal {
        self.broker.log_denial(&self.caller.principal, self.caller.host, &self.request, right);
        Refusal::new(code, format!("{} is not allowed {right}", self.caller.principal))
    }
}

/// Whoever may use a thing may see it. A denial has no such reach.
fn grants(granted: Operation, wanted: Operation) -> bool {
    use Operation::*;
    granted == wanted
        || matches!(
            (granted, wanted),
            (All, _) | (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        )
}
