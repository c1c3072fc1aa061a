//! What a job needs from the log. One [`Log`] serves one placement of one job, so the job's
//! transactional id, generation and mirror group are the implementation's business.
//!
//! Every call but [`Log::fetch`] blocks, and must give up with [`Failure::Transient`] in bounded time.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skidway_protocol::batch::{AbortedTransaction, ValidBatch};
use skidway_protocol::{LeaderEpoch, Offset, PartitionId, TopicId};

use crate::Failure;

pub trait Log: Send + Sync {
    fn topic(&self, name: &str) -> Option<Topic>;

    /// Every topic but the internal ones.
    fn topic_names(&self) -> Vec<String>;

    fn offset(&self, partition: PartitionId, at: OffsetAt) -> Result<Offset, Failure>;

    /// The greatest leader epoch up to `epoch` that the partition has, and the offset at which it ends.
    fn end_of_epoch(&self, partition: PartitionId, epoch: LeaderEpoch) -> Result<(LeaderEpoch, Offset), Failure>;

    /// A consumer group's committed offset.
    fn group_offset(&self, group: &str, partition: PartitionId) -> Result<Option<Offset>, Failure>;

    /// Returns at once, and calls `done` when there is at least one batch below the last stable
    /// offset, however long that takes. An offset outside the log is a transient failure.
    fn fetch(&self, fetch: Fetch, done: FetchDone) -> PendingFetch;

    /// Shuts out every earlier writer of this job, and returns once its last transaction has all its markers.
    fn fence(&self) -> Result<Box<dyn Writer>, Failure>;

    /// Shows committed positions to lag tools. Nothing depends on them.
    fn mirror(&self, positions: &[(PartitionId, Position)]) -> Result<(), Failure>;

    /// The wall clock, for the timestamps of written records.
    fn now_ms(&self) -> i64;
}

pub trait Writer: Send {
    /// Commits all of `transaction` or none of it. After an error nobody knows which, and the writer is not used again.
    fn commit(&mut self, transaction: Transaction) -> Result<(), Failure>;
}

#[derive(Clone, Debug, Default)]
pub struct Transaction {
    /// Input that must be on disk, and [`Position::survives`], before the commit is decided.
    pub consumed: Vec<(PartitionId, Position)>,
    /// Batches without a producer yet, in the order in which to append them.
    pub batches: BTreeMap<PartitionId, Vec<ValidBatch>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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

pub type FetchDone = Box<dyn FnOnce(Result<Fetched, Failure>) + Send>;

/// Dropping it gives the fetch up.
pub type PendingFetch = Box<dyn Send>;
