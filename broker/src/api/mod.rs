//! Kafka's requests, one to a file. This module decodes a frame, finds its handler and encodes the reply.

mod acl_filter;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod api_versions;
mod audit;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod coordinated;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod heartbeat;
mod incremental_alter_configs;
mod inflation;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod rules;
mod sasl_authenticate;
mod sasl_handshake;
mod sync_group;
mod table;
mod throttle;
mod txn_offset_commit;
mod unregister_broker;
mod wire;
mod write_txn_markers;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request};
use skidway_protocol::StrBytes;
use skidway_protocol::guard::{self, GuardError};

pub(crate) use describe_configs::of_topic as settings_of_topic;
pub(crate) use fetch::FetchSessions;
pub(crate) use inflation::Decompressors;

use crate::Broker;
use crate::quota::Mute;
use crate::reply::Reply;
use crate::security::{Principal, Rights};

/// The other end of one connection.
#[derive(Debug)]
pub struct Client {
    /// The name of the listener that it came in on, which decides the addresses it is told.
    pub listener: Arc<str>,
    pub address: SocketAddr,
    pub principal: Principal,
    pub(crate) mute: Mute,
    /// The fields of its latest request, which tell how much memory that holds.
    pub(crate) fields: AtomicUsize,
    /// Whether memory is scarce, so that its next reply should be small.
    pub(crate) is_rationed: AtomicBool,
}

impl Client {
    pub fn new(listener: Arc<str>, address: SocketAddr, principal: Principal) -> Self {
        Self { listener, address, principal, mute: Mute::default(), fields: 0.into(), is_rationed: false.into() }
    }
}

/// One request's context.
#[derive(Clone)]
pub(crate) struct Call {
    pub broker: Arc<Broker>,
    pub client: Arc<Client>,
    pub client_id: StrBytes,
    pub version: i16,
    pub rights: Rights,
    correlation_id: i32,
}

/// A reply starts with its header and lacks the frame's length.
pub enum Answer {
    Now(Reply),
    /// The request has taken effect, and the next may be handled while this one waits for replication.
    Later(BoxFuture<'static, Result<Reply, Hangup>>),
    Silence,
}

/// Why a connection is closed.
#[derive(Debug, thiserror::Error)]
pub enum Hangup {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error("a request of {length} bytes is above the limit of {limit}")]
    FrameTooLarge { length: usize, limit: usize },
    #[error("a request took longer than request.frame.timeout.ms to arrive")]
    SlowRequest,
    #[error("the client took longer than request.frame.timeout.ms to read a reply")]
    SlowReader,
    #[error("queued.max.request.bytes is spent, and this client is slow to give its share back")]
    Crowded,
    #[error("authentication failed: {0}")]
    Unauthenticated(String),
    #[error(transparent)]
    Malformed(#[from] GuardError),
    #[error("version {version} of request {key} is not supported")]
    Unsupported { key: i16, version: i16 },
    #[error("a Produce with acks=0 failed, and there is no other way to say so: {0}")]
    SilentFailure(String),
    #[error("a reply cannot be encoded: {0}")]
    Encoding(String),
}

impl Broker {
    /// Handles one request, given without the frame's length.
    pub async fn answer(self: &Arc<Self>, client: &Arc<Client>, mut frame: Bytes) -> Result<Answer, Hangup> {
        let header = guard::decode_header(&mut frame)?;
        let request = || table::name(header.request_api_key).to_owned();
        let call = Call {
            rights: self.rights(&client.principal, client.address.ip(), request),
            broker: self.clone(),
            client: client.clone(),
            client_id: header.client_id.unwrap_or_default(),
            version: header.request_api_version,
            correlation_id: header.correlation_id,
        };
        table::dispatch(call, header.request_api_key, frame).await
    }
}

impl Call {
    fn decode<R: Request>(&self, body: Bytes) -> Result<R, GuardError> {
        let (request, fields) = guard::decode_counted(body, self.version)?;
        self.client.fields.store(fields, Ordering::Relaxed);
        Ok(request)
    }

    /// A reply that holds only the header for `R`.
    fn begin_reply<R: HeaderVersion>(&self) -> Reply {
        let mut reply = Reply::default();
        reply.buffer().extend(self.correlation_id.to_be_bytes());
        let no_tagged_fields = (R::header_version(self.version) >= 1).then_some(0);
        reply.buffer().extend(no_tagged_fields);
        reply
    }

    fn reply<R: Encodable + HeaderVersion>(&self, response: &R) -> Result<Reply, Hangup> {
        let mut reply = self.begin_reply::<R>();
        response.encode(reply.buffer(), self.version).map_err(|error| Hangup::Encoding(error.to_string()))?;
        Ok(reply)
    }
}
