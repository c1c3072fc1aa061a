//! OffsetDelete: remove a group's offsets for topics that none of its members reads (KIP-496).

use skidway_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use skidway_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::Call;
use super::coordinated::codes;
use crate::group;

pub(super) async fn handle(call: &Call, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let partitions = (request.topics.iter())
        .flat_map(|topic| topic.partitions.iter().map(|partition| (topic.name.as_str(), partition.partition_index)));
    let (id, partitions): (_, Vec<_>) = (request.group_id.as_str(), partitions.collect());
    let mut next_code =
        match group::run(&call.broker, id, |shard, step| shard.delete_offsets(step, id, &partitions)).await {
            Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
            outcome => codes(outcome),
        };
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let answer = OffsetDeleteResponsePartition::default().with_partition_index(partition.partition_index);
            let (code, index, name) = (next_code(), partition.partition_index, topic.name.as_str());
            if code == 0 {
                call.log_action(format_args!(
                    "deleted the offset of group {id:?} in partition {index} of topic {name:?}"
                ));
            }
            answer.with_error_code(code)
        });
        OffsetDeleteResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}
