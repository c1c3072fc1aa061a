//! What must hold after every step.
//!
//! - A log's start, last stable offset, high watermark and end are in that order.
//! - An offset below any replica's high watermark has one value, on every replica and for ever.
//! - Every member of the ISR and the ELR holds all that was ever committed.
//! - A leader epoch has one leader, and no producer's batch is committed twice.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_broker::metadata::Image;
use skidway_broker::{Broker, ReplicaView};
use skidway_protocol::batch::{BatchHeader, batches};
use skidway_protocol::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerEpoch, ProducerId};

pub(crate) struct Invariants {
    keeps_committed_records: bool,
    /// The newest that any node has applied.
    pub image: Arc<Image>,
    partitions: BTreeMap<PartitionId, History>,
    nodes: BTreeMap<NodeId, Vec<ReplicaView>>,
}

#[derive(Default)]
struct History {
    committed_end: Offset,
    /// By last offset, which compaction leaves alone.
    batches: BTreeMap<Offset, BatchHeader>,
    sequences: BTreeSet<(ProducerId, ProducerEpoch, i32)>,
    leaders: BTreeMap<LeaderEpoch, NodeId>,
}

impl Invariants {
    pub fn new(keeps_committed_records: bool) -> Self {
        Self { keeps_committed_records, image: Arc::default(), partitions: BTreeMap::new(), nodes: BTreeMap::new() }
    }

    /// The node's process is gone. Its next one is checked from the start of each log.
    pub fn forget(&mut self, node: NodeId) {
        self.nodes.remove(&node);
    }

    /// The committed batch that holds `offset`, if one has been seen.
    pub fn committed_at(&self, id: PartitionId, offset: Offset) -> Option<BatchHeader> {
        let (_, header) = self.partitions.get(&id)?.batches.range(offset..).next()?;
        Some(*header).filter(|header| header.base_offset <= offset)
    }

    pub fn check(&mut self, broker: &Broker) -> Result<(), String> {
        let (node, views, image) = (broker.node_id(), broker.replica_views(), broker.image());
        if image.index <= self.image.index && self.nodes.get(&node) == Some(&views) {
            return Ok(());
        }
        if image.index > self.image.index {
            self.image = image;
        }
        let before = self.nodes.remove(&node).unwrap_or_default();
        for view in &views {
            let old = before.iter().find(|old| old.id == view.id && old.high_watermark <= view.high_watermark);
            self.check_replica(broker, view, old)
                .map_err(|violation| format!("node {node}, {}-{}: {violation}", view.topic, view.id.index))?;
        }
        self.nodes.insert(node, views);
        self.check_electable()
    }

    fn check_replica(&mut self, broker: &Broker, view: &ReplicaView, old: Option<&ReplicaView>) -> Result<(), String> {
        if ![view.start, view.last_stable, view.high_watermark, view.end].is_sorted() || view.flushed > view.end {
            return Err(format!("its offsets are out of order: {view:?}"));
        }
        let history = self.partitions.entry(view.id).or_default();
        if view.is_leader && *history.leaders.entry(view.leader_epoch).or_insert(broker.node_id()) != broker.node_id() {
            return Err(format!("epoch {} has two leaders", view.leader_epoch));
        }
        if !self.keeps_committed_records {
            return Ok(());
        }
        let mut from = old.map_or(view.start, |old| old.high_watermark.max(view.start));
        while from < view.high_watermark {
            // A disk that is failing has nothing to show, and the broker is about to find that out too.
            let Ok(bytes) = broker.read_replica(view.id, from, 1 << 16) else { break };
            from = if bytes.is_empty() { view.high_watermark } else { from };
            for batch in batches(&bytes) {
                let header = batch.map_err(|error| error.to_string())?.header;
                from = header.next_offset();
                if from <= view.high_watermark {
                    history.observe(header)?;
                }
            }
        }
        history.committed_end = history.committed_end.max(view.high_watermark);
        Ok(())
    }

    /// A node has replicas only once its own registration is in the image, so a restart is never held against it.
    fn check_electable(&self) -> Result<(), String> {
        for (&node, view) in self.nodes.iter().flat_map(|(node, views)| views.iter().map(move |view| (node, view))) {
            let committed_end = self.partitions[&view.id].committed_end;
            if view.end < committed_end && self.image.partition(view.id).is_some_and(|state| state.is_electable(node)) {
                let (topic, index) = (&view.topic, view.id.index);
                return Err(format!(
                    "node {node} may lead {topic}-{index}, but ends at {} while {committed_end} was committed",
                    view.end
                ));
            }
        }
        Ok(())
    }
}

impl History {
    fn observe(&mut self, header: BatchHeader) -> Result<(), String> {
        let identity = |header: &BatchHeader| (header.base_offset, header.leader_epoch);
        let is_rewritten = |header: &BatchHeader| {
            header.record_count != header.last_offset_delta + 1 || header.delete_horizon_ms().is_some()
        };
        match self.batches.range(header.base_offset..).next() {
            Some((_, known))
                if identity(known) == identity(&header)
                    && (known.crc == header.crc || is_rewritten(&header) || is_rewritten(known)) =>
            {
                Ok(())
            }
            Some((_, known)) => Err(format!("a committed offset has two values: {known:?} and {header:?}")),
            None => {
                let sequence = (header.producer_id, header.producer_epoch, header.base_sequence);
                if header.has_producer_id() && header.base_sequence >= 0 && !self.sequences.insert(sequence) {
                    return Err(format!("a producer's batch was committed twice: {header:?}"));
                }
                self.batches.insert(header.last_offset(), header);
                Ok(())
            }
        }
    }
}
