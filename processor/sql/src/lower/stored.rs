//! The columns that operators store as rows.
//!
//! An edit that reads fewer of them would change the rows' layout and so lose the state. Compiled with the
//! [`skidway_plan::JobPlan::stored_columns`] of the plan before it, it goes on storing those that it still has.

use std::collections::BTreeMap;

use skidway_plan::{Changes, Window};

use super::Lowering;
use super::identity::label;
use super::lineage::digest;
use crate::relation::{Field, Node, Relation};

impl Lowering<'_> {
    /// The columns that the earlier plan stored of one side of `relation`.
    pub(super) fn kept(&mut self, relation: &Relation, side: usize) -> Vec<usize> {
        let Some(rows) = stored_rows(relation, side).filter(|_| !self.kept_columns.is_empty()) else {
            return Vec::new();
        };
        let names = self.names(relation, side, rows);
        (0..names.len()).filter(|&column| self.kept_columns.contains(&names[column])).collect()
    }

    pub(super) fn note_stored_columns(&mut self, relation: &Relation) {
        for (side, rows) in (0..2).filter_map(|side| Some((side, stored_rows(relation, side)?))) {
            let names = self.names(relation, side, rows);
            let stored = &self.built[&std::ptr::from_ref(rows)].columns;
            self.plan.stored_columns.extend(stored.iter().map(|&column| names[column]));
        }
    }

    /// One for each column of `rows`. Like columns are told apart by their order.
    fn names(&mut self, relation: &Relation, side: usize, rows: &Relation) -> Vec<u64> {
        let (place, mut seen) = (format!("{} {side}", label(relation)), BTreeMap::<u64, u64>::new());
        let name = |(column, field): (usize, &Field)| {
            let name = digest(&format!("{place} {}", field.name), [self.lineage.column(rows, column).roots]);
            digest("", [name, *seen.entry(name).and_modify(|count| *count += 1).or_default()])
        };
        rows.fields.iter().enumerate().map(name).collect()
    }
}

fn stored_rows(relation: &Relation, side: usize) -> Option<&Relation> {
    match &relation.node {
        Node::Scan(table) => (side == 0 && table.changes() == Changes::Upserts).then_some(relation),
        Node::Join(_) | Node::Rank(_) | Node::Over { .. } => relation.node.inputs().get(side).map(|input| &**input),
        Node::Window(of) => (side == 0 && matches!(of.windowing.window, Window::Session { .. })).then_some(&of.input),
        _ => None,
    }
}
