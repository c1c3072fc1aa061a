//! What a job needs from the log. One [`Log`] serves one placement of one job on one node, so the job's
//! transactional id, generation and mirror group are the implementation's business.
//!
//! Every call but [`Log::fetch`] must give up with [`Failure::Transient`] in bounded time. Dropping one gives it up.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join, try_join_all};
use serde::{Deserialize, Serialize};
use skidway_protocol::batch::{AbortedTransaction, ValidBatch};
use skidway_protocol::{LeaderEpoch, Offset, PartitionId, ProducerEpoch, ProducerId, TopicId};

use crate::Failure;

pub type Pending<'a, T> = BoxFuture<'a, Result<T, Failure>>;

/// Batches without a producer yet, in the order in which to append them.
pub type Batches = BTreeMap<PartitionId, Vec<ValidBatch>>;

pub trait Log: Send + Sync {
    fn topic(&self, name: &str) -> Option<Topic>;

    /// Every topic but the internal ones.
    fn topic_names(&self) -> Vec<String>;

    fn offset(&self, partition: PartitionId, at: OffsetAt) -> Pending<'_, Offset>;

    /// The greatest leader epoch up to `epoch` that the partition has, and the offset at which it ends.
    fn end_of_epoch(&self, partition: PartitionId, epoch: LeaderEpoch) -> Pending<'_, (LeaderEpoch, Offset)>;

    /// A consumer group's committed offset.
    fn group_offset<'a>(&'a self, group: &'a str, partition: PartitionId) -> Pending<'a, Option<Offset>>;

    /// Starts at once, and ends when there is at least one batch below the last stable offset, however long that
    /// takes. An offset outside the log is a transient failure.
    fn fetch(&self, fetch: Fetch) -> Pending<'static, Fetched>;

    /// Shuts out every earlier writer of this job, and returns once its last transaction has all its markers.
    fn fence(&self) -> Pending<'_, Ticket>;

    /// Opens the transaction, which may write only these partitions.
    fn begin(&self, ticket: Ticket, partitions: Vec<PartitionId>) -> Pending<'_, ()>;

    /// Returns once all are on disk. Several nodes may append to one partition.
    fn append(&self, ticket: Ticket, partition: PartitionId, batches: Vec<ValidBatch>) -> Pending<'_, Appended>;

    /// Returns once the input below `position` is on disk, and fails unless [`Position::survives`].
    fn make_durable(&self, partition: PartitionId, position: Position) -> Pending<'_, ()>;

    /// Returns after the markers. After an error of this or an earlier step, only a fence settles the transaction.
    fn commit(&self, ticket: Ticket) -> Pending<'_, Ticket>;

    /// Shows committed positions to lag tools. Nothing depends on them.
    fn mirror(&self, positions: Vec<(PartitionId, Position)>) -> Pending<'_, ()>;

    /// The wall clock, for the timestamps of written records.
    fn now_ms(&self) -> i64;

    /// Higher for each later placement of the job.
    fn generation(&self) -> u64 {
        0
    }

    /// What another node needs for [`crate::Peers::follow`]. A job without one stays on this node.
    fn recipe(&self) -> Option<Bytes> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Appended {
    Whole,
    /// A leader moved, for this cause, so any of the batches may be there. The transaction may be fenced and written
    /// anew: a log that answers so promises that the fence fails if another writer of the job has come between.
    Interrupted(String),
}

impl Appended {
    pub(crate) fn and(self, other: Self) -> Self {
        if self == Self::Whole { other } else { self }
    }
}

/// The right to write one transaction, on any node. Its commit spends it, and so does a fence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub producer: ProducerId,
    pub epoch: ProducerEpoch,
}

/// A transaction that one node writes alone.
#[derive(Clone, Debug, Default)]
pub struct Transaction {
    /// Input that must be on disk before the commit is decided.
    pub consumed: Vec<(PartitionId, Position)>,
    pub batches: Batches,
}

impl Transaction {
    /// Commits all of it or none. After an error nobody knows which.
    pub async fn commit(self, log: &dyn Log, ticket: Ticket) -> Result<Ticket, Failure> {
        let write = async {
            log.begin(ticket, self.batches.keys().copied().collect()).await?;
            append_all(log, ticket, self.batches).await
        };
        match try_join(write, make_all_durable(log, &self.consumed)).await? {
            (Appended::Whole, ()) => log.commit(ticket).await,
            (Appended::Interrupted(cause), ()) => Err(Failure::Transient(cause)),
        }
    }
}

pub(crate) async fn append_all(log: &dyn Log, ticket: Ticket, batches: Batches) -> Result<Appended, Failure> {
    let appends: Vec<_> = batches.into_iter().map(|(id, batches)| log.append(ticket, id, batches)).collect();
    Ok(try_join_all(appends).await?.into_iter().fold(Appended::Whole, Appended::and))
}

pub(crate) async fn make_all_durable(log: &dyn Log, consumed: &[(PartitionId, Position)]) -> Result<(), Failure> {
    let flushes: Vec<_> = consumed.iter().map(|&(id, position)| log.make_durable(id, position)).collect();
    try_join_all(flushes).await.map(drop)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub partitions: i32,
    pub max_batch_bytes: usize,
}

impl Topic {
    pub fn partition(&self, index: i32) -> PartitionId {
        PartitionId { topic: self.id, index }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetAt {
    Start,
    /// The high watermark, covering every write that was acknowledged before the call.
    End,
    /// The first record at or after these epoch milliseconds, else the end.
    Timestamp(i64),
}

/// How far a partition has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The next offset to read.
    pub offset: Offset,
    /// That of the last batch read, or [`LeaderEpoch::NONE`] before the first.
    pub leader_epoch: LeaderEpoch,
}

impl Position {
    /// Whether the log still holds what was read, given its answer to [`Log::end_of_epoch`].
    pub fn survives(self, (epoch, end): (LeaderEpoch, Offset)) -> bool {
        epoch == self.leader_epoch && end >= self.offset
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetch {
    pub partition: PartitionId,
    pub offset: Offset,
    /// The first batch is returned even if it is larger.
    pub max_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct Fetched {
    /// Batches, the first of which may begin before the offset asked for.
    pub records: Bytes,
    pub aborted: Vec<AbortedTransaction>,
    pub last_stable: Offset,
}
