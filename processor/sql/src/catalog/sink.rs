//! A table as a sink.

use skidway_plan::{Column, Destination, Format, JsonOptions, Payload, SinkMetadata, SinkPartitioner, SinkSpec};

use super::connector::{self, Connector};
use super::{Notices, StoredColumn, Table, UserFunctions, kafka};
use crate::error::{Result, refuse};
use crate::relation::Field;
use crate::syntax::Setting;

/// The sink, and its columns with their declared types.
pub(crate) fn sink(table: &Table, functions: &UserFunctions, notices: &mut Notices) -> Result<(SinkSpec, Vec<Field>)> {
    let (connector, table) = connector::resolve(table, notices)?;
    let spec = match connector {
        Connector::Kafka | Connector::UpsertKafka => topic_sink(&table, connector, functions, notices)?,
        Connector::Print => {
            table.check_names(&["connector", "print-identifier", "standard-error"], &["sink.parallelism"], notices)?;
            let identifier = table.option("print-identifier").map(|option| option.value.clone());
            let standard_error = table.option("standard-error").map_or(Ok(false), Setting::flag)?;
            without_topics(&table, Destination::Print { identifier, standard_error })?
        }
        Connector::Blackhole => {
            table.check_names(&["connector"], &[], notices)?;
            without_topics(&table, Destination::Blackhole)?
        }
        Connector::Datagen => {
            return refuse(table.name.span.start, format!("table '{}' can be read, but not written", table.name.value));
        }
    };
    Ok((spec, table.columns.iter().filter(is_written).map(StoredColumn::field).collect()))
}

fn is_written(column: &&StoredColumn) -> bool {
    column.metadata.as_ref().is_none_or(|metadata| !metadata.is_virtual)
}

fn column(column: &StoredColumn) -> Column {
    Column { name: column.name.value.clone(), sql_type: column.stored_type().carrier(), nullable: column.nullable }
}

fn without_topics(table: &Table, destination: Destination) -> Result<SinkSpec> {
    table.check_no_metadata()?;
    Ok(SinkSpec {
        table: table.name.value.clone(),
        destination,
        topics: Vec::new(),
        columns: table.columns.iter().map(column).collect(),
        key: None,
        value: Payload { format: Format::Json(JsonOptions::default()), fields: Vec::new() },
        metadata: Vec::new(),
        partitioner: SinkPartitioner::Default,
    })
}

fn topic_sink(
    table: &Table,
    connector: Connector,
    functions: &UserFunctions,
    notices: &mut Notices,
) -> Result<SinkSpec> {
    let (records, upsert) = (kafka::records(table, connector, notices)?, connector == Connector::UpsertKafka);
    let (name, at) = (&table.name.value, table.name.span.start);
    if let Some(pattern) = table.option("topic-pattern") {
        return pattern.unsupported("to write the table, list its topics, as in 'topic' = 'one;two'");
    }
    if matches!(records.value_format, Format::DebeziumJson { schema_include: true, .. }) {
        return refuse(
            at,
            format!("'debezium-json' is written without a schema; remove 'schema-include' from table '{name}'"),
        );
    }
    let metadata = metadata(table)?;
    if records.topics.len() > 1 && metadata.iter().all(|(kind, _)| *kind != SinkMetadata::Topic) {
        return refuse(
            at,
            format!("table '{name}' has several topics; to write it, add a column with METADATA FROM 'topic'"),
        );
    }
    for guarantee in ["sink.delivery-guarantee", "sink.semantic"].into_iter().filter_map(|key| table.option(key)) {
        if guarantee.one_of(&["exactly-once", "at-least-once", "none"])? != "exactly-once" {
            notices.remarks.insert(format!("a job always writes exactly once, whatever '{}' says", guarantee.key));
        }
    }
    let payload = |format, fields: Vec<(String, usize)>| {
        let position = |index: usize| table.columns[..index].iter().filter(is_written).count();
        Payload { format, fields: fields.into_iter().map(|(name, index)| (name, position(index))).collect() }
    };
    Ok(SinkSpec {
        table: name.clone(),
        destination: if upsert { Destination::UpsertKafka } else { Destination::Kafka },
        topics: records.topics,
        columns: table.columns.iter().filter(is_written).map(column).collect(),
        key: records.key_format.map(|format| payload(format, records.key_fields)),
        value: payload(records.value_format, records.value_fields),
        metadata,
        partitioner: partitioner(table, upsert, functions)?,
    })
}

fn metadata(table: &Table) -> Result<Vec<(SinkMetadata, usize)>> {
    let mut metadata = Vec::new();
    for (position, column) in table.columns.iter().filter(is_written).enumerate() {
        let kind = match column.metadata.as_ref().map(|metadata| &*metadata.key) {
            None => continue,
            Some("topic") => SinkMetadata::Topic,
            Some("timestamp") => SinkMetadata::Timestamp,
            Some("headers") => SinkMetadata::Headers,
            Some(key) => {
                let message =
                    format!("the metadata '{key}' cannot be written, only 'topic', 'timestamp' and 'headers'");
                return refuse(column.name.span.start, format!("{message}; mark it VIRTUAL"));
            }
        };
        metadata.push((kind, position));
    }
    Ok(metadata)
}

fn partitioner(table: &Table, upsert: bool, functions: &UserFunctions) -> Result<SinkPartitioner> {
    let Some(option) = table.option("sink.partitioner") else { return Ok(SinkPartitioner::Default) };
    if let Some(partitioner) = functions.partitioner(&option.value).filter(|_| !upsert) {
        return Ok(SinkPartitioner::Custom(partitioner));
    }
    Ok(match option.one_of(&["default", "round-robin", "random", "fixed"])? {
        "default" => SinkPartitioner::Default,
        _ if upsert => return option.unsupported("an upsert table keeps each key's changes on one partition"),
        "round-robin" => SinkPartitioner::RoundRobin,
        "random" => SinkPartitioner::Random,
        _ => SinkPartitioner::Fixed(
            table.option("sink.parallelism").map(|tasks| tasks.number(1..=u16::MAX)).transpose()?,
        ),
    })
}
