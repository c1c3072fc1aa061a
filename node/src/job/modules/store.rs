//! Modules in an internal compacted topic of one partition, each upload one record.
//!
//! A key is the format's version, the module's hash and an id of the upload. So clearing an old copy away can never
//! remove one that is being uploaded at the same time. Uploads do the clearing.

use std::collections::BTreeMap;
use std::sync::Arc;

use skidway_broker::Broker;
use skidway_broker::metadata::{INTERNAL_PREFIX, Image};
use skidway_guest::{ModuleHash, Sandbox};
use skidway_processor::{Fetch, Log, OffsetAt};
use skidway_protocol::batch::{BatchBuilder, BatchError, Record, read_committed};
use skidway_protocol::{Codec, PartitionId};

use crate::caller::Caller;
use crate::job::JobError;
use crate::job::log::BrokerLog;

const VERSION: u8 = 1;
/// A module that no job names is kept this long after its upload.
const UNUSED_RETENTION_MS: i64 = 24 * 60 * 60 * 1000;
const SEGMENT_BYTES: usize = 2 * Sandbox::MAX_MODULE_BYTES;
const FETCH_BYTES: usize = 4 << 20;
const READ_TIMEOUT_MS: u64 = 60_000;

fn topic_name() -> String {
    format!("{INTERNAL_PREFIX}-modules")
}

/// A job's record holds its text as it is, and that of any update under way.
pub(super) fn is_used(image: &Image, hash: ModuleHash) -> bool {
    let name = hash.to_string();
    image.jobs.values().any(|job| String::from_utf8_lossy(&job.payload).contains(&name))
}

fn hash_in(key: &[u8]) -> Option<ModuleHash> {
    key.strip_prefix(&[VERSION])?.first_chunk().copied().map(ModuleHash)
}

pub(super) async fn get(broker: &Arc<Broker>, hash: ModuleHash) -> Result<Option<Vec<u8>>, JobError> {
    let Some(topic) = broker.image().topic(&topic_name()).map(|topic| topic.id) else { return Ok(None) };
    let mut copies = BTreeMap::new();
    let look = |key: &[u8], record: &Record<'_>| match record.value {
        Some(wasm) if hash_in(key) == Some(hash) => drop(copies.insert(key.to_vec(), wasm.to_vec())),
        _ => drop(copies.remove(key)),
    };
    scan(broker, PartitionId { topic, index: 0 }, look).await?;
    Ok(copies.into_values().next())
}

/// Returns once the module is on the disks of all replicas in sync.
pub(super) async fn put(broker: &Arc<Broker>, hash: ModuleHash, wasm: &[u8]) -> Result<(), JobError> {
    let configs = [
        ("cleanup.policy", "compact".to_owned()),
        ("compression.type", "producer".to_owned()),
        ("flush.messages", "1".to_owned()),
        ("max.message.bytes", SEGMENT_BYTES.to_string()),
        ("segment.bytes", SEGMENT_BYTES.to_string()),
        ("unclean.leader.election.enable", "false".to_owned()),
    ];
    let configs = configs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let partition = PartitionId { topic: broker.ensure_topic(&topic_name(), Some(1), configs).await?.id, index: 0 };

    let mut uploaded = BTreeMap::new();
    let look = |key: &[u8], record: &Record<'_>| match record.value.and(hash_in(key)) {
        Some(hash) => drop(uploaded.insert(key.to_vec(), (hash, record.timestamp))),
        None => drop(uploaded.remove(key)),
    };
    scan(broker, partition, look).await?;

    let (image, now_ms) = (broker.image(), BrokerLog::for_reading(broker, &Caller::Program, None).now_ms());
    let is_outdated = |(other, at_ms): &(ModuleHash, i64)| {
        *other == hash || (now_ms - at_ms > UNUSED_RETENTION_MS && !is_used(&image, *other))
    };

    let mut batch = BatchBuilder::new(Codec::None);
    batch.push(now_ms, Some(&[&[VERSION][..], &hash.0, broker.host().uuid().as_bytes()].concat()), Some(wasm));
    for (key, _) in uploaded.iter().filter(|(_, copy)| is_outdated(copy)) {
        batch.push(now_ms, Some(key), None);
    }
    Ok(broker.append(partition, None, vec![batch.finish()]).await?)
}

/// Reads until it is at the end, so that a copy which compaction has removed meanwhile is met in its newer place.
async fn scan(
    broker: &Arc<Broker>,
    partition: PartitionId,
    mut look: impl FnMut(&[u8], &Record<'_>),
) -> Result<(), JobError> {
    let damaged = |error: BatchError| JobError::Invalid(format!("topic {} is damaged: {error}", topic_name()));
    let log = BrokerLog::for_reading(broker, &Caller::Program, None);
    let mut offset = log.offset(partition, OffsetAt::Start).await?;
    while offset < log.offset(partition, OffsetAt::End).await? {
        let fetch =
            broker.host().timeout(READ_TIMEOUT_MS, log.fetch(Fetch { partition, offset, max_bytes: FETCH_BYTES }));
        let stuck = || JobError::Unavailable(format!("topic {} is stuck at offset {offset}", topic_name()));
        let fetched = fetch.await.ok_or_else(stuck)??;
        let mut batches = read_committed(&fetched.records, fetched.aborted);
        for batch in &mut batches {
            let batch = batch.and_then(|batch| batch.verify_crc().map(|()| batch)).map_err(damaged)?;
            let mut records = batch.records();
            while let Some(record) = records.next_record().map_err(damaged)? {
                look(record.key.unwrap_or_default(), &record);
            }
        }
        offset = batches.next_offset().ok_or_else(stuck)?;
    }
    Ok(())
}
