//! How records flow: from topics through jobs into topics, and on to groups.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use skidway_broker::JOB_GROUP_PREFIX;
use skidway_broker::metadata::is_internal;

use crate::job::outlines;
use crate::observe::Observer;

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Lineage {
    /// Every job and group, and the topics that one of them reads or writes.
    nodes: Vec<LineageNode>,
    /// Each as the indexes of two nodes, in the direction of the records.
    edges: Vec<[usize; 2]>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct LineageNode {
    kind: LineageKind,
    name: String,
    /// A topic's records a second.
    rate: Option<f64>,
    /// A job's or a group's, in records.
    lag: Option<i64>,
    /// Whether it is a job that has failed, or a topic that does not exist.
    broken: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum LineageKind {
    Topic,
    Job,
    Group,
}

impl Lineage {
    fn add(&mut self, node: LineageNode) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}

pub(super) async fn get(State(observer): State<Arc<Observer>>) -> Json<Lineage> {
    let snapshot = observer.snapshot().await;
    let (groups, mut topics) = (snapshot.groups(), BTreeMap::<String, usize>::new());
    let mut lineage = Lineage { warnings: snapshot.warnings(), ..Lineage::default() };
    let mut topic = |lineage: &mut Lineage, name: &str| {
        *topics.entry(name.to_owned()).or_insert_with(|| {
            let rate = snapshot.image.topic(name).map(|topic| observer.history.lock().rate(topic.id));
            lineage.add(LineageNode {
                kind: LineageKind::Topic,
                name: name.into(),
                rate,
                lag: None,
                broken: rate.is_none(),
            })
        })
    };
    for job in outlines(&snapshot.image) {
        let mirror = groups.get(format!("{JOB_GROUP_PREFIX}{}", job.name).as_str()).copied();
        let lag = mirror.map(|mirror| snapshot.lag_of(mirror));
        let node = lineage.add(LineageNode {
            kind: LineageKind::Job,
            name: job.name,
            rate: None,
            lag,
            broken: job.has_failed,
        });
        // The mirror group also knows the topics that a pattern matched.
        let mut sources = mirror.map(|mirror| snapshot.topics_of(mirror)).unwrap_or_default();
        sources.extend(job.sources.iter().map(String::as_str).filter(|name| snapshot.image.topic(name).is_some()));
        for source in sources {
            let source = topic(&mut lineage, source);
            lineage.edges.push([source, node]);
        }
        for sink in &job.sinks {
            let sink = topic(&mut lineage, sink);
            lineage.edges.push([node, sink]);
        }
    }
    for (name, group) in groups.iter().filter(|(name, _)| !name.starts_with(JOB_GROUP_PREFIX)) {
        let lag = Some(snapshot.lag_of(*group));
        let node =
            lineage.add(LineageNode { kind: LineageKind::Group, name: (*name).into(), rate: None, lag, broken: false });
        for source in snapshot.topics_of(*group).into_iter().filter(|name| !is_internal(name)) {
            let source = topic(&mut lineage, source);
            lineage.edges.push([source, node]);
        }
    }
    Json(lineage)
}
