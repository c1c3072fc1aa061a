//! `GET /api/v1/jobs/NAME/why`, as JSON or as lines of text.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use super::ApiError;
use crate::job::Jobs;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Options {
    format: Format,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Text,
}

pub(super) async fn explain(
    State(jobs): State<Arc<Jobs>>,
    name: Result<Path<String>, PathRejection>,
    options: Result<Query<Options>, QueryRejection>,
) -> Result<Response, ApiError> {
    let (format, explanation) = (options?.format, jobs.why(&name?).await?);
    Ok(match format {
        Format::Json => Json(explanation).into_response(),
        Format::Text => format!("{explanation}\n").into_response(),
    })
}
