//! The HTTP port: the API under `/api/v1`, metrics, `/health` and the dashboard.

mod assets;
mod bodies;
mod cluster;
mod error;
mod exact;
mod gate;
mod groups;
mod job_insight;
mod jobs;
mod lineage;
mod listener;
mod metrics;
mod modules;
mod openapi;
mod origin;
mod queries;
mod records;
mod rules;
mod topics;
mod why;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use schemars::JsonSchema;
use serde::Serialize;

use self::bodies::Bodies;
use self::error::ApiError;
pub(crate) use self::exact::Exact;
use self::gate::{Gate, Visitor};
use self::listener::Peer;
pub(crate) use self::listener::Port;
use crate::job::Jobs;
use crate::observe::Observer;

#[derive(Serialize, JsonSchema)]
struct Readiness {
    node: i32,
    ready: bool,
}

/// `own_host` is the name under which the node advertises the API.
pub(crate) async fn serve(port: Port, own_host: String, jobs: Arc<Jobs>) {
    let settings = jobs.broker.settings();
    let observer = Observer::new(jobs.broker.clone());
    tokio::spawn(observer.clone().keep_history());
    let own_names = origin::OwnNames::new(own_host, &settings);
    let of_jobs =
        jobs::routes().merge(job_insight::routes()).merge(modules::routes()).route("/queries", post(queries::run));
    let of_cluster = cluster::routes().merge(topics::routes()).merge(records::routes()).merge(groups::routes());
    let api = (of_cluster.route("/lineage", get(lineage::get)).with_state(observer.clone()))
        .merge(of_jobs.with_state(jobs.clone()))
        .route("/openapi.json", get(async || Json(openapi::document())))
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(Bodies::new(&settings), bodies::gather))
        .layer(middleware::from_fn_with_state(Arc::new(own_names), origin::refuse_foreign_pages));
    let routes = Router::new()
        .route("/health", get(health))
        .with_state(jobs.clone())
        .merge(metrics::routes(jobs.clone(), observer))
        .merge(assets::routes())
        .nest("/api/v1", api)
        // It also answers for the routes and methods that do not exist.
        .layer(middleware::from_fn_with_state(Gate::new(jobs), gate::admit))
        .layer(middleware::map_response(origin::confine));
    if let Err(error) = port.serve(routes, settings).await {
        tracing::error!("the HTTP API has stopped: {error}");
    }
}

async fn health(State(jobs): State<Arc<Jobs>>) -> Result<Json<Readiness>, ApiError> {
    jobs.check_ready()?;
    Ok(Json(Readiness { node: jobs.broker.node_id().0, ready: true }))
}
