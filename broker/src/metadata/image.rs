//! An immutable view of the cluster at one Raft index.
//!
//! Images share whatever did not change between them, so comparing pointers finds what did.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skidway_protocol::security::scram::Credential;
use skidway_protocol::{NodeId, PartitionId, TopicId};
use uuid::Uuid;

use super::{Acls, BrokerEpoch, PartitionState, Quotas, RaftId};

/// Settings that override their defaults, by name.
pub type Configs = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// The last Raft entry that this image includes.
    pub index: u64,
    pub cluster: Option<Uuid>,
    /// Every node that follows the Raft log.
    pub members: BTreeMap<NodeId, Member>,
    /// The members that should vote. Raft's own configuration catches up with this one step at a time.
    pub voters: BTreeSet<NodeId>,
    /// Raft ids that were replaced or removed, and may never return.
    pub retired: BTreeSet<RaftId>,
    pub brokers: BTreeMap<NodeId, Arc<Registration>>,
    pub topics: BTreeMap<TopicId, Arc<Topic>>,
    pub topic_ids: BTreeMap<Arc<str>, TopicId>,
    /// The latest few thousand, so that a node that was away knows which of its logs it may delete.
    pub deleted_topics: Arc<VecDeque<TopicId>>,
    /// Settings changed while running: for one node, or under `None` for all.
    pub node_configs: Arc<BTreeMap<Option<NodeId>, Configs>>,
    pub jobs: BTreeMap<Arc<str>, Arc<Job>>,
    pub next_producer_id: i64,
    /// The highest broker epoch, job version or job generation issued so far. They share one counter.
    pub last_serial: u64,
    /// Each SCRAM user's credentials, at most one for each hash.
    pub users: Arc<BTreeMap<String, Vec<Credential>>>,
    pub acls: Arc<Acls>,
    pub quotas: Arc<Quotas>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub raft_id: RaftId,
    /// Its peer port. A lone node may have none.
    pub address: Option<String>,
}

/// What a broker says about itself when it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// Differs for every run of the process.
    pub incarnation: u64,
    pub directory: Uuid,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    pub http_address: Option<String>,
    pub runs_jobs: bool,
}

/// Where clients of one listener reach a broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn address(&self) -> String {
        skidway_config::Address::new(&self.host, self.port).to_string()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Availability {
    /// Starting, or silent for too long. It leads nothing and is in no ISR.
    Fenced,
    Live,
    /// Fenced at its own request, for the rest of this epoch.
    Stopping,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub epoch: BrokerEpoch,
    pub availability: Availability,
    pub profile: Profile,
}

impl Registration {
    pub fn is_live(&self) -> bool {
        self.availability == Availability::Live
    }

    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.profile.endpoints.iter().find(|endpoint| endpoint.listener == listener)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    pub configs: Arc<Configs>,
    pub partitions: Vec<Arc<PartitionState>>,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Arc<PartitionState>> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn states(&self) -> impl Iterator<Item = (PartitionId, &Arc<PartitionState>)> {
        self.partitions.iter().zip(0..).map(|(state, index)| (PartitionId { topic: self.id, index }, state))
    }
}

/// A job as the broker sees it: opaque bytes, and where they run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: Arc<str>,
    /// Changes with every write, and is what compare-and-set compares. Never repeats, even across jobs.
    pub version: u64,
    pub payload: Bytes,
    /// Whether the controller should keep the job placed on a live node.
    pub runnable: bool,
    pub node: Option<NodeId>,
    /// Rises whenever `node` changes, to none too. Never repeats.
    pub generation: u64,
}

impl Image {
    /// The cluster's id as Kafka spells it.
    pub fn cluster_id(&self) -> String {
        TopicId(self.cluster.unwrap_or_default()).to_string()
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.topic_ids.get(name)?)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Arc<PartitionState>> {
        self.topics.get(&id.topic)?.partition(id.index)
    }

    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &Arc<PartitionState>)> {
        self.topics.values().flat_map(|topic| topic.states())
    }

    pub fn is_live(&self, node: NodeId) -> bool {
        self.brokers.get(&node).is_some_and(|broker| broker.is_live())
    }

    /// Whether this very run of the broker is live.
    pub fn is_live_at(&self, node: NodeId, epoch: BrokerEpoch) -> bool {
        self.brokers.get(&node).is_some_and(|broker| broker.is_live() && broker.epoch == epoch)
    }

    pub fn live_brokers(&self) -> impl Iterator<Item = (NodeId, &Arc<Registration>)> {
        self.brokers.iter().filter(|(_, broker)| broker.is_live()).map(|(node, broker)| (*node, broker))
    }

    pub fn offline_replicas(&self, state: &PartitionState) -> impl Iterator<Item = NodeId> {
        state.replicas.iter().copied().filter(|&node| !self.is_live(node))
    }

    pub fn rack(&self, node: NodeId) -> Option<&str> {
        self.brokers.get(&node)?.profile.rack.as_deref()
    }

    /// The settings changed while running that apply to `node`, weakest first. `None` gives the cluster-wide ones.
    pub fn dynamic_configs(&self, node: Option<NodeId>) -> impl Iterator<Item = (&String, &String)> {
        let own = node.and_then(|node| self.node_configs.get(&Some(node)));
        self.node_configs.get(&None).into_iter().chain(own).flatten()
    }
}
