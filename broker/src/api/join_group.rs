//! JoinGroup: enter a classic group, and wait until its next generation begins.
//!
//! v1 added the rebalance timeout, v4 makes a new member learn its id first (KIP-394), v5 added static members
//! (KIP-345), v7 the protocol type, and v9 lets a restarted static leader skip assigning (KIP-814).

use skidway_protocol::StrBytes;
use skidway_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::Call;
use super::coordinated::membership_code;
use crate::group::{self, Client, Join};

pub(super) async fn handle(call: &Call, request: JoinGroupRequest) -> JoinGroupResponse {
    let host = call.client_host();
    let join = Join {
        request: &request,
        version: call.version,
        client: Client { id: &call.client_id, host: &host, grantee: call.rights.grantee() },
    };
    let joined = async {
        group::check_writable(&request.group_id)?;
        group::run_and_wait(&call.broker, &request.group_id, |shard, step| shard.join(step, join)).await
    };
    let mut response = joined.await.unwrap_or_else(|error| {
        JoinGroupResponse::default().with_error_code(membership_code(error)).with_member_id(request.member_id.clone())
    });
    if response.error_code != 0 {
        response.protocol_name = (call.version < 7).then(StrBytes::default);
    }
    response
}
