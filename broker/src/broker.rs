//! One broker: its parts, and the tasks that run them.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use skidway_config::{NodeSettings, SettingError};
use skidway_protocol::{NodeId, TopicId};
use skidway_storage::{FileSystem, Store, StoreError, StoreSettings};
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::api::{Decompressors, FetchSessions};
use crate::controller::{self, Liveness};
use crate::coordinator::{self, Shards};
use crate::group::GroupShard;
use crate::host::{Host, Lane};
use crate::isolation::Isolation;
use crate::latest::Latest;
use crate::lifecycle::{self, Phase};
use crate::local::{NodeHandler, TaskHandler};
use crate::metadata::{BrokerEpoch, Endpoint, Image, Profile};
use crate::peer::Transport;
use crate::producer_ids::ProducerIds;
use crate::quorum::{self, Quorum};
use crate::quota::Accounts;
use crate::replica::{self, Replicas};
use crate::security::{Denials, Passwords};
use crate::transaction::{RetriedMarkers, TransactionShard};

/// The world that a broker runs in, and where others find it there.
pub struct Environment {
    pub host: Arc<dyn Host>,
    pub transport: Arc<dyn Transport>,
    pub fs: Arc<dyn FileSystem>,
    pub endpoints: Vec<Endpoint>,
    pub peer_address: Option<String>,
    pub http_address: Option<String>,
    pub runs_jobs: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot listen for {purpose} on {address}: {cause}")]
    Listen { purpose: &'static str, address: String, cause: io::Error },
    #[error("cannot set up TLS for {port}: {cause}")]
    Tls { port: String, cause: String },
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error("cannot resolve a host in max.connections.per.ip.overrides: {0}")]
    HostLimit(String),
    #[error("cannot start threads: {0}")]
    Threads(io::Error),
}

pub struct Broker {
    pub(crate) node: NodeId,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) fs: Arc<dyn FileSystem>,
    pub(crate) data_dir: PathBuf,
    pub(crate) store: Store,
    /// As the node was started. Those that can change while it runs are in [`Broker::settings`].
    pub(crate) fixed_settings: Arc<NodeSettings>,
    pub(crate) live_settings: Latest<Arc<NodeSettings>>,
    /// The voters' peer addresses in this node's own settings.
    pub(crate) voters: BTreeMap<NodeId, String>,
    pub(crate) own_peer_address: Option<String>,
    pub(crate) profile: Profile,
    pub(crate) passwords: Passwords,
    pub(crate) serves_https: bool,
    pub(crate) phase: Latest<Phase>,
    failure: Latest<Option<String>>,
    pub(crate) quorum: Quorum,
    pub(crate) liveness: Mutex<Liveness>,
    pub(crate) isolation: Isolation,
    pub(crate) petitions: mpsc::Sender<controller::shell::Queued>,
    pub(crate) applied: Latest<Arc<Image>>,
    pub(crate) replicas: Replicas,
    pub(crate) fetch_sessions: FetchSessions,
    pub(crate) decompressors: Decompressors,
    pub(crate) accounts: Accounts,
    pub(crate) denials: Denials,
    pub(crate) producer_ids: ProducerIds,
    pub(crate) groups: Shards<GroupShard>,
    pub(crate) transactions: Shards<TransactionShard>,
    pub(crate) retried_markers: RetriedMarkers,
    pub(crate) node_handler: OnceLock<NodeHandler>,
    pub(crate) task_handler: OnceLock<TaskHandler>,
}

impl Broker {
    /// Locks the data directory and starts the broker's tasks. It serves clients once [`Broker::ready`] returns.
    pub fn launch(settings: NodeSettings, environment: Environment) -> Result<Arc<Self>, StartError> {
        Ok(Self::launch_on(Self::open_store(&settings, &environment)?, settings, environment))
    }

    pub(crate) fn open_store(settings: &NodeSettings, environment: &Environment) -> Result<Store, StoreError> {
        Store::open(environment.fs.clone(), settings.data_dir(), StoreSettings::new(settings, environment.host.uuid()))
    }

    pub(crate) fn launch_on(store: Store, settings: NodeSettings, environment: Environment) -> Arc<Self> {
        let Environment { host, transport, fs, endpoints, peer_address, http_address, runs_jobs } = environment;
        let (node, data_dir) = (NodeId(settings.node_id), settings.data_dir());
        let profile = Profile {
            incarnation: host.random(),
            directory: store.directory_id(),
            endpoints,
            rack: settings.broker_rack.clone(),
            http_address,
            runs_jobs,
        };
        // Kafka spells a cluster's id as it does a topic's.
        let cluster = store.cluster_id().map(|id| id.parse::<TopicId>().unwrap_or(TopicId(Uuid::max())));
        let (quorum, raft_inputs) = Quorum::new(cluster.map(|id| id.0));
        let (petitions, queued_petitions) = mpsc::channel(controller::shell::QUEUED_PETITIONS);
        let settings = Arc::new(settings);
        let broker = Arc::new(Self {
            node,
            transport,
            fs,
            data_dir,
            store,
            voters: settings.voters().into_iter().map(|(id, address)| (NodeId(id), address.to_string())).collect(),
            own_peer_address: peer_address,
            profile,
            passwords: Passwords::new(&settings),
            serves_https: settings.http_tls().is_ok_and(|tls| tls.is_some()),
            phase: Latest::default(),
            failure: Latest::default(),
            quorum,
            liveness: Mutex::new(Liveness::new(&settings, host.monotonic_ms())),
            isolation: Isolation::new(settings.broker_session_timeout_ms as u64),
            petitions,
            applied: Latest::default(),
            replicas: Replicas::new(host.clone(), settings.clone()),
            fetch_sessions: FetchSessions::default(),
            decompressors: Decompressors::new(&settings),
            accounts: Accounts::default(),
            denials: Denials::default(),
            producer_ids: ProducerIds::default(),
            groups: Shards::default(),
            transactions: Shards::default(),
            retried_markers: RetriedMarkers::default(),
            node_handler: OnceLock::new(),
            task_handler: OnceLock::new(),
            live_settings: Latest::new(settings.clone()),
            fixed_settings: settings,
            host: host.clone(),
        });
        host.spawn(Lane::Network, quorum::run(broker.clone(), raft_inputs));
        host.spawn(Lane::Network, controller::shell::run(broker.clone(), queued_petitions));
        host.spawn(Lane::Io, controller::recovery::run(broker.clone()));
        lifecycle::start(&broker);
        replica::start(&broker);
        coordinator::start::<GroupShard>(&broker);
        coordinator::start::<TransactionShard>(&broker);
        broker
    }

    pub fn node_id(&self) -> NodeId {
        self.node
    }

    pub fn host(&self) -> &Arc<dyn Host> {
        &self.host
    }

    /// The settings in force now.
    pub fn settings(&self) -> Arc<NodeSettings> {
        self.live_settings.get()
    }

    /// The newest metadata that this node's replicas reflect. It is empty until the node has registered.
    pub fn image(&self) -> Arc<Image> {
        self.applied.get()
    }

    /// The first image seen that satisfies `wanted`.
    pub async fn wait_for_image(&self, mut wanted: impl FnMut(&Image) -> bool) -> Arc<Image> {
        self.applied.wait_for(|image| wanted(image)).await
    }

    /// The controller, as far as this node knows.
    pub fn controller(&self) -> Option<NodeId> {
        self.quorum.leader()
    }

    /// Whether every node that should vote does so, as far as this node knows.
    pub fn is_quorum_settled(&self) -> bool {
        self.quorum.is_settled()
    }

    /// This run's broker epoch, if `image` holds its registration.
    pub(crate) fn epoch_in(&self, image: &Image) -> Option<BrokerEpoch> {
        let own = image.brokers.get(&self.node)?;
        (own.profile.incarnation == self.profile.incarnation).then_some(own.epoch)
    }

    /// Returns, with the reason, once the broker cannot go on. The process should then stop.
    pub async fn failure(&self) -> String {
        self.failure.wait_for(Option::is_some).await.unwrap_or_default()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub(crate) fn fail(&self, reason: String) {
        if !self.has_failed() {
            self.failure.set(Some(reason));
        }
    }

    pub(crate) fn remember_cluster(&self, cluster: Uuid) -> io::Result<()> {
        self.store.set_cluster_id(&TopicId(cluster).to_string()).map_err(io::Error::other)
    }
}
