//! `skidway acl`.

mod selection;
mod wire;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::json;
use skidway_protocol::acl::{Acl, EVERY_USER, Entry, Pattern, PatternType, ResourceType};

use self::selection::{Grants, Resources, principal};
use crate::caution::Caution;
use crate::options::ClientOptions;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    options: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Allow or deny operations on resources
    #[command(after_help = "Examples:
  skidway acl add --allow shop --producer --topic orders
  skidway acl add --allow billing --consumer --topic orders --group billing
  skidway acl add --allow ann --operation all --topic ann- --job ann- --prefixed
  skidway acl add --deny '*' --operation delete --topic orders")]
    Add(Grants),
    /// List the ACLs, or those that bear on a principal or on resources
    #[command(after_help = "Examples:\n  skidway acl list\n  skidway acl list --topic orders --principal billing")]
    List {
        /// Only those that name this user, or every user
        #[arg(long, value_name = "USER", value_parser = principal)]
        principal: Option<String>,
        #[command(flatten)]
        resources: Resources,
    },
    /// Remove the ACLs that match every flag given
    #[command(after_help = "Examples:
  skidway acl remove --allow shop --producer --topic orders
  skidway acl remove --allow ann --dry-run    # all that ann is allowed")]
    Remove {
        #[command(flatten)]
        grants: Grants,
        #[command(flatten)]
        caution: Caution,
    },
}

pub fn run(Args { verb, options }: Args) -> Result<()> {
    match verb {
        Verb::Add(grants) => add(&grants, &options),
        Verb::List { principal, resources } => list(principal, &resources, &options),
        Verb::Remove { grants, caution } => remove(&grants, caution, &options),
    }
}

fn add(grants: &Grants, options: &ClientOptions) -> Result<()> {
    let acls = grants.acls()?;
    let mut client = options.connect()?;
    wire::create(&mut client, &acls).context("cannot add the ACLs")?;
    wire::settle(&mut client);
    options.format.print(&json!({"added": rows(&acls)}), |_| report("Added", &acls))
}

fn list(principal: Option<String>, resources: &Resources, options: &ClientOptions) -> Result<()> {
    let mut acls = wire::all(&mut options.connect()?)?;
    let is_theirs = |named: &str| principal.as_deref().is_none_or(|it| [it, EVERY_USER].contains(&named));
    acls.retain(|acl| resources.are_covered_by(&acl.pattern) && is_theirs(&acl.entry.principal));
    options.format.print(&rows(&acls), |_| table(&acls))
}

fn remove(grants: &Grants, caution: Caution, options: &ClientOptions) -> Result<()> {
    let selects = grants.selector()?;
    let mut client = options.connect()?;
    let acls = Vec::from_iter(wire::all(&mut client)?.into_iter().filter(selects));
    if acls.is_empty() {
        bail!("no ACL matches; `skidway acl list` shows them, and a prefixed one needs --prefixed");
    }
    if !caution.proceed(options, format_args!("remove {}", output::count(acls.len(), "ACL")))? {
        return options.format.print(&json!({"removed": [], "would_remove": rows(&acls)}), |_| table(&acls));
    }
    wire::delete(&mut client, &acls).context("cannot remove the ACLs")?;
    wire::settle(&mut client);
    options.format.print(&json!({"removed": rows(&acls)}), |_| report("Removed", &acls))
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    entry: &'a Entry,
    #[serde(flatten)]
    pattern: &'a Pattern,
}

fn rows(acls: &[Acl]) -> Vec<Row<'_>> {
    acls.iter().map(|Acl { pattern, entry }| Row { entry, pattern }).collect()
}

fn report(verb: &str, acls: &[Acl]) -> String {
    output::sections([format!("{verb} {}:\n", output::count(acls.len(), "ACL")), table(acls)])
}

fn table(acls: &[Acl]) -> String {
    let row = |Acl { pattern, entry }: &Acl| {
        let name = match (pattern.resource_type, pattern.pattern_type) {
            (ResourceType::Cluster, _) => "-".to_owned(),
            (_, PatternType::Prefixed) => format!("{} (prefix)", pattern.name),
            (_, PatternType::Literal) => pattern.name.clone(),
        };
        let (permission, operation) = (entry.permission.to_string(), entry.operation.to_string());
        [entry.principal.clone(), permission, operation, pattern.resource_type.to_string(), name, entry.host.clone()]
    };
    output::table(["PRINCIPAL", "PERMISSION", "OPERATION", "TYPE", "NAME", "HOST"], acls.iter().map(row))
}
