//! Creating a job's changelog topic.

use skidway_broker::metadata::Configs;
use skidway_processor::Changelog;

use super::placement::MAX_CHANGELOG_BATCH_BYTES;
use super::record::{ChangelogRecord, JobRecord};
use super::{JobError, Jobs};

/// Each partition that an epoch writes costs it several flushes.
const MAX_CHANGELOG_PARTITIONS: u16 = 8;
/// Segments are small and short, because the active one is never compacted and every restore reads all of it.
const CHANGELOG_SEGMENT_BYTES: usize = 32 << 20;
const CHANGELOG_SEGMENT_MS: i64 = 30_000;

impl Jobs {
    pub(super) async fn create_changelog(
        &self,
        record: &JobRecord,
        more: Configs,
    ) -> Result<ChangelogRecord, JobError> {
        let configs = [
            ("cleanup.policy", "compact".to_owned()),
            ("compression.type", "producer".to_owned()),
            ("unclean.leader.election.enable", "false".to_owned()),
            ("max.message.bytes", MAX_CHANGELOG_BATCH_BYTES.to_string()),
            ("segment.bytes", CHANGELOG_SEGMENT_BYTES.to_string()),
            ("segment.ms", CHANGELOG_SEGMENT_MS.to_string()),
            ("delete.retention.ms", Changelog::TOMBSTONE_RETENTION_MS.to_string()),
        ];
        let partitions = i32::from(record.parallelism.min(MAX_CHANGELOG_PARTITIONS));
        let configs = configs.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(more).collect();
        let topic = self.broker.ensure_topic(&record.changelog_name(), Some(partitions), configs).await?;
        // An earlier try may have made it, before a rescale.
        Ok(ChangelogRecord { topic: topic.id, partitions: topic.partitions.len() as i32 })
    }
}
