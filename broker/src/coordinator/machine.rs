//! What a coordinator's state machine is to the shell that drives it.
//!
//! A handler decides: it logs records into its [`Step`] and returns a reply. The shell appends those records as one
//! batch and replays them, under the same lock, so a machine always reflects its partition's log up to its end. If the
//! append fails nothing is replayed. A handler may change in place only what a failover may lose, such as a session's
//! deadline or a rebalance in progress.

use std::sync::Arc;

use skidway_protocol::batch::Outcome;
use skidway_protocol::{Offset, ProducerId, StrBytes};
use uuid::Uuid;

use super::wire::{Malformed, TooLong};
use crate::metadata::Image;

/// One reading of both clocks. Deadlines are monotonic; only what is stored uses the wall clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub monotonic_ms: u64,
    pub wall_ms: i64,
}

impl Now {
    pub fn after(self, duration_ms: impl Into<i64>) -> u64 {
        self.monotonic_ms.saturating_add(duration_ms.into().max(0) as u64)
    }

    /// When a period that began at a stored time ends. A start in the future, from a clock that jumped, counts as now.
    pub fn end_of(self, started_wall_ms: i64, duration_ms: i64) -> u64 {
        let elapsed_ms = self.wall_ms.saturating_sub(started_wall_ms).max(0);
        self.after(duration_ms.saturating_sub(elapsed_ms))
    }
}

/// The inputs and the output of one decision.
pub(crate) struct Step<'a, R> {
    pub now: Now,
    /// Names this node as the shard's leader, so it holds every topic that an earlier leader knew: a topic that the
    /// shard's log mentions and this image lacks has been deleted.
    pub image: &'a Image,
    pub uuid: &'a dyn Fn() -> Uuid,
    pub records: Vec<R>,
}

impl<R> Step<'_, R> {
    pub fn log(&mut self, record: R) {
        self.records.push(record);
    }
}

/// Where a record sits in the log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub offset: Offset,
    /// The producer whose transaction holds the record.
    pub transaction: Option<ProducerId>,
}

/// A record as the log holds it. No value makes it a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Encoded {
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

pub(crate) trait Record: Sized + Send {
    fn encode(&self) -> Result<Encoded, TooLong>;
    /// `None` for a kind of record that this version does not know and may pass over.
    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, Malformed>;
    fn is_tombstone(&self) -> bool;
}

pub(crate) trait Machine: Send + 'static {
    type Record: Record;

    /// Must accept any log that compaction can leave: each key's earlier records may be missing.
    fn replay(&mut self, record: Self::Record, at: Position, now: Now);

    fn replay_marker(&mut self, _producer: ProducerId, _outcome: Outcome) {}

    /// The whole log has been replayed, and requests are about to arrive.
    fn activate(&mut self, _now: Now) {}

    /// A topic was created, deleted or grown.
    fn topics_changed(&mut self, _change: TopicChange, _now: Now) {}

    fn next_deadline(&self) -> Option<u64>;

    /// Does a bounded part of what is due. The shell calls again while [`Machine::next_deadline`] has passed.
    fn handle_deadline(&mut self, step: &mut Step<'_, Self::Record>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TopicChange {
    /// Topics or partitions were added, or the rights to them changed.
    NoneDeleted,
    SomeDeleted,
}

/// A stored string as a reply carries it.
pub(crate) fn text(stored: &str) -> StrBytes {
    StrBytes::from_string(stored.to_owned())
}

/// A copy of a request's string that does not keep the whole frame in memory.
pub(crate) fn owned(requested: &str) -> Arc<str> {
    Arc::from(requested)
}
