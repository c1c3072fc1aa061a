//! Filters and projections.
//!
//! Stacked ones are merged, as in Flink, so a column is computed only for the rows that an outer
//! query keeps, and `a / b` in a subquery is safe under an outer `WHERE b <> 0`.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Field, Node, Relation, describe};
use crate::expression::Expr;
use crate::limits::MAX_EXPRESSION_DEPTH;

/// Past this size, merging projections would repeat more work than it saves.
const MAX_MERGED_SIZE: usize = 10_000;

/// A filter, then a projection.
#[derive(Clone, Debug)]
pub(crate) struct Calc {
    pub input: Rc<Relation>,
    pub filter: Option<Expr>,
    pub projection: Vec<Expr>,
}

impl Calc {
    /// The rows that meet all these conditions.
    pub(crate) fn filtered(input: Rc<Relation>, conditions: Vec<Expr>) -> Rc<Relation> {
        if conditions.is_empty() {
            return input;
        }
        Self { filter: Expr::all(conditions), projection: input.columns(), input: input.clone() }.named(input.names())
    }

    /// Only these columns.
    pub(crate) fn keeping(input: Rc<Relation>, columns: impl IntoIterator<Item = usize>) -> Rc<Relation> {
        let (names, projection): (Vec<_>, _) =
            columns.into_iter().map(|column| (input.fields[column].name.clone(), input.column(column))).unzip();
        Self { input, filter: None, projection }.named(names)
    }

    /// A new node with these column names, which no other relation shares yet.
    pub(crate) fn named(self, names: impl IntoIterator<Item = String>) -> Rc<Relation> {
        let declared = names.into_iter().zip(&self.projection);
        let mut fields: Vec<_> = declared.map(|(name, value)| Field::of(name, value, &self.input.fields)).collect();
        let mut calc = self.merged();
        if let Node::Rank(rank) = &calc.input.node
            && let Some((input, filter)) = calc.filter.as_ref().and_then(|filter| rank.limited_by(filter))
        {
            for (field, column) in fields.iter_mut().zip(calc.projection.iter().map(Expr::as_column)) {
                field.role = column.map_or(field.role, |column| input.fields[column].role);
            }
            calc = Self { input, filter, ..calc };
        }
        Rc::new(Relation::new(Node::Calc(calc), fields))
    }

    /// The same rows, taken straight from the input of an input that is itself a `Calc`.
    pub(crate) fn merged(self) -> Self {
        let Node::Calc(inner) = &self.input.node else { return self };
        if inner.projection.iter().any(Expr::is_volatile) {
            return self;
        }
        let outer_filter = self.filter.as_ref().map(|filter| filter.inline(&inner.projection));
        let filter = Expr::all(inner.filter.iter().cloned().chain(outer_filter).collect());
        let projection = self.projection.iter().map(|value| value.inline(&inner.projection)).collect();
        let merged = Self { input: inner.input.clone(), filter, projection };
        let fits = merged.size() <= MAX_MERGED_SIZE.max(self.size() + inner.size())
            && merged.expressions().all(|value| value.depth <= MAX_EXPRESSION_DEPTH);
        if fits { merged } else { self }
    }

    /// The operations in all its expressions.
    pub(crate) fn size(&self) -> usize {
        self.expressions().map(|value| value.size).sum()
    }

    fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.filter.iter().chain(&self.projection)
    }

    /// The input columns that it reads.
    pub(crate) fn reads(&self) -> BTreeSet<usize> {
        self.expressions().flat_map(Expr::reads).collect()
    }

    /// Those of the input whose columns all pass through.
    pub(super) fn unique_keys(&self) -> Vec<BTreeSet<usize>> {
        let passed = |column: &usize| self.projection.iter().position(|value| value.as_column() == Some(*column));
        self.input.unique_keys.iter().filter_map(|key| key.iter().map(passed).collect()).collect()
    }
}

/// A relation's columns, and after them the values that an operator over it needs as columns.
pub(crate) struct Extended {
    input: Rc<Relation>,
    added: Vec<Expr>,
}

impl Extended {
    pub(crate) fn new(input: Rc<Relation>) -> Self {
        Self { input, added: Vec::new() }
    }

    /// The position at which this value will be.
    pub(crate) fn column(&mut self, value: &Expr) -> usize {
        value.as_column().unwrap_or_else(|| {
            if !self.added.contains(value) {
                self.added.push(value.clone());
            }
            self.input.fields.len() + self.added.iter().take_while(|earlier| *earlier != value).count()
        })
    }

    pub(crate) fn finish(self) -> Rc<Relation> {
        let described = self.added.iter().map(|value| describe(value, &self.input.fields));
        let names: Vec<_> = self.input.names().chain(described).collect();
        let projection = self.input.columns().into_iter().chain(self.added).collect();
        Calc { input: self.input, filter: None, projection }.named(names)
    }
}
