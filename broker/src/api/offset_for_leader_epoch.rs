//! OffsetForLeaderEpoch: where an epoch ended, by which a consumer notices that the log was cut behind it (KIP-320).

use skidway_protocol::LeaderEpoch;
use skidway_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderTopic;
use skidway_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use skidway_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::Call;
use super::wire::known_epoch;

pub(super) async fn handle(call: &Call, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let image = call.broker.image();
    let topic = |topic: OffsetForLeaderTopic| {
        let answers = topic.partitions.iter().map(|wanted| {
            let partition = call.local_partition(image.topic(&topic.topic), wanted.partition);
            let current = known_epoch(wanted.current_leader_epoch);
            let answer = EpochEndOffset::default().with_partition(wanted.partition);
            match partition.and_then(|partition| partition.end_of_epoch(LeaderEpoch(wanted.leader_epoch), current)) {
                Ok(Some((epoch, end))) => answer.with_leader_epoch(epoch.0).with_end_offset(end.0),
                Ok(None) => answer,
                Err(error) => answer.with_error_code(error.code()),
            }
        });
        OffsetForLeaderTopicResult::default().with_partitions(answers.collect()).with_topic(topic.topic)
    };
    OffsetForLeaderEpochResponse::default().with_topics(request.topics.into_iter().map(topic).collect())
}
