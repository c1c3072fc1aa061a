//! A changelog that a savepoint is being read from or loaded into is leased, and is not compacted meanwhile.
//!
//! The lease is the topic's `min.compaction.lag.ms`, set to the time at which it ends: as a lag that is decades.
//! So whatever becomes of the holder, the controller's node can clean up after it from the metadata alone.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use skidway_broker::Broker;
use skidway_broker::metadata::{Configs, Topic};
use tokio::task::JoinHandle;

use crate::job::record::{CHANGELOG_PREFIX, JobRecord};
use crate::job::{JobError, Jobs};

const SETTING: &str = "min.compaction.lag.ms";
const LEASE_MS: i64 = 30_000;
const RENEWAL: Duration = Duration::from_secs(5);
/// A smaller value is a lag that somebody has set.
const EARLIEST_END_MS: i64 = 1_000_000_000_000;

/// Dropping it lets the lease run out.
pub(super) struct Lease {
    broker: Arc<Broker>,
    topic: String,
    renewing: JoinHandle<()>,
}

impl Lease {
    /// The settings with which a new topic is leased from the start.
    pub fn settings() -> Configs {
        [(SETTING.to_owned(), end())].into_iter().collect()
    }

    pub async fn take(broker: &Arc<Broker>, topic: String) -> Result<Self, JobError> {
        let (theirs, name) = (broker.clone(), topic.clone());
        let renewing = tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                if let Err(refusal) = theirs.configure_topic(&name, SETTING, Some(end())).await {
                    tracing::warn!(topic = name, "cannot renew the lease of a changelog: {refusal}");
                }
            }
        });
        let lease = Self { broker: broker.clone(), topic, renewing };
        lease.renew().await.map(|()| lease)
    }

    pub async fn renew(&self) -> Result<(), JobError> {
        Ok(self.broker.configure_topic(&self.topic, SETTING, Some(end())).await?)
    }

    pub async fn release(self) {
        self.renewing.abort();
        // If this fails, the lease runs out.
        let _ = self.broker.configure_topic(&self.topic, SETTING, None).await;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}

impl Jobs {
    /// Ends the leases that have run out, and deletes the changelogs of those that never got their job.
    pub async fn sweep_leases(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let is_controller = self.broker.controller() == Some(self.broker.node_id());
            if is_controller
                && self.broker.image().topics.values().any(|topic| has_run_out(topic))
                && let Err(error) = self.sweep().await
            {
                tracing::warn!("cannot clean up after a savepoint: {error}");
            }
        }
    }

    async fn sweep(&self) -> Result<(), JobError> {
        self.catch_up().await?;
        let image = self.broker.image();
        let owned = image.jobs.values().map(|job| Ok(JobRecord::of(job)?.changelog_name()));
        let owned = owned.collect::<Result<Vec<_>, JobError>>()?;
        for topic in image.topics.values().filter(|topic| has_run_out(topic)) {
            if owned.iter().any(|name| **name == *topic.name) {
                self.broker.configure_topic(&topic.name, SETTING, None).await?;
            } else {
                self.broker.delete_topic(topic.id).await?;
            }
        }
        Ok(())
    }
}

fn has_run_out(topic: &Topic) -> bool {
    let end_ms = topic.configs.get(SETTING).and_then(|value| value.parse().ok());
    topic.name.starts_with(CHANGELOG_PREFIX)
        && end_ms.is_some_and(|end_ms| (EARLIEST_END_MS..now_ms()).contains(&end_ms))
}

fn end() -> String {
    (now_ms() + LEASE_MS).to_string()
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}
