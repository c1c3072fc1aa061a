//! The group coordinator: who is in each group, what they are assigned, and the offsets they have committed.

mod classic;
mod commits;
mod consumer;
mod embedded;
mod jobs;
mod listing;
mod members;
mod offsets;
mod record;
mod removal;
mod shard;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use skidway_config::NodeSettings;
use skidway_protocol::ErrorCode;

pub(crate) use commits::{CommitKind, NewOffset};
pub(crate) use consumer::Refusal;
pub use jobs::JOB_GROUP_PREFIX;
pub(crate) use jobs::{DeleteJobOffsets, FetchOffsets, MirrorJobOffsets, check_writable};
pub(crate) use members::{Answer, Join};
pub(crate) use shard::{Claim, Client, GroupShard};
use shard::{Limits, Step};

use crate::Broker;
use crate::coordinator::{self, Hold, Role, Shards};
use crate::metadata::{Image, OFFSETS_TOPIC};

/// Kafka's default, for clusters. A lone node is usually a developer's, who would rather not wait.
const CLUSTER_REBALANCE_DELAY_MS: i64 = 3000;

impl Role for GroupShard {
    const TOPIC: &'static str = OFFSETS_TOPIC;
    const LIMITS_BATCHES: bool = true;

    fn partitions(settings: &NodeSettings) -> i32 {
        settings.offsets_topic_num_partitions
    }

    fn shards(broker: &Broker) -> &Shards<Self> {
        &broker.groups
    }

    fn create(settings: &NodeSettings, image: &Image) -> Self {
        let narrow = |duration_ms: i64| i32::try_from(duration_ms).unwrap_or(i32::MAX);
        let default_delay_ms = if image.members.len() > 1 { CLUSTER_REBALANCE_DELAY_MS } else { 0 };
        Self::new(Limits {
            max_groups: settings.offsets_partition_max_groups as usize,
            classic_max_size: settings.group_max_size as usize,
            min_session_timeout_ms: narrow(settings.group_min_session_timeout_ms),
            max_session_timeout_ms: narrow(settings.group_max_session_timeout_ms),
            initial_rebalance_delay_ms: narrow(settings.group_initial_rebalance_delay_ms.unwrap_or(default_delay_ms)),
            consumer_max_size: settings.group_consumer_max_size as usize,
            consumer_session_timeout_ms: settings.group_consumer_session_timeout_ms,
            consumer_heartbeat_interval_ms: settings.group_consumer_heartbeat_interval_ms,
            offset_metadata_max_bytes: settings.offset_metadata_max_bytes as usize,
            offsets_retention_ms: i64::from(settings.offsets_retention_minutes) * 60_000,
            retention_check_interval_ms: settings.offsets_retention_check_interval_ms,
        })
    }
}

/// Decides on the group's shard, and returns once what the decision wrote or read is committed.
pub(crate) async fn run<T>(
    broker: &Arc<Broker>,
    group: &str,
    decide: impl FnOnce(&mut GroupShard, &mut Step<'_>) -> Result<T, ErrorCode>,
) -> Result<T, ErrorCode> {
    coordinator::shard_of::<GroupShard>(broker, group).await?.run(broker, Hold::Committed, decide).await?
}

/// As [`run`], for a reply that may wait for other members.
pub(crate) async fn run_and_wait<T>(
    broker: &Arc<Broker>,
    group: &str,
    decide: impl FnOnce(&mut GroupShard, &mut Step<'_>) -> Result<Answer<T>, ErrorCode>,
) -> Result<T, ErrorCode> {
    let shard = coordinator::shard_of::<GroupShard>(broker, group).await?;
    let reply = match shard.run(broker, Hold::Nothing, decide).await? {
        Ok(Answer::Now(reply)) => Ok(reply),
        // The sender is dropped with the machine, when leadership goes.
        Ok(Answer::Later(reply)) => reply.await.map_err(|_| ErrorCode::NotCoordinator)?,
        Err(error) => Err(error),
    };
    shard.run(broker, Hold::Committed, |_, _| ()).await?;
    reply
}
