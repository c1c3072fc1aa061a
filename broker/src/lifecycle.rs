//! A broker's own side of its life in the cluster: register, open the logs, go live, send heartbeats, stop.
//!
//! It touches no log before its registration shows in the image, which proves that its metadata is current.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::select;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, NodeId};

use crate::Broker;
use crate::controller::Command;
use crate::host::Lane;
use crate::metadata::{Availability, BrokerEpoch, Image, Member};
use crate::peer::Rpc;
use crate::security::first_user;

const RETRY_MS: u64 = 50;
const COMPLAIN_EVERY_MS: u64 = 5000;
/// How long a stopping node waits for followers to copy what it has accepted, and for each step of the handover.
const DRAIN_MS: u64 = 500;
const HANDOVER_MS: u64 = 2000;
/// Lets the replies that send clients to the new leaders go out.
const LINGER_MS: u64 = 100;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Starting,
    Serving,
    Stopping,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    node: NodeId,
    incarnation: u64,
    index: u64,
}

impl Rpc for Heartbeat {
    type Reply = ();
    const LANE: Lane = Lane::Network;

    fn timeout_ms(&self) -> u64 {
        400
    }

    async fn serve(self, broker: Arc<Broker>) {
        let image = broker.quorum.image();
        // A second process that claims the id must not keep the registered one alive.
        if let Some(known) = image.brokers.get(&self.node).filter(|known| known.profile.incarnation == self.incarnation)
        {
            broker.liveness.lock().heard(self.node, known.epoch, self.index, image.index, broker.host.monotonic_ms());
        }
    }
}

pub(crate) fn start(broker: &Arc<Broker>) {
    broker.host.spawn(Lane::Network, send_heartbeats(broker.clone()));
    broker.host.spawn(Lane::Io, stay_live(broker.clone()));
}

async fn send_heartbeats(broker: Arc<Broker>) {
    let in_flight = Arc::new(Mutex::new(BTreeSet::new()));
    let interval_ms = broker.fixed_settings.broker_heartbeat_interval_ms as u64;
    loop {
        let image = broker.quorum.image();
        // Falling silent is how a node with a stuck disk gives up its leaderships.
        let healthy = !broker.has_failed() && !broker.replicas.disk_is_stuck();
        let listeners: BTreeSet<_> = image.voters.iter().copied().chain(broker.quorum.leader()).collect();
        for voter in listeners.into_iter().filter(|&voter| healthy && in_flight.lock().insert(voter)) {
            let heartbeat =
                Heartbeat { node: broker.node, incarnation: broker.profile.incarnation, index: image.index };
            let (call, in_flight, sender) = (broker.call(voter, heartbeat), in_flight.clone(), broker.clone());
            broker.host.spawn(Lane::Network, async move {
                if call.await.is_ok() && sender.controller() == Some(voter) {
                    sender.isolation.answered();
                }
                in_flight.lock().remove(&voter);
            });
        }
        drop(image);
        broker.host.sleep(interval_ms).await;
        if broker.phase.get() == Phase::Serving {
            broker.isolation.waited(interval_ms);
        }
    }
}

async fn stay_live(broker: Arc<Broker>) {
    let mut clean_epoch = read_clean_epoch(&broker);
    let member = Member { raft_id: broker.quorum.raft_id().await, address: broker.own_peer_address.clone() };
    let wants_vote = broker.voters.is_empty() || broker.voters.contains_key(&broker.node);
    broker.quorum.wait_for_image(|image| image.index > 0).await;
    while broker.phase.get() != Phase::Stopping {
        let image = broker.image();
        let command = match broker.epoch_in(&image) {
            Some(epoch) => {
                clean_epoch = None;
                next_request(&broker, &image, epoch)
            }
            None => {
                let (member, profile) = (member.clone(), broker.profile.clone());
                Some(Command::Register { node: broker.node, member, wants_vote, profile, clean_epoch })
            }
        };
        let Some(command) = command else {
            if broker.phase.get() == Phase::Starting {
                broker.phase.set(Phase::Serving);
            }
            select(pin!(broker.wait_for_image(|newer| newer.index > image.index)), pin!(broker.replicas.fault())).await;
            continue;
        };
        let outcome = broker.ask(command.clone(), COMPLAIN_EVERY_MS).await;
        if let (Ok(_), Command::ReportOffline { partitions, .. }) = (&outcome, &command) {
            broker.replicas.faults_reported(partitions);
        }
        match outcome {
            Err(refusal) if refusal.code() == ErrorCode::VoterNotFound => return broker.fail(refusal.message),
            Err(refusal) if refusal.code() == ErrorCode::RequestTimedOut => {
                tracing::warn!("waiting for the controller: {refusal}");
            }
            Err(_) => broker.host.sleep(RETRY_MS).await,
            Ok(_) if broker.image().index == image.index => broker.host.sleep(RETRY_MS).await,
            Ok(_) => {}
        }
    }
}

/// Lost logs are reported before the node goes live, so that it is never elected for one.
fn next_request(broker: &Broker, image: &Image, epoch: BrokerEpoch) -> Option<Command> {
    let node = broker.node;
    let partitions = broker.replicas.unreported_faults();
    if !partitions.is_empty() {
        return Some(Command::ReportOffline { node, epoch, partitions });
    }
    let lacks_users = broker.phase.get() == Phase::Starting && image.users.is_empty();
    if let Some(command) = lacks_users.then(|| first_user(&broker.fixed_settings)).flatten() {
        return Some(command);
    }
    (image.brokers[&node].availability == Availability::Fenced).then_some(Command::Unfence { node, epoch })
}

fn clean_epoch_path(broker: &Broker) -> PathBuf {
    broker.data_dir.join("quorum").join("clean-epoch")
}

/// The store's own marker is not enough: a run that crashed may lie between the registered epoch and the clean stop.
fn read_clean_epoch(broker: &Broker) -> Option<BrokerEpoch> {
    let text = String::from_utf8(broker.fs.read(&clean_epoch_path(broker)).ok()?).ok()?;
    text.trim().parse().ok().map(BrokerEpoch).filter(|_| broker.store.was_clean_shutdown())
}

impl Broker {
    /// Returns once the node has been live for the first time.
    pub async fn ready(&self) {
        self.phase.wait_for(|&phase| phase != Phase::Starting).await;
    }

    /// Whether clients can be served now.
    pub fn is_ready(&self) -> bool {
        self.phase.get() == Phase::Serving && self.image().is_live(self.node) && !self.has_failed()
    }

    /// Hands this node's leaderships to others, and closes its logs with everything on disk.
    pub async fn stop(self: &Arc<Self>) -> std::io::Result<()> {
        self.phase.set(Phase::Stopping);
        let Some(epoch) = self.epoch_in(&self.image()) else { return Ok(()) };
        if !self.has_failed() {
            self.hand_over(epoch).await;
        }
        let broker = self.clone();
        self.replicas.stop_applying().await;
        let close = move || match broker.replicas.close(&broker.store).map_err(std::io::Error::other)? {
            true => skidway_storage::write_atomically(
                &*broker.fs,
                &clean_epoch_path(&broker),
                format!("{}\n", epoch.0).as_bytes(),
            ),
            false => Ok(()),
        };
        self.host.blocking(close).await
    }

    async fn hand_over(self: &Arc<Self>, epoch: BrokerEpoch) {
        self.host.timeout(DRAIN_MS, self.replicas.drained()).await;
        if let Err(refusal) = self.ask(Command::Stop { node: self.node, epoch }, HANDOVER_MS).await {
            return tracing::warn!("stopping without handing over leadership: {refusal}");
        }
        let image = self.image();
        if self.quorum.leader() == Some(self.node) && image.voters.iter().any(|&voter| image.is_live(voter)) {
            self.quorum.resign().await;
            self.host.timeout(HANDOVER_MS, self.quorum.leader_other_than(Some(self.node))).await;
        }
        if image.live_brokers().next().is_some() {
            self.host.sleep(LINGER_MS).await;
        }
    }
}
