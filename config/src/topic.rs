//! A topic's settings. The name in brackets is the node setting that gives the default.

use std::collections::BTreeMap;

use crate::value::{Kind, Value};
use crate::{NodeSettings, Setting, SettingError, inert};

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

settings! {
    /// The settings in force for one topic. A negative retention means no limit.
    #[derive(Clone, Debug, PartialEq)]
    pub struct TopicSettings {
        /// `delete` removes old segments, `compact` keeps each key's latest record, and `compact,delete` does both.
        "cleanup.policy" ["log.cleanup.policy"] => cleanup_policy: CleanupPolicy = CleanupPolicy::DELETE;
        /// `producer` stores batches as they came. `uncompressed`, `gzip`, `snappy`, `lz4` or `zstd` recompresses them.
        "compression.type" ["compression.type"] => compression_type: CompressionType = CompressionType::Producer;
        /// How long compaction keeps tombstones and transaction markers.
        "delete.retention.ms" ["log.cleaner.delete.retention.ms"] => delete_retention_ms: i64 = DAY_MS, min 0;
        /// Flush to disk after this many records. With 1, a record is acknowledged only once every in-sync replica has
        /// fsynced it.
        "flush.messages" ["log.flush.interval.messages"] => flush_messages: i64 = i64::MAX, min 1;
        /// Flush a record to disk within this time, if that is sooner than `log.flush.scheduler.interval.ms`.
        "flush.ms" ["log.flush.interval.ms"] => flush_ms: i64 = i64::MAX, min 0;
        /// The bytes of log between index entries.
        "index.interval.bytes" ["log.index.interval.bytes"] => index_interval_bytes: i32 = 4096, min 0;
        /// The longest that a record may wait to become eligible for compaction.
        "max.compaction.lag.ms" ["log.cleaner.max.compaction.lag.ms"] => max_compaction_lag_ms: i64 = i64::MAX, min 1;
        /// The largest batch, as stored.
        "max.message.bytes" ["message.max.bytes"] => max_message_bytes: i32 = 1_048_588, min 0;
        /// How far a record's timestamp may lie after the node's clock.
        "message.timestamp.after.max.ms" ["log.message.timestamp.after.max.ms"] =>
            message_timestamp_after_max_ms: i64 = 3_600_000, min 0;
        /// How far a record's timestamp may lie before the node's clock.
        "message.timestamp.before.max.ms" ["log.message.timestamp.before.max.ms"] =>
            message_timestamp_before_max_ms: i64 = i64::MAX, min 0;
        /// `CreateTime` keeps the producer's timestamps, and `LogAppendTime` replaces them with the node's clock.
        "message.timestamp.type" ["log.message.timestamp.type"] =>
            message_timestamp_type: TimestampType = TimestampType::CreateTime;
        /// The share of a log that must be uncompacted before compaction runs.
        "min.cleanable.dirty.ratio" ["log.cleaner.min.cleanable.ratio"] =>
            min_cleanable_dirty_ratio: f64 = 0.5, min 0, max 1;
        /// How long a record is safe from compaction.
        "min.compaction.lag.ms" ["log.cleaner.min.compaction.lag.ms"] => min_compaction_lag_ms: i64 = 0, min 0;
        /// The in-sync replicas that `acks=all` needs. Unset: 2 with three or more replicas, otherwise 1.
        "min.insync.replicas" ["min.insync.replicas"] => min_insync_replicas: Option<i32> = None, min 1;
        /// The size that retention trims each partition towards. -1 means no limit.
        "retention.bytes" ["log.retention.bytes"] => retention_bytes: i64 = -1;
        /// The age at which retention removes a segment. -1 means no limit.
        "retention.ms" ["log.retention.ms"] => retention_ms: i64 = 7 * DAY_MS, min -1;
        /// The size at which a new segment is started.
        "segment.bytes" ["log.segment.bytes"] => segment_bytes: i32 = 1 << 30, min 14;
        /// The size of index at which a new segment is started.
        "segment.index.bytes" ["log.index.size.max.bytes"] => segment_index_bytes: i32 = 10 << 20, min 4;
        /// The most that is subtracted from `segment.ms`, so that partitions do not all roll at once.
        "segment.jitter.ms" ["log.roll.jitter.ms"] => segment_jitter_ms: i64 = 0, min 0;
        /// The age at which a new segment is started.
        "segment.ms" ["log.roll.ms"] => segment_ms: i64 = 7 * DAY_MS, min 1;
        /// Whether a replica that may lack committed records can become leader when no other is left.
        "unclean.leader.election.enable" ["unclean.leader.election.enable"] =>
            unclean_leader_election_enable: bool = false;
    }
}

impl TopicSettings {
    /// Whether it is one of Kafka's settings that are stored and have no meaning here.
    pub fn is_inert(name: &str) -> bool {
        inert::names().any(|known| known == name)
    }

    /// The node's defaults with one topic's own settings laid over them.
    pub fn resolve(node: &NodeSettings, overrides: &BTreeMap<String, String>) -> Result<Self, SettingError> {
        let mut settings = node.topic_defaults.clone();
        for (name, value) in overrides {
            settings.set(name, value)?;
            if name == "min.insync.replicas" && settings.min_insync_replicas.is_none() {
                return Err(SettingError::invalid(name, value, "it must be a whole number".to_owned()));
            }
        }
        settings.check()?;
        Ok(settings)
    }

    /// Kafka's settings that have no meaning here are checked as Kafka checks them, and change nothing.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SettingError> {
        match self.set_row(name, value).or_else(|| inert::check(name, value)) {
            Some(outcome) => outcome.map_err(|cause| SettingError::invalid(name, value, cause)),
            None => Err(SettingError::unknown(name, Self::NAMES.iter().map(|(name, _)| *name).chain(inert::names()))),
        }
    }

    /// Every topic setting, by name. `overrides` supplies the values of those that have no meaning here.
    pub fn list(&self, overrides: &BTreeMap<String, String>) -> Vec<Setting> {
        let mut settings = self.meaningful();
        settings.extend(inert::list(overrides));
        settings.sort_by_key(|setting| setting.name);
        settings
    }

    pub(crate) fn meaningful(&self) -> Vec<Setting> {
        self.rows().into_iter().map(|setting| Setting { live: true, ..setting }).collect()
    }

    /// `min.insync.replicas` with its default applied.
    pub fn min_insync_replicas_for(&self, replication_factor: usize) -> usize {
        self.min_insync_replicas.map_or(if replication_factor >= 3 { 2 } else { 1 }, |count| count as usize)
    }

    /// The record timestamps that a producer may send at `now_ms`.
    pub fn allowed_timestamps(&self, now_ms: i64) -> std::ops::RangeInclusive<i64> {
        if self.message_timestamp_type == TimestampType::LogAppendTime {
            return i64::MIN..=i64::MAX;
        }
        now_ms.saturating_sub(self.message_timestamp_before_max_ms)
            ..=now_ms.saturating_add(self.message_timestamp_after_max_ms)
    }

    pub(crate) fn check(&self) -> Result<(), SettingError> {
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms {
            let cause = format!("it must not exceed max.compaction.lag.ms, which is {}", self.max_compaction_lag_ms);
            return Err(SettingError::Conflict { name: "min.compaction.lag.ms", cause });
        }
        Ok(())
    }
}

/// With neither, a topic keeps everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanupPolicy {
    pub delete: bool,
    pub compact: bool,
}

impl CleanupPolicy {
    pub const DELETE: Self = Self { delete: true, compact: false };
    pub const COMPACT: Self = Self { delete: false, compact: true };
}

impl Value for CleanupPolicy {
    const KIND: Kind = Kind::List;

    fn parse(text: &str) -> Result<Self, String> {
        let mut policy = Self { delete: false, compact: false };
        for item in Vec::<String>::parse(text)? {
            match item.as_str() {
                "delete" => policy.delete = true,
                "compact" => policy.compact = true,
                _ => return Err("it must be delete, compact, or both with a comma".to_owned()),
            }
        }
        Ok(policy)
    }

    fn text(&self) -> Option<String> {
        let items = [self.compact.then_some("compact"), self.delete.then_some("delete")];
        Some(items.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}

choices! {
    /// Every name but `producer` also parses as the protocol's `Codec`.
    pub enum CompressionType {
        Producer = "producer",
        Uncompressed = "uncompressed",
        Gzip = "gzip",
        Snappy = "snappy",
        Lz4 = "lz4",
        Zstd = "zstd",
    }
}

choices! {
    pub enum TimestampType {
        CreateTime = "CreateTime",
        LogAppendTime = "LogAppendTime",
    }
}
