//! The periodic work on every log: flushing, checkpoints, retention, compaction and scrubbing.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::StreamExt;
use skidway_protocol::Offset;
use skidway_storage::Log;

use super::partition::Partition;
use crate::Broker;
use crate::host::Lane;

const PARALLEL_FLUSHES: usize = 4;
/// Bounds how much of a log is checked again after a crash.
const CHECKPOINT_INTERVAL_MS: u64 = 30_000;
const MIN_CLEANER_BACKOFF_MS: u64 = 10;
/// Scrubbing rests this many times as long as it works.
const SCRUB_REST_FACTOR: u64 = 9;

pub(super) fn start(broker: &Arc<Broker>) {
    broker.host.spawn(Lane::Io, flush(broker.clone()));
    broker.host.spawn(Lane::Io, checkpoint(broker.clone()));
    broker.host.spawn(Lane::Io, retain(broker.clone()));
    broker.host.spawn(Lane::Io, compact(broker.clone()));
    broker.host.spawn(Lane::Io, scrub(broker.clone()));
}

async fn flush(broker: Arc<Broker>) {
    let (host, replicas) = (&broker.host, &broker.replicas);
    let note_progress = || replicas.flusher_progress_ms.store(host.monotonic_ms(), Ordering::Relaxed);
    let (mut had_room, mut ended_before) = (true, 0);
    loop {
        let has_room = broker.store.check_free_space().unwrap_or(had_room);
        match (std::mem::replace(&mut had_room, has_room), has_room) {
            (true, false) => {
                tracing::error!("free space is below log.min.free.bytes: refusing produce requests until there is more")
            }
            (false, true) => tracing::info!("there is free space again: accepting produce requests"),
            _ => {}
        }
        let unflushed = replicas.shared.unflushed.take().into_iter().filter_map(|id| replicas.get(id));
        let flush = |partition: Arc<Partition>| async move {
            partition.flush_in_background().await;
            note_progress();
        };
        futures_util::stream::iter(unflushed.collect::<Vec<_>>()).for_each_concurrent(PARALLEL_FLUSHES, flush).await;
        // Topics with a short `flush.ms` flush on their own, so having nothing to do here says nothing about the disk.
        let (started, ended) = &replicas.shared.flushes;
        let ended = ended.load(Ordering::Relaxed);
        if std::mem::replace(&mut ended_before, ended) != ended || started.load(Ordering::Relaxed) == ended {
            note_progress();
        }
        host.sleep(broker.fixed_settings.log_flush_scheduler_interval_ms as u64).await;
    }
}

async fn checkpoint(broker: Arc<Broker>) {
    let expiration_ms = broker.fixed_settings.producer_id_expiration_ms;
    loop {
        broker.host.sleep(CHECKPOINT_INTERVAL_MS.min(expiration_ms as u64)).await;
        for partition in broker.replicas.all() {
            let plan = |log: &mut Log| {
                log.expire_producers(broker.host.wall_ms(), expiration_ms);
                log.plan_checkpoint()
            };
            partition.flush(plan).await;
        }
    }
}

async fn retain(broker: Arc<Broker>) {
    loop {
        broker.host.sleep(broker.fixed_settings.log_retention_check_interval_ms as u64).await;
        for partition in broker.replicas.all() {
            partition.flush(|log| log.plan_retention(broker.host.wall_ms())).await;
        }
    }
}

async fn compact(broker: Arc<Broker>) {
    let host = &broker.host;
    loop {
        host.sleep((broker.fixed_settings.log_cleaner_backoff_ms as u64).max(MIN_CLEANER_BACKOFF_MS)).await;
        for partition in broker.replicas.all() {
            let plan = partition.with_replica(|replica, _| {
                replica.log.plan_compaction(replica.marks().removable_below, host.wall_ms())
            });
            let Some(compaction) = plan.flatten() else { continue };
            let compacted = host.cleaning(move || compaction.run()).await;
            if let Some(Err(error)) = partition.with_replica(|replica, _| replica.log.finish_compaction(compacted)) {
                partition.fault("compact", &error);
            }
            partition.flush(Log::plan_checkpoint).await;
        }
    }
}

/// `sendfile` checks no checksum, so without this only a consumer would ever notice that old data has rotted.
async fn scrub(broker: Arc<Broker>) {
    let host = &broker.host;
    broker.ready().await;
    while let Ok(interval_ms) = u64::try_from(broker.fixed_settings.log_scrub_interval_ms) {
        let ends: Vec<_> = broker.replica_views().into_iter().map(|view| (view.id, view.end)).collect();
        for (id, end) in ends {
            let mut from = Offset::ZERO;
            while let Some(partition) = broker.replicas.get(id).filter(|_| from < end) {
                let Some(Ok(Some(scrub))) = partition.with_replica(|replica, _| replica.log.plan_scrub(from)) else {
                    break;
                };
                let started_ms = host.monotonic_ms();
                let checked = host.blocking(move || scrub.run()).await;
                from = checked.map_err(|error| partition.fault("verify", &error)).unwrap_or(end);
                host.sleep((host.monotonic_ms() - started_ms) * SCRUB_REST_FACTOR).await;
            }
        }
        host.sleep(interval_ms).await;
    }
}
