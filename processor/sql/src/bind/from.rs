//! `FROM`, and the names that it brings into scope.

use std::rc::Rc;

use sqlparser::ast::{self, Ident, Spanned, TableFactor, TableWithJoins};
use sqlparser::tokenizer::Location;

use super::call::arguments_of;
use super::{Planner, apply_alias};
use crate::error::{Result, refuse, suggestion};
use crate::expression::Expr;
use crate::relation::{Field, Relation};
use crate::syntax::{query_position, table_name};

/// The columns that expressions can name.
pub(super) struct Scope {
    pub fields: Vec<Field>,
    /// For each field, the table name or alias that qualifies it.
    tables: Vec<Option<String>>,
}

impl Scope {
    pub(super) fn new(fields: Vec<Field>, table: Option<&Ident>) -> Self {
        Self { tables: vec![table.map(|name| name.value.clone()); fields.len()], fields }
    }

    /// The positions of one table's columns, or of all.
    pub(super) fn columns_of(&self, table: Option<&Ident>) -> Result<Vec<usize>> {
        let Some(table) = table else { return Ok((0..self.fields.len()).collect()) };
        let columns: Vec<_> =
            (0..self.fields.len()).filter(|&index| self.tables[index].as_ref() == Some(&table.value)).collect();
        if columns.is_empty() {
            let advice = suggestion(&table.value, self.tables.iter().flatten().map(String::as_str));
            let is_nested = self.fields.iter().any(|field| field.name == table.value);
            let advice = if is_nested { ", and the fields of a ROW column cannot be read" } else { &advice };
            return refuse(table.span.start, format!("'{}' is not a table or alias in FROM{advice}", table.value));
        }
        Ok(columns)
    }

    pub(super) fn resolve(&self, table: Option<&Ident>, name: &Ident) -> Result<Expr> {
        let candidates = self.columns_of(table)?;
        let mut found = candidates.iter().filter(|&&index| self.fields[index].name == name.value);
        match (found.next(), found.next()) {
            (Some(&index), None) => Ok(Expr::column(index, self.fields[index].ty.clone())),
            (Some(_), Some(_)) => {
                refuse(name.span.start, format!("more than one column is named '{}'; rename one with AS", name.value))
            }
            (None, _) => {
                let advice = suggestion(&name.value, candidates.iter().map(|&index| &*self.fields[index].name));
                refuse(name.span.start, format!("unknown column '{}'{advice}", name.value))
            }
        }
    }
}

impl Planner<'_> {
    pub(super) fn source_rows(&mut self, from: &[TableWithJoins], at: Location) -> Result<(Rc<Relation>, Scope)> {
        let Some((first, others)) = from.split_first() else {
            return refuse(at, "a SELECT without FROM is not supported; read from a table");
        };
        let mut joined =
            first.joins.iter().map(|join| &join.relation).chain(others.iter().map(|other| &other.relation));
        if let Some(second) = joined.next() {
            let feature = if matches!(second, TableFactor::UNNEST { .. }) { "UNNEST" } else { "a join" };
            return refuse(
                factor_position(second),
                format!("{feature} is not supported; a query reads one table, or several with UNION ALL"),
            );
        }
        let (rows, name, alias) = self.factor(&first.relation)?;
        let rows = match alias {
            Some(alias) => apply_alias(rows, alias)?,
            None => rows,
        };
        let scope = Scope::new(rows.fields.clone(), alias.map(|alias| &alias.name).or(name.as_ref()));
        Ok((rows, scope))
    }

    /// Its rows, its own name and its alias.
    fn factor<'f>(
        &mut self,
        factor: &'f TableFactor,
    ) -> Result<(Rc<Relation>, Option<Ident>, Option<&'f ast::TableAlias>)> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version: None,
                with_ordinality: false,
                partitions,
                json_path: None,
                sample: None,
                index_hints,
            } if with_hints.is_empty() && partitions.is_empty() && index_hints.is_empty() => {
                let name = table_name(name)?;
                match args {
                    None => Ok((self.named(&name)?, Some(name), alias.as_ref())),
                    Some(ast::TableFunctionArgs { args, settings: None }) => {
                        Ok((self.window_function(&name, args)?, None, alias.as_ref()))
                    }
                    Some(_) => refuse(name.span.start, "SETTINGS is not Flink SQL"),
                }
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => {
                Ok((self.query(subquery)?, None, alias.as_ref()))
            }
            TableFactor::TableFunction { expr: ast::Expr::Function(function), alias } => {
                let (name, arguments) = arguments_of(function)?;
                Ok((self.window_function(name, arguments)?, None, alias.as_ref()))
            }
            TableFactor::MatchRecognize { .. } => refuse(factor_position(factor), "MATCH_RECOGNIZE is not supported"),
            _ => {
                refuse(factor_position(factor), "FROM supports a table, a view, a subquery or TUMBLE, and nothing else")
            }
        }
    }

    pub(super) fn named(&self, name: &Ident) -> Result<Rc<Relation>> {
        match self.named_queries.iter().rfind(|(known, _)| *known == name.value) {
            Some((_, rows)) => Ok(rows.clone()),
            None => Ok(self.catalog.get(name)?.rows.clone()),
        }
    }
}

fn factor_position(factor: &TableFactor) -> Location {
    match factor {
        TableFactor::Table { name, .. } => name.span().start,
        TableFactor::Derived { subquery, .. } => query_position(subquery),
        other => other.span().start,
    }
}
