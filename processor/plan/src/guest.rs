//! Users' code, as the runtime sees it. Whether it is WebAssembly or native is the implementation's business.
//!
//! A Rust job is a graph of stages. A stage is at most one step that has state, and the steps without state
//! after it. Its values are opaque bytes, and all of its state is entries that the runtime keeps.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;

use crate::{Column, Edge, Partitioning, RowType, SourceMetadata, SqlType};

/// The positions of columns in a stage's output, and in the rows of the source that a stage decodes.
pub mod guest_column {
    pub const KEY: usize = 0;
    pub const VALUE: usize = 1;
    pub const TIMESTAMP: usize = 2;
    /// Of a stage's output: which of its consumers the row is for.
    pub const PORT: usize = 3;
    pub const WRITTEN_HEADERS: usize = 4;
    /// Of a source.
    pub const TOPIC: usize = 3;
    pub const PARTITION: usize = 4;
    pub const OFFSET: usize = 5;
    pub const READ_HEADERS: usize = 6;
}

/// The first byte of an entry's name, which says what the runtime does with the entry.
pub mod guest_entry {
    /// Then a time, big-endian with its sign bit flipped. It is removed and reported when the watermark reaches that.
    pub const EVENT_TIMER: u8 = 0x00;
    /// The same by the wall clock.
    pub const PROCESSING_TIMER: u8 = 0x01;
    /// Names below this belong to a key, and the rest to a task. A list's are dealt out among the tasks on a rescale.
    pub const SPLIT_LIST: u8 = 0x40;
    /// Every task gets those of all tasks, at each restore.
    pub const UNION_LIST: u8 = 0x41;
    /// Every task has the same, so one copy is saved.
    pub const BROADCAST: u8 = 0x42;
}

#[derive(Clone, Debug)]
pub struct GuestSpec {
    /// For messages.
    pub name: String,
    pub role: GuestRole,
    pub writes_headers: bool,
    pub stage: Arc<dyn Stage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuestRole {
    /// Decodes the records of the source that it is fused to, and reports their watermark.
    Decode,
    Stateless,
    /// Has state for each task.
    Stateful,
    /// Has state and timers for each key too. Each input is hashed by its key, or broadcast.
    Keyed,
}

impl GuestSpec {
    pub fn is_stateful(&self) -> bool {
        matches!(self.role, GuestRole::Stateful | GuestRole::Keyed)
    }

    pub(crate) fn output(&self, edges: &[Edge]) -> Option<RowType> {
        let fits = |edge: &Edge| match (self.role, &edge.partitioning) {
            (GuestRole::Decode, partitioning) => *partitioning == Partitioning::Forward,
            (GuestRole::Keyed, Partitioning::KeyHash(keys)) => *keys == [guest_column::KEY],
            (GuestRole::Keyed, partitioning) => *partitioning == Partitioning::Broadcast,
            (GuestRole::Stateless | GuestRole::Stateful, _) => true,
        };
        let columns = [
            Column::new("key", SqlType::Bytes),
            Column::new("value", SqlType::Bytes),
            Column::new("timestamp", SqlType::TimestampLtz(3)),
            Column::new("port", SqlType::Int),
        ];
        let headers = self.writes_headers.then(|| Column::new("headers", SourceMetadata::Headers.sql_type()));
        edges.iter().all(fits).then(|| columns.into_iter().chain(headers).collect())
    }
}

/// Why users' code has no answer. It fails the job, and the user reads the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct GuestError(pub String);

pub trait Stage: Debug + Send + Sync {
    /// One task's copy.
    fn start(&self) -> Result<Box<dyn StageTask>, GuestError>;
}

/// After an error it is not used again.
pub trait StageTask: Send {
    /// The calls from here to the next of these share one limit on time.
    fn begin_batch(&mut self);

    fn call(&mut self, call: Call<'_>, state: GuestState<'_>) -> Result<(), GuestError>;

    /// The last call's results, in order.
    fn next_reply(&mut self) -> Result<Option<Reply<'_>>, GuestError>;
}

pub struct Call<'a> {
    pub now_ms: i64,
    pub watermark: i64,
    pub event: Event<'a>,
}

pub enum Event<'a> {
    /// The first call, with the task's state restored.
    Open { task: usize, tasks: usize },
    /// A source's rows, all from one partition.
    Read(&'a RecordBatch),
    /// Another stage's rows.
    Rows { input: usize, batch: &'a RecordBatch },
    /// Those of them that have one key.
    KeyRows { batch: &'a RecordBatch, rows: &'a [usize], key: &'a [u8] },
    /// With the name that its entry had.
    Timer { key: &'a [u8], name: &'a [u8] },
}

/// A header's name and value.
pub type GuestHeader<'a> = (&'a str, Option<&'a [u8]>);

/// A `row` counts among the rows of the call, and is one of them.
pub enum Reply<'a> {
    Row(Emitted<'a>),
    Late { row: usize },
    Undecodable { row: usize, cause: &'a str },
    Watermark(i64),
}

pub struct Emitted<'a> {
    pub port: i32,
    /// What it was made from. In a call without rows this means nothing.
    pub row: usize,
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<GuestHeader<'a>>,
}

/// The state that a call may use.
#[derive(Default)]
pub struct GuestState<'a> {
    pub key: Option<&'a mut dyn Entries>,
    pub task: Option<&'a mut dyn Entries>,
}

/// A sorted map of bytes. Names follow [`guest_entry`], and the caller has checked that.
pub trait Entries {
    /// The first entry from `name` on, as its name and value.
    fn seek(&self, name: &[u8]) -> Option<(&[u8], &[u8])>;

    fn put(&mut self, name: &[u8], value: &[u8]);

    /// Adds an entry whose name is `prefix` and eight bytes that put it after the others with that prefix.
    fn push(&mut self, prefix: &[u8], value: &[u8]);

    fn remove(&mut self, name: &[u8]);
}

/// A record's key and value.
pub type KeyAndValue<'a> = [Option<&'a [u8]>; 2];

pub trait Partitioner: Debug + Send + Sync {
    /// For each record, one of the topic's first `partitions`.
    fn partition(&self, topic: &str, partitions: usize, records: &[KeyAndValue<'_>]) -> Result<Vec<usize>, GuestError>;
}

impl PartialEq for dyn Partitioner {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

impl Eq for dyn Partitioner {}

/// The modules that a script names, by the names that it gives them.
pub trait Modules: Sync {
    fn job(&self, module: &str) -> Result<crate::JobPlan, GuestError>;

    /// What the module exports under `name`.
    fn find(&self, module: &str, name: &str) -> Result<Exported, GuestError>;
}

#[derive(Clone, Debug)]
pub enum Exported {
    /// `kernel` is evaluated over a batch of the arguments.
    Scalar {
        parameters: Vec<SqlType>,
        result: SqlType,
        kernel: crate::ExpressionRef,
    },
    Partitioner(Arc<dyn Partitioner>),
}
