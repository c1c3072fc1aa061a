//! Writes `docs/configuration.md` from the tables.

use crate::node::canonical;
use crate::{Flag, NodeSettings, Setting, TopicSettings, inert, passed_over};

const TEMPLATE: &str = include_str!("reference.md");

/// The configuration reference, as Markdown.
pub fn reference() -> String {
    let topic = TopicSettings::default().meaningful();
    let is_topic_default = |setting: &Setting| topic.iter().any(|row| row.node_name == Some(setting.name));
    let node = NodeSettings::default().list().into_iter().filter(|setting| !is_topic_default(setting));
    let node_row = |row: Setting| {
        let help = if row.live { format!("{} Can be changed live.", row.help) } else { row.help.to_owned() };
        [code(row.name), row.kind.name().to_owned(), default(&row), help]
    };
    let topic_row = |row: &Setting| {
        let node_name = row.node_name.map(code).unwrap_or_default();
        [code(row.name), node_name, row.kind.name().to_owned(), default(row), row.help.to_owned()]
    };
    let flags = Flag::ALL.into_iter().map(|flag| <[_; 3]>::from(flag.names()).map(code));
    TEMPLATE
        .replace("{flags}", &table(flags))
        .replace("{node}", &table(node.map(node_row)))
        .replace("{topic}", &table(topic.iter().map(topic_row)))
        .replace("{inert}", &table(inert::all().map(|row| [code(row.name), row.help.to_owned()])))
        .replace("{families}", &wrapped(passed_over::families().map(|family| format!("{family}*"))))
        .replace("{names}", &wrapped(passed_over::names().filter(|name| canonical(name).is_none()).map(str::to_owned)))
}

fn code(text: &str) -> String {
    format!("`{text}`")
}

fn default(setting: &Setting) -> String {
    match setting.default.as_deref() {
        None | Some("") => "unset".to_owned(),
        Some("9223372036854775807" | "2147483647") => "no limit".to_owned(),
        Some(text) => code(text),
    }
}

fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    rows.map(|cells| format!("| {} |", cells.join(" | "))).collect::<Vec<_>>().join("\n")
}

fn wrapped(words: impl Iterator<Item = String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 116 => line.extend(["  ", &word]),
            _ => lines.push(word),
        }
    }
    lines.join("\n")
}
