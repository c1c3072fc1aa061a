//! The job routes. An order is answered once the cluster has recorded it; `GET` shows it being carried out.

mod savepoints;

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, Visitor};
use crate::job::{JobError, Jobs, Validated};
use crate::{JobView, Resumption, Submission, Submitted, Update, Updated};

type Name = Result<Path<String>, PathRejection>;
type Accepted = Result<(StatusCode, Json<JobView>), ApiError>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StopOptions {
    /// Fires the open windows first.
    #[serde(default)]
    drain: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RescaleOptions {
    parallelism: u16,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct JobList(Vec<JobView>);

pub(super) fn routes() -> Router<Arc<Jobs>> {
    Router::new()
        .route("/jobs", get(list).post(submit))
        .route("/jobs/{name}", get(describe).delete(delete))
        .route("/jobs/{name}/stop", post(stop))
        .route("/jobs/{name}/resume", post(resume))
        .route("/jobs/{name}/rescale", post(rescale))
        .route("/jobs/{name}/update", post(update))
        .route("/validations", post(validate))
        .merge(savepoints::routes())
}

async fn list(
    State(jobs): State<Arc<Jobs>>,
    Extension(visitor): Extension<Visitor>,
) -> Result<Json<JobList>, ApiError> {
    Ok(Json(JobList(jobs.list(&visitor.caller, &visitor.rights).await?)))
}

async fn describe(State(jobs): State<Arc<Jobs>>, name: Name) -> Result<Json<JobView>, ApiError> {
    Ok(Json(jobs.describe(&name?).await?))
}

async fn submit(
    State(jobs): State<Arc<Jobs>>,
    Extension(visitor): Extension<Visitor>,
    submission: Result<Json<Submission>, JsonRejection>,
) -> Result<(StatusCode, Json<Submitted>), ApiError> {
    Ok((StatusCode::CREATED, Json(jobs.submit(&visitor.caller, submission?.0).await?)))
}

async fn validate(
    State(jobs): State<Arc<Jobs>>,
    Extension(visitor): Extension<Visitor>,
    submission: Result<Json<Submission>, JsonRejection>,
) -> Result<Json<Validated>, ApiError> {
    Ok(Json(jobs.validate(&visitor.caller, submission?.0).await?))
}

async fn stop(
    State(jobs): State<Arc<Jobs>>,
    name: Name,
    options: Result<Query<StopOptions>, QueryRejection>,
) -> Accepted {
    let job = if options?.drain { jobs.drain(&name?).await? } else { jobs.stop(&name?).await? };
    Ok((StatusCode::ACCEPTED, Json(job)))
}

async fn rescale(
    State(jobs): State<Arc<Jobs>>,
    name: Name,
    options: Result<Query<RescaleOptions>, QueryRejection>,
) -> Accepted {
    Ok((StatusCode::ACCEPTED, Json(jobs.rescale(&name?, options?.parallelism).await?)))
}

async fn resume(
    State(jobs): State<Arc<Jobs>>,
    name: Name,
    options: Result<Query<Resumption>, QueryRejection>,
) -> Accepted {
    Ok((StatusCode::ACCEPTED, Json(jobs.resume(&name?, options?.0).await?)))
}

async fn update(
    State(jobs): State<Arc<Jobs>>,
    Extension(visitor): Extension<Visitor>,
    name: Name,
    update: Result<Json<Update>, JsonRejection>,
) -> Result<(StatusCode, Json<Updated>), ApiError> {
    let Json(update) = update?;
    let status = if update.dry_run { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Json(jobs.update_sql(&visitor.caller, &name?, update).await?)))
}

async fn delete(State(jobs): State<Arc<Jobs>>, name: Name) -> Accepted {
    Ok((StatusCode::ACCEPTED, Json(jobs.delete(&name?).await?)))
}

impl From<JobError> for ApiError {
    fn from(error: JobError) -> Self {
        let status = match error {
            JobError::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            JobError::Denied(_) => StatusCode::FORBIDDEN,
            JobError::NotFound(_) => StatusCode::NOT_FOUND,
            JobError::Conflict(_) => StatusCode::CONFLICT,
            JobError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

macro_rules! rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for ApiError {
            fn from(rejection: $rejection) -> Self {
                Self(rejection.status(), rejection.body_text())
            }
        }
    )*};
}

rejections!(JsonRejection, PathRejection, QueryRejection);
