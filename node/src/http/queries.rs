//! `POST /api/v1/queries`: a `SELECT`'s rows as JSON lines, for as long as the caller reads them.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::{Extension, Json};

use super::{ApiError, Visitor};
use crate::QueryRequest;
use crate::job::Jobs;

pub(super) async fn run(
    State(jobs): State<Arc<Jobs>>,
    Extension(visitor): Extension<Visitor>,
    request: Result<Json<QueryRequest>, JsonRejection>,
) -> Result<impl IntoResponse, ApiError> {
    let answer = jobs.query(&visitor.caller, request?.0).await?;
    let lines = futures_util::stream::unfold(answer, |mut answer| async {
        Some((Ok::<_, Infallible>(answer.next().await?), answer))
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)))
}
