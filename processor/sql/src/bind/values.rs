//! `VALUES`, and the one row that a `SELECT` without `FROM` reads: a generated sequence that picks from constants.

use std::rc::Rc;

use skidway_plan::OperatorId;
use sqlparser::ast::{Ident, Values};
use sqlparser::tokenizer::{Location, Span};

use super::scope::Scope;
use super::{Planner, define_table, placed};
use crate::error::{Result, refuse};
use crate::function::built_in;
use crate::function::nested::element;
use crate::limits::MAX_COLUMNS;
use crate::relation::{Calc, Relation};
use crate::syntax::{ColumnDefinition, ColumnKind, DeclaredType, Setting, TableDefinition};
use crate::types::Type;

impl Planner<'_> {
    pub(super) fn values(&self, values: &Values, at: Location) -> Result<Rc<Relation>> {
        let scope = Scope::new(Vec::new(), None);
        let width = values.rows.first().map_or(0, |first| first.content.len());
        if !(1..=MAX_COLUMNS).contains(&width) || values.rows.iter().any(|row| row.content.len() != width) {
            return refuse(
                at,
                format!("the rows of VALUES must all have one number of columns, at most {MAX_COLUMNS}"),
            );
        }
        // Other values are another table, whose rows have not been read yet.
        let input =
            self.numbers(&format!("(values {})", OperatorId::of(&values.to_string())), values.rows.len(), at)?;
        let mut projection = Vec::new();
        for column in 0..width {
            let mut cells = self.binder(&scope).bind_all(values.rows.iter().map(|row| &row.content[column]))?;
            projection.push(if cells.len() == 1 || cells.iter().all(|cell| cell.ty == Type::Null) {
                cells.swap_remove(0)
            } else {
                let array =
                    built_in("ARRAY", &cells).map_err(|why| why.replace("elements of an ARRAY", "VALUES of a column"));
                placed(at, array.and_then(|array| element(array, input.column(0), self.zone)))?
            });
        }
        Ok(Calc { input, filter: None, projection }.named((0..width).map(|column| format!("EXPR${column}"))))
    }

    /// It has no columns.
    pub(super) fn one_row(&self, at: Location) -> Result<Rc<Relation>> {
        Ok(Calc { input: self.numbers("(one row)", 1, at)?, filter: None, projection: Vec::new() }.named([]))
    }

    /// A table of the numbers from 1 to `count`.
    fn numbers(&self, name: &str, count: usize, at: Location) -> Result<Rc<Relation>> {
        let placed = |name: &str| Ident::with_span(Span::new(at, at), name);
        let options = [
            ("connector", "datagen"),
            ("rows-per-second", "1000000"),
            ("fields.n.kind", "sequence"),
            ("fields.n.start", "1"),
            ("fields.n.end", &count.to_string()),
        ]
        .map(|(key, value)| Setting { key: key.into(), value: value.into(), key_at: at, value_at: at });
        let column = ColumnDefinition { name: placed("n"), kind: ColumnKind::Physical(DeclaredType::of(Type::Int)) };
        let definition = TableDefinition { columns: vec![column], options: options.into(), ..Default::default() };
        Ok(define_table(placed(name), definition, self.catalog, self.zone, self.budget)?.1)
    }
}
