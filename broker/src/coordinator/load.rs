//! Rebuilding a machine from its partition.
//!
//! The log is read to its end, since a new leader's high watermark may lag behind what the last one had committed. The
//! machine serves only once all of that is committed again.

use std::sync::Arc;

use skidway_protocol::batch::{self, Batch, BatchError};
use skidway_protocol::{ErrorCode, Offset};

use super::machine::{Now, Position, Record};
use super::shard::{Active, Shard, now};
use super::wire::Malformed;
use super::{Backoff, Role};
use crate::Broker;
use crate::replica::{Partition, Stage};

const READ_BYTES: usize = 1 << 20;
/// Reading again will not mend a record, but the replica may be refilled from another.
const UNREADABLE_RETRY_MS: u64 = 30_000;

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error(transparent)]
    Unavailable(#[from] ErrorCode),
    #[error("the batch at offset {0} is corrupt: {1}")]
    Batch(Offset, BatchError),
    #[error("the record at offset {0} cannot be read: {1}")]
    Record(Offset, Malformed),
}

/// Keeps trying for as long as it is polled. A record that cannot be read is never passed over: the shard stays
/// unavailable rather than forget an offset or a transaction.
pub(super) async fn load<M: Role>(broker: &Arc<Broker>, shard: &Arc<Shard<M>>) -> Active<M> {
    let mut backoff = Backoff::default();
    let active = loop {
        let (owner, own) = (broker.clone(), shard.clone());
        match broker.host.blocking(move || read(&owner, &own)).await {
            Ok(active) => break active,
            Err(LoadError::Unavailable(_)) => backoff.wait(broker, broker.image().index).await,
            Err(error) => {
                tracing::error!(topic = M::TOPIC, partition = shard.id.index, "the coordinator cannot load: {error}");
                broker.host.sleep(UNREADABLE_RETRY_MS).await;
            }
        }
    };
    while active.partition.wait(shard.epoch, active.end, Stage::Committed).await.is_err() {
        backoff.wait(broker, broker.image().index).await;
    }
    active
}

fn read<M: Role>(broker: &Broker, shard: &Shard<M>) -> Result<Active<M>, LoadError> {
    let partition: Arc<Partition> = broker.replicas.get(shard.id).ok_or(ErrorCode::NotLeaderOrFollower)?;
    let leading = partition.leading()?;
    let mut machine = M::create(&broker.settings(), &broker.image());
    let mut next = leading.start;
    while next < leading.end {
        if leading.epoch != shard.epoch || shard.is_closed() {
            return Err(ErrorCode::NotLeaderOrFollower.into());
        }
        let (bytes, from, now) = (partition.read_log(next, READ_BYTES)?, next, now(broker));
        for batch in batch::batches(&bytes) {
            let batch = batch.map_err(|error| LoadError::Batch(next, error))?;
            replay(&mut machine, &batch, now)?;
            next = batch.header.next_offset();
        }
        // Compaction has left nothing between here and the end.
        if next <= from {
            break;
        }
    }
    Ok(Active { machine, partition, end: leading.end, wakes_ms: 0 })
}

fn replay<M: Role>(machine: &mut M, batch: &Batch<'_>, now: Now) -> Result<(), LoadError> {
    let header = &batch.header;
    let corrupt = |error| LoadError::Batch(header.base_offset, error);
    batch.verify_crc().map_err(corrupt)?;
    if header.is_control() {
        if let Some(marker) = batch.marker().map_err(corrupt)? {
            machine.replay_marker(header.producer_id, marker.outcome);
        }
        return Ok(());
    }
    let transaction = header.is_transactional().then_some(header.producer_id);
    let mut records = batch.records();
    while let Some(stored) = records.next_record().map_err(corrupt)? {
        let decoded = M::Record::decode(stored.key.unwrap_or_default(), stored.value);
        if let Some(record) = decoded.map_err(|error| LoadError::Record(stored.offset, error))? {
            machine.replay(record, Position { offset: stored.offset, transaction }, now);
        }
    }
    Ok(())
}
