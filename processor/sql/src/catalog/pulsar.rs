//! Tables written for the Pulsar connector, as the `kafka` tables that they run as.

use super::{Notices, Table};
use crate::error::Result;
use crate::syntax::Setting;

/// Each of these, and each name under it, is about reaching Pulsar or tuning its client.
const WITHOUT_EFFECT: [&str; 10] = [
    "service-url",
    "admin-url",
    "enable-key-hash-range",
    "generic",
    "properties",
    "pulsar",
    "scan.startup.sub-start-offset",
    "sink.delivery-guarantee",
    "source.subscription-name",
    "source.subscription-type",
];

pub(super) fn as_kafka(table: &Table, notices: &mut Notices) -> Result<Table> {
    let mut options = Vec::new();
    for option in &table.options {
        let with = |key: &str, value: &str| Setting { key: key.into(), value: value.into(), ..option.clone() };
        let (key, value) = (&*option.key, &*option.value);
        let is_under = |name: &str| key.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let translated = match key {
            "connector" => {
                let kafka = with(key, &value.replace("pulsar", "kafka"));
                // Pulsar's default start, which any option that says otherwise follows and so replaces.
                if value == "pulsar" {
                    options.insert(0, with("scan.startup.mode", "latest-offset"));
                }
                kafka
            }
            "topic" | "topics" => {
                let names: Vec<_> = value.split([';', ',']).map(|topic| local_name(topic.trim())).collect();
                with("topic", &names.join(";"))
            }
            "topic-pattern" => with(key, local_name(value)),
            "format" | "value.format" | "key.format" if value == "atomic" => with(key, "raw"),
            "scan.startup.mode" | "source.start.message-id" => with("scan.startup.mode", startup(option)?),
            "scan.startup.sub-name" => with("properties.group.id", value),
            "source.start.publish-time" => {
                options.push(with("scan.startup.mode", "timestamp"));
                with("scan.startup.timestamp-millis", value)
            }
            "partition.discovery.interval-millis" => with("scan.topic-partition-discovery.interval", value),
            "sink.message-router" | "sink.topic-routing-mode" => {
                let router = option.one_of(&["key-hash", "message-key-hash", "round-robin"])?;
                with("sink.partitioner", if router == "round-robin" { router } else { "default" })
            }
            _ if WITHOUT_EFFECT.into_iter().any(is_under) => {
                notices.without_effect.insert(key.into());
                continue;
            }
            _ => option.clone(),
        };
        options.push(translated);
    }
    let mut local = Table { options, ..table.clone() };
    for metadata in local.columns.iter_mut().filter_map(|column| column.metadata.as_mut()) {
        if super::source::PULSAR_TIMES.contains(&&*metadata.key) {
            metadata.key = "timestamp".into();
        }
    }
    let listed = local.option("topic").map(|topic| format!("topic {}", topic.value));
    if let Some(topics) = listed.or_else(|| Some(format!("topics matching {}", local.option("topic-pattern")?.value))) {
        let name = &table.name.value;
        notices.remarks.insert(format!("table '{name}' is written for Pulsar, and runs on this cluster's {topics}"));
    }
    Ok(local)
}

/// `name` of `persistent://tenant/namespace/name`.
fn local_name(topic: &str) -> &str {
    let path = topic.split_once("://").map_or(topic, |(_, path)| path);
    path.splitn(3, '/').nth(2).unwrap_or(topic)
}

fn startup(option: &Setting) -> Result<&'static str> {
    if option.value.eq_ignore_ascii_case("specific-offsets") {
        return option.unsupported("Pulsar's message ids mean nothing here, so start from a 'timestamp'");
    }
    let modes = ["earliest", "latest", "external-subscription", "timestamp", "earliest-offset", "latest-offset"];
    Ok(match option.one_of(&modes)? {
        "earliest" => "earliest-offset",
        "latest" => "latest-offset",
        "external-subscription" => "group-offsets",
        same => same,
    })
}
