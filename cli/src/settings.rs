//! Settings on the command line, for topics and brokers alike.

use crate::client::{Change, ConfigEntry};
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

/// The assignments, then the names to return to their defaults.
pub fn changes(set: impl IntoIterator<Item = Change>, unset: Vec<String>) -> Vec<Change> {
    set.into_iter().chain(unset.into_iter().map(|name| Change { name, value: None })).collect()
}

pub fn changes_text(changes: &[Change], subject: &str) -> String {
    let line = |Change { name, value }: &Change| match value {
        Some(value) => output::printable(&format!("Set {name}={value} for {subject}.")),
        None => output::printable(&format!("Unset {name} for {subject}.")),
    };
    changes.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn table(entries: &[ConfigEntry]) -> String {
    let row =
        |entry: &ConfigEntry| [entry.name.clone(), output::or_dash(entry.value.as_ref()), entry.source.to_owned()];
    output::table(["SETTING", "VALUE", "SOURCE"], entries.iter().map(row))
}
