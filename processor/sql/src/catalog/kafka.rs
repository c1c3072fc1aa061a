//! The options of the `kafka` connector that reading and writing share.

use skidway_plan::Format;

use super::{Notices, Table, json};
use crate::error::{Result, refuse, suggestion};
use crate::syntax::Setting;

/// Read here, by the source or by the sink.
const READ: [&str; 26] = [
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
    "sink.partitioner",
    "sink.delivery-guarantee",
    "sink.semantic",
];
const WITHOUT_EFFECT: [&str; 6] = [
    "scan.parallelism",
    "scan.watermark.alignment.max-drift",
    "scan.watermark.alignment.update-interval",
    "sink.parallelism",
    "sink.transactional-id-prefix",
    "sink.transaction-naming-strategy",
];

/// Client settings that name Java code which would change the records.
const JAVA_CLASSES: [&str; 2] = ["properties.partitioner.class", "properties.interceptor.classes"];
const MAX_TOPIC_BYTES: usize = 249;

/// Where a table's records are, and how its columns lie in them.
pub(super) struct Records {
    pub topics: Vec<String>,
    pub key_format: Option<Format>,
    /// Each field's name and the position of its column in [`Table::columns`].
    pub key_fields: Vec<(String, usize)>,
    pub value_format: Format,
    pub value_fields: Vec<(String, usize)>,
}

pub(super) fn records(table: &Table, notices: &mut Notices) -> Result<Records> {
    check_connector(table)?;
    let formats: Vec<_> =
        ["format", "value.format", "key.format"].into_iter().filter_map(|key| table.option(key)).collect();
    let key_format = table.option("key.format").map(|format| json::format(table, format, notices)).transpose()?;
    let value_format = match (table.option("format"), table.option("value.format")) {
        (Some(_), Some(second)) => return refuse(second.key_at, "'format' and 'value.format' mean the same; keep one"),
        (first, second) => first.or(second).map(|format| json::format(table, format, notices)).transpose()?,
    };
    check_names(table, &formats, notices)?;
    let Some(value_format) = value_format else { return missing(table, "'format' = 'json'") };
    if let Some(at) = table.primary_key {
        return refuse(
            at,
            "a 'kafka' table in JSON only appends, so it has no PRIMARY KEY; key its records with 'key.fields'",
        );
    }
    let key_fields = key_fields(table)?;
    let include = table.option("value.fields-include").map(|option| option.one_of(&["ALL", "EXCEPT_KEY"]));
    let except_key = include.transpose()? == Some("EXCEPT_KEY");
    if let Some(prefix) = table.option("key.fields-prefix").filter(|prefix| !prefix.value.is_empty() && !except_key) {
        return refuse(prefix.key_at, "'key.fields-prefix' needs 'value.fields-include' = 'EXCEPT_KEY'");
    }
    let in_value = |index: usize| !except_key || key_fields.iter().all(|(_, key)| *key != index);
    let physical =
        table.columns.iter().enumerate().filter(|(index, column)| column.metadata.is_none() && in_value(*index));
    let value_fields = physical.map(|(index, column)| (column.name.value.clone(), index)).collect();
    Ok(Records { topics: topics(table)?, key_format, key_fields, value_format, value_fields })
}

fn missing<T>(table: &Table, option: &str) -> Result<T> {
    refuse(table.name.span.start, format!("table '{}' needs {option} in its WITH clause", table.name.value))
}

fn check_connector(table: &Table) -> Result<()> {
    if let Some(old) = table.options.iter().find(|option| option.key.starts_with("connector.")) {
        let new = match old.key.trim_start_matches("connector.") {
            "type" | "version" => "connector",
            "startup-mode" => "scan.startup.mode",
            same => same,
        };
        return refuse(old.key_at, format!("'{}' is from before Flink 1.11; write '{new}'", old.key));
    }
    match table.option("connector") {
        Some(connector) if connector.value == "kafka" => Ok(()),
        Some(connector) => connector.unsupported("the only connector is 'kafka'"),
        None => check_names(table, &[], &mut Notices::default()).and_then(|()| missing(table, "'connector' = 'kafka'")),
    }
}

fn check_names(table: &Table, formats: &[&Setting], notices: &mut Notices) -> Result<()> {
    let of_formats: Vec<_> = formats.iter().flat_map(|format| json::option_names(format)).collect();
    let known = || READ.into_iter().chain(WITHOUT_EFFECT).chain(of_formats.iter().map(String::as_str));
    for option in &table.options {
        let key = &*option.key;
        if JAVA_CLASSES.contains(&key) {
            return option.unsupported("no Java client is involved; choose partitions with 'sink.partitioner'");
        } else if key == "properties.bootstrap.servers" {
            notices.bootstrap_servers.insert(option.value.clone());
        } else if WITHOUT_EFFECT.contains(&key) || (key.starts_with("properties.") && !READ.contains(&key)) {
            notices.without_effect.insert(key.into());
        } else if !known().any(|name| name == key) {
            let (table, advice) = (&table.name.value, suggestion(key, known()));
            return refuse(option.key_at, format!("table '{table}' has an unknown option '{key}'{advice}"));
        }
    }
    Ok(())
}

fn topics(table: &Table) -> Result<Vec<String>> {
    if let Some(pattern) = table.option("topic-pattern") {
        return pattern.unsupported("list the topics, as in 'topic' = 'one;two'");
    }
    let Some(option) = table.option("topic") else { return missing(table, "a 'topic'") };
    let is_legal = |topic: &str| {
        topic.len() <= MAX_TOPIC_BYTES
            && !matches!(topic, "." | "..")
            && topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    if option.items().next().is_none() || !option.items().all(is_legal) {
        return option.invalid("names of letters, digits, '.', '_' and '-', separated by ';'");
    }
    Ok(option.items().collect::<std::collections::BTreeSet<_>>().into_iter().map(str::to_owned).collect())
}

fn key_fields(table: &Table) -> Result<Vec<(String, usize)>> {
    let option = match (table.option("key.format"), table.option("key.fields")) {
        (None, None) => return Ok(Vec::new()),
        (Some(format), _) => table.companion(format, "key.fields")?,
        (None, Some(fields)) => table.companion(fields, "key.format")?,
    };
    let prefix = table.option("key.fields-prefix").map_or("", |prefix| &prefix.value);
    let physical = || table.columns.iter().enumerate().filter(|(_, column)| column.metadata.is_none());
    let mut fields: Vec<(String, usize)> = Vec::new();
    for name in option.items() {
        let Some((index, _)) = physical().find(|(_, column)| column.name.value == name) else {
            let advice = suggestion(name, physical().map(|(_, column)| &*column.name.value));
            return refuse(
                option.value_at,
                format!("'key.fields' names '{name}', which is not a stored column{advice}"),
            );
        };
        match name.strip_prefix(prefix) {
            Some(field) if fields.iter().all(|(_, earlier)| *earlier != index) => fields.push((field.into(), index)),
            Some(_) => return refuse(option.value_at, format!("'key.fields' names '{name}' twice")),
            None => return refuse(option.value_at, format!("key column '{name}' must start with '{prefix}'")),
        }
    }
    if fields.is_empty() { option.invalid("column names separated by ';'") } else { Ok(fields) }
}
