//! A topic's records: pages, searches, one whole record, and writing one.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use regex::bytes::RegexBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skidway_broker::metadata::Topic;
use skidway_protocol::batch::{self, BatchBuilder};
use skidway_protocol::partitioner::{Partitioner, Strategy};
use skidway_protocol::{Codec, PartitionId};
use tokio::sync::mpsc;

use super::{ApiError, Exact, topics};
use crate::observe::Observer;
use crate::records::{self, Data, Direction, Header, Page, Position, RecordView, Start, Walks};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;
const MAX_SEARCH_TEXT_BYTES: usize = 1024;
const QUEUED_EVENTS: usize = 16;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Selection {
    /// Only this partition.
    partition: Option<i32>,
    /// `start`, `end`, an offset, a distance back from the end such as `-10`, or `@` and a time. The default is `end`.
    from: Option<String>,
    /// In place of `from`: what an earlier answer gave.
    cursor: Option<String>,
    /// The default is `older` from the end, and otherwise `newer`.
    direction: Option<Direction>,
    /// How many records to give, from 1 to 500. The default is 50.
    limit: Option<usize>,
    /// For a search: the text to find in keys, values and headers, in any case.
    text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewRecord {
    key: Option<Data>,
    /// Null is a tombstone.
    value: Option<Data>,
    #[serde(default)]
    headers: Vec<Header>,
    /// The default is the key's partition, as Java's producer picks it, or any for a record without a key.
    partition: Option<i32>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Produced {
    partition: i32,
    offset: Exact,
}

type Name = Result<Path<String>, PathRejection>;
type Selected = Result<Query<Selection>, QueryRejection>;

pub(super) fn routes() -> Router<Arc<Observer>> {
    Router::new()
        .route("/topics/{name}/records", get(page).post(produce))
        .route("/topics/{name}/records/{partition}/{offset}", get(one))
        .route("/topics/{name}/search", get(search))
}

fn partition_of(topic: &Topic, index: i32) -> Result<PartitionId, ApiError> {
    let missing = || ApiError::missing(format!("{} has partitions 0 to {}", topic.name, topic.partitions.len() - 1));
    topic.partition(index).map(|_| PartitionId { topic: topic.id, index }).ok_or_else(missing)
}

/// Also gives the limit.
async fn begin(observer: &Observer, name: &str, selection: &Selection) -> Result<(Walks, usize), ApiError> {
    let start = match (&selection.from, &selection.cursor) {
        (Some(_), Some(_)) => Err("give from or cursor, not both".to_owned()),
        (_, Some(cursor)) => Start::from_cursor(cursor),
        (from, _) => from.as_deref().map_or(Ok(Position::End), str::parse).map(Start::At),
    };
    let (start, limit) = (start.map_err(ApiError::invalid)?, selection.limit.unwrap_or(DEFAULT_LIMIT));
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(ApiError::invalid(format!("the limit must be from 1 to {MAX_LIMIT}")));
    }
    let usual = if matches!(start, Start::At(Position::End)) { Direction::Older } else { Direction::Newer };
    let topic = topics::find(&observer.broker, name).await?;
    selection.partition.map(|index| partition_of(&topic, index)).transpose()?;
    let (cluster, direction) = ((&observer.broker, &*observer.snapshot().await), selection.direction.unwrap_or(usual));
    Ok((Walks::begin(cluster, &topic, selection.partition, start, direction).await, limit))
}

async fn page(State(observer): State<Arc<Observer>>, name: Name, selection: Selected) -> Result<Json<Page>, ApiError> {
    let selection = selection?.0;
    if selection.text.is_some() {
        return Err(ApiError::invalid("a page takes no text; use the topic's search route"));
    }
    let (walks, limit) = begin(&observer, &name?, &selection).await?;
    Ok(Json(records::read_page(walks, limit).await))
}

async fn search(
    State(observer): State<Arc<Observer>>,
    name: Name,
    selection: Selected,
) -> Result<impl IntoResponse, ApiError> {
    let selection = selection?.0;
    let text = selection.text.as_deref().filter(|text| (1..=MAX_SEARCH_TEXT_BYTES).contains(&text.len()));
    let text = text.ok_or_else(|| ApiError::invalid(format!("give a text of 1 to {MAX_SEARCH_TEXT_BYTES} bytes")))?;
    let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().map_err(ApiError::invalid)?;
    let busy = |_| ApiError::unavailable("this node is running as many searches as it may; cancel one of them");
    let permit = observer.searches.clone().try_acquire_owned().map_err(busy)?;
    let (walks, limit) = begin(&observer, &name?, &selection).await?;

    let (sender, mut events) = mpsc::channel(QUEUED_EVENTS);
    tokio::spawn(async move {
        let _permit = permit;
        // It fails only if the caller has gone.
        let _ = records::search(walks, pattern, limit, sender).await;
    });
    let line = |event| Ok::<_, Infallible>(serde_json::to_string(&event).expect("plain data always serializes") + "\n");
    let lines = futures_util::stream::poll_fn(move |context| events.poll_recv(context).map(|event| event.map(line)));
    Ok(([(CONTENT_TYPE, super::openapi::JSON_LINES)], Body::from_stream(lines)))
}

async fn one(
    State(observer): State<Arc<Observer>>,
    place: Result<Path<(String, i32, i64)>, PathRejection>,
) -> Result<Json<RecordView>, ApiError> {
    let (name, index, offset) = place?.0;
    let id = partition_of(&*topics::find(&observer.broker, &name).await?, index)?;
    let missing = || ApiError::missing(format!("{name}-{index} has no committed record at offset {offset}"));
    if observer
        .snapshot()
        .await
        .marks(id)
        .is_some_and(|marks| !marks.stale && !(marks.start..marks.end).contains(&offset))
    {
        return Err(missing());
    }
    records::read_one(&observer.broker, id, offset).await.map_err(ApiError::unavailable)?.map(Json).ok_or_else(missing)
}

async fn produce(
    State(observer): State<Arc<Observer>>,
    name: Name,
    record: Result<Json<NewRecord>, JsonRejection>,
) -> Result<(StatusCode, Json<Produced>), ApiError> {
    let (NewRecord { key, value, headers, partition }, broker) = (record?.0, &observer.broker);
    let bytes = |data: Option<Data>| data.map(Data::into_bytes).transpose().map_err(ApiError::invalid);
    let (key, value) = (bytes(key)?, bytes(value)?);
    let headers = headers.into_iter().map(|header| Ok((bytes(Some(header.key))?, bytes(header.value)?)));
    let headers = headers.collect::<Result<Vec<_>, ApiError>>()?;
    let headers = headers
        .iter()
        .map(|(key, value)| batch::Header { key: key.as_deref().unwrap_or_default(), value: value.as_deref() });

    let topic = topics::find(broker, &name?).await?;
    let strategy = if key.is_some() { Strategy::KeyHash } else { Strategy::Random };
    let pick =
        || Partitioner::new(strategy, broker.host().random()).partition(key.as_deref(), topic.partitions.len() as i32);
    let id = partition_of(&topic, partition.unwrap_or_else(pick))?;
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push_with_headers(broker.host().wall_ms(), key.as_deref(), value.as_deref(), &Vec::from_iter(headers));
    let offset = broker.produce_once(id, &builder.finish()).await?;
    Ok((StatusCode::CREATED, Json(Produced { partition: id.index, offset: Exact(offset.0) })))
}
