//! The log traits over memory, with Kafka's markers, last stable offset, aborted list and leader epochs.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use bytes::Bytes;
use futures_util::future::ready;
use parking_lot::{Condvar, Mutex};
use serde_json::Value;
use skidway_processor::{Appended, Failure, Fetch, Fetched, Log, OffsetAt, Pending, Position, Ticket, Topic};
use skidway_protocol::batch::{AbortedTransaction, BatchBuilder, Marker, Outcome, ValidBatch, read_committed};
use skidway_protocol::{Codec, LeaderEpoch, Offset, PartitionId, ProducerEpoch, ProducerId, TopicId};

use crate::running::PATIENCE;

const JOB_PRODUCER: ProducerId = ProducerId(1);
const OTHER_PRODUCER: ProducerId = ProducerId(2);
pub const START_MS: i64 = 1_700_000_000_000;
pub const MAX_BATCH_BYTES: usize = 4096;

/// Where a commit breaks off. In every case the job is told only that it failed.
#[derive(Clone, Copy, Debug)]
pub enum Crash {
    /// Some of the batches are appended, and the transaction stays open.
    WhileAppending,
    /// The commit is decided, and some of the markers are written.
    AfterPrepare,
    AfterMarkers,
}

type FetchDone = Box<dyn FnOnce(Result<Fetched, Failure>) + Send>;

#[derive(Clone, Default)]
pub struct MemoryLog(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
pub struct State {
    topics: BTreeMap<String, Topic>,
    partitions: BTreeMap<PartitionId, Partition>,
    fetches: Vec<(Fetch, FetchDone)>,
    writer_epoch: i16,
    prepared: bool,
    /// What the open transaction has been given. It reaches the partitions when its fate is drawn.
    staged: BTreeMap<PartitionId, Vec<ValidBatch>>,
    /// The fate of each of the next commits.
    pub crashes: VecDeque<Option<Crash>>,
    pub commits: usize,
    /// The least offset that has been fetched of each partition.
    pub least_fetched: BTreeMap<PartitionId, Offset>,
    pub before_fetch: Option<fn(&mut State, Fetch)>,
    /// How far the wall clock is past [`START_MS`].
    pub elapsed_ms: i64,
    pub groups: BTreeMap<(String, PartitionId), Offset>,
    pub mirror: BTreeMap<PartitionId, Offset>,
}

#[derive(Default)]
pub struct Partition {
    batches: Vec<ValidBatch>,
    pub start: Offset,
    end: Offset,
    durable: Offset,
    leader_epoch: LeaderEpoch,
    open: BTreeMap<ProducerId, Offset>,
    /// Each with the offset of its marker.
    aborted: Vec<(AbortedTransaction, Offset)>,
}

/// A committed record.
#[derive(Clone, Debug)]
pub struct Seen {
    pub partition: i32,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: BTreeMap<String, String>,
}

impl Partition {
    pub fn append(&mut self, mut batch: ValidBatch) {
        (batch.header.base_offset, batch.header.leader_epoch) = (self.end, self.leader_epoch);
        if batch.header.is_transactional() && !batch.header.is_control() {
            self.open.entry(batch.header.producer_id).or_insert(self.end);
        }
        self.end = batch.header.next_offset();
        self.batches.push(batch);
    }

    /// Appends a batch of these values, each with ten times its offset as its timestamp.
    pub fn produce(&mut self, values: &[impl ToString]) {
        self.append(self.batch(values));
    }

    /// The same in another producer's transaction, which stays open until [`Self::end_other`].
    pub fn produce_open(&mut self, values: &[impl ToString]) {
        let mut batch = self.batch(values);
        batch.set_producer(OTHER_PRODUCER, ProducerEpoch(0), 0, true);
        self.append(batch);
    }

    pub fn end_other(&mut self, outcome: Outcome) {
        self.end_transaction(OTHER_PRODUCER, outcome);
    }

    /// Leaves a gap, as compaction does.
    pub fn remove_batch(&mut self, base_offset: i64) {
        self.batches.retain(|batch| batch.header.base_offset != Offset(base_offset));
    }

    /// Does what compaction does once every tombstone has expired. No transaction may have aborted.
    pub fn compact(&mut self) {
        let mut latest = BTreeMap::new();
        for batch in self.batches.iter().filter(|batch| !batch.header.is_control()) {
            let mut records = batch.records();
            while let Some(record) = records.next_record().unwrap() {
                latest.insert(record.key.unwrap().to_vec(), record.value.map(|_| record.offset));
            }
        }
        for batch in self.batches.iter_mut().filter(|batch| !batch.header.is_control()) {
            let (old, mut kept) = (batch.clone(), BatchBuilder::rewriting(&batch.header, None));
            let mut records = old.records();
            while let Some(record) = records.next_record().unwrap() {
                if latest[record.key.unwrap()] == Some(record.offset) {
                    kept.push_record(&record);
                }
            }
            *batch = kept.finish();
        }
    }

    pub fn lose_power(&mut self) {
        self.truncate(self.durable);
    }

    /// Starts a new leader epoch without the batches that begin at or after `offset`.
    pub fn truncate(&mut self, offset: Offset) {
        self.batches.retain(|batch| batch.header.base_offset < offset);
        self.end = self.batches.last().map_or(self.start, |batch| batch.header.next_offset());
        self.leader_epoch.0 += 1;
    }

    fn batch(&self, values: &[impl ToString]) -> ValidBatch {
        let mut builder = BatchBuilder::new(if self.batches.len() % 3 == 2 { Codec::Lz4 } else { Codec::None });
        for (value, offset) in values.iter().zip(self.end.0..) {
            builder.push(offset * 10, None, Some(value.to_string().as_bytes()));
        }
        builder.finish()
    }

    fn end_transaction(&mut self, producer_id: ProducerId, outcome: Outcome) {
        if let Some(first_offset) = self.open.remove(&producer_id) {
            if outcome == Outcome::Abort {
                self.aborted.push((AbortedTransaction { producer_id, first_offset }, self.end));
            }
            self.append(Marker { outcome, coordinator_epoch: 0 }.to_batch(producer_id, ProducerEpoch(0), 0));
        }
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> (LeaderEpoch, Offset) {
        let last = self.batches.iter().rfind(|batch| batch.header.leader_epoch <= epoch);
        last.map_or((epoch, self.start), |batch| (batch.header.leader_epoch, batch.header.next_offset()))
    }

    fn read(&self, offset: Offset, max_batches: usize) -> Fetched {
        let last_stable = self.open.values().copied().min().unwrap_or(self.end);
        let batches = self.batches[self.batches.partition_point(|batch| batch.header.last_offset() < offset)..].iter();
        let batches = batches.take_while(|batch| batch.header.base_offset < last_stable).take(max_batches);
        let aborted = self.aborted.iter().filter(|(_, marker)| *marker >= offset);
        Fetched {
            records: batches.flat_map(|batch| batch.to_bytes()).collect(),
            aborted: aborted.map(|(transaction, _)| *transaction).collect(),
            last_stable,
        }
    }
}

impl State {
    /// Creates the topic, or replaces it with a new one of the same name.
    pub fn create(&mut self, name: &str, partitions: i32) -> Topic {
        let id = TopicId(uuid::Uuid::new_v4());
        if let Some(old) =
            self.topics.insert(name.into(), Topic { id, partitions: 0, max_batch_bytes: MAX_BATCH_BYTES })
        {
            self.partitions.retain(|partition, _| partition.topic != old.id);
        }
        self.grow(name, partitions)
    }

    pub fn delete(&mut self, name: &str) {
        let id = self.topics.remove(name).unwrap().id;
        self.partitions.retain(|partition, _| partition.topic != id);
    }

    pub fn grow(&mut self, name: &str, partitions: i32) -> Topic {
        let topic = self.topics.get_mut(name).unwrap();
        self.partitions
            .extend((topic.partitions..partitions).map(|index| (topic.partition(index), Partition::default())));
        topic.partitions = partitions;
        topic.clone()
    }

    pub fn id(&self, topic: &str, index: i32) -> PartitionId {
        self.topics[topic].partition(index)
    }

    pub fn partition(&mut self, topic: &str, index: i32) -> &mut Partition {
        self.partitions.get_mut(&self.id(topic, index)).unwrap()
    }

    /// Whether a fetch is waiting at this offset, so that everything before it has been read.
    pub fn is_awaited(&self, topic: &str, offset: i64) -> bool {
        self.fetches.iter().any(|(fetch, _)| fetch.partition == self.id(topic, 0) && fetch.offset == Offset(offset))
    }

    pub fn has_open_transaction(&self) -> bool {
        self.partitions.values().any(|partition| partition.open.contains_key(&JOB_PRODUCER))
    }

    /// What a `read_committed` consumer sees.
    pub fn committed(&self, topic: &str) -> Vec<Seen> {
        let mut seen = Vec::new();
        for partition in 0..self.topics[topic].partitions {
            let fetched = self.partitions[&self.id(topic, partition)].read(Offset::ZERO, usize::MAX);
            for batch in read_committed(&fetched.records, fetched.aborted) {
                let mut records = batch.unwrap().records();
                while let Some(record) = records.next_record().unwrap() {
                    let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
                    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
                    let headers =
                        record.headers.iter().map(|header| (text(header.key), text(header.value.unwrap_or_default())));
                    seen.push(Seen { partition, timestamp: record.timestamp, key, value, headers: headers.collect() });
                }
            }
        }
        seen
    }

    /// The committed values, in no particular but a fixed order.
    pub fn rows(&self, topic: &str) -> Vec<Value> {
        let values =
            self.committed(topic).into_iter().map(|seen| serde_json::from_slice(&seen.value.unwrap()).unwrap());
        sorted(values.collect())
    }

    fn partition_by_id(&mut self, id: PartitionId) -> Result<&mut Partition, Failure> {
        self.partitions.get_mut(&id).ok_or_else(|| Failure::Transient("unknown topic".into()))
    }

    fn answer_fetches(&mut self) {
        for (fetch, done) in std::mem::take(&mut self.fetches) {
            match self.partition_by_id(fetch.partition) {
                Err(failure) => done(Err(failure)),
                Ok(log) if !(log.start..=log.end).contains(&fetch.offset) => {
                    done(Err(Failure::Transient("offset out of range".into())));
                }
                // Small fetches give every job many chances to cut an epoch.
                Ok(log) => match log.read(fetch.offset, 2) {
                    fetched if fetched.records.is_empty() => self.fetches.push((fetch, done)),
                    fetched => done(Ok(fetched)),
                },
            }
        }
    }

    fn check(&self, ticket: Ticket) -> Result<(), Failure> {
        if ticket.epoch.0 == self.writer_epoch { Ok(()) } else { Err(Failure::Transient("fenced".into())) }
    }

    fn make_durable(&mut self, id: PartitionId, position: Position) -> Result<(), Failure> {
        let log = self.partition_by_id(id)?;
        if position.leader_epoch != LeaderEpoch::NONE && !position.survives(log.end_of_epoch(position.leader_epoch)) {
            return Err(Failure::Transient("consumed input is gone".into()));
        }
        log.durable = log.durable.max(position.offset);
        Ok(())
    }

    fn commit(&mut self, ticket: Ticket) -> Result<(), Failure> {
        self.check(ticket)?;
        assert!(!self.has_open_transaction(), "a ticket was used after a failure");
        let staged = std::mem::take(&mut self.staged);
        let crash = self.crashes.pop_front().flatten();
        let half = |count: usize, when: bool| if when { count.div_ceil(2) } else { count };
        let ids: Vec<_> = staged.keys().copied().collect();
        let appended = half(ids.len(), matches!(crash, Some(Crash::WhileAppending)));
        for (id, batches) in staged.into_iter().take(appended) {
            for mut batch in batches {
                assert!(batch.size() <= MAX_BATCH_BYTES);
                batch.set_producer(JOB_PRODUCER, ticket.epoch, 0, true);
                self.partition_by_id(id)?.append(batch);
            }
        }
        if !matches!(crash, Some(Crash::WhileAppending)) {
            self.commits += 1;
            self.prepared = matches!(crash, Some(Crash::AfterPrepare));
            for id in &ids[..half(ids.len(), self.prepared)] {
                self.partition_by_id(*id)?.end_transaction(JOB_PRODUCER, Outcome::Commit);
            }
        }
        crash.map_or(Ok(()), |crash| Err(Failure::Transient(format!("crashed {crash:?}"))))
    }
}

pub fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_cached_key(Value::to_string);
    rows
}

impl MemoryLog {
    pub fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let (state, changed) = &*self.0;
        let mut state = state.lock();
        let result = change(&mut state);
        state.answer_fetches();
        changed.notify_all();
        result
    }

    fn answer<T: Send + 'static>(&self, change: impl FnOnce(&mut State) -> Result<T, Failure>) -> Pending<'static, T> {
        Box::pin(ready(self.with(change)))
    }

    #[track_caller]
    pub fn wait_until(&self, holds: impl Fn(&State) -> bool) {
        let (state, changed) = &*self.0;
        assert!(!changed.wait_while_for(&mut state.lock(), |state| !holds(state), PATIENCE).timed_out());
    }
}

impl Log for MemoryLog {
    fn topic(&self, name: &str) -> Option<Topic> {
        self.with(|state| state.topics.get(name).cloned())
    }

    fn topic_names(&self) -> Vec<String> {
        self.with(|state| state.topics.keys().cloned().collect())
    }

    fn offset(&self, partition: PartitionId, at: OffsetAt) -> Pending<'_, Offset> {
        self.answer(|state| {
            state.partition_by_id(partition).map(|log| match at {
                OffsetAt::Start => log.start,
                OffsetAt::End => log.end,
                OffsetAt::Timestamp(millis) => Offset((millis + 9) / 10).clamp(log.start, log.end),
            })
        })
    }

    fn end_of_epoch(&self, partition: PartitionId, epoch: LeaderEpoch) -> Pending<'_, (LeaderEpoch, Offset)> {
        self.answer(|state| state.partition_by_id(partition).map(|log| log.end_of_epoch(epoch)))
    }

    fn group_offset<'a>(&'a self, group: &'a str, partition: PartitionId) -> Pending<'a, Option<Offset>> {
        self.answer(|state| Ok(state.groups.get(&(group.into(), partition)).copied()))
    }

    fn fetch(&self, fetch: Fetch) -> Pending<'static, Fetched> {
        let slot = Arc::new(Mutex::new((None, Waker::noop().clone())));
        let theirs = slot.clone();
        let done = move |fetched| {
            let mut slot = theirs.lock();
            slot.0 = Some(fetched);
            slot.1.wake_by_ref();
        };
        self.with(|state| {
            let least = state.least_fetched.entry(fetch.partition).or_insert(fetch.offset);
            *least = fetch.offset.min(*least);
            if let Some(hook) = state.before_fetch {
                hook(state, fetch);
            }
            state.fetches.push((fetch, Box::new(done)));
        });
        Box::pin(poll_fn(move |context| {
            let mut slot = slot.lock();
            slot.1.clone_from(context.waker());
            slot.0.take().map_or(Poll::Pending, Poll::Ready)
        }))
    }

    fn fence(&self) -> Pending<'_, Ticket> {
        self.answer(|state| {
            let outcome = if std::mem::take(&mut state.prepared) { Outcome::Commit } else { Outcome::Abort };
            state.partitions.values_mut().for_each(|log| log.end_transaction(JOB_PRODUCER, outcome));
            state.staged.clear();
            state.writer_epoch += 1;
            Ok(Ticket { producer: JOB_PRODUCER, epoch: ProducerEpoch(state.writer_epoch) })
        })
    }

    fn begin(&self, ticket: Ticket, partitions: Vec<PartitionId>) -> Pending<'_, ()> {
        self.answer(|state| {
            state.check(ticket)?;
            state.staged = partitions.into_iter().map(|id| (id, Vec::new())).collect();
            Ok(())
        })
    }

    fn append(&self, ticket: Ticket, partition: PartitionId, batches: Vec<ValidBatch>) -> Pending<'_, Appended> {
        self.answer(|state| {
            state.check(ticket)?;
            state.staged.get_mut(&partition).expect("the transaction began with it").extend(batches);
            Ok(Appended::Whole)
        })
    }

    fn make_durable(&self, partition: PartitionId, position: Position) -> Pending<'_, ()> {
        self.answer(|state| state.make_durable(partition, position))
    }

    fn commit(&self, ticket: Ticket) -> Pending<'_, Ticket> {
        self.answer(|state| state.commit(ticket).map(|()| ticket))
    }

    fn mirror(&self, positions: Vec<(PartitionId, Position)>) -> Pending<'_, ()> {
        self.answer(|state| {
            state.mirror.extend(positions.iter().map(|(id, position)| (*id, position.offset)));
            Ok(())
        })
    }

    fn now_ms(&self) -> i64 {
        START_MS + self.0.0.lock().elapsed_ms
    }

    fn recipe(&self) -> Option<Bytes> {
        Some(Bytes::new())
    }
}
