//! Watches the followers of every partition that this node leads, and carries ISR changes to the controller.

use std::sync::Arc;

use super::partition::Partition;
use crate::Broker;
use crate::controller::Command;
use crate::host::Lane;

const MAX_REVIEW_INTERVAL_MS: u64 = 1000;
const REQUEST_TIMEOUT_MS: u64 = 2000;
const RETRY_MS: u64 = 50;

pub(super) fn start(broker: &Arc<Broker>) {
    broker.host.spawn(Lane::Io, review(broker.clone()));
    broker.host.spawn(Lane::Io, send_changes(broker.clone()));
}

async fn review(broker: Arc<Broker>) {
    let (host, settings) = (&broker.host, &broker.fixed_settings);
    let (lag_ms, session_ms) = (settings.replica_lag_time_max_ms as u64, settings.broker_session_timeout_ms as u64);
    let interval_ms = (lag_ms / 4).clamp(1, MAX_REVIEW_INTERVAL_MS);
    let mut last_round_ms = host.monotonic_ms();
    loop {
        host.sleep(interval_ms).await;
        let (image, round_ms) = (broker.image(), host.monotonic_ms());
        let cut_off = broker.isolation.is_cut_off();
        let last_ms = std::mem::replace(&mut last_round_ms, round_ms);
        for partition in broker.replicas.all() {
            partition.with_replica(|replica, now_ms| {
                let (Some(leadership), end) = (&mut replica.leadership, replica.log.end_offset()) else { return };
                // Measured under the lock, so that a write which held it for long counts as the leader's own delay.
                leadership.forgive((now_ms - last_ms).saturating_sub(2 * interval_ms));
                leadership.propose_shrink(&replica.state, end, now_ms.saturating_sub(lag_ms));
                replica.stranded =
                    cut_off && !leadership.lagging(&replica.state, end, now_ms.saturating_sub(session_ms)).is_empty();
                replica.review_growth(&image, now_ms.saturating_sub(lag_ms));
            });
        }
    }
}

/// Repeats each request until the partition's state has moved on.
async fn send_changes(broker: Arc<Broker>) {
    let changes = &broker.replicas.shared.isr_changes;
    loop {
        changes.rung().await;
        let partitions: Vec<_> = changes.take().into_iter().filter_map(|id| broker.replicas.get(id)).collect();
        let commands: Vec<_> = partitions.iter().filter_map(|partition| partition.pending_isr_change()).collect();
        if commands.is_empty() {
            continue;
        }
        if broker.ask_all(commands, REQUEST_TIMEOUT_MS).await.iter().any(Result::is_err) {
            broker.host.sleep(RETRY_MS).await;
        }
        partitions
            .iter()
            .filter(|partition| partition.pending_isr_change().is_some())
            .for_each(|partition| changes.mark(partition.id));
    }
}

impl Partition {
    fn pending_isr_change(&self) -> Option<Command> {
        let mut inner = self.inner.lock();
        let replica = inner.replica().ok()?;
        let change = replica.leadership.as_ref()?.pending.clone()?;
        Some(Command::AlterIsr { partition: self.id, partition_epoch: replica.state.partition_epoch, change })
    }
}
