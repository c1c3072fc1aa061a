//! One edge from one task to one other, under credit-based flow control.
//!
//! A sender may have a window of bytes that the receiver has not taken. Beyond it the sender takes no more input,
//! which is the backpressure. So a node can always accept what arrives, and a full channel never holds up the others
//! on its link. A channel between nodes exists on both: the sender's counts the bytes, and the receiver's has the queue.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::crew::Crew;
use super::layout::TaskId;
use super::message::{Message, Packet};
use super::packing::{pack, unpack};
use super::torn_down;
use crate::Failure;
use crate::rows::Rows;

/// What a task may be ahead on one edge, shared among the receivers within these bounds.
const EDGE_BYTES: usize = 4 << 20;
const MIN_WINDOW_BYTES: usize = 32 << 10;
const MAX_WINDOW_BYTES: usize = 1 << 20;
const MIN_PACKET_BYTES: usize = 256;
/// Within a node a row counts for at least this. Each that is ahead of a barrier may bring a key's state into the epoch.
const MIN_ROW_BYTES: usize = 128;
/// Within a node this many batches always fit, since their size counts buffers that they may only share.
const MIN_LOCAL_BATCHES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ChannelId {
    pub from: TaskId,
    pub to: TaskId,
    /// The position of the edge among the receiving operator's inputs.
    pub input: usize,
}

pub(super) struct Channel {
    id: ChannelId,
    window_bytes: usize,
    unacknowledged_bytes: AtomicUsize,
    queue: Mutex<VecDeque<Queued>>,
}

enum Queued {
    /// With the bytes that it counts for.
    Local(Packet<Rows>, usize),
    /// The receiving task unpacks it, so that no thread of the broker does a job's work.
    Remote(Packet<Bytes>),
}

impl Channel {
    pub fn new(id: ChannelId, receivers: usize) -> Self {
        let window_bytes = (EDGE_BYTES / receivers).clamp(MIN_WINDOW_BYTES, MAX_WINDOW_BYTES);
        Self { id, window_bytes, unacknowledged_bytes: AtomicUsize::new(0), queue: Mutex::default() }
    }

    pub fn is_full(&self) -> bool {
        self.unacknowledged_bytes.load(Ordering::SeqCst) >= self.window_bytes
    }

    pub fn handle_packet(&self, packet: Packet<Bytes>, crew: &Crew) {
        self.push(Queued::Remote(packet), crew);
    }

    pub fn handle_credit(&self, bytes: usize, crew: &Crew) {
        let less = |before: usize| Some(before.saturating_sub(bytes));
        let (Ok(before) | Err(before)) =
            self.unacknowledged_bytes.fetch_update(Ordering::SeqCst, Ordering::SeqCst, less);
        if before >= self.window_bytes {
            crew.bell(self.id.from).wake();
        }
    }

    fn push(&self, queued: Queued, crew: &Crew) {
        self.queue.lock().push_back(queued);
        crew.bell(self.id.to).wake();
    }
}

pub(super) fn wire_bytes(packet: &Packet<Bytes>) -> usize {
    if let Packet::Rows(bytes) = packet { bytes.len().max(MIN_PACKET_BYTES) } else { MIN_PACKET_BYTES }
}

pub(super) struct Sender {
    pub crew: Arc<Crew>,
    pub channel: Arc<Channel>,
}

impl Sender {
    /// One step of a task may overdraw the window, as it cannot be set aside halfway. At twice the window it stalls.
    pub fn send(&self, packet: Packet<Rows>) -> Result<(), Failure> {
        let (crew, channel) = (&*self.crew, &*self.channel);
        if channel.unacknowledged_bytes.load(Ordering::SeqCst) >= 2 * channel.window_bytes {
            crew.host().stall(Box::pin(poll_fn(|context| {
                crew.bell(channel.id.from).register(context.waker());
                if channel.is_full() && !crew.is_stopped() { Poll::Pending } else { Poll::Ready(()) }
            })));
        }
        if crew.is_stopped() {
            return Err(torn_down());
        }
        if let Some(node) = crew.other_node(channel.id.to) {
            let packet = packet.try_map(|rows| pack(&rows))?;
            channel.unacknowledged_bytes.fetch_add(wire_bytes(&packet), Ordering::SeqCst);
            crew.post(node, Message::Packet(channel.id, packet));
        } else {
            let held = if let Packet::Rows(rows) = &packet {
                rows.batch.get_array_memory_size().max(rows.len() * MIN_ROW_BYTES)
            } else {
                0
            };
            let bytes = held.clamp(MIN_PACKET_BYTES, channel.window_bytes / MIN_LOCAL_BATCHES);
            channel.unacknowledged_bytes.fetch_add(bytes, Ordering::SeqCst);
            channel.push(Queued::Local(packet, bytes), crew);
        }
        Ok(())
    }
}

pub(super) struct Receiver {
    crew: Arc<Crew>,
    channel: Arc<Channel>,
    /// Taken from another node and not yet credited to it. Below half the window, so the sender is not waiting for it.
    owed_bytes: usize,
}

impl Receiver {
    pub fn new(crew: Arc<Crew>, channel: Arc<Channel>) -> Self {
        Self { crew, channel, owed_bytes: 0 }
    }

    pub fn take(&mut self) -> Result<Option<Packet<Rows>>, Failure> {
        let (crew, channel) = (&*self.crew, &*self.channel);
        let next = channel.queue.lock().pop_front();
        match next {
            None => Ok(None),
            Some(Queued::Local(packet, bytes)) => {
                channel.handle_credit(bytes, crew);
                Ok(Some(packet))
            }
            Some(Queued::Remote(packet)) => {
                self.owed_bytes += wire_bytes(&packet);
                if let Some(node) = crew.other_node(channel.id.from)
                    && self.owed_bytes >= channel.window_bytes / 2
                {
                    crew.post(node, Message::Credit(channel.id, std::mem::take(&mut self.owed_bytes)));
                }
                packet.try_map(|bytes| unpack(&bytes)).map(Some)
            }
        }
    }
}
