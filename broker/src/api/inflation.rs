//! Keeps batches that inflate far from taking the I/O threads, or much memory at once.
//!
//! A request may inflate in place in proportion to its size, which is enough for nearly all real ones. A batch that
//! needs more is checked again from its start on another thread, of which there are few. Each request has only one
//! batch in line for them, so that one with many delays others by one at a time.

use std::sync::Arc;

use bytes::Bytes;
use skidway_config::{NodeSettings, TopicSettings};
use skidway_protocol::batch::{self, BatchError, Limits, ValidBatch};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Broker;

/// What the batches of one request may inflate to in place, between them, however small they are.
const FREE_BYTES: usize = 2 << 20;
const IN_PLACE_RATIO: usize = 32;
const MAX_IN_PLACE_BYTES: usize = 8 << 20;

/// `num.decompression.threads`.
pub(crate) struct Decompressors {
    produce: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
}

impl Decompressors {
    pub fn new(settings: &NodeSettings) -> Self {
        let turns = || Arc::new(Semaphore::new(settings.num_decompression_threads as usize));
        Self { produce: turns(), lookups: turns() }
    }

    /// A lookup by time holds a whole record, and the codec's window.
    pub(super) async fn turn_to_look_up(&self) -> OwnedSemaphorePermit {
        turn(&self.lookups).await
    }
}

async fn turn(turns: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    turns.clone().acquire_owned().await.expect("the semaphore is never closed")
}

/// The checking of one request's batches.
pub(super) struct Inflation {
    free_bytes_each: usize,
    /// When the request first went out of place.
    since_ms: tokio::sync::Mutex<Option<u64>>,
}

impl Inflation {
    pub fn new(batches: usize) -> Self {
        Self { free_bytes_each: FREE_BYTES / batches.max(1), since_ms: None.into() }
    }

    /// None if the batch's turn did not come within `request.frame.timeout.ms`.
    pub async fn validate(
        &self,
        broker: &Broker,
        records: Bytes,
        settings: &TopicSettings,
    ) -> Option<Result<ValidBatch, BatchError>> {
        let limits = broker.batch_limits(settings);
        let in_place = (self.free_bytes_each + records.len().saturating_mul(IN_PLACE_RATIO)).min(MAX_IN_PLACE_BYTES);
        let max_decompressed_bytes = in_place.min(limits.max_decompressed_bytes);
        match batch::validate(records.clone(), &Limits { max_decompressed_bytes, ..limits.clone() }) {
            Err(BatchError::DecompressedTooLarge { .. }) if in_place < limits.max_decompressed_bytes => {
                Box::pin(self.validate_aside(broker, records, limits, settings)).await
            }
            checked => Some(checked),
        }
    }

    async fn validate_aside(
        &self,
        broker: &Broker,
        records: Bytes,
        limits: Limits,
        settings: &TopicSettings,
    ) -> Option<Result<ValidBatch, BatchError>> {
        let (host, mut since_ms) = (&broker.host, self.since_ms.lock().await);
        let now_ms = host.monotonic_ms();
        let deadline_ms = *since_ms.get_or_insert(now_ms) + broker.fixed_settings.request_frame_timeout_ms as u64;
        let patience_ms = deadline_ms.checked_sub(now_ms)?;
        let turn = host.timeout(patience_ms, turn(&broker.decompressors.produce)).await?;
        // A topic's own codec needs the records whole, so that is done here too.
        let codec = settings.compression_type.name().parse().ok();
        let check = move || {
            let _turn = turn;
            let batch = batch::validate(records, &limits)?;
            match codec {
                Some(codec) => batch.recompress(codec),
                None => Ok(batch),
            }
        };
        Some(host.blocking(check).await)
    }
}
