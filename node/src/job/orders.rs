//! Stop, drain, resume, rescale and delete. Each only changes the job's record, and is harmless to repeat.

use skidway_plan::Skip;

use super::record::{JobRecord, Stage};
use super::submit::check_parallelism;
use super::{JobError, JobView, Jobs, Resumption};

/// Skips are kept in the cluster's metadata. A skipped record is forgotten once the job has committed past it.
const MAX_SKIPS: usize = 1_000;

impl Jobs {
    pub async fn stop(&self, name: &str) -> Result<JobView, JobError> {
        self.order(name, |record| {
            if let Stage::Active { .. } = record.stage {
                record.stage = Stage::Stopping;
            }
            Ok(())
        })
        .await
    }

    /// Ends the job's input where it now ends, so that the job fires its windows and finishes.
    pub async fn drain(&self, name: &str) -> Result<JobView, JobError> {
        self.mend_sinks(name).await?;
        self.order(name, |record| {
            match record.stage {
                Stage::Finished => return Ok(()),
                Stage::Active { .. } => {}
                Stage::Stopped => record.stage = Stage::Active { skip_lost: false },
                Stage::Failed { .. } => return Err(refusal(name, "drained", "has failed; resume it first")),
                Stage::Stopping => return Err(refusal(name, "drained", "has not stopped yet")),
                Stage::Deleting => return Err(refusal(name, "drained", "is being deleted")),
            }
            if !record.draining {
                (record.draining, record.chores.end_input) = (true, true);
                record.revision += 1;
            }
            Ok(())
        })
        .await
    }

    pub async fn resume(&self, name: &str, options: Resumption) -> Result<JobView, JobError> {
        self.mend_sinks(name).await?;
        let refuse = |why| Err(refusal(name, "resumed", why));
        self.order(name, |record| {
            match record.stage {
                Stage::Stopped | Stage::Failed { .. } => {}
                Stage::Active { .. } => return Ok(()),
                Stage::Stopping => return refuse("has not stopped yet"),
                Stage::Deleting => return refuse("is being deleted"),
                Stage::Finished if record.draining => return refuse("was drained, and has fired all of its windows"),
                Stage::Finished => return refuse("has finished"),
            }
            if options.skip_lost {
                // The same offsets may now be other records.
                record.skips.retain(|skip| matches!(skip, Skip::Row(_)));
            }
            match (options.skip_record, record.culprit.take()) {
                (false, _) => {}
                (true, None) => return refuse("did not fail on a record that it could skip"),
                (true, Some(_)) if record.skips.len() >= MAX_SKIPS => {
                    return refuse("has skipped too many records; mend its SQL with `skidway job update`");
                }
                (true, Some(culprit)) => record.skips.push(culprit),
            }
            record.stage = Stage::Active { skip_lost: options.skip_lost };
            Ok(())
        })
        .await
    }

    pub async fn rescale(&self, name: &str, parallelism: u16) -> Result<JobView, JobError> {
        self.order(name, |record| {
            check_changeable(name, "rescaled", record)?;
            check_parallelism(parallelism, record.key_groups, "which were fixed when it was created")?;
            if record.parallelism != parallelism {
                (record.parallelism, record.revision) = (parallelism, record.revision + 1);
            }
            Ok(())
        })
        .await
    }

    pub async fn delete(&self, name: &str) -> Result<JobView, JobError> {
        self.order(name, |record| {
            record.stage = Stage::Deleting;
            Ok(())
        })
        .await
    }

    /// Creates the missing sink topics of a job that is about to run again.
    async fn mend_sinks(&self, name: &str) -> Result<(), JobError> {
        self.catch_up().await?;
        let (_, record) = self.find(name)?;
        if matches!(record.stage, Stage::Stopped | Stage::Failed { .. }) {
            self.create_sinks(&record).await?;
        }
        Ok(())
    }

    async fn order(
        &self,
        name: &str,
        change: impl Fn(&mut JobRecord) -> Result<(), JobError>,
    ) -> Result<JobView, JobError> {
        self.catch_up().await?;
        let (job, record) = self.update(name, |_, record| change(record)).await?;
        Ok(self.view(job, record).await)
    }
}

/// Refuses a job that will never run again.
pub(super) fn check_changeable(name: &str, verb: &str, record: &JobRecord) -> Result<(), JobError> {
    match record.stage {
        Stage::Finished => Err(refusal(name, verb, "has finished")),
        Stage::Deleting => Err(refusal(name, verb, "is being deleted")),
        _ => Ok(()),
    }
}

pub(super) fn refusal(name: &str, verb: &str, why: &str) -> JobError {
    JobError::Conflict(format!("job {name:?} cannot be {verb}: it {why}"))
}
