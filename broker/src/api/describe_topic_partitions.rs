//! DescribeTopicPartitions: topics a page at a time, with their eligible leader replicas (KIP-966).

use std::collections::BTreeSet;

use skidway_protocol::ErrorCode;
use skidway_protocol::acl::Operation::Describe;
use skidway_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as Partition, DescribeTopicPartitionsResponseTopic as Topic,
};
use skidway_protocol::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};

use super::Call;
use super::wire::{broker_id, broker_ids, topic_name};
use crate::controller::check_topic_name;
use crate::metadata::is_internal;
use crate::security::Resource;

const MAX_PAGE_PARTITIONS: i32 = 2000;

pub(super) async fn handle(call: &Call, request: DescribeTopicPartitionsRequest) -> DescribeTopicPartitionsResponse {
    let image = call.broker.image();
    let names: BTreeSet<&str> = match request.topics.is_empty() {
        true => image
            .topic_ids
            .keys()
            .map(|name| &**name)
            .filter(|name| call.rights.allow(Describe, Resource::Topic(name)))
            .collect(),
        false => request.topics.iter().map(|topic| topic.name.as_str()).collect(),
    };
    let (first_name, first_index) =
        request.cursor.as_ref().map_or(("", 0), |cursor| (cursor.topic_name.as_str(), cursor.partition_index));
    let bad_cursor =
        request.cursor.is_some() && (first_index < 0 || (!request.topics.is_empty() && !names.contains(first_name)));
    if bad_cursor {
        let refused = Topic::default().with_error_code(ErrorCode::InvalidRequest.code());
        let topics = request.topics.iter().map(|topic| refused.clone().with_name(Some(topic.name.clone())));
        return DescribeTopicPartitionsResponse::default().with_topics(topics.collect());
    }
    let mut room = request.response_partition_limit.clamp(1, MAX_PAGE_PARTITIONS) as usize;
    let mut response = DescribeTopicPartitionsResponse::default();

    for &name in names.iter().filter(|&&name| name >= first_name) {
        if room == 0 {
            return response.with_next_cursor(Some(Cursor::default().with_topic_name(topic_name(name))));
        }
        let answer = Topic::default().with_name(Some(topic_name(name)));
        if let Err(refusal) = call.rights.check(Describe, Resource::Topic(name)) {
            response.topics.push(answer.with_error_code(refusal.code().code()));
            continue;
        }
        let answer = answer.with_topic_authorized_operations(call.rights.operations(Resource::Topic(name)));
        let Some(topic) = image.topic(name) else {
            let missing =
                check_topic_name(name).err().map_or(ErrorCode::UnknownTopicOrPartition, |refusal| refusal.code());
            response.topics.push(answer.with_error_code(missing.code()));
            continue;
        };
        let mut states = topic.states().skip(if name == first_name { first_index as usize } else { 0 });
        let page = states.by_ref().take(room).map(|(id, state)| {
            Partition::default()
                .with_partition_index(id.index)
                .with_leader_id(broker_id(state.leader))
                .with_leader_epoch(state.leader_epoch.0)
                .with_replica_nodes(broker_ids(&state.replicas))
                .with_isr_nodes(broker_ids(&state.isr))
                .with_eligible_leader_replicas(Some(broker_ids(&state.elr)))
                .with_last_known_elr(Some(broker_ids(&state.last_known_elr)))
                .with_offline_replicas(broker_ids(image.offline_replicas(state)))
        });
        let page: Vec<_> = page.collect();
        room -= page.len();
        response
            .topics
            .push(answer.with_topic_id(topic.id.0).with_is_internal(is_internal(name)).with_partitions(page));
        if let Some((id, _)) = states.next() {
            return response.with_next_cursor(Some(
                Cursor::default().with_topic_name(topic_name(name)).with_partition_index(id.index),
            ));
        }
    }
    response
}
