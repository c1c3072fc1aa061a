//! What a plan keeps in its changelog, and which of that an edited plan can go on from.
//!
//! State is kept only under the same [`OperatorId`], so a front end must give another id to state that is laid out
//! differently or means something else. The rules here drop more than that, never less.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Bound, Edge, Feed, JobPlan, Node, Operator, OperatorId, Partitioning, SourceSpec};

/// What a front end knows of an operator's state, beyond its id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateNote {
    /// For people.
    pub label: String,
    /// The id that the front end asked for. Twins share it, and their own ids follow only from their order.
    pub stem: u64,
    /// A digest of all that feeds the operator, filters included, by which twins are recognised.
    pub detail: u64,
    /// The operators whose retractions it takes. Its state is made of what they emitted, so it cannot outlive theirs.
    pub follows: Vec<OperatorId>,
    /// Whether it goes wrong if they retract a row that it never had, so that theirs cannot outlive its own either.
    pub trusts_retractions: bool,
}

/// One operator's state, or a source's positions in one topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StateName {
    pub operator: OperatorId,
    /// Empty for a generator.
    pub topic: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub name: StateName,
    pub note: StateNote,
    /// For positions: where the source ends, which is resolved once and saved with them.
    pub bound: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Succession {
    pub kept: Vec<State>,
    pub empty: Vec<State>,
    pub dropped: Vec<State>,
}

/// Positions that would be kept by a source that ends elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} were saved with another end than the table now has; restore its bound, or rename it to read afresh")]
pub struct BoundChanged(String);

impl Edge {
    /// Rows are placed only for the sake of an operator that keeps them, or something of them.
    pub fn leads_to_state(&self) -> bool {
        matches!(self.partitioning, Partitioning::KeyHash(_) | Partitioning::Broadcast)
    }
}

impl Node {
    /// A source's positions do not count.
    pub fn keeps_state(&self) -> bool {
        match &self.operator {
            Operator::Guest(spec) => spec.is_stateful(),
            _ => self.inputs.iter().any(Edge::leads_to_state),
        }
    }
}

impl JobPlan {
    /// `topics` are those that a pattern may match.
    pub fn states(&self, topics: &[String]) -> Vec<State> {
        let of_node = |node: &Node| match &node.operator {
            Operator::Source(spec) => positions(node.id, spec, topics),
            _ if node.keeps_state() => {
                let note = self.state_notes.get(&node.id).cloned().unwrap_or_else(|| StateNote {
                    label: format!("operator {}", node.id),
                    stem: node.id.0,
                    ..StateNote::default()
                });
                vec![State { name: StateName { operator: node.id, topic: None }, note, bound: None }]
            }
            _ => Vec::new(),
        };
        self.nodes().iter().flat_map(of_node).collect()
    }
}

fn positions(operator: OperatorId, spec: &SourceSpec, topics: &[String]) -> Vec<State> {
    let (table, ends) = (&spec.table, describe(&spec.bound));
    let (topics, bound) = match &spec.feed {
        Feed::Listed => (spec.topics.clone(), ends),
        Feed::Matching(pattern) => (topics.iter().filter(|topic| pattern.matches(topic)).cloned().collect(), ends),
        Feed::Generated(generator) => (vec![String::new()], generator.rows.map_or(ends, |rows| format!("row {rows}"))),
    };
    let state = |topic: String| {
        let place = if topic.is_empty() { "its generator".into() } else { format!("topic {topic}") };
        let label = format!("the positions of table `{table}` in {place}");
        let note = StateNote { label, stem: operator.0, ..StateNote::default() };
        State { name: StateName { operator, topic: Some(topic) }, note, bound: Some(bound.clone()) }
    };
    topics.into_iter().map(state).collect()
}

/// Savepoints hold this text.
fn describe(bound: &Bound) -> String {
    match bound {
        Bound::Unbounded => "never".into(),
        Bound::Latest => "latest".into(),
        Bound::GroupOffsets => "group".into(),
        Bound::Timestamp(millis) => format!("time {millis}"),
        Bound::SpecificOffsets(offsets) => offsets.iter().map(|(index, end)| format!("{index}:{end};")).collect(),
    }
}

impl Succession {
    pub fn between(old: &[State], new: &[State]) -> Result<Self, BoundChanged> {
        let before: BTreeMap<_, _> = old.iter().map(|state| (&state.name, state)).collect();
        let mut kept = BTreeSet::new();
        for state in new {
            let Some(earlier) = before.get(&state.name) else { continue };
            if earlier.bound != state.bound {
                return Err(BoundChanged(state.note.label.clone()));
            }
            let is_same = earlier.note.detail == state.note.detail || twins_stayed(state.note.stem, old, new);
            if is_same && earlier.note.follows == state.note.follows {
                kept.insert(&state.name);
            }
        }
        while let Some(name) = new.iter().find_map(|state| parted(state, &kept)) {
            kept.remove(&name);
        }
        let (now, empty) = new.iter().cloned().partition(|state| kept.contains(&state.name));
        let dropped = old.iter().filter(|state| !kept.contains(&state.name)).cloned().collect();
        Ok(Self { kept: now, empty, dropped })
    }

    /// The topics that a source has yet to start reading.
    pub fn new_positions(&self) -> impl Iterator<Item = StateName> {
        self.empty.iter().filter(|state| state.name.topic.is_some()).map(|state| state.name.clone())
    }
}

/// Whether there are as many twins as before, and none has taken another's place.
fn twins_stayed(stem: u64, old: &[State], new: &[State]) -> bool {
    let details = |states: &[State]| -> Vec<u64> {
        states.iter().filter(|state| state.note.stem == stem).map(|state| state.note.detail).collect()
    };
    let (old, new) = (details(old), details(new));
    old.len() == new.len() && old.iter().zip(&new).all(|(was, is)| was == is || !old.contains(is))
}

/// One of `state` and those that it follows, which is kept and cannot be without the other.
fn parted(state: &State, kept: &BTreeSet<&StateName>) -> Option<StateName> {
    let mut followed = state.note.follows.iter().map(|&operator| StateName { operator, topic: None });
    if kept.contains(&state.name) {
        followed.any(|name| !kept.contains(&name)).then(|| state.name.clone())
    } else {
        followed.find(|name| state.note.trusts_retractions && kept.contains(name))
    }
}
