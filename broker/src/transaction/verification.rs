//! Asking the coordinator before a transaction's first write to a partition (KIP-890). Without this a delayed write
//! could land after the last marker, and hold back the partition's readers for ever.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, PartitionId, ProducerEpoch, ProducerId};

use super::{Producer, TransactionShard, Version, for_version};
use crate::Broker;
use crate::coordinator::{Hold, Keyed, catch_up};
use crate::peer::Rpc;

/// Long enough for the coordinator to fail over, and well inside a client's request timeout.
const TIMEOUT_MS: u64 = 10_000;

/// Checks that the partition is in the producer's transaction, or with `add` (transactions v2) puts it there. The errors
/// are those of a Produce reply.
pub(crate) async fn verify_partition(
    broker: &Arc<Broker>,
    transactional_id: &str,
    id: ProducerId,
    epoch: ProducerEpoch,
    topic_name: &str,
    partition: PartitionId,
    add: bool,
) -> Result<(), ErrorCode> {
    let partitions = vec![(topic_name.into(), partition.index)];
    enlist(broker, transactional_id, Producer { id, epoch }, partitions, add).await.map_err(|error| match error {
        // Every producer retries this one, and it says that nothing was written.
        ErrorCode::CoordinatorNotAvailable => ErrorCode::NotEnoughReplicas,
        error => for_version(error, false),
    })
}

/// Verifies or adds partitions at the coordinator, on whatever node that is.
pub(crate) async fn enlist(
    broker: &Arc<Broker>,
    id: &str,
    producer: Producer,
    partitions: Vec<(Arc<str>, i32)>,
    add: bool,
) -> Result<(), ErrorCode> {
    Enlist { id: id.into(), producer, partitions, add, seen: broker.image().index }.send(broker, TIMEOUT_MS).await
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Enlist {
    id: Arc<str>,
    producer: Producer,
    partitions: Vec<(Arc<str>, i32)>,
    add: bool,
    seen: u64,
}

impl Rpc for Enlist {
    type Reply = Result<(), i16>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let Self { id, producer, .. } = &self;
        let partitions: Vec<(&str, i32)> = self.partitions.iter().map(|(topic, index)| (&**topic, *index)).collect();
        let enlisted = async {
            if self.add {
                catch_up(&broker, self.seen).await?;
                return super::add(&broker, id, *producer, &partitions, Version::V2).await;
            }
            let verify = |shard: &TransactionShard| {
                partitions.iter().try_for_each(|(topic, index)| shard.verify(id, *producer, topic, *index))
            };
            super::run(&broker, id, Hold::Durable, |shard, _| verify(shard)).await
        };
        enlisted.await.map_err(|error| error.code())
    }
}

impl Keyed<()> for Enlist {
    type Role = TransactionShard;

    fn key(&self) -> &str {
        &self.id
    }
}
