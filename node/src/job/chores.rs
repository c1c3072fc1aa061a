//! What a job's node does before and after a run, without its tasks.

use skidway_plan::JobPlan;
use skidway_processor::{Failure, Verdict, do_chores};

use super::log::BrokerLog;
use super::record::JobRecord;
use super::{JobError, Jobs};
use crate::caller::Caller;

impl Jobs {
    /// The plan that every node runs for this record.
    pub(super) async fn plan(&self, record: &JobRecord) -> Result<JobPlan, JobError> {
        let mut plan = self.compile(record.sql.clone(), record.kept_columns.clone()).await?;
        plan.settings.skips.clone_from(&record.skips);
        if record.draining {
            plan.bound_sources();
        }
        Ok(plan)
    }

    /// Makes the changelog ready for the record's revision. [`JobError::Invalid`] fails the job.
    pub(super) async fn do_chores(
        &self,
        mut job: skidway_processor::Job,
        generation: u64,
        record: &JobRecord,
    ) -> Result<(), JobError> {
        // With no ends given to its sources yet, so that they still discover partitions.
        job.plan = self.plan(&JobRecord { draining: false, ..record.clone() }).await?;
        let log = BrokerLog::new(&self.broker, &job.name, record, generation);
        let (host, chores) = (self.site.host.clone(), record.chores.clone());
        let work = async move { do_chores(&log, &*host, &job, &chores).await };
        Ok(self.site.host.run("job-chores", work).await.flatten()?)
    }

    /// Looks for the record that made `job` fail. If the search cannot be made, the cause stands as it is.
    pub(super) async fn blame(&self, job: skidway_processor::Job, owner: &Caller, cause: &str) -> Verdict {
        let log = BrokerLog::for_reading(&self.broker, owner, Some(job.changelog.topic.id));
        let (host, theirs) = (self.site.host.clone(), cause.to_owned());
        let search = async move { job.find_culprit(&log, &*host, &theirs).await };
        self.site.host.run("job-chores", search).await.flatten().unwrap_or_else(|error| {
            tracing::warn!("cannot look for the record that failed a job: {error}");
            Verdict::of(cause)
        })
    }
}

impl From<Failure> for JobError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Fatal(cause) => Self::Invalid(cause),
            Failure::Transient(cause) => Self::Unavailable(cause),
        }
    }
}
