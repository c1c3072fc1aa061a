//! Which columns of its inputs a node must have to give the columns that are asked of it.

use std::collections::BTreeSet;

use skidway_plan::{AggregateCall, JoinMode, OverCall, Time};

use super::pruned;
use crate::expression::Expr;
use crate::relation::{Join, Node};

/// One set for each input.
pub(super) fn of_inputs(node: &Node, asked: &BTreeSet<usize>) -> Vec<BTreeSet<usize>> {
    let own: Vec<usize> = match node {
        Node::Scan(_) | Node::Union(_) => return vec![asked.clone(); node.inputs().len()],
        Node::Calc(calc) => return vec![pruned(calc, asked).reads()],
        Node::Join(join) => return of_sides(join, asked),
        // Its calls are never pruned, so that its state does not depend on what is read.
        Node::Aggregate(aggregate) => {
            let time = aggregate.windowing.as_ref().and_then(|windowing| column(windowing.time));
            return vec![aggregate.calls.iter().flat_map(operands).chain(aggregate.keys.clone()).chain(time).collect()];
        }
        Node::Window(windowed) => {
            column(windowed.windowing.time).into_iter().chain(windowed.partition.clone()).collect()
        }
        Node::Unnest { spec, .. } => vec![spec.column],
        Node::Rank(rank) => {
            let by_arrival = matches!(rank.by_time(), Some((Time::Processing, _)));
            let order = rank.order.iter().map(|key| key.column).filter(|_| !by_arrival);
            order.chain(rank.keys.clone()).chain(rank.window_time).collect()
        }
        Node::Over { spec, .. } => {
            let of_call = |call: &OverCall| match *call {
                OverCall::Aggregate(ref call) => operands(call),
                OverCall::Rank { .. } => Vec::new(),
                OverCall::Lag { column, default, .. } => default.into_iter().chain([column]).collect(),
            };
            spec.calls.iter().flat_map(of_call).chain(spec.keys.clone()).chain(column(spec.time)).collect()
        }
    };
    vec![asked.range(..node.inputs()[0].fields.len()).copied().chain(own).collect()]
}

fn of_sides(join: &Join, asked: &BTreeSet<usize>) -> Vec<BTreeSet<usize>> {
    let first_right = join.inputs[0].fields.len();
    let mut left: BTreeSet<_> = asked.iter().copied().chain(join.condition.iter().flat_map(Expr::reads)).collect();
    let mut right: BTreeSet<_> = left.split_off(&first_right).into_iter().map(|column| column - first_right).collect();
    let times = match join.mode {
        JoinMode::Regular => (None, None),
        JoinMode::Interval { left, right, .. } => (column(left), column(right)),
        JoinMode::Window { left_time, right_time } | JoinMode::Temporal { left_time, right_time } => {
            (Some(left_time), Some(right_time))
        }
    };
    left.extend(join.keys.iter().map(|key| key.left).chain(times.0));
    right.extend(join.keys.iter().map(|key| key.right).chain(times.1));
    vec![left, right]
}

pub(super) fn operands(call: &AggregateCall) -> Vec<usize> {
    call.argument.into_iter().chain(call.filter).collect()
}

pub(super) fn column(time: Time) -> Option<usize> {
    if let Time::Event(column) = time { Some(column) } else { None }
}
