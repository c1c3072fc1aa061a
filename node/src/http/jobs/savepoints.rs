//! The routes that stream a savepoint out and in.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};

use crate::http::{ApiError, Visitor};
use crate::job::{JobError, Jobs};
use crate::{Restoration, Submission, Submitted};

/// A script of the greatest size fits, however it is escaped.
const MAX_SUBMISSION_BYTES: usize = 8 << 20;
const MAX_SILENCE: Duration = Duration::from_secs(60);

type Pieces = BoxStream<'static, Result<Bytes, JobError>>;

pub(super) fn routes() -> Router<Arc<Jobs>> {
    Router::new().route("/jobs/{name}/savepoint", get(take)).route("/restores", post(restore))
}

async fn take(
    State(jobs): State<Arc<Jobs>>,
    name: Result<Path<String>, PathRejection>,
) -> Result<impl IntoResponse, ApiError> {
    let mut pieces = jobs.savepoint(&name?).await?;
    let pieces = stream::poll_fn(move |context| pieces.poll_recv(context)).map(Ok::<_, Infallible>);
    Ok(([(CONTENT_TYPE, "application/octet-stream")], Body::from_stream(pieces)))
}

/// The body is a submission as one line of JSON, and then the file.
async fn restore(
    State(jobs): State<Arc<Jobs>>,
    Extension(visitor): Extension<Visitor>,
    options: Result<Query<Restoration>, QueryRejection>,
    body: Body,
) -> Result<(StatusCode, Json<Submitted>), ApiError> {
    let (Query(options), mut pieces) = (options?, pieces(body));
    let outcome = async {
        let (submission, rest) = first_line(&mut pieces).await?;
        jobs.restore(&visitor.caller, submission, options, stream::iter([Ok(rest)]).chain(&mut pieces)).await
    };
    let outcome = outcome.await;
    // A client that is still sending would see a broken connection, and not the refusal.
    while let Some(Ok(_)) = pieces.next().await {}
    Ok((StatusCode::CREATED, Json(outcome?)))
}

/// It ends after its first error.
fn pieces(body: Body) -> Pieces {
    let pieces = stream::unfold(Some(body.into_data_stream()), |body| async {
        let mut body = body?;
        let cause = match tokio::time::timeout(MAX_SILENCE, body.next()).await {
            Ok(Some(Ok(piece))) => return Some((Ok(piece), Some(body))),
            Ok(None) => return None,
            Ok(Some(Err(error))) => error.to_string(),
            Err(_) => format!("nothing came for {MAX_SILENCE:?}"),
        };
        Some((Err(JobError::Invalid(format!("the savepoint did not arrive whole: {cause}"))), None))
    });
    pieces.fuse().boxed()
}

/// The submission, and what came after it in its last piece.
async fn first_line(pieces: &mut Pieces) -> Result<(Submission, Bytes), JobError> {
    let refuse = |cause: &dyn std::fmt::Display| JobError::Invalid(format!("the first line is no submission: {cause}"));
    let mut line = Vec::new();
    while line.len() <= MAX_SUBMISSION_BYTES {
        let piece = pieces.next().await.ok_or_else(|| refuse(&"it does not end"))??;
        let end = piece.iter().position(|byte| *byte == b'\n');
        line.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
        if let Some(end) = end {
            return Ok((serde_json::from_slice(&line).map_err(|error| refuse(&error))?, piece.slice(end + 1..)));
        }
    }
    Err(refuse(&"it is too long"))
}
