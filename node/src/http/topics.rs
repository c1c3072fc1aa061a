//! Topics: listing, describing, creating, editing and deleting.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Json, Router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skidway_broker::metadata::{Topic, is_internal};
use skidway_broker::{Broker, NewTopic, Resource, Rights};
use skidway_protocol::TopicId;
use skidway_protocol::acl::Operation::{Alter, AlterConfigs, Describe, DescribeConfigs};

use super::cluster::ids;
use super::{ApiError, Exact, Visitor};
use crate::observe::{Marks, Observer, Snapshot};

const CATCH_UP_TIMEOUT_MS: u64 = 1000;

#[derive(Serialize, JsonSchema)]
pub(super) struct TopicList {
    topics: Vec<TopicSummary>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct TopicSummary {
    name: String,
    internal: bool,
    partitions: usize,
    replication_factor: usize,
    /// Of one replica.
    size_bytes: u64,
    /// Offsets between start and end. Compaction and transactions leave fewer records than that.
    records: i64,
    records_per_second: f64,
    /// Of the group that is furthest behind. Null if no group reads the topic.
    lag: Option<i64>,
    leaderless_partitions: usize,
    under_replicated_partitions: usize,
    /// Whether some of its figures are old or missing.
    stale: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TopicView {
    id: String,
    summary: TopicSummary,
    partitions: Vec<PartitionView>,
    /// The lag of each group that reads it.
    groups: BTreeMap<String, i64>,
    /// Empty for a caller who is not allowed DescribeConfigs.
    settings: Vec<SettingView>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct PartitionView {
    index: i32,
    leader: Option<i32>,
    replicas: Vec<i32>,
    isr: Vec<i32>,
    start: Option<Exact>,
    /// The high watermark.
    end: Option<Exact>,
    size_bytes: Option<u64>,
    /// Its size over the mean of the topic's partitions, less 1.
    skew: f64,
    stale: bool,
}

#[derive(Serialize, JsonSchema)]
struct SettingView {
    name: &'static str,
    value: Option<String>,
    /// Whether the topic sets it, in place of the cluster's default.
    overridden: bool,
    /// Whether it is one of Kafka's that changes nothing here. `help` then says why.
    inert: bool,
    help: &'static str,
}

/// What is absent takes the cluster's default.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TopicCreation {
    name: String,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    #[serde(default)]
    settings: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TopicEdit {
    /// The new total, which can only be higher.
    partitions: Option<i32>,
    /// Null goes back to the default.
    #[serde(default)]
    settings: BTreeMap<String, Option<String>>,
}

type Name = Result<Path<String>, PathRejection>;

pub(super) fn routes() -> Router<Arc<Observer>> {
    Router::new()
        .route("/topics", get(list).post(create))
        .route("/topics/{name}", get(describe).patch(edit).delete(delete))
}

pub(super) async fn find(broker: &Arc<Broker>, name: &str) -> Result<Arc<Topic>, ApiError> {
    if broker.image().topic(name).is_none() {
        // It may have been made through another node a moment ago.
        let _ = broker.current_image(CATCH_UP_TIMEOUT_MS).await;
    }
    broker.image().topic(name).cloned().ok_or_else(|| ApiError::missing(format!("there is no topic {name:?}")))
}

/// By topic, and then by group.
fn lags<'a>(snapshot: &'a Snapshot, rights: &Rights) -> HashMap<TopicId, BTreeMap<&'a str, i64>> {
    let mut lags = HashMap::<TopicId, BTreeMap<&str, i64>>::new();
    for (name, group) in snapshot.groups().into_iter().filter(|(name, _)| rights.allow(Describe, Resource::Group(name)))
    {
        for &place in &group.report.offsets {
            *lags.entry(place.0.topic).or_default().entry(name).or_default() += snapshot.lag(place).unwrap_or(0);
        }
    }
    lags
}

fn summary(
    observer: &Observer,
    snapshot: &Snapshot,
    topic: &Topic,
    lags: Option<&BTreeMap<&str, i64>>,
) -> TopicSummary {
    let marks = || snapshot.marks_of_topic(topic);
    TopicSummary {
        name: topic.name.to_string(),
        internal: is_internal(&topic.name),
        partitions: topic.partitions.len(),
        replication_factor: topic.partitions[0].settled_replicas().len(),
        size_bytes: marks().flatten().map(|marks| marks.size_bytes).sum(),
        records: marks().flatten().map(|marks| marks.end - marks.start).sum(),
        records_per_second: observer.history.lock().rate(topic.id),
        lag: lags.and_then(|lags| lags.values().copied().max()),
        leaderless_partitions: topic.partitions.iter().filter(|state| state.leader.is_none()).count(),
        under_replicated_partitions: topic.partitions.iter().filter(|state| state.lacks_a_replica()).count(),
        stale: marks().any(|marks| marks.is_none_or(|marks| marks.stale)),
    }
}

async fn list(State(observer): State<Arc<Observer>>, Extension(visitor): Extension<Visitor>) -> Json<TopicList> {
    let snapshot = observer.snapshot().await;
    let (image, lags) = (&snapshot.image, lags(&snapshot, &visitor.rights));
    let visible = image.topic_ids.iter().filter(|(name, _)| visitor.rights.allow(Describe, Resource::Topic(name)));
    let topics = visible.map(|(_, id)| summary(&observer, &snapshot, &image.topics[id], lags.get(id)));
    Json(TopicList { topics: topics.collect(), warnings: snapshot.warnings() })
}

async fn describe(
    State(observer): State<Arc<Observer>>,
    Extension(visitor): Extension<Visitor>,
    name: Name,
) -> Result<Json<TopicView>, ApiError> {
    view(&observer, &visitor.rights, &name?).await
}

async fn view(observer: &Observer, rights: &Rights, name: &str) -> Result<Json<TopicView>, ApiError> {
    let topic = find(&observer.broker, name).await?;
    let snapshot = observer.snapshot().await;
    let lags = lags(&snapshot, rights).remove(&topic.id);
    let summary = summary(observer, &snapshot, &topic, lags.as_ref());
    let mean_bytes = summary.size_bytes as f64 / summary.partitions as f64;
    let partitions = topic.states().map(|(id, state)| {
        let marks = snapshot.marks(id);
        let skew = |marks: Marks| if mean_bytes > 0.0 { marks.size_bytes as f64 / mean_bytes - 1.0 } else { 0.0 };
        PartitionView {
            index: id.index,
            leader: state.leader.map(|node| node.0),
            replicas: ids(&state.replicas),
            isr: BTreeSet::from_iter(ids(&state.isr)).into_iter().collect(),
            start: marks.map(|marks| Exact(marks.start)),
            end: marks.map(|marks| Exact(marks.end)),
            size_bytes: marks.map(|marks| marks.size_bytes),
            skew: marks.map_or(0.0, skew),
            stale: marks.is_none_or(|marks| marks.stale),
        }
    });
    let is_shown = rights.allow(DescribeConfigs, Resource::Topic(name));
    let settings =
        observer.broker.list_topic_settings(&topic).into_iter().filter(|_| is_shown).map(|setting| SettingView {
            name: setting.name,
            overridden: topic.configs.contains_key(setting.name),
            inert: skidway_config::TopicSettings::is_inert(setting.name),
            value: setting.value,
            help: setting.help,
        });
    Ok(Json(TopicView {
        id: topic.id.to_string(),
        partitions: partitions.collect(),
        summary,
        groups: lags.into_iter().flatten().map(|(group, lag)| (group.to_owned(), lag)).collect(),
        settings: settings.collect(),
        warnings: snapshot.warnings(),
    }))
}

async fn create(
    State(observer): State<Arc<Observer>>,
    Extension(visitor): Extension<Visitor>,
    creation: Result<Json<TopicCreation>, JsonRejection>,
) -> Result<(StatusCode, Json<TopicView>), ApiError> {
    let TopicCreation { name, partitions, replication_factor, settings: configs } = creation?.0;
    visitor.rights.check_create(&name)?;
    observer.broker.create_user_topic(NewTopic { name: name.clone(), partitions, replication_factor, configs }).await?;
    visitor.caller.log_action(&observer.broker, format_args!("created topic {name:?}"));
    Ok((StatusCode::CREATED, view(&observer, &visitor.rights, &name).await?))
}

async fn edit(
    State(observer): State<Arc<Observer>>,
    Extension(Visitor { caller, rights }): Extension<Visitor>,
    name: Name,
    edit: Result<Json<TopicEdit>, JsonRejection>,
) -> Result<Json<TopicView>, ApiError> {
    let (name, TopicEdit { partitions, settings }, broker) = (name?.0, edit?.0, &observer.broker);
    let topic = find(broker, &name).await?;
    let count = topic.partitions.len() as i32;
    if partitions.is_some_and(|total| total < count) {
        return Err(ApiError::invalid(format!("{} has {count} partitions, and cannot have fewer", topic.name)));
    }
    let partitions = partitions.filter(|total| *total > count);
    let needed = [(!settings.is_empty()).then_some(AlterConfigs), partitions.map(|_| Alter)];
    needed.into_iter().flatten().try_for_each(|operation| rights.check(operation, Resource::Topic(&name)))?;
    // Settings go first: they can be changed back, and partitions cannot.
    if !settings.is_empty() {
        let names = Vec::from_iter(settings.keys().cloned());
        broker.edit_topic_settings(&topic, settings).await?;
        caller.log_action(broker, format_args!("changed the settings {names:?} of topic {name:?}"));
    }
    if let Some(total) = partitions {
        broker.grow_topic(&topic, total).await?;
        caller.log_action(broker, format_args!("gave topic {name:?} {total} partitions"));
    }
    view(&observer, &rights, &name).await
}

async fn delete(State(observer): State<Arc<Observer>>, name: Name) -> Result<StatusCode, ApiError> {
    let topic = find(&observer.broker, &name?).await?;
    observer.broker.delete_user_topic(&topic).await?;
    Ok(StatusCode::NO_CONTENT)
}
