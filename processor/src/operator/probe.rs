//! What a source's rows go through before any state, built anew to try some of them on.

use std::collections::BTreeMap;

use skidway_plan::{JobPlan, JoinMode, NodeIndex, Operator as Spec, RankMode, Time};

use super::keyed::null_time;
use super::{Blueprint, Link, Operator, Output, Sink, TaskContext, sink};
use crate::rows::Rows;
use crate::state::Restored;
use crate::{Failure, Topic};

pub(crate) struct Probe<'a> {
    pub plan: &'a JobPlan,
    pub task: TaskContext<'a>,
    /// Every topic that the plan writes.
    pub topics: &'a BTreeMap<String, Topic>,
}

impl Probe<'_> {
    pub fn after(&self, from: NodeIndex) -> Result<Vec<Link>, Failure> {
        let mut links = Vec::new();
        for (index, node) in self.plan.nodes().iter().enumerate() {
            for (input, _) in node.inputs.iter().enumerate().filter(|(_, edge)| edge.from == from) {
                let operator: Box<dyn Operator> = match &node.operator {
                    Spec::Sink(spec) if spec.topics.is_empty() => Box::new(Unwritten((**spec).clone())),
                    Spec::Sink(spec) => Box::new(Sink::new(spec, self.topics, 0, 0)),
                    Spec::Normalize | Spec::Materialize => Box::new(Additions),
                    keyed if node.keeps_state() => {
                        links.push(Link { operator: Box::new(NeedsTime(time_of(keyed, input))), next: Vec::new() });
                        continue;
                    }
                    _ => Blueprint { plan: self.plan, node, is_fused: true }
                        .build(self.task, &mut Restored::default())?,
                };
                links.push(Link { operator, next: self.after(NodeIndex(index))? });
            }
        }
        Ok(links)
    }
}

/// The time that every row of this input of a keyed operator must have.
fn time_of(operator: &Spec, input: usize) -> Time {
    match operator {
        Spec::WindowAggregate(spec) => spec.time,
        Spec::Over(spec) => spec.time,
        Spec::Rank(spec) => match spec.mode {
            RankMode::FirstByTime { time_column } => Time::Event(time_column),
            _ => Time::Processing,
        },
        Spec::Join(spec) => match spec.mode {
            JoinMode::Interval { left, right, .. } => [left, right][input],
            JoinMode::Temporal { left_time, right_time } => Time::Event([left_time, right_time][input]),
            _ => Time::Processing,
        },
        _ => Time::Processing,
    }
}

struct NeedsTime(Time);

impl Operator for NeedsTime {
    fn process(&mut self, _input: usize, rows: Rows, _out: &mut Output<'_>) -> Result<(), Failure> {
        let Time::Event(column) = self.0 else { return Ok(()) };
        let rows = additions(&rows)?;
        if rows.batch.column(column).null_count() > 0 { Err(null_time(&rows, column)) } else { Ok(()) }
    }
}

/// Stands for an operator that passes each new row on as it is.
struct Additions;

impl Operator for Additions {
    fn process(&mut self, _input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        out.rows(additions(&rows)?)
    }
}

fn additions(rows: &Rows) -> Result<Rows, Failure> {
    let Some(kinds) = &rows.kinds else { return Ok(rows.clone()) };
    rows.filter(&kinds.iter().map(|kind| Some(!kind.is_retraction())).collect())
}

/// A sink without a topic, which must not print.
struct Unwritten(skidway_plan::SinkSpec);

impl Operator for Unwritten {
    fn process(&mut self, _input: usize, rows: Rows, _out: &mut Output<'_>) -> Result<(), Failure> {
        sink::check(&self.0, &rows)
    }
}
