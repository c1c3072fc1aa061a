//! CreatePartitions: give topics more partitions.

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use skidway_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use skidway_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::Call;
use super::wire::{admin_timeout_ms, drop_repeats, error_fields, node_ids};
use crate::controller::{Command, Refusal};

pub(super) async fn handle(call: &Call, mut request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let twice = drop_repeats(&mut request.topics, |topic| topic.name.clone());
    let command = |topic: &CreatePartitionsTopic| {
        if twice.contains(&topic.name) {
            return Err(Refusal::new(ErrorCode::InvalidRequest, "the request names the topic twice"));
        }
        let replicas = topic.assignments.as_ref().map(|all| all.iter().map(|one| node_ids(&one.broker_ids)).collect());
        Ok(Command::AddPartitions {
            name: topic.name.to_string(),
            seen: call.broker.image().topic(&topic.name).map(|topic| topic.partitions.len()),
            total: topic.count,
            replicas,
            validate_only: request.validate_only,
        })
    };
    let results = call.submit(request.topics.iter().map(command).collect(), admin_timeout_ms(request.timeout_ms)).await;
    let answers = request.topics.into_iter().zip(results).map(|(topic, result)| {
        let (code, message) = error_fields(&result);
        CreatePartitionsTopicResult::default().with_name(topic.name).with_error_code(code).with_error_message(message)
    });
    CreatePartitionsResponse::default().with_results(answers.collect())
}
