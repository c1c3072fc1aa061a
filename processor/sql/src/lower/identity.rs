//! What an operator's state means, which becomes part of its id. Saved state depends on it.
//!
//! A key, an order or a time is known by its whole expression. Any other value is known by its type and the columns
//! of tables that it reads, and filters do not count: rows already taken in stay as they were. But a retraction must
//! find its row, so on an updating input every expression and filter since the last state counts.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use skidway_plan::{JoinKind, JoinMode, OperatorId, OverCall, StateNote, Time};

use super::lineage::{digest, passes_updates};
use super::{Lowering, needs};
use crate::relation::{Node, Relation, Windowing};
use crate::types::Type;

pub(super) struct Identity {
    pub meaning: u64,
    pub note: StateNote,
}

impl Lowering<'_> {
    /// Of a relation whose inputs have been built.
    pub(super) fn identify(&mut self, relation: &Relation) -> Identity {
        let inputs = relation.node.inputs();
        let (exact, manner) = decisive(&relation.node);
        let (mut meaning, mut detail) = (Vec::new(), vec![self.lineage.rows(relation)]);
        for (input, exact) in inputs.iter().zip(exact) {
            let columns = match &relation.node {
                Node::Aggregate(aggregate) => aggregate.calls.iter().flat_map(needs::operands).collect(),
                _ => self.built[&Rc::as_ptr(input)].columns.clone(),
            };
            let (of_input, in_detail) = self.describe_input(input, &exact, &columns, &relation.node);
            meaning.push(of_input);
            detail.push(in_detail);
        }
        // Each row holds how many it matches.
        if matches!(&relation.node, Node::Join(join) if join.mode == JoinMode::Regular && join.kind != JoinKind::Inner)
        {
            meaning.extend(self.lineage.condition(relation).map(|condition| condition.recent));
        }
        let note = StateNote {
            label: label(relation),
            detail: digest("", detail),
            follows: self.retractors(inputs.iter().map(|input| &**input).collect()),
            trusts_retractions: matches!(relation.node, Node::Aggregate(_)),
            ..StateNote::default()
        };
        Identity { meaning: digest(&manner, meaning), note }
    }

    /// Of the rows that wait for their retractions in front of an upsert sink.
    pub(super) fn identify_latest(&mut self, rows: &Relation, table: &str) -> Identity {
        let columns = (0..rows.fields.len()).map(|column| self.lineage.column(rows, column).recent).collect::<Vec<_>>();
        let meaning = digest("", columns.into_iter().chain([self.lineage.updates(rows)]));
        let label = format!("the latest rows of each key of table `{table}`");
        let (detail, follows) = (self.lineage.rows(rows), self.retractors(vec![rows]));
        Identity { meaning, note: StateNote { label, detail, follows, ..StateNote::default() } }
    }

    /// What the input adds to the meaning, and to the detail.
    fn describe_input(&mut self, input: &Relation, exact: &[usize], values: &[usize], of: &Node) -> (u64, u64) {
        let mut parts: Vec<_> = exact.iter().map(|&column| self.lineage.column(input, column).exact).collect();
        let traces: Vec<_> = values.iter().map(|&column| self.lineage.column(input, column)).collect();
        let mut like = BTreeMap::<_, BTreeSet<u64>>::new();
        for (trace, &column) in traces.iter().zip(values) {
            like.entry((trace.roots, role(of, input, column))).or_default().insert(trace.exact);
        }
        for (trace, &column) in traces.iter().zip(values) {
            // Values that differ only in their expressions could change places unseen.
            let has_like = like[&(trace.roots, role(of, input, column))].len() > 1;
            let parts_of_value = [trace.roots].into_iter().chain(has_like.then_some(trace.exact));
            let recent = input.is_updating().then_some(trace.recent);
            parts.push(digest(&input.fields[column].ty.to_string(), parts_of_value.chain(recent)));
        }
        parts.extend(input.is_updating().then(|| self.lineage.updates(input)));
        (digest("", parts), digest("", traces.iter().map(|trace| trace.exact)))
    }

    /// The operators from whose state the retractions in these relations come.
    fn retractors(&self, mut pending: Vec<&Relation>) -> Vec<OperatorId> {
        let (mut found, mut seen) = (BTreeSet::new(), HashSet::new());
        while let Some(relation) = pending.pop() {
            let key = std::ptr::from_ref(relation);
            if !relation.is_updating() || !seen.insert(key) {
                continue;
            }
            if passes_updates(relation) {
                pending.extend(relation.node.inputs().iter().map(|input| &**input));
            } else if let node = self.plan.node(self.built[&key].index)
                && node.keeps_state()
            {
                found.insert(node.id);
            }
        }
        Vec::from_iter(found)
    }
}

/// What, beside its roots, tells a value from the operator's others.
fn role(of: &Node, input: &Relation, column: usize) -> String {
    let call = match of {
        Node::Aggregate(aggregate) => aggregate.calls.iter().find(|call| needs::operands(call).contains(&column)),
        _ => None,
    };
    format!("{} {:?}", input.fields[column].ty, call.map(|call| (call.function, call.distinct)))
}

/// For each input, the columns that place a row in the state; and what else decides the state's form.
fn decisive(node: &Node) -> (Vec<Vec<usize>>, String) {
    let column = needs::column;
    let (columns, manner) = match node {
        Node::Join(join) => {
            let times = match join.mode {
                JoinMode::Regular => (None, None),
                JoinMode::Interval { left, right, .. } => (column(left), column(right)),
                JoinMode::Window { left_time, right_time } | JoinMode::Temporal { left_time, right_time } => {
                    (Some(left_time), Some(right_time))
                }
            };
            let left = join.keys.iter().map(|key| key.left).chain(times.0).collect();
            let right = join.keys.iter().map(|key| key.right).chain(times.1).collect();
            return (vec![left, right], join.keys.iter().map(|key| if key.nulls_match { 'n' } else { '=' }).collect());
        }
        Node::Aggregate(aggregate) => {
            let time = aggregate.windowing.as_ref().and_then(|windowing| column(windowing.time));
            let zone = aggregate.windowing.as_ref().map(|windowing| zone(windowing, &aggregate.input));
            let manner = format!("{} {}", zone.unwrap_or_default(), aggregate.allowed_lateness_ms);
            (aggregate.keys.iter().copied().chain(time).collect(), manner)
        }
        Node::Rank(rank) => {
            let order = rank.order.iter().map(|key| key.column);
            (rank.keys.iter().copied().chain(order).chain(rank.window_time).collect(), String::new())
        }
        Node::Over { spec, .. } => {
            let (mut columns, mut manner) = (spec.keys.clone(), String::new());
            columns.extend(column(spec.time));
            for call in &spec.calls {
                match call {
                    OverCall::Aggregate(call) => {
                        columns.extend(needs::operands(call));
                        manner += &format!("{:?} {} {};", call.function, call.distinct, call.filter.is_some());
                    }
                    OverCall::Rank { dense } => manner += &format!("rank {dense};"),
                    OverCall::Lag { column, offset, .. } => {
                        columns.push(*column);
                        manner += &format!("lag {offset};");
                    }
                }
            }
            (columns, manner)
        }
        Node::Window(windowed) => {
            let columns = windowed.partition.iter().copied().chain(column(windowed.windowing.time));
            (columns.collect(), zone(&windowed.windowing, &windowed.input))
        }
        _ => (Vec::new(), String::new()),
    };
    (vec![columns], manner)
}

/// Empty for a time that pays the zone no heed.
fn zone(Windowing { time, zone, .. }: &Windowing, input: &Relation) -> String {
    if matches!(*time, Time::Event(column) if matches!(input.fields[column].ty, Type::Timestamp(_))) {
        return String::new();
    }
    let offset = || zone.to_offset(jiff::Timestamp::UNIX_EPOCH).seconds().to_string();
    zone.iana_name().filter(|name| *name != "UTC").map_or_else(offset, str::to_owned)
}

pub(super) fn label(relation: &Relation) -> String {
    let (what, owner) = match &relation.node {
        Node::Scan(table) => return format!("the latest row of each key of table `{}`", table.name.value),
        Node::Aggregate(aggregate) => {
            let calls = relation.names().skip(relation.fields.len() - aggregate.calls.len());
            let keys = relation.names().take(aggregate.keys.len());
            let [calls, keys] = [Vec::from_iter(calls), Vec::from_iter(keys)].map(|names| names.join(", "));
            let kind = if aggregate.windowing.is_some() { "window aggregate" } else { "aggregate" };
            let by = if keys.is_empty() { "" } else { " by " };
            (format!("{kind} {calls}").trim_end().to_owned() + by + &keys, Some(&aggregate.owner))
        }
        Node::Join(join) => {
            let kind = match join.mode {
                JoinMode::Regular => "join",
                JoinMode::Interval { .. } => "interval join",
                JoinMode::Window { .. } => "window join",
                JoinMode::Temporal { .. } => "temporal join",
            };
            (kind.into(), Some(&join.owner))
        }
        Node::Rank(rank) => ("ranking".into(), Some(&rank.owner)),
        Node::Over { owner, .. } => ("OVER window".into(), Some(owner)),
        _ => ("sessions".into(), None),
    };
    let owner = owner.map(|owner| format!(" in `{owner}`")).unwrap_or_default();
    format!("the {what} of {}{owner}", super::stateful::tables(relation))
}
