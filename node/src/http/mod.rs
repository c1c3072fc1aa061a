//! The HTTP API.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use skidway_broker::Broker;

pub(crate) async fn serve(listener: std::net::TcpListener, broker: Arc<Broker>) {
    let routes = Router::new().route("/health", get(health)).with_state(broker);
    let serving = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
    if let Err(error) = serving.await {
        tracing::error!("the HTTP API has stopped: {error}");
    }
}

async fn health(State(broker): State<Arc<Broker>>) -> (StatusCode, Json<Value>) {
    let ready = broker.is_ready();
    let status = if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(json!({ "node": broker.node_id(), "ready": ready })))
}
