//! Operators and the edges between them.
//!
//! Nodes are in topological order, and [`JobPlan::add`] is the only way to add one, so a plan's
//! edges and column types always fit together.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Bound, Feed, Skip, StateNote};
use crate::{ExpressionRef, RowType, SinkMetadata, SinkSpec, SourceField, SourceSpec, SqlType};
use crate::{GroupAggregateSpec, JoinSpec, OverSpec, RankSpec, UnnestSpec, WindowAggregateSpec, WindowAssignSpec};

pub const DEFAULT_KEY_GROUPS: u16 = 128;

#[derive(Clone, Debug, Default)]
pub struct JobPlan {
    pub settings: JobSettings,
    /// Things to tell the user at submit, such as settings that were accepted without effect.
    pub notices: Vec<String>,
    /// Every `properties.bootstrap.servers` value, so that submit can warn of another cluster.
    pub bootstrap_servers: Vec<String>,
    pub state_notes: BTreeMap<OperatorId, StateNote>,
    /// The front end's names for the columns of the rows that operators store.
    pub stored_columns: BTreeSet<u64>,
    nodes: Vec<Node>,
}

/// What the job's text asks for. Flags given at submit win.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobSettings {
    /// `pipeline.name`.
    pub name: Option<String>,
    /// `parallelism.default`.
    pub parallelism: Option<u16>,
    /// `pipeline.max-parallelism`; fixed when the job is created.
    pub key_groups: Option<u16>,
    /// `skidway.dead-letter-topic`.
    pub dead_letter_topic: Option<String>,
    /// `table.exec.source.idle-timeout`, for the sources that have none of their own.
    pub idle_timeout_ms: Option<u64>,
    /// `table.exec.state.ttl`: how long, by the wall clock, state that no watermark frees outlives its last change.
    pub state_ttl_ms: Option<i64>,
    /// Not from the text, but from `job resume --skip-record`.
    pub skips: Vec<Skip>,
    pub state: StateSettings,
}

/// Where a job's state is kept. Neither setting changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateSettings {
    /// `skidway.state.memory`.
    pub memory_bytes: Option<usize>,
    /// `skidway.state.standby`.
    pub has_standby: bool,
}

/// Names an operator's state in the changelog. It should come from what the state means (a source's
/// table; an aggregate's sources, window, keys and calls) and not from the operator's place in the
/// graph, so that it survives an edit elsewhere in the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OperatorId(pub u64);

impl OperatorId {
    /// FNV-1a of a description. Saved state depends on this function, so it never changes.
    pub fn of(description: &str) -> Self {
        let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0000_0100_0000_01b3);
        Self(description.bytes().fold(0xcbf2_9ce4_8422_2325, step))
    }
}

impl fmt::Display for OperatorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A position in [`JobPlan::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeIndex(pub usize);

#[derive(Clone, Debug)]
pub struct Node {
    pub id: OperatorId,
    pub operator: Operator,
    pub inputs: Vec<Edge>,
    /// Empty for a sink.
    pub output: RowType,
    /// For its first two inputs, a time to live in place of the job's. 0 is for ever.
    pub ttls_ms: [Option<i64>; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: NodeIndex,
    pub partitioning: Partitioning,
}

impl Edge {
    pub fn forward(from: NodeIndex) -> Self {
        Self { from, partitioning: Partitioning::Forward }
    }

    pub fn key_hash(from: NodeIndex, keys: Vec<usize>) -> Self {
        Self { from, partitioning: Partitioning::KeyHash(keys) }
    }
}

/// Which downstream task gets a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Partitioning {
    /// The one with the sender's index.
    Forward,
    /// The owner of the key group of these columns. With no columns, all rows meet in one task.
    KeyHash(Vec<usize>),
    Broadcast,
    /// Any, evenly.
    Rebalance,
}

/// On an updating stream every update is a retraction of the whole old row, and then the new row.
#[derive(Clone, Debug)]
pub enum Operator {
    Source(Box<SourceSpec>),
    Calc(CalcSpec),
    /// `UNION ALL` of inputs that have the same column types.
    Union,
    WindowAssign(WindowAssignSpec),
    WindowAggregate(WindowAggregateSpec),
    GroupAggregate(GroupAggregateSpec),
    /// A window aggregate of an updating stream whose rows already have their windows. It inserts a group's result
    /// once, when the watermark reaches the key in `time_column`. Changes that come after that are late.
    ClosingAggregate {
        spec: GroupAggregateSpec,
        time_column: usize,
    },
    Over(OverSpec),
    Rank(RankSpec),
    Join(JoinSpec),
    Unnest(UnnestSpec),
    /// Turns upserts into an updating stream: a row replaces the last of its key, and a delete needs only its key.
    /// Its input edge hashes by that key.
    Normalize,
    /// Turns an updating stream, in which rows may share the key that its input edge hashes by, into upserts by that
    /// key: an insert or an update's addition with the latest row left, or a delete when none is.
    Materialize,
    /// A stage of a job that is written in Rust.
    Guest(crate::GuestSpec),
    Sink(Box<SinkSpec>),
}

/// A filter, then a projection of the rows that pass it.
#[derive(Clone, Debug)]
pub struct CalcSpec {
    /// Keeps the rows for which it is true.
    pub filter: Option<ExpressionRef>,
    /// One for each of `output`'s columns, giving exactly that column's Arrow type.
    pub projection: Vec<ExpressionRef>,
    pub output: RowType,
}

/// A front end's mistake, never a user's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid plan: {0}")]
pub struct PlanError(pub &'static str);

impl JobPlan {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn node(&self, index: NodeIndex) -> &Node {
        &self.nodes[index.0]
    }

    /// Adds an operator and works out its output. If `id` is taken, a fresh one is derived from it,
    /// so twins are told apart by the order in which they were added.
    pub fn add(&mut self, mut id: OperatorId, operator: Operator, inputs: Vec<Edge>) -> Result<NodeIndex, PlanError> {
        let output = self.output_of(&operator, &inputs)?;
        while self.nodes.iter().any(|node| node.id == id) {
            id = OperatorId::of(&format!("after {id}"));
        }
        self.nodes.push(Node { id, operator, inputs, output, ttls_ms: [None; 2] });
        Ok(NodeIndex(self.nodes.len() - 1))
    }

    pub fn set_ttls(&mut self, index: NodeIndex, ttls_ms: [Option<i64>; 2]) {
        self.nodes[index.0].ttls_ms = ttls_ms;
    }

    pub fn sources(&self) -> impl Iterator<Item = (OperatorId, &SourceSpec)> {
        self.nodes.iter().filter_map(|node| match &node.operator {
            Operator::Source(spec) => Some((node.id, &**spec)),
            _ => None,
        })
    }

    /// Makes every source that has not started yet end where its input now does, and none look for more partitions.
    pub fn bound_sources(&mut self) {
        for node in &mut self.nodes {
            let Operator::Source(spec) = &mut node.operator else { continue };
            if let Feed::Generated(generator) = &mut spec.feed {
                generator.rows = Some(0);
            }
            if spec.bound == Bound::Unbounded {
                spec.bound = Bound::Latest;
            }
        }
    }

    pub fn sinks(&self) -> impl Iterator<Item = &SinkSpec> {
        self.nodes.iter().filter_map(|node| match &node.operator {
            Operator::Sink(spec) => Some(&**spec),
            _ => None,
        })
    }

    /// Every topic that the job writes, some more than once.
    pub fn written_topics(&self) -> impl Iterator<Item = &String> {
        self.sinks().flat_map(|sink| &sink.topics).chain(&self.settings.dead_letter_topic)
    }

    fn output_of(&self, operator: &Operator, edges: &[Edge]) -> Result<RowType, PlanError> {
        let mut inputs = Vec::new();
        for edge in edges {
            let from = self.nodes.get(edge.from.0).filter(|node| !matches!(node.operator, Operator::Sink(_)));
            let input = &from.ok_or(PlanError("an edge starts at no node, or at a sink"))?.output;
            if let Partitioning::KeyHash(keys) = &edge.partitioning {
                require(keys.iter().all(|&key| key < input.columns.len()), "an edge hashes a missing column")?;
            }
            inputs.push(input);
        }
        match (operator, inputs.as_slice()) {
            (Operator::Source(spec), []) => check_source(spec).map(|()| spec.columns.clone()),
            (Operator::Calc(spec), [_]) => {
                require(spec.projection.len() == spec.output.columns.len(), "a projection differs from its columns")?;
                Ok(spec.output.clone())
            }
            (Operator::Union, [first, rest @ ..]) => {
                require(rest.iter().all(|other| same_types(first, other)), "a union's inputs differ")?;
                Ok((*first).clone())
            }
            (Operator::WindowAssign(spec), [input]) => {
                let is_keyed = matches!(edges[0].partitioning, Partitioning::KeyHash(_));
                require(is_keyed || !matches!(spec.window, crate::Window::Session { .. }), "sessions are not hashed")?;
                spec.output(input).ok_or(PlanError("a window function does not fit its input"))
            }
            (Operator::WindowAggregate(spec), [input]) => keyed(&edges[0], &spec.keys, spec.output(input)),
            (Operator::GroupAggregate(spec), [input]) => keyed(&edges[0], &spec.keys, spec.output(input)),
            (Operator::ClosingAggregate { spec, time_column }, [input]) => {
                let has_time = crate::Time::Event(*time_column).sql_type(input).is_some();
                keyed(&edges[0], &spec.keys, spec.output(input).filter(|_| has_time && spec.keys.contains(time_column)))
            }
            (Operator::Over(spec), [input]) => keyed(&edges[0], &spec.keys, spec.output(input)),
            (Operator::Rank(spec), [input]) => keyed(&edges[0], &spec.keys, spec.output(input)),
            (Operator::Join(spec), [left, right])
                if let Some(small) = edges.iter().position(|edge| edge.partitioning == Partitioning::Broadcast) =>
            {
                let fits = edges[1 - small].partitioning == Partitioning::Forward && spec.can_broadcast(small);
                spec.output(left, right).filter(|_| fits).ok_or(PlanError("a join cannot broadcast this side"))
            }
            (Operator::Join(spec), [left, right]) => {
                let keys: (Vec<_>, Vec<_>) = spec.keys.iter().map(|key| (key.left, key.right)).unzip();
                keyed(&edges[0], &keys.0, Some(keyed(&edges[1], &keys.1, spec.output(left, right))?))
            }
            (Operator::Unnest(spec), [input]) => spec.output(input).ok_or(PlanError("a column cannot be unnested")),
            (Operator::Normalize | Operator::Materialize, [input]) => {
                require(matches!(edges[0].partitioning, Partitioning::KeyHash(_)), "upserts are not hashed by a key")?;
                Ok((*input).clone())
            }
            (Operator::Guest(spec), [_, ..]) => spec.output(edges).ok_or(PlanError("a stage does not fit its edges")),
            (Operator::Sink(spec), [input]) => check_sink(spec, input).map(|()| RowType::default()),
            _ => Err(PlanError("an operator has the wrong number of inputs")),
        }
    }
}

fn check_source(spec: &SourceSpec) -> Result<(), PlanError> {
    require(
        spec.topics.is_empty() != matches!(spec.feed, crate::Feed::Listed),
        "a source's topics do not fit its feed",
    )?;
    require(!spec.upsert || spec.key_format.is_some(), "an upsert source has no key")?;
    require(spec.fields.len() == spec.columns.columns.len(), "a source's fields differ from its columns")?;
    spec.fields.iter().zip(&spec.columns.columns).try_for_each(|(field, column)| match field {
        SourceField::Key(_) => require(spec.key_format.is_some(), "a key field has no key format"),
        SourceField::Value(_) => Ok(()),
        SourceField::Envelope(field) => require(field.sql_type() == column.sql_type, "metadata is mistyped"),
        SourceField::Metadata(metadata) => require(metadata.sql_type() == column.sql_type, "metadata is mistyped"),
    })
}

fn check_sink(spec: &SinkSpec, input: &RowType) -> Result<(), PlanError> {
    require(same_types(input, &spec.columns), "a sink's input differs from its columns")?;
    if matches!(spec.destination, crate::Destination::Print { .. } | crate::Destination::Blackhole) {
        return Ok(());
    }
    require(spec.accepts() != crate::Changes::Upserts || spec.key.is_some(), "an upsert sink has no key")?;
    let routed = spec.metadata.iter().any(|(metadata, _)| *metadata == SinkMetadata::Topic);
    require(spec.topics.len() == 1 || (routed && !spec.topics.is_empty()), "a sink cannot choose its topic")?;
    let mut fields = spec.key.iter().chain([&spec.value]).flat_map(|payload| &payload.fields);
    require(fields.all(|(_, column)| *column < input.columns.len()), "a sink writes a missing column")?;
    spec.metadata.iter().try_for_each(|(metadata, column)| {
        let sql_type = input.columns.get(*column).map(|column| &column.sql_type);
        let fits = match metadata {
            SinkMetadata::Topic => sql_type == Some(&SqlType::String),
            SinkMetadata::Headers => sql_type == Some(&crate::SourceMetadata::Headers.sql_type()),
            SinkMetadata::Timestamp => sql_type.is_some_and(SqlType::is_event_time),
        };
        require(fits, "metadata is mistyped")
    })
}

fn keyed(edge: &Edge, keys: &[usize], output: Option<RowType>) -> Result<RowType, PlanError> {
    let by_keys = matches!(&edge.partitioning, Partitioning::KeyHash(hashed) if hashed == keys);
    require(by_keys, "a keyed operator's input is not hashed by its keys")?;
    output.ok_or(PlanError("a keyed operator does not fit its input"))
}

fn same_types(left: &RowType, right: &RowType) -> bool {
    let types = |row: &RowType| row.columns.iter().map(|column| column.sql_type.to_arrow()).collect::<Vec<_>>();
    types(left) == types(right)
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), PlanError> {
    if holds { Ok(()) } else { Err(PlanError(otherwise)) }
}
