//! The job graph that front ends build and the runtime runs.
//!
//! A plan is never stored: a job keeps its source text and is compiled again wherever it runs. So
//! compiling the same text must give the same [`OperatorId`]s, which is how saved state finds its
//! operator.

mod aggregate;
mod connector;
mod expression;
mod format;
mod generator;
mod graph;
mod guest;
mod join;
mod rank;
mod row;
mod skip;
mod state;
mod unnest;
mod window;

pub use aggregate::{AggregateCall, AggregateFunction, Frame, GroupAggregateSpec, OverCall, OverSpec};
pub use connector::{
    Alignment, Bound, Changes, Destination, EnvelopeField, Feed, Payload, SinkMetadata, SinkPartitioner, SinkSpec,
    SourceField, SourceMetadata, SourceSpec, Startup, TopicPattern, WatermarkEmit, WatermarkSpec,
};
pub use expression::{ColumnRef, Expression, ExpressionError, ExpressionRef};
pub use format::{Charset, CsvOptions, Format, JsonOptions, MapNullKey, TimestampStandard};
pub use generator::{GeneratedValues, Generator, GeneratorSpec};
pub use graph::{
    CalcSpec, DEFAULT_KEY_GROUPS, Edge, JobPlan, JobSettings, Node, NodeIndex, Operator, OperatorId, Partitioning,
    PlanError, StateSettings,
};
pub use guest::{
    Call, Emitted, Entries, Event, Exported, GuestError, GuestHeader, GuestRole, GuestSpec, GuestState, KeyAndValue,
    Modules, Partitioner, Reply, Stage, StageTask, guest_column, guest_entry,
};
pub use join::{JoinKey, JoinKind, JoinMode, JoinSpec};
pub use rank::{RankMode, RankSpec, SortKey};
pub use row::{Column, RowKind, RowType, SqlType, UTC};
pub use skip::{BadRecord, Skip};
pub use state::{BoundChanged, State, StateName, StateNote, Succession};
pub use unnest::UnnestSpec;
pub use window::{MAX_WINDOWS_PER_ROW, Time, Window, WindowAggregateSpec, WindowAssignSpec};
