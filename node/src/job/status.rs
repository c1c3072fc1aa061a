//! What a job is doing now: its record, joined with what the node that runs it says.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skidway_broker::metadata::Job;
use skidway_broker::{Broker, Rights};
use skidway_processor::facts::Facts;
use skidway_processor::{Control, Phase, Status};

use super::access::may_see;
use super::record::{JobRecord, Stage};
use super::{JobError, JobState, JobView, Jobs, Pending};
use crate::caller::Caller;

const ASK_TIMEOUT_MS: u64 = 2_000;
/// How long the tasks of a job have to say what they are waiting for.
const INQUIRY_MS: u64 = 1_000;

/// The runs on this node, by generation, which no two placements of any jobs share.
#[derive(Clone, Default)]
pub(super) struct Controls(Arc<Mutex<BTreeMap<u64, Arc<Control>>>>);

/// Between nodes, as JSON. New variants go at the end.
#[derive(Serialize, Deserialize)]
enum Question {
    Status { generation: u64 },
    Facts { generation: u64 },
}

impl Controls {
    /// Controls whose status other nodes can ask `broker` for.
    pub fn answering_for(broker: &Broker) -> Self {
        let controls = Self::default();
        let (theirs, host) = (controls.clone(), broker.host().clone());
        broker.set_node_handler(Box::new(move |question| {
            let (controls, host) = (theirs.clone(), host.clone());
            Box::pin(async move {
                let answer = match serde_json::from_slice(&question) {
                    Ok(Question::Status { generation }) => {
                        serde_json::to_vec(&controls.get(generation).map(|control| control.status()))
                    }
                    Ok(Question::Facts { generation }) if let Some(control) = controls.get(generation) => {
                        serde_json::to_vec(&control.inquire(host.sleep(INQUIRY_MS)).await)
                    }
                    _ => serde_json::to_vec(&()),
                };
                answer.expect("plain data always serializes").into()
            })
        }));
        controls
    }

    pub fn set(&self, generation: u64, control: Option<Arc<Control>>) {
        match control {
            Some(control) => self.0.lock().insert(generation, control),
            None => self.0.lock().remove(&generation),
        };
    }

    fn get(&self, generation: u64) -> Option<Arc<Control>> {
        self.0.lock().get(&generation).cloned()
    }
}

impl Jobs {
    pub async fn list(&self, caller: &Caller, rights: &Rights) -> Result<Vec<JobView>, JobError> {
        self.check_ready()?;
        let image = self.broker.image();
        let mut jobs =
            image.jobs.values().map(|job| Ok((job, JobRecord::of(job)?))).collect::<Result<Vec<_>, JobError>>()?;
        jobs.retain(|(job, record)| may_see(caller, rights, &job.name, record));
        Ok(join_all(jobs.into_iter().map(|(job, record)| self.view(job.clone(), record))).await)
    }

    pub async fn describe(&self, name: &str) -> Result<JobView, JobError> {
        self.check_ready()?;
        if self.find(name).is_err() {
            // It may have been submitted through another node a moment ago.
            self.catch_up().await?;
        }
        let (job, record) = self.find(name)?;
        Ok(self.view(job, record).await)
    }

    pub(super) async fn view(&self, job: Arc<Job>, record: JobRecord) -> JobView {
        let status = self.ask_status(&job).await;
        if status.is_none()
            && job.node.is_some()
            && let Some(Ok(())) = self.broker.host().timeout(ASK_TIMEOUT_MS, self.catch_up()).await
            && let Ok((job, newer)) = self.find(&job.name)
            && newer.id == record.id
        {
            // The run may just have ended, which its node recorded before it forgot the run.
            return joined(&job, newer, self.ask_status(&job).await);
        }
        joined(&job, record, status)
    }

    pub(super) async fn ask_status(&self, job: &Job) -> Option<Status> {
        self.ask(job, Question::Status { generation: job.generation }, ASK_TIMEOUT_MS).await
    }

    pub(super) async fn ask_facts(&self, job: &Job) -> Option<Facts> {
        self.ask(job, Question::Facts { generation: job.generation }, INQUIRY_MS + ASK_TIMEOUT_MS).await
    }

    async fn ask<T: DeserializeOwned>(&self, job: &Job, question: Question, timeout_ms: u64) -> Option<T> {
        let question = serde_json::to_vec(&question).ok()?;
        let answer = self
            .broker
            .host()
            .timeout(timeout_ms, self.broker.message_node(job.node?, question.into()))
            .await?
            .ok()??;
        serde_json::from_slice(&answer).ok()?
    }
}

fn joined(job: &Job, record: JobRecord, status: Option<Status>) -> JobView {
    let Status { phase, progress, restarts, has_run, tasks, .. } = status.unwrap_or_default();
    let (state, error, started) = match (&record.stage, phase) {
        (Stage::Finished, _) => (JobState::Finished, None, true),
        (Stage::Failed { cause, started }, _) => (JobState::Failed, Some(cause.clone()), *started),
        (Stage::Stopped, _) => (JobState::Stopped, None, false),
        (_, Phase::Running) => (JobState::Running, None, true),
        (_, Phase::Restarting(cause)) => (JobState::Restarting, Some(cause), has_run),
        (Stage::Stopping | Stage::Deleting, Phase::Starting) => (JobState::Stopped, None, false),
        (Stage::Active { .. }, Phase::Starting) => {
            (JobState::Restarting, job.node.is_none().then(|| "no live node runs jobs".into()), false)
        }
    };
    let pending = match record.stage {
        Stage::Stopping => Some(Pending::Stop),
        Stage::Deleting => Some(Pending::Delete),
        Stage::Active { .. } if record.draining => Some(Pending::Drain),
        Stage::Active { .. } if record.applied != record.revision => Some(Pending::Change),
        _ => None,
    };
    let progress = progress.unwrap_or(record.progress);
    JobView {
        name: job.name.to_string(),
        id: record.id,
        owner: record.owner.to_string(),
        state,
        pending,
        error,
        can_skip: record.culprit.is_some(),
        started,
        counters: progress.counters,
        epochs: progress.epochs,
        restarts,
        revision: record.revision,
        node: job.node,
        tasks: if state == JobState::Running { tasks } else { Vec::new() },
        parallelism: record.parallelism,
        key_groups: record.key_groups,
        changelog: record.changelog_name(),
        sources: record.sources,
        sinks: record.sinks,
        sql: record.sql,
    }
}
