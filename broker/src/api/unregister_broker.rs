//! UnregisterBroker: remove a node from the cluster and from the voters. Unlike Kafka, this refuses while the node
//! holds replicas, which would otherwise be stranded.

use skidway_protocol::NodeId;
use skidway_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use super::Call;
use super::wire::{ADMIN_TIMEOUT_MS, error_fields};
use crate::controller::Command;

pub(super) async fn handle(call: &Call, request: UnregisterBrokerRequest) -> UnregisterBrokerResponse {
    let command = Command::Unregister { node: NodeId(request.broker_id.0) };
    let (code, message) = error_fields(&call.submit(vec![Ok(command)], ADMIN_TIMEOUT_MS).await[0]);
    UnregisterBrokerResponse::default().with_error_code(code).with_error_message(message)
}
