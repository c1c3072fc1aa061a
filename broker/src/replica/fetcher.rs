//! The follower's side of replication: one task for each leader node, which fetches all that it follows there.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_protocol::{NodeId, PartitionId};
use skidway_storage::AppendError;

use super::messages::{CheckSegment, FollowerFetch, News, Position, ReportFlushed, Update};
use super::partition::Partition;
use super::watch::Watch;
use crate::Broker;
use crate::host::Lane;

const RETRY_MS: u64 = 50;
/// How long a partition rests after its records could not be stored.
const REST_MS: u64 = 1000;
/// A leader is asked no more often than this to check a partition, since it reads a whole segment for it.
const CHECK_INTERVAL_MS: u64 = 60_000;

struct Fetcher {
    broker: Arc<Broker>,
    leader: NodeId,
    /// The partitions whose position the leader must be told.
    changed: Arc<Watch>,
    in_session: BTreeSet<PartitionId>,
    resting: BTreeMap<PartitionId, u64>,
    /// When the leader was last asked to check each partition.
    doubted: BTreeMap<PartitionId, u64>,
}

pub(super) async fn run(broker: Arc<Broker>, leader: NodeId, changed: Arc<Watch>) {
    let (in_session, resting, doubted) = Default::default();
    let mut fetcher = Fetcher { broker, leader, changed, in_session, resting, doubted };
    for session in 0.. {
        fetcher.run_session(session).await;
        std::mem::take(&mut fetcher.in_session).into_iter().for_each(|id| fetcher.changed.mark(id));
        fetcher.broker.host.sleep(RETRY_MS).await;
    }
}

impl Fetcher {
    /// Returns when a request fails, since it is then unknown what the leader remembers.
    async fn run_session(&mut self, session: u64) {
        let broker = self.broker.clone();
        let mut first_epoch = None;
        for sequence in 0.. {
            let mut positions = self.changed_positions();
            while self.in_session.is_empty() && positions.is_empty() {
                broker.host.timeout(REST_MS, self.changed.rung()).await;
                positions = self.changed_positions();
            }
            let Some(broker_epoch) =
                broker.epoch_in(&broker.quorum.image()).filter(|epoch| first_epoch.get_or_insert(*epoch) == epoch)
            else {
                return;
            };
            let settings = broker.settings();
            let request = FollowerFetch {
                node: broker.node,
                broker_epoch,
                session,
                sequence,
                positions,
                max_wait_ms: settings.replica_fetch_wait_max_ms as u64,
                max_bytes: settings.replica_fetch_response_max_bytes as usize,
                throttled_bytes: broker
                    .replicas
                    .follower_throttle
                    .lock()
                    .allowance(settings.follower_replication_throttled_rate, broker.host.monotonic_ms()),
            };
            let Ok(Some(updates)) = broker.call(self.leader, request).await else { return };
            updates.into_iter().for_each(|update| self.apply(update));
        }
    }

    fn changed_positions(&mut self) -> Vec<(PartitionId, Option<Position>)> {
        let now_ms = self.broker.host.monotonic_ms();
        let mut changed = self.changed.take();
        changed.extend(self.resting.extract_if(.., |_, until_ms| *until_ms <= now_ms).map(|(id, _)| id));
        let report = |id| {
            let partition = self.broker.replicas.get(id).filter(|_| !self.resting.contains_key(&id));
            let position =
                partition.and_then(|partition| partition.following()).filter(|(leader, _)| *leader == self.leader);
            match position {
                Some((_, position)) => {
                    self.in_session.insert(id);
                    Some((id, Some(position)))
                }
                None => self.in_session.remove(&id).then_some((id, None)),
            }
        };
        changed.into_iter().filter_map(report).collect()
    }

    fn apply(&mut self, update: Update) {
        let (id, host, replicas) = (update.partition, &self.broker.host, &self.broker.replicas);
        if let News::Records { size, throttled: true, .. } = update.news {
            replicas.follower_throttle.lock().spend(size);
        }
        // The leader sends nothing more until it hears again, even if this changes nothing.
        if !matches!(update.news, News::Records { size: 0, .. }) {
            self.changed.mark_quietly(id);
        }
        let (Some(partition), from) = (replicas.get(id), update.from) else { return };
        let Some(Err(error)) = partition.with_replica(|replica, _| replica.follow(update, host.wall_ms())) else {
            return;
        };
        match &error {
            AppendError::Log(error) => _ = partition.fault("append to", error),
            _ => {
                tracing::error!(topic = %partition.topic, partition = id.index, leader = %self.leader, "cannot copy records: {error}");
                // The leader sends its files unread, and would not notice before its next scrub.
                let now_ms = host.monotonic_ms();
                self.doubted.retain(|_, asked_ms| now_ms - *asked_ms < CHECK_INTERVAL_MS);
                if let Entry::Vacant(entry) = self.doubted.entry(id) {
                    entry.insert(now_ms);
                    let check = self.broker.call(self.leader, CheckSegment { partition: id, from });
                    host.spawn(Lane::Io, async move { drop(check.await) });
                }
            }
        }
        self.resting.insert(id, host.monotonic_ms() + REST_MS);
        self.changed.mark_quietly(id);
    }
}

impl Partition {
    fn following(&self) -> Option<(NodeId, Position)> {
        let mut inner = self.inner.lock();
        let leader = inner.fetcher.as_ref()?.0;
        Some((leader, inner.replica().ok()?.position()))
    }

    /// Only a log that was found to follow its leader is ever asked to flush, so only such a one reports.
    fn flush_to_report(&self) -> Option<(NodeId, Position)> {
        let mut inner = self.inner.lock();
        let leader = inner.fetcher.as_ref()?.0;
        let replica = inner.replica().ok().filter(|replica| replica.flush_wanted > skidway_protocol::Offset::ZERO)?;
        Some((leader, replica.position()))
    }
}

/// A report that is lost is made good by the next fetch.
pub(super) async fn report_flushes(broker: Arc<Broker>) {
    let flushed = &broker.replicas.shared.flushes_to_report;
    loop {
        flushed.rung().await;
        let Some(broker_epoch) = broker.epoch_in(&broker.quorum.image()) else { continue };
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for partition in flushed.take().into_iter().filter_map(|id| broker.replicas.get(id)) {
            if let Some((leader, position)) = partition.flush_to_report() {
                by_leader.entry(leader).or_default().push((partition.id, position.leader_epoch, position.flushed));
            }
        }
        for (leader, partitions) in by_leader {
            let call = broker.call(leader, ReportFlushed { node: broker.node, broker_epoch, partitions });
            broker.host.spawn(Lane::Io, async move { drop(call.await) });
        }
    }
}
