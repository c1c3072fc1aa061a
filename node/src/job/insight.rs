//! Looking into jobs without disturbing them: their outlines, and what a running one says of itself.

use skidway_broker::metadata::Image;
use skidway_processor::Status;
use skidway_processor::facts::Facts;

use super::record::{JobRecord, Stage};
use super::{JobError, JobView, Jobs};

/// What the metadata alone says of a job.
pub(crate) struct Outline {
    pub name: String,
    pub has_failed: bool,
    pub sources: Vec<String>,
    pub sinks: Vec<String>,
}

pub(crate) fn outlines(image: &Image) -> impl Iterator<Item = Outline> {
    image.jobs.values().filter_map(|job| {
        let JobRecord { stage, sources, sinks, .. } = JobRecord::of(job).ok()?;
        Some(Outline { name: job.name.to_string(), has_failed: matches!(stage, Stage::Failed { .. }), sources, sinks })
    })
}

impl Jobs {
    /// The status is empty unless some node is running the job.
    pub async fn status(&self, name: &str) -> Result<(JobView, Status), JobError> {
        let view = self.describe(name).await?;
        Ok((view, self.ask_status(&self.find(name)?.0).await.unwrap_or_default()))
    }

    /// There are no tasks unless the job is running.
    pub async fn facts(&self, name: &str) -> Result<Facts, JobError> {
        self.describe(name).await?;
        Ok(self.ask_facts(&self.find(name)?.0).await.unwrap_or_default())
    }
}
