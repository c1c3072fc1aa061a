//! Kafka's wire format: framing, record batches, codecs and a thin client.
//!
//! Nothing here panics on, or allocates from, a length that a peer merely claims.

pub mod acl;
pub mod batch;
pub mod client;
mod codec;
pub mod discovery;
pub mod guard;
mod ids;
pub mod partitioner;
pub mod security;
mod varint;

pub use codec::Codec;
pub use ids::{Isolation, LeaderEpoch, NodeId, Offset, PartitionId, ProducerEpoch, ProducerId, TopicId};
pub use kafka_protocol::messages;
pub use kafka_protocol::protocol::StrBytes;

/// One of Kafka's error codes.
pub type ErrorCode = kafka_protocol::ResponseError;
