//! The Kafka-compatible, replicated broker.
//!
//! Raft replicates the cluster's metadata (`quorum`, `metadata`, `controller`), and the ISR protocol its records
//! (`replica`). A [`Broker`] touches the world only through a [`Host`], a [`Transport`] and a file system. [`Server`]
//! supplies real ones; a simulator supplies its own and runs the same code.

mod admin;
mod api;
mod broker;
mod controller;
mod coordinator;
mod group;
mod host;
mod isolation;
mod latest;
mod lifecycle;
mod local;
pub mod metadata;
mod metrics;
mod network;
mod peer;
mod producer_ids;
mod quorum;
mod quota;
mod replica;
mod reply;
mod security;
mod settings;
mod transaction;

pub use admin::{DiskReport, GroupReport, MemberReport, NewTopic, NodeReport, ReplicaReport, TransactionReport};
pub use api::{Answer, Client, Hangup};
pub use broker::{Broker, Environment, StartError};
pub use controller::Refusal;
pub use group::JOB_GROUP_PREFIX;
pub use host::{Host, Lane};
pub use latest::Latest;
pub use local::{CommittedRead, NodeHandler, OffsetQuery, TaskHandler};
pub use metrics::{LATENCY_BOUNDS, Traffic};
pub use network::{Seat, Seats, Server, ServerOptions, Tls, is_refusal, raise_open_file_limit};
#[cfg(feature = "fuzzing")]
pub use peer::fuzzing;
pub use peer::{PeerError, Transport};
pub use quorum::{MemberState, QuorumState};
pub use replica::ReplicaView;
pub use reply::Reply;
pub use security::{Principal, Resource, Rights};
pub use transaction::Producer;
