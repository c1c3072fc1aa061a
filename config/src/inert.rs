//! Kafka's topic settings that have no meaning here. They are stored and shown, because tools such as MirrorMaker
//! copy them from topic to topic.

use std::collections::BTreeMap;

use crate::value::parse_within;
use crate::{Kind, Setting};

const LEVEL: &str = "Recompression uses the codec's default level.";
const TIERED: &str = "There is no tiered storage.";
const THROTTLED: &str = "The node's throttle rates apply to every replica that a reassignment is adding.";
const ONE_FORMAT: &str = "Only record format 2 is stored and served.";

/// Name, type, Kafka's default, and why it changes nothing. Those that Kafka 4 removed have no default, and are
/// listed only for a topic that sets them.
const INERT: &[(&str, Kind, Option<&str>, &str)] = &[
    ("compression.gzip.level", Kind::Int, Some("-1"), LEVEL),
    ("compression.lz4.level", Kind::Int, Some("9"), LEVEL),
    ("compression.zstd.level", Kind::Int, Some("3"), LEVEL),
    ("file.delete.delay.ms", Kind::Long, Some("60000"), "A removed segment stays readable while a reader holds it."),
    ("follower.replication.throttled.replicas", Kind::List, Some(""), THROTTLED),
    ("leader.replication.throttled.replicas", Kind::List, Some(""), THROTTLED),
    ("local.retention.bytes", Kind::Long, Some("-2"), TIERED),
    ("local.retention.ms", Kind::Long, Some("-2"), TIERED),
    ("message.downconversion.enable", Kind::Boolean, None, ONE_FORMAT),
    ("message.format.version", Kind::String, None, ONE_FORMAT),
    (
        "message.timestamp.difference.max.ms",
        Kind::Long,
        None,
        "As in Kafka 4, `message.timestamp.before.max.ms` and `message.timestamp.after.max.ms` replace it.",
    ),
    ("preallocate", Kind::Boolean, Some("false"), "Segments grow as they are written."),
    ("remote.log.copy.disable", Kind::Boolean, Some("false"), TIERED),
    ("remote.log.delete.on.disable", Kind::Boolean, Some("false"), TIERED),
    ("remote.storage.enable", Kind::Boolean, Some("false"), TIERED),
];

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    INERT.iter().map(|(name, ..)| *name)
}

/// Returns `None` if the name is not one of these.
pub(crate) fn check(name: &str, value: &str) -> Option<Result<(), String>> {
    let (_, kind, ..) = INERT.iter().find(|(known, ..)| *known == name)?;
    Some(kind.check(value.trim()).and_then(|()| check_range(name, value.trim())))
}

/// What Kafka would refuse is refused here too, so that a topic's settings can be copied back to it.
fn check_range(name: &str, value: &str) -> Result<(), String> {
    let within =
        |min: i32, max: Option<i32>| parse_within::<i64>(value, Some(min.into()), max.map(f64::from)).map(drop);
    let is_replica =
        |item: &str| item.split_once(':').is_some_and(|(a, b)| [a, b].iter().all(|id| id.parse::<u32>().is_ok()));
    match name {
        "compression.gzip.level" if value != "-1" => within(1, Some(9)),
        "compression.lz4.level" => within(1, Some(17)),
        "compression.zstd.level" => within(-131_072, Some(22)),
        "file.delete.delay.ms" => within(0, None),
        "local.retention.bytes" | "local.retention.ms" => within(-2, None),
        "leader.replication.throttled.replicas" | "follower.replication.throttled.replicas"
            if value != "*" && !value.split(',').map(str::trim).all(|item| item.is_empty() || is_replica(item)) =>
        {
            Err("it must be *, or a list of PARTITION:BROKER".to_owned())
        }
        _ => Ok(()),
    }
}

pub(crate) fn list(overrides: &BTreeMap<String, String>) -> impl Iterator<Item = Setting> {
    all().filter_map(|setting| {
        let value = overrides.get(setting.name).cloned().or(setting.value)?;
        Some(Setting { value: Some(value), ..setting })
    })
}

pub(crate) fn all() -> impl Iterator<Item = Setting> {
    INERT.iter().map(|&(name, kind, default, help)| {
        let default = default.map(str::to_owned);
        Setting { name, kind, value: default.clone(), default, help, live: true, node_name: None }
    })
}
