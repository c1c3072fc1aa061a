//! A `kafka` table as a sink.

use skidway_plan::{Column, Payload, SinkMetadata, SinkPartitioner, SinkSpec};

use super::{Notices, StoredColumn, Table, kafka};
use crate::error::{Result, refuse};
use crate::relation::Field;

/// The sink, and its columns with their declared types.
pub(crate) fn sink(table: &Table, notices: &mut Notices) -> Result<(SinkSpec, Vec<Field>)> {
    let records = kafka::records(table, notices)?;
    let is_written = |column: &&StoredColumn| column.metadata.as_ref().is_none_or(|metadata| !metadata.is_virtual);
    let written: Vec<_> = table.columns.iter().filter(is_written).collect();
    let mut metadata = Vec::new();
    for (position, column) in written.iter().enumerate() {
        match column.metadata.as_ref().map(|metadata| &*metadata.key) {
            None => column.check_scalar()?,
            Some("topic") => metadata.push((SinkMetadata::Topic, position)),
            Some("timestamp") => metadata.push((SinkMetadata::Timestamp, position)),
            Some(key) => {
                let message =
                    format!("the metadata '{key}' cannot be written, only 'topic' and 'timestamp'; mark it VIRTUAL");
                return refuse(column.name.span.start, message);
            }
        }
    }
    if records.topics.len() > 1 && metadata.iter().all(|(kind, _)| *kind != SinkMetadata::Topic) {
        let message = format!(
            "table '{}' has several topics; to write it, add a column with METADATA FROM 'topic'",
            table.name.value
        );
        return refuse(table.name.span.start, message);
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
    let column = |column: &&StoredColumn| Column {
        name: column.name.value.clone(),
        sql_type: column.stored_type().carrier(),
        nullable: column.nullable,
    };
    let spec = SinkSpec {
        table: table.name.value.clone(),
        topics: records.topics,
        columns: written.iter().map(column).collect(),
        key: records.key_format.map(|format| payload(format, records.key_fields)),
        value: payload(records.value_format, records.value_fields),
        metadata,
        partitioner: partitioner(table)?,
    };
    Ok((spec, written.iter().map(|column| column.field()).collect()))
}

fn partitioner(table: &Table) -> Result<SinkPartitioner> {
    let Some(option) = table.option("sink.partitioner") else { return Ok(SinkPartitioner::Default) };
    Ok(match (option.one_of(&["default", "round-robin", "random", "fixed"])?, table.option("sink.parallelism")) {
        ("round-robin", _) => SinkPartitioner::RoundRobin,
        ("random", _) => SinkPartitioner::Random,
        ("fixed", Some(parallelism)) => {
            return parallelism.unsupported("with the 'fixed' partitioner, SET 'parallelism.default' instead");
        }
        ("fixed", None) => SinkPartitioner::Fixed,
        _ => SinkPartitioner::Default,
    })
}
