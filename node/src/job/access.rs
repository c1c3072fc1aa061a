//! Who may do what with jobs.
//!
//! To ACLs a job is its group, `skidway-job-NAME`. It belongs to whoever last gave it its SQL, and reads and writes with
//! that owner's rights as they are at each moment. Others also need a right on the cluster to see it or to change it.

use skidway_broker::metadata::{Image, is_internal};
use skidway_broker::{JOB_GROUP_PREFIX, Refusal, Resource, Rights};
use skidway_plan::JobPlan;
use skidway_protocol::acl::Operation::{self, Alter, Describe, Read, Write};

use super::record::JobRecord;
use super::{JobError, Jobs};
use crate::caller::Caller;

pub(super) fn group_of(job: &str) -> String {
    format!("{JOB_GROUP_PREFIX}{job}")
}

pub(super) fn may_see(caller: &Caller, rights: &Rights, name: &str, record: &JobRecord) -> bool {
    rights.allow(Describe, Resource::Group(&group_of(name)))
        && (caller.is(&record.owner) || rights.allow(Describe, Resource::Cluster))
}

/// For a caller who is allowed `operation` on the job's group.
pub(super) fn check_owner(
    caller: &Caller,
    rights: &Rights,
    operation: Operation,
    record: &JobRecord,
) -> Result<(), Refusal> {
    if caller.is(&record.owner) {
        return Ok(());
    }
    rights.check(if operation == Describe { Describe } else { Alter }, Resource::Cluster).map_err(|mut refusal| {
        refusal.message = format!("the job is another user's, and {}", refusal.message);
        refusal
    })
}

/// It comes before any check that would tell whether a topic exists.
pub(super) fn check_reads(rights: &Rights, plan: &JobPlan) -> Result<(), Refusal> {
    plan.sources().try_for_each(|(_, source)| {
        source.topics.iter().try_for_each(|topic| rights.check(Read, Resource::Topic(topic)))?;
        source.group_id.iter().try_for_each(|group| rights.check(Describe, Resource::Group(group)))
    })
}

pub(super) fn check_plan(rights: &Rights, plan: &JobPlan, image: &Image) -> Result<(), Refusal> {
    check_reads(rights, plan)?;
    plan.written_topics().try_for_each(|topic| {
        rights.check(Write, Resource::Topic(topic))?;
        if image.topic(topic).is_some() { Ok(()) } else { rights.check_create(topic) }
    })
}

/// The topics that a job's pattern may match.
pub(super) fn readable_topics(rights: &Rights, image: &Image) -> Vec<String> {
    let names = image.topics.values().map(|topic| &topic.name);
    let readable = names.filter(|name| !is_internal(name) && rights.allow(Read, Resource::Topic(name)));
    readable.map(|name| name.to_string()).collect()
}

impl Jobs {
    /// Describe is for looking at a job, Read for steering it, and Delete for deleting it.
    pub async fn check_access(
        &self,
        caller: &Caller,
        rights: &Rights,
        operation: Operation,
        name: &str,
    ) -> Result<(), JobError> {
        if rights.is_unlimited() {
            return Ok(());
        }
        rights.check(operation, Resource::Group(&group_of(name)))?;
        // The name may have gone to another owner, through another node.
        self.catch_up().await?;
        Ok(check_owner(caller, rights, operation, &self.find(name)?.1)?)
    }

    pub(super) fn rights_of(&self, caller: &Caller, request: &str) -> Rights {
        caller.rights(&self.broker, || request.to_owned())
    }
}
