//! Every error is a status and `{"error": "the cause"}`.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use skidway_broker::Refusal;
use skidway_protocol::ErrorCode;

pub(super) struct ApiError(pub StatusCode, pub String);

#[derive(Serialize, JsonSchema)]
pub(super) struct Problem {
    /// The cause, in a sentence for people.
    error: String,
}

impl ApiError {
    pub fn invalid(cause: impl ToString) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, cause.to_string())
    }

    pub fn missing(cause: String) -> Self {
        Self(StatusCode::NOT_FOUND, cause)
    }

    pub fn unavailable(cause: impl ToString) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.code() {
            _ if refusal.is_denial() => StatusCode::FORBIDDEN,
            ErrorCode::UnknownTopicOrPartition | ErrorCode::GroupIdNotFound => StatusCode::NOT_FOUND,
            ErrorCode::TopicAlreadyExists | ErrorCode::NonEmptyGroup => StatusCode::CONFLICT,
            code if code.is_retriable() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(status, refusal.message)
    }
}
