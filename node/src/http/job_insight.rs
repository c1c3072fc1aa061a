//! What a job is doing: its graph with each task's meters, its latest epochs, and its errors.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::Serialize;
use skidway_processor::facts::{Meters, TaskFacts};

use super::ApiError;
use crate::JobState;
use crate::job::Jobs;

#[derive(Serialize, JsonSchema)]
pub(super) struct JobGraph {
    /// Inputs come before what they feed. Empty unless the job is running.
    stages: Vec<Stage>,
    /// How many tasks did not answer in time, and are left out.
    silent_tasks: usize,
}

/// Operators that are fused into one task, of which several run in parallel.
#[derive(Serialize, JsonSchema)]
struct Stage {
    id: usize,
    operators: Vec<String>,
    inputs: Vec<StageInput>,
    tasks: Vec<TaskMeters>,
}

#[derive(Serialize, JsonSchema)]
struct StageInput {
    stage: usize,
    /// `forward`, `hash`, `broadcast` or `rebalance`.
    partitioning: String,
}

/// Totals since the task started. The difference between two answers gives rates.
#[derive(Serialize, JsonSchema)]
struct TaskMeters {
    index: usize,
    node: i32,
    running_ms: f64,
    busy_ms: f64,
    /// Waiting for room in the next stage.
    backpressured_ms: f64,
    rows_in: u64,
    rows_out: u64,
    /// Epoch milliseconds.
    watermark: Option<i64>,
    state_bytes: u64,
    late_records: u64,
    bad_records: u64,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct EpochList {
    /// The latest of the present run, newest first.
    epochs: Vec<Epoch>,
}

#[derive(Serialize, JsonSchema)]
struct Epoch {
    epoch: u64,
    at_ms: i64,
    /// From its barrier to its markers.
    commit_ms: f64,
    records_in: u64,
    records_out: u64,
    late_records: u64,
    bad_records: u64,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct JobErrors {
    /// Why it has failed, if it has.
    failure: Option<String>,
    /// Why the present run had to restart, newest first.
    restarts: Vec<Restart>,
}

#[derive(Serialize, JsonSchema)]
struct Restart {
    at_ms: i64,
    cause: String,
}

type Name = Result<Path<String>, PathRejection>;

pub(super) fn routes() -> Router<Arc<Jobs>> {
    Router::new()
        .route("/jobs/{name}/graph", get(graph))
        .route("/jobs/{name}/epochs", get(epochs))
        .route("/jobs/{name}/errors", get(errors))
        .route("/jobs/{name}/why", get(super::why::explain))
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

async fn graph(State(jobs): State<Arc<Jobs>>, name: Name) -> Result<Json<JobGraph>, ApiError> {
    let (mut stages, mut silent_tasks) = (BTreeMap::new(), 0);
    for TaskFacts { place, observed, .. } in jobs.facts(&name?).await?.tasks {
        let Some(meters) = observed.map(|observed| observed.meters) else {
            silent_tasks += 1;
            continue;
        };
        let Meters { stage: id, operators, inputs, counters, .. } = meters;
        let inputs = inputs.into_iter().map(|(stage, partitioning)| StageInput { stage, partitioning }).collect();
        stages.entry(id).or_insert(Stage { id, operators, inputs, tasks: Vec::new() }).tasks.push(TaskMeters {
            index: place.index,
            node: place.node.0,
            running_ms: milliseconds(meters.running),
            busy_ms: milliseconds(meters.busy),
            backpressured_ms: milliseconds(meters.held_back),
            rows_in: meters.rows_in,
            rows_out: meters.rows_out,
            watermark: meters.watermark,
            state_bytes: meters.state_bytes,
            late_records: counters.late_records,
            bad_records: counters.bad_records,
        });
    }
    Ok(Json(JobGraph { stages: stages.into_values().collect(), silent_tasks }))
}

async fn epochs(State(jobs): State<Arc<Jobs>>, name: Name) -> Result<Json<EpochList>, ApiError> {
    let epochs = jobs.status(&name?).await?.1.commits.into_iter().rev().map(|commit| Epoch {
        epoch: commit.epoch,
        at_ms: commit.at_ms,
        commit_ms: milliseconds(commit.took),
        records_in: commit.counters.records_in,
        records_out: commit.counters.records_out,
        late_records: commit.counters.late_records,
        bad_records: commit.counters.bad_records,
    });
    Ok(Json(EpochList { epochs: epochs.collect() }))
}

async fn errors(State(jobs): State<Arc<Jobs>>, name: Name) -> Result<Json<JobErrors>, ApiError> {
    let (view, status) = jobs.status(&name?).await?;
    let restarts =
        status.setbacks.into_iter().rev().map(|setback| Restart { at_ms: setback.at_ms, cause: setback.cause });
    Ok(Json(JobErrors { failure: view.error.filter(|_| view.state == JobState::Failed), restarts: restarts.collect() }))
}
