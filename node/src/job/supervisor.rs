//! Follows the cluster's metadata, and starts a [`Placement`] for each job that this node is responsible for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::Jobs;
use super::placement::{Placement, Shutdown, is_responsible};

/// How long jobs get to commit their open epochs when the node stops.
const STOP_GRACE: Duration = Duration::from_secs(3);

/// Dropping it abandons the jobs, and waits for their threads. It must go before the runtime does.
pub(crate) struct Supervisor {
    runtime: Handle,
    shutdown: watch::Sender<Shutdown>,
    /// `None` once it has ended.
    task: Option<JoinHandle<()>>,
}

impl Supervisor {
    pub fn start(jobs: Arc<Jobs>, runtime: &Handle) -> Self {
        let (shutdown, watched) = watch::channel(Shutdown::No);
        Self { runtime: runtime.clone(), shutdown, task: Some(runtime.spawn(supervise(jobs, watched))) }
    }

    /// Lets each job commit what it has done. Their records stay as they are, so they run again wherever they are placed.
    pub fn stop(mut self) {
        self.shutdown.send_replace(Shutdown::Gently);
        if let Some(task) = &mut self.task
            && self.runtime.block_on(async { tokio::time::timeout(STOP_GRACE, task).await }).is_ok()
        {
            self.task = None;
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.shutdown.send_replace(Shutdown::Now);
        if let Some(Err(error)) = self.task.take().map(|task| self.runtime.block_on(task)) {
            tracing::error!("the supervisor of jobs had failed: {error}");
        }
    }
}

async fn supervise(jobs: Arc<Jobs>, mut shutdown: watch::Receiver<Shutdown>) {
    let broker = &jobs.broker;
    let mut placements = BTreeMap::<u64, JoinHandle<()>>::new();
    while *shutdown.borrow() == Shutdown::No {
        let image = broker.image();
        placements.retain(|_, task| !task.is_finished());
        for job in image.jobs.values().filter(|job| is_responsible(broker, &image, job)) {
            placements.entry(job.generation).or_insert_with(|| {
                let placement = Placement::new(jobs.clone(), job, shutdown.clone());
                tokio::spawn(placement.keep())
            });
        }
        tokio::select! {
            _ = broker.wait_for_image(|newer| newer.index > image.index) => {}
            _ = shutdown.changed() => {}
        }
    }
    for task in placements.into_values() {
        if let Err(error) = task.await {
            tracing::error!("the placement of a job had failed: {error}");
        }
    }
}
