//! The leader's side of replication: one fetch session for each follower node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use skidway_protocol::{LeaderEpoch, NodeId, Offset, PartitionId};
use skidway_storage::{LogError, Slice, StartSnapshot};

use super::messages::{CheckSegment, FollowerFetch, Marks, News, Nudge, Position, ReportFlushed, Update};
use super::partition::Partition;
use super::state::Agreement;
use super::throttle::Throttle;
use super::watch::Watch;
use crate::Broker;
use crate::metadata::{BrokerEpoch, Image};
use crate::peer::Rpc;
use crate::reply::{Records, Reply};

const MAX_PARTITION_BYTES: usize = 4 << 20;
/// How soon a fetch returns when only a throttle or a read error keeps records from it.
const HELD_BACK_WAIT_MS: u64 = 100;
/// What a follower allows for the transfer, on top of the wait that it asks for.
const TRANSFER_MS: u64 = 5000;

#[derive(Default)]
pub(super) struct Sessions {
    by_follower: Mutex<BTreeMap<NodeId, Seat>>,
    throttle: Mutex<Throttle>,
}

#[derive(Default)]
struct Seat {
    id: Option<(BrokerEpoch, u64)>,
    /// Away while a request is being served.
    session: Option<Session>,
    watch: Arc<Watch>,
    nudged: bool,
}

#[derive(Default)]
struct Session {
    next_sequence: u64,
    watch: Arc<Watch>,
    /// Each partition's position, and the marks that the follower was last sent.
    partitions: BTreeMap<PartitionId, (Position, Option<Marks>)>,
    /// Left over from the last pass, and served first in the next: out of budget, or not on this node yet.
    owed: Vec<PartitionId>,
}

enum Offer {
    Records { marks: Marks, slice: Option<Slice>, throttled: bool, has_more: bool },
    Diverged { epoch: LeaderEpoch, end: Offset },
    Restart(Box<StartSnapshot>),
}

impl Sessions {
    /// Has every waiting fetch look again for partitions that this node did not have.
    pub fn ring_all(&self) {
        self.by_follower.lock().values().for_each(|seat| seat.watch.ring());
    }

    fn check_out(&self, request: &FollowerFetch) -> Option<Session> {
        let mut seats = self.by_follower.lock();
        let (seat, id) = (seats.entry(request.node).or_default(), Some((request.broker_epoch, request.session)));
        if request.sequence == 0 && id > seat.id {
            let session = Session::default();
            (seat.id, seat.watch, seat.session) = (id, session.watch.clone(), Some(session));
        }
        let is_current = seat.id == id;
        seat.session.take_if(|session| is_current && session.next_sequence == request.sequence)
    }

    fn check_in(&self, request: &FollowerFetch, mut session: Session) {
        session.next_sequence += 1;
        let mut seats = self.by_follower.lock();
        if let Some(seat) =
            seats.get_mut(&request.node).filter(|seat| seat.id == Some((request.broker_epoch, request.session)))
        {
            seat.session = Some(session);
        }
    }

    fn take_nudge(&self, node: NodeId) -> bool {
        self.by_follower.lock().get_mut(&node).is_some_and(|seat| std::mem::take(&mut seat.nudged))
    }
}

impl Rpc for FollowerFetch {
    /// None if the session is unknown, and the follower must start another.
    type Reply = Option<Vec<Update>>;

    fn timeout_ms(&self) -> u64 {
        self.max_wait_ms + TRANSFER_MS
    }

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let (host, sessions) = (&broker.host, &broker.replicas.sessions);
        let mut session = sessions.check_out(&self)?;
        for &(id, position) in &self.positions {
            let old = session.partitions.remove(&id);
            let Some(position) = position else { continue };
            let sent = old
                .filter(|(old, _)| old.leader_epoch == position.leader_epoch && old.end <= position.end)
                .and_then(|(_, sent)| sent);
            session.partitions.insert(id, (position, sent));
            session.watch.mark_quietly(id);
        }
        let mut deadline_ms = host.monotonic_ms() + self.max_wait_ms;
        let mut updates = BTreeMap::new();
        let mut expired = false;
        loop {
            let pass = session.serve_due(&broker, &self, &mut updates).await;
            if pass.urgent || expired || sessions.take_nudge(self.node) {
                break;
            }
            if pass.held_back {
                deadline_ms = deadline_ms.min(host.monotonic_ms() + HELD_BACK_WAIT_MS);
            }
            expired = host.timeout_at(deadline_ms, session.watch.rung()).await.is_none();
        }
        sessions.check_in(&self, session);
        Some(updates.into_values().collect())
    }

    fn detach(reply: Self::Reply, out: &mut Reply) {
        for update in reply.into_iter().flatten() {
            if let News::Records { records, .. } = update.news {
                out.push_records(records);
            }
        }
    }

    fn attach(reply: &mut Self::Reply, mut attached: Bytes) {
        for update in reply.iter_mut().flatten() {
            if let News::Records { size, records, .. } = &mut update.news {
                *records = Records::Copied(attached.split_to(attached.len().min(*size)));
            }
        }
    }
}

#[derive(Default)]
struct Pass {
    urgent: bool,
    held_back: bool,
}

impl Session {
    async fn serve_due(
        &mut self,
        broker: &Broker,
        request: &FollowerFetch,
        updates: &mut BTreeMap<PartitionId, Update>,
    ) -> Pass {
        let (image, throttle) = (broker.image(), &broker.replicas.sessions.throttle);
        let rate = broker.settings().leader_replication_throttled_rate;
        let mut budget = request.max_bytes;
        let mut throttled_budget =
            throttle.lock().allowance(rate, broker.host.monotonic_ms()).min(request.throttled_bytes);
        let owed = std::mem::take(&mut self.owed);
        let marked = &self.watch.take() - &BTreeSet::from_iter(owed.iter().copied());
        let mut pass = Pass::default();

        for id in owed.into_iter().chain(marked) {
            let Some((position, sent)) = self.partitions.get_mut(&id) else { continue };
            let Some(partition) = broker.replicas.get(id) else {
                self.owed.push(id);
                continue;
            };
            let offer = partition.offer(&image, request, *position, [budget, throttled_budget], &self.watch);
            let news = match offer {
                Ok(None) => continue,
                Ok(Some(Offer::Diverged { epoch, end })) => Ok(News::Diverged { epoch, end }),
                Ok(Some(Offer::Restart(snapshot))) => {
                    let snapshot = broker.host.blocking(move || snapshot.run()).await;
                    snapshot.map(|(start, producers)| News::Restart { start, producers })
                }
                Ok(Some(Offer::Records { marks, slice, throttled, has_more })) => {
                    if has_more && slice.is_none() {
                        self.owed.push(id);
                        pass.held_back = true;
                    }
                    let records = slice.map(Records::new).transpose().map(Option::unwrap_or_default);
                    records.map(|records| News::Records { marks, size: records.len(), throttled, records })
                }
                Err(error) => Err(error),
            };
            let news = match news {
                Ok(news) => news,
                Err(error) => {
                    partition.fault("replicate", &error);
                    self.owed.push(id);
                    continue;
                }
            };
            if let News::Records { marks, size, throttled, .. } = &news {
                let old = sent.replace(*marks);
                if *size == 0 && old == Some(*marks) {
                    continue;
                }
                let reads_here = broker.fixed_settings.broker_rack.is_some();
                let may_wait = |old: Marks| {
                    (old.start, old.flush_wanted) == (marks.start, marks.flush_wanted)
                        && (!reads_here || old.high_watermark == marks.high_watermark)
                };
                pass.urgent |= *size > 0 || !old.is_some_and(may_wait);
                budget = budget.saturating_sub(*size);
                if *throttled {
                    throttled_budget = throttled_budget.saturating_sub(*size);
                    throttle.lock().spend(*size);
                }
            } else {
                pass.urgent = true;
            }
            updates.insert(id, Update { partition: id, leader_epoch: position.leader_epoch, from: position.end, news });
        }
        pass
    }
}

impl Partition {
    /// What a follower at `position` should get. Nothing, unless this node leads in the epoch that it believes in.
    fn offer(
        self: &Arc<Self>,
        image: &Image,
        request: &FollowerFetch,
        position: Position,
        [budget, throttled_budget]: [usize; 2],
        watch: &Arc<Watch>,
    ) -> Result<Option<Offer>, LogError> {
        let lag_ms = self.shared.settings.replica_lag_time_max_ms as u64;
        self.update(|inner, now_ms| {
            inner.followers.add(watch);
            let is_ours = |replica: &&mut super::state::Replica| {
                replica.as_leader(Some(position.leader_epoch)).is_ok() && replica.state.replicas.contains(&request.node)
            };
            let Some(replica) = inner.replica().ok().filter(is_ours) else { return Ok(None) };
            match replica.meet_follower(request.node, request.broker_epoch, position, now_ms) {
                Agreement::Diverged { epoch, end } => return Ok(Some(Offer::Diverged { epoch, end })),
                Agreement::Disjoint => {
                    return Ok(Some(Offer::Restart(replica.log.producer_snapshot_at_start()?.into())));
                }
                Agreement::Follows => replica.advance(now_ms),
            }
            let in_sync = replica.state.isr.contains(&request.node);
            if !in_sync {
                replica.review_growth(image, now_ms.saturating_sub(lag_ms));
            }
            let throttled = !in_sync && replica.state.is_adding(request.node);
            let max_bytes = budget.min(MAX_PARTITION_BYTES).min(if throttled { throttled_budget } else { usize::MAX });
            let end = replica.log.end_offset();
            let has_more = position.end < end;
            let slice =
                if has_more && max_bytes > 0 { replica.log.read(position.end, end, max_bytes, true)? } else { None };
            Ok(Some(Offer::Records { marks: replica.marks(), slice, throttled, has_more }))
        })
    }
}

impl Rpc for Nudge {
    type Reply = ();

    fn timeout_ms(&self) -> u64 {
        1000
    }

    async fn serve(self, broker: Arc<Broker>) {
        let mut seats = broker.replicas.sessions.by_follower.lock();
        let seat = seats.entry(self.0).or_default();
        seat.nudged = true;
        seat.watch.ring();
    }
}

impl Rpc for CheckSegment {
    type Reply = ();

    async fn serve(self, broker: Arc<Broker>) {
        let Some(partition) = broker.replicas.get(self.partition) else { return };
        if let Some(Ok(Some(scrub))) = partition.with_replica(|replica, _| replica.log.plan_scrub(self.from)) {
            broker
                .host
                .run_blocking(Box::new(move || _ = scrub.run().map_err(|error| partition.fault("verify", &error))));
        }
    }
}

impl Rpc for ReportFlushed {
    type Reply = ();

    fn timeout_ms(&self) -> u64 {
        1000
    }

    async fn serve(self, broker: Arc<Broker>) {
        for (id, epoch, flushed) in self.partitions {
            let Some(partition) = broker.replicas.get(id) else { continue };
            partition.with_replica(|replica, _| {
                if let Some(leadership) = replica.leadership.as_mut().filter(|_| replica.state.leader_epoch == epoch) {
                    leadership.record_flush(self.node, self.broker_epoch, flushed);
                }
            });
        }
    }
}
