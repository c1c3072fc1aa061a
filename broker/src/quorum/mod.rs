//! The Raft group that replicates the cluster's metadata. No other module sees the `raft` crate.
//!
//! Every node is a member: voters vote, and all other brokers are learners. A lone node is a group of one.

mod driver;
mod founding;
mod journal;
mod links;
mod membership;
mod memory;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skidway_protocol::NodeId;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

pub(crate) use founding::{Hello, JoinRequest};
pub(crate) use links::RaftMessages;
#[cfg(feature = "fuzzing")]
pub(crate) use links::rewrite_message;

use crate::Broker;
use crate::host::Lane;
use crate::latest::Latest;
use crate::metadata::{self, Image, RaftId, Record};
use crate::peer::Rpc;

const QUEUED_INPUTS: usize = 1024;

/// The rest of the broker's handle on Raft.
pub(crate) struct Quorum {
    image: Latest<Arc<Image>>,
    status: Latest<Status>,
    raft_id: Latest<Option<RaftId>>,
    cluster: OnceLock<Uuid>,
    inputs: mpsc::Sender<Input>,
    /// Where senders of Raft messages said they can be reached. A new node knows its leader by nothing else.
    return_addresses: Mutex<BTreeMap<NodeId, String>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Status {
    leader: Option<NodeId>,
    /// The term, if this node leads and has applied everything from earlier terms.
    office: Option<u64>,
    /// Whether Raft's configuration matches the members and voters in the image.
    is_settled: bool,
}

pub(crate) struct Inputs(mpsc::Receiver<Input>);

enum Input {
    Messages(Vec<raft::prelude::Message>),
    Delivery { to: RaftId, arrived: bool, snapshot: bool },
    Propose { term: u64, data: Vec<u8>, committed: oneshot::Sender<u64> },
    Describe(oneshot::Sender<QuorumState>),
    Refused(NodeId),
    Resign,
}

#[derive(Serialize, Deserialize)]
pub struct QuorumState {
    pub leader: NodeId,
    pub term: u64,
    pub committed: u64,
    pub members: Vec<MemberState>,
}

#[derive(Serialize, Deserialize)]
pub struct MemberState {
    pub node: NodeId,
    pub voter: bool,
    pub matched: u64,
    pub heard_at_ms: Option<i64>,
    pub caught_up_at_ms: Option<i64>,
}

impl Quorum {
    /// `cluster` is the one that the data directory belongs to, if any yet.
    pub fn new(cluster: Option<Uuid>) -> (Self, Inputs) {
        let (inputs, receiver) = mpsc::channel(QUEUED_INPUTS);
        let quorum = Self {
            image: Latest::default(),
            status: Latest::default(),
            raft_id: Latest::default(),
            cluster: cluster.map_or_else(OnceLock::new, OnceLock::from),
            inputs,
            return_addresses: Mutex::default(),
        };
        (quorum, Inputs(receiver))
    }

    /// The newest committed metadata. The local replicas may not have caught up with it yet.
    pub fn image(&self) -> Arc<Image> {
        self.image.get()
    }

    pub async fn wait_for_image(&self, mut wanted: impl FnMut(&Image) -> bool) -> Arc<Image> {
        self.image.wait_for(|image| wanted(image)).await
    }

    pub fn cluster(&self) -> Option<Uuid> {
        self.cluster.get().copied()
    }

    pub async fn raft_id(&self) -> RaftId {
        self.raft_id.wait_for(Option::is_some).await.expect("waited for")
    }

    pub fn leader(&self) -> Option<NodeId> {
        self.status.get().leader
    }

    pub async fn leader_other_than(&self, known: Option<NodeId>) {
        self.status.wait_for(|status| status.leader.is_some() && status.leader != known).await;
    }

    pub fn office(&self) -> Option<u64> {
        self.status.get().office
    }

    pub fn is_settled(&self) -> bool {
        self.status.get().is_settled
    }

    pub fn return_address(&self, node: NodeId) -> Option<String> {
        self.return_addresses.lock().get(&node).cloned()
    }

    /// Commits `records` as one entry, provided that this node still leads in `term`, and gives its index.
    /// After `None` they may yet be committed, by a later leader.
    pub async fn propose(&self, term: u64, records: &[Record]) -> Option<u64> {
        let (committed, index) = oneshot::channel();
        self.inputs.send(Input::Propose { term, data: metadata::encode(&records), committed }).await.ok()?;
        index.await.ok()
    }

    /// Nothing listens on the node's peer port, which hastens an election if it was the leader.
    pub fn note_refusal(&self, node: NodeId) {
        let _ = self.inputs.try_send(Input::Refused(node));
    }

    /// Starts to hand Raft leadership to another voter.
    pub async fn resign(&self) {
        let _ = self.inputs.send(Input::Resign).await;
    }
}

/// Asks the Raft leader how far each member has got.
#[derive(Serialize, Deserialize)]
pub(crate) struct DescribeQuorum;

impl Rpc for DescribeQuorum {
    type Reply = Option<QuorumState>;
    const LANE: Lane = Lane::Network;

    fn timeout_ms(&self) -> u64 {
        2000
    }

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let (reply, state) = oneshot::channel();
        broker.quorum.inputs.send(Input::Describe(reply)).await.ok()?;
        state.await.ok()
    }
}

/// Opens or creates this node's Raft log, then takes part in the group until the disk fails.
pub(crate) async fn run(broker: Arc<Broker>, Inputs(inputs): Inputs) {
    let outcome = async {
        let (journal, stored) = founding::open_or_create(&broker).await?;
        broker.quorum.raft_id.set(Some(stored.raft_id));
        if stored.snapshot.index == 0 {
            broker.host.spawn(Lane::Network, founding::join(broker.clone(), stored.raft_id));
        }
        driver::Driver::new(broker.clone(), journal, stored)?.run(inputs).await
    };
    if let Err(error) = outcome.await {
        broker.fail(error.to_string());
    }
}
