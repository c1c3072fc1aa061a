//! Streaming a savepoint to a caller.

use std::sync::Arc;
use std::time::Duration;

use skidway_plan::{State, StateName};
use skidway_processor::savepoint::{Framer, Manifest, Summary, take};
use skidway_processor::{Changelog, Failure, Pending};
use tokio::sync::mpsc;

use super::lease::Lease;
use crate::caller::Caller;
use crate::job::log::BrokerLog;
use crate::job::orders::{check_changeable, refusal};
use crate::job::record::JobRecord;
use crate::job::{JobError, Jobs};

/// Pieces on their way to the caller. Beyond them, the reading waits.
const QUEUED_PIECES: usize = 2;
/// Compaction waits for the caller too, so the caller cannot take for ever.
const MAX_STALL: Duration = Duration::from_secs(60);
/// On one node, at a time.
pub(in crate::job) const MAX_SAVEPOINTS: usize = 8;
const VERB: &str = "saved";

impl Jobs {
    /// The file, in pieces. A failure after the first is the file's last frame. Dropping the receiver ends the work.
    pub async fn savepoint(self: &Arc<Self>, name: &str) -> Result<mpsc::Receiver<Vec<u8>>, JobError> {
        let permit =
            self.savepoints.clone().try_acquire_owned().map_err(|_| {
                JobError::Unavailable(format!("this node is already writing {MAX_SAVEPOINTS} savepoints"))
            })?;
        self.catch_up().await?;
        let (_, record) = self.find(name)?;
        check_changeable(name, VERB, &record)?;
        if record.draining {
            return Err(refusal(name, VERB, "is being drained"));
        }
        let changelog = record.changelog.ok_or_else(|| refusal(name, VERB, "has never run"))?;
        if !self.broker.image().topics.contains_key(&changelog.topic) {
            return Err(refusal(name, VERB, "has lost its changelog topic"));
        }
        let job = self.runtime_job(name, &record, changelog, self.plan(&record).await?);
        let mut states = self.states(&job.plan, &record.owner);
        // What an update has yet to delete or to start is not there to be saved.
        states
            .retain(|State { name, .. }| !record.chores.discard.contains(name) && !record.chores.start.contains(name));
        let framer = Framer::new(&Manifest {
            job: name.into(),
            sql: record.sql.clone(),
            parallelism: record.parallelism,
            key_groups: record.key_groups,
            states,
            stored_columns: job.plan.stored_columns,
        });

        let lease = Lease::take(&self.broker, record.changelog_name()).await?;
        let ((pieces, receiver), jobs, name) = (mpsc::channel(QUEUED_PIECES), self.clone(), name.to_owned());
        tokio::spawn(async move {
            let copy = jobs.clone().copy(job.changelog, record.chores.discard.clone(), framer, pieces.clone());
            let Ok((framer, outcome)) = jobs.site.host.run("job-savepoint", copy).await else { return };
            let outcome = match outcome {
                Ok(summary) => jobs.check_unchanged(&name, &record).await.map(|()| summary),
                Err(failure) => Err(failure.into()),
            };
            // After a failure the lease runs on, so that no compaction is under way at the next try.
            if let Some(lease) = Some(lease).filter(|_| outcome.is_ok()) {
                lease.release().await;
            }
            drop(permit);
            let outcome = outcome.map_err(|error| error.to_string());
            let _ = pieces.send(framer.finish(outcome.as_ref().map_err(String::as_str))).await;
        });
        Ok(receiver)
    }

    async fn copy(
        self: Arc<Self>,
        changelog: Changelog,
        omitted: Vec<StateName>,
        mut framer: Framer,
        pieces: mpsc::Sender<Vec<u8>>,
    ) -> (Framer, Result<Summary, Failure>) {
        let host = self.site.host.clone();
        let send = move |piece: Vec<u8>| -> Pending<'static, ()> {
            let (pieces, host) = (pieces.clone(), host.clone());
            Box::pin(async move {
                let sent = host.timeout(MAX_STALL, pieces.send(piece)).await.and_then(Result::ok);
                sent.ok_or_else(|| Failure::Transient(format!("the caller has read nothing for {MAX_STALL:?}")))
            })
        };
        let log = BrokerLog::for_reading(&self.broker, &Caller::Program, None);
        let outcome = take(&log, &*self.site.host, &changelog, &omitted, (&mut framer, &send)).await;
        (framer, outcome)
    }

    /// The manifest describes the job as it was at the start, and so must fit the epoch that was reached.
    async fn check_unchanged(&self, name: &str, before: &JobRecord) -> Result<(), JobError> {
        self.catch_up().await?;
        let (_, now) = self.find(name)?;
        if (now.id, now.revision, &now.chores) != (before.id, before.revision, &before.chores) {
            return Err(JobError::Unavailable("the job was changed meanwhile; try again".into()));
        }
        Ok(())
    }
}
