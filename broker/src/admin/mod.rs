//! The broker as the HTTP API uses it: looking at any node, and the changes that an operator makes.
//!
//! The rules are those of the Kafka requests that do the same, since both go to the same controller and coordinators.

mod ages;
mod groups;
mod inspect;
mod topics;

pub(crate) use ages::FindTimes;
pub(crate) use groups::{DeleteGroup, SeekGroup};
pub(crate) use inspect::Inspect;
pub use inspect::{DiskReport, GroupReport, MemberReport, NodeReport, ReplicaReport, TransactionReport};
pub use topics::NewTopic;
pub(crate) use topics::ProduceOnce;
