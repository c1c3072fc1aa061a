//! A module's job as a plan.
//!
//! A stage's rows name the port that they leave by. Where it has several, a filter before each consumer picks its own.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::datatypes::Int32Type;
use skidway_plan::guest_column::{KEY, PORT, TIMESTAMP, VALUE, WRITTEN_HEADERS};
use skidway_plan::{
    Alignment, Bound, CalcSpec, Charset, Column, ColumnRef, Destination, Edge, Expression, ExpressionError, Feed,
    Format, GuestError, GuestRole, GuestSpec, JobPlan, NodeIndex, Operator, OperatorId, Partitioning, Payload,
    SinkMetadata, SinkPartitioner, SinkSpec, SourceField, SourceMetadata, SourceSpec, SqlType, Startup, StateNote,
    WatermarkEmit, WatermarkSpec,
};
use skidway_sdk::interface::{self, JobGraph, Routing, SinkInfo, SourceInfo, StageInfo, StageKind};

use crate::code::quoted;
use crate::stage::ModuleStage;
use crate::{Layout, Program, partitioner};

/// Each stage is an instance of the module in every task, and each consumer a filter.
const MAX_STAGES: usize = 100;
const MAX_PORTS: usize = 500;
/// Flink's default for `scan.topic-partition-discovery.interval`.
const DISCOVERY_INTERVAL_MS: u64 = 300_000;
const RAW: Format = Format::Raw { charset: Charset::Utf8, little_endian: false };

pub(crate) fn plan(program: &Program, graph: &JobGraph, layout: &Layout) -> Result<JobPlan, GuestError> {
    let consumers = graph.sinks.len() + graph.stages.iter().map(|stage| stage.inputs.len()).sum::<usize>();
    if graph.stages.len() > MAX_STAGES || consumers > MAX_PORTS {
        return Err(GuestError(format!("a job has at most {MAX_STAGES} stages and {MAX_PORTS} edges; split it up")));
    }
    if graph.sinks.is_empty() {
        return Err(GuestError("the job has no sink, so there is nothing to run".into()));
    }
    let mut lowering = Lowering { program, graph, plan: JobPlan::default(), stages: Vec::new() };
    graph.stages.iter().try_for_each(|stage| lowering.stage(stage))?;
    graph.sinks.iter().try_for_each(|sink| lowering.sink(sink, layout))?;

    let settings = &mut lowering.plan.settings;
    (settings.name, settings.dead_letter_topic) = (graph.name.clone(), graph.dead_letter_topic.clone());
    (settings.parallelism, settings.key_groups) = (graph.parallelism, graph.key_groups);
    Ok(lowering.plan)
}

struct Lowering<'a> {
    program: &'a Program,
    graph: &'a JobGraph,
    plan: JobPlan,
    stages: Vec<NodeIndex>,
}

impl Lowering<'_> {
    /// Saved state depends on `identity`.
    fn add(&mut self, identity: &str, operator: Operator, inputs: Vec<Edge>) -> Result<NodeIndex, GuestError> {
        let added = self.plan.add(OperatorId::of(&format!("rust {identity}")), operator, inputs);
        added.map_err(|error| misfit(error.0))
    }

    fn stage(&mut self, stage: &StageInfo) -> Result<(), GuestError> {
        let (index, name) = (self.stages.len() as u32, quoted(&stage.name));
        let mut inputs = Vec::new();
        for input in &stage.inputs {
            let partitioning = match input.routing {
                Routing::Forward => Partitioning::Forward,
                Routing::ByKey => Partitioning::KeyHash(vec![KEY]),
                Routing::Broadcast => Partitioning::Broadcast,
                Routing::Rebalance => Partitioning::Rebalance,
            };
            inputs.push(Edge { from: self.port(input.stage, input.port)?, partitioning });
        }
        let (role, identity, name) = match &stage.kind {
            StageKind::Source(info) => {
                let source = Operator::Source(Box::new(source(&name, info)));
                inputs = vec![Edge::forward(self.add(&format!("source {}", stage.name), source, inputs)?)];
                (GuestRole::Decode, format!("stage {index}"), format!("the steps after source `{name}`"))
            }
            StageKind::Stateless => (GuestRole::Stateless, format!("stage {index}"), format!("the steps after {name}")),
            StageKind::Stateful => (GuestRole::Stateful, format!("process {}", stage.name), format!("step `{name}`")),
            StageKind::Keyed => (GuestRole::Keyed, format!("keyed {}", stage.name), format!("step `{name}`")),
        };
        let spec = GuestSpec {
            name,
            role,
            writes_headers: self.graph.sinks.iter().any(|sink| sink.stage == index && sink.headers),
            stage: Arc::new(ModuleStage { code: self.program.code.clone(), index, ports: stage.ports }),
        };
        let label = spec.is_stateful().then(|| format!("the state of {}", spec.name));
        let node = self.add(&identity, Operator::Guest(spec), inputs)?;
        let id = self.plan.node(node).id;
        self.plan.state_notes.extend(label.map(|label| (id, StateNote { label, stem: id.0, ..StateNote::default() })));
        self.stages.push(node);
        Ok(())
    }

    /// The node that gives only the rows of one port.
    fn port(&mut self, stage: u32, port: u32) -> Result<NodeIndex, GuestError> {
        let node = *self.stages.get(stage as usize).ok_or_else(|| misfit("an edge starts at no stage"))?;
        match self.graph.stages[stage as usize].ports {
            ports if port >= ports => Err(misfit("an edge starts at no port")),
            1 => Ok(node),
            _ => {
                let output = self.plan.node(node).output.clone();
                let projection = (0..output.columns.len()).map(|column| Arc::new(ColumnRef(column)) as _).collect();
                let calc = CalcSpec { filter: Some(Arc::new(IsPort(port.cast_signed()))), projection, output };
                self.add(&format!("port {stage} {port}"), Operator::Calc(calc), vec![Edge::forward(node)])
            }
        }
    }

    fn sink(&mut self, sink: &SinkInfo, layout: &Layout) -> Result<(), GuestError> {
        let from = self.port(sink.stage, sink.port)?;
        let payload = |name: &str, column| Payload { format: RAW, fields: vec![(name.into(), column)] };
        let headers = sink.headers.then_some((SinkMetadata::Headers, WRITTEN_HEADERS));
        let spec = SinkSpec {
            table: quoted(&sink.topic),
            destination: Destination::Kafka,
            topics: vec![sink.topic.clone()],
            columns: self.plan.node(from).output.clone(),
            key: Some(payload("key", KEY)),
            value: payload("value", VALUE),
            metadata: [(SinkMetadata::Timestamp, TIMESTAMP)].into_iter().chain(headers).collect(),
            partitioner: match sink.partitioning {
                interface::Partitioning::Default => SinkPartitioner::Default,
                interface::Partitioning::RoundRobin => SinkPartitioner::RoundRobin,
                interface::Partitioning::Random => SinkPartitioner::Random,
                interface::Partitioning::Fixed => SinkPartitioner::Fixed(None),
                interface::Partitioning::Custom(index) => {
                    SinkPartitioner::Custom(partitioner::new(self.program, index, layout))
                }
            },
        };
        let identity = format!("sink {} {}", sink.stage, sink.port);
        self.add(&identity, Operator::Sink(Box::new(spec)), vec![Edge::forward(from)]).map(drop)
    }
}

/// Gives records as they are, in the order of [`skidway_plan::guest_column`].
fn source(name: &str, info: &SourceInfo) -> SourceSpec {
    let [key, value] = ["key", "value"].map(|name| Column::new(name, SqlType::Bytes));
    let metadata =
        [SourceMetadata::Timestamp, SourceMetadata::Topic, SourceMetadata::Partition, SourceMetadata::Offset];
    let metadata = || metadata.into_iter().chain(info.headers.then_some(SourceMetadata::Headers));
    let described = metadata().map(|kind| Column::new(format!("{kind:?}").to_lowercase(), kind.sql_type()));
    let parts = [SourceField::Key(key.name.clone()), SourceField::Value(value.name.clone())];
    let mut topics = info.topics.clone();
    topics.sort_unstable();
    topics.dedup();
    SourceSpec {
        table: name.into(),
        feed: Feed::Listed,
        topics,
        upsert: false,
        columns: [key.clone(), value.clone()].into_iter().chain(described).collect(),
        fields: parts.into_iter().chain(metadata().map(SourceField::Metadata)).collect(),
        key_format: Some(RAW),
        value_format: RAW,
        key_layout: vec![key],
        value_layout: vec![value],
        startup: match info.start {
            interface::Startup::Earliest => Startup::Earliest,
            interface::Startup::Latest => Startup::Latest,
            interface::Startup::Timestamp(time) => Startup::Timestamp(time),
        },
        bound: if info.bounded { Bound::Latest } else { Bound::Unbounded },
        group_id: None,
        discovery_interval_ms: (!info.bounded).then_some(DISCOVERY_INTERVAL_MS),
        watermark: Some(WatermarkSpec {
            expression: Arc::new(LeftToTheStage),
            emit: WatermarkEmit::Periodic,
            idle_timeout_ms: info.idle_timeout_ms,
            alignment: info
                .alignment
                .clone()
                .map(|interface::Alignment { group, max_drift_ms }| Alignment { group, max_drift_ms }),
        }),
    }
}

fn misfit(cause: &str) -> GuestError {
    GuestError(format!("the module's job does not follow the interface: {cause}"))
}

#[derive(Debug)]
struct IsPort(i32);

impl Expression for IsPort {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, ExpressionError> {
        Ok(Arc::new(BooleanArray::from_unary(batch.column(PORT).as_primitive::<Int32Type>(), |port| port == self.0)))
    }
}

/// Only the stage that decodes a source's records can find their watermark.
#[derive(Debug)]
struct LeftToTheStage;

impl Expression for LeftToTheStage {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, ExpressionError> {
        Ok(new_null_array(batch.column(TIMESTAMP).data_type(), batch.num_rows()))
    }
}
