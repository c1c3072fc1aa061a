//! A job's life on one node: attempts, until one ends it.
//!
//! Nothing is carried from one attempt to the next. Each fences its predecessor and restores from
//! the changelog, so a commit whose outcome is unknown is never guessed at.

use std::sync::Arc;
use std::time::Duration;

use skidway_plan::JobPlan;

use super::attempt::{Attempt, Ending};
use super::control::Order;
use super::{Control, Phase};
use crate::failure::contain;
use crate::state::Restored;
use crate::{Changelog, Failure, Log};

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(2);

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
    /// The least time between the starts of two commits that only output asks for.
    pub min_epoch: Duration,
    /// The longest that anything stays uncommitted.
    pub max_epoch: Duration,
    /// How many groups a window task may fire in an epoch, beyond those that it opened in it.
    pub firings_per_epoch: usize,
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

impl Job {
    /// Runs the job on this thread and on threads of its own, all of which have ended when it returns.
    pub fn run(&self, log: &Arc<dyn Log>, control: &Control) -> Outcome {
        let (mut backoff, mut skip_lost) = (FIRST_BACKOFF, self.skip_lost);
        let outcome = loop {
            match control.order() {
                Order::Run => {}
                Order::Stop => break Outcome::Stopped,
                Order::Abandon => return Outcome::Abandoned,
            }
            let ending = contain(|| {
                let attempt = Attempt::restore(self, log, control, skip_lost)?;
                skip_lost = false;
                attempt.run(|| backoff = FIRST_BACKOFF)
            });
            match ending {
                Ok(Ending::Finished) => return Outcome::Finished,
                Ok(Ending::Stopped) => return Outcome::Stopped,
                Ok(Ending::Abandoned) => return Outcome::Abandoned,
                Ok(Ending::Outgrown) => tracing::info!(job = self.name, "found new partitions"),
                Err(Failure::Fatal(cause)) => break Outcome::Failed(cause),
                Err(Failure::Transient(cause)) => self.back_off(control, &mut backoff, cause),
            }
        };

        // The last attempt may have left a transaction open, which would hold back its sink's readers.
        while control.order() != Order::Abandon {
            match contain(|| log.fence().and_then(|_| Restored::read_progress(&**log, &self.changelog))) {
                Ok(progress) => {
                    let progress = progress.unwrap_or_default();
                    control.set_progress(progress);
                    return if progress.finished { Outcome::Finished } else { outcome };
                }
                Err(Failure::Fatal(_)) => return outcome,
                Err(Failure::Transient(cause)) => self.back_off(control, &mut backoff, cause),
            }
        }
        Outcome::Abandoned
    }

    fn back_off(&self, control: &Control, backoff: &mut Duration, cause: String) {
        if control.order() != Order::Abandon {
            tracing::warn!(job = self.name, "trying again in {backoff:?}: {cause}");
            control.set_phase(Phase::Restarting(cause));
            control.pause(*backoff);
            *backoff = MAX_BACKOFF.min(*backoff * 2);
        }
    }
}
