//! One `SELECT`: `FROM` and `WHERE`, then grouping, `OVER`, `QUALIFY` and `DISTINCT`.

use std::rc::Rc;

use sqlparser::ast::{
    self, Distinct, GroupByExpr, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::from::Source;
use super::group::Grouping;
use super::grouping_sets::WrittenSets;
use super::hints::QueryHints;
use super::over::Overs;
use super::scalar::Binder;
use super::scope::Scope;
use super::subquery::{Correlated, Membership, conjuncts, value_subqueries};
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::limits::{MAX_COLUMNS, MAX_JOINS};
use crate::relation::{Calc, Relation, describe};
use crate::syntax::{position, table_name};

/// The rows that pass `WHERE`.
struct Filtered {
    rows: Rc<Relation>,
    scope: Scope,
    /// The conditions that read the query around this one, over this one's row and then that one's.
    correlation: Vec<Expr>,
    /// What a `STATE_TTL` hint gives the one table of `FROM`.
    ttl_ms: Option<i64>,
}

impl Planner<'_> {
    pub(super) fn select(&mut self, select: &Select, outer: Option<&Scope>) -> Result<Correlated> {
        let at = select.select_token.0.span.start;
        let keys = check_clauses(select, at)?;
        let Filtered { rows: mut input, mut scope, correlation, ttl_ms } = self.filtered(select, outer, at)?;
        let sets = WrittenSets::of(keys, at)?;
        if let Some(sets) = &sets {
            if !correlation.is_empty() {
                return refuse(at, "a subquery with grouping sets cannot refer to the query around it");
            }
            input = sets.repeat(input, at)?;
            scope.fields.clone_from(&input.fields);
        }
        let mut binder = self.binder(&scope);
        binder.grouping = Some(match sets {
            Some(sets) => sets.bind(&mut binder.inner(), at)?,
            None => Grouping::by(keys, &mut binder.inner())?,
        });
        let having = select.having.as_ref().map(|having| binder.condition(having, "HAVING")).transpose()?;
        binder.overs = Some(Overs::new(&select.named_window));
        let mut columns = Vec::new();
        for item in &select.projection {
            add_item(&mut binder, item, &mut columns)?;
            if columns.len() > MAX_COLUMNS {
                return refuse(at, format!("a query has at most {MAX_COLUMNS} columns"));
            }
        }
        let qualify = select.qualify.as_ref().map(|qualify| binder.condition(qualify, "QUALIFY")).transpose()?;
        let mut grouping = binder.grouping.filter(|grouping| !grouping.is_empty() || having.is_some());
        let overs = binder.overs.filter(|overs| !overs.is_empty() || qualify.is_some());

        let (selected, outer_width) = (columns.len(), outer.map_or(0, |outer| outer.fields.len()));
        let (exported, conditions) = export(&correlation, scope.fields.len(), outer_width + selected);
        let mut when_empty = None;
        if !correlation.is_empty() && (overs.is_some() || grouping.is_some()) {
            let is_equality = |condition: &Expr| split_equality(condition, scope.fields.len()).is_some();
            let Some(grouping) = grouping.as_ref().filter(|_| overs.is_none() && correlation.iter().all(is_equality))
            else {
                return refuse(
                    at,
                    "a subquery that aggregates can refer to the query around it only with =, and cannot have OVER",
                );
            };
            when_empty = grouping.of_no_rows(&columns[0].1, having.as_ref(), scope.fields.len());
        }
        if let Some(grouping) = &mut grouping {
            grouping.ttl_ms = ttl_ms;
            grouping.add_keys(exported.iter().cloned().chain(binder.subquery_values));
        }
        columns.extend(exported.into_iter().map(|value| (describe(&value, &scope.fields), value)));
        let (names, projection): (Vec<_>, Vec<_>) = columns.into_iter().unzip();

        let at_keys = keys.first().map_or(at, position);
        let before_overs = |projection| {
            let output = Calc { input, filter: having, projection };
            match grouping {
                Some(grouping) => grouping.apply(self, output, &binder.references, at_keys),
                None => Ok(output),
            }
        };
        let mut rows = match overs {
            Some(overs) => overs.apply(self.owner, projection, qualify, before_overs)?.named(names),
            None => before_overs(projection)?.named(names),
        };
        if select.distinct == Some(Distinct::Distinct) {
            rows = self.distinct(&rows, at)?;
        }
        Ok(Correlated { rows, selected, conditions, when_empty })
    }

    pub(super) fn distinct(&self, rows: &Rc<Relation>, at: Location) -> Result<Rc<Relation>> {
        let output = Calc { input: rows.clone(), filter: None, projection: rows.columns() };
        Ok(Grouping::of_keys(rows.columns()).apply(self, output, &[], at)?.named(rows.names()))
    }

    fn filtered(&mut self, select: &Select, outer: Option<&Scope>, at: Location) -> Result<Filtered> {
        let outer_hints =
            std::mem::replace(&mut self.hints, QueryHints::of(&select.optimizer_hints, self.catalog, at)?);
        let mut source = self.source(&select.from, at)?;
        std::mem::replace(&mut self.hints, outer_hints).check_found()?;
        let ttl_ms = source.joins.hints().ttl_ms;
        self.budget.spend(source.scope.fields.len() + outer.map_or(0, |outer| outer.fields.len()), at)?;
        let (tests, conditions): (Vec<_>, Vec<_>) =
            conjuncts(select.selection.as_ref()).into_iter().partition(|condition| Membership::of(condition).is_some());
        let items = select.projection.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        let (early, late) =
            (value_subqueries(conditions.clone()), value_subqueries(items.chain(&select.having).collect()));
        if tests.len() + early.len() + late.len() > MAX_JOINS {
            return refuse(at, format!("a query has at most {MAX_JOINS} subqueries"));
        }
        for subquery in early.into_iter().chain(late) {
            source = match subquery {
                ast::Expr::Subquery(query) => self.join_value(source, query)?,
                ast::Expr::Exists { subquery, .. } => self.join_truth(source, None, subquery)?,
                ast::Expr::InSubquery { expr, subquery, .. } => self.join_truth(source, Some(expr), subquery)?,
                _ => source,
            };
        }
        for test in tests.into_iter().filter_map(Membership::of) {
            source = self.join_membership(source, &test)?;
        }
        let Source { joins, mut scope } = source;
        let visible = outer.map_or_else(|| scope.clone(), |outer| scope.clone().within(outer));
        let mut bound = Vec::new();
        for condition in conditions {
            bound.extend(self.binder(&visible).condition(condition, "WHERE")?.conjuncts());
        }
        let (own, correlation) = bound.into_iter().partition(|condition| condition.reads_only(0..scope.fields.len()));
        let rows = joins.plan(own, self.owner)?;
        // Only now is it known which columns still stand for time.
        scope.fields.clone_from(&rows.fields);
        Ok(Filtered { rows, scope, correlation, ttl_ms })
    }
}

/// The inner and the outer side of `inner = outer`.
fn split_equality(condition: &Expr, inner_width: usize) -> Option<(&Expr, &Expr)> {
    let (first, second, false) = condition.as_equality()? else { return None };
    let mut sides = [(first, second), (second, first)].into_iter();
    sides.find(|(inner, outer)| inner.reads_only(0..inner_width) && outer.reads_only(inner_width..usize::MAX))
}

/// The values that a subquery must give out for its `correlation` to be tested, and those conditions over
/// the outer row and then the subquery's, in which the values start at `first`.
fn export(correlation: &[Expr], inner_width: usize, first: usize) -> (Vec<Expr>, Vec<Expr>) {
    let mut exported = Vec::new();
    let conditions = correlation.iter().map(|condition| {
        let whole_side = split_equality(condition, inner_width).map(|(inner, _)| inner);
        condition.rewrite(&mut |part| match part.as_column() {
            Some(column) if column >= inner_width => Some(Expr::column(column - inner_width, part.ty.clone())),
            column if column.is_some() || whole_side.is_some_and(|side| std::ptr::eq(side, part)) => {
                exported.push(part.clone());
                Some(Expr::column(first + exported.len() - 1, part.ty.clone()))
            }
            _ => None,
        })
    });
    let conditions = conditions.collect();
    (exported, conditions)
}

/// Refuses the clauses that are not planned, and gives the keys of `GROUP BY`.
fn check_clauses(select: &Select, at: Location) -> Result<&[ast::Expr]> {
    match select {
        Select {
            select_token: _,
            optimizer_hints: _,
            distinct: None | Some(Distinct::All | Distinct::Distinct),
            select_modifiers: None,
            top: None,
            top_before_distinct: _,
            projection: _,
            exclude: None,
            into: None,
            from: _,
            lateral_views,
            prewhere: None,
            selection: _,
            connect_by,
            group_by: GroupByExpr::Expressions(keys, modifiers),
            cluster_by,
            distribute_by,
            sort_by,
            having: _,
            named_window: _,
            qualify: _,
            window_before_qualify: _,
            value_table_mode: None,
            flavor: SelectFlavor::Standard,
        } if lateral_views.len() + connect_by.len() + modifiers.len() == 0
            && cluster_by.len() + distribute_by.len() + sort_by.len() == 0 =>
        {
            Ok(keys)
        }
        _ => {
            refuse(at, "this query has a clause that is not Flink SQL; write SELECT, FROM, WHERE, GROUP BY and HAVING")
        }
    }
}

fn add_item(binder: &mut Binder, item: &SelectItem, columns: &mut Vec<(String, Expr)>) -> Result<()> {
    let (table, options) = match item {
        SelectItem::ExprWithAlias { expr, alias } => {
            columns.push((alias.value.clone(), binder.bind(expr)?));
            return Ok(());
        }
        SelectItem::UnnamedExpr(expr) => {
            columns.push((own_name(expr).unwrap_or_else(|| format!("EXPR${}", columns.len())), binder.bind(expr)?));
            return Ok(());
        }
        SelectItem::Wildcard(options) => (None, options),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
            (Some(table_name(table)?), options)
        }
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(expr), _)
        | SelectItem::ExprWithAliases { expr, .. } => {
            return refuse(position(expr), "write each column as a value with one name");
        }
    };
    let at = options.wildcard_token.0.span.start;
    if *options != WildcardAdditionalOptions::default() {
        return refuse(at, "* takes no options; list the columns");
    }
    for (name, value) in binder.scope.columns_of(table.as_ref())? {
        binder.references.extend(value.as_column().map(|index| (index, at)));
        columns.push((name, value));
    }
    Ok(())
}

fn own_name(expr: &ast::Expr) -> Option<String> {
    match expr {
        ast::Expr::Identifier(name) => Some(name.value.clone()),
        ast::Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.clone()),
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            ast::AccessExpr::Dot(field) => own_name(field),
            ast::AccessExpr::Subscript(_) => None,
        },
        ast::Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}
