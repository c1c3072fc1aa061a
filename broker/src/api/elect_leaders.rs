//! ElectLeaders: hand partitions to their preferred leaders or, from v1, elect uncleanly where there is no leader.
//!
//! An unclean election picks the longest log among the replicas that are running.

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use skidway_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};

use super::Call;
use super::wire::{admin_timeout_ms, error_fields, partition_id, topic_name};
use crate::controller::Command;

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

pub(super) async fn handle(call: &Call, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let timeout_ms = admin_timeout_ms(request.timeout_ms);
    let failed = |error: ErrorCode| {
        ElectLeadersResponse::default().with_error_code(if call.version >= 1 { error.code() } else { 0 })
    };
    if ![PREFERRED, UNCLEAN].contains(&request.election_type) {
        return failed(ErrorCode::InvalidRequest);
    }
    let image = match call.broker.current_image(timeout_ms).await {
        Ok(image) => image,
        Err(refusal) => return failed(refusal.code()),
    };
    let everything = request.topic_partitions.is_none();
    let wanted: Vec<(TopicName, Vec<i32>)> = match request.topic_partitions {
        Some(topics) => topics.into_iter().map(|topic| (topic.topic, topic.partitions)).collect(),
        None => image
            .topics
            .values()
            .map(|topic| (topic_name(&topic.name), (0..topic.partitions.len() as i32).collect()))
            .collect(),
    };
    let mut ids = Vec::new();
    for (name, indexes) in &wanted {
        ids.extend(indexes.iter().map(|&index| partition_id(&image, name, index)));
    }
    let known: Vec<_> = ids.iter().flatten().map(|&id| (id, true)).collect();
    let mut commands = match request.election_type {
        UNCLEAN => call.broker.recovery_commands(&image, &known).await,
        _ => known.into_iter().map(|(partition, _)| Command::ElectPreferred { partition }).collect(),
    }
    .into_iter();
    let commands =
        ids.into_iter().map(|id| id.map(|_| commands.next().expect("one for each known partition"))).collect();
    let mut results = call.submit(commands, timeout_ms).await.into_iter();

    let answers = wanted.into_iter().map(|(name, indexes)| {
        let partitions = indexes.into_iter().zip(&mut results).map(|(index, result)| {
            let (code, message) = error_fields(&result);
            PartitionResult::default().with_partition_id(index).with_error_code(code).with_error_message(message)
        });
        let is_news =
            |result: &PartitionResult| !everything || result.error_code != ErrorCode::ElectionNotNeeded.code();
        ReplicaElectionResult::default().with_topic(name).with_partition_result(partitions.filter(is_news).collect())
    });
    ElectLeadersResponse::default().with_replica_election_results(answers.collect())
}
