//! Syntax to relations and typed expressions: names are resolved, and all that is not understood is refused.
//!
//! `sqlparser` reads many dialects' clauses. A node that is accepted has all its fields named here,
//! so that no clause can be passed over in silence.

mod access;
mod aggregate;
mod aggregate_functions;
mod call;
mod from;
mod group;
mod grouping_sets;
mod hints;
mod joins;
mod lateral;
mod literal;
mod over;
mod scalar;
mod scope;
mod select;
mod set;
mod subquery;
mod table;
mod truth;
mod values;
mod window;

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::tz::TimeZone;
use sqlparser::ast::{Ident, Query, SetExpr, TableAlias, With};
use sqlparser::tokenizer::Location;

pub(crate) use table::{define_table, with_options};

use crate::catalog::{Catalog, Settings};
use crate::error::{Result, SqlError, refuse};
use crate::function::Typed;
use crate::limits::{Budget, MAX_RELATION_SIZE};
use crate::relation::{Calc, Node, Relation};
use crate::syntax::query_position;
use scalar::Binder;
use scope::Scope;

/// Plans the query of one view or `INSERT`.
pub(crate) struct Planner<'a> {
    catalog: &'a Catalog,
    zone: &'a TimeZone,
    budget: &'a Budget,
    allowed_lateness_ms: i64,
    /// The view or sink table.
    owner: &'a str,
    /// The `WITH` names in scope, innermost last.
    named_queries: Vec<(String, Rc<Relation>)>,
    /// Of the `SELECT` whose `FROM` is being read.
    hints: hints::QueryHints,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(catalog: &'a Catalog, settings: &'a Settings, budget: &'a Budget, owner: &'a str) -> Self {
        let (zone, allowed_lateness_ms) = (&settings.zone, settings.allowed_lateness_ms);
        Self { catalog, zone, budget, allowed_lateness_ms, owner, named_queries: Vec::new(), hints: Default::default() }
    }

    pub(crate) fn query(&mut self, query: &Query) -> Result<Rc<Relation>> {
        let at = query_position(query);
        check_foreign_clauses(query)?;
        let outer = self.named_queries.len();
        query.with.as_ref().map(|with| self.name_queries(with)).transpose()?;
        let rows = self.body(&query.body, at).map_err(|error| error.or_at(at))?;
        self.named_queries.truncate(outer);
        check_size(self.first_rows(rows, query, at)?, at)
    }

    fn name_queries(&mut self, With { with_token, recursive, cte_tables }: &With) -> Result<()> {
        if *recursive || cte_tables.iter().any(|named| named.from.is_some() || named.materialized.is_some()) {
            return refuse(with_token.0.span.start, "only WITH name AS (query) is supported, without recursion");
        }
        check_distinct(cte_tables.iter().map(|named| &named.alias.name))?;
        for named in cte_tables {
            let rows = apply_alias(self.query(&named.query)?, &named.alias)?;
            self.named_queries.push((named.alias.name.value.clone(), rows));
        }
        Ok(())
    }

    fn body(&mut self, body: &SetExpr, at: Location) -> Result<Rc<Relation>> {
        let rows = match body {
            SetExpr::Select(select) => self.select(select, None).map(|selected| selected.rows),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.set_operations(body, at),
            SetExpr::Values(values) => self.values(values, at),
            _ => refuse(at, "expected a SELECT"),
        }?;
        let size = if let Node::Calc(calc) = &rows.node { calc.size() } else { rows.fields.len() };
        self.budget.spend(size, at).map(|()| rows)
    }

    fn binder<'b>(&'b self, scope: &'b Scope) -> Binder<'b> {
        Binder::new(scope, self.zone, &self.catalog.functions, self.budget)
    }
}

/// Refuses the clauses that only other dialects have at the end of a query.
fn check_foreign_clauses(query: &Query) -> Result<()> {
    match query {
        Query {
            with: _,
            body: _,
            order_by: _,
            limit_clause: _,
            fetch: _,
            locks,
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators,
        } if locks.is_empty() && pipe_operators.is_empty() => Ok(()),
        _ => refuse(query_position(query), "this query ends with a clause that is not Flink SQL"),
    }
}

fn check_size(rows: Rc<Relation>, at: Location) -> Result<Rc<Relation>> {
    if rows.size > MAX_RELATION_SIZE {
        return refuse(
            at,
            format!("this query has more than {MAX_RELATION_SIZE} operators; split it into several jobs"),
        );
    }
    Ok(rows)
}

fn placed<T>(at: Location, typed: Typed<T>) -> Result<T> {
    typed.map_err(|message| SqlError::new(at, message))
}

pub(crate) fn check_distinct<'a>(names: impl IntoIterator<Item = &'a Ident>) -> Result<()> {
    let mut seen = BTreeSet::new();
    match names.into_iter().find(|name| !seen.insert(&name.value)) {
        Some(twice) => refuse(twice.span.start, format!("the name '{}' is used twice", twice.value)),
        None => Ok(()),
    }
}

/// Gives all of a relation's columns new names, or none if `names` is empty.
pub(crate) fn rename(rows: Rc<Relation>, names: &[&Ident]) -> Result<Rc<Relation>> {
    let Some(first) = names.first() else { return Ok(rows) };
    if names.len() != rows.fields.len() {
        return refuse(
            first.span.start,
            format!("this list has {} names for {} columns", names.len(), rows.fields.len()),
        );
    }
    check_distinct(names.iter().copied())?;
    let projection = rows.columns();
    Ok(Calc { input: rows, filter: None, projection }.named(names.iter().map(|name| name.value.clone())))
}

fn apply_alias(rows: Rc<Relation>, TableAlias { explicit: _, name, columns, at }: &TableAlias) -> Result<Rc<Relation>> {
    if at.is_some() || columns.iter().any(|column| column.data_type.is_some()) {
        return refuse(name.span.start, "an alias is a name, and optionally column names in parentheses");
    }
    rename(rows, &columns.iter().map(|column| &column.name).collect::<Vec<_>>())
}
