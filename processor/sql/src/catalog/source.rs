//! A `kafka` table as a source.

use std::collections::{BTreeMap, BTreeSet};

use skidway_plan::{Bound, Column, Format, SourceField, SourceMetadata, SourceSpec, Startup, WatermarkEmit};

use super::kafka::{self, Records};
use super::{Notices, Table};
use crate::error::{Result, refuse, suggestion};
use crate::syntax::Setting;

const DEFAULT_DISCOVERY_INTERVAL_MS: u64 = 5 * 60_000;

const METADATA: [(&str, SourceMetadata); 6] = [
    ("topic", SourceMetadata::Topic),
    ("partition", SourceMetadata::Partition),
    ("offset", SourceMetadata::Offset),
    ("leader-epoch", SourceMetadata::LeaderEpoch),
    ("timestamp", SourceMetadata::Timestamp),
    ("timestamp-type", SourceMetadata::TimestampType),
];

pub(super) fn metadata(key: &str) -> Option<SourceMetadata> {
    METADATA.iter().find(|(name, _)| *name == key).map(|(_, metadata)| *metadata)
}

/// The source that decodes the `needed` columns, to which it adds any whose absence must be noticed.
/// The caller adds the watermark.
pub(crate) fn source(
    table: &Table,
    needed: &mut BTreeSet<usize>,
    notices: &mut Notices,
) -> Result<(SourceSpec, WatermarkEmit)> {
    let records = kafka::records(table, notices)?;
    let payloads =
        [(records.key_format.as_ref(), &records.key_fields), (Some(&records.value_format), &records.value_fields)];
    for (format, fields) in payloads {
        if matches!(format, Some(Format::Json(json)) if json.fail_on_missing_field) {
            needed.extend(fields.iter().map(|(_, column)| column));
        }
    }
    let fields = needed.iter().map(|&index| field(table, &records, index)).collect::<Result<_>>()?;
    let columns = needed.iter().map(|&index| &table.columns[index]);
    let bound = bound(table, notices)?;
    let interval = table.option("scan.topic-partition-discovery.interval").map(Setting::duration_ms).transpose()?;
    let interval_ms = interval.unwrap_or(DEFAULT_DISCOVERY_INTERVAL_MS);
    if let Some(level) = table.option("properties.isolation.level")
        && level.one_of(&["read_committed", "read_uncommitted"])? == "read_uncommitted"
    {
        notices.remarks.insert("a job reads only committed records, whatever 'properties.isolation.level' says".into());
    }
    let spec = SourceSpec {
        table: table.name.value.clone(),
        columns: columns.map(|column| Column::new(&column.name.value, column.stored_type().carrier())).collect(),
        fields,
        topics: records.topics,
        key_format: records.key_format,
        value_format: records.value_format,
        startup: startup(table, notices)?,
        group_id: table.option("properties.group.id").map(|group| group.value.clone()),
        discovery_interval_ms: (interval_ms > 0 && bound == Bound::Unbounded).then_some(interval_ms),
        bound,
        watermark: None,
    };
    Ok((spec, watermark_emit(table)?))
}

/// A column that is in both the key and the value is read from the value.
fn field(table: &Table, records: &Records, index: usize) -> Result<SourceField> {
    let column = &table.columns[index];
    if let Some(declared) = &column.metadata {
        let unknown = || {
            let advice = suggestion(&declared.key, METADATA.map(|(name, _)| name));
            refuse(
                column.name.span.start,
                format!("the metadata '{}' is unknown or not supported{advice}", declared.key),
            )
        };
        return metadata(&declared.key).map(SourceField::Metadata).map_or_else(unknown, Ok);
    }
    column.check_scalar()?;
    let named = |fields: &[(String, usize)]| fields.iter().find(|(_, at)| *at == index).map(|(name, _)| name.clone());
    Ok(match (named(&records.value_fields), named(&records.key_fields)) {
        (None, Some(name)) => SourceField::Key(name),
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
    if table.option("topic").is_some_and(|topics| topics.items().count() > 1) {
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

fn watermark_emit(table: &Table) -> Result<WatermarkEmit> {
    table.option("scan.watermark.idle-timeout").map(no_idle_timeout).transpose()?;
    if let Some(group) = table.option("scan.watermark.alignment.group") {
        return group.unsupported("remove it, and partitions are read at their own pace");
    }
    let strategy =
        table.option("scan.watermark.emit.strategy").map(|option| option.one_of(&["on-periodic", "on-event"]));
    Ok(if strategy.transpose()? == Some("on-event") { WatermarkEmit::OnEvent } else { WatermarkEmit::Periodic })
}

pub(super) fn no_idle_timeout(timeout: &Setting) -> Result<()> {
    match timeout.duration_ms()? {
        0 => Ok(()),
        _ => timeout
            .unsupported("remove it, and see that every partition gets records, as a quiet one holds windows open"),
    }
}
