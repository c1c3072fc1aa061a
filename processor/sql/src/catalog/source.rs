//! A table as a source.

use std::collections::{BTreeMap, BTreeSet};

use skidway_plan::{
    Alignment, Bound, Column, EnvelopeField, ExpressionRef, Feed, Format, JsonOptions, SourceField, SourceMetadata,
    SourceSpec, SqlType, Startup, WatermarkEmit, WatermarkSpec,
};

use super::connector::{self, Connector};
use super::kafka::{self, Records};
use super::{Notices, Table, datagen};
use crate::error::{Result, refuse, suggestion};
use crate::syntax::Setting;

const DEFAULT_DISCOVERY_INTERVAL_MS: u64 = 5 * 60_000;

const METADATA: [(&str, SourceField); 14] = [
    ("topic", SourceField::Metadata(SourceMetadata::Topic)),
    ("partition", SourceField::Metadata(SourceMetadata::Partition)),
    ("offset", SourceField::Metadata(SourceMetadata::Offset)),
    ("leader-epoch", SourceField::Metadata(SourceMetadata::LeaderEpoch)),
    ("timestamp", SourceField::Metadata(SourceMetadata::Timestamp)),
    ("timestamp-type", SourceField::Metadata(SourceMetadata::TimestampType)),
    ("headers", SourceField::Metadata(SourceMetadata::Headers)),
    ("value.schema", SourceField::Envelope(EnvelopeField::Schema)),
    ("value.ingestion-timestamp", SourceField::Envelope(EnvelopeField::IngestionTimestamp)),
    ("value.source.timestamp", SourceField::Envelope(EnvelopeField::SourceTimestamp)),
    ("value.source.database", SourceField::Envelope(EnvelopeField::SourceDatabase)),
    ("value.source.schema", SourceField::Envelope(EnvelopeField::SourceSchema)),
    ("value.source.table", SourceField::Envelope(EnvelopeField::SourceTable)),
    ("value.source.properties", SourceField::Envelope(EnvelopeField::SourceProperties)),
];
/// What the Pulsar connectors call a record's timestamp.
pub(super) const PULSAR_TIMES: [&str; 4] = ["publishTime", "eventTime", "publish_time", "event_time"];

fn metadata(key: &str) -> Option<SourceField> {
    METADATA.into_iter().find(|(name, _)| *name == key).map(|(_, field)| field)
}

pub(super) fn metadata_type(key: &str) -> Option<SqlType> {
    match metadata(if PULSAR_TIMES.contains(&key) { "timestamp" } else { key })? {
        SourceField::Metadata(metadata) => Some(metadata.sql_type()),
        SourceField::Envelope(field) => Some(field.sql_type()),
        SourceField::Key(_) | SourceField::Value(_) => None,
    }
}

/// The source that decodes the `needed` columns, to which it adds an upsert table's key and any whose
/// absence must be noticed. The caller adds the [`watermark`].
pub(crate) fn source(table: &Table, needed: &mut BTreeSet<usize>, notices: &mut Notices) -> Result<SourceSpec> {
    let (connector, table) = connector::resolve(table, notices)?;
    match connector {
        Connector::Kafka | Connector::UpsertKafka => topic_source(&table, connector, needed, notices),
        Connector::Datagen => generated_source(&table, needed, notices),
        Connector::Print | Connector::Blackhole => {
            refuse(table.name.span.start, format!("table '{}' can be written, but not read", table.name.value))
        }
    }
}

fn column(table: &Table, index: usize) -> Column {
    Column::new(&table.columns[index].name.value, table.columns[index].stored_type().carrier())
}

fn generated_source(table: &Table, needed: &BTreeSet<usize>, notices: &mut Notices) -> Result<SourceSpec> {
    Ok(SourceSpec {
        table: table.name.value.clone(),
        feed: Feed::Generated(datagen::generator(table, needed, notices)?),
        topics: Vec::new(),
        upsert: false,
        columns: needed.iter().map(|&index| column(table, index)).collect(),
        fields: needed.iter().map(|&index| SourceField::Value(table.columns[index].name.value.clone())).collect(),
        key_format: None,
        value_format: Format::Json(JsonOptions::default()),
        key_layout: Vec::new(),
        value_layout: Vec::new(),
        startup: Startup::Earliest,
        bound: Bound::Unbounded,
        group_id: None,
        discovery_interval_ms: None,
        watermark: None,
    })
}

fn topic_source(
    table: &Table,
    connector: Connector,
    needed: &mut BTreeSet<usize>,
    notices: &mut Notices,
) -> Result<SourceSpec> {
    let (records, upsert) = (kafka::records(table, connector, notices)?, connector == Connector::UpsertKafka);
    if upsert {
        needed.extend(&table.primary_key);
    }
    let payloads =
        [(records.key_format.as_ref(), &records.key_fields), (Some(&records.value_format), &records.value_fields)];
    for (format, fields) in payloads {
        if matches!(format, Some(Format::Json(json)) if json.fail_on_missing_field) {
            needed.extend(fields.iter().map(|(_, column)| column));
        }
    }
    let bound = bound(table, notices)?;
    let interval = table.option("scan.topic-partition-discovery.interval").map(Setting::duration_ms).transpose()?;
    let interval_ms = interval.unwrap_or(DEFAULT_DISCOVERY_INTERVAL_MS);
    if let Some(level) = table.option("properties.isolation.level")
        && level.one_of(&["read_committed", "read_uncommitted"])? == "read_uncommitted"
    {
        notices.remarks.insert("a job reads only committed records, whatever 'properties.isolation.level' says".into());
    }
    let startup = match (startup(table, notices)?, table.option("scan.startup.mode")) {
        (startup, _) if !upsert => startup,
        (Startup::Earliest, _) | (_, None) => Startup::Earliest,
        (_, Some(mode)) => return mode.unsupported("an upsert table is read from its start, to know every key"),
    };
    if table.watermark.is_none() {
        let unheeded = table.options.iter().filter(|option| option.key.starts_with("scan.watermark."));
        notices.without_effect.extend(unheeded.map(|option| option.key.clone()));
    }
    let layout = |fields: &[(String, usize)]| {
        fields.iter().map(|(name, index)| Column { name: name.clone(), ..column(table, *index) }).collect()
    };
    Ok(SourceSpec {
        table: table.name.value.clone(),
        upsert,
        columns: needed.iter().map(|&index| column(table, index)).collect(),
        fields: needed.iter().map(|&index| field(table, &records, index)).collect::<Result<_>>()?,
        key_layout: layout(&records.key_fields),
        value_layout: layout(&records.value_fields),
        feed: records.pattern.map_or(Feed::Listed, Feed::Matching),
        topics: records.topics,
        key_format: records.key_format,
        value_format: records.value_format,
        startup,
        group_id: table.option("properties.group.id").map(|group| group.value.clone()),
        discovery_interval_ms: (interval_ms > 0 && bound == Bound::Unbounded).then_some(interval_ms),
        bound,
        watermark: None,
    })
}

/// A column that is in both the key and the value is read from the value.
fn field(table: &Table, records: &Records, index: usize) -> Result<SourceField> {
    let column = &table.columns[index];
    if let Some(declared) = &column.metadata {
        let (key, at) = (&declared.key, column.name.span.start);
        return match metadata(key) {
            Some(SourceField::Envelope(_)) if !matches!(records.value_format, Format::DebeziumJson { .. }) => {
                refuse(at, format!("only the format 'debezium-json' has the metadata '{key}'"))
            }
            Some(field) => Ok(field),
            None => {
                let advice = suggestion(key, METADATA.map(|(name, _)| name));
                refuse(at, format!("the metadata '{key}' is unknown or not supported{advice}"))
            }
        };
    }
    let named = |fields: &[(String, usize)]| fields.iter().find(|(_, at)| *at == index).map(|(name, _)| name.clone());
    Ok(match named(&records.key_fields) {
        Some(name) if named(&records.value_fields).is_none() => SourceField::Key(name),
        _ => SourceField::Value(column.name.value.clone()),
    })
}

fn startup(table: &Table, notices: &mut Notices) -> Result<Startup> {
    let reset = table.option("properties.auto.offset.reset").map(|reset| reset.one_of(&["earliest", "latest", "none"]));
    let reset = reset.transpose()?;
    if reset == Some("none") {
        notices
            .remarks
            .insert("a partition without a committed offset is read from its start; the job does not fail".into());
    }
    let from_group = Startup::GroupOffsets { reset_to_latest: reset == Some("latest") };
    let modes = ["group-offsets", "earliest-offset", "latest-offset", "timestamp", "specific-offsets"];
    Ok(match mode(table, "scan.startup", &modes, notices)? {
        ("earliest-offset", _) => Startup::Earliest,
        ("latest-offset", _) => Startup::Latest,
        ("timestamp", Some(companion)) => Startup::Timestamp(companion.number(0..=i64::MAX)?),
        (_, Some(companion)) => Startup::SpecificOffsets(offsets(table, companion)?),
        _ => from_group,
    })
}

fn bound(table: &Table, notices: &mut Notices) -> Result<Bound> {
    let modes = ["unbounded", "latest-offset", "group-offsets", "timestamp", "specific-offsets"];
    Ok(match mode(table, "scan.bounded", &modes, notices)? {
        ("latest-offset", _) => Bound::Latest,
        ("group-offsets", _) => {
            table.option("scan.bounded.mode").map(|mode| table.companion(mode, "properties.group.id")).transpose()?;
            Bound::GroupOffsets
        }
        ("timestamp", Some(companion)) => Bound::Timestamp(companion.number(0..=i64::MAX)?),
        (_, Some(companion)) => Bound::SpecificOffsets(offsets(table, companion)?),
        _ => Bound::Unbounded,
    })
}

/// `FAMILY.mode`, by default the first of `modes`, and the option that gives its time or offsets.
fn mode<'a>(
    table: &'a Table,
    family: &str,
    modes: &[&'static str],
    notices: &mut Notices,
) -> Result<(&'static str, Option<&'a Setting>)> {
    let option = table.option(&format!("{family}.mode"));
    let mode = option.map_or(Ok(modes[0]), |option| option.one_of(modes))?;
    let mut companion = None;
    for (user, name) in [("timestamp", "timestamp-millis"), ("specific-offsets", "specific-offsets")] {
        let key = format!("{family}.{name}");
        if let Some(option) = option.filter(|_| mode == user) {
            companion = Some(table.companion(option, &key)?);
        } else if table.option(&key).is_some() {
            notices.remarks.insert(format!("'{key}' has no effect unless '{family}.mode' is '{user}'"));
        }
    }
    Ok((mode, companion))
}

fn offsets(table: &Table, option: &Setting) -> Result<BTreeMap<i32, i64>> {
    if table.option("topic").is_none_or(|topics| topics.items().count() > 1) {
        return refuse(option.key_at, format!("'{}' needs a table with one topic", option.key));
    }
    let entry = |item: &str| {
        let (partition, offset) = item.split_once(',')?;
        let partition: i32 = partition.trim().strip_prefix("partition:")?.trim().parse().ok()?;
        let offset: i64 = offset.trim().strip_prefix("offset:")?.trim().parse().ok()?;
        (partition >= 0 && offset >= 0).then_some((partition, offset))
    };
    match option.items().map(entry).collect::<Option<BTreeMap<_, _>>>() {
        Some(offsets) if !offsets.is_empty() => Ok(offsets),
        _ => option.invalid("like 'partition:0,offset:42;partition:1,offset:300'"),
    }
}

/// How a table's source turns the values of `expression` into watermarks.
pub(crate) fn watermark(table: &Table, expression: ExpressionRef) -> Result<WatermarkSpec> {
    let option = |name| table.option(&format!("scan.watermark.{name}"));
    let strategy = option("emit.strategy").map(|option| option.one_of(&["on-periodic", "on-event"]));
    let alignment = match (option("alignment.group"), option("alignment.max-drift")) {
        (None, None) => None,
        (Some(first), _) | (_, Some(first)) => Some(Alignment {
            group: table.companion(first, "scan.watermark.alignment.group")?.value.clone(),
            max_drift_ms: table.companion(first, "scan.watermark.alignment.max-drift")?.duration_ms()?,
        }),
    };
    Ok(WatermarkSpec {
        expression,
        emit: if strategy.transpose()? == Some("on-event") { WatermarkEmit::OnEvent } else { WatermarkEmit::Periodic },
        idle_timeout_ms: option("idle-timeout").map(Setting::duration_ms).transpose()?,
        alignment,
    })
}
