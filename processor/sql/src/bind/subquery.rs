//! Subqueries in expressions, each of which becomes a join.
//!
//! `IN` and `EXISTS` are semi joins, their negations anti joins, and a subquery used as a value is a
//! left join. One may refer to the query around it in its own `WHERE`.

use std::collections::BTreeSet;
use std::rc::Rc;

use skidway_plan::JoinKind;
use sqlparser::ast::{
    self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArguments, Query, SetExpr, UnaryOperator,
};

use super::from::Source;
use super::scope::Scope;
use super::{Planner, placed};
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::function::comparison::{Comparison, is_null, is_true, not};
use crate::relation::Relation;
use crate::syntax::{position, query_position};
use crate::types::Type;

/// A query's rows, and how they relate to a row of the query around it.
pub(super) struct Correlated {
    /// The selected columns, then those that only `conditions` read.
    pub rows: Rc<Relation>,
    pub selected: usize,
    /// Over the outer row and then `rows`.
    pub conditions: Vec<Expr>,
    /// If it aggregates all the rows that belong to an outer row: its first column where there are none.
    pub when_empty: Option<Expr>,
}

impl Correlated {
    pub(super) fn uncorrelated(rows: Rc<Relation>) -> Self {
        Self { selected: rows.fields.len(), rows, conditions: Vec::new(), when_empty: None }
    }

    /// The first column, over `rows` as a left join gives them.
    fn padded(&self) -> Expr {
        match &self.when_empty {
            // The join pads the columns that it compares too, which are otherwise never NULL.
            Some(otherwise) if otherwise.ty != Type::Null => {
                let unmatched = is_null(self.rows.column(self.selected));
                Expr::case(vec![(unmatched, otherwise.clone())], self.rows.column(0))
            }
            _ => self.rows.column(0),
        }
    }
}

/// `[NOT] EXISTS (query)` or `values [NOT] IN (query)`.
pub(super) struct Membership<'a> {
    values: Option<&'a ast::Expr>,
    query: &'a Query,
    negated: bool,
}

impl<'a> Membership<'a> {
    pub(super) fn of(mut condition: &'a ast::Expr) -> Option<Self> {
        let mut inverted = false;
        loop {
            match condition {
                ast::Expr::Nested(inner) => condition = inner,
                ast::Expr::UnaryOp { op: UnaryOperator::Not, expr } => (condition, inverted) = (expr, !inverted),
                ast::Expr::Exists { subquery, negated } => {
                    return Some(Self { values: None, query: subquery, negated: *negated != inverted });
                }
                ast::Expr::InSubquery { expr, subquery, negated } => {
                    return Some(Self { values: Some(expr), query: subquery, negated: *negated != inverted });
                }
                _ => return None,
            }
        }
    }
}

impl Planner<'_> {
    pub(super) fn correlated(&mut self, query: &Query, outer: &Scope) -> Result<Correlated> {
        match (&*query.body, query) {
            (SetExpr::Select(select), Query { with: None, order_by: None, limit_clause: None, fetch: None, .. }) => {
                super::check_foreign_clauses(query)?;
                self.select(select, Some(outer))
            }
            _ => self.query(query).map(Correlated::uncorrelated),
        }
    }

    /// Keeps the rows that pass the test.
    pub(super) fn join_membership(&mut self, source: Source, test: &Membership) -> Result<Source> {
        let at = query_position(test.query);
        let Correlated { rows, selected, mut conditions, when_empty } = self.correlated(test.query, &source.scope)?;
        if when_empty.is_some() {
            return refuse(at, "this subquery always gives one row; compare with its value, as in x = (SELECT ...)");
        }
        let values = match test.values {
            Some(ast::Expr::Tuple(values)) => values.iter().collect(),
            one => Vec::from_iter(one),
        };
        if !values.is_empty() && values.len() != selected {
            return refuse(at, format!("IN needs {} columns from this subquery, which gives {selected}", values.len()));
        }
        for (index, value) in values.into_iter().enumerate() {
            let member = rows.column(index).moved(|column| column + source.scope.fields.len());
            let bound = self.binder(&source.scope).bind(value)?;
            let equal = placed(position(value), Comparison::Equal.apply(bound, member, self.zone))?;
            // A NULL on either side leaves NOT IN unknown, which drops the row just as a match does.
            conditions.push(if test.negated { not(is_true(not(equal))) } else { equal });
        }
        let kind = if test.negated { JoinKind::Anti } else { JoinKind::Semi };
        Ok(Source { joins: source.joins.join(kind, rows, conditions, at), scope: source.scope })
    }

    /// Gives each row the value of a subquery.
    pub(super) fn join_value(&mut self, Source { joins, mut scope }: Source, query: &Query) -> Result<Source> {
        let at = query_position(query);
        let correlated = self.correlated(query, &scope)?;
        let value = correlated.padded();
        let Correlated { rows, selected, conditions, .. } = correlated;
        if selected != 1 {
            return refuse(at, format!("a subquery that stands for a value selects one column, not {selected}"));
        }
        let width = scope.fields.len();
        let equalities = conditions.iter().filter_map(Expr::as_equality).flat_map(|(a, b, _)| [(a, b), (b, a)]);
        let fixed = equalities.filter(|(_, outer)| outer.reads_only(0..width));
        let fixed: BTreeSet<_> = fixed.filter_map(|(inner, _)| inner.as_column()?.checked_sub(width)).collect();
        if !rows.unique_keys.iter().any(|key| key.is_subset(&fixed)) {
            return refuse(at, "this subquery may give more than one row; aggregate it, as with MAX");
        }
        scope.add_subquery(query, &rows.fields, value.moved(|column| column + width));
        Ok(Source { joins: joins.join(JoinKind::Left, rows, conditions, at), scope })
    }
}

/// The conditions between the `AND`s of a clause.
pub(super) fn conjuncts(clause: Option<&ast::Expr>) -> Vec<&ast::Expr> {
    let (mut pending, mut found) = (Vec::from_iter(clause), Vec::new());
    while let Some(condition) = pending.pop() {
        match condition {
            ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => pending.extend([&**right, left]),
            ast::Expr::Nested(inner) => pending.push(inner),
            _ => found.push(condition),
        }
    }
    found
}

/// The subqueries, and the tests of subqueries, that stand for values in these expressions. The binder refuses any that this misses.
pub(super) fn value_subqueries(mut pending: Vec<&ast::Expr>) -> Vec<&ast::Expr> {
    use ast::Expr as Ast;
    let mut found = Vec::new();
    while let Some(expr) = pending.pop() {
        match expr {
            Ast::Subquery(_) | Ast::Exists { .. } | Ast::InSubquery { .. } => found.push(expr),
            Ast::Nested(expr)
            | Ast::UnaryOp { expr, .. }
            | Ast::Cast { expr, .. }
            | Ast::IsTrue(expr)
            | Ast::IsNotTrue(expr)
            | Ast::IsFalse(expr)
            | Ast::IsNotFalse(expr)
            | Ast::IsNull(expr)
            | Ast::IsNotNull(expr)
            | Ast::Floor { expr, .. }
            | Ast::Ceil { expr, .. } => pending.push(expr),
            Ast::BinaryOp { left, right, .. }
            | Ast::IsDistinctFrom(left, right)
            | Ast::IsNotDistinctFrom(left, right) => {
                pending.extend([&**left, right]);
            }
            Ast::Between { expr, low, high, .. } => pending.extend([&**expr, low, high]),
            Ast::InList { expr, list, .. } => pending.extend(list.iter().chain([&**expr])),
            Ast::Case { operand, conditions, else_result, .. } => {
                pending.extend(operand.iter().chain(else_result).map(|expr| &**expr));
                pending.extend(conditions.iter().flat_map(|when| [&when.condition, &when.result]));
            }
            Ast::Function(ast::Function { args: FunctionArguments::List(list), filter, .. }) => {
                pending.extend(filter.as_deref());
                pending.extend(list.args.iter().filter_map(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                    _ => None,
                }));
            }
            _ => {}
        }
    }
    found
}
