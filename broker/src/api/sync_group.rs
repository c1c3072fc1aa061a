//! SyncGroup: a classic group's leader hands in the assignment, and each member collects its part once that is committed.
//!
//! v3 added the instance id, and v5 the protocol's type and name, which it must give (KIP-559).

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::Call;
use super::coordinated::membership_code;
use crate::group;

pub(super) async fn handle(call: &Call, request: SyncGroupRequest) -> SyncGroupResponse {
    if call.version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return SyncGroupResponse::default().with_error_code(ErrorCode::InconsistentGroupProtocol.code());
    }
    let synced = group::run_and_wait(&call.broker, &request.group_id, |shard, step| shard.sync(step, &request)).await;
    synced.unwrap_or_else(|error| SyncGroupResponse::default().with_error_code(membership_code(error)))
}
