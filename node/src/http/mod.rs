//! The HTTP API: `/health`, and jobs and queries under `/api/v1`. Every error is `{"error": "the cause"}`.

mod jobs;
mod modules;
mod origin;
mod queries;
mod why;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};

use crate::job::Jobs;

struct ApiError(StatusCode, String);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

/// `own_host` is the name under which the node advertises the API.
pub(crate) async fn serve(listener: std::net::TcpListener, own_host: String, jobs: Arc<Jobs>) {
    let routes = Router::new()
        .route("/health", get(health))
        .route("/api/v1/queries", post(queries::run))
        .route("/api/v1/jobs/{name}/why", get(why::explain))
        .nest("/api/v1", jobs::routes().merge(modules::routes()))
        .fallback(async || ApiError(StatusCode::NOT_FOUND, "there is no such route".into()))
        .method_not_allowed_fallback(async || {
            ApiError(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method".into())
        })
        .layer(middleware::from_fn_with_state(Arc::from(own_host), origin::refuse_foreign_writes))
        .with_state(jobs);
    let serving = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
    if let Err(error) = serving.await {
        tracing::error!("the HTTP API has stopped: {error}");
    }
}

async fn health(State(jobs): State<Arc<Jobs>>) -> Result<Json<Value>, ApiError> {
    jobs.check_ready()?;
    Ok(Json(json!({ "node": jobs.broker.node_id(), "ready": true })))
}
