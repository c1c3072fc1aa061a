//! What a job's node does before and after a run, without its tasks.

use skidway_plan::JobPlan;
use skidway_processor::{Failure, Verdict, do_chores};
use tokio::sync::watch;

use super::log::BrokerLog;
use super::record::JobRecord;
use super::{JobError, Jobs, compile};

impl Jobs {
    /// The plan that every node runs for this record.
    pub(super) async fn plan(&self, record: &JobRecord) -> Result<JobPlan, JobError> {
        let mut plan = compile(record.sql.clone()).await?;
        plan.settings.skips.clone_from(&record.skips);
        if record.draining {
            plan.bound_sources();
        }
        Ok(plan)
    }

    /// Makes the changelog ready for the record's revision. [`JobError::Invalid`] fails the job.
    pub(super) async fn do_chores(
        &self,
        job: skidway_processor::Job,
        generation: u64,
        record: &JobRecord,
    ) -> Result<(), JobError> {
        let (_cancel, cancelled) = watch::channel(());
        let log = BrokerLog::new(&self.broker, &job.name.as_str().into(), record, generation, cancelled);
        let chores = record.chores.clone();
        on_thread(move || do_chores(&log, &job.changelog, &chores)).await
    }

    /// Looks for the record that made `job` fail. If the search cannot be made, the cause stands as it is.
    pub(super) async fn blame(&self, job: skidway_processor::Job, cause: &str) -> Verdict {
        let (_cancel, cancelled) = watch::channel(());
        let (log, theirs) = (BrokerLog::for_reading(&self.broker, cancelled), cause.to_owned());
        on_thread(move || job.find_culprit(&log, &theirs)).await.unwrap_or_else(|error| {
            tracing::warn!("cannot look for the record that failed a job: {error}");
            Verdict::of(cause)
        })
    }
}

async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, JobError> {
    let (sender, done) = tokio::sync::oneshot::channel();
    // Expressions are evaluated by recursion.
    let thread = std::thread::Builder::new().name("job-chores".into()).stack_size(16 << 20);
    thread.spawn(move || sender.send(work()).is_ok()).map_err(|error| JobError::Unavailable(error.to_string()))?;
    Ok(done.await.map_err(|_| JobError::Invalid("the job's thread panicked".into()))??)
}

impl From<Failure> for JobError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Fatal(cause) => Self::Invalid(cause),
            Failure::Transient(cause) => Self::Unavailable(cause),
        }
    }
}
