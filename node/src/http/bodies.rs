//! Reads a request's body within its size, its deadline and the memory for all bodies, before any handler sees it.
//!
//! Only bytes that have arrived are counted, so a false length holds nothing.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use skidway_config::NodeSettings;
use skidway_guest::Sandbox;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::ApiError;
use super::listener::millis;

pub(super) struct Bodies {
    max_bytes: usize,
    deadline: Duration,
    memory: Semaphore,
}

impl Bodies {
    pub fn new(settings: &NodeSettings) -> Arc<Self> {
        Arc::new(Self {
            max_bytes: settings.http_max_body_bytes as usize,
            deadline: millis(settings.request_frame_timeout_ms),
            memory: Semaphore::new(settings.http_queued_max_body_bytes as usize),
        })
    }
}

pub(super) async fn gather(
    State(bodies): State<Arc<Bodies>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (limit, named) = match request.extensions().get::<MatchedPath>().map(MatchedPath::as_str) {
        // A savepoint is streamed.
        Some("/api/v1/restores") => return Ok(next.run(request).await),
        Some("/api/v1/modules") => (Sandbox::MAX_MODULE_BYTES, "the limit for a module"),
        _ => (bodies.max_bytes, "http.max.body.bytes"),
    };
    let (parts, body) = request.into_parts();
    let busy = |_| ApiError::unavailable("http.queued.max.body.bytes is spent: try again");
    let reading = async {
        let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
        let mut share = bodies.memory.try_acquire_many(0).map_err(busy)?;
        while let Some(piece) = pieces.next().await {
            let piece =
                piece.map_err(|cause| ApiError(StatusCode::BAD_REQUEST, format!("the body is cut short: {cause}")))?;
            if bytes.len() + piece.len() > limit {
                let cause = format!("the body is larger than {limit} bytes ({named})");
                return Err(ApiError(StatusCode::PAYLOAD_TOO_LARGE, cause));
            }
            share.merge(bodies.memory.try_acquire_many(piece.len() as u32).map_err(busy)?);
            bytes.extend_from_slice(&piece);
        }
        Ok((bytes, share))
    };
    let late = |_| ApiError(StatusCode::REQUEST_TIMEOUT, "the body took longer than request.frame.timeout.ms".into());
    let (bytes, _share) = timeout(bodies.deadline, reading).await.map_err(late)??;
    Ok(next.run(Request::from_parts(parts, Body::from(bytes))).await)
}
