//! The options of the `kafka` and `upsert-kafka` connectors that reading and writing share.

use std::collections::BTreeSet;

use skidway_plan::{Format, TopicPattern};

use super::connector::Connector;
use super::format::Named;
use super::{Notices, Table};
use crate::error::{Result, refuse, suggestion};
use crate::syntax::Setting;

/// Read here, by the source or by the sink.
const READ: [&str; 27] = [
    "connector",
    "topic",
    "topic-pattern",
    "format",
    "value.format",
    "value.fields-include",
    "key.format",
    "key.fields",
    "key.fields-prefix",
    "properties.bootstrap.servers",
    "properties.group.id",
    "properties.auto.offset.reset",
    "properties.isolation.level",
    "scan.startup.mode",
    "scan.startup.timestamp-millis",
    "scan.startup.specific-offsets",
    "scan.bounded.mode",
    "scan.bounded.timestamp-millis",
    "scan.bounded.specific-offsets",
    "scan.topic-partition-discovery.interval",
    "scan.watermark.emit.strategy",
    "scan.watermark.idle-timeout",
    "scan.watermark.alignment.group",
    "scan.watermark.alignment.max-drift",
    "sink.partitioner",
    "sink.delivery-guarantee",
    "sink.semantic",
];
const WITHOUT_EFFECT: [&str; 7] = [
    "scan.parallelism",
    "scan.watermark.alignment.update-interval",
    "sink.buffer-flush.interval",
    "sink.buffer-flush.max-rows",
    "sink.parallelism",
    "sink.transactional-id-prefix",
    "sink.transaction-naming-strategy",
];

/// Client settings that name Java code which would change the records.
const JAVA_CLASSES: [&str; 2] = ["properties.partitioner.class", "properties.interceptor.classes"];
const MAX_TOPIC_BYTES: usize = 249;

/// Where a table's records are, and how its columns lie in them.
pub(super) struct Records {
    /// Empty if there is a pattern.
    pub topics: Vec<String>,
    pub pattern: Option<TopicPattern>,
    pub key_format: Option<Format>,
    /// Each field's name and the position of its column in [`Table::columns`].
    pub key_fields: Vec<(String, usize)>,
    pub value_format: Format,
    pub value_fields: Vec<(String, usize)>,
}

pub(super) fn records(table: &Table, connector: Connector, notices: &mut Notices) -> Result<Records> {
    let value = match (table.option("format"), table.option("value.format")) {
        (Some(_), Some(second)) => return refuse(second.key_at, "'format' and 'value.format' mean the same; keep one"),
        (first, second) => first.or(second).map(|setting| Named::new(table, setting)).transpose()?,
    };
    let key = table.option("key.format").map(|setting| Named::new(table, setting)).transpose()?;
    check_names(table, &key.iter().chain(&value).flat_map(Named::option_names).collect::<Vec<_>>(), notices)?;
    let Some(value) = value else { return table.lacks("a 'format', such as 'json', in its WITH clause") };

    let is_upsert = connector == Connector::UpsertKafka;
    let holds_changes = |format: &&Named| format.setting.value == "debezium-json";
    if let Some(format) = key.iter().chain(is_upsert.then_some(&value)).find(holds_changes) {
        return format.setting.unsupported("it is a format for the values of a 'kafka' table");
    }
    if let Some(&first) = table.primary_key.first().filter(|_| !is_upsert && !holds_changes(&&value)) {
        let message = format!(
            "a 'kafka' table in '{}' only appends, so it has no PRIMARY KEY; \
             use 'upsert-kafka', or key its records with 'key.fields'",
            value.setting.value
        );
        return refuse(table.primary_key_at.unwrap_or(table.columns[first].name.span.start), message);
    }
    let key_columns = if is_upsert { upsert_key(table)? } else { listed_key(table)? };
    let include = table.option("value.fields-include").map(|option| option.one_of(&["ALL", "EXCEPT_KEY"]));
    let except_key = include.transpose()? == Some("EXCEPT_KEY");
    let key_fields = key_fields(table, &key_columns, except_key)?;
    let in_value = |index: usize| !except_key || !key_columns.contains(&index);
    let physical =
        table.columns.iter().enumerate().filter(|(index, column)| column.metadata.is_none() && in_value(*index));
    let value_fields: Vec<_> = physical.map(|(index, column)| (column.name.value.clone(), index)).collect();

    let columns =
        |fields: &[(String, usize)]| fields.iter().map(|(_, index)| &table.columns[*index]).collect::<Vec<_>>();
    let key_format = key.map(|key| key.format(&columns(&key_fields), notices)).transpose()?;
    let value_format = value.format(&columns(&value_fields), notices)?;
    let (topics, pattern) = topics(table)?;
    Ok(Records { topics, pattern, key_format, key_fields, value_format, value_fields })
}

fn check_names(table: &Table, of_formats: &[String], notices: &mut Notices) -> Result<()> {
    let known = || READ.into_iter().chain(WITHOUT_EFFECT).chain(of_formats.iter().map(String::as_str));
    let is_fixed = table.option("sink.partitioner").is_some_and(|option| option.value.eq_ignore_ascii_case("fixed"));
    for option in &table.options {
        let key = &*option.key;
        if JAVA_CLASSES.contains(&key) {
            return option.unsupported("no Java client is involved; choose partitions with 'sink.partitioner'");
        } else if key == "properties.bootstrap.servers" {
            notices.bootstrap_servers.insert(option.value.clone());
        } else if key == "sink.parallelism" && is_fixed {
            // There it decides which partitions are written.
        } else if WITHOUT_EFFECT.contains(&key) || (key.starts_with("properties.") && !READ.contains(&key)) {
            notices.without_effect.insert(key.into());
        } else if !known().any(|name| name == key) {
            return table.unknown(option, known());
        }
    }
    Ok(())
}

fn topics(table: &Table) -> Result<(Vec<String>, Option<TopicPattern>)> {
    match (table.option("topic"), table.option("topic-pattern")) {
        (None, None) => table.lacks("a 'topic' in its WITH clause"),
        (Some(_), Some(pattern)) => refuse(pattern.key_at, "a table has 'topic' or 'topic-pattern', and not both"),
        (None, Some(option)) => match TopicPattern::new(&option.value) {
            Ok(pattern) => Ok((Vec::new(), Some(pattern))),
            Err(_) => option.invalid("a regular expression without lookaround or backreferences"),
        },
        (Some(option), None) if option.items().next().is_none() || !option.items().all(is_topic_name) => {
            option.invalid("names of letters, digits, '.', '_' and '-', separated by ';'")
        }
        (Some(option), None) => {
            Ok((BTreeSet::from_iter(option.items()).into_iter().map(str::to_owned).collect(), None))
        }
    }
}

pub(super) fn is_topic_name(topic: &str) -> bool {
    (1..=MAX_TOPIC_BYTES).contains(&topic.len())
        && !matches!(topic, "." | "..")
        && topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn upsert_key(table: &Table) -> Result<Vec<usize>> {
    if table.primary_key.is_empty() {
        return table.lacks("a PRIMARY KEY (...) NOT ENFORCED, which says what a record replaces");
    }
    if table.option("key.format").is_none() {
        return table.lacks("a 'key.format', such as 'json', in its WITH clause");
    }
    if let Some(fields) = table.option("key.fields") {
        return fields.unsupported("an upsert table's key is its PRIMARY KEY");
    }
    Ok(table.primary_key.clone())
}

fn listed_key(table: &Table) -> Result<Vec<usize>> {
    let option: &Setting = match (table.option("key.format"), table.option("key.fields")) {
        (None, None) => return Ok(Vec::new()),
        (Some(format), _) => table.companion(format, "key.fields")?,
        (None, Some(fields)) => table.companion(fields, "key.format")?,
    };
    let physical = || table.columns.iter().enumerate().filter(|(_, column)| column.metadata.is_none());
    let mut columns = Vec::new();
    for name in option.items() {
        match physical().find(|(_, column)| column.name.value == name) {
            Some((index, _)) if !columns.contains(&index) => columns.push(index),
            Some(_) => return refuse(option.value_at, format!("'key.fields' names '{name}' twice")),
            None => {
                let advice = suggestion(name, physical().map(|(_, column)| &*column.name.value));
                return refuse(
                    option.value_at,
                    format!("'key.fields' names '{name}', which is not a stored column{advice}"),
                );
            }
        }
    }
    if columns.is_empty() { option.invalid("column names separated by ';'") } else { Ok(columns) }
}

/// The key's columns under the names that they have in it.
fn key_fields(table: &Table, columns: &[usize], except_key: bool) -> Result<Vec<(String, usize)>> {
    let names = columns.iter().map(|&index| (table.columns[index].name.value.clone(), index));
    let Some(prefix) = table.option("key.fields-prefix").filter(|prefix| !prefix.value.is_empty()) else {
        return Ok(names.collect());
    };
    if !except_key {
        return refuse(prefix.key_at, "'key.fields-prefix' needs 'value.fields-include' = 'EXCEPT_KEY'");
    }
    let stripped = |(name, index): (String, usize)| match name.strip_prefix(&prefix.value) {
        Some(field) => Ok((field.to_owned(), index)),
        None => refuse(prefix.value_at, format!("key column '{name}' must start with '{}'", prefix.value)),
    };
    names.map(stripped).collect()
}
