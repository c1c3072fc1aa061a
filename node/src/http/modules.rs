//! Uploading a WebAssembly module, which a job's text then names by the hash in the answer.

use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Extension, Json, Router};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Serialize;

use super::{ApiError, Visitor};
use crate::job::Jobs;

#[derive(Serialize, JsonSchema)]
pub(super) struct Uploaded {
    /// The name by which SQL calls it: `sha256:` and its hash.
    module: String,
}

pub(super) fn routes() -> Router<Arc<Jobs>> {
    Router::new().route("/modules", post(upload))
}

async fn upload(
    State(jobs): State<Arc<Jobs>>,
    Extension(visitor): Extension<Visitor>,
    wasm: Result<Bytes, BytesRejection>,
) -> Result<(StatusCode, Json<Uploaded>), ApiError> {
    let wasm = wasm.map_err(|rejection| ApiError(rejection.status(), rejection.body_text()))?;
    let hash = jobs.upload_module(wasm).await?;
    visitor.caller.log_action(&jobs.broker, format_args!("uploaded module {hash}"));
    Ok((StatusCode::CREATED, Json(Uploaded { module: hash.to_string() })))
}
