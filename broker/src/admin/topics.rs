//! Creating, changing and writing to topics on an operator's behalf.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skidway_config::Setting;
use skidway_protocol::batch::{self, ValidBatch};
use skidway_protocol::{ErrorCode, Offset, PartitionId, TopicId};

use crate::Broker;
use crate::api::settings_of_topic;
use crate::controller::{Command, ConfigEdit, ConfigTarget, Layout, Refusal};
use crate::metadata::{Configs, Topic, is_internal};
use crate::peer::Rpc;
use crate::replica::Stage;

const TIMEOUT_MS: u64 = 10_000;

/// What is absent takes the cluster's default.
pub struct NewTopic {
    pub name: String,
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    pub configs: Configs,
}

fn check_not_internal(name: &str) -> Result<(), Refusal> {
    let refusal = || Refusal::new(ErrorCode::InvalidTopicException, format!("{name} is the broker's own topic"));
    if is_internal(name) { Err(refusal()) } else { Ok(()) }
}

impl Broker {
    pub async fn create_user_topic(self: &Arc<Self>, topic: NewTopic) -> Result<(), Refusal> {
        let NewTopic { name, partitions, replication_factor, configs } = topic;
        check_not_internal(&name)?;
        let (id, layout) = (TopicId(self.host.uuid()), Layout::Counts { partitions, replication_factor });
        self.ask(Command::CreateTopic { id, name, layout, configs, validate_only: false }, TIMEOUT_MS).await.map(drop)
    }

    pub async fn delete_user_topic(self: &Arc<Self>, topic: &Topic) -> Result<(), Refusal> {
        check_not_internal(&topic.name)?;
        if !self.fixed_settings.delete_topic_enable {
            return Err(Refusal::new(ErrorCode::TopicDeletionDisabled, "delete.topic.enable is false"));
        }
        self.delete_topic(topic.id).await
    }

    pub async fn grow_topic(self: &Arc<Self>, topic: &Topic, total: i32) -> Result<(), Refusal> {
        let (name, seen) = (topic.name.to_string(), Some(topic.partitions.len()));
        let command = Command::AddPartitions { name, seen, total, replicas: None, validate_only: false };
        self.ask(command, TIMEOUT_MS).await.map(drop)
    }

    /// A setting without a value goes back to its default. All of the edits are made, or none.
    pub async fn edit_topic_settings(
        self: &Arc<Self>,
        topic: &Topic,
        edits: impl IntoIterator<Item = (String, Option<String>)>,
    ) -> Result<(), Refusal> {
        let edits = edits.into_iter().map(|(name, value)| (name, value.map_or(ConfigEdit::Delete, ConfigEdit::Set)));
        let (target, edits) = (ConfigTarget::Topic(topic.name.to_string()), edits.collect());
        self.ask(Command::AlterConfigs { target, replace: false, edits, validate_only: false }, TIMEOUT_MS)
            .await
            .map(drop)
    }

    /// Every topic setting, with the value in force.
    pub fn list_topic_settings(&self, topic: &Topic) -> Vec<Setting> {
        let described = settings_of_topic(self, &topic.configs, topic.partitions[0].settled_replicas().len());
        described.into_iter().map(|described| described.setting).collect()
    }

    /// As a producer with `acks=all` and no retries. Gives the batch's first offset.
    pub async fn produce_once(self: &Arc<Self>, id: PartitionId, batch: &ValidBatch) -> Result<Offset, Refusal> {
        self.call_leader(id, ProduceOnce { id, batch: batch.to_bytes() }).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ProduceOnce {
    id: PartitionId,
    batch: Bytes,
}

impl Rpc for ProduceOnce {
    type Reply = Result<Offset, Refusal>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let partition = broker.replicas.get(self.id).ok_or(ErrorCode::NotLeaderOrFollower)?;
        check_not_internal(&partition.topic)?;
        let settings = partition.settings_as_leader()?;
        let batch = batch::validate(self.batch, &broker.batch_limits(&settings))
            .map_err(|error| Refusal::new(error.code(), error.to_string()))?;
        let mut receipt = broker.produce(&partition, &settings, batch, Stage::Committed, None).await?;
        broker.host.timeout(TIMEOUT_MS, receipt.settled()).await.ok_or(ErrorCode::RequestTimedOut)??;
        Ok(receipt.base_offset)
    }
}
