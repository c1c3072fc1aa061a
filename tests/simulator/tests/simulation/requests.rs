//! The requests of producers, consumers and administrators, as scenarios send them.

use skidway_protocol::batch::{BatchBuilder, ValidBatch, batches};
use skidway_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use skidway_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use skidway_protocol::messages::elect_leaders_request::TopicPartitions;
use skidway_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use skidway_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use skidway_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use skidway_protocol::messages::*;
use skidway_protocol::{Codec, ErrorCode, Isolation, NodeId, Offset};
use skidway_simulator::{checked, text};

use crate::stage::{CONTROLLER, Stage, TOPIC};

/// The simulator's start of time.
const TIMESTAMP_MS: i64 = 1_800_000_000_000;
/// How long a write may wait for its commit.
const ACK_TIMEOUT_MS: i32 = 1000;

/// Fills a batch from words: a value, `key=value`, or `key=` for a tombstone.
pub fn fill(mut builder: BatchBuilder, records: &str) -> ValidBatch {
    for record in records.split(' ') {
        let (key, value) = record.split_once('=').map_or((None, record), |(key, value)| (Some(key), value));
        builder.push(TIMESTAMP_MS, key.map(str::as_bytes), Some(value.as_bytes()).filter(|value| !value.is_empty()));
    }
    builder.finish()
}

pub fn plain(records: &str) -> ValidBatch {
    fill(BatchBuilder::new(Codec::None), records)
}

impl Stage {
    async fn produce(&self, node: NodeId, acks: i16, batch: &ValidBatch) -> Result<i64, ErrorCode> {
        let data = vec![PartitionProduceData::default().with_records(Some(batch.to_bytes()))];
        let topics = vec![TopicProduceData::default().with_name(text(TOPIC).into()).with_partition_data(data)];
        let request = ProduceRequest::default().with_acks(acks).with_timeout_ms(ACK_TIMEOUT_MS).with_topic_data(topics);
        let answer = self.client.call(node, 11, request).await?.responses.remove(0).partition_responses.remove(0);
        assert!(answer.error_code == 0 || answer.base_offset == -1, "an error carries an offset: {answer:?}");
        checked(answer.error_code).map(|()| answer.base_offset)
    }

    /// With `acks=all`.
    pub async fn send(&self, node: NodeId, batch: &ValidBatch) -> Result<i64, ErrorCode> {
        let offset = self.produce(node, -1, batch).await?;
        self.check_acknowledged(self.id(), Offset(offset), &batch.header);
        Ok(offset)
    }

    pub async fn send_with_acks_1(&self, node: NodeId, records: &str) -> Result<i64, ErrorCode> {
        self.produce(node, 1, &plain(records)).await
    }

    /// Commits one batch through whichever node leads.
    pub async fn write(&self, records: &str) -> i64 {
        self.send(self.leader().await, &plain(records)).await.unwrap()
    }

    /// Commits sixteen records of nearly a page each, and gives their values.
    pub async fn write_pages(&self) -> String {
        let values: Vec<_> = (0..16).map(|number| format!("{number:03000}")).collect();
        for value in &values {
            self.write(value).await;
        }
        values.join(" ")
    }

    /// The last offset of every batch that one fetch from offset 0 returns.
    pub async fn read(&self, node: NodeId, isolation: Isolation) -> Result<Vec<i64>, ErrorCode> {
        let (bytes, _) = self.client.fetch(node, (TOPIC, 0), Offset::ZERO, isolation).await?;
        Ok(batches(&bytes).map(|batch| batch.unwrap().header.last_offset().0).collect())
    }

    pub async fn latest_offset(&self, node: NodeId, version: i16, current_epoch: i32) -> Result<i64, ErrorCode> {
        let wanted = ListOffsetsPartition::default().with_timestamp(-1).with_current_leader_epoch(current_epoch);
        let topic = ListOffsetsTopic::default().with_name(text(TOPIC).into()).with_partitions(vec![wanted]);
        let request = ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic]);
        let answer = self.client.call(node, version, request).await?.topics.remove(0).partitions.remove(0);
        checked(answer.error_code).map(|()| answer.offset)
    }

    pub async fn end_of_epoch(&self, node: NodeId, epoch: i32, current_epoch: i32) -> Result<i64, ErrorCode> {
        let wanted = OffsetForLeaderPartition::default().with_leader_epoch(epoch);
        let wanted = vec![wanted.with_current_leader_epoch(current_epoch)];
        let topic = OffsetForLeaderTopic::default().with_topic(text(TOPIC).into()).with_partitions(wanted);
        let request = OffsetForLeaderEpochRequest::default().with_topics(vec![topic]);
        let answer = self.client.call(node, 4, request).await?.topics.remove(0).partitions.remove(0);
        checked(answer.error_code).map(|()| answer.end_offset)
    }

    pub async fn delete_records(&self, below: i64) {
        let wanted = vec![DeleteRecordsPartition::default().with_offset(below)];
        let topic = DeleteRecordsTopic::default().with_name(text(TOPIC).into()).with_partitions(wanted);
        let request = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(10_000);
        let answer = self.client.call(self.leader().await, 2, request).await.unwrap().topics.remove(0).partitions;
        assert_eq!((answer[0].error_code, answer[0].low_watermark), (0, below));
    }

    pub async fn delete_topic(&self, node: NodeId, name: &str) {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![text(name).into()]).with_timeout_ms(10_000);
        checked(self.client.call(node, 5, request).await.unwrap().responses[0].error_code).unwrap();
    }

    /// Starts to move partition 0.
    pub async fn reassign(&self, topic: &str, replicas: &[NodeId]) {
        let replicas = replicas.iter().map(|node| BrokerId(node.0)).collect();
        let partitions = vec![ReassignablePartition::default().with_replicas(Some(replicas))];
        let topic = ReassignableTopic::default().with_name(text(topic).into()).with_partitions(partitions);
        let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
        let response = self.client.call(CONTROLLER, 0, request).await.unwrap();
        checked(response.responses[0].partitions[0].error_code).unwrap();
    }

    /// Moves every partition of the topic onto these replicas, and has the first of them lead.
    pub async fn gather(&self, topic: &str, replicas: &[NodeId]) {
        let indexes = Vec::from_iter(0..self.image().topic(topic).unwrap().partitions.len() as i32);
        let moved = ReassignablePartition::default()
            .with_replicas(Some(replicas.iter().map(|node| BrokerId(node.0)).collect()));
        let moves = indexes.iter().map(|index| moved.clone().with_partition_index(*index)).collect();
        let moves = ReassignableTopic::default().with_name(text(topic).into()).with_partitions(moves);
        let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![moves]);
        self.client.call(CONTROLLER, 0, request).await.unwrap();
        self.until("they have moved", || indexes.iter().all(|index| self.state(topic, *index).replicas == replicas))
            .await;
        self.healthy().await;
        let wanted = vec![TopicPartitions::default().with_topic(text(topic).into()).with_partitions(indexes.clone())];
        self.client
            .call(CONTROLLER, 2, ElectLeadersRequest::default().with_topic_partitions(Some(wanted)))
            .await
            .unwrap();
        self.until("it leads", || indexes.iter().all(|index| self.state(topic, *index).leader == Some(replicas[0])))
            .await;
        self.healthy().await;
    }

    /// Asks for a preferred election in partition 0, or for an unclean one.
    pub async fn request_election(&self, topic: &str, unclean: bool) -> Result<(), ErrorCode> {
        let wanted = vec![TopicPartitions::default().with_topic(text(topic).into()).with_partitions(vec![0])];
        let request = ElectLeadersRequest::default().with_election_type(unclean.into());
        let response = self.client.call(CONTROLLER, 2, request.with_topic_partitions(Some(wanted))).await?;
        checked(response.replica_election_results[0].partition_result[0].error_code)
    }

    /// Hands partition 0 to a member of its ISR, and returns once that node knows.
    pub async fn elect_in(&self, topic: &str, node: NodeId) {
        let mut replicas = self.state(topic, 0).replicas.clone();
        replicas.sort_by_key(|replica| *replica != node);
        self.reassign(topic, &replicas).await;
        let outcome = self.request_election(topic, false).await;
        assert!(matches!(outcome, Ok(()) | Err(ErrorCode::ElectionNotNeeded)), "{outcome:?}");
        self.until("the elected node leads", || self.leads(node, topic)).await;
    }

    pub async fn elect(&self, node: NodeId) {
        self.elect_in(TOPIC, node).await;
    }
}
