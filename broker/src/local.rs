//! The broker as the rest of its own node uses it: what jobs need from the log, without the Kafka protocol.
//!
//! A call goes to whichever node leads the partition, once. It is the caller who decides whether to try again.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use skidway_config::TopicSettings;
use skidway_protocol::batch::{AbortedTransaction, ValidBatch};
use skidway_protocol::{ErrorCode, Isolation, LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, TopicId};

use crate::Broker;
use crate::controller::{Command, ConfigEdit, ConfigTarget, Layout, Outcome, Refusal};
use crate::metadata::{Configs, Job, Topic};
use crate::peer::{Listed, PeerError, Rpc};
use crate::replica::{Partition, ReadRequest, Receipt, Stage, Transaction};

const CONTROLLER_TIMEOUT_MS: u64 = 10_000;
const LEADER_TIMEOUT_MS: u64 = 30_000;

/// Answers the messages that another node's processor sends to this one's.
pub type NodeHandler = Box<dyn Fn(Bytes) -> BoxFuture<'static, Bytes> + Send + Sync>;

/// Answers, without waiting, what jobs' coordinators and tasks send to this node.
pub type TaskHandler = Box<dyn Fn(&[u8]) -> Option<Bytes> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum OffsetQuery {
    Earliest,
    /// The high watermark, or under `read_committed` the last stable offset.
    Latest,
    /// The first record at or after this time.
    Timestamp(i64),
    MaxTimestamp,
}

/// Whole batches below the last stable offset. The first may start before the offset that was asked for.
#[derive(Debug, Serialize, Deserialize)]
pub struct CommittedRead {
    pub bytes: Bytes,
    aborted: Vec<(ProducerId, Offset)>,
    pub start: Offset,
    pub last_stable: Offset,
    pub high_watermark: Offset,
}

impl CommittedRead {
    pub fn aborted(&self) -> impl Iterator<Item = AbortedTransaction> {
        self.aborted.iter().map(|&(producer_id, first_offset)| AbortedTransaction { producer_id, first_offset })
    }
}

impl Broker {
    /// What is absent takes the cluster's default. Fails with `TopicAlreadyExists` if it does.
    pub async fn create_topic(
        self: &Arc<Self>,
        name: &str,
        partitions: Option<i32>,
        configs: Configs,
    ) -> Result<Arc<Topic>, Refusal> {
        let (id, layout) = (TopicId(self.host.uuid()), Layout::Counts { partitions, replication_factor: None });
        self.ask(
            Command::CreateTopic { id, name: name.to_owned(), layout, configs, validate_only: false },
            CONTROLLER_TIMEOUT_MS,
        )
        .await?;
        self.image().topics.get(&id).cloned().ok_or_else(|| ErrorCode::LeaderNotAvailable.into())
    }

    /// The topic of this name, created first if need be.
    pub async fn ensure_topic(
        self: &Arc<Self>,
        name: &str,
        partitions: Option<i32>,
        configs: Configs,
    ) -> Result<Arc<Topic>, Refusal> {
        if let Some(topic) = self.image().topic(name) {
            return Ok(topic.clone());
        }
        let created = self.create_topic(name, partitions, configs).await;
        created.or_else(|refusal| self.image().topic(name).cloned().ok_or(refusal))
    }

    /// Succeeds also if the topic is already gone.
    pub async fn delete_topic(self: &Arc<Self>, id: TopicId) -> Result<(), Refusal> {
        self.ask(Command::DeleteTopic { id }, CONTROLLER_TIMEOUT_MS).await.map(drop)
    }

    /// Sets one of a topic's settings, or without a value gives it back its default.
    pub async fn configure_topic(
        self: &Arc<Self>,
        topic: &str,
        name: &str,
        value: Option<String>,
    ) -> Result<(), Refusal> {
        let edits = vec![(name.to_owned(), value.map_or(ConfigEdit::Delete, ConfigEdit::Set))];
        let target = ConfigTarget::Topic(topic.to_owned());
        let command = Command::AlterConfigs { target, replace: false, edits, validate_only: false };
        self.ask(command, CONTROLLER_TIMEOUT_MS).await.map(drop)
    }

    pub fn topic_settings(&self, topic: &Topic) -> TopicSettings {
        TopicSettings::resolve(&self.settings(), &topic.configs).unwrap_or_default()
    }

    /// Creates a job, or with `expected_version` replaces that version. Fails with `InvalidUpdateVersion` on a conflict.
    pub async fn put_job(
        self: &Arc<Self>,
        name: &str,
        expected_version: Option<u64>,
        payload: Bytes,
        runnable: bool,
    ) -> Result<Arc<Job>, Refusal> {
        match self
            .ask(Command::PutJob { name: name.to_owned(), expected_version, payload, runnable }, CONTROLLER_TIMEOUT_MS)
            .await?
        {
            Outcome::Job(job) => Ok(job),
            _ => Err(ErrorCode::UnknownServerError.into()),
        }
    }

    pub async fn delete_job(self: &Arc<Self>, name: &str, expected_version: u64) -> Result<(), Refusal> {
        self.ask(Command::DeleteJob { name: name.to_owned(), expected_version }, CONTROLLER_TIMEOUT_MS).await.map(drop)
    }

    /// Reads at least one batch, waiting up to `max_wait_ms` for there to be one. Safe to cancel.
    pub async fn read_committed(
        self: &Arc<Self>,
        id: PartitionId,
        offset: Offset,
        max_bytes: usize,
        max_wait_ms: u64,
    ) -> Result<CommittedRead, Refusal> {
        self.call_leader(id, Read { id, offset, max_bytes, max_wait_ms }).await
    }

    /// Appends the batches in order, and returns once they are committed, and if transactional also on disk.
    /// With `transactional_id`, the first write adds the partition to the transaction, and the leader sets the
    /// sequences, so a repeated call stores them again. After an error any may be stored.
    pub async fn append(
        self: &Arc<Self>,
        id: PartitionId,
        transactional_id: Option<&str>,
        batches: Vec<ValidBatch>,
    ) -> Result<(), Refusal> {
        if self.image().partition(id).is_some_and(|state| state.leader == Some(self.node)) {
            return self.append_here(id, transactional_id, batches).await;
        }
        let batches = batches.iter().map(ValidBatch::to_bytes).collect();
        self.call_leader(id, Append { id, transactional_id: transactional_id.map(str::to_owned), batches }).await
    }

    /// None if no record matches. A new leader fails with `OffsetNotAvailable` until it knows its high watermark.
    pub async fn find_offset(
        self: &Arc<Self>,
        id: PartitionId,
        query: OffsetQuery,
        isolation: Isolation,
    ) -> Result<Option<Offset>, Refusal> {
        self.call_leader(id, FindOffset { id, query, read_committed: isolation == Isolation::ReadCommitted }).await
    }

    /// As OffsetForLeaderEpoch: the greatest epoch not above `epoch`, and where it ends.
    pub async fn end_of_epoch(
        self: &Arc<Self>,
        id: PartitionId,
        epoch: LeaderEpoch,
    ) -> Result<Option<(LeaderEpoch, Offset)>, Refusal> {
        self.call_leader(id, FindEpochEnd { id, epoch }).await
    }

    /// Returns once everything below `end` is on disk on the whole ISR. `epoch` is that of the last record below it:
    /// this fails with `OffsetOutOfRange` if that record has since been lost.
    pub async fn make_durable(
        self: &Arc<Self>,
        id: PartitionId,
        end: Offset,
        epoch: Option<LeaderEpoch>,
    ) -> Result<(), Refusal> {
        self.call_leader(id, MakeDurable { id, end, epoch }).await
    }

    pub fn set_node_handler(&self, handler: NodeHandler) {
        assert!(self.node_handler.set(handler).is_ok(), "a broker has one node around it");
    }

    /// Has the [`NodeHandler`] of `node` answer `message`. None if it has none yet.
    pub async fn message_node(self: &Arc<Self>, node: NodeId, message: Bytes) -> Result<Option<Bytes>, PeerError> {
        self.call(node, NodeMessage(message)).await
    }

    pub fn set_task_handler(&self, handler: TaskHandler) {
        assert!(self.task_handler.set(handler).is_ok(), "a broker has one node around it");
    }

    /// As [`Broker::message_node`], for the [`TaskHandler`].
    pub async fn message_tasks(self: &Arc<Self>, node: NodeId, message: Bytes) -> Result<Option<Bytes>, PeerError> {
        self.call(node, TaskMessage(message)).await
    }

    /// This node's replica, whatever its role.
    pub fn read_replica(&self, id: PartitionId, from: Offset, max_bytes: usize) -> Result<Bytes, Refusal> {
        Ok(self.partition(id)?.read_log(from, max_bytes)?)
    }

    pub(crate) async fn call_leader<T, R: Rpc<Reply = Result<T, Refusal>> + Listed>(
        self: &Arc<Self>,
        id: PartitionId,
        request: R,
    ) -> Result<T, Refusal> {
        let leader =
            self.image().partition(id).ok_or(ErrorCode::UnknownTopicId)?.leader.ok_or(ErrorCode::LeaderNotAvailable)?;
        self.call(leader, request)
            .await
            .map_err(|error| Refusal::new(ErrorCode::NetworkException, error.to_string()))?
    }

    fn partition(&self, id: PartitionId) -> Result<Arc<Partition>, ErrorCode> {
        self.replicas.get(id).ok_or(ErrorCode::NotLeaderOrFollower)
    }

    async fn append_here(
        self: &Arc<Self>,
        id: PartitionId,
        transactional_id: Option<&str>,
        batches: Vec<ValidBatch>,
    ) -> Result<(), Refusal> {
        let partition = self.partition(id)?;
        let settings = partition.settings_as_leader()?;
        let transaction = transactional_id.map(|id| Transaction { id, joins_on_write: true, numbered_by_leader: true });
        let mut receipts: Vec<Receipt> = Vec::new();
        for batch in batches {
            let limits = self.batch_limits(&settings);
            // Its records were built by this program, so they are read again only for a rule that needs them.
            let needs_records = limits.require_keys
                || batch.size() > limits.max_batch_bytes
                || !limits.timestamps.contains(&batch.header.max_timestamp);
            if needs_records && !crate::metadata::is_internal(&partition.topic) {
                skidway_protocol::batch::validate(batch.to_bytes(), &limits)
                    .map_err(|error| Refusal::new(error.code(), error.to_string()))?;
            }
            receipts.push(self.produce(&partition, &settings, batch, Stage::Committed, transaction).await?);
        }
        for mut receipt in receipts {
            self.host.timeout(LEADER_TIMEOUT_MS, receipt.settled()).await.ok_or(ErrorCode::RequestTimedOut)??;
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Read {
    id: PartitionId,
    offset: Offset,
    max_bytes: usize,
    max_wait_ms: u64,
}

impl Rpc for Read {
    type Reply = Result<CommittedRead, Refusal>;

    fn timeout_ms(&self) -> u64 {
        self.max_wait_ms.saturating_add(LEADER_TIMEOUT_MS)
    }

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let Self { id, offset, max_bytes, max_wait_ms } = self;
        let (partition, watch) = (broker.partition(id)?, Arc::default());
        let deadline_ms = broker.host.monotonic_ms().saturating_add(max_wait_ms);
        let isolation = Isolation::ReadCommitted;
        let request = ReadRequest {
            offset,
            leader_epoch: None,
            last_epoch: None,
            max_bytes,
            at_least_one: true,
            isolation,
            follower_may_serve: false,
        };
        let mut fetched = partition.read(&request, &watch)?;
        while fetched.records.len() == 0
            && max_wait_ms > 0
            && broker.host.timeout_at(deadline_ms, watch.rung()).await.is_some()
        {
            fetched = partition.read(&request, &watch)?;
        }
        Ok(CommittedRead {
            bytes: fetched.records.into_bytes().map_err(|error| Refusal::new(error.code(), error.to_string()))?,
            aborted: fetched.aborted.iter().map(|aborted| (aborted.producer_id, aborted.first_offset)).collect(),
            start: fetched.start,
            last_stable: fetched.last_stable,
            high_watermark: fetched.high_watermark,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Append {
    id: PartitionId,
    transactional_id: Option<String>,
    batches: Vec<Bytes>,
}

impl Rpc for Append {
    type Reply = Result<(), Refusal>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let batches: Result<_, _> = self.batches.into_iter().map(ValidBatch::from_trusted).collect();
        let batches = batches.map_err(|error| Refusal::new(error.code(), error.to_string()))?;
        broker.append_here(self.id, self.transactional_id.as_deref(), batches).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindOffset {
    id: PartitionId,
    query: OffsetQuery,
    read_committed: bool,
}

impl Rpc for FindOffset {
    type Reply = Result<Option<Offset>, Refusal>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let isolation = if self.read_committed { Isolation::ReadCommitted } else { Isolation::ReadUncommitted };
        Ok(broker.partition(self.id)?.find_offset(self.query, isolation, None).await?.map(|found| found.offset))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindEpochEnd {
    id: PartitionId,
    epoch: LeaderEpoch,
}

impl Rpc for FindEpochEnd {
    type Reply = Result<Option<(LeaderEpoch, Offset)>, Refusal>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        Ok(broker.partition(self.id)?.end_of_epoch(self.epoch, None)?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MakeDurable {
    id: PartitionId,
    end: Offset,
    epoch: Option<LeaderEpoch>,
}

impl Rpc for MakeDurable {
    type Reply = Result<(), Refusal>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let partition = broker.partition(self.id)?;
        let leading = partition.leading()?;
        let reaches = match self.epoch {
            Some(epoch) => match partition.end_of_epoch(epoch, Some(leading.epoch))? {
                Some((found, end)) if found == epoch => end,
                // The whole epoch is gone, however far an older one reaches.
                Some((_, end)) => end.min(self.end - 1),
                None => return Err(ErrorCode::NotLeaderOrFollower.into()),
            },
            None => leading.end,
        };
        if reaches < self.end {
            return Err(Refusal::new(ErrorCode::OffsetOutOfRange, format!("the log was cut back to offset {reaches}")));
        }
        let durable = partition.wait(leading.epoch, self.end, Stage::Durable);
        Ok(broker.host.timeout(LEADER_TIMEOUT_MS, durable).await.ok_or(ErrorCode::RequestTimedOut)??)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NodeMessage(Bytes);

impl Rpc for NodeMessage {
    type Reply = Option<Bytes>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        Some(broker.node_handler.get()?(self.0).await)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TaskMessage(Bytes);

impl Rpc for TaskMessage {
    type Reply = Option<Bytes>;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        broker.task_handler.get()?(&self.0)
    }
}
