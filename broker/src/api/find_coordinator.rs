//! FindCoordinator: the node that coordinates a group or a transactional id.
//!
//! v1 added the key's type, and v4 asks for many keys at once (KIP-699).

use skidway_protocol::messages::find_coordinator_response::Coordinator;
use skidway_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use skidway_protocol::{ErrorCode, StrBytes};

use super::Call;
use super::wire::{broker_id, text};
use crate::coordinator::{self, PATIENCE_MS, Role};
use crate::group::GroupShard;
use crate::metadata::Image;
use crate::transaction::TransactionShard;

pub(super) async fn handle(call: &Call, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let keys = if call.version >= 4 { request.coordinator_keys } else { vec![request.key] };
    let mut found = match request.key_type {
        0 => find::<GroupShard>(call, keys).await,
        1 => find::<TransactionShard>(call, keys).await,
        _ => keys.into_iter().map(|key| refused(key, ErrorCode::InvalidRequest, "the key's type is unknown")).collect(),
    };
    if call.version >= 4 {
        return FindCoordinatorResponse::default().with_coordinators(found);
    }
    let only = found.remove(0);
    let response = FindCoordinatorResponse::default().with_error_code(only.error_code);
    response.with_error_message(only.error_message).with_node_id(only.node_id).with_host(only.host).with_port(only.port)
}

async fn find<M: Role>(call: &Call, keys: Vec<StrBytes>) -> Vec<Coordinator> {
    let broker = &call.broker;
    let leader = |image: &Image, key: &str| image.partition(coordinator::partition_of(image, M::TOPIC, key)?)?.leader;
    // The topic may have to be created, or an election be under way.
    let elected = async {
        coordinator::ensure_topic::<M>(broker).await;
        broker.wait_for_image(|image| keys.iter().all(|key| leader(image, key).is_some())).await
    };
    let image = broker.host.timeout(PATIENCE_MS, elected).await.unwrap_or_else(|| broker.image());
    let answer = |key: StrBytes| {
        let node = leader(&image, &key);
        match node.and_then(|node| call.endpoint(&image, node)) {
            Some((endpoint, _)) => (Coordinator::default().with_key(key).with_node_id(broker_id(node)))
                .with_host(text(&endpoint.host))
                .with_port(endpoint.port.into())
                .with_error_message(None),
            None => refused(key, ErrorCode::CoordinatorNotAvailable, "the coordinator's partition has no leader"),
        }
    };
    keys.into_iter().map(answer).collect()
}

pub(super) fn refused(key: StrBytes, error: ErrorCode, cause: &'static str) -> Coordinator {
    let nobody = Coordinator::default().with_key(key).with_node_id(broker_id(None)).with_port(-1);
    nobody.with_error_code(error.code()).with_error_message(Some(cause.into()))
}
