//! The transaction coordinator: one state per transactional id, and the markers that end its transactions.
//!
//! Each step is on disk on the ISR before the next begins, so that losing power everywhere cannot split a transaction:
//!
//! 1. A partition is added. Only then does its leader accept the data, which it acknowledges once that is on disk.
//! 2. The outcome is prepared. The producer is answered here, since nothing can change the outcome any more.
//! 3. The markers are written.
//! 4. The transaction is complete. Nobody waits for this record: the next one flushes it, and if it is lost first, the
//!    markers are written again, which is harmless.

mod completion;
mod jobs;
mod markers;
mod record;
mod requests;
mod shard;
#[cfg(test)]
mod tests;
mod verification;

use std::sync::Arc;

use skidway_config::NodeSettings;
use skidway_protocol::batch::Outcome;
use skidway_protocol::{ErrorCode, ProducerId};

pub(crate) use jobs::{EndJobTransaction, InitJobProducer};
pub(crate) use markers::{RetriedMarkers, WriteMarkers, write_marker};
pub use record::Producer;
pub(crate) use record::{State, Version};
use requests::Grant;
pub(crate) use requests::Init;
pub(crate) use shard::TransactionShard;
use shard::{Limits, Step};
pub(crate) use verification::{Enlist, enlist, verify_partition};

use crate::Broker;
use crate::coordinator::{self, Hold, PATIENCE_MS, Role, Shard, Shards};
use crate::host::Lane;
use crate::metadata::{Image, TRANSACTIONS_TOPIC};

impl Role for TransactionShard {
    const TOPIC: &'static str = TRANSACTIONS_TOPIC;
    /// A transaction that could be begun and not ended would hang. Its record is bounded by the partitions that exist.
    const LIMITS_BATCHES: bool = false;

    fn partitions(settings: &NodeSettings) -> i32 {
        settings.transaction_state_log_num_partitions
    }

    fn shards(broker: &Broker) -> &Shards<Self> {
        &broker.transactions
    }

    fn create(settings: &NodeSettings, _: &Image) -> Self {
        Self::new(Limits {
            max_timeout_ms: i32::try_from(settings.transaction_max_timeout_ms).unwrap_or(i32::MAX),
            id_expiration_ms: settings.transactional_id_expiration_ms,
            max_ids: settings.transaction_state_partition_max_ids as usize,
        })
    }

    fn follow_up(&mut self, broker: &Arc<Broker>, shard: &Arc<Shard<Self>>) {
        while let Some(decision) = self.poll_decision() {
            broker.host.spawn(Lane::Io, completion::run(broker.clone(), shard.clone(), decision));
        }
    }
}

/// Decides on the id's shard, again after each write there while the id's last transaction is still completing.
async fn run<T>(
    broker: &Arc<Broker>,
    id: &str,
    hold: Hold,
    decide: impl FnMut(&mut TransactionShard, &mut Step<'_>) -> Result<T, ErrorCode>,
) -> Result<T, ErrorCode> {
    let shard = coordinator::shard_of::<TransactionShard>(broker, id).await?;
    let is_final = |result: &Result<T, ErrorCode>| !matches!(result, Err(ErrorCode::ConcurrentTransactions));
    shard.run_until(broker, (hold, PATIENCE_MS), decide, is_final).await?
}

/// As [`run`], fetching an unused producer id if the decision turns out to need one.
async fn grant(
    broker: &Arc<Broker>,
    id: &str,
    decide: impl Fn(&TransactionShard, &mut Step<'_>, Option<ProducerId>) -> Result<Grant, ErrorCode>,
) -> Result<Producer, ErrorCode> {
    let mut unused = None;
    loop {
        match run(broker, id, Hold::Durable, |shard, step| decide(shard, step, unused)).await? {
            Grant::Granted(producer) => return Ok(producer),
            Grant::NeedsId => unused = Some(broker.next_producer_id().await?),
        }
    }
}

/// Fences whoever held the id, and returns once their last transaction has completed.
pub(crate) async fn init(broker: &Arc<Broker>, id: &str, init: Init) -> Result<Producer, ErrorCode> {
    grant(broker, id, |shard, step, unused| shard.init(step, id, init, unused)).await
}

pub(crate) async fn add(
    broker: &Arc<Broker>,
    id: &str,
    producer: Producer,
    partitions: &[(&str, i32)],
    version: Version,
) -> Result<(), ErrorCode> {
    run(broker, id, Hold::Durable, |shard, step| shard.add(step, id, producer, partitions, version)).await
}

/// Returns once the outcome is certain, with what the next transaction writes with.
pub(crate) async fn end(
    broker: &Arc<Broker>,
    id: &str,
    producer: Producer,
    commit: bool,
    version: Version,
) -> Result<Producer, ErrorCode> {
    let outcome = if commit { Outcome::Commit } else { Outcome::Abort };
    grant(broker, id, |shard, step, unused| shard.end(step, id, producer, (outcome, version), unused)).await
}

/// `ProducerFenced` came with KIP-588. A client from before it knows only the code that it replaced.
pub(crate) fn for_version(error: ErrorCode, knows_fenced: bool) -> ErrorCode {
    if error == ErrorCode::ProducerFenced && !knows_fenced { ErrorCode::InvalidProducerEpoch } else { error }
}
