//! Which connector a table names, and whether it knows all of the table's options.

use std::borrow::Cow;

use skidway_plan::Changes;

use super::{Notices, Table, pulsar};
use crate::error::{Result, refuse, suggestion};
use crate::syntax::Setting;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Connector {
    Kafka,
    UpsertKafka,
    Datagen,
    Print,
    Blackhole,
}

const NAMES: [&str; 7] = ["kafka", "upsert-kafka", "datagen", "print", "blackhole", "pulsar", "upsert-pulsar"];

impl Table {
    /// What reading the table gives. If its options are wrong, reading it is refused anyway.
    pub(crate) fn changes(&self) -> Changes {
        let is = |key, value| self.option(key).is_some_and(|option| option.value == value);
        if is("connector", "upsert-kafka") || is("connector", "upsert-pulsar") {
            Changes::Upserts
        } else if is("format", "debezium-json") || is("value.format", "debezium-json") {
            Changes::Retractions
        } else {
            Changes::Inserts
        }
    }

    pub(super) fn lacks<T>(&self, what: &str) -> Result<T> {
        refuse(self.name.span.start, format!("table '{}' needs {what}", self.name.value))
    }

    pub(super) fn unknown<'a, T>(&self, option: &Setting, known: impl IntoIterator<Item = &'a str>) -> Result<T> {
        let (table, key) = (&self.name.value, &option.key);
        refuse(option.key_at, format!("table '{table}' has an unknown option '{key}'{}", suggestion(key, known)))
    }

    /// Refuses an option that is in neither list.
    pub(super) fn check_names(&self, honoured: &[&str], without_effect: &[&str], notices: &mut Notices) -> Result<()> {
        for option in self.options.iter().filter(|option| !honoured.contains(&&*option.key)) {
            if !without_effect.contains(&&*option.key) {
                return self.unknown(option, honoured.iter().chain(without_effect).copied());
            }
            notices.without_effect.insert(option.key.clone());
        }
        Ok(())
    }

    /// For the connectors that have no records.
    pub(super) fn check_no_metadata(&self) -> Result<()> {
        match self.columns.iter().find(|column| column.metadata.is_some()) {
            Some(column) => refuse(column.name.span.start, "only a table on a topic has METADATA columns"),
            None => Ok(()),
        }
    }
}

/// The table's connector, and the table as that connector reads it.
pub(super) fn resolve<'a>(table: &'a Table, notices: &mut Notices) -> Result<(Connector, Cow<'a, Table>)> {
    check_not_legacy(table)?;
    let Some(option) = table.option("connector") else {
        let misspelt = table.options.iter().find(|option| !suggestion(&option.key, ["connector"]).is_empty());
        return misspelt.map_or_else(
            || table.lacks("'connector' = 'kafka' in its WITH clause"),
            |option| table.unknown(option, ["connector"]),
        );
    };
    let connector = match &*option.value {
        "kafka" | "pulsar" => Connector::Kafka,
        "upsert-kafka" | "upsert-pulsar" => Connector::UpsertKafka,
        "datagen" => Connector::Datagen,
        "print" => Connector::Print,
        "blackhole" => Connector::Blackhole,
        other => {
            let nearest = suggestion(other, NAMES);
            return option.unsupported(nearest.strip_prefix("; ").unwrap_or(alternative(other)));
        }
    };
    let is_pulsar = option.value.ends_with("pulsar");
    Ok((connector, if is_pulsar { Cow::Owned(pulsar::as_kafka(table, notices)?) } else { Cow::Borrowed(table) }))
}

fn alternative(connector: &str) -> &'static str {
    if connector.ends_with("-cdc") {
        "have Debezium write the changes to a topic, and read it with 'kafka' and 'format' = 'debezium-json'"
    } else if connector.contains("faker") {
        "make up rows with 'datagen'"
    } else {
        "use 'kafka' or 'upsert-kafka' on a topic, and copy between it and the other system with Kafka Connect"
    }
}

/// Names every option that is from before Flink 1.11, so that one edit mends the table.
fn check_not_legacy(table: &Table) -> Result<()> {
    let mut old = table.options.iter().filter_map(|option| Some((option, renamed(&option.key)?))).peekable();
    let Some(at) = old.peek().map(|(option, _)| option.key_at) else { return Ok(()) };
    let edits: Vec<_> = old.map(|(option, edit)| format!("for '{}' {edit}", option.key)).collect();
    refuse(at, format!("table '{}' has options from before Flink 1.11: {}", table.name.value, edits.join("; ")))
}

/// What to do about an old option.
fn renamed(key: &str) -> Option<String> {
    let write = |name: &str| Some(format!("write '{name}'"));
    let Some(name) = key.strip_prefix("connector.") else {
        return match key {
            "format.type" => write("format"),
            "update-mode" | "format.derive-schema" | "format.property-version" => Some("write nothing".into()),
            _ => key.strip_prefix("format.").and_then(|name| write(&format!("FORMAT.{name}"))),
        };
    };
    match name {
        "type" => write("connector"),
        "version" | "property-version" | "properties.zookeeper.connect" => Some("write nothing".into()),
        "startup-mode" => write("scan.startup.mode"),
        "startup-timestamp-millis" => write("scan.startup.timestamp-millis"),
        "sink-partitioner" | "sink-partitioner-class" => write("sink.partitioner"),
        _ if name.starts_with("specific-offsets") => write("scan.startup.specific-offsets"),
        _ if name.strip_prefix("properties.").is_some_and(|rest| rest.starts_with(char::is_numeric)) => {
            Some("write 'properties.KEY' = 'VALUE'".into())
        }
        same => write(same),
    }
}
