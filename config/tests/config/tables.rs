//! The tables of settings, and the reference that is generated from them.

use std::collections::{BTreeMap, BTreeSet};

use skidway_config::{CleanupPolicy, NodeSettings, TopicSettings};

use crate::load;

fn overrides(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, skidway_config::reference()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == skidway_config::reference();
    assert!(is_current, "run: UPDATE_DOCS=1 cargo test -p skidway-config reference");
}

#[test]
fn every_default_is_in_range_and_reads_back_from_its_text() {
    let (defaults, mut settings) = (NodeSettings::default(), NodeSettings::default());
    let all = defaults.list();
    for setting in &all {
        settings.set(setting.name, setting.default.as_deref().unwrap_or_default()).unwrap();
    }
    assert_eq!(NodeSettings { given: BTreeMap::new(), ..settings }, defaults);
    assert_eq!(BTreeSet::from_iter(all.iter().map(|setting| setting.name)).len(), all.len());
}

#[test]
fn milliseconds_win_over_minutes_and_minutes_over_hours_in_any_order() {
    let retention = |file| load(file, &[]).unwrap().settings.topic_defaults.retention_ms;
    assert_eq!(retention("log.retention.hours=2"), 7_200_000);
    assert_eq!(retention("log.retention.hours=-1"), -1);
    assert_eq!(retention("log.retention.minutes=2\nlog.retention.hours=2"), 120_000);
    assert_eq!(retention("log.retention.ms=2\nlog.retention.minutes=2"), 2);
    assert_eq!(retention("log.retention.hours=2\nlog.retention.ms=2"), 2);
    assert_eq!(load("log.roll.hours=1", &[]).unwrap().settings.topic_defaults.segment_ms, 3_600_000);
}

#[test]
fn a_topic_takes_the_nodes_defaults_and_its_own_overrides() {
    let node = load("message.max.bytes=5\nlog.segment.bytes=100", &[]).unwrap().settings;
    let own = overrides(&[("segment.bytes", " 200"), ("cleanup.policy", "delete, compact")]);
    let topic = TopicSettings::resolve(&node, &own).unwrap();
    assert_eq!((topic.max_message_bytes, topic.segment_bytes), (5, 200));
    assert_eq!(topic.cleanup_policy, CleanupPolicy { delete: true, compact: true });
    assert_eq!([1, 2, 3].map(|replicas| topic.min_insync_replicas_for(replicas)), [1, 1, 2]);
    assert!(NodeSettings::is_live("message.max.bytes") && !NodeSettings::is_live("node.id"));
}

#[test]
fn bad_topic_settings_are_refused_with_their_cause() {
    let refusal = |pairs| TopicSettings::resolve(&NodeSettings::default(), &overrides(pairs)).unwrap_err().to_string();
    assert!(refusal(&[("retention.msec", "1")]).ends_with("did you mean retention.ms?"));
    assert!(refusal(&[("cleanup.policy", "compacted")]).contains("it must be delete, compact"));
    assert!(refusal(&[("compression.type", "none")]).contains("producer, uncompressed, gzip"));
    assert!(refusal(&[("preallocate", "yes")]).ends_with("it must be true or false"));
    assert!(refusal(&[("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")]).contains("must not exceed"));
}

#[test]
fn every_topic_setting_of_kafka_4_is_listed_and_accepted() {
    let kafka = "cleanup.policy compression.gzip.level compression.lz4.level compression.type compression.zstd.level
        delete.retention.ms file.delete.delay.ms flush.messages flush.ms follower.replication.throttled.replicas
        index.interval.bytes leader.replication.throttled.replicas local.retention.bytes local.retention.ms
        max.compaction.lag.ms max.message.bytes message.timestamp.after.max.ms message.timestamp.before.max.ms
        message.timestamp.type min.cleanable.dirty.ratio min.compaction.lag.ms min.insync.replicas preallocate
        remote.log.copy.disable remote.log.delete.on.disable remote.storage.enable retention.bytes retention.ms
        segment.bytes segment.index.bytes segment.jitter.ms segment.ms unclean.leader.election.enable";
    let listed = TopicSettings::default().list(&BTreeMap::new());
    assert_eq!(Vec::from_iter(listed.iter().map(|setting| setting.name)), Vec::from_iter(kafka.split_whitespace()));
    // Only min.insync.replicas is unset, and as in Kafka a topic cannot give it as empty text.
    let all = listed.into_iter().map(|setting| (setting.name.to_owned(), setting.value.unwrap_or("2".into())));
    let expected = TopicSettings { min_insync_replicas: Some(2), ..TopicSettings::default() };
    assert_eq!(TopicSettings::resolve(&NodeSettings::default(), &all.collect()), Ok(expected));
}
