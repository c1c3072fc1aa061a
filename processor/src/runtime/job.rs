//! A job's life under one coordinator: attempts, until one ends it.
//!
//! Nothing is carried from one attempt to the next. Each fences its predecessor and restores from
//! the changelog, so a commit whose outcome is unknown is never guessed at.

use std::sync::Arc;
use std::time::Duration;

use skidway_plan::JobPlan;

use super::attempt::{self, Ending};
use super::control::Order;
use super::{Control, Setback, Site};
use crate::failure::contain;
use crate::host::race;
use crate::state::Head;
use crate::{Changelog, Failure, Log};

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Job {
    pub name: String,
    pub plan: JobPlan,
    /// From 1 to the changelog's key groups. It may differ from one run to the next.
    pub parallelism: u16,
    pub changelog: Changelog,
    /// Whether to pass over lost input at the start, instead of failing. Input lost later fails the job again.
    pub skip_lost: bool,
    pub limits: Limits,
}

#[derive(Clone, Debug)]
pub struct Limits {
    /// How much input one epoch takes, over all source tasks.
    pub epoch_bytes: usize,
    /// The most output that the open epoch may hold on one node.
    pub output_bytes: usize,
    /// The least time between the starts of two commits that only output asks for.
    pub min_epoch: Duration,
    /// The longest that anything stays uncommitted.
    pub max_epoch: Duration,
    /// How many groups a window task may fire in an epoch, beyond those that it opened in it.
    pub firings_per_epoch: usize,
    /// The memory for the job's state on one node, unless its plan says. A node without stores has no limit.
    pub state_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A bounded job has committed all of its output.
    Finished,
    Stopped,
    Failed(String),
    /// [`Control::abandon`] was called. A transaction may be open.
    Abandoned,
}

/// What one attempt leaves to the next.
pub(super) struct Run<'a> {
    pub job: Arc<Job>,
    pub site: &'a Arc<Site>,
    pub log: &'a Arc<dyn Log>,
    pub control: &'a Control,
    pub skip_lost: bool,
    backoff: Duration,
}

impl Job {
    /// Coordinates the job, as work of the site's host. Its tasks on this node have ended when it returns.
    pub async fn run(self, site: &Arc<Site>, log: &Arc<dyn Log>, control: &Control) -> Outcome {
        let (id, skip_lost) = (self.changelog.topic.id, self.skip_lost);
        let run = Run { job: Arc::new(self), site, log, control, skip_lost, backoff: FIRST_BACKOFF };
        let abandoned = async {
            control.ordered_beyond(Order::Stop).await;
            Outcome::Abandoned
        };
        let outcome = match race(abandoned, run.attempts()).await {
            // The attempts take the order for a stop, and may finish that without ever waiting.
            Outcome::Stopped if control.order() == Order::Abandon => Outcome::Abandoned,
            outcome => outcome,
        };
        site.vacated(site.next_attempt(id, log.generation())).await;
        outcome
    }
}

impl Run<'_> {
    pub fn handle_commit(&mut self) {
        self.backoff = FIRST_BACKOFF;
    }

    async fn attempts(mut self) -> Outcome {
        let outcome = loop {
            if self.control.order() >= Order::Stop {
                break Outcome::Stopped;
            }
            match contain(attempt::run(&mut self)).await {
                Ok(Ending::Finished) => return Outcome::Finished,
                Ok(Ending::Stopped) => return Outcome::Stopped,
                Ok(Ending::Outgrown) => tracing::info!(job = self.job.name, "found new partitions"),
                Ok(Ending::Moved) => tracing::info!(job = self.job.name, "moving tasks, as the nodes have changed"),
                Err(Failure::Fatal(cause)) => break Outcome::Failed(cause),
                Err(Failure::Transient(cause)) => self.back_off(cause).await,
            }
        };

        // The last attempt may have left a transaction open, which would hold back its sink's readers.
        loop {
            match contain(self.settle()).await {
                Ok(head) => {
                    let progress = head.progress.unwrap_or_default();
                    self.control.set_progress(progress);
                    return if progress.finished { Outcome::Finished } else { outcome };
                }
                Err(Failure::Fatal(_)) => return outcome,
                Err(Failure::Transient(cause)) => self.back_off(cause).await,
            }
        }
    }

    async fn settle(&self) -> Result<Head, Failure> {
        self.log.fence().await?;
        Head::read(&**self.log, self.site, &self.job).await
    }

    /// A new order cuts the wait short.
    async fn back_off(&mut self, cause: String) {
        tracing::warn!(job = self.job.name, "trying again in {:?}: {cause}", self.backoff);
        self.control.restart(Setback { at_ms: self.log.now_ms(), cause });
        self.site.host.timeout(self.backoff, self.control.ordered_beyond(self.control.order())).await;
        self.backoff = MAX_BACKOFF.min(self.backoff * 2);
    }
}
