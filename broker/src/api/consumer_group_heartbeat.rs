//! ConsumerGroupHeartbeat: all of membership in the consumer protocol (KIP-848).
//!
//! v1 added subscription by regular expression, and has the member make up its own id (KIP-1082).

use skidway_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::Call;
use super::coordinated::membership_code;
use crate::group::{self, Client, Refusal};

pub(super) async fn handle(call: &Call, request: ConsumerGroupHeartbeatRequest) -> ConsumerGroupHeartbeatResponse {
    let host = call.client_host();
    let client = Client { id: &call.client_id, host: &host, grantee: call.rights.grantee() };
    let answered = async {
        group::check_writable(&request.group_id)?;
        let decided = group::run(&call.broker, &request.group_id, |shard, step| {
            Ok(shard.consumer_heartbeat(step, &request, call.version, client))
        });
        decided.await?
    };
    answered.await.unwrap_or_else(|Refusal { code, cause }| {
        let response = ConsumerGroupHeartbeatResponse::default().with_error_code(membership_code(code));
        response.with_error_message(cause.map(Into::into))
    })
}
