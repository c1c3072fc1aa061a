//! The ways in which storage refuses or fails.

use std::io;
use std::path::PathBuf;

use skidway_protocol::batch::BatchError;
use skidway_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, ProducerEpoch, ProducerId};

/// Bytes that were once flushed are missing or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is damaged at byte {position}: {cause}", file.display())]
pub struct Damage {
    pub file: PathBuf,
    pub position: u64,
    pub cause: String,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the data directory {} is in use by another process", .0.display())]
    Locked(PathBuf),
    #[error("the data directory {} belongs to node {found}, not to node {expected}", path.display())]
    OtherNode { path: PathBuf, found: NodeId, expected: NodeId },
    #[error("the data directory {} belongs to cluster {found}, not to cluster {expected}", path.display())]
    OtherCluster { path: PathBuf, found: String, expected: String },
    #[error("cannot use {}: {cause}", path.display())]
    Format { path: PathBuf, cause: String },
    #[error("the shutdown is not clean: {0}")]
    Unclean(&'static str),
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// No record has been cut. The replica must not serve; it can be moved aside and refilled from a peer.
    #[error(transparent)]
    Damaged(Damage),
    #[error("cannot open the log in {}: {cause}", path.display())]
    Failed { path: PathBuf, cause: LogError },
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("offset {offset} is outside the log, which runs from {start} to {end}")]
    OutOfRange { offset: Offset, start: Offset, end: Offset },
    /// The log is intact, and the call may be repeated.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A disk fault left the files in doubt. Every later call fails, until the log is opened anew.
    #[error("the log is fenced: {0}")]
    Fenced(String),
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("the log is closed")]
    Closed,
    #[error("the log was truncated or closed while it was being read")]
    Superseded,
    #[error("the producer snapshot is malformed")]
    MalformedSnapshot,
}

impl LogError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::OutOfRange { .. } => ErrorCode::OffsetOutOfRange,
            Self::Closed | Self::Superseded => ErrorCode::NotLeaderOrFollower,
            Self::MalformedSnapshot => ErrorCode::CorruptMessage,
            Self::Io(_) | Self::Fenced(_) | Self::Damaged(_) => ErrorCode::KafkaStorageError,
        }
    }

    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io(error) if is_disk_full(error))
    }
}

pub(crate) fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Nothing of the refused batch is in the log, unless the cause is [`LogError::Fenced`], which leaves that unknown.
#[derive(Debug, thiserror::Error)]
pub enum AppendError {
    #[error("producer {producer} sent sequence {found} where {expected} was due")]
    OutOfOrderSequence { producer: ProducerId, found: i32, expected: i32 },
    #[error("producer {producer} sent sequence {found} to a partition that has never held a record")]
    UnknownProducer { producer: ProducerId, found: i32 },
    #[error("producer {producer} used epoch {found}, but epoch {current} has replaced it")]
    ProducerFenced { producer: ProducerId, found: ProducerEpoch, current: ProducerEpoch },
    #[error("the marker for producer {producer} comes from coordinator epoch {found}, but {current} has replaced it")]
    CoordinatorFenced { producer: ProducerId, found: i32, current: i32 },
    #[error("producer {0} sent a batch outside its open transaction")]
    OutsideTransaction(ProducerId),
    #[error("the batch has leader epoch {found}, but the log has reached epoch {current}")]
    StaleLeaderEpoch { found: LeaderEpoch, current: LeaderEpoch },
    #[error("the batch of offsets {first} to {last} does not follow the log's end at {end}")]
    UnexpectedOffset { first: Offset, last: Offset, end: Offset },
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("the disk has less than {floor_bytes} bytes free (log.min.free.bytes): delete data or add space")]
    LowOnSpace { floor_bytes: u64 },
    #[error(transparent)]
    Log(#[from] LogError),
}

impl AppendError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::OutOfOrderSequence { .. } => ErrorCode::OutOfOrderSequenceNumber,
            // Clients answer this one by bumping their epoch and starting again from sequence 0.
            Self::UnknownProducer { .. } => ErrorCode::UnknownProducerId,
            Self::ProducerFenced { .. } => ErrorCode::InvalidProducerEpoch,
            Self::CoordinatorFenced { .. } => ErrorCode::TransactionCoordinatorFenced,
            Self::OutsideTransaction(_) => ErrorCode::InvalidTxnState,
            Self::StaleLeaderEpoch { .. } => ErrorCode::NotLeaderOrFollower,
            Self::UnexpectedOffset { .. } => ErrorCode::CorruptMessage,
            Self::Batch(error) => error.code(),
            Self::LowOnSpace { .. } => ErrorCode::KafkaStorageError,
            Self::Log(error) => error.code(),
        }
    }
}
