//! What no command does, done with bare requests to a single node: joining a group and running a transaction.

use bytes::Bytes;
use kafka_protocol::protocol::{Encodable, Request};
use skidway_protocol::batch::BatchBuilder;
use skidway_protocol::client::Connection;
use skidway_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use skidway_protocol::messages::consumer_protocol_assignment::TopicPartition;
use skidway_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use skidway_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use skidway_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use skidway_protocol::messages::*;
use skidway_protocol::{Codec, ErrorCode, ProducerEpoch, StrBytes};

use crate::nodes::{Cluster, PATIENCE, eventually};

fn text(text: &'static str) -> StrBytes {
    StrBytes::from_static_str(text)
}

/// Repeats `request` while the answer is an error that passes, as it is while a coordinator loads.
fn call<R: Request>(
    connection: &mut Connection,
    version: i16,
    request: R,
    code: fn(&R::Response) -> i16,
) -> R::Response {
    let mut response = None;
    eventually("the request was served", || {
        let error = ErrorCode::try_from_code(code(response.insert(connection.call_at(&request, version).unwrap())));
        let passes = error.is_some_and(|error| error.is_retriable() || error == ErrorCode::ConcurrentTransactions);
        assert!(passes || error.is_none(), "API {} answered {error:?}", R::KEY);
        !passes
    });
    response.unwrap()
}

fn coordinator(cluster: &Cluster, key: &'static str, key_type: i8) -> Connection {
    let mut connection = Connection::connect(cluster.address(1), PATIENCE).unwrap();
    let request = FindCoordinatorRequest::default().with_key(text(key)).with_key_type(key_type);
    call(&mut connection, 3, request, |response| response.error_code);
    connection
}

fn embedded(message: impl Encodable) -> Bytes {
    let mut bytes = vec![0, 0];
    message.encode(&mut bytes, 0).unwrap();
    bytes.into()
}

/// Makes a member that owns partition 0 of `topic` and outlives the test, and returns its id.
pub fn join_classic_group(cluster: &Cluster, group: &'static str, topic: &'static str) -> String {
    let mut connection = coordinator(cluster, group, 0);
    let subscription = embedded(ConsumerProtocolSubscription::default().with_topics(vec![text(topic)]));
    let join = JoinGroupRequest::default()
        .with_group_id(text(group).into())
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![JoinGroupRequestProtocol::default().with_name(text("range")).with_metadata(subscription)]);
    let joined = call(&mut connection, 3, join, |response| response.error_code);
    let owned = TopicPartition::default().with_topic(text(topic).into()).with_partitions(vec![0]);
    let assignment = SyncGroupRequestAssignment::default()
        .with_member_id(joined.member_id.clone())
        .with_assignment(embedded(ConsumerProtocolAssignment::default().with_assigned_partitions(vec![owned])));
    let sync = SyncGroupRequest::default()
        .with_group_id(text(group).into())
        .with_generation_id(joined.generation_id)
        .with_member_id(joined.member_id.clone())
        .with_assignments(vec![assignment]);
    call(&mut connection, 3, sync, |response| response.error_code);
    joined.member_id.to_string()
}

/// Makes a member of a KIP-848 group that subscribes to `topic`. It must be looked at within its session.
pub fn join_consumer_group(cluster: &Cluster, group: &'static str, topic: &'static str) {
    let heartbeat = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(group).into())
        .with_member_id(text("member"))
        .with_rebalance_timeout_ms(600_000)
        .with_subscribed_topic_names(Some(vec![text(topic).into()]))
        .with_topic_partitions(Some(Vec::new()));
    call(&mut coordinator(cluster, group, 0), 1, heartbeat, |response| response.error_code);
}

/// An open transaction that has written one record to partition 0 of a topic.
pub struct Transaction {
    connection: Connection,
    end: EndTxnRequest,
    pub producer_id: i64,
}

impl Transaction {
    pub fn begin(cluster: &Cluster, id: &'static str, topic: &'static str, value: &str) -> Self {
        let (mut connection, id) = (coordinator(cluster, id, 1), TransactionalId(text(id)));
        let init = InitProducerIdRequest::default()
            .with_transactional_id(Some(id.clone()))
            .with_transaction_timeout_ms(600_000);
        let InitProducerIdResponse { producer_id, producer_epoch, .. } =
            call(&mut connection, 4, init, |response| response.error_code);
        let partitions = AddPartitionsToTxnTopic::default().with_name(text(topic).into()).with_partitions(vec![0]);
        let add = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(id.clone())
            .with_v3_and_below_producer_id(producer_id)
            .with_v3_and_below_producer_epoch(producer_epoch)
            .with_v3_and_below_topics(vec![partitions]);
        call(&mut connection, 3, add, |response| {
            response.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        });

        let producer = skidway_protocol::ProducerId(producer_id.0);
        let mut batch = BatchBuilder::new(Codec::None).transactional(producer, ProducerEpoch(producer_epoch), 0);
        batch.push(jiff::Timestamp::now().as_millisecond(), None, Some(value.as_bytes()));
        let data = PartitionProduceData::default().with_records(Some(batch.finish().to_bytes()));
        let produce = ProduceRequest::default()
            .with_transactional_id(Some(id.clone()))
            .with_acks(-1)
            .with_timeout_ms(60_000)
            .with_topic_data(vec![
                TopicProduceData::default().with_name(text(topic).into()).with_partition_data(vec![data]),
            ]);
        call(&mut connection, 9, produce, |response| response.responses[0].partition_responses[0].error_code);
        let end = EndTxnRequest::default()
            .with_transactional_id(id)
            .with_producer_id(producer_id)
            .with_producer_epoch(producer_epoch);
        Self { connection, end, producer_id: producer_id.0 }
    }

    pub fn end(mut self, commit: bool) -> Option<ErrorCode> {
        ErrorCode::try_from_code(self.connection.call_at(&self.end.with_committed(commit), 3).unwrap().error_code)
    }
}
