//! A Kafka client for the simulated network. It sends real, encoded requests, and leaves retrying to its caller.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use skidway_broker::{Answer, Broker, Principal};
use skidway_protocol::batch::{AbortedTransaction, BatchBuilder, ValidBatch};
use skidway_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use skidway_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use skidway_protocol::messages::metadata_request::MetadataRequestTopic;
use skidway_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use skidway_protocol::messages::*;
use skidway_protocol::{Codec, ErrorCode, Isolation, NodeId, Offset, ProducerEpoch, StrBytes};

use crate::cluster::{Cluster, START_OF_TIME_MS};

const BACKOFF_MS: u64 = 60;

#[derive(Clone)]
pub struct Client {
    pub cluster: Cluster,
    /// A request with no reply by then fails with `NetworkException`, and may still arrive.
    pub timeout_ms: u64,
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn checked(code: i16) -> Result<(), ErrorCode> {
    ErrorCode::try_from_code(code).map_or(Ok(()), Err)
}

impl Client {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), timeout_ms: 1500 }
    }

    pub async fn call<R: Request>(&self, node: NodeId, version: i16, request: R) -> Result<R::Response, ErrorCode> {
        let mut frame = Vec::new();
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        header.encode(&mut frame, R::header_version(version)).expect("a valid header");
        request.encode(&mut frame, version).expect("a request that fits its version");
        let kind = format!("{:?}", ApiKey::try_from(R::KEY).expect("a known request"));
        let exchange = self.cluster.exchange(None, node, kind, |broker| serve(broker, frame.into()));
        let mut reply = self
            .cluster
            .world
            .timeout(self.timeout_ms, exchange)
            .await
            .and_then(Result::ok)
            .ok_or(ErrorCode::NetworkException)?;
        ResponseHeader::decode(&mut reply, R::Response::header_version(version)).expect("a valid reply header");
        let response = R::Response::decode(&mut reply, version).expect("a valid reply");
        assert!(!reply.has_remaining(), "the reply has bytes to spare");
        Ok(response)
    }

    pub fn any_node(&self) -> NodeId {
        self.cluster.world.pick(&self.cluster.node_ids())
    }

    pub async fn back_off(&self) {
        self.cluster.world.sleep(BACKOFF_MS).await;
    }

    /// Asks nodes at random until one names a leader. It may be out of date.
    pub async fn leader(&self, topic: &str, index: i32) -> NodeId {
        loop {
            let wanted = MetadataRequestTopic::default().with_name(Some(text(topic).into()));
            let request =
                MetadataRequest::default().with_topics(Some(vec![wanted])).with_allow_auto_topic_creation(false);
            let response = self.call(self.any_node(), 12, request).await.ok();
            match response.and_then(|response| Some(response.topics[0].partitions.get(index as usize)?.leader_id.0)) {
                Some(leader @ 0..) => return NodeId(leader),
                _ => self.back_off().await,
            }
        }
    }

    /// Asks nodes at random until one names the coordinator of a group (type 0) or a transactional id (type 1).
    pub async fn coordinator(&self, key_type: i8, key: &str) -> NodeId {
        loop {
            let request = FindCoordinatorRequest::default().with_key_type(key_type).with_key(text(key));
            match self.call(self.any_node(), 3, request).await {
                Ok(response) if response.error_code == 0 => return NodeId(response.node_id.0),
                _ => self.back_off().await,
            }
        }
    }

    /// Makes a topic with these replicas for each partition, and returns once it exists.
    pub async fn create_topic(&self, name: &str, replicas: &[&[i32]], configs: &[(&str, &str)]) {
        let assignment = |(nodes, index): (&&[i32], i32)| {
            CreatableReplicaAssignment::default()
                .with_partition_index(index)
                .with_broker_ids(nodes.iter().copied().map(BrokerId).collect())
        };
        let config = |(name, value): &(&str, &str)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        };
        let topic =
            CreatableTopic::default().with_name(text(name).into()).with_num_partitions(-1).with_replication_factor(-1);
        let topic = topic
            .with_assignments(replicas.iter().zip(0..).map(assignment).collect())
            .with_configs(configs.iter().map(config).collect());
        while self.cluster.image().topic(name).is_none() {
            let response =
                self.call(self.any_node(), 7, CreateTopicsRequest::default().with_topics(vec![topic.clone()])).await;
            let outcome = response.and_then(|response| checked(response.topics[0].error_code));
            assert!(
                outcome.is_ok()
                    || outcome.is_err_and(|error| error.is_retriable() || error == ErrorCode::TopicAlreadyExists),
                "{outcome:?}"
            );
        }
    }

    /// An idempotent producer's id and epoch.
    pub async fn new_producer(&self) -> (skidway_protocol::ProducerId, ProducerEpoch) {
        loop {
            match self.call(self.any_node(), 4, InitProducerIdRequest::default().with_transactional_id(None)).await {
                Ok(response) if response.error_code == 0 => {
                    return (
                        skidway_protocol::ProducerId(response.producer_id.0),
                        ProducerEpoch(response.producer_epoch),
                    );
                }
                _ => self.back_off().await,
            }
        }
    }

    /// One Produce with `acks=all`. Version 12 belongs to transactions v2, and 11 to the older kind.
    pub async fn produce(
        &self,
        node: NodeId,
        version: i16,
        (topic, index): (&str, i32),
        transactional_id: Option<&str>,
        batch: &ValidBatch,
    ) -> Result<Offset, ErrorCode> {
        let data = PartitionProduceData::default().with_index(index).with_records(Some(batch.to_bytes()));
        let request = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(self.timeout_ms as i32)
            .with_transactional_id(transactional_id.map(|id| text(id).into()))
            .with_topic_data(vec![
                TopicProduceData::default().with_name(text(topic).into()).with_partition_data(vec![data]),
            ]);
        let response = self.call(node, version, request).await?;
        let partition = &response.responses[0].partition_responses[0];
        assert!(partition.error_code == 0 || partition.base_offset == -1, "an error carries an offset: {partition:?}");
        checked(partition.error_code).map(|()| Offset(partition.base_offset))
    }

    /// One Produce of these values, with no producer id.
    pub async fn write(&self, node: NodeId, partition: (&str, i32), values: &[String]) -> Result<Offset, ErrorCode> {
        let mut batch = BatchBuilder::new(Codec::None);
        values.iter().for_each(|value| batch.push(START_OF_TIME_MS, None, Some(value.as_bytes())));
        self.produce(node, 11, partition, None, &batch.finish()).await
    }

    /// One Fetch that waits a little: the batches, and the aborted transactions among them.
    pub async fn fetch(
        &self,
        node: NodeId,
        (topic, index): (&str, i32),
        offset: Offset,
        isolation: Isolation,
    ) -> Result<(Bytes, Vec<AbortedTransaction>), ErrorCode> {
        let wanted = FetchPartition::default()
            .with_partition(index)
            .with_fetch_offset(offset.0)
            .with_partition_max_bytes(1 << 20);
        let request = FetchRequest::default()
            .with_max_wait_ms(300)
            .with_min_bytes(1)
            .with_isolation_level(isolation as i8)
            .with_topics(vec![FetchTopic::default().with_topic(text(topic).into()).with_partitions(vec![wanted])]);
        let partition = self.call(node, 12, request).await?.responses.remove(0).partitions.remove(0);
        checked(partition.error_code)?;
        let aborted = partition.aborted_transactions.into_iter().flatten().map(|aborted| AbortedTransaction {
            producer_id: skidway_protocol::ProducerId(aborted.producer_id.0),
            first_offset: Offset(aborted.first_offset),
        });
        Ok((partition.records.expect("records are never null"), aborted.collect()))
    }
}

/// As the real listener does, this hangs up on clients until the node has started.
async fn serve(broker: Arc<Broker>, frame: Bytes) -> Option<Vec<u8>> {
    futures_util::FutureExt::now_or_never(broker.ready())?;
    let client = skidway_broker::Client::new("PLAINTEXT".into(), ([127, 0, 0, 1], 1).into(), Principal::Anonymous);
    let reply = match broker.answer(&Arc::new(client), frame).await.expect("the client sends only valid requests") {
        Answer::Now(reply) => reply,
        Answer::Later(reply) => reply.await.expect("a reply can be encoded"),
        Answer::Silence => return None,
    };
    reply.to_vec().ok()
}
