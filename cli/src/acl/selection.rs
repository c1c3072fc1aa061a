//! The flags that name ACLs, and the ACLs that they stand for.

use std::collections::BTreeSet;

use anyhow::Result;
use skidway_node::JOB_GROUP_PREFIX;
use skidway_protocol::acl::{
    Acl, CLUSTER_NAME, Entry, Operation, Pattern, PatternType, Permission, ResourceType, WILDCARD,
};

use crate::Misuse;
use crate::output::commas;

#[derive(clap::Args)]
pub struct Resources {
    /// A topic, or * for all
    #[arg(short, long, value_name = "NAME")]
    topic: Vec<String>,
    /// A consumer group, or * for all
    #[arg(short, long, value_name = "NAME")]
    group: Vec<String>,
    /// A transactional id, or * for all
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,
    /// A job, or * for all. It stands for the job's group
    #[arg(long, value_name = "NAME")]
    job: Vec<String>,
    /// The cluster
    #[arg(long)]
    cluster: bool,
}

#[derive(clap::Args)]
pub struct Grants {
    /// A user who is allowed the operations, or * for everyone
    #[arg(long, alias = "allow-principal", value_name = "USER", value_parser = principal)]
    allow: Vec<String>,
    /// A user who is denied them, whatever else allows them
    #[arg(long, alias = "deny-principal", value_name = "USER", value_parser = principal)]
    deny: Vec<String>,
    /// All, Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs, ClusterAction or
    /// IdempotentWrite
    #[arg(short, long, value_delimiter = ',', value_parser = operation)]
    operation: Vec<Operation>,
    /// What a producer needs: Write, Describe and Create on the topics, Write and Describe on the transactional ids
    #[arg(long)]
    producer: bool,
    /// What a consumer needs: Read and Describe on the topics, Read on the groups
    #[arg(long)]
    consumer: bool,
    #[command(flatten)]
    resources: Resources,
    /// The names are prefixes
    #[arg(long)]
    prefixed: bool,
    /// Only for connections from this IP address
    #[arg(long, value_name = "IP")]
    host: Vec<String>,
}

/// A bare name is a user's.
pub fn principal(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it is empty".into()),
        typed if typed.starts_with("User:") => Ok(typed.to_owned()),
        typed if typed.to_ascii_lowercase().starts_with("user:") => Err("its type is spelled User:".into()),
        name => Ok(format!("User:{name}")),
    }
}

fn operation(text: &str) -> Result<Operation, String> {
    let plain = text.trim().replace(['_', '-'], "");
    let known = Operation::ALL.iter().copied().find(|operation| operation.to_string().eq_ignore_ascii_case(&plain));
    known.ok_or_else(|| format!("it is none of {}", commas(Operation::ALL)))
}

fn misuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Misuse(message.into()).into())
}

impl Resources {
    fn patterns(&self, prefixed: bool) -> Vec<Pattern> {
        let usual = if prefixed { PatternType::Prefixed } else { PatternType::Literal };
        let named = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
        ];
        let named =
            named.into_iter().flat_map(|(kind, names)| names.iter().map(move |name| (kind, usual, name.clone())));
        let jobs = self.job.iter().map(|name| match name.as_str() {
            WILDCARD => (ResourceType::Group, PatternType::Prefixed, JOB_GROUP_PREFIX.to_owned()),
            _ => (ResourceType::Group, usual, format!("{JOB_GROUP_PREFIX}{name}")),
        });
        let cluster = self.cluster.then(|| (ResourceType::Cluster, PatternType::Literal, CLUSTER_NAME.to_owned()));
        let all = named.chain(jobs).chain(cluster);
        all.map(|(resource_type, pattern_type, name)| Pattern { resource_type, pattern_type, name }).collect()
    }

    /// True of every pattern if no resource is named.
    pub fn are_covered_by(&self, pattern: &Pattern) -> bool {
        let own = self.patterns(false);
        own.is_empty() || own.iter().any(|it| it.resource_type == pattern.resource_type && pattern.covers(&it.name))
    }
}

impl Grants {
    pub fn acls(&self) -> Result<Vec<Acl>> {
        let (patterns, principals) = (self.resources.patterns(self.prefixed), self.principals());
        if principals.is_empty() {
            return misuse("say whom it is for, with --allow or --deny");
        }
        if patterns.is_empty() {
            return misuse("name a resource, with --topic, --group, --transactional-id, --job or --cluster");
        }
        if !self.names_operations() {
            return misuse("say what is allowed or denied, with --operation, --producer or --consumer");
        }
        let hosts = if self.host.is_empty() { vec![WILDCARD.to_owned()] } else { self.host.clone() };
        let mut acls = BTreeSet::new();
        for pattern in patterns {
            let (kind, operations) = (pattern.resource_type, self.operations(pattern.resource_type));
            if operations.is_empty()
                || operations.iter().any(|it| *it != Operation::All && !kind.operations().contains(it))
            {
                return misuse(format!("for a {kind}, --operation takes All, {}", commas(kind.operations())));
            }
            if pattern.pattern_type == PatternType::Prefixed && pattern.name.contains(WILDCARD) {
                return misuse(format!("a prefix needs no {WILDCARD}, which in it would stand only for itself"));
            }
            if pattern.name != WILDCARD && pattern.name.ends_with(WILDCARD) {
                return misuse(format!(
                    "{WILDCARD} is a wildcard only by itself; give the name's start and --prefixed"
                ));
            }
            for (&operation, (permission, principal)) in
                operations.iter().flat_map(|it| principals.iter().map(move |whom| (it, whom)))
            {
                let entry = |host: &String| Entry {
                    principal: principal.clone(),
                    host: host.clone(),
                    operation,
                    permission: *permission,
                };
                acls.extend(hosts.iter().map(|host| Acl { pattern: pattern.clone(), entry: entry(host) }));
            }
        }
        acls.iter().try_for_each(Acl::check).or_else(misuse)?;
        Ok(Vec::from_iter(acls))
    }

    /// A kind of flag that is left out matches anything.
    pub fn selector(&self) -> Result<impl Fn(&Acl) -> bool> {
        let (patterns, principals) = (self.resources.patterns(self.prefixed), self.principals());
        if patterns.is_empty() && principals.is_empty() {
            return misuse("name a user with --allow or --deny, or a resource, or both");
        }
        Ok(move |Acl { pattern, entry }: &Acl| {
            (patterns.is_empty() || patterns.contains(pattern))
                && (principals.is_empty() || principals.contains(&(entry.permission, entry.principal.clone())))
                && (!self.names_operations() || self.operations(pattern.resource_type).contains(&entry.operation))
                && (self.host.is_empty() || self.host.contains(&entry.host))
        })
    }

    fn principals(&self) -> Vec<(Permission, String)> {
        let allowed = self.allow.iter().map(|principal| (Permission::Allow, principal.clone()));
        allowed.chain(self.deny.iter().map(|principal| (Permission::Deny, principal.clone()))).collect()
    }

    fn names_operations(&self) -> bool {
        self.producer || self.consumer || !self.operation.is_empty()
    }

    /// The two roles are those of Kafka's tool.
    fn operations(&self, resource_type: ResourceType) -> Vec<Operation> {
        use Operation::{Create, Describe, Read, Write};
        let (produce, consume): (&[_], &[_]) = match resource_type {
            ResourceType::Topic => (&[Write, Describe, Create], &[Read, Describe]),
            ResourceType::Group => (&[], &[Read]),
            ResourceType::TransactionalId => (&[Write, Describe], &[]),
            _ => (&[], &[]),
        };
        let roles = produce.iter().filter(|_| self.producer).chain(consume.iter().filter(|_| self.consumer));
        self.operation.iter().chain(roles).copied().collect()
    }
}
