//! AlterPartitionReassignments: start moving partitions, or with no replicas cancel a move (KIP-455).
//!
//! v1 can forbid a change of the replication factor.

use skidway_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use skidway_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};

use super::Call;
use super::wire::{admin_timeout_ms, error_fields, node_ids, partition_id};
use crate::controller::Command;

pub(super) async fn handle(
    call: &Call,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let (timeout_ms, may_resize) = (admin_timeout_ms(request.timeout_ms), request.allow_replication_factor_change);
    let image = call.broker.current_image(timeout_ms).await;
    let (code, message) = error_fields(&image);
    let response = AlterPartitionReassignmentsResponse::default().with_allow_replication_factor_change(may_resize);
    let response = response.with_error_code(code).with_error_message(message);
    let Ok(image) = image else { return response };

    let mut commands = Vec::new();
    for topic in &request.topics {
        commands.extend(topic.partitions.iter().map(|wanted| {
            let partition = partition_id(&image, &topic.name, wanted.partition_index)?;
            Ok(Command::Reassign { partition, target: wanted.replicas.as_deref().map(node_ids), may_resize })
        }));
    }
    let mut results = call.submit(commands, timeout_ms).await.into_iter();
    let answers = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut results).map(|(wanted, result)| {
            let (code, message) = error_fields(&result);
            let answer = ReassignablePartitionResponse::default().with_partition_index(wanted.partition_index);
            answer.with_error_code(code).with_error_message(message)
        });
        ReassignableTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    response.with_responses(answers.collect())
}
