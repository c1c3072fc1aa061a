//! One node as jobs see it. It outlives their attempts, and has at most one crew for each job: the latest.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use skidway_protocol::{NodeId, TopicId};

use super::crew::Crew;
use super::message::{Answer, AttemptId, Deployment, Offer, Report, Request, decode, encode};
use super::{link, torn_down, worker};
use crate::shared::Shared;
use crate::{Changelog, Failure, Host, Peers, Stores, Threads};

pub struct Site {
    pub(super) node: NodeId,
    pub host: Arc<dyn Host>,
    pub(super) peers: Option<Arc<dyn Peers>>,
    pub(crate) stores: Stores,
    state: Shared<State>,
}

#[derive(Default)]
struct State {
    crews: BTreeMap<TopicId, Arc<Crew>>,
    /// How much work each attempt still has here, stopped or not.
    present: BTreeMap<AttemptId, usize>,
    attempts: u64,
    is_leaving: bool,
}

/// Counts a piece of an attempt's work as present, until it is dropped.
pub(super) struct Presence {
    site: Arc<Site>,
    attempt: AttemptId,
}

/// Dropping it stops the crew.
pub(super) struct Enrolled {
    pub crew: Arc<Crew>,
    _presence: Presence,
}

impl Site {
    pub fn new(node: NodeId, host: Arc<dyn Host>, peers: Option<Arc<dyn Peers>>, stores: Stores) -> Arc<Self> {
        Arc::new(Self { node, host, peers, stores, state: Shared::default() })
    }

    /// A site on real threads, in no cluster.
    pub fn alone() -> Arc<Self> {
        Self::new(NodeId(0), Arc::new(Threads), None, Stores::default())
    }

    /// Serves a [`Peers::call`]. It never waits, and leaves a job's work to the job's threads.
    pub fn answer(self: &Arc<Self>, request: &[u8]) -> Bytes {
        encode(&decode(request).and_then(|request| self.serve(request)).unwrap_or_else(Answer::Refused))
    }

    /// Takes no new tasks, and asks other nodes' coordinators to commit and move theirs. Returns once they have.
    pub async fn leave(&self) {
        for crew in self.refuse_newcomers().iter().filter(|crew| crew.deployment.coordinator != self.node) {
            crew.report(Report::Move);
        }
        self.state.until(|state| state.crews.values().all(|crew| crew.deployment.coordinator == self.node)).await;
    }

    /// Stops every task at once. Returns once all have ended.
    pub async fn close(&self) {
        self.refuse_newcomers().iter().for_each(|crew| crew.stop());
        self.state.until(|state| state.present.is_empty()).await;
    }

    fn refuse_newcomers(&self) -> Vec<Arc<Crew>> {
        self.state.change(|state| {
            state.is_leaving = true;
            state.crews.values().cloned().collect()
        })
    }

    fn serve(self: &Arc<Self>, request: Request) -> Result<Answer, String> {
        match request {
            Request::Survey { job } => self.offer(&job).map(Answer::Offer).ok_or_else(|| "it is stopping".into()),
            Request::Deploy { deployment, recipe } => {
                let enrolled = self.enrol(*deployment)?;
                let work = async move {
                    let follow = async {
                        let peers = enrolled.crew.site.peers.as_ref().ok_or_else(torn_down)?;
                        peers.follow(recipe).await.map(|(job, log)| (Arc::new(job), log))
                    };
                    if link::start(&enrolled.crew).is_ok() {
                        worker::serve(&enrolled.crew, follow).await;
                    }
                };
                self.host.spawn("job-worker".into(), Box::pin(work)).map_err(|failure| failure.to_string())?;
                Ok(Answer::Done)
            }
            Request::Deliver { attempt, from, number, messages } => {
                let crew = self.state.read(|state| state.crews.get(&attempt.job).cloned());
                let crew = crew.filter(|crew| crew.deployment.attempt == attempt && !crew.is_stopped());
                crew.ok_or("it no longer takes part in the job")?.deliver(from, number, messages).map(|()| Answer::Done)
            }
        }
    }

    pub(super) async fn ask(&self, node: NodeId, request: &Request) -> Result<Answer, Failure> {
        self.call(node, encode(request)).await
    }

    pub(super) async fn call(&self, node: NodeId, request: Bytes) -> Result<Answer, Failure> {
        let answer = self.peers.as_ref().ok_or_else(torn_down)?.call(node, request).await?;
        Ok(decode(&answer).unwrap_or_else(Answer::Refused))
    }

    pub(super) fn offer(&self, changelog: &Changelog) -> Option<Offer> {
        let (job, warm) = (changelog.topic.id, self.stores.warm(changelog));
        self.state.read(|state| {
            let others = state.crews.iter().filter(|(other, _)| **other != job);
            let tasks = others.map(|(_, crew)| crew.own_tasks().count()).sum();
            (!state.is_leaving).then_some(Offer { tasks, warm })
        })
    }

    pub(super) fn next_attempt(&self, job: TopicId, generation: u64) -> AttemptId {
        self.state.change(|state| {
            state.attempts += 1;
            AttemptId { job, generation, number: state.attempts }
        })
    }

    /// Makes a crew for the deployment, in place of an earlier attempt's. A later attempt's is never displaced.
    pub(super) fn enrol(self: &Arc<Self>, deployment: Deployment) -> Result<Enrolled, String> {
        let (attempt, is_own) = (deployment.attempt, deployment.coordinator == self.node);
        let (crew, presence) = (Arc::new(Crew::new(self.clone(), deployment)), self.presence(attempt));
        let displaced = self.state.change(|state| match state.crews.get(&attempt.job) {
            Some(known) if known.deployment.attempt >= attempt => Err("a later attempt at the job has begun"),
            _ if state.is_leaving && !is_own => Err("it is stopping"),
            _ => Ok(state.crews.insert(attempt.job, crew.clone())),
        })?;
        displaced.inspect(|crew| crew.stop());
        Ok(Enrolled { crew, _presence: presence })
    }

    pub(super) fn presence(self: &Arc<Self>, attempt: AttemptId) -> Presence {
        self.state.change(|state| *state.present.entry(attempt).or_default() += 1);
        Presence { site: self.clone(), attempt }
    }

    /// Returns once nothing is left here of the job's attempts before this one.
    pub(super) async fn vacated(&self, attempt: AttemptId) {
        let first = AttemptId { generation: 0, number: 0, ..attempt };
        self.state.until(|state| state.present.range(first..attempt).next().is_none()).await;
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.site.state.change(|state| match state.present.get_mut(&self.attempt) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(state.present.remove(&self.attempt)),
        });
    }
}

impl Drop for Enrolled {
    fn drop(&mut self) {
        self.crew.stop();
        self.crew.site.state.change(|state| state.crews.retain(|_, crew| !Arc::ptr_eq(crew, &self.crew)));
    }
}
