//! What jobs do with groups. A job's positions live in its changelog; `skidway-job-<name>` only mirrors them for lag
//! tools, and clients may not write to it, since that would move nothing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, LeaderEpoch, Offset, PartitionId};

use super::{Claim, CommitKind, GroupShard, NewOffset, run};
use crate::Broker;
use crate::coordinator::{Keyed, catch_up};
use crate::peer::Rpc;

pub const JOB_GROUP_PREFIX: &str = "skidway-job-";
const TIMEOUT_MS: u64 = 10_000;

/// Refuses a client that would join or commit to a job's mirror.
pub(crate) fn check_writable(group: &str) -> Result<(), ErrorCode> {
    if group.starts_with(JOB_GROUP_PREFIX) { Err(ErrorCode::GroupAuthorizationFailed) } else { Ok(()) }
}

impl Broker {
    /// Shows a job's progress as the offsets of its mirror group. Partitions of deleted topics are passed over.
    pub async fn mirror_job_offsets(
        self: &Arc<Self>,
        job_name: &str,
        offsets: &[(PartitionId, Offset, LeaderEpoch)],
    ) -> Result<(), ErrorCode> {
        let group = format!("{JOB_GROUP_PREFIX}{job_name}");
        MirrorJobOffsets { group, offsets: offsets.to_vec(), seen: self.image().index }.send(self, TIMEOUT_MS).await
    }

    /// Removes a job's mirror group, if it has one.
    pub async fn delete_job_offsets(self: &Arc<Self>, job_name: &str) -> Result<(), ErrorCode> {
        DeleteJobOffsets { group: format!("{JOB_GROUP_PREFIX}{job_name}") }.send(self, TIMEOUT_MS).await
    }

    /// What any group has committed, in the order of `partitions`.
    pub async fn committed_offsets(
        self: &Arc<Self>,
        group: &str,
        partitions: &[PartitionId],
    ) -> Result<Vec<Option<Offset>>, ErrorCode> {
        let request =
            FetchOffsets { group: group.to_owned(), partitions: partitions.to_vec(), seen: self.image().index };
        request.send(self, TIMEOUT_MS).await
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MirrorJobOffsets {
    group: String,
    offsets: Vec<(PartitionId, Offset, LeaderEpoch)>,
    seen: u64,
}

impl Rpc for MirrorJobOffsets {
    type Reply = Result<(), i16>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        catch_up(&broker, self.seen).await.map_err(|error| error.code())?;
        let committed = run(&broker, &self.group, |shard, step| {
            let image = step.image;
            let offsets = self.offsets.iter().filter_map(|&(PartitionId { topic, index }, offset, leader_epoch)| {
                Some(NewOffset { topic: &image.topics.get(&topic)?.name, index, offset, leader_epoch, metadata: "" })
            });
            let claim = (Claim::OUTSIDER, CommitKind::PlainWithEpoch);
            shard.commit(step, &self.group, claim, &offsets.collect::<Vec<_>>())?.into_iter().collect()
        });
        committed.await.map_err(|error| error.code())
    }
}

impl Keyed<()> for MirrorJobOffsets {
    type Role = GroupShard;

    fn key(&self) -> &str {
        &self.group
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeleteJobOffsets {
    group: String,
}

impl Rpc for DeleteJobOffsets {
    type Reply = Result<(), i16>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        match run(&broker, &self.group, |shard, step| shard.delete_group(step, &self.group)).await {
            Ok(()) | Err(ErrorCode::GroupIdNotFound) => Ok(()),
            Err(error) => Err(error.code()),
        }
    }
}

impl Keyed<()> for DeleteJobOffsets {
    type Role = GroupShard;

    fn key(&self) -> &str {
        &self.group
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FetchOffsets {
    group: String,
    partitions: Vec<PartitionId>,
    seen: u64,
}

impl Rpc for FetchOffsets {
    type Reply = Result<Vec<Option<Offset>>, i16>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        catch_up(&broker, self.seen).await.map_err(|error| error.code())?;
        let fetched = run(&broker, &self.group, |shard, step| {
            let offset = |partition: &PartitionId| shard.committed(step.image, &self.group, *partition);
            Ok(self.partitions.iter().map(offset).collect())
        });
        fetched.await.map_err(|error| error.code())
    }
}

impl Keyed<Vec<Option<Offset>>> for FetchOffsets {
    type Role = GroupShard;

    fn key(&self) -> &str {
        &self.group
    }
}
