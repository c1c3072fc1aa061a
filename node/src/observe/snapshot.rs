//! Every node's report at one moment, joined with the metadata.
//!
//! A node that does not answer is represented by its last report, and whatever comes only from that is marked stale.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use skidway_broker::metadata::{Image, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, Topic};
use skidway_broker::{Broker, GroupReport, NodeReport, QuorumState, TransactionReport};
use skidway_protocol::{NodeId, PartitionId};

/// A node that counts as down is asked too, since the metadata may be out of date, but is not waited for.
const FENCED_PATIENCE: Duration = Duration::from_millis(200);

pub(crate) struct Snapshot {
    pub at_ms: i64,
    pub image: Arc<Image>,
    pub quorum: Option<QuorumState>,
    pub nodes: BTreeMap<NodeId, Heard>,
    marks: HashMap<PartitionId, Marks>,
}

pub(crate) struct Heard {
    /// With the time at which it came.
    pub report: Option<(Arc<NodeReport>, i64)>,
    /// Why there is no new report.
    pub problem: Option<String>,
}

/// Where a partition stands, by its leader if that answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Marks {
    pub node: NodeId,
    pub start: i64,
    pub last_stable: i64,
    /// The high watermark.
    pub end: i64,
    pub size_bytes: u64,
    pub stale: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    pub report: &'a GroupReport,
    pub coordinator: NodeId,
    pub stale: bool,
}

impl Heard {
    pub fn fresh(&self) -> Option<&NodeReport> {
        self.report.as_ref().filter(|_| self.problem.is_none()).map(|(report, _)| &**report)
    }
}

impl Snapshot {
    pub(super) async fn take(broker: &Arc<Broker>, last: Option<&Self>) -> Self {
        let (image, at_ms) = (broker.image(), broker.host().wall_ms());
        let ask = async |node: NodeId| {
            let answer = match image.is_live(node) {
                true => broker.inspect(node).await.map_err(|error| error.to_string()),
                false => {
                    let answer = tokio::time::timeout(FENCED_PATIENCE, broker.inspect(node)).await;
                    answer.ok().and_then(Result::ok).ok_or_else(|| "it is not running".to_owned())
                }
            };
            let remembered = || last?.nodes.get(&node)?.report.clone();
            let heard = match answer {
                Ok(report) => Heard { report: Some((Arc::new(report), at_ms)), problem: None },
                Err(problem) => Heard { report: remembered(), problem: Some(problem) },
            };
            (node, heard)
        };
        let (nodes, quorum) = join(join_all(image.brokers.keys().copied().map(ask)), broker.describe_quorum()).await;
        let nodes = BTreeMap::from_iter(nodes);
        Self { at_ms, marks: marks_of(&image, &nodes), image, quorum, nodes }
    }

    pub fn marks(&self, id: PartitionId) -> Option<Marks> {
        self.marks.get(&id).copied()
    }

    pub fn marks_of_topic<'a>(&'a self, topic: &'a Topic) -> impl Iterator<Item = Option<Marks>> + 'a {
        topic.states().map(|(id, _)| self.marks(id))
    }

    pub fn groups(&self) -> BTreeMap<&str, Group<'_>> {
        let groups = self.coordinators(OFFSETS_TOPIC).flat_map(|(coordinator, node, stale)| {
            node.groups.iter().map(move |report| (report.name.as_str(), Group { report, coordinator, stale }))
        });
        groups.collect()
    }

    /// Each with its coordinator, and whether it is stale.
    pub fn transactions(&self) -> BTreeMap<&str, (&TransactionReport, NodeId, bool)> {
        let open = self.coordinators(TRANSACTIONS_TOPIC).flat_map(|(coordinator, node, stale)| {
            node.transactions.iter().map(move |report| (report.id.as_str(), (report, coordinator, stale)))
        });
        open.collect()
    }

    /// Why something in this snapshot may be out of date or missing.
    pub fn warnings(&self) -> Vec<String> {
        let of_node = |(node, heard): (&NodeId, &Heard)| match &heard.problem {
            Some(problem) => Some(format!("broker {node} does not answer: {problem}")),
            None => heard.fresh()?.is_loading.then(|| format!("broker {node} is still loading groups or transactions")),
        };
        let alone = self.quorum.is_none().then(|| "there is no controller, so the metadata may be old".to_owned());
        alone.into_iter().chain(self.nodes.iter().filter_map(of_node)).collect()
    }

    /// The reports that speak for the coordinators of `topic`, the fresh ones last so that they win. Old ones count only
    /// while some coordinator is missing, or a group that was deleted since would seem to live on.
    fn coordinators(&self, topic: &str) -> impl Iterator<Item = (NodeId, &NodeReport, bool)> {
        let serves = |node| self.nodes.get(&node).and_then(Heard::fresh).is_some_and(|report| !report.is_loading);
        let mut states = self.image.topic(topic).into_iter().flat_map(|topic| &topic.partitions);
        let is_whole = states.all(|state| state.leader.is_some_and(serves));
        let reports = move |stale: bool| {
            let nodes = self.nodes.iter().filter(move |(_, heard)| heard.problem.is_some() == stale);
            nodes.filter_map(move |(node, heard)| Some((*node, &*heard.report.as_ref()?.0, stale)))
        };
        reports(true).filter(move |_| !is_whole).chain(reports(false))
    }
}

fn marks_of(image: &Image, nodes: &BTreeMap<NodeId, Heard>) -> HashMap<PartitionId, Marks> {
    let mut all = HashMap::<PartitionId, Marks>::new();
    // Leaders first. Others are looked at only if a partition is then still missing, which is rare.
    for leaders in [true, false] {
        if !leaders && all.len() == image.topics.values().map(|topic| topic.partitions.len()).sum::<usize>() {
            break;
        }
        for (&node, heard) in nodes {
            let replicas = heard.report.iter().flat_map(|(report, _)| &report.replicas);
            for replica in replicas.filter(|replica| (replica.is_leader && heard.problem.is_none()) == leaders) {
                let Some(state) = image.partition(replica.id) else { continue };
                let marks = Marks {
                    node,
                    start: replica.start.0,
                    last_stable: replica.last_stable.0,
                    end: replica.high_watermark.0,
                    size_bytes: replica.size_bytes,
                    stale: !leaders || replica.leader_epoch < state.leader_epoch,
                };
                let known = all.entry(replica.id).or_insert(marks);
                *known = std::cmp::max_by_key(*known, marks, |marks| (!marks.stale, marks.end));
            }
        }
    }
    all
}
