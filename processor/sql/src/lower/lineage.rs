//! Where each column and each stream of rows comes from, as digests. The ids of saved state are made of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use skidway_plan::OperatorId;

use super::needs;
use crate::expression::Expr;
use crate::relation::{Node, Relation};

/// Three views of one column, none of which depends on what a query calls it.
#[derive(Clone, Copy)]
pub(super) struct Trace {
    /// The columns of tables that it is computed from.
    pub roots: u64,
    /// How it is computed from them.
    pub exact: u64,
    /// How it is computed from the output of the last operator that keeps state.
    pub recent: u64,
}

#[derive(Default)]
pub(super) struct Lineage {
    columns: HashMap<(*const Relation, usize), Trace>,
    rows: HashMap<*const Relation, u64>,
    updates: HashMap<*const Relation, u64>,
}

pub(super) fn digest(tag: &str, parts: impl IntoIterator<Item = u64>) -> u64 {
    OperatorId::of(&parts.into_iter().fold(tag.to_owned(), |text, part| text + &format!(" {part:x}"))).0
}

/// Of a set, so that neither order nor repetition counts.
fn digest_set(parts: impl IntoIterator<Item = u64>) -> u64 {
    match Vec::from_iter(BTreeSet::from_iter(parts))[..] {
        [only] => only,
        ref several => digest("", several.iter().copied()),
    }
}

impl Lineage {
    pub fn column(&mut self, relation: &Relation, column: usize) -> Trace {
        let key = (std::ptr::from_ref(relation), column);
        if let Some(trace) = self.columns.get(&key) {
            return *trace;
        }
        let (field, inputs) = (&relation.fields[column], relation.node.inputs());
        let stored = |roots, exact| Trace { roots, exact, recent: roots };
        let trace = match &relation.node {
            Node::Scan(table) => {
                let root = digest(&format!("{:?} {:?}", table.name.value, field.name), []);
                stored(root, root)
            }
            Node::Calc(calc) => self.value(&calc.projection[column], &calc.input),
            Node::Union(inputs) => {
                let all: Vec<_> = inputs.iter().map(|input| self.column(input, column)).collect();
                let merged = |view: fn(&Trace) -> u64| digest_set(all.iter().map(view));
                Trace { roots: merged(|of| of.roots), exact: merged(|of| of.exact), recent: merged(|of| of.recent) }
            }
            // The sides of a table that is joined with itself are not the same.
            Node::Join(_) => {
                let (side, trace) = match column.checked_sub(inputs[0].fields.len()) {
                    None => ("left", self.column(&inputs[0], column)),
                    Some(column) => ("right", self.column(&inputs[1], column)),
                };
                stored(digest(side, [trace.roots]), digest(side, [trace.exact]))
            }
            Node::Aggregate(aggregate) => {
                let call = (column + aggregate.calls.len()).checked_sub(relation.fields.len());
                let (tag, operands) = match (aggregate.keys.get(column), call, &aggregate.windowing) {
                    (Some(&key), ..) => (None, vec![key]),
                    (_, Some(call), _) => (Some(field.name.clone()), needs::operands(&aggregate.calls[call])),
                    (.., windowing) => {
                        let window = windowing.as_ref().map(|of| super::stateful::describe_window(of.window));
                        (Some(format!("{} {}", field.name, window.unwrap_or_default())), Vec::new())
                    }
                };
                let trace = self.derived(tag.as_deref(), &aggregate.input, operands);
                stored(trace.roots, trace.exact)
            }
            node => {
                let is_passed = column < inputs[0].fields.len();
                let tag = match node {
                    Node::Window(windowed) => super::stateful::describe_window(windowed.windowing.window),
                    _ => String::new(),
                };
                let trace = match is_passed {
                    true => self.column(&inputs[0], column),
                    false => {
                        let operands = needs::of_inputs(node, &BTreeSet::new()).swap_remove(0);
                        let tag = format!("{tag} {} {}", column - inputs[0].fields.len(), field.ty);
                        self.derived(Some(&tag), &inputs[0], operands)
                    }
                };
                if matches!(node, Node::Window(_) | Node::Unnest { .. }) {
                    trace
                } else {
                    stored(trace.roots, trace.exact)
                }
            }
        };
        self.columns.insert(key, trace);
        trace
    }

    fn derived(&mut self, tag: Option<&str>, input: &Relation, operands: impl IntoIterator<Item = usize>) -> Trace {
        let all: Vec<_> = operands.into_iter().map(|operand| self.column(input, operand)).collect();
        let Some(tag) = tag else { return all[0] };
        let tagged = |view: fn(&Trace) -> u64| digest(tag, all.iter().map(view));
        Trace { roots: tagged(|of| of.roots), exact: tagged(|of| of.exact), recent: tagged(|of| of.recent) }
    }

    /// An expression over the columns of `input`.
    pub fn value(&mut self, value: &Expr, input: &Relation) -> Trace {
        of_value(value, |column| self.column(input, column))
    }

    /// A join's condition, if it is one and has one.
    pub fn condition(&mut self, relation: &Relation) -> Option<Trace> {
        let Node::Join(join) = &relation.node else { return None };
        let [left, right] = &join.inputs;
        Some(of_value(join.condition.as_ref()?, |column| match column.checked_sub(left.fields.len()) {
            None => self.column(left, column),
            Some(column) => {
                let Trace { roots, exact, recent } = self.column(right, column);
                let [roots, exact, recent] = [roots, exact, recent].map(|part| digest("right", [part]));
                Trace { roots, exact, recent }
            }
        }))
    }

    fn filter(&mut self, relation: &Relation) -> Option<Trace> {
        match &relation.node {
            Node::Calc(calc) => Some(self.value(calc.filter.as_ref()?, &calc.input)),
            _ => self.condition(relation),
        }
    }

    /// Every filter and condition between the tables and these rows.
    pub fn rows(&mut self, relation: &Relation) -> u64 {
        let key = std::ptr::from_ref(relation);
        if let Some(known) = self.rows.get(&key) {
            return *known;
        }
        let inputs: Vec<_> = relation.node.inputs().iter().map(|input| self.rows(input)).collect();
        let found = along(self.filter(relation).map(|filter| filter.exact), inputs);
        self.rows.insert(key, found);
        found
    }

    /// Those that a retraction passes on its way from the state that held its row. It must meet what the row met.
    pub fn updates(&mut self, relation: &Relation) -> u64 {
        let key = std::ptr::from_ref(relation);
        if let Some(known) = self.updates.get(&key) {
            return *known;
        }
        let inputs = relation.node.inputs().iter().filter(|input| passes_updates(relation) && input.is_updating());
        let inputs: Vec<_> = inputs.map(|input| self.updates(input)).collect();
        let found = along(self.filter(relation).map(|filter| filter.recent), inputs);
        self.updates.insert(key, found);
        found
    }
}

/// Whether its retractions are its inputs', and not made from state of its own.
pub(super) fn passes_updates(relation: &Relation) -> bool {
    matches!(relation.node, Node::Calc(_) | Node::Union(_) | Node::Window(_) | Node::Unnest { .. })
}

fn along(filter: Option<u64>, inputs: Vec<u64>) -> u64 {
    match (filter, &inputs[..]) {
        (None, [only]) => *only,
        _ => digest("", inputs.into_iter().chain(filter)),
    }
}

fn of_value(value: &Expr, mut column: impl FnMut(usize) -> Trace) -> Trace {
    let reads: BTreeMap<_, _> = value.reads().into_iter().map(|read| (read, column(read))).collect();
    Trace {
        roots: digest_set(reads.values().map(|read| read.roots)),
        exact: value.digest(&|read| reads[&read].exact),
        recent: value.digest(&|read| reads[&read].recent),
    }
}
