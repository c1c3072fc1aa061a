//! Heartbeat: keep a classic member's session, and tell it when to join again. It writes nothing, so it waits for nothing.
//!
//! v3 added the instance id.

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::Call;
use crate::coordinator::{self, Hold, code_of};
use crate::group::{Claim, GroupShard};

pub(super) async fn handle(call: &Call, request: HeartbeatRequest) -> HeartbeatResponse {
    let HeartbeatRequest { group_id, generation_id, member_id, group_instance_id, .. } = &request;
    let claim = Claim { member_id, instance_id: group_instance_id.as_deref(), generation: *generation_id };
    let result = match coordinator::shard_of::<GroupShard>(&call.broker, group_id).await {
        Ok(shard) => {
            shard.run(&call.broker, Hold::Nothing, |groups, step| groups.heartbeat(step, group_id, claim)).await
        }
        // Clients take a loading error here for a fatal one, and no session runs out while the shard loads.
        Err(ErrorCode::CoordinatorLoadInProgress) => Ok(Ok(())),
        Err(error) => Err(error),
    };
    HeartbeatResponse::default().with_error_code(code_of(&result.flatten()))
}
