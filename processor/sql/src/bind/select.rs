//! One `SELECT`.

use std::rc::Rc;

use sqlparser::ast::{
    self, Distinct, GroupByExpr, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::group::Grouping;
use super::scalar::Binder;
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::limits::MAX_COLUMNS;
use crate::relation::{Calc, Relation};
use crate::syntax::{position, table_name};

impl Planner<'_> {
    pub(super) fn select(&mut self, select: &Select) -> Result<Rc<Relation>> {
        let at = select.select_token.0.span.start;
        let keys = check_clauses(select, at)?;
        let (input, scope) = self.source_rows(&select.from, at)?;
        self.budget.spend(scope.fields.len(), at)?;
        let mut binder = Binder::new(&scope, self.zone, self.budget);
        let filter = select.selection.as_ref().map(|filter| binder.condition(filter, "WHERE")).transpose()?;

        binder.grouping = Some(Grouping::by(keys, &mut binder.inner())?);
        binder.references.clear();
        let mut columns = Vec::new();
        for item in &select.projection {
            add_item(&mut binder, item, &mut columns)?;
            if columns.len() > MAX_COLUMNS {
                return refuse(at, format!("a query has at most {MAX_COLUMNS} columns"));
            }
        }
        let having = select.having.as_ref().map(|having| binder.condition(having, "HAVING")).transpose()?;
        let (names, projection): (Vec<_>, Vec<_>) = columns.into_iter().unzip();

        let rows = match binder.grouping.filter(|grouping| !grouping.is_empty() || having.is_some()) {
            Some(grouping) => {
                let at = keys.first().map_or(at, position);
                let output = Calc { input, filter: having, projection };
                grouping.apply(filter, output, &binder.references, self.owner, at)?.named(names)
            }
            None => Calc { input, filter, projection }.named(names),
        };
        if select.distinct != Some(Distinct::Distinct) {
            return Ok(rows);
        }
        let output = Calc { input: rows.clone(), filter: None, projection: rows.columns() };
        Ok(Grouping::of_keys(rows.columns()).apply(None, output, &[], self.owner, at)?.named(rows.names()))
    }
}

/// Refuses the clauses that are not planned, and gives the keys of `GROUP BY`.
fn check_clauses(select: &Select, at: Location) -> Result<&[ast::Expr]> {
    match select {
        Select { named_window, qualify, .. } if !named_window.is_empty() || qualify.is_some() => refuse(
            at,
            "this query has WINDOW or QUALIFY, and OVER is not supported; aggregate over a TUMBLE with GROUP BY",
        ),
        Select {
            select_token: _,
            optimizer_hints,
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
        } if optimizer_hints.len() + lateral_views.len() + connect_by.len() + modifiers.len() == 0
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
    for index in binder.scope.columns_of(table.as_ref())? {
        let field = &binder.scope.fields[index];
        binder.references.push((index, at));
        columns.push((field.name.clone(), Expr::column(index, field.ty.clone())));
    }
    Ok(())
}

fn own_name(expr: &ast::Expr) -> Option<String> {
    match expr {
        ast::Expr::Identifier(name) => Some(name.value.clone()),
        ast::Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.clone()),
        ast::Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}
