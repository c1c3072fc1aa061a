//! What nodes say to each other about jobs.
//!
//! A request or an answer is a version byte and a postcard body. Postcard names neither fields nor variants, so a
//! variant may be added at the end of an enum, and any other change needs a new version.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skidway_plan::OperatorId;
use skidway_protocol::{NodeId, TopicId};

use super::channel::ChannelId;
use super::inquiry::Reply;
use super::layout::{Layout, TaskId};
use super::ledger::Share;
use crate::operator::Need;
use crate::rows::Watermark;
use crate::state::Head;
use crate::{Appended, Changelog, Failure, Ticket, Topic};

const VERSION: u8 = 1;

/// Of two attempts at one job, the later is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct AttemptId {
    /// A job goes by its changelog.
    pub job: TopicId,
    pub generation: u64,
    pub number: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Survey {
        job: Changelog,
    },
    Deploy {
        deployment: Box<Deployment>,
        recipe: Bytes,
    },
    /// Each link numbers its deliveries from 1, so that one which is sent twice takes effect once.
    Deliver {
        attempt: AttemptId,
        from: NodeId,
        number: u64,
        messages: Vec<Message>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Refused(String),
    Done,
    Offer(Offer),
}

/// What a node would bring to a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Offer {
    /// How many tasks of other jobs it runs.
    pub tasks: usize,
    /// The key groups of this job that it could restore without reading the whole changelog.
    pub warm: BTreeSet<u16>,
}

/// Everything that the nodes of an attempt must agree on, but for the plan.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Deployment {
    pub attempt: AttemptId,
    pub coordinator: NodeId,
    pub layout: Layout,
    pub head: Head,
    /// The topics that the job writes.
    pub topics: BTreeMap<String, Topic>,
    pub seed: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Command(Command),
    Report(Report),
    Packet(ChannelId, Packet<Bytes>),
    /// The channel's receiver has taken this many bytes.
    Credit(ChannelId, usize),
    /// A source task's least watermark, for the other tasks of its alignment group.
    Aligned {
        group: String,
        task: TaskId,
        least: Watermark,
    },
    /// How far a task with a backlog has got, for the other tasks of its source.
    Paced {
        source: OperatorId,
        task: TaskId,
        position: Watermark,
    },
    Inquiry(u64),
    Reply(u64, Reply),
}

/// From the coordinator to a node.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Command {
    /// Every node is ready.
    Start,
    Barrier,
    /// Append what the tasks handed in at the last barrier.
    Write(Ticket),
    /// Append that again, since the transaction that it was in has been aborted.
    Rewrite(Ticket),
    End,
}

/// From a node to the coordinator.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// Its tasks are restored, and its channels take packets.
    Ready,
    /// A task's need has risen, after it passed this many barriers.
    Need {
        barriers: u64,
        need: Need,
    },
    /// A source task has begun or ceased to lag.
    Lag(bool),
    /// A task has passed a barrier.
    Closed(Share),
    Written(Result<Appended, Failure>),
    Failed(Failure),
    /// The tasks should be laid out anew, since a node is leaving or has come.
    Move,
}

/// What a channel carries, with rows in either of their forms.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Packet<R> {
    Rows(R),
    Watermark(Watermark),
    /// With whether the sender's input is idle.
    Barrier {
        idle: bool,
    },
}

impl<R> Packet<R> {
    pub fn try_map<S>(self, convert: impl FnOnce(R) -> Result<S, Failure>) -> Result<Packet<S>, Failure> {
        Ok(match self {
            Self::Rows(rows) => Packet::Rows(convert(rows)?),
            Self::Watermark(watermark) => Packet::Watermark(watermark),
            Self::Barrier { idle } => Packet::Barrier { idle },
        })
    }
}

pub(super) fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_extend(value, vec![VERSION]).expect("plain data always serializes").into()
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    match bytes.split_first() {
        Some((&VERSION, body)) => {
            postcard::from_bytes(body).map_err(|error| format!("a message is malformed: {error}"))
        }
        _ => Err("the nodes speak different versions of the jobs' protocol".into()),
    }
}
