//! Choosing and restoring the implementation of each of a plan's operators, but for sources and sinks.

use skidway_plan::{JobPlan, JoinMode, Node, Operator as Spec, Partitioning, RowType, Window, WindowAggregateSpec};

use super::aggregate::{ClosingAggregate, GroupAggregate, Over};
use super::calc::Calc;
use super::join::{
    BroadcastJoin, BroadcastRegular, BroadcastTemporal, IntervalJoin, Joiner, RegularJoin, TemporalJoin, WindowJoin,
};
use super::keyed::{KeyColumns, Keyed, Logic, Wiring};
use super::rank::Rank;
use super::union::Union;
use super::unnest::Unnest;
use super::upsert::{Materialize, Normalize};
use super::window::{
    self, PARTIAL_KEY_COLUMN, PartialAggregate, SessionAggregate, SessionRows, SlicedAggregate, TumblingAggregate,
    WindowAssign,
};
use super::with_watermark::WithWatermark;
use super::{Operator, TaskContext};
use crate::Failure;
use crate::state::Restored;

/// One node of a plan, and whether it shares a task with its input.
#[derive(Clone, Copy)]
pub(crate) struct Blueprint<'a> {
    pub plan: &'a JobPlan,
    pub node: &'a Node,
    pub is_fused: bool,
}

impl Blueprint<'_> {
    /// The step that runs ahead of the node's input edge, if it has one, and where that step's rows have their key.
    pub fn combiner(self) -> Option<(Box<dyn Operator>, usize)> {
        let Spec::WindowAggregate(spec) = &self.node.operator else { return None };
        self.takes_partials(spec)
            .then(|| (Box::new(PartialAggregate::new(spec, self.input(0))) as _, PARTIAL_KEY_COLUMN))
    }

    pub fn build(self, task: TaskContext<'_>, restored: &mut Restored) -> Result<Box<dyn Operator>, Failure> {
        let (node, input) = (self.node, self.input(0));
        let has_ttl = self.ttl_ms(0).is_some();
        match &node.operator {
            Spec::Calc(spec) if spec.filter.iter().chain(&spec.projection).any(|value| value.reads_watermark()) => {
                Ok(Box::new(WithWatermark::new(Calc::new(spec, &self.plan.settings), input)))
            }
            Spec::Calc(spec) => Ok(Box::new(Calc::new(spec, &self.plan.settings))),
            Spec::Union => Ok(Box::new(Union { schema: node.output.to_arrow() })),
            Spec::Unnest(spec) => Ok(Box::new(Unnest { spec: *spec, schema: node.output.to_arrow() })),
            Spec::WindowAssign(spec) => match spec.window {
                Window::Session { gap_ms } => self.keyed(SessionRows::new(spec, gap_ms, input), task, restored),
                _ => Ok(Box::new(WindowAssign::new(spec, input, &node.output))),
            },
            Spec::WindowAggregate(spec) => match spec.window {
                Window::Session { gap_ms } => self.keyed(SessionAggregate::new(spec, gap_ms, input), task, restored),
                _ if self.is_plain_tumble(spec) => {
                    let (types, partials) = ((input, &node.output), self.takes_partials(spec));
                    Ok(Box::new(TumblingAggregate::new(node.id, spec, types, partials, task, restored)?))
                }
                _ => self.keyed(SlicedAggregate::new(spec, input, self.takes_partials(spec)), task, restored),
            },
            Spec::GroupAggregate(spec) => self.keyed(GroupAggregate::new(spec, input, has_ttl), task, restored),
            Spec::ClosingAggregate { spec, time_column } => {
                self.keyed(ClosingAggregate::new(spec, *time_column, input), task, restored)
            }
            Spec::Over(spec) => self.keyed(Over::new(spec, input), task, restored),
            Spec::Rank(spec) => self.keyed(Rank::new(spec), task, restored),
            Spec::Guest(spec) => super::guest::build(node, spec, task, restored),
            Spec::Normalize => self.keyed(Normalize::new(has_ttl), task, restored),
            Spec::Materialize => self.keyed(Materialize::default(), task, restored),
            Spec::Join(spec) => {
                let joiner = Joiner::new(spec, input, self.input(1), &self.plan.settings);
                let small_side = node.inputs.iter().position(|edge| edge.partitioning == Partitioning::Broadcast);
                let types = ([input, self.input(1)], &node.output);
                match spec.mode {
                    JoinMode::Regular if let Some(side) = small_side => {
                        let logic = BroadcastRegular::new(joiner, side);
                        Ok(Box::new(BroadcastJoin::new(logic, (node.id, spec, side), types, task, restored)?))
                    }
                    JoinMode::Temporal { left_time, right_time } if let Some(side) = small_side => {
                        let logic = BroadcastTemporal::new(joiner, [left_time, right_time]);
                        Ok(Box::new(BroadcastJoin::new(logic, (node.id, spec, side), types, task, restored)?))
                    }
                    JoinMode::Regular => {
                        self.keyed(RegularJoin::new(joiner, [0, 1].map(|side| self.ttl_ms(side))), task, restored)
                    }
                    JoinMode::Interval { left, right, lower_ms, upper_ms } => {
                        self.keyed(IntervalJoin::new(joiner, [left, right], lower_ms, upper_ms), task, restored)
                    }
                    JoinMode::Window { left_time, right_time } => {
                        self.keyed(WindowJoin::new(joiner, [left_time, right_time]), task, restored)
                    }
                    JoinMode::Temporal { left_time, right_time } => {
                        self.keyed(TemporalJoin::new(joiner, [left_time, right_time]), task, restored)
                    }
                }
            }
            _ => unreachable!("sources and sinks are built with their connectors"),
        }
    }

    fn keyed(
        self,
        logic: impl Logic + 'static,
        task: TaskContext<'_>,
        restored: &mut Restored,
    ) -> Result<Box<dyn Operator>, Failure> {
        let keys = self.node.inputs.iter().map(|edge| match (&self.node.operator, &edge.partitioning) {
            (Spec::WindowAggregate(spec), _) if self.takes_partials(spec) => KeyColumns::Encoded(PARTIAL_KEY_COLUMN),
            (_, Partitioning::KeyHash(columns)) => KeyColumns::Plain(columns.clone()),
            _ => unreachable!("a plan hashes the inputs of keyed operators"),
        });
        let ttl_ms = (0..self.node.inputs.len()).filter_map(|side| self.ttl_ms(side)).min();
        let wiring = Wiring { id: self.node.id, keys: keys.collect(), output: &self.node.output, ttl_ms };
        Ok(Box::new(Keyed::new(logic, wiring, task, restored)?))
    }

    fn ttl_ms(self, input: usize) -> Option<i64> {
        self.node.ttls_ms[input].or(self.plan.settings.state_ttl_ms).filter(|ttl_ms| *ttl_ms > 0)
    }

    fn input(&self, position: usize) -> &RowType {
        &self.plan.node(self.node.inputs[position].from).output
    }

    /// Must not depend on the parallelism or on a setting, for it decides the form of the saved state.
    fn is_plain_tumble(self, spec: &WindowAggregateSpec) -> bool {
        matches!(spec.window, Window::Tumble { .. }) && window::follows_slices(spec, self.input(0))
    }

    fn takes_partials(self, spec: &WindowAggregateSpec) -> bool {
        window::can_preaggregate(spec) && !self.keeps_late_rows() && !(self.is_fused && self.is_plain_tumble(spec))
    }

    /// A dead letter needs the row itself, which a partial aggregate no longer has.
    fn keeps_late_rows(self) -> bool {
        self.plan.settings.dead_letter_topic.is_some()
    }
}
