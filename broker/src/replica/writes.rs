//! Appending as the leader: for producers, for jobs and for coordinators.

use std::sync::Arc;

use skidway_config::{CompressionType, TopicSettings};
use skidway_protocol::batch::{BatchError, Limits, ValidBatch, sequence_after};
use skidway_protocol::{Codec, ErrorCode, LeaderEpoch, Offset};
use skidway_storage::rules::Rule;
use skidway_storage::{Origin, VerificationToken};

use super::partition::{Partition, Stage, Wait};
use super::watch::Watch;
use crate::Broker;
use crate::controller::Refusal;
use crate::lifecycle::Phase;
use crate::metadata::is_internal;
use crate::transaction::verify_partition;

/// The marker of a producer's last transaction may well arrive while its next one is being verified.
const VERIFICATION_ATTEMPTS: usize = 3;
const CONFIRM_TIMEOUT_MS: u64 = 500;

/// Where a batch went. It is only as safe as its writer asked once [`Receipt::settled`] has returned.
pub(crate) struct Receipt {
    pub base_offset: Offset,
    /// The offset after the batch.
    pub end: Offset,
    pub log_start: Offset,
    pub log_append_time: Option<i64>,
    wait: Wait,
}

impl Receipt {
    pub fn is_settled(&self) -> bool {
        self.wait.is_over()
    }

    /// After an error the batch may or may not survive. Await it to its end only once.
    pub async fn settled(&mut self) -> Result<(), ErrorCode> {
        self.wait.over().await
    }
}

/// The transaction that a producer says its batch belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Transaction<'a> {
    pub id: &'a str,
    /// Transactions v2: the first write adds the partition, which older producers do beforehand.
    pub joins_on_write: bool,
    /// A job's: several nodes write as one producer and never retry, so the leader gives each batch its sequence.
    pub numbered_by_leader: bool,
}

impl Partition {
    pub fn settings_as_leader(&self) -> Result<Arc<TopicSettings>, ErrorCode> {
        let mut inner = self.inner.lock();
        let replica = inner.replica()?;
        replica.as_leader(None).map(|_| replica.settings.clone())
    }

    /// Appends a coordinator's records or a marker, if this node leads, and in `epoch` if one is given.
    /// An error here means that nothing was appended, unless it is the storage error.
    pub fn append_as_coordinator(
        self: &Arc<Self>,
        batch: &ValidBatch,
        epoch: Option<LeaderEpoch>,
        until: Stage,
    ) -> Result<Receipt, Refusal> {
        self.append(batch, Origin::Coordinator, epoch, None, false, until)
    }

    fn append(
        self: &Arc<Self>,
        batch: &ValidBatch,
        origin: Origin,
        epoch: Option<LeaderEpoch>,
        token: Option<VerificationToken>,
        numbered_by_leader: bool,
        until: Stage,
    ) -> Result<Receipt, Refusal> {
        let wall_ms = self.shared.host.wall_ms();
        self.update(|inner, now_ms| {
            let replica = inner.replica()?;
            if replica.as_leader(epoch).is_err() || replica.stranded {
                return Err(ErrorCode::NotLeaderOrFollower.into());
            }
            if until != Stage::Written && replica.is_below_min_isr() {
                let (in_sync, least) = (replica.state.isr.len(), replica.state.min_isr);
                let message = format!("{in_sync} replica(s) are in sync, and min.insync.replicas is {least}");
                return Err(Refusal::new(ErrorCode::NotEnoughReplicas, message));
            }
            let header = &batch.header;
            let is_open = || replica.log.has_open_transaction(header.producer_id, header.producer_epoch);
            let is_vouched_for = || is_open() || token.is_some_and(|token| replica.log.is_token_valid(token));
            if origin == Origin::Client
                && header.is_transactional()
                && Rule::VerifyTransactions.holds()
                && !is_vouched_for()
            {
                return Err(Refusal::new(ErrorCode::InvalidTxnState, "the batch belongs to no open transaction"));
            }
            let renumbered = numbered_by_leader.then(|| {
                let known =
                    replica.log.producer(header.producer_id).filter(|known| known.epoch == header.producer_epoch);
                numbered(batch, known.map_or(0, |known| sequence_after(known.last_sequence, 1)))
            });
            let appended = replica
                .append(renumbered.as_ref().unwrap_or(batch), origin, now_ms, wall_ms)
                .map_err(|error| Refusal::new(error.code(), error.to_string()))?;
            if origin == Origin::Client && !is_internal(&self.topic) {
                self.shared.metrics.appended_records.inc_by(header.record_count as u64);
                self.shared.metrics.appended_bytes.inc_by(batch.size() as u64);
            }
            let (end, log_start) = (appended.last_offset + 1, replica.log.start_offset());
            let wait = inner.wait(end, until, now_ms)?;
            Ok(Receipt {
                base_offset: appended.base_offset,
                end,
                log_start,
                log_append_time: appended.log_append_time,
                wait,
            })
        })
    }

    /// A token to take to the coordinator, unless the batch's transaction is already open here.
    fn token_for(
        &self,
        batch: &ValidBatch,
        transaction: Transaction<'_>,
    ) -> Result<Option<VerificationToken>, ErrorCode> {
        let (mut inner, header) = (self.inner.lock(), &batch.header);
        let log = &mut inner.replica()?.log;
        if log.has_open_transaction(header.producer_id, header.producer_epoch) {
            return Ok(None);
        }
        // In v2 each transaction has an epoch of its own, and so starts at sequence 0.
        let first = if transaction.joins_on_write { 0 } else { header.base_sequence };
        log.await_first_batch(header.producer_id, header.producer_epoch, first);
        Ok(Some(log.verification_token(header.producer_id)))
    }

    /// Deletes the records below `offset`, or below the high watermark. Gives the start, once it is on disk on the ISR.
    pub async fn trim(self: &Arc<Self>, offset: Option<Offset>) -> Result<Offset, ErrorCode> {
        let (epoch, start) = self.update(|inner, _| {
            let replica = inner.replica()?;
            replica.as_leader(None)?;
            if !replica.settings.cleanup_policy.delete {
                return Err(ErrorCode::PolicyViolation);
            }
            let offset = offset.unwrap_or(replica.log.high_watermark());
            if !(Offset::ZERO..=replica.log.high_watermark()).contains(&offset) {
                return Err(ErrorCode::OffsetOutOfRange);
            }
            Ok((replica.state.leader_epoch, replica.log.advance_start_offset(offset)))
        })?;
        let watch = Arc::<Watch>::default();
        loop {
            {
                let mut inner = self.inner.lock();
                inner.consumers.add(&watch);
                let replica = inner.replica()?;
                let leadership = replica.as_leader(Some(epoch)).map_err(|_| ErrorCode::NotLeaderOrFollower)?;
                if leadership.low_watermark(&replica.state, replica.log.flushed_start_offset()) >= start {
                    return Ok(start);
                }
            }
            watch.rung().await;
        }
    }
}

impl Broker {
    pub(crate) fn batch_limits(&self, settings: &TopicSettings) -> Limits {
        Limits {
            max_batch_bytes: settings.max_message_bytes as usize,
            max_decompressed_bytes: self.fixed_settings.message_max_decompressed_bytes as usize,
            require_keys: settings.cleanup_policy.compact,
            timestamps: settings.allowed_timestamps(self.host.wall_ms()),
        }
    }

    /// Appends a producer's batch.
    ///
    /// A transaction's first write is checked with its coordinator, so that a late one cannot land behind the marker
    /// and hang (KIP-890). Its batches settle only on disk, so that nothing it commits can be lost afterwards.
    pub(crate) async fn produce(
        self: &Arc<Self>,
        partition: &Arc<Partition>,
        settings: &TopicSettings,
        batch: ValidBatch,
        until: Stage,
        transaction: Option<Transaction<'_>>,
    ) -> Result<Receipt, Refusal> {
        if self.phase.get() == Phase::Stopping {
            return Err(ErrorCode::NotLeaderOrFollower.into());
        }
        let batch = in_topic_codec(batch, settings).map_err(|error| Refusal::new(error.code(), error.to_string()))?;
        if !batch.header.is_transactional() {
            return match partition.append(&batch, Origin::Client, None, None, false, until) {
                Err(refusal) => Err(Box::pin(self.unless_deposed(partition, refusal)).await),
                appended => appended,
            };
        }
        let unnamed = || {
            Refusal::new(
                ErrorCode::TransactionalIdAuthorizationFailed,
                "a transactional batch needs a transactional id",
            )
        };
        let transaction = transaction.ok_or_else(unnamed)?;
        for attempt in 1.. {
            let token = partition.token_for(&batch, transaction)?;
            if token.is_some() && Rule::VerifyTransactions.holds() {
                let (id, epoch) = (batch.header.producer_id, batch.header.producer_epoch);
                let Transaction { id: name, joins_on_write, .. } = transaction;
                Box::pin(verify_partition(self, name, id, epoch, &partition.topic, partition.id, joins_on_write))
                    .await?;
            }
            match partition.append(&batch, Origin::Client, None, token, transaction.numbered_by_leader, Stage::Durable)
            {
                Err(refusal) if refusal.code() == ErrorCode::InvalidTxnState && attempt < VERIFICATION_ATTEMPTS => {}
                Err(refusal) => return Err(Box::pin(self.unless_deposed(partition, refusal)).await),
                appended => return appended,
            }
        }
        unreachable!("the last attempt returns")
    }

    /// A leader that was replaced without knowing it lacks the producer's latest batches, and would call the next one
    /// out of order. Some clients take that for lost data, so the controller is asked first.
    async fn unless_deposed(self: &Arc<Self>, partition: &Partition, refusal: Refusal) -> Refusal {
        if !matches!(refusal.code(), ErrorCode::OutOfOrderSequenceNumber | ErrorCode::UnknownProducerId) {
            return refusal;
        }
        let epoch = || partition.leading().map(|leading| leading.epoch);
        let before = epoch();
        match self.current_image(CONFIRM_TIMEOUT_MS).await.is_ok() && before.is_ok() && epoch() == before {
            true => refusal,
            false => ErrorCode::NotLeaderOrFollower.into(),
        }
    }
}

fn numbered(batch: &ValidBatch, sequence: i32) -> ValidBatch {
    let mut batch = batch.clone();
    if batch.header.base_sequence != sequence {
        batch.set_producer(batch.header.producer_id, batch.header.producer_epoch, sequence, true);
    }
    batch
}

fn in_topic_codec(batch: ValidBatch, settings: &TopicSettings) -> Result<ValidBatch, BatchError> {
    if settings.compression_type == CompressionType::Producer {
        return Ok(batch);
    }
    let codec: Codec = settings.compression_type.name().parse().expect("every other type names a codec");
    let (batch, limit) = (batch.recompress(codec)?, settings.max_message_bytes as usize);
    if batch.size() > limit { Err(BatchError::TooLarge { size: batch.size(), limit }) } else { Ok(batch) }
}
