//! The names that an expression can use.

use sqlparser::ast::{Ident, Query};
use sqlparser::tokenizer::Location;

use crate::error::{Result, refuse, suggestion};
use crate::expression::Expr;
use crate::relation::Field;
use crate::syntax::query_position;

#[derive(Clone)]
pub(super) struct Scope {
    /// The row that expressions are over. Not every field has a name.
    pub fields: Vec<Field>,
    names: Vec<Name>,
    /// The values of the subqueries that have been joined to the row, by where each is written.
    subqueries: Vec<(Location, Expr)>,
}

#[derive(Clone)]
struct Name {
    table: Option<String>,
    column: String,
    value: Expr,
    /// A side's own copy of a `USING` column.
    needs_table: bool,
    /// Of the query around a subquery, and so hidden by the subquery's own names.
    is_outer: bool,
}

impl Scope {
    pub(super) fn new(fields: Vec<Field>, table: Option<&Ident>) -> Self {
        let name = |(index, field): (usize, &Field)| Name {
            table: table.map(|name| name.value.clone()),
            column: field.name.clone(),
            value: Expr::column(index, field.ty.clone()),
            needs_table: false,
            is_outer: false,
        };
        Self { names: fields.iter().enumerate().map(name).collect(), fields, subqueries: Vec::new() }
    }

    /// Names these values, which are over `fields`, and not the fields themselves.
    pub(super) fn of_values(fields: Vec<Field>, table: Option<&Ident>, values: Vec<(String, Expr)>) -> Self {
        let table = table.map(|name| name.value.clone());
        let name = |(column, value)| Name { table: table.clone(), column, value, needs_table: false, is_outer: false };
        Self { names: values.into_iter().map(name).collect(), fields, subqueries: Vec::new() }
    }

    /// Adds the other side of a join.
    pub(super) fn join(&mut self, right: &Self, at: Location) -> Result<()> {
        let mut tables: Vec<_> = right.names.iter().filter_map(|name| name.table.as_ref()).collect();
        tables.dedup();
        if let Some(twice) =
            tables.into_iter().find(|table| self.names.iter().any(|name| name.table.as_ref() == Some(table)))
        {
            return refuse(at, format!("'{twice}' is in FROM twice; give one an alias with AS"));
        }
        self.append(right, false);
        Ok(())
    }

    /// This scope as a subquery's, with the row of the query around it after its own.
    pub(super) fn within(mut self, outer: &Self) -> Self {
        self.append(outer, true);
        self
    }

    fn append(&mut self, other: &Self, is_outer: bool) {
        let width = self.fields.len();
        let moved = |name: &Name| Name { value: name.value.moved(|column| column + width), is_outer, ..name.clone() };
        self.names.extend(other.names.iter().map(moved));
        self.fields.extend(other.fields.iter().cloned());
    }

    /// Makes the `USING` columns, which come first, stand for both sides' columns of their names.
    pub(super) fn merge(&mut self, columns: Vec<(String, Expr)>) {
        self.names
            .iter_mut()
            .for_each(|name| name.needs_table |= columns.iter().any(|(column, _)| *column == name.column));
        let merged = |(column, value)| Name { table: None, column, value, needs_table: false, is_outer: false };
        self.names.splice(0..0, columns.into_iter().map(merged));
    }

    /// Adds nameless columns, from which a subquery's `value` is computed. It is over the row with them.
    pub(super) fn add_subquery(&mut self, query: &Query, fields: &[Field], value: Expr) {
        self.subqueries.push((query_position(query), value));
        self.fields.extend(fields.iter().map(Field::plain));
    }

    pub(super) fn subquery(&self, query: &Query) -> Result<Expr> {
        let at = query_position(query);
        match self.subqueries.iter().find(|(written, _)| *written == at) {
            Some((_, value)) => Ok(value.clone()),
            None => refuse(at, "a subquery is not supported here; join it in FROM"),
        }
    }

    /// What `*` or `table.*` stands for.
    pub(super) fn columns_of(&self, table: Option<&Ident>) -> Result<Vec<(String, Expr)>> {
        Ok(self.named_by(table)?.into_iter().map(|name| (name.column.clone(), name.value.clone())).collect())
    }

    fn named_by(&self, table: Option<&Ident>) -> Result<Vec<&Name>> {
        let Some(table) = table else { return Ok(self.names.iter().filter(|name| !name.needs_table).collect()) };
        let mut names: Vec<_> = self.names.iter().filter(|name| name.table.as_ref() == Some(&table.value)).collect();
        let Some(is_outer) = names.first().map(|first| first.is_outer) else {
            let advice = suggestion(&table.value, self.names.iter().filter_map(|name| name.table.as_deref()));
            return refuse(table.span.start, format!("'{}' is not a table or alias in FROM{advice}", table.value));
        };
        names.retain(|name| name.is_outer == is_outer);
        Ok(names)
    }

    pub(super) fn resolve(&self, table: Option<&Ident>, column: &Ident) -> Result<Expr> {
        let candidates = self.named_by(table)?;
        let mut found = candidates.iter().filter(|name| name.column == column.value);
        match (found.next(), found.next()) {
            (Some(first), Some(second)) if first.is_outer == second.is_outer => {
                let message = format!(
                    "more than one column is named '{}'; say which table's, or rename one with AS",
                    column.value
                );
                refuse(column.span.start, message)
            }
            (Some(name), _) => Ok(name.value.clone()),
            (None, _) => {
                let advice = suggestion(&column.value, candidates.iter().map(|name| &*name.column));
                refuse(column.span.start, format!("unknown column '{}'{advice}", column.value))
            }
        }
    }
}
