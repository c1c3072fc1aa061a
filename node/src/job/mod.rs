//! Jobs on a cluster: their records, the orders that change those, and running the ones placed here.

mod access;
mod changelog;
mod chores;
mod insight;
mod log;
mod modules;
mod orders;
mod peers;
mod placement;
mod query;
mod record;
mod savepoint;
mod status;
mod stores;
mod submit;
mod supervisor;
mod update;
mod view;
mod why;

use std::collections::BTreeSet;
use std::sync::Arc;

use skidway_broker::metadata::Job;
use skidway_broker::{Broker, Refusal};
use skidway_plan::JobPlan;
use skidway_processor::{Host, Site, Stores};
use skidway_protocol::ErrorCode;
use tokio::sync::Semaphore;

pub(crate) use self::insight::outlines;
use self::modules::Modules;
pub(crate) use self::modules::NativeModules;
pub use self::modules::module_limits;
use self::peers::BrokerPeers;
use self::record::JobRecord;
use self::status::Controls;
pub(crate) use self::stores::Caretaker;
pub use self::supervisor::Supervisor;
pub use self::view::{
    JobState, JobView, Pending, QueryRequest, Restoration, Resumption, StateReport, Submission, Submitted, Update,
    Updated,
};
pub(crate) use self::view::{QueryLine, Validated};
pub use self::why::{Cause, Explanation, Finding};

const CATCH_UP_TIMEOUT_MS: u64 = 5_000;

pub(crate) struct Jobs {
    pub broker: Arc<Broker>,
    controls: Controls,
    modules: Modules,
    site: Arc<Site>,
    queries: Arc<Semaphore>,
    savepoints: Arc<Semaphore>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum JobError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no job named {0:?}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Denied(String),
    /// Asking again may help.
    #[error("{0}")]
    Unavailable(String),
}

impl From<Refusal> for JobError {
    fn from(refusal: Refusal) -> Self {
        match refusal.code() {
            _ if refusal.is_denial() => Self::Denied(refusal.message),
            code if code.is_retriable() => Self::Unavailable(refusal.message),
            _ => Self::Invalid(refusal.message),
        }
    }
}

impl Jobs {
    pub fn new(broker: Arc<Broker>, host: Arc<dyn Host>, stores: Stores, native: NativeModules) -> Arc<Self> {
        Arc::new_cyclic(|jobs| {
            let peers = Arc::new(BrokerPeers { broker: broker.clone(), jobs: jobs.clone() });
            let site = Site::new(broker.node_id(), host, Some(peers), stores);
            let theirs = Arc::downgrade(&site);
            broker.set_task_handler(Box::new(move |request| Some(theirs.upgrade()?.answer(request))));
            let controls = Controls::answering_for(&broker);
            let modules = Modules::new(&broker.settings(), native);
            Self {
                broker,
                controls,
                modules,
                site,
                queries: Arc::new(Semaphore::new(query::MAX_QUERIES)),
                savepoints: Arc::new(Semaphore::new(savepoint::MAX_SAVEPOINTS)),
            }
        })
    }

    /// Until a node is ready, its metadata may lack jobs that exist.
    pub fn check_ready(&self) -> Result<(), JobError> {
        let not_ready = || JobError::Unavailable(format!("node {} is not serving clients", self.broker.node_id()));
        self.broker.is_ready().then_some(()).ok_or_else(not_ready)
    }

    /// Waits until this node's metadata has every change that was committed before the call.
    async fn catch_up(&self) -> Result<(), JobError> {
        self.check_ready()?;
        self.broker.current_image(CATCH_UP_TIMEOUT_MS).await?;
        Ok(())
    }

    fn find(&self, name: &str) -> Result<(Arc<Job>, JobRecord), JobError> {
        let job = self.broker.image().jobs.get(name).cloned().ok_or_else(|| JobError::NotFound(name.into()))?;
        let record = JobRecord::of(&job)?;
        Ok((job, record))
    }

    /// Changes a job's record, starting over from the newer one if someone else changed it first.
    async fn update(
        &self,
        name: &str,
        mut change: impl FnMut(&Job, &mut JobRecord) -> Result<(), JobError>,
    ) -> Result<(Arc<Job>, JobRecord), JobError> {
        loop {
            let (job, old) = self.find(name)?;
            let mut record = old.clone();
            change(&job, &mut record)?;
            if record == old {
                return Ok((job, record));
            }
            match self.broker.put_job(name, Some(job.version), record.encode(), record.stage.needs_node()).await {
                Err(refusal) if refusal.code() == ErrorCode::InvalidUpdateVersion => self.catch_up().await?,
                written => return Ok((written?, record)),
            }
        }
    }

    async fn compile(&self, sql: String, kept_columns: BTreeSet<u64>) -> Result<JobPlan, JobError> {
        let programs = self.programs(&sql).await?;
        let compile = async move { skidway_sql::compile_with(&sql, &kept_columns, &programs) };
        let compiled = self.site.host.run("job-compile", compile).await;
        let compiled = compiled.map_err(|error| JobError::Invalid(format!("cannot compile the job: {error}")))?;
        compiled.map_err(|error| JobError::Invalid(error.to_string()))
    }
}
