//! Moving and deleting groups from any node.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, LeaderEpoch, Offset, PartitionId};

use crate::Broker;
use crate::controller::Refusal;
use crate::coordinator::{Keyed, catch_up};
use crate::group::{self, Claim, CommitKind, GroupShard, NewOffset};
use crate::peer::Rpc;

const TIMEOUT_MS: u64 = 10_000;

impl Broker {
    /// Commits as a client that is no member, so the coordinator refuses if the group has any.
    pub async fn seek_group(self: &Arc<Self>, name: &str, offsets: Vec<(PartitionId, Offset)>) -> Result<(), Refusal> {
        let mirrors =
            |code| Refusal::new(code, format!("group {name:?} only shows a job's progress, and moves nothing"));
        group::check_writable(name).map_err(mirrors)?;
        let request = SeekGroup { group: name.to_owned(), offsets, seen: self.image().index };
        request.send(self, TIMEOUT_MS).await.map_err(|code| match code {
            ErrorCode::UnknownMemberId => Refusal::new(
                ErrorCode::NonEmptyGroup,
                format!("group {name:?} has members, which would overwrite the new offsets; stop them first"),
            ),
            other => other.into(),
        })
    }

    pub async fn delete_group(self: &Arc<Self>, name: &str) -> Result<(), Refusal> {
        DeleteGroup(name.to_owned()).send(self, TIMEOUT_MS).await.map_err(|code| match code {
            ErrorCode::NonEmptyGroup => Refusal::new(code, format!("group {name:?} has members; stop them first")),
            ErrorCode::GroupIdNotFound => Refusal::new(code, format!("there is no group {name:?}")),
            other => other.into(),
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SeekGroup {
    group: String,
    offsets: Vec<(PartitionId, Offset)>,
    seen: u64,
}

impl Rpc for SeekGroup {
    type Reply = Result<(), i16>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        catch_up(&broker, self.seen).await.map_err(|error| error.code())?;
        let committed = group::run(&broker, &self.group, |shard, step| {
            let image = step.image;
            let offsets = self.offsets.iter().map(|&(PartitionId { topic, index }, offset)| {
                let topic = &image.topics.get(&topic).ok_or(ErrorCode::UnknownTopicOrPartition)?.name;
                Ok(NewOffset { topic, index, offset, leader_epoch: LeaderEpoch::NONE, metadata: "" })
            });
            let offsets = offsets.collect::<Result<Vec<_>, ErrorCode>>()?;
            let claim = (Claim::OUTSIDER, CommitKind::PlainWithEpoch);
            shard.commit(step, &self.group, claim, &offsets)?.into_iter().collect()
        });
        committed.await.map_err(|error| error.code())
    }
}

impl Keyed<()> for SeekGroup {
    type Role = GroupShard;

    fn key(&self) -> &str {
        &self.group
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeleteGroup(String);

impl Rpc for DeleteGroup {
    type Reply = Result<(), i16>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        group::run(&broker, &self.0, |shard, step| shard.delete_group(step, &self.0))
            .await
            .map_err(|error| error.code())
    }
}

impl Keyed<()> for DeleteGroup {
    type Role = GroupShard;

    fn key(&self) -> &str {
        &self.0
    }
}
