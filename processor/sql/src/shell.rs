//! What a shell needs beyond whole jobs: checking declarations, and running a bare `SELECT`.

use std::cmp::max_by_key;
use std::rc::Rc;

use jiff::tz::TimeZone;
use skidway_plan::{
    Charset, Column, Destination, Format, JobPlan, Payload, RowType, SinkPartitioner, SinkSpec, SqlType,
};
use sqlparser::ast::{self, LimitClause};
use sqlparser::tokenizer::Location;

use crate::bind::Planner;
use crate::catalog::{NoModules, Notices, Settings};
use crate::error::{Result, SqlError, refuse};
use crate::expression::Expr;
use crate::function::cast::convert;
use crate::function::{Function, Typed};
use crate::limits::Budget;
use crate::lower::{Output, lower};
use crate::relation::{Calc, Relation};
use crate::script::declare;
use crate::syntax::{self, Statement, query_position};
use crate::types::Type;

/// A query whose plan has one sink, of [`Destination::Caller`]. Each record's value is a JSON array of a row's cells.
#[derive(Debug)]
pub struct Query {
    pub plan: JobPlan,
    pub columns: RowType,
    /// Whether it may take rows back.
    pub updating: bool,
    /// The most rows that it can give, so that it may end before its input does.
    pub limit: Option<u64>,
}

/// How a query's values are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cells {
    /// Each as the string that `CAST` makes of it.
    Text,
    /// As `JSON_ARRAY` writes them, where it can.
    Json,
}

/// The names of the tables and views that a script without a query declares.
pub(crate) fn declared(text: &str) -> Result<Vec<String>> {
    let (statements, query) = syntax::parse_session(text)?;
    if let Some(query) = query {
        return refuse(query_position(&query), "expected SET, CREATE or DROP");
    }
    let (_, catalog) = declare(statements, &NoModules, &Budget::default(), &mut Notices::default())?;
    Ok(catalog.names())
}

/// Declarations, and a query over them.
type Selection = (Vec<Statement>, Box<ast::Query>);

fn last_select(text: &str) -> Result<Selection> {
    let (statements, Some(query)) = syntax::parse_session(text)? else {
        return refuse(Location::new(1, 1), "the script must end with a SELECT");
    };
    Ok((statements, query))
}

fn first_insert(text: &str, notices: &mut Notices) -> Result<Selection> {
    let script = syntax::parse(text)?;
    let mut inserts = script.inserts.into_iter();
    let Some(insert) = inserts.next() else {
        return refuse(Location::new(1, 1), "only a SELECT or an INSERT can be previewed");
    };
    if inserts.next().is_some() {
        notices.remark(format!("these are the rows of the first INSERT, into '{}'", insert.table.value));
    }
    Ok((script.statements, insert.query))
}

fn bind((statements, query): Selection, notices: &mut Notices) -> Result<(Rc<Relation>, Settings, Box<ast::Query>)> {
    let budget = Budget::default();
    let (settings, catalog) = declare(statements, &NoModules, &budget, notices)?;
    let rows = Planner::new(&catalog, &settings, &budget, "query").query(&query)?;
    catalog.note_hints(notices);
    Ok((rows, settings, query))
}

fn limit(query: &ast::Query) -> Option<u64> {
    let Some(LimitClause::LimitOffset { limit: Some(count), .. }) = &query.limit_clause else { return None };
    count.to_string().parse().ok()
}

fn row_type(rows: &Relation) -> RowType {
    rows.fields.iter().map(|field| Column::new(&field.name, field.ty.carrier())).collect()
}

pub(crate) fn columns(text: &str) -> Result<RowType> {
    bind(last_select(text)?, &mut Notices::default()).map(|(rows, ..)| row_type(&rows))
}

pub(crate) fn compile(text: &str, cells: Cells) -> Result<Query> {
    for_caller(last_select(text)?, cells, Notices::default())
}

pub(crate) fn preview(text: &str, cells: Cells) -> Result<Query> {
    let mut notices = Notices::default();
    let selection = last_select(text).or_else(|as_query| {
        // The reading that got further is the one that the author meant.
        first_insert(text, &mut notices).map_err(|as_job| max_by_key(as_query, as_job, |it| (it.line, it.column)))
    })?;
    for_caller(selection, cells, notices)
}

fn for_caller(selection: Selection, cells: Cells, mut notices: Notices) -> Result<Query> {
    let (rows, settings, query) = bind(selection, &mut notices)?;
    let (columns, updating, at) = (row_type(&rows), rows.is_updating(), query_position(&query));
    let row = as_json_array(&rows, cells, &settings.zone).map_err(|message| SqlError::new(at, message))?;
    let rows = Calc { input: rows, filter: None, projection: vec![row] }.named(["row".to_owned()]);

    let mut plan = JobPlan::default();
    plan.settings = settings.job;
    lower(&[Output { rows, sink: sink(), at }], &mut plan, &mut notices)?;
    notices.finish(&mut plan);
    Ok(Query { plan, columns, updating, limit: limit(&query).filter(|_| !updating) })
}

fn as_json_array(rows: &Relation, cells: Cells, zone: &TimeZone) -> Typed {
    let call = |name, arguments: &[Expr]| Function::named(name).expect("it is built in").call(arguments, zone);
    let mut arguments = vec![Expr::string("NULL")];
    for (index, field) in rows.fields.iter().enumerate() {
        let value = Expr::column(index, field.ty.clone());
        let stays = cells == Cells::Json && call("JSON_STRING", std::slice::from_ref(&value)).is_ok();
        arguments.push(if stays { value } else { convert(value, &Type::String, zone)? });
    }
    call("JSON_ARRAY", &arguments)
}

fn sink() -> SinkSpec {
    SinkSpec {
        table: "query".into(),
        destination: Destination::Caller,
        // No topic can have this name.
        topics: vec!["(query)".into()],
        columns: [Column::new("row", SqlType::String)].into_iter().collect(),
        key: None,
        value: Payload {
            format: Format::Raw { charset: Charset::Utf8, little_endian: false },
            fields: vec![("row".into(), 0)],
        },
        metadata: Vec::new(),
        partitioner: SinkPartitioner::Default,
    }
}
