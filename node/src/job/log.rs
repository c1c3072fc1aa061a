//! The processor's log traits over the broker, for one placement of one job.
//!
//! Whatever only reads is retried while leaders move, so a leader change alone does not restart the job.
//! An append is tried once.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::{try_join, try_join_all};
use skidway_broker::metadata::{Image, is_internal};
use skidway_broker::{Broker, OffsetQuery, Producer, Refusal};
use skidway_processor::{
    Failure, Fetch, FetchDone, Fetched, Log, OffsetAt, PendingFetch, Position, Topic, Transaction, Writer,
};
use skidway_protocol::batch::{ValidBatch, sequence_after};
use skidway_protocol::{ErrorCode, Isolation, LeaderEpoch, Offset, PartitionId, TopicId};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::record::JobRecord;

/// How long a partition may be out of reach before the job restarts, and so shows the cause.
const LEADER_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const LONG_POLL_MS: u64 = 60_000;
/// Frees a sink's readers if the job's node dies in a commit and no other takes over.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);
/// Keeps one call to another node well within a frame.
const MAX_APPEND_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct BrokerLog {
    broker: Arc<Broker>,
    runtime: Handle,
    job_name: Arc<str>,
    transactional_id: Arc<str>,
    generation: u64,
    changelog: Option<TopicId>,
    /// When its sender is dropped, every call fails at once.
    cancelled: watch::Receiver<()>,
}

/// Aborts the job's open transaction, or completes its prepared one, and shuts out its earlier writers.
pub(super) async fn fence(
    broker: &Arc<Broker>,
    transactional_id: &str,
    generation: u64,
) -> Result<Producer, ErrorCode> {
    broker.init_job_producer(transactional_id, generation, TRANSACTION_TIMEOUT).await
}

impl BrokerLog {
    /// Must be called on the broker's runtime.
    pub fn new(
        broker: &Arc<Broker>,
        job_name: &Arc<str>,
        record: &JobRecord,
        generation: u64,
        cancelled: watch::Receiver<()>,
    ) -> Self {
        Self {
            broker: broker.clone(),
            runtime: Handle::current(),
            job_name: job_name.clone(),
            transactional_id: record.transactional_id().into(),
            generation,
            changelog: record.changelog.map(|changelog| changelog.topic),
            cancelled,
        }
    }

    /// For a query, which must neither fence nor mirror.
    pub fn for_reading(broker: &Arc<Broker>, cancelled: watch::Receiver<()>) -> Self {
        let (broker, runtime, job_name, transactional_id) = (broker.clone(), Handle::current(), "".into(), "".into());
        Self { broker, runtime, job_name, transactional_id, generation: 0, changelog: None, cancelled }
    }

    fn block_on<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.runtime.block_on(self.unless_cancelled(work))
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let mut cancelled = self.cancelled.clone();
        tokio::select! {
            biased;
            _ = cancelled.changed() => Err(Failure::Transient("the job is leaving this node".into())),
            done = work => done,
        }
    }

    /// Gives a call up if its partition gets another leader, for the old one may never answer.
    async fn at_leader<T>(
        &self,
        id: PartitionId,
        call: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let leader_in = |image: &Image| image.partition(id).map(|state| state.leader);
        let leader = leader_in(&self.broker.image());
        tokio::select! {
            biased;
            done = call => done,
            _ = self.broker.wait_for_image(|image| leader_in(image) != leader) => Err(ErrorCode::NotLeaderOrFollower.into()),
        }
    }

    async fn retrying<T, F>(&self, action: &str, id: PartitionId, call: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Refusal>>,
    {
        let mut first_failure = None;
        loop {
            match self.at_leader(id, call()).await {
                Ok(done) => return Ok(done),
                Err(refusal) => {
                    let may_pass = refusal.code().is_retriable() && self.broker.image().partition(id).is_some();
                    if !may_pass || first_failure.get_or_insert_with(Instant::now).elapsed() > LEADER_PATIENCE {
                        return Err(self.failure(action, id, &refusal));
                    }
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    fn failure(&self, action: &str, id: PartitionId, refusal: &Refusal) -> Failure {
        let Some(topic) = self.broker.image().topics.get(&id.topic).map(|topic| topic.name.clone()) else {
            if self.changelog == Some(id.topic) {
                return Failure::Fatal("the job's changelog topic was deleted, and its state with it".into());
            }
            // The restart finds out which, and what that means.
            return Failure::Transient("one of the job's topics was deleted".into());
        };
        let cause = format!("cannot {action} topic {topic}, partition {}: {refusal}", id.index);
        match refusal.code() {
            ErrorCode::InvalidRecord
            | ErrorCode::InvalidTimestamp
            | ErrorCode::MessageTooLarge
            | ErrorCode::RecordListTooLarge => Failure::Fatal(cause),
            _ => Failure::Transient(cause),
        }
    }

    async fn find_offset(&self, id: PartitionId, query: OffsetQuery) -> Result<Option<Offset>, Failure> {
        self.retrying("find an offset of", id, || self.broker.find_offset(id, query, Isolation::ReadUncommitted)).await
    }

    async fn read(&self, Fetch { partition, offset, max_bytes }: Fetch) -> Result<Fetched, Failure> {
        loop {
            let poll = || self.broker.read_committed(partition, offset, max_bytes, LONG_POLL_MS);
            let read = self.retrying("read", partition, poll).await?;
            if !read.bytes.is_empty() {
                return Ok(Fetched {
                    aborted: read.aborted().collect(),
                    records: read.bytes,
                    last_stable: read.last_stable,
                });
            }
        }
    }

    async fn make_durable(&self, id: PartitionId, position: Position) -> Result<(), Failure> {
        let epoch = Some(position.leader_epoch).filter(|epoch| *epoch != LeaderEpoch::NONE);
        self.retrying("flush", id, || self.broker.make_durable(id, position.offset, epoch)).await
    }

    /// Every transaction has a new producer epoch, so its sequences start at 0.
    async fn append(&self, id: PartitionId, producer: Producer, batches: Vec<ValidBatch>) -> Result<(), Failure> {
        let (mut batches, mut sequence) = (batches.into_iter().peekable(), 0);
        while batches.peek().is_some() {
            let (mut call, mut bytes) = (Vec::new(), 0);
            while let Some(mut batch) = batches.next_if(|batch| bytes == 0 || bytes + batch.size() <= MAX_APPEND_BYTES)
            {
                batch.set_producer(producer.id, producer.epoch, sequence, true);
                sequence = sequence_after(sequence, batch.header.record_count);
                bytes += batch.size();
                call.push(batch);
            }
            let appended = self.at_leader(id, self.broker.append(id, Some(&self.transactional_id), call)).await;
            appended.map_err(|refusal| self.failure("write to", id, &refusal))?;
        }
        Ok(())
    }

    async fn commit(&self, producer: Producer, transaction: Transaction) -> Result<Producer, Failure> {
        let (broker, id) = (&self.broker, &*self.transactional_id);
        let flushes = transaction.consumed.iter().map(|&(partition, position)| self.make_durable(partition, position));
        let writes = async {
            let partitions: Vec<_> = transaction.batches.keys().copied().collect();
            broker.add_to_transaction(id, producer, &partitions).await.map_err(transient("begin a transaction"))?;
            try_join_all(transaction.batches.into_iter().map(|(id, batches)| self.append(id, producer, batches))).await
        };
        try_join(writes, try_join_all(flushes)).await?;
        broker.end_transaction(id, producer, true).await.map_err(transient("commit"))
    }
}

impl Log for BrokerLog {
    fn topic(&self, name: &str) -> Option<Topic> {
        self.broker.image().topic(name).map(|topic| Topic {
            id: topic.id,
            partitions: topic.partitions.len() as i32,
            max_batch_bytes: self.broker.topic_settings(topic).max_message_bytes as usize,
        })
    }

    fn topic_names(&self) -> Vec<String> {
        let image = self.broker.image();
        image.topics.values().map(|topic| topic.name.to_string()).filter(|name| !is_internal(name)).collect()
    }

    fn offset(&self, partition: PartitionId, at: OffsetAt) -> Result<Offset, Failure> {
        self.block_on(async {
            let query = if at == OffsetAt::Start { OffsetQuery::Earliest } else { OffsetQuery::Latest };
            let edge = self.find_offset(partition, query).await?;
            // The end is found first, so that no record can arrive unseen between the search and it.
            let found = match at {
                OffsetAt::Timestamp(millis) => self.find_offset(partition, OffsetQuery::Timestamp(millis)).await?,
                OffsetAt::Start | OffsetAt::End => None,
            };
            found
                .or(edge)
                .ok_or_else(|| self.failure("find an offset of", partition, &ErrorCode::OffsetNotAvailable.into()))
        })
    }

    fn end_of_epoch(&self, partition: PartitionId, epoch: LeaderEpoch) -> Result<(LeaderEpoch, Offset), Failure> {
        let ask =
            || async { self.broker.end_of_epoch(partition, epoch).await?.ok_or(ErrorCode::UnknownLeaderEpoch.into()) };
        self.block_on(self.retrying("check", partition, ask))
    }

    fn group_offset(&self, group: &str, partition: PartitionId) -> Result<Option<Offset>, Failure> {
        self.block_on(async {
            let offsets = self.broker.committed_offsets(group, &[partition]).await;
            Ok(offsets.map_err(transient("read a group's offsets"))?.pop().flatten())
        })
    }

    fn fetch(&self, fetch: Fetch, done: FetchDone) -> PendingFetch {
        let log = self.clone();
        Box::new(AbortOnDrop(self.runtime.spawn(async move { done(log.unless_cancelled(log.read(fetch)).await) })))
    }

    fn fence(&self) -> Result<Box<dyn Writer>, Failure> {
        self.block_on(async {
            let producer = fence(&self.broker, &self.transactional_id, self.generation).await;
            Ok(Box::new(BrokerWriter { log: self.clone(), producer: producer.map_err(transient("fence the job"))? })
                as _)
        })
    }

    fn mirror(&self, positions: &[(PartitionId, Position)]) -> Result<(), Failure> {
        let offsets: Vec<_> =
            positions.iter().map(|&(id, position)| (id, position.offset, position.leader_epoch)).collect();
        self.block_on(async {
            self.broker.mirror_job_offsets(&self.job_name, &offsets).await.map_err(transient("mirror offsets"))
        })
    }

    fn now_ms(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
    }
}

struct BrokerWriter {
    log: BrokerLog,
    producer: Producer,
}

impl Writer for BrokerWriter {
    fn commit(&mut self, transaction: Transaction) -> Result<(), Failure> {
        self.producer = self.log.block_on(self.log.commit(self.producer, transaction))?;
        Ok(())
    }
}

struct AbortOnDrop(JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn transient(action: &str) -> impl FnOnce(ErrorCode) -> Failure {
    move |code| Failure::Transient(format!("cannot {action}: {code}"))
}
