//! Drives the controller on the Raft leader, and carries commands to it from any node.
//!
//! One entry is in flight at a time. Commands that arrive meanwhile share the next one.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Either, select};
use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, NodeId};
use tokio::sync::{mpsc, oneshot};

use super::{Command, Draft, Outcome, Refusal};
use crate::Broker;
use crate::host::Lane;
use crate::metadata::Image;
use crate::peer::Rpc;

const TICK_MS: u64 = 50;
pub(crate) const QUEUED_PETITIONS: usize = 1024;
const RETRY_MS: u64 = 25;

/// Commands for the controller. With none, it only asks how far the metadata reaches.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Petition(Vec<Command>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Verdict {
    /// The image at this index shows the commands' effects.
    pub index: u64,
    pub results: Vec<Result<Outcome, Refusal>>,
}

pub(crate) type Queued = (Petition, oneshot::Sender<Verdict>);

impl Rpc for Petition {
    /// None if the node is not the controller, or stopped being it before the commit.
    type Reply = Option<Verdict>;
    const LANE: Lane = Lane::Network;

    async fn serve(self, broker: Arc<Broker>) -> Self::Reply {
        let (reply, verdict) = oneshot::channel();
        broker.petitions.send((self, reply)).await.ok()?;
        verdict.await.ok()
    }
}

impl Broker {
    /// Has the controller carry out `commands`, and waits until this node's image shows their effects.
    /// After a timeout they may or may not have been carried out.
    pub(crate) async fn ask_all(
        self: &Arc<Self>,
        commands: Vec<Command>,
        timeout_ms: u64,
    ) -> Vec<Result<Outcome, Refusal>> {
        let count = commands.len();
        let deadline_ms = self.host.monotonic_ms() + timeout_ms;
        let Some(verdict) = self.host.timeout_at(deadline_ms, self.petition(commands)).await else {
            return vec![Err(no_controller()); count];
        };
        self.host.timeout_at(deadline_ms, self.wait_for_image(|image| image.index >= verdict.index)).await;
        verdict.results
    }

    pub(crate) async fn ask(self: &Arc<Self>, command: Command, timeout_ms: u64) -> Result<Outcome, Refusal> {
        self.ask_all(vec![command], timeout_ms).await.pop().unwrap_or_else(|| Err(no_controller()))
    }

    /// An image that holds every change the controller had made when this was called.
    pub async fn current_image(self: &Arc<Self>, timeout_ms: u64) -> Result<Arc<Image>, Refusal> {
        let caught_up = async {
            let index = self.petition(Vec::new()).await.index;
            self.wait_for_image(|image| image.index >= index).await
        };
        self.host.timeout(timeout_ms, caught_up).await.ok_or_else(no_controller)
    }

    /// Tries until a controller answers.
    pub(crate) async fn petition(self: &Arc<Self>, commands: Vec<Command>) -> Verdict {
        let petition = Petition(commands);
        for attempt in 0.. {
            let known = self.quorum.leader();
            // A node whose address changed hears from no leader until it has registered, so it has to go round.
            if let Some(node) = known.or_else(|| self.nth_voter(attempt)) {
                let replaced = pin!(self.quorum.leader_other_than(known));
                if let Either::Left((Ok(Some(verdict)), _)) = select(self.call(node, petition.clone()), replaced).await
                {
                    return verdict;
                }
            }
            self.host.timeout(RETRY_MS, self.quorum.leader_other_than(known)).await;
        }
        unreachable!("the loop has no end")
    }

    fn nth_voter(&self, attempt: usize) -> Option<NodeId> {
        let image = self.quorum.image();
        image.voters.iter().nth(attempt % image.voters.len().max(1)).copied()
    }
}

fn no_controller() -> Refusal {
    let message = "no controller answered in time: a majority of the voters must be running and reachable";
    Refusal::new(ErrorCode::RequestTimedOut, message)
}

pub(crate) async fn run(broker: Arc<Broker>, mut queue: mpsc::Receiver<Queued>) {
    let (host, fixed) = (&broker.host, &*broker.fixed_settings);
    let rebalance_every_ms = fixed.leader_imbalance_check_interval_seconds as u64 * 1000;
    let mut next_rebalance_ms = host.monotonic_ms() + rebalance_every_ms;
    let mut term_in_office = None;
    let mut fence_from_ms = 0;
    loop {
        let mut petitions = Vec::new();
        host.timeout(TICK_MS, queue.recv_many(&mut petitions, QUEUED_PETITIONS)).await;
        broker.liveness.lock().tick(host.monotonic_ms());
        let Some(term) = broker.quorum.office() else { continue };
        let image = broker.quorum.image();
        let mut silent = broker.liveness.lock().silent(&image);
        let new_in_office = term_in_office != Some(term);
        if new_in_office {
            // It may have been cut off until just now, with heartbeats about to arrive.
            fence_from_ms = host.monotonic_ms() + fixed.broker_heartbeat_interval_ms as u64 + TICK_MS;
        }
        if host.monotonic_ms() < fence_from_ms {
            silent.retain(|&node| !image.is_live(node) || broker.liveness.lock().refuses(node));
        }
        let must_fence = silent.iter().any(|&node| image.is_live(node));
        let must_rebalance = fixed.auto_leader_rebalance_enable && host.monotonic_ms() >= next_rebalance_ms;
        if petitions.is_empty() && !new_in_office && !must_fence && !must_rebalance {
            continue;
        }

        let mut draft = Draft::new(Image::clone(&image), fixed, silent, host.random());
        if new_in_office {
            tracing::info!(term, "this node is now the controller");
            draft.take_office(host.uuid());
        }
        if must_fence {
            draft.fence_silent_brokers();
        }
        if must_rebalance {
            draft.rebalance_leaders();
            next_rebalance_ms = host.monotonic_ms() + rebalance_every_ms;
        }
        let decide = |(Petition(commands), reply): Queued| {
            (commands.into_iter().map(|command| draft.decide(command)).collect(), reply)
        };
        let decided: Vec<(Vec<_>, _)> =
            petitions.into_iter().filter(|(_, reply)| !reply.is_closed()).map(decide).collect();

        let committed = match draft.records.is_empty() {
            true => Some(image.index),
            false => broker.quorum.propose(term, &draft.records).await,
        };
        let Some(index) = committed else { continue };
        term_in_office = Some(term);
        for (results, reply) in decided {
            let _ = reply.send(Verdict { index, results });
        }
    }
}
