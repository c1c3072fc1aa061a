//! A job's durable state: the changelog's format, reading it back, and keeping it within a memory budget.
//!
//! The changelog is the only checkpoint. Memory is a cache of it that every failure throws away, and a node's local
//! [`stores`] are a cache that outlives failures.
//!
//! Nothing but a [`tail`] writes to a store. It reads one partition into a [`copy`], which is a [`buffer`] over a
//! [`table`]. A partition's [`keeper`] lends it to a [`restore`], and otherwise has a [`follower`] drive it. Operators
//! save through a [`shelf`], which reads the store only for what did not fit their [`budget`].

mod budget;
mod buffer;
mod changelog;
mod copy;
mod filter;
mod follower;
mod keeper;
mod marks;
mod range;
mod restore;
mod shelf;
mod snapshot;
mod stores;
mod table;
mod tail;
mod timers;

use std::ops::AddAssign;

pub use changelog::Changelog;
pub(crate) use changelog::{Changes, Entry, deserialize};
pub(crate) use restore::{Head, Restored};
use serde::{Deserialize, Serialize};
pub(crate) use shelf::{Reader, Shelf};
use skidway_plan::OperatorId;
use skidway_protocol::{Offset, PartitionId, TopicId};
pub use stores::Stores;
pub(crate) use timers::Timers;

use crate::rows::Watermark;
use crate::{Failure, Position};

/// Totals over a job's committed epochs, so each record counts once however often it was replayed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Counters {
    pub records_in: u64,
    pub records_out: u64,
    /// Rows whose window had already fired.
    pub late_records: u64,
    /// Messages dropped as undecodable or skipped, and rows dropped for having no event time.
    pub bad_records: u64,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.records_in += other.records_in;
        self.records_out += other.records_out;
        self.late_records += other.late_records;
        self.bad_records += other.bad_records;
    }
}

/// What the last commit says of the job as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// How many epochs have committed.
    pub epochs: u64,
    pub counters: Counters,
    pub finished: bool,
}

/// One partition as one source reads it. It goes by the topic's name, so that a re-created topic is noticed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Split {
    pub source: OperatorId,
    pub topic: String,
    pub partition: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SplitState {
    pub topic: TopicId,
    pub position: Position,
    /// The first offset that a bounded source does not read.
    pub end: Option<Offset>,
    pub watermark: Watermark,
}

impl SplitState {
    pub fn partition(&self, split: &Split) -> PartitionId {
        PartitionId { topic: self.topic, index: split.partition }
    }

    pub fn is_finished(&self) -> bool {
        self.end.is_some_and(|end| self.position.offset >= end)
    }
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::Fatal(format!("the job's changelog cannot be read: {cause}"))
}
