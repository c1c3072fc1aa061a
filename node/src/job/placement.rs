//! One generation of one job on this node: carrying out what its record says, until the generation ends.

use std::sync::Arc;
use std::time::Duration;

use skidway_broker::metadata::{Configs, Image, Job};
use skidway_broker::{Broker, Latest, Refusal};
use skidway_config::NodeSettings;
use skidway_plan::JobPlan;
use skidway_processor::{Control, Limits, Log, Outcome, Status, Verdict};
use tokio::sync::Notify;

use super::log::{BrokerLog, fence};
use super::record::{ChangelogRecord, JobRecord, Stage};
use super::{JobError, Jobs};

const MAX_CAUSE_BYTES: usize = 4096;
const RETRY_PAUSE_MS: u64 = 200;
pub(super) const MAX_CHANGELOG_BATCH_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shutdown {
    No,
    Gently,
    Now,
}

/// A job that has no node, as when none runs jobs, is still stopped or deleted: by the first live node.
pub(super) fn is_responsible(broker: &Broker, image: &Image, job: &Job) -> bool {
    let first_live = || image.live_brokers().map(|(node, _)| node).next();
    job.runnable && job.node.or_else(first_live) == Some(broker.node_id())
}

pub(super) fn limits(settings: &NodeSettings) -> Limits {
    Limits {
        epoch_bytes: settings.job_epoch_max_bytes as usize,
        output_bytes: settings.job_epoch_max_output_bytes as usize,
        min_epoch: Duration::from_millis(settings.job_epoch_min_ms as u64),
        max_epoch: Duration::from_millis(settings.job_epoch_max_ms as u64),
        firings_per_epoch: settings.job_epoch_max_firings as usize,
        state_bytes: settings.job_state_memory_bytes as usize,
    }
}

impl Jobs {
    pub(super) fn runtime_job(
        &self,
        name: &str,
        record: &JobRecord,
        changelog: ChangelogRecord,
        plan: JobPlan,
    ) -> skidway_processor::Job {
        let limits = limits(&self.broker.settings());
        skidway_processor::Job {
            name: name.into(),
            plan,
            parallelism: record.parallelism,
            changelog: changelog.for_runtime(record.key_groups),
            skip_lost: record.stage == Stage::Active { skip_lost: true },
            limits,
        }
    }
}

pub(super) struct Placement {
    jobs: Arc<Jobs>,
    name: Arc<str>,
    generation: u64,
    shutdown: Arc<Latest<Shutdown>>,
}

impl Placement {
    pub fn new(jobs: Arc<Jobs>, job: &Job, shutdown: Arc<Latest<Shutdown>>) -> Self {
        Self { jobs, name: job.name.clone(), generation: job.generation, shutdown }
    }

    pub async fn keep(self) {
        while self.shutdown.get() == Shutdown::No {
            let image = self.jobs.broker.image();
            let Some(job) = self.own_job(&image) else { break };
            let outcome = match JobRecord::of(job) {
                Ok(record) if is_responsible(&self.jobs.broker, &image, job) => self.step(job, record).await,
                Ok(_) => Ok(()),
                Err(error) => {
                    tracing::error!("{error}");
                    Ok(())
                }
            };
            let next = async {
                match outcome {
                    Ok(()) => drop(self.jobs.broker.wait_for_image(|newer| newer.index > image.index).await),
                    Err(error) => {
                        tracing::warn!(job = &*self.name, "trying again: {error}");
                        self.jobs.broker.host().sleep(RETRY_PAUSE_MS).await;
                    }
                }
            };
            self.until(Shutdown::Gently, next).await;
        }
        self.jobs.controls.set(self.generation, None);
    }

    /// Does what the record asks. Success means that nothing more is to be done until the metadata changes.
    async fn step(&self, job: &Job, record: JobRecord) -> Result<(), JobError> {
        let (outcome, status) = match (&record.stage, record.changelog) {
            (Stage::Stopped | Stage::Finished | Stage::Failed { .. }, _) => return Ok(()),
            (Stage::Active { .. }, _) if job.node.is_none() => return Ok(()),
            (Stage::Deleting, _) => {
                return self.until(Shutdown::Gently, self.delete(job, &record)).await.unwrap_or(Ok(()));
            }
            (Stage::Stopping, None) => (Outcome::Stopped, Status::default()),
            (Stage::Stopping, Some(changelog)) => self.run(&record, changelog, None).await?,
            (Stage::Active { .. }, None) => match self.until(Shutdown::Gently, self.create_changelog(&record)).await {
                Some(Err(JobError::Invalid(cause))) => (Outcome::Failed(cause), Status::default()),
                created => return created.unwrap_or(Ok(())),
            },
            (Stage::Active { .. }, Some(changelog)) if !record.chores.is_empty() => {
                match self.until(Shutdown::Gently, self.do_chores(&record, changelog)).await {
                    Some(Err(JobError::Invalid(cause))) => (Outcome::Failed(cause), Status::default()),
                    done => return done.unwrap_or(Ok(())),
                }
            }
            (Stage::Active { .. }, Some(changelog)) => match self.jobs.plan(&record).await {
                Err(JobError::Invalid(cause)) => match self.run(&record, changelog, None).await? {
                    (Outcome::Stopped, status) => (Outcome::Failed(cause), status),
                    other => other,
                },
                plan => self.run(&record, changelog, Some(plan?)).await?,
            },
        };
        let verdict = match &outcome {
            Outcome::Failed(cause) if status.has_run => self.until(Shutdown::Gently, self.blame(&record, cause)).await,
            Outcome::Failed(cause) => Some(Verdict::of(cause)),
            _ => None,
        };
        let revision = record.revision;
        let recorded = self.update(|record| {
            record.stage = match (&outcome, &verdict, &record.stage) {
                (Outcome::Abandoned, ..) | (.., Stage::Deleting) => return,
                (Outcome::Finished, ..) => Stage::Finished,
                (_, Some(Verdict { cause, culprit, spent }), _) if record.revision == revision => {
                    record.skips.retain(|skip| !spent.contains(skip));
                    record.culprit.clone_from(culprit);
                    Stage::Failed { cause: shortened(cause), started: status.has_run }
                }
                (.., Stage::Stopping) => Stage::Stopped,
                _ => record.stage.clone(),
            };
            record.progress = status.progress.unwrap_or(record.progress);
        });
        self.until(Shutdown::Now, recorded).await.unwrap_or(Ok(()))
    }

    /// They are done again after any order that came meanwhile. The same chores do other things under other SQL.
    async fn do_chores(&self, record: &JobRecord, changelog: ChangelogRecord) -> Result<(), JobError> {
        self.jobs.controls.set(self.generation, None);
        self.jobs
            .do_chores(
                self.jobs.runtime_job(&self.name, record, changelog, JobPlan::default()),
                self.generation,
                record,
            )
            .await?;
        self.update(|newer| {
            if newer.revision == record.revision {
                newer.chores = Default::default();
            }
        })
        .await
    }

    async fn blame(&self, record: &JobRecord, cause: &str) -> Verdict {
        match (record.changelog, self.jobs.plan(record).await) {
            (Some(changelog), Ok(plan)) => {
                self.jobs.blame(self.jobs.runtime_job(&self.name, record, changelog, plan), &record.owner, cause).await
            }
            _ => Verdict::of(cause),
        }
    }

    /// Runs the job on a thread until it ends. Without a plan it only settles the job's transaction, and stops.
    async fn run(
        &self,
        record: &JobRecord,
        changelog: ChangelogRecord,
        plan: Option<JobPlan>,
    ) -> Result<(Outcome, Status), JobError> {
        let phase_changed = Arc::new(Notify::new());
        let theirs = phase_changed.clone();
        let control = Arc::new(Control::new(move || theirs.notify_one()));
        if plan.is_none() {
            control.stop();
        }
        let log: Arc<dyn Log> = Arc::new(BrokerLog::new(&self.jobs.broker, &self.name, record, self.generation));
        let job = self.jobs.runtime_job(&self.name, record, changelog, plan.unwrap_or_default());
        let (site, theirs) = (self.jobs.site.clone(), control.clone());
        let mut ended = self.jobs.site.host.run("job", async move { job.run(&site, &log, &theirs).await });
        self.jobs.controls.set(self.generation, Some(control.clone()));

        let outcome = tokio::select! {
            biased;
            outcome = &mut ended => outcome,
            _ = self.until(Shutdown::Now, self.steer(record.revision, &control, &phase_changed)) => {
                control.abandon();
                ended.await
            }
        };
        let outcome = outcome.unwrap_or_else(|failure| Outcome::Failed(failure.to_string()));
        match &outcome {
            Outcome::Failed(cause) => tracing::warn!(job = &*self.name, cause, "the job has failed"),
            _ => tracing::info!(job = &*self.name, ?outcome, "the job's run on this node is over"),
        }
        Ok((outcome, control.status()))
    }

    /// Passes orders on to a run. Returns once the run is no longer this node's to finish.
    async fn steer(&self, revision: u64, control: &Control, phase_changed: &Notify) {
        let broker = &self.jobs.broker;
        loop {
            let (image, shutdown) = (broker.image(), self.shutdown.get());
            let Some(job) = self.own_job(&image).filter(|job| is_responsible(broker, &image, job)) else { return };
            let Ok(record) = JobRecord::of(job) else { return };
            match record.stage {
                Stage::Active { skip_lost } if (skip_lost || record.applied < revision) && control.status().has_run => {
                    let spent = self.update(|record| {
                        record.applied = revision;
                        if let Stage::Active { skip_lost } = &mut record.stage {
                            *skip_lost = false;
                        }
                    });
                    if spent.await.is_err() {
                        self.jobs.broker.host().sleep(RETRY_PAUSE_MS).await;
                        continue;
                    }
                }
                Stage::Active { .. } if shutdown == Shutdown::No && record.revision == revision => {}
                Stage::Active { .. } | Stage::Stopping => control.stop(),
                _ => return,
            }
            tokio::select! {
            biased;
                _ = broker.wait_for_image(|newer| newer.index > image.index) => {}
                _ = self.shutdown.wait_for(|now| *now != shutdown) => {}
                () = phase_changed.notified() => {}
            }
        }
    }

    async fn create_changelog(&self, record: &JobRecord) -> Result<(), JobError> {
        let changelog = self.jobs.create_changelog(record, Configs::new()).await?;
        self.update(|record| record.changelog = record.changelog.or(Some(changelog))).await
    }

    /// The record goes last, so that a crash at any step leaves it for the next node to finish.
    async fn delete(&self, job: &Job, record: &JobRecord) -> Result<(), JobError> {
        let broker = &self.jobs.broker;
        if record.changelog.is_some() {
            fence(broker, &record.transactional_id(), self.generation).await.map_err(Refusal::from)?;
            broker.delete_job_offsets(&self.name).await.map_err(Refusal::from)?;
        }
        if let Some(changelog) = broker.image().topic(&record.changelog_name()) {
            broker.delete_topic(changelog.id).await?;
        }
        broker.delete_job(&self.name, job.version).await?;
        tracing::info!(job = &*self.name, "deleted the job");
        Ok(())
    }

    /// Changes the job's record, unless this generation is over.
    async fn update(&self, change: impl Fn(&mut JobRecord)) -> Result<(), JobError> {
        let change = |job: &Job, record: &mut JobRecord| {
            if job.generation == self.generation {
                change(record);
            }
            Ok(())
        };
        match self.jobs.update(&self.name, change).await {
            Ok(_) | Err(JobError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn own_job<'a>(&self, image: &'a Image) -> Option<&'a Arc<Job>> {
        image.jobs.get(&self.name).filter(|job| job.generation == self.generation)
    }

    /// Gives `work` up, with `None`, when the node's shutdown gets this far.
    async fn until<T>(&self, reached: Shutdown, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            _ = self.shutdown.wait_for(|now| *now >= reached) => None,
        }
    }
}

/// A cause can quote a record, and the metadata must stay small.
fn shortened(cause: &str) -> String {
    let kept = cause.floor_char_boundary(MAX_CAUSE_BYTES);
    format!("{}{}", &cause[..kept], if kept < cause.len() { "..." } else { "" })
}
