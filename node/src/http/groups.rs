//! Consumer groups: their lag and members, and moving or deleting them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skidway_broker::{Resource, Rights};
use skidway_protocol::Offset;
use skidway_protocol::acl::Operation::{Describe, Read};

use super::{ApiError, Exact, Visitor};
use crate::observe::{Ages, Group, Observer, Snapshot};
use crate::records::Position;

/// How many points of its lag each group has in the list.
const RECENT_POINTS: usize = 24;

#[derive(Serialize, JsonSchema)]
pub(super) struct GroupList {
    groups: Vec<GroupSummary>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct GroupSummary {
    name: String,
    state: String,
    /// `classic` or `consumer`.
    protocol: String,
    coordinator: i32,
    members: usize,
    topics: BTreeSet<String>,
    /// In records.
    lag: i64,
    /// The age of the oldest record that it has yet to read, by that record's timestamp.
    lag_seconds: Option<f64>,
    /// By how many records a second the lag has grown over the last minute.
    trend: Option<f64>,
    /// At that rate. Null if it is not catching up.
    catch_up_seconds: Option<f64>,
    /// Its lag over the last two minutes, oldest first.
    recent_lags: Vec<f64>,
    stale: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct GroupView {
    summary: GroupSummary,
    assignor: Option<String>,
    members: Vec<MemberView>,
    offsets: Vec<OffsetView>,
    /// Oldest first.
    history: Vec<LagSample>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct MemberView {
    id: String,
    instance_id: Option<String>,
    client_id: String,
    host: String,
    /// Partitions by topic.
    assignment: BTreeMap<String, Vec<i32>>,
}

#[derive(Serialize, JsonSchema)]
struct OffsetView {
    topic: String,
    partition: i32,
    offset: Exact,
    end: Option<Exact>,
    lag: Option<i64>,
    lag_seconds: Option<f64>,
    stale: bool,
}

#[derive(Serialize, JsonSchema)]
struct LagSample {
    at_ms: i64,
    lag: f64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Seek {
    /// `start`, `end`, an offset, a distance back from the end such as `-10`, or `@` and a time.
    to: String,
    /// The default is every topic that the group has offsets in.
    topic: Option<String>,
    /// Only this partition of `topic`.
    partition: Option<i32>,
    /// Gives the new offsets, and commits none.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Sought {
    offsets: Vec<MovedOffset>,
}

#[derive(Serialize, JsonSchema)]
struct MovedOffset {
    topic: String,
    partition: i32,
    previous_offset: Option<Exact>,
    offset: Exact,
    /// From the new offset.
    lag: i64,
}

type Name = Result<Path<String>, PathRejection>;

pub(super) fn routes() -> Router<Arc<Observer>> {
    Router::new()
        .route("/groups", get(list))
        .route("/groups/{name}", get(describe).delete(delete))
        .route("/groups/{name}/seek", post(seek))
}

fn is_visible(rights: &Rights, topic: &str) -> bool {
    rights.allow(Describe, Resource::Topic(topic))
}

fn summary(observer: &Observer, rights: &Rights, snapshot: &Snapshot, ages: &Ages, group: Group<'_>) -> GroupSummary {
    let (report, lag, history) = (group.report, snapshot.lag_of(group), observer.history.lock());
    let trend = history.trend(&report.name);
    let mut recent_lags = Vec::from_iter(history.lags(&report.name).take(RECENT_POINTS).map(|(_, lag)| lag));
    recent_lags.reverse();
    GroupSummary {
        name: report.name.clone(),
        state: report.state.clone(),
        protocol: report.protocol.clone(),
        coordinator: group.coordinator.0,
        members: report.members.len(),
        topics: snapshot
            .topics_of(group)
            .into_iter()
            .filter(|topic| is_visible(rights, topic))
            .map(str::to_owned)
            .collect(),
        lag,
        lag_seconds: ages.of(snapshot, group),
        trend,
        catch_up_seconds: if lag == 0 { Some(0.0) } else { trend.filter(|t| *t < 0.0).map(|t| lag as f64 / -t) },
        recent_lags,
        stale: group.stale || report.offsets.iter().any(|(id, _)| snapshot.marks(*id).is_none_or(|marks| marks.stale)),
    }
}

async fn list(
    State(observer): State<Arc<Observer>>,
    Extension(Visitor { rights, .. }): Extension<Visitor>,
) -> Json<GroupList> {
    let snapshot = observer.snapshot().await;
    let mut groups = Vec::from_iter(snapshot.groups().into_values());
    groups.retain(|group| rights.allow(Describe, Resource::Group(&group.report.name)));
    let ages = snapshot.ages(&observer.broker, &groups).await;
    let groups = groups.into_iter().map(|group| summary(&observer, &rights, &snapshot, &ages, group)).collect();
    Json(GroupList { groups, warnings: snapshot.warnings() })
}

async fn describe(
    State(observer): State<Arc<Observer>>,
    Extension(Visitor { rights, .. }): Extension<Visitor>,
    name: Name,
) -> Result<Json<GroupView>, ApiError> {
    let (name, snapshot) = (name?.0, observer.snapshot().await);
    let missing = || ApiError::missing(format!("there is no group {name:?}"));
    let group = snapshot.groups().remove(name.as_str()).ok_or_else(missing)?;
    let ages = snapshot.ages(&observer.broker, &[group]).await;
    let members = group.report.members.iter().cloned().map(|member| MemberView {
        id: member.id,
        instance_id: member.instance_id,
        client_id: member.client_id,
        host: member.host,
        assignment: member.assignment.into_iter().filter(|(topic, _)| is_visible(&rights, topic)).collect(),
    });
    let offsets = group.report.offsets.iter().filter_map(|&(id, offset)| {
        Some(OffsetView {
            topic: snapshot
                .image
                .topics
                .get(&id.topic)
                .filter(|topic| is_visible(&rights, &topic.name))?
                .name
                .to_string(),
            partition: id.index,
            offset: Exact(offset.0),
            end: snapshot.marks(id).map(|marks| Exact(marks.end)),
            lag: snapshot.lag((id, offset)),
            lag_seconds: ages.at(&snapshot, (id, offset)),
            stale: group.stale || snapshot.marks(id).is_none_or(|marks| marks.stale),
        })
    });
    let mut history = Vec::from_iter(observer.history.lock().lags(&name).map(|(at_ms, lag)| LagSample { at_ms, lag }));
    history.reverse();
    Ok(Json(GroupView {
        summary: summary(&observer, &rights, &snapshot, &ages, group),
        assignor: group.report.assignor.clone(),
        members: members.collect(),
        offsets: offsets.collect(),
        history,
        warnings: snapshot.warnings(),
    }))
}

async fn seek(
    State(observer): State<Arc<Observer>>,
    Extension(Visitor { caller, rights }): Extension<Visitor>,
    name: Name,
    seek: Result<Json<Seek>, JsonRejection>,
) -> Result<Json<Sought>, ApiError> {
    let (name, seek, broker) = (name?.0, seek?.0, &observer.broker);
    let position: Position = seek.to.parse().map_err(ApiError::invalid)?;
    if seek.partition.is_some() && seek.topic.is_none() {
        return Err(ApiError::invalid("a partition needs a topic"));
    }
    let snapshot = observer.snapshot().await;
    let group = snapshot.groups().remove(name.as_str());
    let previous = BTreeMap::from_iter(group.iter().flat_map(|group| group.report.offsets.iter().copied()));
    let topics = match &seek.topic {
        Some(topic) => {
            rights.check(Read, Resource::Topic(topic))?;
            vec![super::topics::find(broker, topic).await?]
        }
        None => {
            let ids = BTreeSet::from_iter(previous.keys().map(|id| id.topic));
            snapshot
                .image
                .topic_ids
                .values()
                .filter(|id| ids.contains(id))
                .map(|id| snapshot.image.topics[id].clone())
                .collect()
        }
    };

    let (mut targets, mut moved) = (Vec::new(), Vec::new());
    for topic in &topics {
        rights.check_unnamed(Read, &topic.name)?;
        for id in Vec::from_iter(topic.states().map(|(id, _)| id)) {
            if seek.partition.is_some_and(|only| only != id.index) {
                continue;
            }
            let place = format!("{}-{}", topic.name, id.index);
            let unled = || ApiError::unavailable(format!("{place} has no leader that answers"));
            let marks = snapshot.marks(id).filter(|marks| !marks.stale).ok_or_else(unled)?;
            let (offset, start, end) = (position.resolve(broker, id, marks).await?, marks.start, marks.end);
            if !(start..=end).contains(&offset) {
                let cause = format!("offset {offset} is outside {place}, which starts at {start} and ends at {end}");
                return Err(ApiError::invalid(cause));
            }
            targets.push((id, Offset(offset)));
            moved.push(MovedOffset {
                topic: topic.name.to_string(),
                partition: id.index,
                previous_offset: previous.get(&id).map(|offset| Exact(offset.0)),
                offset: Exact(offset),
                lag: end - offset,
            });
        }
    }
    if targets.is_empty() {
        return Err(ApiError::invalid(format!(
            "there is nothing to move: name a topic and partition for group {name:?}"
        )));
    }
    if !seek.dry_run {
        broker.seek_group(&name, targets).await?;
        caller.log_action(broker, format_args!("moved the offsets of group {name:?} to {:?}", seek.to));
    }
    Ok(Json(Sought { offsets: moved }))
}

async fn delete(State(observer): State<Arc<Observer>>, name: Name) -> Result<StatusCode, ApiError> {
    observer.broker.delete_group(&name?).await?;
    Ok(StatusCode::NO_CONTENT)
}
