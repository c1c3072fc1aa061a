//! ListPartitionReassignments: the moves that are under way.

use skidway_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use skidway_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

use super::Call;
use super::wire::{admin_timeout_ms, broker_ids, error_fields, topic_name};

pub(super) async fn handle(
    call: &Call,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let image = call.broker.current_image(admin_timeout_ms(request.timeout_ms)).await;
    let (code, message) = error_fields(&image);
    let mut response = ListPartitionReassignmentsResponse::default().with_error_code(code).with_error_message(message);
    let is_wanted = |name: &str, index| {
        let topics = request.topics.as_ref();
        topics.is_none_or(|topics| {
            topics.iter().any(|topic| topic.name.as_str() == name && topic.partition_indexes.contains(&index))
        })
    };
    for topic in image.iter().flat_map(|image| image.topics.values()) {
        let ongoing = topic.states().filter_map(|(id, state)| {
            let moving = state.reassignment.as_ref().filter(|_| is_wanted(&topic.name, id.index))?;
            let leaving = state.replicas.iter().filter(|node| !moving.target.contains(node));
            let ongoing = OngoingPartitionReassignment::default()
                .with_partition_index(id.index)
                .with_replicas(broker_ids(&state.replicas));
            Some(ongoing.with_adding_replicas(broker_ids(moving.adding())).with_removing_replicas(broker_ids(leaving)))
        });
        let ongoing =
            OngoingTopicReassignment::default().with_name(topic_name(&topic.name)).with_partitions(ongoing.collect());
        response.topics.extend((!ongoing.partitions.is_empty()).then_some(ongoing));
    }
    response
}
