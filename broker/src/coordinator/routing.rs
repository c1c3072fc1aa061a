//! Which node coordinates a group or a transactional id, and calling it from another node.

use std::sync::Arc;

use skidway_protocol::{ErrorCode, NodeId, PartitionId};

use super::{PATIENCE_MS, Role};
use crate::Broker;
use crate::metadata::Image;
use crate::peer::{Listed, Rpc};

/// How long to wait for metadata that another node has already seen.
pub(super) const METADATA_LAG_MS: u64 = 500;
/// Segments are small because a failover waits for the shard to load, and compaction spares the active segment.
const TOPIC_CONFIGS: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.bytes", "16777216"), ("unclean.leader.election.enable", "false")];
const FIRST_RETRY_MS: u64 = 5;
const LONGEST_RETRY_MS: u64 = 500;

/// Java's `String.hashCode`, with the sign dropped as Kafka drops it.
fn kafka_hash(key: &str) -> usize {
    let hash = key.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) as usize
}

pub(crate) fn partition_of(image: &Image, topic: &str, key: &str) -> Option<PartitionId> {
    let topic = image.topic(topic)?;
    Some(PartitionId { topic: topic.id, index: kafka_hash(key).checked_rem(topic.partitions.len())? as i32 })
}

/// The first use of a coordinator creates its topic. If that fails, the caller finds no coordinator.
pub(crate) async fn ensure_topic<M: Role>(broker: &Arc<Broker>) {
    if broker.image().topic(M::TOPIC).is_some() {
        return;
    }
    let configs = TOPIC_CONFIGS.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    if let Err(refusal) =
        Box::pin(broker.ensure_topic(M::TOPIC, Some(M::partitions(&broker.settings())), configs)).await
    {
        tracing::warn!("cannot create {} yet: {}", M::TOPIC, refusal.message);
    }
}

/// The partition that holds `key` and its leader, if it has one.
pub(crate) async fn locate<M: Role>(
    broker: &Arc<Broker>,
    key: &str,
) -> Result<(PartitionId, Option<NodeId>), ErrorCode> {
    broker.host.timeout(PATIENCE_MS, ensure_topic::<M>(broker)).await;
    let image = broker.image();
    let id = partition_of(&image, M::TOPIC, key).ok_or(ErrorCode::CoordinatorNotAvailable)?;
    Ok((id, image.partition(id).and_then(|state| state.leader)))
}

/// Waits for the metadata that a caller had seen, so that a topic it knows is not taken for a missing one.
pub(crate) async fn catch_up(broker: &Broker, seen: u64) -> Result<(), ErrorCode> {
    let caught_up = broker.host.timeout(METADATA_LAG_MS, broker.wait_for_image(|image| image.index >= seen));
    caught_up.await.map(drop).ok_or(ErrorCode::CoordinatorNotAvailable)
}

pub(crate) fn code_of<T>(result: &Result<T, ErrorCode>) -> i16 {
    result.as_ref().err().map_or(0, ErrorCode::code)
}

pub(crate) fn result_of(code: i16) -> Result<(), ErrorCode> {
    ErrorCode::try_from_code(code).map_or(Ok(()), Err)
}

/// A call to the coordinator of a key. It must be safe to carry out twice.
pub(crate) trait Keyed<T>: Rpc<Reply = Result<T, i16>> + Listed + Clone + Sync {
    type Role: Role;

    fn key(&self) -> &str;

    /// Follows the coordinator as it moves. `CoordinatorNotAvailable` means that time ran out, with the outcome unknown.
    fn send(self, broker: &Arc<Broker>, timeout_ms: u64) -> impl Future<Output = Result<T, ErrorCode>> + Send
    where
        T: Send,
    {
        async move {
            let attempts = async {
                let mut backoff = Backoff::default();
                loop {
                    let seen = broker.image().index;

                    if let Ok((_, Some(node))) = locate::<Self::Role>(broker, self.key()).await
                        && let Ok(reply) = broker.call(node, self.clone()).await
                    {
                        match reply.map_err(|code| result_of(code).err().unwrap_or(ErrorCode::UnknownServerError)) {
                            Err(error) if is_passing(error) => {}
                            reply => return reply,
                        }
                    }
                    backoff.wait(broker, seen).await;
                }
            };
            broker.host.timeout(timeout_ms, attempts).await.unwrap_or(Err(ErrorCode::CoordinatorNotAvailable))
        }
    }
}

fn is_passing(error: ErrorCode) -> bool {
    matches!(
        error,
        ErrorCode::NotCoordinator
            | ErrorCode::CoordinatorNotAvailable
            | ErrorCode::CoordinatorLoadInProgress
            | ErrorCode::ConcurrentTransactions
    )
}

pub(crate) struct Backoff(u64);

impl Default for Backoff {
    fn default() -> Self {
        Self(FIRST_RETRY_MS)
    }
}

impl Backoff {
    /// Ends early when the metadata moves past `seen`, since a new leader is what a retry most often waits for.
    pub async fn wait(&mut self, broker: &Broker, seen: u64) {
        broker.host.timeout(self.0, broker.wait_for_image(|image| image.index != seen)).await;
        self.0 = (self.0 * 2).min(LONGEST_RETRY_MS);
    }
}

#[cfg(test)]
mod tests {
    use super::kafka_hash;

    #[test]
    fn keys_hash_as_in_kafka() {
        // "polygenelubricants" hashes to i32::MIN, which has no absolute value.
        let hashes = ["", "hello", "my-group", "polygenelubricants", "😀"].map(kafka_hash);
        assert_eq!(hashes, [0, 99_162_322, 1_906_497_762, 0, 1_772_899]);
    }
}
