//! The words of an ACL, with Kafka's numbers for them.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// As a literal name it stands for every resource of its type, and as a host for every address.
pub const WILDCARD: &str = "*";
pub const EVERY_USER: &str = "User:*";
/// The name of the one resource whose type is [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";
/// In a filter, in place of any of the four numbers.
pub const ANY: i8 = 1;
/// In a filter, in place of a pattern type: every ACL that bears on the resource named.
pub const MATCH: i8 = 2;

const MAX_TEXT_BYTES: usize = 4096;

macro_rules! words {
    ($(#[$meta:meta])* $name:ident, $noun:literal { $($variant:ident = $code:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name { $($variant = $code,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];
        }

        impl TryFrom<i8> for $name {
            type Error = String;

            fn try_from(code: i8) -> Result<Self, String> {
                let known = Self::ALL.iter().copied().find(|word| *word as i8 == code);
                known.ok_or_else(|| format!("{code} is not {}", $noun))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }
    };
}

// The cluster's metadata stores each variant by its position, so new ones go at the end.

words! {
    /// Nothing here has the last two types. Their ACLs are kept, so that a set can be copied from Kafka and back.
    ResourceType, "a resource type" {
        Topic = 2,
        Group = 3,
        Cluster = 4,
        TransactionalId = 5,
        DelegationToken = 6,
        User = 7,
    }
}

words! {
    PatternType, "the pattern type of an ACL" {
        Literal = 3,
        Prefixed = 4,
    }
}

words! {
    Operation, "an operation" {
        All = 2,
        Read = 3,
        Write = 4,
        Create = 5,
        Delete = 6,
        Alter = 7,
        Describe = 8,
        ClusterAction = 9,
        DescribeConfigs = 10,
        AlterConfigs = 11,
        IdempotentWrite = 12,
        CreateTokens = 13,
        DescribeTokens = 14,
        TwoPhaseCommit = 15,
    }
}

words! {
    Permission, "a permission" {
        Deny = 2,
        Allow = 3,
    }
}

impl ResourceType {
    /// Those that mean something for it, apart from `All`.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite],
            Self::TransactionalId => &[Write, Describe, TwoPhaseCommit],
            Self::DelegationToken => &[Describe],
            Self::User => &[CreateTokens, DescribeTokens],
        }
    }
}

/// The resources that an ACL is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pattern {
    pub resource_type: ResourceType,
    pub pattern_type: PatternType,
    pub name: String,
}

/// What an ACL says of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub principal: String,
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acl {
    pub pattern: Pattern,
    pub entry: Entry,
}

impl Pattern {
    pub fn covers(&self, name: &str) -> bool {
        match self.pattern_type {
            PatternType::Literal => self.name == name || self.name == WILDCARD,
            PatternType::Prefixed => name.starts_with(&self.name),
        }
    }
}

impl Acl {
    /// Refuses one that could never apply, since a denial that does not apply protects nothing.
    pub fn check(&self) -> Result<(), String> {
        let (Pattern { resource_type, name, .. }, Entry { principal, host, .. }) = (&self.pattern, &self.entry);
        if [name, principal, host].iter().any(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(format!("an ACL's name, principal and host may each have {MAX_TEXT_BYTES} bytes"));
        }
        if name.is_empty() {
            return Err(format!("the resource's name is empty; {WILDCARD} stands for every name"));
        }
        if *resource_type == ResourceType::Cluster && name != CLUSTER_NAME {
            return Err(format!("the cluster's name in an ACL is {CLUSTER_NAME}"));
        }
        if !principal.contains(':') {
            return Err(format!("the principal {principal:?} has no type; write it as User:NAME"));
        }
        if host != WILDCARD && host.parse::<IpAddr>().is_err() {
            return Err(format!("the host {host:?} is neither an IP address nor {WILDCARD}"));
        }
        Ok(())
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Entry { principal, host, operation, permission } = &self.entry;
        let Pattern { resource_type, pattern_type, name } = &self.pattern;
        write!(f, "{permission} {principal:?} from {host:?} {operation} on {pattern_type} {resource_type} {name:?}")
    }
}
