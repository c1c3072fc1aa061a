//! When each broker was last heard from.
//!
//! Brokers send heartbeats to every voter, so a new controller knows at once who is gone and need not wait out a
//! session of its own. Time during which this node itself did not run is held against nobody.

use std::collections::{BTreeMap, BTreeSet};

use skidway_config::NodeSettings;
use skidway_protocol::NodeId;

use crate::metadata::{BrokerEpoch, Image};

/// A longer gap between two calls means that this process was paused or starved.
const MAX_GAP_MS: u64 = 250;
/// A broker that sends heartbeats but takes in no metadata for this many sessions is as good as gone.
const STUCK_SESSIONS: u64 = 5;

pub(crate) struct Liveness {
    session_ms: u64,
    /// The shorter session of a broker that refuses connections: two heartbeats.
    grace_ms: u64,
    last_call_ms: u64,
    /// How long this node has been running and able to hear.
    awake_ms: u64,
    brokers: BTreeMap<NodeId, Contact>,
    /// When a connection to each of these first broke, by the monotonic clock, since its last sign of life.
    broken_ms: BTreeMap<NodeId, u64>,
}

struct Contact {
    epoch: BrokerEpoch,
    heard_ms: u64,
    /// Its peer port has refused a connection since it was last heard.
    refuses: bool,
    index: u64,
    /// When its metadata was last current, or last advanced.
    progress_ms: u64,
}

impl Liveness {
    pub fn new(settings: &NodeSettings, now_ms: u64) -> Self {
        let session_ms = settings.broker_session_timeout_ms as u64;
        let grace_ms = session_ms.min(2 * settings.broker_heartbeat_interval_ms as u64);
        Self {
            session_ms,
            grace_ms,
            last_call_ms: now_ms,
            awake_ms: 0,
            brokers: BTreeMap::new(),
            broken_ms: BTreeMap::new(),
        }
    }

    /// Must be called more often than [`MAX_GAP_MS`].
    pub fn tick(&mut self, now_ms: u64) {
        self.awake_ms += now_ms.saturating_sub(self.last_call_ms).min(MAX_GAP_MS);
        self.last_call_ms = now_ms;
    }

    /// `node` has applied the Raft log up to `index`, and this node up to `own_index`.
    pub fn heard(&mut self, node: NodeId, epoch: BrokerEpoch, index: u64, own_index: u64, now_ms: u64) {
        self.tick(now_ms);
        let awake_ms = self.awake_ms;
        let contact = self.contact(node, epoch);
        if index >= own_index || index != contact.index {
            contact.progress_ms = awake_ms;
        }
        contact.heard_ms = awake_ms;
        contact.refuses = false;
        contact.index = index;
        self.answered(node);
    }

    pub fn answered(&mut self, node: NodeId) {
        self.broken_ms.remove(&node);
    }

    pub fn broke(&mut self, node: NodeId, now_ms: u64) {
        self.broken_ms.entry(node).or_insert(now_ms);
    }

    /// The nodes that may just have died. One that is still live a session later is only cut off from this node.
    pub fn doubted(&self, now_ms: u64) -> impl Iterator<Item = NodeId> {
        self.broken_ms.iter().filter(move |(_, since_ms)| now_ms < *since_ms + self.session_ms).map(|(node, _)| *node)
    }

    /// A busy process still accepts connections, so one that refuses them has ended and needs no full session.
    pub fn refused(&mut self, node: NodeId) {
        self.brokers.entry(node).and_modify(|contact| contact.refuses = true);
    }

    pub fn refuses(&self, node: NodeId) -> bool {
        self.brokers.get(&node).is_some_and(|contact| contact.refuses)
    }

    pub fn silent(&mut self, image: &Image) -> BTreeSet<NodeId> {
        let Self { awake_ms, session_ms, grace_ms, .. } = *self;
        let mut silent = BTreeSet::new();
        for (&node, registration) in &image.brokers {
            let contact = self.contact(node, registration.epoch);
            let allowed_ms = if contact.refuses { grace_ms } else { session_ms };
            if awake_ms - contact.heard_ms > allowed_ms || awake_ms - contact.progress_ms > STUCK_SESSIONS * session_ms
            {
                silent.insert(node);
            }
        }
        silent
    }

    /// A broker that has not been heard in this epoch gets one session, counted from now.
    fn contact(&mut self, node: NodeId, epoch: BrokerEpoch) -> &mut Contact {
        let new = || Contact { epoch, heard_ms: self.awake_ms, refuses: false, index: 0, progress_ms: self.awake_ms };
        let contact = self.brokers.entry(node).or_insert_with(new);
        if contact.epoch < epoch {
            *contact = new();
        }
        contact
    }
}
