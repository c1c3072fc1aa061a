//! Carries Raft messages between nodes, in order and through a bounded queue for each.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use protobuf::Message as _;
use raft::prelude::{Message, MessageType};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::Input;
use crate::Broker;
use crate::host::Lane;
use crate::metadata::RaftId;
use crate::peer::{PeerError, Rpc};

const QUEUED_MESSAGES: usize = 256;
/// A slow link is given this long for each megabyte, on top of the time that any call gets.
const MS_PER_MEGABYTE: u64 = 1000;

#[derive(Serialize, Deserialize)]
pub(crate) struct RaftMessages {
    return_address: Option<String>,
    messages: Vec<Bytes>,
}

impl Rpc for RaftMessages {
    type Reply = ();
    const LANE: Lane = Lane::Network;

    fn timeout_ms(&self) -> u64 {
        500 + self.messages.iter().map(Bytes::len).sum::<usize>() as u64 * MS_PER_MEGABYTE / 1_000_000
    }

    async fn serve(self, broker: Arc<Broker>) {
        let Some(own) = broker.quorum.raft_id.get() else { return };
        let parsed = self.messages.iter().filter_map(|bytes| Message::parse_from_carllerche_bytes(bytes).ok());
        // A message to another id was meant for this node before it lost its disk.
        let messages: Vec<_> = parsed.filter(|message| message.to == own.0 && is_sent_between_nodes(message)).collect();
        if let (Some(first), Some(address)) = (messages.first(), self.return_address) {
            broker.quorum.return_addresses.lock().insert(RaftId(first.from).node(), address);
        }
        // Raft sends again what a full queue drops.
        let _ = broker.quorum.inputs.try_send(Input::Messages(messages));
    }
}

#[cfg(feature = "fuzzing")]
pub(crate) fn rewrite_message(bytes: Bytes) -> Result<Vec<u8>, String> {
    let message = Message::parse_from_carllerche_bytes(&bytes);
    message.and_then(|message| message.write_to_bytes()).map_err(|error| error.to_string())
}

/// Only the controller proposes, so no other kind has any business arriving.
fn is_sent_between_nodes(message: &Message) -> bool {
    use MessageType::*;
    matches!(
        message.msg_type,
        MsgAppend
            | MsgAppendResponse
            | MsgRequestVote
            | MsgRequestVoteResponse
            | MsgRequestPreVote
            | MsgRequestPreVoteResponse
            | MsgSnapshot
            | MsgHeartbeat
            | MsgHeartbeatResponse
            | MsgTimeoutNow
    )
}

#[derive(Default)]
pub(super) struct Links(BTreeMap<RaftId, mpsc::Sender<Message>>);

impl Links {
    /// Whether the message found room in its queue.
    pub fn send(&mut self, broker: &Arc<Broker>, message: Message) -> bool {
        let to = RaftId(message.to);
        let queue = self.0.entry(to).or_insert_with(|| {
            let (queue, messages) = mpsc::channel(QUEUED_MESSAGES);
            broker.host.spawn(Lane::Network, deliver(broker.clone(), to, messages));
            queue
        });
        queue.try_send(message).is_ok()
    }

    pub fn close(&mut self, to: RaftId) {
        self.0.remove(&to);
    }
}

async fn deliver(broker: Arc<Broker>, to: RaftId, mut queue: mpsc::Receiver<Message>) {
    let mut batch = Vec::new();
    let mut complained = false;
    while queue.recv_many(&mut batch, QUEUED_MESSAGES).await > 0 {
        let snapshot = batch.iter().any(|message| message.msg_type == MessageType::MsgSnapshot);
        let encode = |message: Message| Bytes::from(message.write_to_bytes().expect("Raft messages always serialize"));
        let request = RaftMessages {
            return_address: broker.own_peer_address.clone(),
            messages: batch.drain(..).map(encode).collect(),
        };
        let result = broker.call(to.node(), request).await;
        if let Err(error @ PeerError::Rejected(..)) = &result
            && !std::mem::replace(&mut complained, true)
        {
            tracing::warn!(node = %to.node(), "{error}");
        }
        if snapshot || result.is_err() {
            let _ = broker.quorum.inputs.send(Input::Delivery { to, arrived: result.is_ok(), snapshot }).await;
        }
    }
}
