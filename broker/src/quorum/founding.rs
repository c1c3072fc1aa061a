//! What a node with no Raft log does: found a cluster with the other voters, or join the one that exists.
//!
//! It founds only if no voter that answers belongs to a cluster and a majority of them are as new as itself. Otherwise
//! it joins as a learner under a new Raft id, since it cannot know what it once promised under an old one.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, NodeId};

use super::journal::{self, Batch, Journal, JournalError, Snapshot, Stored};
use crate::Broker;
use crate::controller::{Command, Refusal};
use crate::host::Lane;
use crate::metadata::{self, Image, Member, RaftId};
use crate::peer::Rpc;

const RETRY_MS: u64 = 50;
/// How long a majority of new voters waits for the rest, one of which might hold an existing cluster.
const PATIENCE_MS: u64 = 2000;
const COMPLAIN_EVERY_MS: u64 = 5000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello(NodeId);

#[derive(Serialize, Deserialize)]
pub(crate) struct Greeting {
    node: NodeId,
    in_cluster: bool,
    voters: BTreeSet<NodeId>,
    /// The Raft id that the greeting node has in this one's image.
    known_as: Option<RaftId>,
}

impl Rpc for Hello {
    type Reply = Greeting;
    const LANE: Lane = Lane::Network;

    fn timeout_ms(&self) -> u64 {
        1000
    }

    async fn serve(self, broker: Arc<Broker>) -> Greeting {
        let known_as = broker.quorum.image().members.get(&self.0).map(|member| member.raft_id);
        Greeting {
            node: broker.node,
            in_cluster: broker.quorum.cluster().is_some(),
            voters: listed_voters(&broker),
            known_as,
        }
    }
}

/// Sent to any member, which passes it on to the controller.
#[derive(Serialize, Deserialize)]
pub(crate) struct JoinRequest {
    node: NodeId,
    member: Member,
    replaces: Option<RaftId>,
}

impl Rpc for JoinRequest {
    type Reply = Result<(), Refusal>;
    const LANE: Lane = Lane::Network;

    fn timeout_ms(&self) -> u64 {
        2000
    }

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let waiting = || Refusal::new(ErrorCode::NotController, "no controller is elected");
        broker.quorum.leader().ok_or_else(waiting)?;
        let Self { node, member, replaces } = self;
        let verdict = broker.host.timeout(1500, broker.petition(vec![Command::Join { node, member, replaces }]));
        verdict.await.and_then(|mut verdict| verdict.results.pop()).ok_or_else(waiting)?.map(drop)
    }
}

fn listed_voters(broker: &Broker) -> BTreeSet<NodeId> {
    match broker.voters.is_empty() {
        true => BTreeSet::from([broker.node]),
        false => broker.voters.keys().copied().collect(),
    }
}

fn other_voters(broker: &Broker) -> impl Iterator<Item = (NodeId, &String)> {
    broker.voters.iter().map(|(node, address)| (*node, address)).filter(|(node, _)| *node != broker.node)
}

pub(super) async fn open_or_create(broker: &Arc<Broker>) -> Result<(Journal, Stored), JournalError> {
    let (fs, path) = (broker.fs.clone(), journal::path_in(&broker.data_dir));
    let open = {
        let (broker, path) = (broker.clone(), path.clone());
        // Opening writes the file anew, which a node that restarts on a full disk needs room for.
        let open = move |fs| match Journal::open(fs, path.clone()) {
            Err(JournalError::Io(error)) => Err(error),
            opened => Ok(opened),
        };
        move || broker.store.with_reserve(|| open(broker.fs.clone()))?
    };
    if let Some(opened) = broker.host.blocking(open).await? {
        return Ok(opened);
    }
    let lost_its_log = broker.quorum.cluster().is_some();
    if lost_its_log && other_voters(broker).next().is_none() {
        return Err(JournalError::Missing(path));
    }
    let stored = if !lost_its_log && should_found(broker).await { as_founder(broker) } else { as_joiner(broker) };
    broker.host.blocking(move || Ok((Journal::create(fs, path, &stored)?, stored))).await
}

async fn should_found(broker: &Arc<Broker>) -> bool {
    let voters = listed_voters(broker);
    if !voters.contains(&broker.node) {
        return false;
    }
    let started_ms = broker.host.monotonic_ms();
    let mut complain_at_ms = started_ms + COMPLAIN_EVERY_MS;
    loop {
        let greet = |(node, address)| async move {
            (node, broker.call_address(String::as_str(address), Hello(broker.node)).await)
        };
        let mut absent = Vec::new();
        for (node, greeting) in join_all(other_voters(broker).map(greet)).await {
            match greeting {
                Ok(greeting) if greeting.in_cluster => return false,
                Ok(greeting) if greeting.node != node => {
                    absent.push(format!("{node} is really node {}", greeting.node))
                }
                Ok(greeting) if greeting.voters != voters => absent.push(format!("{node} lists other voters")),
                Ok(_) => {}
                Err(error) => absent.push(error.to_string()),
            }
        }
        let now_ms = broker.host.monotonic_ms();
        if absent.is_empty() || (absent.len() * 2 < voters.len() && now_ms >= started_ms + PATIENCE_MS) {
            return true;
        }
        if now_ms >= complain_at_ms {
            tracing::warn!("waiting for a majority of the voters to form a cluster: {}", absent.join("; "));
            complain_at_ms = now_ms + COMPLAIN_EVERY_MS;
        }
        broker.host.sleep(RETRY_MS).await;
    }
}

/// Every founder writes the same first snapshot. The cluster's id follows in the first controller's first entry.
fn as_founder(broker: &Broker) -> Stored {
    let voters = listed_voters(broker);
    let member = |&node: &NodeId| (node, Member { raft_id: RaftId::of_founder(node), address: None });
    let image = Image { index: 1, members: voters.iter().map(member).collect(), voters, ..Image::default() };
    let snapshot = Snapshot {
        index: 1,
        term: 1,
        voters: image.members.values().map(|member| member.raft_id.0).collect(),
        learners: Vec::new(),
        image: metadata::encode(&image).into(),
    };
    Stored {
        raft_id: RaftId::of_founder(broker.node),
        snapshot,
        tail: Batch { term: 1, commit: 1, ..Batch::default() },
    }
}

fn as_joiner(broker: &Broker) -> Stored {
    let snapshot = Snapshot { image: metadata::encode(&Image::default()).into(), ..Snapshot::default() };
    Stored { raft_id: RaftId::of_joiner(broker.node, broker.host.random()), snapshot, tail: Batch::default() }
}

/// Asks to be admitted, until the controller's first snapshot arrives.
pub(super) async fn join(broker: Arc<Broker>, raft_id: RaftId) {
    let member = Member { raft_id, address: broker.own_peer_address.clone() };
    let mut complain_at_ms = broker.host.monotonic_ms() + COMPLAIN_EVERY_MS;
    loop {
        let mut problems = Vec::new();
        for (_, address) in other_voters(&broker) {
            let ask = async {
                let replaces = broker.call_address(address, Hello(broker.node)).await?.known_as;
                broker.call_address(address, JoinRequest { node: broker.node, member: member.clone(), replaces }).await
            };
            match ask.await {
                Ok(Ok(())) => break,
                Ok(Err(refusal)) if refusal.code() == ErrorCode::VoterNotFound => return broker.fail(refusal.message),
                Ok(Err(refusal)) => problems.push(refusal.message),
                Err(error) => problems.push(error.to_string()),
            }
        }
        let admitted = broker.quorum.wait_for_image(|image| image.index > 0);
        if broker.host.timeout(4 * RETRY_MS, admitted).await.is_some() {
            return;
        }
        if broker.host.monotonic_ms() >= complain_at_ms {
            problems
                .extend(problems.is_empty().then(|| "the controller does not reach this node's peer port".to_owned()));
            tracing::warn!("waiting to join the cluster: {}", problems.join("; "));
            complain_at_ms = broker.host.monotonic_ms() + COMPLAIN_EVERY_MS;
        }
    }
}
