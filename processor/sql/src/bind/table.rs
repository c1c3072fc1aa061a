//! `CREATE TABLE`'s columns and watermark.

use std::rc::Rc;

use jiff::tz::TimeZone;
use skidway_plan::Expression;
use sqlparser::ast::{self, Ident};

use super::scalar::Binder;
use super::scope::Scope;
use super::{check_distinct, placed};
use crate::catalog::{Catalog, Metadata, StoredColumn, Table};
use crate::error::{Result, refuse, suggestion};
use crate::expression::Expr;
use crate::function::cast::convert;
use crate::limits::{Budget, MAX_COLUMNS};
use crate::relation::{Calc, Field, Node, Relation, Role};
use crate::syntax::{ColumnDefinition, ColumnKind, Setting, TableDefinition, position};

/// The table, and its rows as a query sees them, with the computed columns.
pub(crate) fn define_table(
    name: Ident,
    mut definition: TableDefinition,
    catalog: &Catalog,
    zone: &TimeZone,
    budget: &Budget,
) -> Result<(Rc<Table>, Rc<Relation>)> {
    if let Some(like) = definition.like.take() {
        let Some(base) = &catalog.get(&like.table)?.table else {
            return refuse(like.table.span.start, format!("'{}' is a view; LIKE needs a table", like.table.value));
        };
        let base = &base.definition;
        budget.spend(
            base.columns.len() + base.options.iter().map(|option| option.value.len() + 1).sum::<usize>(),
            name.span.start,
        )?;
        definition = like.merge(base, definition)?;
    }
    let TableDefinition { columns, watermark, primary_key, options, .. } = definition.clone();
    if columns.len() > MAX_COLUMNS {
        return refuse(name.span.start, format!("a table has at most {MAX_COLUMNS} columns"));
    }
    check_distinct(columns.iter().map(|column| &column.name))?;
    let mut stored: Vec<_> = columns.iter().filter_map(stored_column).collect();
    let (primary_key_at, key_names) = primary_key.unzip();
    let primary_key = key_columns(&key_names.unwrap_or_default(), &mut stored)?;
    let declared = stored.iter().enumerate().map(|(index, column)| {
        placed(column.name.span.start, convert(Expr::column(index, column.stored_type()), &column.ty, zone))
    });
    let declared = declared.collect::<Result<Vec<_>>>()?;

    let scope = Scope::new(stored.iter().map(StoredColumn::field).collect(), None);
    let (mut fields, mut projection) = (Vec::new(), Vec::new());
    for column in &columns {
        let value = match &column.kind {
            ColumnKind::Computed(expr) => Binder::new(&scope, zone, &catalog.functions, budget).bind(expr)?,
            _ => scope.resolve(None, &column.name)?,
        };
        fields.push(Field::of(column.name.value.clone(), &value, &scope.fields));
        projection.push(value.inline(&declared));
    }
    let watermark =
        watermark.map(|(column, expr)| event_time(&column, &expr, &mut fields, catalog, zone, budget)).transpose()?;
    let watermark = watermark.map(|watermark| watermark.inline(&projection));
    if watermark.as_ref().is_some_and(Expression::reads_watermark) {
        return refuse(name.span.start, "a WATERMARK cannot be computed from CURRENT_WATERMARK");
    }
    budget.spend(watermark.as_ref().map_or(0, |watermark| watermark.size), name.span.start)?;

    let scanned = stored.iter().map(|column| Field { ty: column.stored_type(), ..column.field() }).collect();
    let table = Rc::new(Table { name, columns: stored, watermark, primary_key, primary_key_at, options, definition });
    let input = Rc::new(Relation::new(Node::Scan(table.clone()), scanned));
    Ok((table, Rc::new(Relation::new(Node::Calc(Calc { input, filter: None, projection }), fields))))
}

fn stored_column(ColumnDefinition { name, kind }: &ColumnDefinition) -> Option<StoredColumn> {
    let (declared, metadata) = match kind {
        ColumnKind::Physical(declared) => (declared, None),
        ColumnKind::Metadata { declared, key, is_virtual } => {
            (declared, Some(Metadata { key: key.clone(), is_virtual: *is_virtual }))
        }
        ColumnKind::Computed(_) => return None,
    };
    Some(StoredColumn {
        name: name.clone(),
        ty: declared.of.clone(),
        length: declared.length,
        nullable: declared.nullable,
        members_nullable: declared.members_nullable.clone(),
        metadata,
    })
}

/// The positions of a primary key's columns, which it makes `NOT NULL`.
fn key_columns(names: &[Ident], stored: &mut [StoredColumn]) -> Result<Vec<usize>> {
    check_distinct(names)?;
    let mut positions = Vec::new();
    for name in names {
        let found = stored.iter().position(|column| column.name.value == name.value && column.metadata.is_none());
        let Some(position) = found else {
            let physical = stored.iter().filter(|column| column.metadata.is_none());
            let advice = suggestion(&name.value, physical.map(|column| &*column.name.value));
            return refuse(
                name.span.start,
                format!("the PRIMARY KEY names '{}', which is not a stored column{advice}", name.value),
            );
        };
        stored[position].nullable = false;
        positions.push(position);
    }
    Ok(positions)
}

/// Marks the event-time column, and gives the watermark over the table's fields.
fn event_time(
    column: &Ident,
    watermark: &ast::Expr,
    fields: &mut [Field],
    catalog: &Catalog,
    zone: &TimeZone,
    budget: &Budget,
) -> Result<Expr> {
    let scope = Scope::new(fields.to_vec(), None);
    let time = scope.resolve(None, column)?;
    let Some(index) = time.as_column().filter(|_| time.ty.carrier().is_event_time()) else {
        let advice = if time.ty.is_numeric() {
            format!("for epoch milliseconds, add a column AS TO_TIMESTAMP_LTZ({}, 3) and use that", column.value)
        } else {
            "declare it as TIMESTAMP(3) or TIMESTAMP_LTZ(3)".into()
        };
        return refuse(
            column.span.start,
            format!("'{}' is {}, which cannot be event time; {advice}", column.value, time.ty),
        );
    };
    fields[index].role = Role::EventTime;
    let value = Binder::new(&scope, zone, &catalog.functions, budget).bind(watermark)?;
    if !value.ty.carrier().is_event_time() {
        return refuse(
            position(watermark),
            format!("a watermark must be a timestamp of precision 3 or less, and this is {}", value.ty),
        );
    }
    Ok(value)
}

/// The table that a name with an `OPTIONS` hint stands for.
pub(crate) fn with_options(
    name: &Ident,
    options: &[Setting],
    catalog: &Catalog,
    zone: &TimeZone,
    budget: &Budget,
) -> Result<(Rc<Table>, Rc<Relation>)> {
    let Some(table) = &catalog.get(name)?.table else {
        return refuse(name.span.start, format!("'{}' is a view; OPTIONS needs a table", name.value));
    };
    let mut definition = table.definition.clone();
    budget.spend(
        definition.columns.len() + definition.options.iter().map(|option| option.value.len()).sum::<usize>(),
        name.span.start,
    )?;
    definition.options.extend_from_slice(options);
    define_table(table.name.clone(), definition, catalog, zone, budget)
}
