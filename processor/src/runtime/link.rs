//! An attempt's messages from this node to one other: in order and once each, or else the attempt ends.
//!
//! One delivery is under way at a time, and whatever is posted meanwhile goes with the next. Credit bounds how much
//! that is. A link to or from the coordinator also beats when it has nothing to say, which is how each end finds out
//! that the other has left the attempt.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use skidway_protocol::NodeId;

use super::channel::wire_bytes;
use super::crew::Crew;
use super::message::{Answer, Message, Report, Request, encode};
use crate::Failure;
use crate::host::race;
use crate::shared::Shared;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A delivery takes no further message once it has this much.
const DELIVERY_BYTES: usize = 2 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(4);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// How long a node that the cluster takes for live may be out of reach.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Link {
    outbox: Shared<Outbox>,
    /// The number of the last delivery from the other node.
    accepted: Mutex<u64>,
}

#[derive(Default)]
struct Outbox {
    messages: VecDeque<Message>,
    is_delivering: bool,
}

impl Outbox {
    fn take(&mut self) -> Option<Vec<Message>> {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        while bytes < DELIVERY_BYTES
            && let Some(message) = self.messages.pop_front()
        {
            bytes += if let Message::Packet(_, packet) = &message { wire_bytes(packet) } else { 0 };
            taken.push(message);
        }
        self.is_delivering = !taken.is_empty();
        self.is_delivering.then_some(taken)
    }
}

impl Link {
    pub fn push(&self, message: Message) {
        self.outbox.change(|outbox| outbox.messages.push_back(message));
    }

    pub async fn flushed(&self) {
        self.outbox.until(|outbox| outbox.messages.is_empty() && !outbox.is_delivering).await;
    }

    /// Calls `apply` if this is the delivery that is due.
    pub fn accept(&self, number: u64, apply: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
        let mut accepted = self.accepted.lock();
        if number > *accepted + 1 {
            return Err("it has missed a delivery".into());
        }
        if number > *accepted {
            apply()?;
            *accepted = number;
        }
        Ok(())
    }
}

/// Keeps the crew's links going until it stops.
pub(super) fn start(crew: &Arc<Crew>) -> Result<(), Failure> {
    if crew.links.is_empty() {
        return Ok(());
    }
    let (theirs, presence) = (crew.clone(), crew.presence());
    let work = async move {
        let links: Vec<_> = theirs.others().map(|node| keep(&theirs, node)).collect();
        race(theirs.stopped(), async { drop(join_all(links).await) }).await;
        drop(presence);
    };
    crew.host().spawn("job-links".into(), Box::pin(work))
}

async fn keep(crew: &Crew, node: NodeId) {
    let Some(peers) = &crew.site.peers else { return crew.stop() };
    let lost = async {
        peers.lost(node).await;
        Err(format!("node {node} is no longer live"))
    };
    let Err(cause) = race(lost, carry(crew, node)).await;
    if node == crew.deployment.coordinator {
        tracing::info!("stopping a job's tasks: {cause}");
        crew.stop();
    } else {
        crew.report(Report::Failed(Failure::Transient(cause)));
    }
}

async fn carry(crew: &Crew, node: NodeId) -> Result<Infallible, String> {
    let (host, outbox, from) = (crew.host(), &crew.links[&node].outbox, crew.site.node);
    let (attempt, beats) = (crew.deployment.attempt, [from, node].contains(&crew.deployment.coordinator));
    let mut number = 0;
    loop {
        let next = outbox.wait(Outbox::take);
        let messages = if beats { host.timeout(HEARTBEAT, next).await.unwrap_or_default() } else { next.await };
        number += 1;
        let (request, since) = (encode(&Request::Deliver { attempt, from, number, messages }), host.now());
        loop {
            let cause = match host.timeout(CALL_TIMEOUT, crew.site.call(node, request.clone())).await {
                Some(Ok(Answer::Refused(cause))) => return Err(format!("node {node} refused a message: {cause}")),
                Some(Ok(_)) => break,
                Some(Err(failure)) => failure.to_string(),
                None => "it did not answer in time".into(),
            };
            if host.now() - since > PATIENCE {
                return Err(format!("node {from} cannot reach node {node}: {cause}"));
            }
            host.sleep(RETRY_PAUSE).await;
        }
        outbox.change(|outbox| outbox.is_delivering = false);
    }
}
