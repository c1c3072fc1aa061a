//! Transactions for jobs. They follow transactions v2, and add a generation that keeps a replaced job out for good.
//!
//! Each call follows the coordinator as it moves. `CoordinatorNotAvailable` leaves the outcome unknown, and
//! `ProducerFenced` means that a newer generation or epoch has taken over.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, PartitionId};

use super::{Init, Producer, TransactionShard, Version, enlist};
use crate::Broker;
use crate::coordinator::{Hold, Keyed};
use crate::peer::Rpc;

const TIMEOUT_MS: u64 = 10_000;

impl Broker {
    /// Fences whoever held the id, aborts what was open and completes what was prepared. Returns after the markers.
    /// `timeout` is cut to `transaction.max.timeout.ms`.
    pub async fn init_job_producer(
        self: &Arc<Self>,
        transactional_id: &str,
        generation: u64,
        timeout: Duration,
    ) -> Result<Producer, ErrorCode> {
        let timeout_ms = i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
        InitJobProducer { id: transactional_id.into(), generation, timeout_ms }.send(self, TIMEOUT_MS).await
    }

    /// Must return before anything is appended to `partitions` in this transaction.
    pub async fn add_to_transaction(
        self: &Arc<Self>,
        transactional_id: &str,
        producer: Producer,
        partitions: &[PartitionId],
    ) -> Result<(), ErrorCode> {
        let image = self.image();
        let named = partitions.iter().map(|id| Some((image.topics.get(&id.topic)?.name.clone(), id.index)));
        enlist(self, transactional_id, producer, named.collect::<Option<_>>().ok_or(ErrorCode::UnknownTopicId)?, true)
            .await
    }

    /// Returns after the markers, with what the next transaction writes with. What was appended must be on disk
    /// already. Committing with no partition added is `InvalidTxnState`.
    pub async fn end_transaction(
        self: &Arc<Self>,
        transactional_id: &str,
        producer: Producer,
        commit: bool,
    ) -> Result<Producer, ErrorCode> {
        EndJobTransaction { id: transactional_id.into(), producer, commit }.send(self, TIMEOUT_MS).await
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InitJobProducer {
    id: Arc<str>,
    generation: u64,
    timeout_ms: i32,
}

impl Rpc for InitJobProducer {
    type Reply = Result<Producer, i16>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let granted = super::grant(&broker, &self.id, |shard, step, unused| {
            let timeout_ms = self.timeout_ms.min(shard.limits.max_timeout_ms);
            shard.init(step, &self.id, Init { timeout_ms, held: None, job_generation: Some(self.generation) }, unused)
        });
        granted.await.map_err(|error| error.code())
    }
}

impl Keyed<Producer> for InitJobProducer {
    type Role = TransactionShard;

    fn key(&self) -> &str {
        &self.id
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EndJobTransaction {
    id: Arc<str>,
    producer: Producer,
    commit: bool,
}

impl Rpc for EndJobTransaction {
    type Reply = Result<Producer, i16>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let ended = async {
            let next = super::end(&broker, &self.id, self.producer, self.commit, Version::V2).await?;
            super::run(&broker, &self.id, Hold::Nothing, |shard, _| shard.check_complete(&self.id)).await?;
            Ok(next)
        };
        ended.await.map_err(|error: ErrorCode| error.code())
    }
}

impl Keyed<Producer> for EndJobTransaction {
    type Role = TransactionShard;

    fn key(&self) -> &str {
        &self.id
    }
}
