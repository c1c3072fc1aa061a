//! The cluster as a whole: health, brokers, quorum, reassignments, open transactions and the last hour.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::Serialize;
use skidway_broker::metadata::{PartitionState, Registration, is_internal};
use skidway_protocol::{NodeId, PartitionId};

use super::Exact;
use crate::observe::{Health, Observer, Sample, Snapshot};

#[derive(Serialize, JsonSchema)]
pub(super) struct ClusterView {
    id: String,
    /// The node that answered.
    node: i32,
    health: Health,
    /// Without the internal ones.
    topics: usize,
    partitions: usize,
    brokers: Vec<BrokerView>,
    /// Null while there is no controller.
    quorum: Option<QuorumView>,
    reassignments: Vec<ReassignmentView>,
    /// Why something here may be out of date.
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct BrokerView {
    id: i32,
    /// Whether the cluster counts it as serving.
    live: bool,
    addresses: Vec<String>,
    http_address: Option<String>,
    rack: Option<String>,
    runs_jobs: bool,
    leaders: usize,
    replicas: usize,
    /// What it last said of itself. Null if this node has never heard from it.
    report: Option<BrokerReport>,
}

#[derive(Serialize, JsonSchema)]
struct BrokerReport {
    at_ms: i64,
    stale: bool,
    version: String,
    uptime_ms: u64,
    data_directory: String,
    log_bytes: u64,
    disk_bytes: Option<u64>,
    disk_free_bytes: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct QuorumView {
    leader: i32,
    term: u64,
    committed: Exact,
    members: Vec<QuorumMember>,
}

#[derive(Serialize, JsonSchema)]
struct QuorumMember {
    id: i32,
    voter: bool,
    /// How many metadata records it lacks.
    lag: u64,
    heard_at_ms: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
struct ReassignmentView {
    topic: String,
    partition: i32,
    from: Vec<i32>,
    to: Vec<i32>,
    /// The share of the log that the slowest new replica has, from 0 to 1.
    done: f64,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct HistoryView {
    /// One for every five seconds of the last hour, or since the answering node started. Oldest first.
    samples: Vec<Sample>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TransactionList {
    transactions: Vec<TransactionView>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct TransactionView {
    id: String,
    state: String,
    producer_id: Exact,
    coordinator: i32,
    open_ms: i64,
    timeout_ms: i32,
    /// By topic.
    partitions: BTreeMap<String, Vec<i32>>,
    stale: bool,
}

pub(super) fn routes() -> Router<Arc<Observer>> {
    Router::new()
        .route("/cluster", get(cluster))
        .route("/cluster/history", get(history))
        .route("/transactions", get(transactions))
}

pub(super) fn ids(nodes: &[NodeId]) -> Vec<i32> {
    nodes.iter().map(|node| node.0).collect()
}

async fn cluster(State(observer): State<Arc<Observer>>) -> Json<ClusterView> {
    let snapshot = observer.snapshot().await;
    let image = &snapshot.image;
    let topics = image.topics.values().filter(|topic| !is_internal(&topic.name));
    let quorum = snapshot.quorum.as_ref().map(|quorum| {
        let members = quorum.members.iter().map(|member| QuorumMember {
            id: member.node.0,
            voter: member.voter,
            lag: quorum.committed.saturating_sub(member.matched),
            heard_at_ms: member.heard_at_ms,
        });
        let committed = Exact(quorum.committed as i64);
        QuorumView { leader: quorum.leader.0, term: quorum.term, committed, members: members.collect() }
    });
    Json(ClusterView {
        id: image.cluster_id(),
        node: observer.broker.node_id().0,
        health: snapshot.health(),
        topics: topics.clone().count(),
        partitions: topics.map(|topic| topic.partitions.len()).sum(),
        brokers: image.brokers.iter().map(|(node, registration)| broker(&snapshot, *node, registration)).collect(),
        quorum,
        reassignments: image.partitions().filter_map(|(id, state)| reassignment(&snapshot, id, state)).collect(),
        warnings: snapshot.warnings(),
    })
}

fn broker(snapshot: &Snapshot, node: NodeId, registration: &Registration) -> BrokerView {
    let (heard, profile) = (&snapshot.nodes[&node], &registration.profile);
    BrokerView {
        id: node.0,
        live: registration.is_live(),
        addresses: profile.endpoints.iter().map(|endpoint| endpoint.address()).collect(),
        http_address: profile.http_address.clone(),
        rack: profile.rack.clone(),
        runs_jobs: profile.runs_jobs,
        leaders: snapshot.image.partitions().filter(|(_, state)| state.leader == Some(node)).count(),
        replicas: snapshot.image.partitions().filter(|(_, state)| state.replicas.contains(&node)).count(),
        report: heard.report.as_ref().map(|(report, at_ms)| BrokerReport {
            at_ms: *at_ms,
            stale: heard.problem.is_some(),
            version: report.version.clone(),
            uptime_ms: report.monotonic_ms,
            data_directory: report.disk.path.clone(),
            log_bytes: report.replicas.iter().map(|replica| replica.size_bytes).sum(),
            disk_bytes: report.disk.total_bytes,
            disk_free_bytes: report.disk.free_bytes,
        }),
    }
}

fn reassignment(snapshot: &Snapshot, id: PartitionId, state: &PartitionState) -> Option<ReassignmentView> {
    let moving = state.reassignment.as_ref()?;
    let share = |node: NodeId| {
        let (marks, replicas) = (snapshot.marks(id)?, &snapshot.nodes.get(&node)?.fresh()?.replicas);
        let copy = &replicas[replicas.binary_search_by_key(&id, |replica| replica.id).ok()?];
        Some(((copy.end.0 - marks.start) as f64 / (marks.end - marks.start).max(1) as f64).clamp(0.0, 1.0))
    };
    Some(ReassignmentView {
        topic: snapshot.image.topics[&id.topic].name.to_string(),
        partition: id.index,
        from: ids(&moving.original),
        to: ids(&moving.target),
        done: moving.adding().map(|node| share(node).unwrap_or(0.0)).fold(1.0, f64::min),
    })
}

async fn history(State(observer): State<Arc<Observer>>) -> Json<HistoryView> {
    Json(HistoryView { samples: observer.history.lock().samples() })
}

async fn transactions(State(observer): State<Arc<Observer>>) -> Json<TransactionList> {
    let snapshot = observer.snapshot().await;
    let views = snapshot.transactions().into_values().map(|(report, coordinator, stale)| TransactionView {
        id: report.id.clone(),
        state: report.state.clone(),
        producer_id: Exact(report.producer_id),
        coordinator: coordinator.0,
        open_ms: (snapshot.at_ms - report.started_ms).max(0),
        timeout_ms: report.timeout_ms,
        partitions: report.partitions.iter().cloned().collect(),
        stale,
    });
    Json(TransactionList { transactions: views.collect(), warnings: snapshot.warnings() })
}
