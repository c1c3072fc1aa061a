//! DescribeProducers: the idempotent and transactional producers that a replica knows (KIP-664).

use std::collections::BTreeSet;

use skidway_protocol::messages::describe_producers_request::TopicRequest;
use skidway_protocol::messages::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use skidway_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse, ProducerId};

use super::Call;

pub(super) async fn handle(call: &Call, request: DescribeProducersRequest) -> DescribeProducersResponse {
    let image = call.broker.image();
    let producer = |state: skidway_storage::ProducerState| {
        ProducerState::default()
            .with_producer_id(ProducerId(state.id.0))
            .with_producer_epoch(state.epoch.0.into())
            .with_last_sequence(state.last_sequence)
            .with_last_timestamp(state.last_timestamp)
            .with_coordinator_epoch(state.coordinator_epoch)
            .with_current_txn_start_offset(state.transaction_start.map_or(-1, |offset| offset.0))
    };
    // Each partition is answered once, or repeats could multiply the reply.
    let mut seen = BTreeSet::new();
    let topic = |topic: TopicRequest| {
        let indexes = topic.partition_indexes.iter().filter(|&&index| seen.insert((topic.name.clone(), index)));
        let partitions = indexes.map(|&index| {
            let answer = PartitionResponse::default().with_partition_index(index).with_error_message(None);
            match call.local_partition(image.topic(&topic.name), index).and_then(|partition| partition.producers()) {
                Ok(producers) => answer.with_active_producers(producers.into_iter().map(producer).collect()),
                Err(error) => answer.with_error_code(error.code()),
            }
        });
        TopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    };
    DescribeProducersResponse::default().with_topics(request.topics.into_iter().map(topic).collect())
}
