//! DeleteGroups: remove groups that have no members, with their offsets.

use skidway_protocol::messages::delete_groups_response::DeletableGroupResult;
use skidway_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::Call;
use super::coordinated::distinct;
use crate::coordinator::code_of;
use crate::group;

pub(super) async fn handle(call: &Call, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let mut response = DeleteGroupsResponse::default();
    for id in distinct(&request.groups_names) {
        let deleted = group::run(&call.broker, id, |shard, step| shard.delete_group(step, id)).await;
        if deleted.is_ok() {
            call.log_action(format_args!("deleted group {:?}", id.as_str()));
        }
        response
            .results
            .push(DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(code_of(&deleted)));
    }
    response
}
