//! DescribeCluster: the brokers and the controller. v2 can list fenced brokers too.

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use skidway_protocol::messages::{BrokerId, DescribeClusterRequest, DescribeClusterResponse};

use super::Call;
use super::wire::{CLUSTER_OPERATIONS, operations, text};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(super) async fn handle(call: &Call, request: DescribeClusterRequest) -> DescribeClusterResponse {
    let response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKERS {
        let code = if request.endpoint_type == CONTROLLERS {
            ErrorCode::MismatchedEndpointType
        } else {
            ErrorCode::UnsupportedEndpointType
        };
        return response
            .with_error_code(code.code())
            .with_error_message(Some(text("only brokers take requests from clients")));
    }
    let image = call.broker.image();
    let brokers = image.brokers.iter().filter(|(_, broker)| request.include_fenced_brokers || broker.is_live());
    let brokers = brokers.filter_map(|(node, broker)| {
        let endpoint = broker.endpoint(&call.client.listener)?;
        let described =
            DescribeClusterBroker::default().with_broker_id(BrokerId(node.0)).with_is_fenced(!broker.is_live());
        Some(
            described
                .with_host(text(&endpoint.host))
                .with_port(endpoint.port.into())
                .with_rack(broker.profile.rack.as_deref().map(text)),
        )
    });
    response
        .with_cluster_id(text(&image.cluster_id()))
        .with_controller_id(call.controller_id(&image))
        .with_brokers(brokers.collect())
        .with_cluster_authorized_operations(operations(
            request.include_cluster_authorized_operations,
            CLUSTER_OPERATIONS,
        ))
}
