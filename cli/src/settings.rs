//! Settings on the command line, for topics and brokers alike.

use crate::client::{Change, Client, ConfigEntry, Resource};
use crate::{output, units};

/// Reads `KEY=VALUE`. Where the name says what the value counts, it may carry a unit: `retention.ms=7d`.
pub fn assignment(text: &str) -> Result<Change, String> {
    let (name, value) = text.split_once('=').ok_or("it must be KEY=VALUE")?;
    let (name, value) = (name.trim(), value.trim());
    let scaled = match name.rsplit('.').next() {
        Some("ms") => units::duration(value).ok().map(|duration| duration.as_millis().to_string()),
        Some("bytes" | "rate") => units::size(value).ok().map(|bytes| bytes.to_string()),
        _ => None,
    };
    Ok(Change { name: name.to_owned(), value: Some(scaled.unwrap_or_else(|| value.to_owned())) })
}

/// Kafka's `--add-config a=1,b=[2,3]`.
#[derive(Clone)]
pub struct Assignments(pub Vec<Change>);

pub fn assignments(text: &str) -> Result<Assignments, String> {
    let mut depth = 0;
    let items = text.split(|c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    });
    items.map(|item| assignment(&item.replace(['[', ']'], ""))).collect::<Result<_, _>>().map(Assignments)
}

/// The assignments, then the names to return to their defaults.
pub fn changes(set: impl IntoIterator<Item = Change>, lists: Vec<Assignments>, unset: Vec<String>) -> Vec<Change> {
    let set = set.into_iter().chain(lists.into_iter().flat_map(|list| list.0));
    set.chain(unset.into_iter().map(|name| Change { name, value: None })).collect()
}

/// Makes the changes, or in a dry run has them checked.
pub fn apply(client: &mut Client, resource: Resource, changes: &[Change], dry_run: bool) -> anyhow::Result<()> {
    if dry_run { client.check_configs(resource, changes) } else { client.alter_configs(resource, changes) }
}

pub fn changes_text(changes: &[Change], subject: &str, dry_run: bool) -> String {
    let (set, unset) = if dry_run { ("Would set", "Would unset") } else { ("Set", "Unset") };
    let line = |Change { name, value }: &Change| match value {
        Some(value) => output::printable(&format!("{set} {name}={value} for {subject}.")),
        None => output::printable(&format!("{unset} {name} for {subject}.")),
    };
    changes.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn table(entries: &[ConfigEntry]) -> String {
    let row =
        |entry: &ConfigEntry| [entry.name.clone(), output::or_dash(entry.value.as_ref()), entry.source.to_owned()];
    output::table(["SETTING", "VALUE", "SOURCE"], entries.iter().map(row))
}
