//! The shell that both coordinators run in.
//!
//! A coordinator is a state machine ([`machine`]) for each partition of an internal topic. The node that leads the
//! partition holds the machine in a [`Shard`], which lives for exactly one leader epoch: it is loaded from the log when
//! the epoch begins and dropped when it ends. So a write that never commits needs no undoing, and a reply only has to
//! wait until the log is committed as far as the machine had replayed it.

mod batches;
#[cfg(test)]
pub(crate) mod bench;
mod load;
pub(crate) mod machine;
pub(crate) mod pattern;
mod routing;
mod shard;
pub(crate) mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use skidway_config::NodeSettings;
use skidway_protocol::{ErrorCode, LeaderEpoch, PartitionId};

use machine::{Machine, TopicChange};
pub(crate) use routing::{Backoff, Keyed, catch_up, code_of, ensure_topic, locate, partition_of, result_of};
pub(crate) use shard::{Enlisted, Hold, Shard};

use crate::Broker;
use crate::host::Lane;
use crate::latest::Latest;
use crate::metadata::Image;

/// How long a request waits for a shard to load or a transaction to complete. An error would make its client back off
/// for longer than either usually takes.
pub(crate) const PATIENCE_MS: u64 = 3000;

/// What makes a machine one of this broker's coordinators.
pub(crate) trait Role: Machine + Sized {
    const TOPIC: &'static str;
    /// Whether a request may write no more than the topic's `max.message.bytes`.
    const LIMITS_BATCHES: bool;

    /// How many partitions the topic is created with.
    fn partitions(settings: &NodeSettings) -> i32;

    fn shards(broker: &Broker) -> &Shards<Self>;

    fn create(settings: &NodeSettings, image: &Image) -> Self;

    /// Starts whatever the records just replayed call for. Runs under the shard's lock.
    fn follow_up(&mut self, _broker: &Arc<Broker>, _shard: &Arc<Shard<Self>>) {}
}

type ByPartition<M> = BTreeMap<PartitionId, Arc<Shard<M>>>;

/// The shards of one coordinator on this node.
pub(crate) struct Shards<M>(Latest<Arc<ByPartition<M>>>);

impl<M> Default for Shards<M> {
    fn default() -> Self {
        Self(Latest::new(Arc::default()))
    }
}

pub(crate) fn start<M: Role>(broker: &Arc<Broker>) {
    broker.host.spawn(Lane::Io, follow_leadership::<M>(broker.clone()));
}

async fn follow_leadership<M: Role>(broker: Arc<Broker>) {
    let mut seen = Arc::<Image>::default();
    loop {
        let image = broker.wait_for_image(|image| image.index != seen.index).await;
        let change = topic_change(&seen, &image);
        let mut old = ByPartition::clone(&M::shards(&broker).0.get());
        let mut current = ByPartition::new();
        for (id, epoch) in led::<M>(&broker, &image) {
            let shard = match old.remove(&id) {
                Some(shard) if shard.epoch == epoch => {
                    change.inspect(|change| shard.topics_changed(&broker, *change));
                    shard
                }
                replaced => {
                    replaced.inspect(|shard| shard.close());
                    Shard::open(&broker, id, epoch)
                }
            };
            current.insert(id, shard);
        }
        old.values().for_each(|shard| shard.close());
        M::shards(&broker).0.set(Arc::new(current));
        seen = image;
    }
}

fn led<M: Role>(broker: &Broker, image: &Image) -> Vec<(PartitionId, LeaderEpoch)> {
    let states = image.topic(M::TOPIC).into_iter().flat_map(|topic| topic.states());
    states.filter(|(_, state)| state.leader == Some(broker.node)).map(|(id, state)| (id, state.leader_epoch)).collect()
}

fn topic_change(old: &Image, new: &Image) -> Option<TopicChange> {
    let sizes = |image: &'_ Image| image.topics.values().map(|topic| topic.partitions.len()).sum::<usize>();
    if old.topics.keys().any(|id| !new.topics.contains_key(id)) {
        Some(TopicChange::SomeDeleted)
    } else {
        (sizes(old) != sizes(new) || !Arc::ptr_eq(&old.acls, &new.acls)).then_some(TopicChange::NoneDeleted)
    }
}

/// The loaded shard that holds `key`, if this node is its coordinator.
pub(crate) async fn shard_of<M: Role>(broker: &Arc<Broker>, key: &str) -> Result<Arc<Shard<M>>, ErrorCode> {
    // The node that sent the client here may have seen the topic's creation first.
    let created = broker.wait_for_image(|image| image.topic(M::TOPIC).is_some());
    let image = broker.host.timeout(routing::METADATA_LAG_MS, created).await.ok_or(ErrorCode::NotCoordinator)?;
    let id = routing::partition_of(&image, M::TOPIC, key).ok_or(ErrorCode::NotCoordinator)?;
    shard_at(broker, id).await
}

pub(crate) async fn shard_at<M: Role>(broker: &Arc<Broker>, id: PartitionId) -> Result<Arc<Shard<M>>, ErrorCode> {
    let image = broker.image();
    let state = image.partition(id).filter(|state| state.leader == Some(broker.node));
    let epoch = state.ok_or(ErrorCode::NotCoordinator)?.leader_epoch;
    let loaded = async {
        let is_open = |shards: &Arc<ByPartition<M>>| shards.get(&id).is_some_and(|shard| shard.epoch >= epoch);
        let shard = M::shards(broker).0.wait_for(is_open).await[&id].clone();
        shard.loaded().await.map(|()| shard)
    };
    broker.host.timeout(PATIENCE_MS, loaded).await.unwrap_or(Err(ErrorCode::CoordinatorLoadInProgress))
}

/// Reads from every shard on this node, for a listing.
pub(crate) async fn read_all<M: Role, T>(
    broker: &Arc<Broker>,
    read: impl Fn(&M) -> Vec<T>,
) -> Result<Vec<T>, ErrorCode> {
    let mut all = Vec::new();
    for (id, _) in led::<M>(broker, &broker.image()) {
        let listed = async { shard_at::<M>(broker, id).await?.run(broker, Hold::Committed, |m, _| read(m)).await };
        match listed.await {
            Ok(listed) => all.extend(listed),
            // It has moved while the client asked each node in turn, and may be missed on both. This error makes it
            // ask again.
            Err(ErrorCode::NotCoordinator) => return Err(ErrorCode::CoordinatorLoadInProgress),
            Err(error) => return Err(error),
        }
    }
    Ok(all)
}

/// Reads from the shards that have loaded, and says whether that was all. It waits for nothing, so it works while a log
/// cannot commit, and may see what is not committed yet.
pub(crate) fn read_loaded<M: Role, T>(broker: &Broker, read: impl Fn(&M) -> Vec<T>) -> (Vec<T>, bool) {
    let (shards, mut all, mut is_whole) = (M::shards(broker).0.get(), Vec::new(), true);
    for (id, _) in led::<M>(broker, &broker.image()) {
        match shards.get(&id).and_then(|shard| shard.peek(&read)) {
            Some(found) => all.extend(found),
            None => is_whole = false,
        }
    }
    (all, is_whole)
}
