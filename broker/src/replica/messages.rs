//! What followers and leaders say to each other.
//!
//! A follower keeps one session with each leader and sends only the positions that changed. The leader answers only
//! for partitions with news, and stays silent on one whose leader epoch differs until either side has caught up.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skidway_protocol::{LeaderEpoch, NodeId, Offset, PartitionId};

use crate::metadata::BrokerEpoch;
use crate::reply::Records;

/// Where a follower's log stands, taken under one lock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    /// The epoch in which it believes the addressee to lead.
    pub leader_epoch: LeaderEpoch,
    /// Of its last record; none in an empty log.
    pub last_epoch: Option<LeaderEpoch>,
    pub start: Offset,
    pub end: Offset,
    pub flushed: Offset,
    pub cleaned: Offset,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FollowerFetch {
    pub node: NodeId,
    pub broker_epoch: BrokerEpoch,
    /// Rises with every new session of this broker epoch.
    pub session: u64,
    /// Counts the session's requests from 0.
    pub sequence: u64,
    /// None forgets the partition.
    pub positions: Vec<(PartitionId, Option<Position>)>,
    pub max_wait_ms: u64,
    pub max_bytes: usize,
    /// How much of `max_bytes` may go to replicas that a reassignment is adding.
    pub throttled_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Update {
    pub partition: PartitionId,
    /// The position that this answers. It is void if the follower has moved since.
    pub leader_epoch: LeaderEpoch,
    pub from: Offset,
    pub news: News,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum News {
    Records {
        marks: Marks,
        size: usize,
        throttled: bool,
        /// Travels behind the serialized reply, straight from the log file.
        #[serde(skip)]
        records: Records,
    },
    /// The leader's greatest epoch that is not above the follower's last, and where it ends (KIP-279).
    Diverged { epoch: LeaderEpoch, end: Offset },
    /// The logs have nothing in common that the leader still has: begin again at its start.
    Restart { start: Offset, producers: Bytes },
}

/// The leader's offsets that a follower copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Marks {
    pub start: Offset,
    pub high_watermark: Offset,
    /// Someone waits for everything below this to be on disk.
    pub flush_wanted: Offset,
    /// Compaction may drop tombstones and markers below this, because every replica has acted on them.
    pub removable_below: Offset,
}

/// Makes a leader answer this node's waiting fetch now, because it has new partitions to ask for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Nudge(pub NodeId);

/// Says that a flush the leader asked for is done, without waiting for the fetch in flight to return.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReportFlushed {
    pub node: NodeId,
    pub broker_epoch: BrokerEpoch,
    pub partitions: Vec<(PartitionId, LeaderEpoch, Offset)>,
}

/// Has a leader check the segment that holds `from`, because what it sent from there was corrupt.
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckSegment {
    pub partition: PartitionId,
    pub from: Offset,
}
