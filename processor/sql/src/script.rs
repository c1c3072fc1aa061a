//! Runs a script's statements in order: settings, then the catalog, then the `INSERT`s.

use std::collections::BTreeSet;

use skidway_plan::{Changes, JobPlan, Modules};
use sqlparser::ast::Ident;

use crate::bind::{Planner, check_distinct, define_table, rename, with_options};
use crate::catalog::{Catalog, Entry, Notices, Settings, module_job, sink};
use crate::error::{Result, SqlError, refuse, suggestion};
use crate::expression::Expr;
use crate::function::cast::{convert, resize};
use crate::limits::{Budget, MAX_RELATION_SIZE};
use crate::lower::{Output, lower};
use crate::relation::{Calc, Relation};
use crate::syntax::{self, ColumnDefinition, ColumnKind, DeclaredType, Insert, Statement, query_position};
use crate::types::Type;

pub(crate) fn declare(
    statements: Vec<Statement>,
    modules: &dyn Modules,
    budget: &Budget,
    notices: &mut Notices,
) -> Result<(Settings, Catalog)> {
    // Flink plans when it meets the INSERT, so a setting also governs what was declared before it.
    let mut settings = Settings::default();
    for statement in &statements {
        if let Statement::Set(setting) = statement {
            settings.set(setting, notices)?;
        }
    }
    let zone = &settings.zone;
    let mut catalog = Catalog::default();
    for statement in statements {
        match statement {
            Statement::Set(_) => {}
            Statement::CreateTable(creation, definition) => {
                let (table, rows) = define_table(creation.name.clone(), *definition, &catalog, zone, budget)?;
                catalog.create(&creation, Entry { table: Some(table), rows })?;
            }
            Statement::CreateTableAs(insert) => {
                return refuse(insert.table.span.start, "CREATE TABLE ... AS is a whole job; run it with `job submit`");
            }
            Statement::CreateView(creation, view) => {
                let rows = Planner::new(&catalog, &settings, budget, &creation.name.value).query(&view.query)?;
                let rows = rename(rows, &view.columns.iter().collect::<Vec<_>>())?;
                catalog.create(&creation, Entry { table: None, rows })?;
            }
            Statement::CreateFunction(definition) => catalog.functions.create(&definition, modules)?,
            Statement::Drop { name, temporary, if_exists } => catalog.remove(&name, temporary, if_exists)?,
        }
    }
    Ok((settings, catalog))
}

/// The job's queries, and the operators that they became.
pub(crate) fn compile(
    text: &str,
    stored_columns: &BTreeSet<u64>,
    modules: &dyn Modules,
) -> Result<(Vec<Output>, JobPlan)> {
    let script = syntax::parse(text)?;
    if let Some(module) = &script.module {
        return Ok((Vec::new(), module_job(&script.statements, module, modules)?));
    }
    let (budget, mut notices) = (&Budget::default(), Notices::default());
    let (settings, mut catalog) = declare(script.statements, modules, budget, &mut notices)?;
    let (mut outputs, mut size) = (Vec::new(), 0);
    for insert in &script.inserts {
        create_from_query(insert, &mut catalog, &settings, budget)?;
        let output = output(insert, &catalog, &settings, budget, &mut notices)?;
        size += output.rows.size;
        if size > MAX_RELATION_SIZE {
            return refuse(
                output.at,
                format!("the job has more than {MAX_RELATION_SIZE} operators; split it into several"),
            );
        }
        outputs.push(output);
    }
    let mut plan = JobPlan::default();
    plan.stored_columns.clone_from(stored_columns);
    plan.settings = settings.job;
    lower(&outputs, &mut plan, &mut notices)?;
    catalog.note_hints(&mut notices);
    notices.finish(&mut plan);
    Ok((outputs, plan))
}

/// Declares the table of a `CREATE TABLE ... AS`.
fn create_from_query(insert: &Insert, catalog: &mut Catalog, settings: &Settings, budget: &Budget) -> Result<()> {
    let Some((creation, definition)) = &insert.creates else { return Ok(()) };
    let rows = Planner::new(catalog, settings, budget, &insert.table.value).query(&insert.query)?;
    let mut definition = definition.clone();
    for field in &rows.fields {
        if field.ty == Type::Null || field.ty.is_interval() {
            let message = format!("a table cannot have '{}', which is {}; convert with CAST", field.name, field.ty);
            return refuse(query_position(&insert.query), message);
        }
        let kind = ColumnKind::Physical(DeclaredType::of(field.ty.clone()));
        definition.columns.push(ColumnDefinition { name: Ident::with_span(insert.table.span, &field.name), kind });
    }
    let (table, rows) = define_table(insert.table.clone(), definition, catalog, &settings.zone, budget)?;
    catalog.create(creation, Entry { table: Some(table), rows })
}

fn output(
    insert: &Insert,
    catalog: &Catalog,
    settings: &Settings,
    budget: &Budget,
    notices: &mut Notices,
) -> Result<Output> {
    let (name, at, zone) = (&insert.table.value, insert.table.span.start, &settings.zone);
    let Some(table) = &catalog.get(&insert.table)?.table else {
        return refuse(at, format!("'{name}' is a view; INSERT INTO needs a table"));
    };
    let (sink, columns) = match &insert.options[..] {
        [] => sink(table, &catalog.functions, notices)?,
        options => sink(&with_options(&insert.table, options, catalog, zone, budget)?.0, &catalog.functions, notices)?,
    };
    let rows = Planner::new(catalog, settings, budget, name).query(&insert.query)?;
    if let Some(clause) = rows.updated_by.filter(|_| sink.accepts() == Changes::Inserts) {
        return refuse(
            clause,
            format!(
                "because of this the query updates its rows, and table '{name}' can only append; \
                 make it an 'upsert-kafka' table with a PRIMARY KEY, or work within windows"
            ),
        );
    }
    budget.spend(columns.len(), at)?;
    let sources = match_columns(insert, &columns.iter().map(|column| &*column.name).collect::<Vec<_>>(), &rows)?;
    let query_at = query_position(&insert.query);
    let mut projection = Vec::new();
    for ((column, written), source) in columns.iter().zip(&sink.columns.columns).zip(sources) {
        let value = source.map_or(Expr::null(Type::Null), |index| Expr::column(index, rows.fields[index].ty.clone()));
        if source.is_none() && !written.nullable {
            return refuse(at, format!("column '{}' of '{name}' is NOT NULL; add it to the column list", column.name));
        }
        if !value.ty.is_assignable_to(&column.ty) {
            let (number, from, to) = (source.unwrap_or(0) + 1, &value.ty, &column.ty);
            let message = format!(
                "the query's column {number} is {from}, but it goes into '{}' of '{name}', which is {to}; \
                 columns match by position, and CAST(... AS {to}) converts",
                column.name
            );
            return refuse(query_at, message);
        }
        let declared = source.and_then(|index| rows.fields[index].length);
        let value = convert(value, &column.ty, zone).map(|value| resize(value, declared, column.length));
        // Metadata may be declared with a type other than its own.
        let value = value.and_then(|value| convert(value, &written.sql_type.clone().into(), zone));
        projection.push(value.map_err(|message| SqlError::new(query_at, message))?);
    }
    let rows = Calc { input: rows, filter: None, projection }.named(columns.into_iter().map(|column| column.name));
    Ok(Output { rows, sink, at })
}

/// For each of the table's columns, the query's column that fills it.
fn match_columns(insert: &Insert, columns: &[&str], rows: &Relation) -> Result<Vec<Option<usize>>> {
    let table = &insert.table.value;
    check_distinct(&insert.columns)?;
    let known: BTreeSet<_> = columns.iter().copied().collect();
    if let Some(unknown) = insert.columns.iter().find(|listed| !known.contains(&*listed.value)) {
        let advice = suggestion(&unknown.value, known);
        return refuse(
            unknown.span.start,
            format!("table '{table}' has no column '{}' to write{advice}", unknown.value),
        );
    }
    let listed: Vec<&str> = insert.columns.iter().map(|column| &*column.value).collect();
    let filled = if listed.is_empty() { columns } else { &listed };
    if filled.len() != rows.fields.len() {
        let (given, wanted, names) = (rows.fields.len(), filled.len(), filled.join(", "));
        let message = format!("the query gives {given} columns, and the INSERT into '{table}' needs {wanted}: {names}");
        return refuse(query_position(&insert.query), message);
    }
    Ok(columns.iter().map(|column| filled.iter().position(|name| name == column)).collect())
}
