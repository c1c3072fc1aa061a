//! Checking a new job and recording it. Nothing is created unless every check has passed.

use std::collections::BTreeSet;
use std::net::IpAddr;

use skidway_broker::Resource;
use skidway_broker::metadata::{Configs, Image, is_internal};
use skidway_config::Address;
use skidway_plan::{DEFAULT_KEY_GROUPS, JobPlan};
use skidway_processor::{Chores, Progress};
use skidway_protocol::ErrorCode;
use skidway_protocol::acl::Operation::Read;
use uuid::Uuid;

use super::access::{check_plan, group_of};
use super::record::{JobRecord, Stage};
use super::{JobError, Jobs, Submission, Submitted, Validated};
use crate::caller::Caller;

/// The text is kept in the cluster's metadata, which every node holds in memory.
const MAX_SQL_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 200;

impl Jobs {
    pub async fn submit(&self, owner: &Caller, submission: Submission) -> Result<Submitted, JobError> {
        check_size(&submission.sql)?;
        let plan = self.compile(submission.sql.clone(), BTreeSet::new()).await?;
        let record =
            new_record(self.broker.host().uuid(), owner, submission.sql.clone(), &plan, submission.parallelism)?;
        self.record_job(&self.admit(owner, &submission, &plan).await?, record, &plan).await
    }

    /// Makes the checks of `submit` but for the name's, and creates nothing.
    pub async fn validate(
        &self,
        owner: &Caller,
        Submission { sql, parallelism, .. }: Submission,
    ) -> Result<Validated, JobError> {
        check_size(&sql)?;
        let plan = self.compile(sql.clone(), BTreeSet::new()).await?;
        checked_parallelism(&plan, parallelism)?;
        topics_of(&plan)?;
        self.catch_up().await?;
        let image = self.broker.image();
        check_plan(&self.rights_of(owner, "validating a job"), &plan, &image)?;
        check_sources(&plan, &image)?;
        let programs = self.programs(&sql).await?;
        let graphs =
            self.site.host.run("job-compile", async move { skidway_sql::explain_with(&sql, &programs) }).await?;
        let graphs = graphs.map_err(|error| JobError::Invalid(error.to_string()))?;
        Ok(Validated { plan: graphs, notices: notices(&plan, &image) })
    }

    /// Checks a job against the cluster, and gives its name.
    pub(super) async fn admit(
        &self,
        owner: &Caller,
        submission: &Submission,
        plan: &JobPlan,
    ) -> Result<String, JobError> {
        let names = [&submission.name, &plan.settings.name, &submission.default_name];
        let name = checked_name(names.into_iter().flatten().next().cloned())?;
        self.catch_up().await?;
        let image = self.broker.image();
        let rights = self.rights_of(owner, "submitting a job");
        rights.check(Read, Resource::Group(&group_of(&name)))?;
        check_plan(&rights, plan, &image)?;
        if image.jobs.contains_key(name.as_str()) {
            return Err(taken(&name));
        }
        check_sources(plan, &image).map(|()| name)
    }

    pub(super) async fn record_job(
        &self,
        name: &str,
        record: JobRecord,
        plan: &JobPlan,
    ) -> Result<Submitted, JobError> {
        let created = self.create_sinks(&record).await?;
        let job = match self.broker.put_job(name, None, record.encode(), true).await {
            Err(refusal) if refusal.code() == ErrorCode::InvalidUpdateVersion => return Err(taken(name)),
            written => written?,
        };
        record.owner.log_action(&self.broker, format_args!("submitted job {name:?}"));
        let mut notices = notices(plan, &self.broker.image());
        notices.extend(created.iter().map(|topic| format!("created the sink topic {topic}")));
        Ok(Submitted { job: self.view(job, record).await, state: None, notices })
    }

    /// Creates the sink topics that are missing, with the cluster's defaults, and returns their names.
    pub(super) async fn create_sinks(&self, record: &JobRecord) -> Result<Vec<String>, JobError> {
        let image = self.broker.image();
        let missing: Vec<_> = record.sinks.iter().filter(|topic| image.topic(topic).is_none()).cloned().collect();
        let rights = self.rights_of(&record.owner, "creating a job's sink");
        missing.iter().try_for_each(|topic| rights.check_create(topic))?;
        for topic in &missing {
            let created = self.broker.ensure_topic(topic, None, Configs::new()).await;
            created.map_err(|mut refusal| {
                refusal.message = format!("cannot create the sink topic {topic:?}: {}", refusal.message);
                refusal
            })?;
        }
        Ok(missing)
    }
}

pub(super) fn check_size(sql: &str) -> Result<(), JobError> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(JobError::Invalid(format!("the SQL has {} bytes, and {MAX_SQL_BYTES} is the most", sql.len())));
    }
    Ok(())
}

pub(super) fn notices(plan: &JobPlan, image: &Image) -> Vec<String> {
    let foreign = plan.bootstrap_servers.iter().filter(|servers| !names_this_cluster(servers, image));
    let foreign = foreign.collect::<BTreeSet<_>>().into_iter().map(|servers| {
        format!("'properties.bootstrap.servers' = '{servers}' names no node of this cluster, whose topics are used")
    });
    plan.notices.iter().cloned().chain(foreign).collect()
}

fn taken(name: &str) -> JobError {
    JobError::Conflict(format!("a job named {name:?} already exists; delete it, or choose another name"))
}

fn checked_name(name: Option<String>) -> Result<String, JobError> {
    let name = name.ok_or_else(|| JobError::Invalid("the job has no name; give one, or SET 'pipeline.name'".into()))?;
    // A name of dots could not be told from a step in a URL's path.
    if name.len() > MAX_NAME_BYTES || name.chars().all(|c| c == '.') || name.chars().any(char::is_control) {
        return Err(JobError::Invalid(format!(
            "a job's name must have 1 to {MAX_NAME_BYTES} bytes, not only dots, and no control character"
        )));
    }
    Ok(name)
}

pub(super) fn check_sources(plan: &JobPlan, image: &Image) -> Result<(), JobError> {
    for (_, source) in plan.sources() {
        if let Some(topic) = source.topics.iter().find(|topic| image.topic(topic).is_none()) {
            let table = &source.table;
            return Err(JobError::Invalid(format!("topic {topic}, which table `{table}` reads, does not exist")));
        }
    }
    Ok(())
}

pub(super) fn checked_parallelism(plan: &JobPlan, parallelism: Option<u16>) -> Result<u16, JobError> {
    let parallelism = parallelism.or(plan.settings.parallelism).unwrap_or(1);
    let key_groups = plan.settings.key_groups.unwrap_or(DEFAULT_KEY_GROUPS);
    check_parallelism(parallelism, key_groups, "which SET 'pipeline.max-parallelism' changes").map(|()| parallelism)
}

pub(super) fn check_parallelism(parallelism: u16, key_groups: u16, advice: &str) -> Result<(), JobError> {
    if !(1..=key_groups).contains(&parallelism) {
        return Err(JobError::Invalid(format!(
            "parallelism {parallelism} is not between 1 and the job's {key_groups} key groups, {advice}"
        )));
    }
    Ok(())
}

/// Those that the plan reads, and those that it writes.
pub(super) fn topics_of(plan: &JobPlan) -> Result<(Vec<String>, Vec<String>), JobError> {
    let sources: BTreeSet<_> = plan.sources().flat_map(|(_, source)| source.topics.clone()).collect();
    let sinks: BTreeSet<_> = plan.written_topics().cloned().collect();
    if let Some(topic) = plan.settings.dead_letter_topic.as_ref().filter(|topic| sources.contains(*topic)) {
        return Err(JobError::Invalid(format!("the job reads topic {topic}, so its dead letters need another")));
    }
    if let Some(topic) = sinks.iter().find(|topic| is_internal(topic)) {
        return Err(JobError::Invalid(format!("topic {topic} is internal, so a job cannot write to it")));
    }
    Ok((Vec::from_iter(sources), Vec::from_iter(sinks)))
}

pub(super) fn new_record(
    id: Uuid,
    owner: &Caller,
    sql: String,
    plan: &JobPlan,
    parallelism: Option<u16>,
) -> Result<JobRecord, JobError> {
    let parallelism = checked_parallelism(plan, parallelism)?;
    let key_groups = plan.settings.key_groups.unwrap_or(DEFAULT_KEY_GROUPS);
    let (sources, sinks) = topics_of(plan)?;
    Ok(JobRecord {
        id,
        sql,
        parallelism,
        key_groups,
        sources,
        sinks,
        changelog: None,
        stage: Stage::Active { skip_lost: false },
        progress: Progress::default(),
        kept_columns: BTreeSet::new(),
        state: plan.settings.state,
        revision: 0,
        applied: 0,
        chores: Chores::default(),
        draining: false,
        skips: Vec::new(),
        culprit: None,
        owner: owner.clone(),
    })
}

/// Compares text only: a job's author must not be able to make the node look up or contact anything.
fn names_this_cluster(servers: &str, image: &Image) -> bool {
    let is_loopback = |host: &str| host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let mut named = servers.split(',').filter_map(|server| server.trim().rsplit("://").next()?.parse::<Address>().ok());
    named.any(|Address { host, port }| {
        let mut endpoints = image.brokers.values().flat_map(|broker| &broker.profile.endpoints);
        endpoints.any(|own| {
            own.port == port && (own.host.eq_ignore_ascii_case(&host) || is_loopback(&own.host) && is_loopback(&host))
        })
    })
}
