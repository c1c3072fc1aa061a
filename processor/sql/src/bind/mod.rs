//! Syntax to relations and typed expressions: names are resolved, and all that is not understood is refused.
//!
//! `sqlparser` reads many dialects' clauses. A node that is accepted has all its fields named here,
//! so that no clause can be passed over in silence.

mod call;
mod from;
mod group;
mod literal;
mod scalar;
mod select;
mod table;
mod window;

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::tz::TimeZone;
use sqlparser::ast::{Ident, Query, SetExpr, SetOperator, SetQuantifier, TableAlias, With};
use sqlparser::tokenizer::Location;

pub(crate) use table::define_table;

use crate::catalog::Catalog;
use crate::error::{Result, SqlError, refuse};
use crate::function::Typed;
use crate::function::cast::convert;
use crate::limits::{Budget, MAX_RELATION_SIZE};
use crate::relation::{Calc, Field, Node, Relation, Role};
use crate::syntax::query_position;

/// Plans the query of one view or `INSERT`.
pub(crate) struct Planner<'a> {
    catalog: &'a Catalog,
    zone: &'a TimeZone,
    budget: &'a Budget,
    /// The view or sink table.
    owner: &'a str,
    /// The `WITH` names in scope, innermost last.
    named_queries: Vec<(String, Rc<Relation>)>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(catalog: &'a Catalog, zone: &'a TimeZone, budget: &'a Budget, owner: &'a str) -> Self {
        Self { catalog, zone, budget, owner, named_queries: Vec::new() }
    }

    pub(crate) fn query(&mut self, query: &Query) -> Result<Rc<Relation>> {
        let at = query_position(query);
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        if order_by.is_some() || limit_clause.is_some() || fetch.is_some() {
            return refuse(at, "this query has ORDER BY or LIMIT, which a stream does not support; remove it");
        }
        if !locks.is_empty()
            || for_clause.is_some()
            || settings.is_some()
            || format_clause.is_some()
            || !pipe_operators.is_empty()
        {
            return refuse(at, "this query ends with a clause that is not Flink SQL");
        }
        let outer = self.named_queries.len();
        with.as_ref().map(|with| self.name_queries(with)).transpose()?;
        let rows = self.body(body, at).map_err(|error| error.or_at(at))?;
        self.named_queries.truncate(outer);
        check_size(rows, at)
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
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.union(body, at),
            SetExpr::Values(_) => refuse(at, "VALUES is not supported; write fixed rows with `skidway topic produce`"),
            _ => refuse(at, "expected a SELECT"),
        }?;
        let size = if let Node::Calc(calc) = &rows.node { calc.size() } else { rows.fields.len() };
        self.budget.spend(size, at).map(|()| rows)
    }

    fn union(&mut self, mut body: &SetExpr, at: Location) -> Result<Rc<Relation>> {
        let mut branches = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            if (op, set_quantifier) != (&SetOperator::Union, &SetQuantifier::All) {
                let written = format!("{op} {set_quantifier}");
                return refuse(at, format!("this query has {}, and only UNION ALL is supported", written.trim()));
            }
            branches.push(&**right);
            body = left;
        }
        let first = self.body(body, at)?;
        let mut fields = first.fields.clone();
        let mut inputs = vec![first];
        for branch in branches.into_iter().rev() {
            let at = if let SetExpr::Select(select) = branch { select.select_token.0.span.start } else { at };
            let rows = self.body(branch, at)?;
            widen(&mut fields, &rows.fields, at)?;
            inputs.push(rows);
        }
        let converted = inputs.into_iter().map(|input| {
            let columns = input.columns().into_iter().zip(&fields);
            let projection = placed(at, columns.map(|(value, field)| convert(value, &field.ty, self.zone)).collect())?;
            Ok(Calc { input, filter: None, projection }.named(fields.iter().map(|field| field.name.clone())))
        });
        let node = Node::Union(converted.collect::<Result<_>>()?);
        Ok(Rc::new(Relation::new(node, fields)))
    }
}

/// Makes a union's fields wide enough for one more branch.
fn widen(fields: &mut [Field], branch: &[Field], at: Location) -> Result<()> {
    if fields.len() != branch.len() {
        return refuse(
            at,
            format!("this branch of the UNION has {} columns, and the first has {}", branch.len(), fields.len()),
        );
    }
    for (field, other) in fields.iter_mut().zip(branch) {
        let same = (field.ty == other.ty).then(|| field.ty.clone());
        if field.role != other.role || same.is_none() {
            field.role = Role::Plain;
        }
        let Some(ty) = same.or_else(|| field.ty.least_restrictive(&other.ty)) else {
            let message = format!(
                "'{}' is {} in this branch of the UNION, and {} before; convert with CAST",
                field.name, other.ty, field.ty
            );
            return refuse(at, message);
        };
        field.ty = ty;
        field.length = field.length.zip(other.length).map(|(first, second)| first.covering(second));
    }
    Ok(())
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
