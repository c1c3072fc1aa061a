//! `EXISTS` and `IN` as values, wherever they are not a whole condition of `WHERE`.
//!
//! Each outer row is left-joined with a summary of the subquery's rows for it, which changes only when the answer can.

use std::rc::Rc;

use skidway_plan::{AggregateFunction, JoinKind};
use sqlparser::ast::{self, Query};
use sqlparser::tokenizer::Location;

use super::aggregate::Call;
use super::from::Source;
use super::group::Grouping;
use super::subquery::Correlated;
use super::{Planner, placed};
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::function::comparison::{Comparison, is_null, not};
use crate::relation::{Calc, Relation};
use crate::syntax::query_position;
use crate::types::Type;

impl Planner<'_> {
    /// Gives each row the value of `sought IN (query)`, or else of `EXISTS (query)`.
    pub(super) fn join_truth(&mut self, source: Source, sought: Option<&ast::Expr>, query: &Query) -> Result<Source> {
        let (Source { mut joins, mut scope }, at) = (source, query_position(query));
        let Correlated { rows, selected, conditions, when_empty } = self.correlated(query, &scope)?;
        let width = scope.fields.len();
        let pairs_columns = |condition: &Expr| {
            condition.as_equality().is_some_and(|(first, second, _)| {
                let is_inner = |side: &Expr| side.as_column().is_some_and(|column| column >= width);
                (is_inner(first) && second.reads_only(0..width)) || (is_inner(second) && first.reads_only(0..width))
            })
        };
        if when_empty.is_some() || !conditions.iter().all(pairs_columns) || (sought.is_some() && selected != 1) {
            return refuse(
                at,
                "unless it is a whole condition between the ANDs of WHERE, IN or EXISTS takes one column, and a \
                 subquery that refers to the query around it only with = and not around an aggregate",
            );
        }
        let sought = sought.map(|sought| self.binder(&scope).bind(sought)).transpose()?;
        let keys = rows.columns().split_off(selected);
        // The conditions, for a join with rows that start with `keys` and come after this many columns.
        let on = |before: usize| -> Vec<_> {
            let moved = |column| if column < width { column } else { column - width - selected + before };
            conditions.iter().map(|condition| condition.moved(moved)).collect()
        };

        let marker = if sought.is_some() { is_null(rows.column(0)) } else { Expr::boolean(true) };
        let summary = self.greatest(&rows, &keys, marker, at)?;
        let mut fields = summary.fields.clone();
        // NULL if the subquery has no row.
        let has_null = Expr::column(width + keys.len(), Type::Boolean);
        joins = joins.join(JoinKind::Left, summary, on(width), at);
        let value = match sought {
            None => not(is_null(has_null)),
            Some(sought) => {
                let before = width + fields.len();
                let members = Calc::keeping(rows.clone(), (selected..rows.fields.len()).chain([0]));
                let members = self.distinct(&members, at)?;
                let member = members.column(keys.len()).moved(|column| column + before);
                let mut conditions = on(before);
                conditions.push(placed(at, Comparison::Equal.apply(sought.clone(), member.clone(), self.zone))?);
                fields.extend(members.fields.iter().cloned());
                joins = joins.join(JoinKind::Left, members, conditions, at);
                let branches = vec![
                    (not(is_null(member)), Expr::boolean(true)),
                    (is_null(has_null.clone()), Expr::boolean(false)),
                    (Expr::or(vec![has_null, is_null(sought)]), Expr::null(Type::Boolean)),
                ];
                Expr::case(branches, Expr::boolean(false))
            }
        };
        scope.add_subquery(query, &fields, value);
        Ok(Source { joins, scope })
    }

    /// The keys, and for each group of them whether `condition` holds for any of its rows.
    fn greatest(&self, rows: &Rc<Relation>, keys: &[Expr], condition: Expr, at: Location) -> Result<Rc<Relation>> {
        let mut grouping = Grouping::of_keys(keys.to_vec());
        let (function, argument) = (AggregateFunction::Max, Some(condition));
        let call = Call { function, argument, distinct: false, filter: None, ty: Type::Boolean };
        let projection = [keys, &[grouping.add_call(call, rows.fields.len())]].concat();
        let names = rows.names().skip(rows.fields.len() - keys.len()).chain(["any".to_owned()]);
        Ok(grouping.apply(self, Calc { input: rows.clone(), filter: None, projection }, &[], at)?.named(names))
    }
}
