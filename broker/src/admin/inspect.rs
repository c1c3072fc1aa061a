//! Everything that only one node knows, in one call.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::{LeaderEpoch, NodeId, Offset, PartitionId};

use crate::Broker;
use crate::coordinator::read_loaded;
use crate::group::GroupShard;
use crate::metrics::Traffic;
use crate::peer::{PeerError, Rpc};
use crate::quorum::{DescribeQuorum, QuorumState};
use crate::transaction::{State, TransactionShard};

/// A node that is hung, and not fenced yet, may delay a listing by this much.
const TIMEOUT_MS: u64 = 2000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeReport {
    /// Differs for every run of the process, and so tells when the totals began again.
    pub incarnation: u64,
    pub monotonic_ms: u64,
    pub version: String,
    pub disk: DiskReport,
    pub traffic: Traffic,
    /// In the order of their ids.
    pub replicas: Vec<ReplicaReport>,
    pub groups: Vec<GroupReport>,
    /// Those that are not complete.
    pub transactions: Vec<TransactionReport>,
    /// Whether some groups or transactions are missing, because their coordinator is still reading its log.
    pub is_loading: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiskReport {
    pub path: String,
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    /// Below this much free space, the node refuses records.
    pub floor_bytes: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ReplicaReport {
    pub id: PartitionId,
    pub leader_epoch: LeaderEpoch,
    pub is_leader: bool,
    pub start: Offset,
    pub last_stable: Offset,
    pub high_watermark: Offset,
    pub end: Offset,
    pub size_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupReport {
    pub name: String,
    /// `classic` or `consumer`.
    pub protocol: String,
    pub state: String,
    pub assignor: Option<String>,
    pub members: Vec<MemberReport>,
    pub offsets: Vec<(PartitionId, Offset)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberReport {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    /// Partitions by topic.
    pub assignment: Vec<(String, Vec<i32>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TransactionReport {
    pub id: String,
    pub state: String,
    pub producer_id: i64,
    pub started_ms: i64,
    pub timeout_ms: i32,
    pub partitions: Vec<(String, Vec<i32>)>,
}

impl Broker {
    pub async fn inspect(self: &Arc<Self>, node: NodeId) -> Result<NodeReport, PeerError> {
        self.call(node, Inspect).await
    }

    /// The Raft group as its leader sees it. None if there is no leader, or it does not answer.
    pub async fn describe_quorum(self: &Arc<Self>) -> Option<QuorumState> {
        self.call(self.controller()?, DescribeQuorum).await.ok().flatten()
    }

    pub fn disk(&self) -> DiskReport {
        let path = std::path::absolute(&self.data_dir).unwrap_or_else(|_| self.data_dir.clone());
        DiskReport {
            total_bytes: rustix::fs::statvfs(&path).ok().map(|disk| disk.f_blocks * disk.f_frsize),
            free_bytes: self.fs.free_bytes(&self.data_dir).ok(),
            floor_bytes: self.fixed_settings.log_min_free_bytes as u64,
            path: path.to_string_lossy().into_owned(),
        }
    }

    /// This node's counters and histograms.
    pub fn metric_families(&self) -> Vec<prometheus::proto::MetricFamily> {
        self.replicas.metrics().registry.gather()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Inspect;

impl Rpc for Inspect {
    type Reply = NodeReport;

    fn timeout_ms(&self) -> u64 {
        TIMEOUT_MS
    }

    async fn serve(self, broker: Arc<Broker>) -> NodeReport {
        let image = broker.image();
        let (groups, has_all_groups) = read_loaded(&broker, |shard: &GroupShard| shard.report(&image));
        let (transactions, has_all_transactions) = read_loaded(&broker, open_transactions);
        let replicas = broker.replica_views().into_iter().map(|view| ReplicaReport {
            id: view.id,
            leader_epoch: view.leader_epoch,
            is_leader: view.is_leader,
            start: view.start,
            last_stable: view.last_stable,
            high_watermark: view.high_watermark,
            end: view.end,
            size_bytes: view.size_bytes,
        });
        NodeReport {
            incarnation: broker.profile.incarnation,
            monotonic_ms: broker.host.monotonic_ms(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            disk: broker.disk(),
            traffic: broker.replicas.metrics().traffic(),
            replicas: replicas.collect(),
            groups,
            transactions,
            is_loading: !has_all_groups || !has_all_transactions,
        }
    }
}

fn open_transactions(shard: &TransactionShard) -> Vec<TransactionReport> {
    let open = shard.transactions().filter(|(_, each)| matches!(each.state, State::Ongoing | State::Prepared(_)));
    let reports = open.map(|(id, transaction)| TransactionReport {
        id: id.to_string(),
        state: transaction.state.name().to_owned(),
        producer_id: transaction.producer.id.0,
        started_ms: transaction.started_ms,
        timeout_ms: transaction.timeout_ms,
        partitions: (transaction.partitions.iter())
            .map(|(topic, indexes)| (topic.to_string(), indexes.iter().copied().collect()))
            .collect(),
    });
    reports.collect()
}
