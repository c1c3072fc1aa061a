//! Stop, resume and delete. Each only changes the job's record, and is harmless to repeat.

use super::record::Stage;
use super::{JobError, JobView, Jobs};

impl Jobs {
    pub async fn stop(&self, name: &str) -> Result<JobView, JobError> {
        self.order(name, |stage| Ok(if let Stage::Active { .. } = stage { Stage::Stopping } else { stage })).await
    }

    pub async fn resume(&self, name: &str, skip_lost: bool) -> Result<JobView, JobError> {
        self.catch_up().await?;
        let (_, record) = self.find(name)?;
        if matches!(record.stage, Stage::Stopped | Stage::Failed { .. }) {
            self.create_sinks(&record).await?;
        }
        let refuse = |why: &str| Err(JobError::Conflict(format!("job {name:?} cannot be resumed: it {why}")));
        self.order(name, |stage| match stage {
            Stage::Stopped | Stage::Failed { .. } => Ok(Stage::Active { skip_lost }),
            Stage::Active { .. } => Ok(stage),
            Stage::Stopping => refuse("has not stopped yet"),
            Stage::Deleting => refuse("is being deleted"),
            Stage::Finished => refuse("has finished"),
        })
        .await
    }

    pub async fn delete(&self, name: &str) -> Result<JobView, JobError> {
        self.order(name, |_| Ok(Stage::Deleting)).await
    }

    async fn order(&self, name: &str, next: impl Fn(Stage) -> Result<Stage, JobError>) -> Result<JobView, JobError> {
        self.catch_up().await?;
        let (job, record) =
            self.update(name, |_, record| next(record.stage.clone()).map(|next| record.stage = next)).await?;
        Ok(self.view(job, record).await)
    }
}
