//! Carrying a prepared transaction through to its end.
//!
//! A marker is retried until it is on disk or its topic is deleted. Only losing the shard stops that, and then the next
//! coordinator finds the transaction prepared and begins again.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use skidway_protocol::batch::Marker;
use skidway_protocol::{ErrorCode, NodeId};

use super::markers::WriteMarkers;
use super::shard::{Decision, TransactionShard};
use crate::Broker;
use crate::coordinator::{Backoff, Hold, Shard, result_of};
use crate::metadata::Image;

/// With the backoff, about ten seconds: more than a failover takes.
const ATTEMPTS_BEFORE_WARNING: u32 = 25;

pub(super) async fn run(broker: Arc<Broker>, shard: Arc<Shard<TransactionShard>>, decision: Decision) {
    let finish = async {
        shard.run_persistently(&broker, Hold::Durable, |_, _| ()).await;
        write_markers(&broker, &decision, Marker { outcome: decision.outcome, coordinator_epoch: shard.epoch.0 }).await;
        shard.run_persistently(&broker, Hold::Nothing, |machine, step| machine.complete(step, &decision)).await;
    };
    shard.while_open(finish).await;
}

/// A topic's name and a partition's index.
type Target<'a> = (&'a str, i32);

async fn write_markers(broker: &Arc<Broker>, decision: &Decision, marker: Marker) {
    let targets =
        decision.partitions.iter().flat_map(|(topic, indexes)| indexes.iter().map(|index| (&**topic, *index)));
    let mut remaining: Vec<Target<'_>> = targets.collect();
    let mut backoff = Backoff::default();
    for attempt in 0.. {
        let image = broker.image();
        let (producer, decided_at) = (decision.producer, decision.decided_at);
        let blank = WriteMarkers {
            producer,
            marker,
            decided_at,
            is_retry: attempt > 0,
            partitions: Vec::new(),
            seen: image.index,
        };
        let sends = by_leader(&image, &remaining, &blank).into_iter().map(|(leader, (targets, request))| async move {
            let codes = match leader {
                Some(node) => broker.call(node, request).await.unwrap_or_default(),
                None => Vec::new(),
            };
            let results = codes.into_iter().map(result_of).chain(std::iter::repeat(Err(ErrorCode::LeaderNotAvailable)));
            let failed = targets.into_iter().zip(results).filter_map(|(target, result)| match result {
                // The partition has seen a later epoch, so this producer has nothing open there.
                Ok(()) | Err(ErrorCode::InvalidProducerEpoch) => None,
                Err(error) => Some((target, error)),
            });
            failed.collect::<Vec<_>>()
        });
        let failed: Vec<_> = join_all(sends.collect::<Vec<_>>()).await.into_iter().flatten().collect();
        let Some(((topic, partition), error)) = failed.first() else { return };
        if attempt == ATTEMPTS_BEFORE_WARNING {
            let transactional_id = &decision.id;
            tracing::warn!(
                ?transactional_id,
                topic,
                partition,
                "a transaction's marker is still being retried: {error}"
            );
        }
        remaining = failed.into_iter().map(|(target, _)| target).collect();
        backoff.wait(broker, image.index).await;
    }
}

/// Leaves out the partitions that no longer exist.
fn by_leader<'a>(
    image: &Image,
    targets: &[Target<'a>],
    blank: &WriteMarkers,
) -> BTreeMap<Option<NodeId>, (Vec<Target<'a>>, WriteMarkers)> {
    let mut requests = BTreeMap::new();
    for &(name, index) in targets {
        let Some((topic, state)) = image.topic(name).and_then(|topic| Some((topic.id, topic.partition(index)?))) else {
            continue;
        };
        let (targets, request) = requests.entry(state.leader).or_insert_with(|| (Vec::new(), blank.clone()));
        targets.push((name, index));
        request.partitions.push((skidway_protocol::PartitionId { topic, index }, state.leader_epoch));
    }
    requests
}
