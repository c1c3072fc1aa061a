//! AddPartitionsToTxn: a producer of transactions v1 names the partitions that it is about to write to.
//!
//! v2 added PRODUCER_FENCED. Versions from 4 are what Kafka's brokers ask each other, which ours do on the peer port.

use std::collections::BTreeSet;

use skidway_protocol::ErrorCode;
use skidway_protocol::acl::Operation::Write;
use skidway_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use skidway_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::Call;
use super::coordinated::{codes, producer};
use crate::metadata::{OFFSETS_TOPIC, is_internal};
use crate::security::Resource;
use crate::transaction::{self, Version};

pub(super) async fn handle(call: &Call, request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse {
    let topics = &request.v3_and_below_topics;
    let partitions: Vec<(&str, i32)> =
        topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (topic.name.as_str(), *index))).collect();
    let image = call.broker.image();
    let names = topics.iter().map(|topic| topic.name.as_str());
    let denied: BTreeSet<_> = names.filter(|name| call.rights.check(Write, Resource::Topic(name)).is_err()).collect();
    let fault = |&(topic, index): &(&str, i32)| match image.topic(topic).and_then(|known| known.partition(index)) {
        _ if denied.contains(topic) => Some(ErrorCode::TopicAuthorizationFailed),
        None => Some(ErrorCode::UnknownTopicOrPartition),
        Some(_) => (is_internal(topic) && topic != OFFSETS_TOPIC).then_some(ErrorCode::TopicAuthorizationFailed),
    };
    let outcome = if partitions.iter().any(|partition| fault(partition).is_some()) {
        Ok(partitions
            .iter()
            .map(|partition| Err(fault(partition).unwrap_or(ErrorCode::OperationNotAttempted)))
            .collect())
    } else {
        let producer = producer(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch);
        let id = &request.v3_and_below_transactional_id;
        let added = transaction::add(&call.broker, id, producer, &partitions, Version::V1).await;
        added.map(|()| Vec::new()).map_err(|error| transaction::for_version(error, call.version >= 2))
    };
    answer(&request, outcome)
}

pub(super) fn answer(
    request: &AddPartitionsToTxnRequest,
    outcome: Result<Vec<Result<(), ErrorCode>>, ErrorCode>,
) -> AddPartitionsToTxnResponse {
    let mut next_code = codes(outcome);
    let results = request.v3_and_below_topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|index| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(*index)
                .with_partition_error_code(next_code())
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect())
}
