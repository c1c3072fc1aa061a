//! SaslHandshake, on a connection that is already in. `network::login` serves the one that opens a connection.

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::Call;

pub(super) async fn handle(_: &Call, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(ErrorCode::IllegalSaslState.code())
}
