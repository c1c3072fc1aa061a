//! ConsumerGroupDescribe: the epochs, members and assignments of consumer-protocol groups (KIP-848).
//!
//! v1 says which members speak the classic protocol (KIP-1099).

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::consumer_group_describe_response::DescribedGroup;
use skidway_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::Call;
use super::coordinated::{GROUP_OPERATIONS, distinct};
use super::wire::operations;
use crate::group;

pub(super) async fn handle(call: &Call, request: ConsumerGroupDescribeRequest) -> ConsumerGroupDescribeResponse {
    let mut response = ConsumerGroupDescribeResponse::default();
    let failed = |error: ErrorCode| DescribedGroup::default().with_error_code(error.code());
    for id in distinct(&request.group_ids) {
        let described =
            match group::run(&call.broker, id, |shard, step| Ok(shard.describe_consumer(id, step.image))).await {
                Ok(Ok(described)) => described
                    .with_authorized_operations(operations(request.include_authorized_operations, GROUP_OPERATIONS)),
                Ok(Err(cause)) => failed(ErrorCode::GroupIdNotFound).with_error_message(Some(cause.into())),
                Err(error) => failed(error),
            };
        response.groups.push(described.with_group_id(id.clone()));
    }
    response
}
