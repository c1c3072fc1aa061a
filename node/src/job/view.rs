//! Jobs as the HTTP API takes and shows them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skidway_processor::{Counters, TaskPlace};
use skidway_protocol::NodeId;

/// The body of `POST /api/v1/jobs`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub sql: String,
    /// Wins over the script's `pipeline.name`.
    pub name: Option<String>,
    /// Used if there is no other name.
    pub default_name: Option<String>,
    /// Wins over the script's `parallelism.default`.
    pub parallelism: Option<u16>,
}

impl Submission {
    /// The job of a module that [`NodeOptions::with_module`](crate::NodeOptions::with_module) has named `module`.
    /// The job gets that name too.
    pub fn native(module: &str) -> Self {
        let sql = format!("EXECUTE MODULE '{}{}'", super::modules::NATIVE_PREFIX, module.replace('\'', "''"));
        Self { sql, name: Some(module.into()), ..Self::default() }
    }
}

/// The body of `POST /api/v1/queries`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueryRequest {
    /// Declarations, and then one `SELECT`.
    pub sql: String,
    /// Gives each value as the string that `CAST` makes of it.
    #[serde(default)]
    pub as_text: bool,
    /// Also takes a job's script, and gives the rows of its first `INSERT` without writing them.
    #[serde(default)]
    pub preview: bool,
}

/// One line of a query's answer. An empty line is a heartbeat.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum QueryLine {
    /// The first line.
    Heading {
        columns: Vec<QueryColumn>,
        updating: bool,
        notices: Vec<String>,
    },
    /// `kind` is `+I`, `-U`, `+U` or `-D`.
    #[expect(dead_code, reason = "rows are written from the bytes that the sink made")]
    Row {
        kind: String,
        row: Vec<serde_json::Value>,
    },
    /// The last line, unless that is an error.
    End {
        finished: bool,
    },
    Error {
        error: String,
    },
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct QueryColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub sql_type: String,
}

/// What `POST /api/v1/validations` says of a job that the cluster would take.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Validated {
    /// The logical and physical graphs, as `job explain` prints them.
    pub plan: String,
    pub notices: Vec<String>,
}

/// The query of `POST /api/v1/jobs/NAME/resume`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resumption {
    /// Goes on from what is there, if input was deleted before it was read.
    pub skip_lost: bool,
    /// Passes over the record on which the job failed.
    pub skip_record: bool,
}

/// The query of `POST /api/v1/restores`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Restoration {
    /// Leaves out the savepoint's state that the SQL has no place for, which is otherwise refused.
    pub drop_state: bool,
    /// Goes on from what is there, if a topic lacks one of the savepoint's positions.
    pub skip_lost: bool,
}

/// The body of `POST /api/v1/jobs/NAME/update`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Update {
    pub sql: String,
    /// Changes nothing, and only reports.
    #[serde(default)]
    pub dry_run: bool,
    /// Without it, an update that would drop state is refused.
    #[serde(default)]
    pub drop_state: bool,
    /// Refuses the update if the job has been changed since it had this revision.
    pub if_revision: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Updated {
    pub job: JobView,
    pub state: StateReport,
    pub notices: Vec<String>,
}

/// What becomes of each operator's state and each source's positions, in words.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StateReport {
    pub kept: Vec<String>,
    pub empty: Vec<String>,
    pub dropped: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Submitted {
    pub job: JobView,
    /// Only from a savepoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<StateReport>,
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobView {
    pub name: String,
    /// Tells the job from an earlier one of the same name.
    pub id: uuid::Uuid,
    /// The principal whose rights it runs with.
    pub owner: String,
    pub state: JobState,
    /// What has been asked of the job and has not happened yet.
    pub pending: Option<Pending>,
    /// Why the job failed, or is restarting.
    pub error: Option<String>,
    /// Whether it failed on a record that `resume` can skip.
    pub can_skip: bool,
    /// Whether its tasks have run since it was last submitted, resumed or moved.
    pub started: bool,
    #[serde(flatten)]
    pub counters: Counters,
    pub epochs: u64,
    /// Since it was last submitted, resumed or moved.
    pub restarts: u64,
    /// Rises with each rescale, update and drain.
    pub revision: u64,
    /// Where its coordinator runs.
    #[schemars(with = "Option<i32>")]
    pub node: Option<NodeId>,
    /// Empty unless it is running.
    pub tasks: Vec<TaskPlace>,
    pub parallelism: u16,
    pub key_groups: u16,
    pub sources: Vec<String>,
    pub sinks: Vec<String>,
    pub changelog: String,
    pub sql: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Running,
    Stopped,
    Finished,
    Failed,
    /// Meant to run, and waiting for a node, restoring, or backing off after a failure.
    Restarting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pending {
    Stop,
    Delete,
    Drain,
    /// A rescale or an update.
    Change,
}

impl std::fmt::Display for JobState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
