//! DescribeGroups: the state and members of classic groups.
//!
//! v3 added the authorized operations and v4 instance ids. Before v6 an unknown group is "Dead" and no error (KIP-1043).

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::describe_groups_response::DescribedGroup;
use skidway_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::Call;
use super::coordinated::{GROUP_OPERATIONS, distinct};
use super::wire::operations;
use crate::group;

pub(super) async fn handle(call: &Call, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let mut response = DescribeGroupsResponse::default();
    for id in distinct(&request.groups) {
        let dead = || DescribedGroup::default().with_group_state("Dead".into());
        let mut described = match group::run(&call.broker, id, |shard, _| Ok(shard.describe_classic(id))).await {
            Ok(Ok(described)) => described,
            Ok(Err(_)) if call.version < 6 => dead(),
            Ok(Err(cause)) => {
                dead().with_error_code(ErrorCode::GroupIdNotFound.code()).with_error_message(Some(cause.into()))
            }
            Err(error) => DescribedGroup::default().with_error_code(error.code()),
        };
        let is_asked = request.include_authorized_operations && described.error_code == 0;
        described.authorized_operations = operations(is_asked, GROUP_OPERATIONS);
        response.groups.push(described.with_group_id(id.clone()));
    }
    response
}
