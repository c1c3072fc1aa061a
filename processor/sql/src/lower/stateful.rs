//! The operators that keep state, and the descriptions from which their ids come.
//!
//! A description says how the state is laid out, and [`super::identity`] adds what its columns hold. Saved state
//! depends on this text.

use std::collections::BTreeSet;

use skidway_plan::{
    AggregateCall, AggregateFunction, Edge, Frame, GroupAggregateSpec, JoinKey, JoinMode, JoinSpec, Operator, OverCall,
    OverSpec, RankMode, RankSpec, SortKey, Time, Window, WindowAggregateSpec,
};

use super::{Built, Lowering, physical, position};
use crate::error::{Result, refuse};
use crate::relation::{Aggregate, Join, Node, Rank, Relation, Windowed, Windowing};

impl Built {
    fn place(&self, column: usize) -> usize {
        position(&self.columns, column)
    }

    fn places(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().map(|&column| self.place(column)).collect()
    }

    pub(super) fn time(&self, time: Time) -> Time {
        if let Time::Event(column) = time { Time::Event(self.place(column)) } else { time }
    }

    fn call(&self, call: &AggregateCall) -> AggregateCall {
        let place = |column| self.place(column);
        AggregateCall { argument: call.argument.map(place), filter: call.filter.map(place), ..call.clone() }
    }

    /// The rows that an operator over this one stores. Only a table's columns go by their names.
    pub(super) fn layout(&self, relation: &Relation) -> String {
        let fields = self.columns.iter().map(|&column| &relation.fields[column]);
        let is_table = matches!(relation.node, Node::Scan(_));
        let columns = fields.map(|field| format!("{} {}", if is_table { &*field.name } else { "_" }, field.ty));
        columns.collect::<Vec<_>>().join(", ")
    }
}

impl Lowering<'_> {
    pub(super) fn aggregate(&mut self, relation: &Relation, aggregate: &Aggregate) -> Result<Built> {
        let input = self.build(&aggregate.input)?;
        let keys = input.places(&aggregate.keys);
        let aggregates = aggregate.calls.iter().map(|call| input.call(call)).collect();
        let edge = Edge::key_hash(input.index, keys.clone());
        let (manner, operator) = match aggregate.windowing.clone() {
            Some(Windowing { window, time, zone }) => {
                let manner = format!("by {} on {}", describe_window(window), describe_time(time, &aggregate.input));
                let (time, allowed_lateness_ms) = (input.time(time), aggregate.allowed_lateness_ms);
                (
                    manner,
                    Operator::WindowAggregate(WindowAggregateSpec {
                        window,
                        time,
                        zone,
                        keys,
                        aggregates,
                        allowed_lateness_ms,
                    }),
                )
            }
            None => {
                let input_retracts = aggregate.input.is_updating();
                let manner = if input_retracts { "by updates" } else { "by inserts" };
                let spec = GroupAggregateSpec { keys, aggregates, input_retracts };
                match aggregate.closes_at.map(|time| input.place(time)) {
                    Some(time_column) => {
                        ("by windows of updates".into(), Operator::ClosingAggregate { spec, time_column })
                    }
                    None => (manner.into(), Operator::GroupAggregate(spec)),
                }
            }
        };
        let names = relation.names().collect::<Vec<_>>().join(", ");
        let description = format!("aggregate in {} of {} {manner}: {names}", aggregate.owner, tables(relation));
        let index = self.add(&description, operator, vec![edge])?;
        self.plan.set_ttls(index, [aggregate.ttl_ms, None]);
        Ok(Built { index, columns: (0..relation.fields.len()).collect() })
    }

    pub(super) fn join(&mut self, relation: &Relation, join: &Join) -> Result<Built> {
        let (left, right) = (self.build(&join.inputs[0])?, self.build(&join.inputs[1])?);
        let place = |key: &JoinKey| JoinKey { left: left.place(key.left), right: right.place(key.right), ..*key };
        let keys: Vec<_> = join.keys.iter().map(place).collect();
        let (manner, mode) = match join.mode {
            JoinMode::Regular => ("regular", JoinMode::Regular),
            JoinMode::Interval { left: first, right: second, lower_ms, upper_ms } => (
                "interval",
                JoinMode::Interval { left: left.time(first), right: right.time(second), lower_ms, upper_ms },
            ),
            JoinMode::Window { left_time, right_time } => {
                ("window", JoinMode::Window { left_time: left.place(left_time), right_time: right.place(right_time) })
            }
            JoinMode::Temporal { left_time, right_time } => (
                "temporal",
                JoinMode::Temporal { left_time: left.place(left_time), right_time: right.place(right_time) },
            ),
        };
        let first_right = join.inputs[0].fields.len();
        let both: Vec<_> =
            left.columns.iter().copied().chain(right.columns.iter().map(|column| column + first_right)).collect();
        let condition = join.condition.as_ref().map(|condition| physical(condition, &both));
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = keys.iter().map(|key| (key.left, key.right)).unzip();
        let description = format!(
            "{manner} {:?} join in {} of {} by {left_keys:?} {right_keys:?}: {}; {}",
            join.kind,
            join.owner,
            tables(relation),
            left.layout(&join.inputs[0]),
            right.layout(&join.inputs[1]),
        );
        let spec = JoinSpec { kind: join.kind, keys, condition, mode };
        let mut edges = vec![Edge::key_hash(left.index, left_keys), Edge::key_hash(right.index, right_keys)];
        let description = description + self.broadcast(join, &spec, &mut edges);
        let index = self.add(&description, Operator::Join(spec), edges)?;
        self.plan.set_ttls(index, join.hints.map(|hints| hints.ttl_ms));
        Ok(Built { index, columns: if join.keeps_right() { both } else { left.columns } })
    }

    pub(super) fn rank(&mut self, relation: &Relation, rank: &Rank, needed: &BTreeSet<usize>) -> Result<Built> {
        let Some(ranks) = rank.ranks.clone() else { return self.row_numbers(relation, rank) };
        let input = self.build(&rank.input)?;
        let (order, latest_first) = match rank.by_time() {
            Some((Time::Processing, descending)) => (&[][..], descending),
            by_time => (&rank.order[..], by_time.is_some_and(|(_, descending)| descending)),
        };
        let order: Vec<_> = order.iter().map(|key| SortKey { column: input.place(key.column), ..*key }).collect();
        let (manner, mode) = match rank.mode() {
            RankMode::Window { time_column } => ("windows", RankMode::Window { time_column: input.place(time_column) }),
            RankMode::FirstByTime { time_column } => {
                ("time", RankMode::FirstByTime { time_column: input.place(time_column) })
            }
            mode => (if rank.input.is_updating() { "updates" } else { "inserts" }, mode),
        };
        let (keys, rank_column) = (input.places(&rank.keys), rank.input.fields.len());
        let sorted: Vec<_> = order.iter().map(|key| (key.column, key.descending, key.nulls_first)).collect();
        let description = format!(
            "ranks {ranks:?} in {} of {} by {manner} {keys:?} {sorted:?} {latest_first}: {}",
            rank.owner,
            tables(relation),
            input.layout(&rank.input),
        );
        let emits_rank = needed.contains(&rank_column);
        let edge = Edge::key_hash(input.index, keys.clone());
        let index = self.add(
            &description,
            Operator::Rank(RankSpec { keys, order, latest_first, ranks, emits_rank, mode }),
            vec![edge],
        )?;
        Ok(Built { index, columns: input.columns.into_iter().chain(emits_rank.then_some(rank_column)).collect() })
    }

    /// Without a bound, rows can be numbered only in order of time, by counting them.
    fn row_numbers(&mut self, relation: &Relation, rank: &Rank) -> Result<Built> {
        let Some((time, false)) = rank.by_time().filter(|_| !rank.input.is_updating()) else {
            return refuse(rank.at, "this ROW_NUMBER() needs a bound in the query around it, as in WHERE place <= 10");
        };
        let count = AggregateCall { function: AggregateFunction::Count, argument: None, distinct: false, filter: None };
        let spec = OverSpec {
            keys: rank.keys.clone(),
            time,
            frame: Frame::Rows(None),
            calls: vec![OverCall::Aggregate(count)],
        };
        self.over(relation, &rank.input, &spec, &rank.owner)
    }

    pub(super) fn over(&mut self, relation: &Relation, rows: &Relation, spec: &OverSpec, owner: &str) -> Result<Built> {
        let input = self.build(rows)?;
        let call = |call: &OverCall| match *call {
            OverCall::Aggregate(ref call) => OverCall::Aggregate(input.call(call)),
            OverCall::Rank { dense } => OverCall::Rank { dense },
            OverCall::Lag { column, offset, default } => OverCall::Lag {
                column: input.place(column),
                offset,
                default: default.map(|default| input.place(default)),
            },
        };
        let keys = input.places(&spec.keys);
        let description = format!(
            "over {:?} in {owner} of {} by {keys:?} on {}: {}; {}",
            spec.frame,
            tables(relation),
            describe_time(spec.time, rows),
            input.layout(rows),
            relation.names().skip(rows.fields.len()).collect::<Vec<_>>().join(", "),
        );
        let edge = Edge::key_hash(input.index, keys.clone());
        let spec = OverSpec {
            keys,
            time: input.time(spec.time),
            frame: spec.frame,
            calls: spec.calls.iter().map(call).collect(),
        };
        let index = self.add(&description, Operator::Over(spec), vec![edge])?;
        Ok(Built {
            index,
            columns: input.columns.into_iter().chain(rows.fields.len()..relation.fields.len()).collect(),
        })
    }
}

/// Of a `SESSION` without an aggregate, which keeps its `rows`.
pub(super) fn describe_sessions(windowed: &Windowed, rows: &Built, keys: &[usize]) -> String {
    let Windowed { input, windowing, .. } = windowed;
    let (window, time) = (describe_window(windowing.window), describe_time(windowing.time, input));
    format!("rows of {} by {window} {keys:?} on {time}: {}", tables(input), rows.layout(input))
}

pub(super) fn describe_window(window: Window) -> String {
    match window {
        Window::Tumble { size_ms, offset_ms } => format!("tumble {size_ms} {offset_ms}"),
        Window::Hop { slide_ms, size_ms, offset_ms } => format!("hop {slide_ms} {size_ms} {offset_ms}"),
        Window::Cumulate { step_ms, size_ms, offset_ms } => format!("cumulate {step_ms} {size_ms} {offset_ms}"),
        Window::Session { gap_ms } => format!("session {gap_ms}"),
    }
}

fn describe_time(time: Time, input: &Relation) -> &str {
    if let Time::Event(column) = time { &input.fields[column].name } else { "processing time" }
}

pub(super) fn tables(relation: &Relation) -> String {
    let (mut pending, mut tables) = (vec![relation], BTreeSet::new());
    while let Some(relation) = pending.pop() {
        if let Node::Scan(table) = &relation.node {
            tables.insert(&*table.name.value);
        }
        pending.extend(relation.node.inputs().iter().map(|input| &**input));
    }
    Vec::from_iter(tables).join(", ")
}
