//! What a module says of itself, as JSON. A host refuses a field that it does not know, and so never ignores one.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub job: Option<JobGraph>,
    pub functions: Vec<Signature>,
    /// One that belongs to a sink of the job has no name.
    pub partitioners: Vec<Option<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobGraph {
    pub name: Option<String>,
    pub parallelism: Option<u16>,
    pub key_groups: Option<u16>,
    pub dead_letter_topic: Option<String>,
    /// Each after its inputs.
    pub stages: Vec<StageInfo>,
    pub sinks: Vec<SinkInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StageInfo {
    /// With the kind, this names the stage's state.
    pub name: String,
    pub kind: StageKind,
    pub inputs: Vec<Input>,
    /// How many consumers it has.
    pub ports: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StageKind {
    Source(SourceInfo),
    Stateless,
    Stateful,
    Keyed,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub stage: u32,
    pub port: u32,
    pub routing: Routing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Routing {
    Forward,
    ByKey,
    Broadcast,
    Rebalance,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceInfo {
    pub topics: Vec<String>,
    pub start: Startup,
    pub bounded: bool,
    pub headers: bool,
    pub idle_timeout_ms: Option<u64>,
    pub alignment: Option<Alignment>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Startup {
    Earliest,
    Latest,
    Timestamp(i64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alignment {
    pub group: String,
    pub max_drift_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SinkInfo {
    pub topic: String,
    pub stage: u32,
    pub port: u32,
    pub headers: bool,
    pub partitioning: Partitioning,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Partitioning {
    Default,
    RoundRobin,
    Random,
    Fixed,
    /// A position in [`Manifest::partitioners`].
    Custom(u32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<ValueType>,
    pub result: ValueType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Boolean,
    Int,
    BigInt,
    Double,
    String,
    Bytes,
}
