//! What one node does for an attempt, apart from running tasks: it restores and starts them, and appends what they make.

use std::sync::Arc;
use std::time::Duration;

use super::attempt::check_operators;
use super::crew::Crew;
use super::message::{Command, Report};
use super::task::Task;
use super::{Job, topology};
use crate::failure::contain;
use crate::host::race;
use crate::key::{KeyGroup, KeyGroups};
use crate::log::append_all;
use crate::state::Restored;
use crate::{Batches, Failure, Log, Ticket};

const KEEP_WRITTEN: Duration = Duration::from_secs(15);

/// Returns when the attempt ends, or the crew is stopped. A failure goes to the coordinator, which decides.
pub(super) async fn serve(crew: &Arc<Crew>, job: impl Future<Output = Result<(Arc<Job>, Arc<dyn Log>), Failure>>) {
    let work = async {
        let Err(failure) = contain(async { obey(crew, job.await?).await }).await else { return };
        crew.report(Report::Failed(failure.clone()));
        loop {
            match crew.next_command().await {
                Command::Write(_) | Command::Rewrite(_) => crew.report(Report::Written(Err(failure.clone()))),
                Command::End => return,
                _ => {}
            }
        }
    };
    race(crew.stopped(), work).await;
}

async fn obey(crew: &Arc<Crew>, (job, log): (Arc<Job>, Arc<dyn Log>)) -> Result<(), Failure> {
    crew.site.vacated(crew.deployment.attempt).await;
    let mut tasks = restore(crew, &job, &*log).await?;
    crew.report(Report::Ready);
    // The last epoch's batches, while its transaction may yet have to be written again.
    let mut written = None;
    loop {
        let next = crew.next_command();
        let command = if written.is_some() { crew.host().timeout(KEEP_WRITTEN, next).await } else { Some(next.await) };
        match command {
            Some(Command::Start) => {
                for task in std::mem::take(&mut tasks) {
                    let (name, log, presence) = (format!("task-{}", task.id().0), log.clone(), crew.presence());
                    let work = async move {
                        task.run(log).await;
                        drop(presence);
                    };
                    crew.host().spawn(name, Box::pin(work))?;
                }
            }
            Some(Command::Write(ticket)) => write(crew, &*log, ticket, Some(written.insert(crew.take_closed()))).await,
            Some(Command::Rewrite(ticket)) => write(crew, &*log, ticket, written.as_ref()).await,
            Some(Command::Barrier) | None => written = None,
            Some(Command::End) => return Ok(()),
        }
    }
}

async fn write(crew: &Crew, log: &dyn Log, ticket: Ticket, batches: Option<&Batches>) {
    let appended = contain(async {
        let batches = batches.ok_or_else(|| Failure::Transient("an epoch took too long to commit".into()))?;
        append_all(log, ticket, batches.clone()).await
    });
    crew.report(Report::Written(appended.await));
}

async fn restore(crew: &Arc<Crew>, job: &Arc<Job>, log: &dyn Log) -> Result<Vec<Task>, Failure> {
    let (node, layout) = (crew.site.node, &crew.deployment.layout);
    if !layout.fits(job) {
        let coordinator = crew.deployment.coordinator;
        let cause = format!("nodes {coordinator} and {node} plan the job differently, as different versions may");
        return Err(Failure::Transient(cause));
    }
    let groups = KeyGroups(job.changelog.key_groups);
    let owns = |group: KeyGroup| layout.slots.get(groups.owner(group, layout.slots.len())) == Some(&node);
    let restored = Restored::read(log, &crew.site, job, &crew.deployment.head, &owns).await?;
    check_operators(job, restored.operators())?;
    topology::build(crew, job, restored, log.now_ms())
}
