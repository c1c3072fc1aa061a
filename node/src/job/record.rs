//! What the cluster's metadata holds for a job. It changes only when someone gives an order or a run ends.
//!
//! Any node may write an order. Only the node that is responsible for the job writes how it was carried out.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skidway_broker::metadata::Job;
use skidway_plan::{Skip, StateSettings};
use skidway_processor::{Changelog, Chores, Progress, Topic};
use skidway_protocol::TopicId;
use uuid::Uuid;

use super::JobError;
use super::placement::MAX_CHANGELOG_BATCH_BYTES;
use crate::caller::Caller;

/// The payload is this byte and then JSON.
const VERSION: u8 = 1;
/// It makes the topic an internal one.
pub(super) const CHANGELOG_PREFIX: &str = "__skidway-job-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct JobRecord {
    pub id: Uuid,
    pub sql: String,
    pub parallelism: u16,
    pub key_groups: u16,
    pub sources: Vec<String>,
    pub sinks: Vec<String>,
    /// Set before the job first runs. A changelog that is then missing is never made anew.
    pub changelog: Option<ChangelogRecord>,
    pub stage: Stage,
    /// As of the end of the last run. The changelog is the truth.
    pub progress: Progress,
    /// Columns that its operators store although the SQL no longer reads them, so that their state keeps its layout.
    #[serde(default)]
    pub kept_columns: BTreeSet<u64>,
    /// A copy of what the SQL says, for the nodes that stand by and do not compile it.
    #[serde(default)]
    pub state: StateSettings,
    /// Counts the orders that a run cannot follow. A run of an older revision commits, and makes way for a new one.
    #[serde(default)]
    pub revision: u64,
    /// The last revision whose tasks have run.
    #[serde(default)]
    pub applied: u64,
    /// Done, and cleared, before the job next runs.
    #[serde(default)]
    pub chores: Chores,
    /// Once set it stays: the job's input has been given an end.
    #[serde(default)]
    pub draining: bool,
    #[serde(default)]
    pub skips: Vec<Skip>,
    /// What a failed job could skip.
    #[serde(default)]
    pub culprit: Option<Skip>,
    /// Whose rights it runs with.
    #[serde(default)]
    pub owner: Caller,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ChangelogRecord {
    pub topic: TopicId,
    pub partitions: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    Active { skip_lost: bool },
    Stopping,
    Deleting,
    Stopped,
    Finished,
    Failed { cause: String, started: bool },
}

impl Stage {
    /// Whether some node has work to do for the job.
    pub fn needs_node(&self) -> bool {
        matches!(self, Self::Active { .. } | Self::Stopping | Self::Deleting)
    }
}

impl ChangelogRecord {
    pub fn for_runtime(self, key_groups: u16) -> Changelog {
        let topic = Topic { id: self.topic, partitions: self.partitions, max_batch_bytes: MAX_CHANGELOG_BATCH_BYTES };
        Changelog { topic, key_groups }
    }
}

impl JobRecord {
    pub fn of(job: &Job) -> Result<Self, JobError> {
        let unreadable = |cause: String| JobError::Conflict(format!("job {:?} cannot be read: {cause}", job.name));
        match job.payload.split_first() {
            Some((&VERSION, json)) => serde_json::from_slice(json).map_err(|error| unreadable(error.to_string())),
            _ => Err(unreadable("a newer Skidway wrote it".into())),
        }
    }

    pub fn encode(&self) -> Bytes {
        let mut payload = vec![VERSION];
        serde_json::to_writer(&mut payload, self).expect("plain data always serializes");
        payload.into()
    }

    pub fn changelog_name(&self) -> String {
        format!("{CHANGELOG_PREFIX}{}", self.id)
    }

    pub fn transactional_id(&self) -> String {
        format!("skidway-job-{}", self.id)
    }
}
