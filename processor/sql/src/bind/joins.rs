//! The joins of one `SELECT`, kept apart until `WHERE` is known, since that can hold their conditions.

use std::rc::Rc;

use skidway_plan::{JoinKind, UnnestSpec};
use sqlparser::tokenizer::Location;

use crate::error::Result;
use crate::expression::Expr;
use crate::relation::{Calc, Extended, Field, InputHints, JoinRequest, Node, Relation};

pub(super) enum Joins {
    Rows(Rc<Relation>, InputHints),
    Pair(Box<Pair>),
    Unnest(Box<Unnesting>),
}

pub(super) struct Pair {
    pub left: Joins,
    pub right: Joins,
    pub kind: JoinKind,
    /// Over the left columns and then the right.
    pub on: Vec<Expr>,
    pub as_of: Option<usize>,
    pub at: Location,
}

pub(super) struct Unnesting {
    pub left: Joins,
    pub collection: Expr,
    pub added: Vec<Field>,
    pub outer: bool,
    pub with_ordinality: bool,
}

impl Joins {
    pub(super) fn join(self, kind: JoinKind, right: Rc<Relation>, on: Vec<Expr>, at: Location) -> Self {
        Self::Pair(Box::new(Pair {
            left: self,
            right: Self::Rows(right, InputHints::default()),
            kind,
            on,
            as_of: None,
            at,
        }))
    }

    /// What hints ask for these rows, if they are one item of `FROM`.
    pub(super) fn hints(&self) -> InputHints {
        if let Self::Rows(_, hints) = self { *hints } else { InputHints::default() }
    }

    fn width(&self) -> usize {
        match self {
            Self::Rows(rows, _) => rows.fields.len(),
            Self::Pair(pair) if matches!(pair.kind, JoinKind::Semi | JoinKind::Anti) => pair.left.width(),
            Self::Pair(pair) => pair.left.width() + pair.right.width(),
            Self::Unnest(unnesting) => unnesting.left.width() + unnesting.added.len(),
        }
    }

    /// The joined rows that meet these conditions, each tested as early as it can be.
    pub(super) fn plan(self, conditions: Vec<Expr>, owner: &str) -> Result<Rc<Relation>> {
        match self {
            Self::Rows(rows, _) => Ok(Calc::filtered(rows, conditions)),
            Self::Pair(pair) => pair.plan(conditions, owner),
            Self::Unnest(unnesting) => unnesting.plan(conditions, owner),
        }
    }
}

impl Pair {
    fn plan(self, conditions: Vec<Expr>, owner: &str) -> Result<Rc<Relation>> {
        use JoinKind::{Anti, Full, Inner, Left, Right, Semi};
        let (left_columns, right_columns) = (0..self.left.width(), self.left.width()..usize::MAX);
        // An outer join whose padded rows are all filtered out need not make them.
        let rejects = |columns| conditions.iter().any(|condition| condition.rejects_nulls(columns));
        let kind = match (self.kind, rejects(&left_columns), rejects(&right_columns)) {
            (Left, _, true) | (Right, true, _) | (Full, true, true) => Inner,
            (Full, true, false) => Left,
            (Full, false, true) => Right,
            (kind, ..) => kind,
        };
        // Filtering the versions of a table would bring older ones back.
        let filters_right = self.as_of.is_none();
        let (mut left, mut right, mut on, mut after) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let written_on = self.on.into_iter().map(|condition| (condition, true));
        for (condition, is_on) in written_on.chain(conditions.into_iter().map(|condition| (condition, false))) {
            let (may_go_left, may_go_right) = match is_on {
                true => (matches!(kind, Inner | Right | Semi), matches!(kind, Inner | Left | Semi | Anti)),
                false => (matches!(kind, Inner | Left | Semi | Anti), matches!(kind, Inner | Right)),
            };
            if may_go_left && condition.reads_only(left_columns.clone()) {
                left.push(condition);
            } else if may_go_right && filters_right && condition.reads_only(right_columns.clone()) {
                right.push(condition.moved(|column| column - right_columns.start));
            } else if is_on || kind == Inner {
                on.push(condition);
            } else {
                after.push(condition);
            }
        }
        let hints = [self.left.hints(), self.right.hints()];
        let (left, right) = (self.left.plan(left, owner)?, self.right.plan(right, owner)?);
        let request = JoinRequest { left, right, kind, conditions: on, as_of: self.as_of, hints, at: self.at };
        Ok(Calc::filtered(request.plan(owner)?, after))
    }
}

impl Unnesting {
    fn plan(self, conditions: Vec<Expr>, owner: &str) -> Result<Rc<Relation>> {
        let width = self.left.width();
        let (before, after) = conditions.into_iter().partition(|condition| condition.reads_only(0..width));
        let spec = UnnestSpec { column: 0, outer: self.outer, with_ordinality: self.with_ordinality };
        Ok(Calc::filtered(unnested(self.left.plan(before, owner)?, &self.collection, spec, self.added), after))
    }
}

/// Each row once for each element of an array that is computed from it, with that element as its last column.
pub(super) fn repeated(rows: Rc<Relation>, array: &Expr, element: Field) -> Rc<Relation> {
    unnested(rows, array, UnnestSpec { column: 0, outer: false, with_ordinality: false }, vec![element])
}

/// The column of `spec` is replaced by that of `collection`.
fn unnested(rows: Rc<Relation>, collection: &Expr, spec: UnnestSpec, added: Vec<Field>) -> Rc<Relation> {
    let width = rows.fields.len();
    let mut input = Extended::new(rows);
    let spec = UnnestSpec { column: input.column(collection), ..spec };
    let input = input.finish();
    let fields: Vec<_> = input.fields.iter().cloned().chain(added).collect();
    let kept = (0..width).chain(input.fields.len()..fields.len());
    Calc::keeping(Rc::new(Relation::new(Node::Unnest { input, spec }, fields)), kept)
}
