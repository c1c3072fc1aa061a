//! SaslAuthenticate, on a connection that is already in. `network::login` serves those that open a connection.

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use super::Call;
use super::wire::text;

pub(super) async fn handle(_: &Call, _: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse::default()
        .with_error_code(ErrorCode::IllegalSaslState.code())
        .with_error_message(Some(text("the connection has already logged in, or its listener has no SASL")))
}
