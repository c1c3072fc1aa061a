//! LeaveGroup: remove members without waiting for their sessions to end.
//!
//! v3 removes several at once, and static ones by their instance id.

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::leave_group_response::MemberResponse;
use skidway_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::Call;
use super::coordinated::{codes, membership_code};
use crate::group::{self, Claim};

pub(super) async fn handle(call: &Call, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let claim = |member_id, instance_id| Claim { member_id, instance_id, generation: -1 };
    let leavers: Vec<_> = match call.version {
        ..3 => vec![claim(request.member_id.as_str(), None)],
        _ => {
            request.members.iter().map(|leaver| claim(&leaver.member_id, leaver.group_instance_id.as_deref())).collect()
        }
    };
    let left =
        group::run(&call.broker, &request.group_id, |shard, step| shard.leave(step, &request.group_id, &leavers));
    let response = LeaveGroupResponse::default();
    let mut next_code = match left.await {
        // A group that does not exist has none of these members.
        Err(error) if error != ErrorCode::UnknownMemberId => return response.with_error_code(membership_code(error)),
        outcome => codes(outcome),
    };
    if call.version < 3 {
        return response.with_error_code(next_code());
    }
    let members = request.members.into_iter().map(|leaver| {
        let member = MemberResponse::default().with_member_id(leaver.member_id);
        member.with_group_instance_id(leaver.group_instance_id).with_error_code(next_code())
    });
    response.with_members(members.collect())
}
