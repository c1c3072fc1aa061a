//! Follows the cluster's metadata, and starts a [`Placement`] for each job that this node is responsible for.

use std::collections::BTreeMap;
use std::sync::Arc;

use skidway_broker::{Broker, Lane, Latest};
use skidway_processor::{Host, Stores};
use tokio::sync::oneshot;

use super::placement::{Placement, Shutdown, is_responsible};
use super::{JobView, Jobs, NativeModules, Submission, Update};
use crate::caller::Caller;

/// How long jobs get to commit their open epochs when the node stops.
const STOP_GRACE_MS: u64 = 3_000;

/// Runs jobs beside one broker. It sees the world only through the two hosts, so a simulator can run it too.
#[derive(Clone)]
pub struct Supervisor {
    pub(crate) jobs: Arc<Jobs>,
    shutdown: Arc<Latest<Shutdown>>,
    has_ended: Arc<Latest<bool>>,
}

impl Supervisor {
    /// With all state in memory.
    pub fn start(broker: Arc<Broker>, host: Arc<dyn Host>) -> Self {
        Self::with_stores(broker, host, Stores::default(), NativeModules::new())
    }

    pub(crate) fn with_stores(broker: Arc<Broker>, host: Arc<dyn Host>, stores: Stores, native: NativeModules) -> Self {
        let (jobs, shutdown) = (Jobs::new(broker, host, stores, native), Arc::new(Latest::new(Shutdown::No)));
        let supervisor = Self { jobs, shutdown, has_ended: Arc::default() };
        supervisor.jobs.broker.host().spawn(Lane::Io, supervisor.clone().supervise());
        supervisor
    }

    /// As `POST /api/v1/jobs`.
    pub async fn submit(&self, submission: Submission) -> Result<JobView, String> {
        self.jobs
            .submit(&Caller::Program, submission)
            .await
            .map(|submitted| submitted.job)
            .map_err(|error| error.to_string())
    }

    /// As `GET /api/v1/jobs/NAME`.
    pub async fn describe(&self, name: &str) -> Result<JobView, String> {
        self.jobs.describe(name).await.map_err(|error| error.to_string())
    }

    /// As `POST /api/v1/jobs/NAME/rescale`.
    pub async fn rescale(&self, name: &str, parallelism: u16) -> Result<JobView, String> {
        self.jobs.rescale(name, parallelism).await.map_err(|error| error.to_string())
    }

    /// As `POST /api/v1/jobs/NAME/update`.
    pub async fn update(&self, name: &str, update: Update) -> Result<JobView, String> {
        self.jobs
            .update_sql(&Caller::Program, name, update)
            .await
            .map(|updated| updated.job)
            .map_err(|error| error.to_string())
    }

    /// As `job stop --drain`, without waiting for the job to finish.
    pub async fn drain(&self, name: &str) -> Result<JobView, String> {
        self.jobs.drain(name).await.map_err(|error| error.to_string())
    }

    /// Lets each job with a part here commit what it has done. Their records stay as they are, so they go on elsewhere.
    pub async fn stop(&self) {
        self.shutdown.set(Shutdown::Gently);
        let gently = futures_util::future::join(self.jobs.site.leave(), self.has_ended.wait_for(|ended| *ended));
        self.jobs.broker.host().timeout(STOP_GRACE_MS, gently).await;
        self.abandon().await;
    }

    /// Returns once the jobs' threads have ended, which they must before the broker's do.
    pub async fn abandon(&self) {
        self.shutdown.set(Shutdown::Now);
        self.has_ended.wait_for(|ended| *ended).await;
        self.jobs.site.close().await;
    }

    async fn supervise(self) {
        let broker = &self.jobs.broker;
        // Each placement holds the sender of a channel, on which it sends nothing.
        let mut placements = BTreeMap::<u64, oneshot::Receiver<()>>::new();
        while self.shutdown.get() == Shutdown::No {
            let image = broker.image();
            placements.retain(|_, ended| ended.try_recv() == Err(oneshot::error::TryRecvError::Empty));
            for job in image.jobs.values().filter(|job| is_responsible(broker, &image, job)) {
                placements.entry(job.generation).or_insert_with(|| {
                    let placement = Placement::new(self.jobs.clone(), job, self.shutdown.clone());
                    let (running, ended) = oneshot::channel();
                    broker.host().spawn(Lane::Io, async move {
                        placement.keep().await;
                        drop(running);
                    });
                    ended
                });
            }
            tokio::select! {
                biased;
                _ = broker.wait_for_image(|newer| newer.index > image.index) => {}
                _ = self.shutdown.wait_for(|now| *now != Shutdown::No) => {}
            }
        }
        for ended in placements.into_values() {
            let _ = ended.await;
        }
        self.has_ended.set(true);
    }
}
