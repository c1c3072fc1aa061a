//! The processor's log traits over the broker, for one placement of one job.
//!
//! Whatever only reads is retried while leaders move. An append is tried once, and if a move interrupts it the
//! job writes the epoch anew. So a leader change alone does not restart the job.
//!
//! Every read and write but the changelog's is held to the owner's rights at that moment, and a denial fails the job.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skidway_broker::metadata::Image;
use skidway_broker::{Broker, Lane, OffsetQuery, Producer, Refusal, Resource, Rights};
use skidway_processor::{Appended, Failure, Fetch, Fetched, Log, OffsetAt, Pending, Position, Ticket, Topic};
use skidway_protocol::acl::Operation::{self, Describe, Read, Write};
use skidway_protocol::batch::{ValidBatch, sequence_after};
use skidway_protocol::{ErrorCode, Isolation, LeaderEpoch, Offset, PartitionId, TopicId};
use tokio::sync::oneshot;

use super::access::{group_of, readable_topics};
use super::peers::Recipe;
use super::record::JobRecord;
use crate::caller::Caller;

/// How long a partition may be out of reach before the job restarts, and so shows the cause.
const LEADER_PATIENCE_MS: u64 = 10_000;
const RETRY_PAUSE_MS: u64 = 20;
const LONG_POLL_MS: u64 = 60_000;
/// Frees a sink's readers if the job's node dies in a commit and no other takes over.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);
/// Keeps one call to another node well within a frame.
const MAX_APPEND_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct BrokerLog {
    broker: Arc<Broker>,
    job_name: Arc<str>,
    transactional_id: Arc<str>,
    generation: u64,
    record: Option<Arc<JobRecord>>,
    owner: Caller,
    changelog: Option<TopicId>,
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
    pub fn new(broker: &Arc<Broker>, job_name: &str, record: &JobRecord, generation: u64) -> Self {
        let reading = Self::for_reading(broker, &record.owner, record.changelog.map(|own| own.topic));
        let (transactional_id, record) = (record.transactional_id().into(), Some(Arc::new(record.clone())));
        Self { job_name: job_name.into(), transactional_id, generation, record, ..reading }
    }

    /// For a query, which must neither fence nor mirror.
    pub fn for_reading(broker: &Arc<Broker>, owner: &Caller, changelog: Option<TopicId>) -> Self {
        Self {
            broker: broker.clone(),
            job_name: "".into(),
            transactional_id: "".into(),
            generation: 0,
            record: None,
            owner: owner.clone(),
            changelog,
        }
    }

    fn rights(&self) -> Rights {
        let request = || if self.record.is_some() { format!("job {:?}", self.job_name) } else { "a query".into() };
        self.owner.rights(&self.broker, request)
    }

    fn permit(&self, operation: Operation, id: PartitionId) -> Result<(), Failure> {
        let rights = self.rights();
        if rights.is_unlimited() || self.changelog == Some(id.topic) {
            return Ok(());
        }
        let image = self.broker.image();
        let deleted = || Failure::Transient("one of the job's topics was deleted".into());
        let topic = image.topics.get(&id.topic).ok_or_else(deleted)?;
        if self.record.is_some() {
            rights.check(Read, Resource::Group(&group_of(&self.job_name))).map_err(denied)?;
        }
        rights.check(operation, Resource::Topic(&topic.name)).map_err(denied)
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
        let (host, mut first_failure_ms) = (self.broker.host(), None);
        loop {
            match self.at_leader(id, call()).await {
                // Afterwards, since a read may have waited for long.
                Ok(done) => return self.permit(Read, id).map(|()| done),
                Err(refusal) => {
                    let now_ms = host.monotonic_ms();
                    if !self.may_pass(id, &refusal)
                        || now_ms - *first_failure_ms.get_or_insert(now_ms) > LEADER_PATIENCE_MS
                    {
                        return Err(self.failure(action, id, &refusal));
                    }
                    host.sleep(RETRY_PAUSE_MS).await;
                }
            }
        }
    }

    fn may_pass(&self, id: PartitionId, refusal: &Refusal) -> bool {
        refusal.code().is_retriable() && self.broker.image().partition(id).is_some()
    }

    fn failure(&self, action: &str, id: PartitionId, refusal: &Refusal) -> Failure {
        let Some(topic) = self.broker.image().topics.get(&id.topic).map(|topic| topic.name.clone()) else {
            if self.record.as_ref().and_then(|record| record.changelog).is_some_and(|own| own.topic == id.topic) {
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

    /// The sequences are right if no other node writes the partition, which spares its leader a checksum.
    async fn write(&self, ticket: Ticket, id: PartitionId, batches: Vec<ValidBatch>) -> Result<(), Refusal> {
        let (mut batches, mut sequence) = (batches.into_iter().peekable(), 0);
        while batches.peek().is_some() {
            let (mut call, mut bytes) = (Vec::new(), 0);
            while let Some(mut batch) = batches.next_if(|batch| bytes == 0 || bytes + batch.size() <= MAX_APPEND_BYTES)
            {
                batch.set_producer(ticket.producer, ticket.epoch, sequence, true);
                sequence = sequence_after(sequence, batch.header.record_count);
                bytes += batch.size();
                call.push(batch);
            }
            self.at_leader(id, self.broker.append(id, Some(&self.transactional_id), call)).await?;
        }
        Ok(())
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
        readable_topics(&self.rights(), &self.broker.image())
    }

    fn offset(&self, partition: PartitionId, at: OffsetAt) -> Pending<'_, Offset> {
        Box::pin(async move {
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

    fn end_of_epoch(&self, id: PartitionId, epoch: LeaderEpoch) -> Pending<'_, (LeaderEpoch, Offset)> {
        let ask = move || async move {
            self.broker.end_of_epoch(id, epoch).await?.ok_or(ErrorCode::UnknownLeaderEpoch.into())
        };
        Box::pin(self.retrying("check", id, ask))
    }

    fn group_offset<'a>(&'a self, group: &'a str, partition: PartitionId) -> Pending<'a, Option<Offset>> {
        Box::pin(async move {
            self.rights().check(Describe, Resource::Group(group)).map_err(denied)?;
            let offsets = self.broker.committed_offsets(group, &[partition]).await;
            Ok(offsets.map_err(transient("read a group's offsets"))?.pop().flatten())
        })
    }

    /// The broker's threads read, while the task decodes what it already has.
    fn fetch(&self, fetch: Fetch) -> Pending<'static, Fetched> {
        let (log, (mut sender, fetched)) = (self.clone(), oneshot::channel());
        self.broker.host().spawn(Lane::Io, async move {
            tokio::select! {
                biased;
                () = sender.closed() => {}
                read = log.read(fetch) => drop(sender.send(read)),
            }
        });
        Box::pin(async { fetched.await.unwrap_or_else(|_| Err(Failure::Transient("the node is stopping".into()))) })
    }

    /// It also catches up with the metadata. A leader deposed before the fence would not know the last commit.
    fn fence(&self) -> Pending<'_, Ticket> {
        Box::pin(async {
            let producer = fence(&self.broker, &self.transactional_id, self.generation).await;
            let producer = producer.map_err(transient("fence the job"))?;
            let current = self.broker.current_image(LEADER_PATIENCE_MS).await;
            current.map_err(|refusal| Failure::Transient(format!("cannot fence the job: {refusal}")))?;
            Ok(ticket_of(producer))
        })
    }

    fn begin(&self, ticket: Ticket, partitions: Vec<PartitionId>) -> Pending<'_, ()> {
        Box::pin(async move {
            let added = self.broker.add_to_transaction(&self.transactional_id, producer_of(ticket), &partitions).await;
            added.map_err(transient("begin a transaction"))
        })
    }

    fn append(&self, ticket: Ticket, id: PartitionId, batches: Vec<ValidBatch>) -> Pending<'_, Appended> {
        Box::pin(async move {
            self.permit(Write, id)?;
            let Err(refusal) = self.write(ticket, id, batches).await else { return Ok(Appended::Whole) };
            match self.failure("write to", id, &refusal) {
                Failure::Transient(cause) if self.may_pass(id, &refusal) => Ok(Appended::Interrupted(cause)),
                failure => Err(failure),
            }
        })
    }

    fn make_durable(&self, id: PartitionId, position: Position) -> Pending<'_, ()> {
        let epoch = Some(position.leader_epoch).filter(|epoch| *epoch != LeaderEpoch::NONE);
        Box::pin(self.retrying("flush", id, move || self.broker.make_durable(id, position.offset, epoch)))
    }

    fn commit(&self, ticket: Ticket) -> Pending<'_, Ticket> {
        Box::pin(async move {
            let ended = self.broker.end_transaction(&self.transactional_id, producer_of(ticket), true).await;
            ended.map(ticket_of).map_err(transient("commit"))
        })
    }

    fn mirror(&self, positions: Vec<(PartitionId, Position)>) -> Pending<'_, ()> {
        let offsets: Vec<_> =
            positions.iter().map(|&(id, position)| (id, position.offset, position.leader_epoch)).collect();
        Box::pin(async move {
            self.broker.mirror_job_offsets(&self.job_name, &offsets).await.map_err(transient("mirror offsets"))
        })
    }

    fn now_ms(&self) -> i64 {
        self.broker.host().wall_ms()
    }

    fn generation(&self) -> u64 {
        self.generation
    }

    fn recipe(&self) -> Option<Bytes> {
        let (name, record) = (self.job_name.clone(), self.record.clone()?);
        Some(Recipe { name, record, generation: self.generation, index: self.broker.image().index }.encode())
    }
}

fn ticket_of(producer: Producer) -> Ticket {
    Ticket { producer: producer.id, epoch: producer.epoch }
}

fn producer_of(ticket: Ticket) -> Producer {
    Producer { id: ticket.producer, epoch: ticket.epoch }
}

fn denied(refusal: Refusal) -> Failure {
    Failure::Fatal(refusal.message)
}

fn transient(action: &str) -> impl FnOnce(ErrorCode) -> Failure {
    move |code| Failure::Transient(format!("cannot {action}: {code}"))
}
