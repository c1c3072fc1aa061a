//! Small plans over events of the shape `{"k": "a", "v": 1, "t": 1000}`, where `t` is the event time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::TimestampMillisecondType;
use serde_json::{Value, json};
use skidway_plan::{
    AggregateCall, AggregateFunction, Bound, CalcSpec, Column, ColumnRef, Destination, Edge, Expression,
    ExpressionError, ExpressionRef, Feed, Format, JobPlan, JsonOptions, NodeIndex, Operator, OperatorId, Payload,
    RowType, SinkPartitioner, SinkSpec, SourceField, SourceSpec, SqlType, Startup, WatermarkEmit, WatermarkSpec,
    Window, WindowAggregateSpec,
};

pub const KEY: usize = 0;
pub const VALUE: usize = 1;
pub const TIME: usize = 2;

pub fn event(key: &str, value: i64, time: i64) -> Value {
    json!({ "k": key, "v": value, "t": time })
}

pub fn json() -> Format {
    Format::Json(JsonOptions::default())
}

/// Reads the topic `in` from its start to its present end.
pub fn source() -> SourceSpec {
    let columns = [("k", SqlType::String), ("v", SqlType::Int), ("t", SqlType::Timestamp(3))];
    SourceSpec {
        table: "events".into(),
        feed: Feed::Listed,
        topics: vec!["in".into()],
        upsert: false,
        key_layout: Vec::new(),
        value_layout: Vec::new(),
        fields: columns.iter().map(|(name, _)| SourceField::Value((*name).into())).collect(),
        columns: columns.into_iter().map(|(name, sql_type)| Column::new(name, sql_type)).collect(),
        key_format: None,
        value_format: json(),
        startup: Startup::Earliest,
        bound: Bound::Latest,
        group_id: None,
        discovery_interval_ms: None,
        watermark: None,
    }
}

pub fn unbounded() -> SourceSpec {
    SourceSpec { bound: Bound::Unbounded, ..source() }
}

pub fn with_watermark(source: SourceSpec, delay_ms: i64, emit: WatermarkEmit) -> SourceSpec {
    let expression = function(move |batch| {
        let times = batch.column(TIME).as_primitive::<TimestampMillisecondType>();
        Ok(Arc::new(times.unary::<_, TimestampMillisecondType>(|time| time - delay_ms)))
    });
    SourceSpec { watermark: Some(WatermarkSpec { expression, emit, idle_timeout_ms: None, alignment: None }), ..source }
}

pub fn function(
    evaluate: impl Fn(&RecordBatch) -> Result<ArrayRef, ExpressionError> + Send + Sync + 'static,
) -> ExpressionRef {
    struct Function<F>(F);
    impl<F> std::fmt::Debug for Function<F> {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("function")
        }
    }
    impl<F: Fn(&RecordBatch) -> Result<ArrayRef, ExpressionError> + Send + Sync> Expression for Function<F> {
        fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, ExpressionError> {
            self.0(batch)
        }
    }
    Arc::new(Function(evaluate))
}

/// A plan under construction, whose next operator follows `last`.
pub struct Pipeline {
    pub plan: JobPlan,
    pub last: NodeIndex,
}

impl Pipeline {
    pub fn from(source: SourceSpec) -> Self {
        let mut plan = JobPlan::default();
        let last = plan.add(OperatorId::of("source"), Operator::Source(Box::new(source)), Vec::new()).unwrap();
        Self { plan, last }
    }

    pub fn then(mut self, operator: Operator, inputs: Vec<Edge>) -> Self {
        self.last = self.plan.add(OperatorId::of("operator"), operator, inputs).unwrap();
        self
    }

    pub fn forward(self, operator: Operator) -> Self {
        let edge = Edge::forward(self.last);
        self.then(operator, vec![edge])
    }

    pub fn output(&self) -> RowType {
        self.plan.node(self.last).output.clone()
    }

    pub fn filter(self, filter: ExpressionRef) -> Self {
        let output = self.output();
        let projection = (0..output.columns.len()).map(|column| Arc::new(ColumnRef(column)) as _).collect();
        self.forward(Operator::Calc(CalcSpec { filter: Some(filter), projection, output }))
    }

    pub fn aggregate(
        self,
        window: Window,
        time_column: usize,
        keys: &[usize],
        calls: &[(AggregateFunction, Option<usize>)],
    ) -> Self {
        let aggregates = calls.iter().map(|&(function, argument)| AggregateCall {
            function,
            argument,
            distinct: false,
            filter: None,
        });
        let spec = WindowAggregateSpec {
            window,
            time: skidway_plan::Time::Event(time_column),
            zone: jiff::tz::TimeZone::UTC,
            keys: keys.into(),
            aggregates: aggregates.collect(),
            allowed_lateness_ms: 0,
        };
        let edge = Edge::key_hash(self.last, keys.into());
        self.then(Operator::WindowAggregate(spec), vec![edge])
    }

    /// Writes these columns, under these names, to the topic `out`.
    pub fn sink(self, fields: &[(&str, usize)], adjust: impl FnOnce(&mut SinkSpec)) -> JobPlan {
        let mut spec = SinkSpec {
            table: "results".into(),
            destination: Destination::Kafka,
            topics: vec!["out".into()],
            columns: self.output(),
            key: None,
            value: payload(fields),
            metadata: Vec::new(),
            partitioner: SinkPartitioner::Default,
        };
        adjust(&mut spec);
        self.forward(Operator::Sink(Box::new(spec))).plan
    }

    /// Writes `{"v": ...}` for each event.
    pub fn values(self) -> JobPlan {
        self.sink(&[("v", VALUE)], |_| {})
    }
}

pub fn payload(fields: &[(&str, usize)]) -> Payload {
    Payload { format: json(), fields: fields.iter().map(|&(name, column)| (name.into(), column)).collect() }
}

/// Events that have only these values, which is also what [`Pipeline::values`] writes for them.
pub fn values(values: impl IntoIterator<Item = i64>) -> Vec<Value> {
    values.into_iter().map(|value| json!({ "v": value })).collect()
}
