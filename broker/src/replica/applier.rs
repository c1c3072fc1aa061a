//! Makes this node's replicas match the metadata: opens and deletes logs, and changes their roles.
//!
//! An image is published to the rest of the broker only afterwards. Data is deleted only where committed metadata says
//! that it was moved or its topic deleted; a directory that the metadata knows nothing of is set aside (KAFKA-15605).

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::select;
use skidway_config::TopicSettings;
use skidway_protocol::{NodeId, PartitionId};
use skidway_storage::{OpenError, StoredLog};

use super::fetcher;
use super::messages::Nudge;
use super::partition::{Inner, Partition, Slot};
use super::state::Replica;
use super::watch::Watch;
use crate::Broker;
use crate::controller::LogEnd;
use crate::host::Lane;
use crate::metadata::{Image, PartitionState, Topic};
use crate::settings::with_dynamic;

struct Applier {
    broker: Arc<Broker>,
    fetchers: BTreeMap<NodeId, Arc<Watch>>,
    /// Leaders that have new partitions to be asked for.
    to_nudge: BTreeSet<NodeId>,
    must_purge: bool,
}

pub(super) async fn run(broker: Arc<Broker>) {
    let raft_id = broker.quorum.raft_id().await;
    broker.quorum.wait_for_image(|image| broker.epoch_in(image).is_some()).await;
    let mut applier =
        Applier { broker: broker.clone(), fetchers: BTreeMap::new(), to_nudge: BTreeSet::new(), must_purge: true };
    loop {
        let applying = broker.replicas.applying.lock().await;
        let image = broker.quorum.image();
        if image.retired.contains(&raft_id) {
            // Its replicas may be the only ones left of a partition, so they are kept.
            return broker.fail(crate::controller::removed(broker.node).message);
        }
        let index = image.index;
        applier = broker.host.blocking(move || applier.apply(image)).await;
        drop(applying);
        let newer = broker.quorum.wait_for_image(|image| image.index > index);
        select(pin!(newer), pin!(broker.replicas.repairs.notified())).await;
    }
}

impl Applier {
    fn apply(mut self, image: Arc<Image>) -> Self {
        let broker = self.broker.clone();
        let old = broker.image();
        if old.index == 0 {
            self.clear_strays(&image);
        }
        let settings_changed = old.node_configs != image.node_configs;
        if settings_changed {
            broker.live_settings.set(Arc::new(with_dynamic(&broker.fixed_settings, &image, Some(broker.node))));
        }
        // Deletions go first, since a new topic may need the name.
        for topic in old.topics.values().filter(|topic| !image.topics.contains_key(&topic.id)) {
            topic.states().for_each(|(id, _)| self.delete(id));
        }
        for topic in image.topics.values() {
            let before =
                old.topics.get(&topic.id).filter(|before| !settings_changed && before.configs == topic.configs);
            if before.is_none_or(|before| !Arc::ptr_eq(before, topic)) {
                self.apply_topic(topic, before);
            }
        }
        self.refill(&image);
        if old.brokers != image.brokers {
            let since_ms =
                broker.host.monotonic_ms().saturating_sub(broker.fixed_settings.replica_lag_time_max_ms as u64);
            broker
                .replicas
                .all()
                .iter()
                .for_each(|partition| _ = partition.with_replica(|replica, _| replica.review_growth(&image, since_ms)));
        }
        broker.applied.set(image);

        broker.replicas.sessions.ring_all();
        for leader in std::mem::take(&mut self.to_nudge) {
            let nudge = broker.call(leader, Nudge(broker.node));
            broker.host.spawn(Lane::Io, async move { drop(nudge.await) });
        }
        if std::mem::take(&mut self.must_purge) {
            let purging = broker.clone();
            broker.host.run_blocking(Box::new(move || report("remove deleted logs", purging.store.purge_deleted())));
        }
        self
    }

    fn apply_topic(&mut self, topic: &Topic, before: Option<&Arc<Topic>>) {
        let settings = std::cell::LazyCell::new({
            let broker = self.broker.clone();
            move || settings_of(&broker, topic)
        });
        for (id, state) in topic.states() {
            if before.and_then(|before| before.partition(id.index)).is_some_and(|old| Arc::ptr_eq(old, state)) {
                continue;
            }
            match (self.broker.replicas.get(id), state.replicas.contains(&self.broker.node)) {
                (None, false) => {}
                (Some(_), false) => self.delete(id),
                (Some(partition), true) if !self.may_have_missed_tombstones(topic, id, state) => {
                    partition.update(|inner, now_ms| {
                        inner.replica().into_iter().for_each(|replica| replica.apply(state, &settings, now_ms));
                        self.route(id, inner);
                    })
                }
                (_, true) => {
                    self.delete(id);
                    let partition = Partition::new(id, topic.name.clone(), self.broker.replicas.shared.clone());
                    // Listed first, so that the tasks that opening it wakes can find it.
                    self.broker.replicas.partitions.write().insert(id, partition.clone());
                    self.open(&partition, state, &settings);
                }
            }
        }
    }

    /// Compaction waits only for assigned replicas. So if this node is being added and has not seen that before, any log
    /// that it holds may date from an earlier assignment, and keep keys that the others have since deleted for good.
    fn may_have_missed_tombstones(&self, topic: &Topic, id: PartitionId, state: &PartitionState) -> bool {
        let (broker, node) = (&self.broker, self.broker.node);
        state.is_adding(node)
            && !state.is_electable(node)
            && !state.last_known_elr.contains(&node)
            && broker.image().partition(id).is_none_or(|old| !old.is_adding(node))
            && settings_of(broker, topic).cleanup_policy.compact
    }

    fn open(&mut self, partition: &Arc<Partition>, state: &Arc<PartitionState>, settings: &Arc<TopicSettings>) {
        let (broker, id) = (self.broker.clone(), partition.id);
        let opened = broker.store.open_log(
            &partition.topic,
            id.index,
            id.topic,
            TopicSettings::clone(settings),
            broker.host.wall_ms(),
        );
        let is_damaged = matches!(opened, Err(OpenError::Damaged(_)));
        let reach = is_damaged.then(|| broker.store.damaged_reach(&partition.topic, id.index)).flatten();
        partition.update(|inner, now_ms| {
            inner.slot = match opened {
                Ok(log) => {
                    Slot::Online(Box::new(Replica::new(broker.node, log, state.clone(), settings.clone(), now_ms)))
                }
                Err(error @ OpenError::Damaged(_)) => {
                    tracing::error!(
                        "{error}; the replica stays offline, with nothing cut, until it can be copied from another node"
                    );
                    Slot::Damaged(reach.map(|(epoch, offset)| LogEnd { epoch: Some(epoch), offset }))
                }
                Err(error) => {
                    tracing::error!("{error}; the replica stays offline until the node restarts");
                    Slot::Failed
                }
            };
            self.route(id, inner);
        });
    }

    /// Hands a follower to the fetcher for its leader.
    fn route(&mut self, id: PartitionId, inner: &mut Inner) {
        let broker = &self.broker;
        let Ok(replica) = inner.replica() else { return };
        let leader = replica.state.leader.filter(|&leader| leader != broker.node);
        let is_new_epoch = inner.is_new_epoch();
        if let Some((_, old)) = inner.fetcher.take_if(|(old, _)| Some(*old) != leader) {
            old.mark(id);
        }
        if let Some(leader) = leader.filter(|_| is_new_epoch) {
            let watch = self.fetchers.entry(leader).or_insert_with(|| {
                let watch = Arc::<Watch>::default();
                broker.host.spawn(Lane::Io, fetcher::run(broker.clone(), leader, watch.clone()));
                watch
            });
            inner.fetcher = Some((leader, watch.clone()));
            self.to_nudge.insert(leader);
        }
    }

    fn delete(&mut self, id: PartitionId) {
        let Some(partition) = self.broker.replicas.partitions.write().remove(&id) else { return };
        let deleted = match partition.take_log() {
            Some(mut log) => self.broker.store.delete_log(&mut log),
            None => self.broker.store.delete_stored(&partition.topic, id.index),
        };
        report("delete a log", deleted);
        self.must_purge = true;
    }

    /// Starts each damaged replica afresh, once the controller has stopped trusting it and another node leads.
    fn refill(&mut self, image: &Image) {
        let broker = self.broker.clone();
        let reported: Vec<_> = broker
            .replicas
            .shared
            .offline
            .lock()
            .iter()
            .filter(|(_, reported)| **reported)
            .map(|(id, _)| *id)
            .collect();
        for partition in reported.into_iter().filter_map(|id| broker.replicas.get(id)) {
            let (id, topic) = (partition.id, &image.topics[&partition.id.topic]);
            let state = &topic.partitions[id.index as usize];
            if state.leader.is_none()
                || state.is_electable(broker.node)
                || !matches!(partition.inner.lock().slot, Slot::Damaged(_))
            {
                continue;
            }
            match broker.store.move_damaged_aside(&topic.name, id.index) {
                Ok(path) => tracing::warn!(
                    "copying a damaged replica anew from its leader; its old files are in {}",
                    path.display()
                ),
                Err(error) => {
                    tracing::error!("cannot set a damaged replica aside: {error}");
                    continue;
                }
            }
            partition.take_log();
            self.open(&partition, state, &settings_of(&broker, topic));
        }
    }

    fn clear_strays(&self, image: &Image) {
        let (store, node) = (&self.broker.store, self.broker.node);
        let is_wanted = |topic: &Topic, index, state: &PartitionState| {
            state.replicas.contains(&node)
                && !self.may_have_missed_tombstones(topic, PartitionId { topic: topic.id, index }, state)
        };
        let stored = store.list_logs().map_err(|error| tracing::error!("cannot list the data directory: {error}"));
        for StoredLog { topic: name, index, topic_id } in stored.unwrap_or_default() {
            let topic = image.topic(&name).filter(|topic| topic_id.is_none_or(|id| id == topic.id));
            match topic.and_then(|topic| topic.partition(index)) {
                Some(state) if topic.is_some_and(|topic| is_wanted(topic, index, state)) => {}
                known if topic_id.is_some_and(|id| known.is_some() || image.deleted_topics.contains(&id)) => {
                    report("delete a log", store.delete_stored(&name, index));
                }
                _ => {
                    let moved = store.move_stray_aside(&name, index);
                    moved.iter().for_each(|path| {
                        tracing::warn!("the cluster does not know {}, so it was set aside", path.display())
                    });
                    report("set a log aside", moved);
                }
            }
        }
    }
}

fn settings_of(broker: &Broker, topic: &Topic) -> Arc<TopicSettings> {
    let node = broker.settings();
    Arc::new(TopicSettings::resolve(&node, &topic.configs).unwrap_or_else(|error| {
        // The controller accepted them, but against other defaults. Whatever can be applied still is.
        tracing::error!(topic = %topic.name, "the topic's settings do not fit this node's: {error}");
        let mut settings = node.topic_defaults.clone();
        topic.configs.iter().for_each(|(name, value)| _ = settings.set(name, value));
        settings
    }))
}

fn report<T>(action: &str, result: std::io::Result<T>) {
    if let Err(error) = result {
        tracing::error!("cannot {action}: {error}");
    }
}
