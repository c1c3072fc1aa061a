//! Jobs in the simulated cluster: the host that their work runs on, and the ways to give orders and look at them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use skidway_broker::metadata::PartitionState;
use skidway_node::{JobState, JobView, Submission, Supervisor, Update};
use skidway_processor::{Failure, Host};
use tokio::sync::oneshot;

use crate::audit::rows;
use crate::cluster::{Cluster, PATIENCE_MS};
use crate::world::{Process, World};

const ORDER_TIMEOUT_MS: u64 = 3000;
const RETRY_MS: u64 = 50;

/// Each thread of a job is a task of the node's process.
pub(crate) struct JobHost {
    world: World,
    process: Process,
    /// Stands for the world's time 0. Only differences from it are ever seen.
    origin: Instant,
}

impl JobHost {
    pub fn new(world: &World, process: Process) -> Self {
        Self { world: world.clone(), process, origin: Instant::now() }
    }
}

impl Host for JobHost {
    fn now(&self) -> Instant {
        self.origin + Duration::from_micros(self.world.now_us())
    }

    fn sleep_until(&self, at: Instant) -> BoxFuture<'static, ()> {
        Box::pin(self.world.sleep_us(at.saturating_duration_since(self.now()).as_nanos().div_ceil(1000) as u64))
    }

    fn spawn(&self, _name: String, work: BoxFuture<'static, ()>) -> Result<(), Failure> {
        self.world.spawn_in(self.process, work);
        Ok(())
    }

    fn stall(&self, _until: BoxFuture<'_, ()>) {}
}

impl Cluster {
    /// Has a node, picked at random, carry out `order`, as its HTTP API would.
    pub async fn order<T, F>(&self, order: impl FnOnce(Supervisor) -> F) -> Result<T, String>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, String>> + Send + 'static,
    {
        self.world.sleep(RETRY_MS).await;
        let node = self.world.pick(&self.node_ids());
        let ((process, _), supervisor) = self.process(node).zip(self.supervisor(node)).ok_or("the node is down")?;
        let ((answer, answered), work) = (oneshot::channel(), order(supervisor));
        self.world.spawn_in(process, Box::pin(async move { drop(answer.send(work.await)) }));
        self.world.timeout(ORDER_TIMEOUT_MS, answered).await.and_then(Result::ok).ok_or("the node did not answer")?
    }

    /// Returns once the job runs.
    pub async fn submit(&self, name: &str, sql: &str, parallelism: u16) -> JobView {
        let (name_given, parallelism) = (Some(name.into()), Some(parallelism));
        let submission = Submission { sql: sql.into(), name: name_given, parallelism, ..Submission::default() };
        self.order(|jobs| async move { jobs.submit(submission).await }).await.expect("a valid job");
        self.job_where(name, "it runs", |job| job.state == JobState::Running).await
    }

    /// One try, which may drop state.
    pub async fn update(&self, name: &str, sql: &str) -> Result<JobView, String> {
        let name = name.to_owned();
        let update = Update { sql: sql.into(), dry_run: false, drop_state: true, if_revision: None };
        self.order(|jobs| async move { jobs.update(&name, update).await }).await
    }

    /// The first description of the job that is `wanted`. Fails the run if none is, or if the job has failed.
    pub async fn job_where(&self, name: &str, what: &str, mut wanted: impl FnMut(&JobView) -> bool) -> JobView {
        let deadline_ms = self.world.now_ms() + PATIENCE_MS;
        loop {
            let name = name.to_owned();
            let seen = self.order(|jobs| async move { jobs.describe(&name).await }).await;
            match seen {
                Ok(job) if wanted(&job) => return job,
                Ok(job) if job.state == JobState::Failed => panic!("the job has failed: {:?}", job.error),
                _ => assert!(
                    self.world.now_ms() < deadline_ms,
                    "waited in vain until {what}: {seen:?}\n{}",
                    self.describe()
                ),
            }
        }
    }

    /// Ends the job's input, and returns once it has fired every window and every replica has its output.
    pub async fn drain(&self, name: &str) -> JobView {
        let deadline_ms = self.world.now_ms() + PATIENCE_MS;
        loop {
            let name = name.to_owned();
            let Err(cause) = self.order(|jobs| async move { jobs.drain(&name).await }).await else { break };
            assert!(self.world.now_ms() < deadline_ms, "the job cannot be drained: {cause}");
        }
        let job = self.job_where(name, "it has finished", |job| job.state == JobState::Finished).await;
        self.until("the cluster is healthy and no transaction is open", || self.is_settled()).await;
        job
    }

    /// Each partition's committed values, in order, as its leader has them.
    pub fn committed(&self, topic: &str) -> Vec<Vec<String>> {
        let image = self.image();
        let values = |(id, state): (_, &Arc<PartitionState>)| {
            let leader = state.leader.filter(|node| self.view(*node, id).is_some());
            leader.into_iter().flat_map(|node| rows(self, node, id)).filter_map(|row| row.value).collect()
        };
        image.topic(topic).expect("the topic exists").states().map(values).collect()
    }
}
