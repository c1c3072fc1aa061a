//! The controller: the only author of metadata records.
//!
//! It decides against a [`Draft`], a private copy of the committed image that each new record is replayed into at once.
//! The draft's records then go to Raft as one entry, and replies wait for its commit. Only `shell` and `recovery` do I/O.

mod acls;
mod brokers;
mod command;
mod configs;
mod draft;
mod elections;
mod jobs;
mod liveness;
mod placement;
mod quotas;
mod reassignment;
pub(crate) mod recovery;
pub(crate) mod shell;
mod topics;
mod users;

pub(crate) use brokers::removed;
pub use command::Refusal;
pub(crate) use command::{Command, Outcome};
pub(crate) use configs::{ConfigEdit, ConfigTarget};
pub(crate) use draft::Draft;
pub(crate) use elections::{Extent, IsrChange, LogEnd, LogReport};
pub(crate) use liveness::Liveness;
pub(crate) use topics::{Layout, check_topic_name};
