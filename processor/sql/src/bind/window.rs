//! `TUMBLE`, as a table function and in `GROUP BY`.

use std::rc::Rc;

use jiff::tz::TimeZone;
use skidway_plan::Window;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Ident};
use sqlparser::tokenizer::Location;

use super::call::{arguments_of, positional};
use super::from::Scope;
use super::scalar::Binder;
use super::{Planner, check_size};
use crate::error::{Result, refuse, suggestion};
use crate::expression::Expr;
use crate::function::clock::is_utc;
use crate::relation::{Field, Node, Relation, Role, window_fields};
use crate::syntax::{TABLE_ARGUMENT, position};
use crate::types::Type;

pub(super) const OTHER_WINDOWS: [&str; 3] = ["HOP", "CUMULATE", "SESSION"];
const PARAMETERS: [&str; 4] = ["DATA", "TIMECOL", "SIZE", "OFFSET"];
const USAGE: &str = "write TUMBLE(TABLE name, DESCRIPTOR(column), INTERVAL '1' MINUTE), optionally with an offset";

/// Keeps every window's bounds far from overflow: about 10,000 years.
const MAX_WINDOW_MS: i64 = 10_000 * 366 * 86_400_000;

impl Planner<'_> {
    pub(super) fn window_function(&mut self, name: &Ident, arguments: &[FunctionArg]) -> Result<Rc<Relation>> {
        let (function, at) = (name.value.to_ascii_uppercase(), name.span.start);
        if OTHER_WINDOWS.contains(&&*function) {
            return unsupported_window(&function, at);
        } else if function != "TUMBLE" {
            return refuse(at, format!("unknown table function '{}'{}", name.value, suggestion(&function, ["TUMBLE"])));
        }
        let [Some(data), Some(time), Some(size), offset] = by_parameter(arguments, at)? else {
            return refuse(at, format!("an argument is missing; {USAGE}"));
        };
        let input = match (data, single_name(data, TABLE_ARGUMENT)) {
            (_, Some(table)) => self.named(table)?,
            (ast::Expr::Subquery(query), _) => self.query(query)?,
            _ => return refuse(position(data), format!("expected a table; {USAGE}")),
        };
        let Some(column) = single_name(time, "DESCRIPTOR") else {
            return refuse(position(time), format!("expected the time column; {USAGE}"));
        };
        let scope = Scope::new(input.fields.clone(), None);
        let time = time_column(&scope.resolve(None, column)?, &scope.fields, self.zone, column.span.start)?;
        let window = tumble(&mut Binder::new(&scope, self.zone, self.budget), size, offset)?;

        let added = window_fields(&input.fields[time].ty);
        if let Some(taken) = input.fields.iter().find(|field| added.iter().any(|new| new.name == field.name)) {
            return refuse(
                at,
                format!("TUMBLE adds the column '{}', which its input already has; rename that with AS", taken.name),
            );
        }
        let fields = input.fields.iter().map(Field::plain).chain(added).collect();
        check_size(Rc::new(Relation::new(Node::Window { input, window, time }, fields)), at)
    }
}

pub(super) fn unsupported_window<T>(function: &str, at: Location) -> Result<T> {
    refuse(at, format!("{function} windows are not supported; the only window is TUMBLE"))
}

/// `TUMBLE(time, size)` in `GROUP BY`, or the same arguments in `TUMBLE_START` and its kin.
pub(super) fn group_window(binder: &mut Binder, name: &Ident, arguments: &[FunctionArg]) -> Result<(Window, usize)> {
    let [time, size] = positional(name, arguments)?[..] else {
        return refuse(name.span.start, format!("{} takes a time column and an INTERVAL", name.value));
    };
    let time = time_column(&binder.bind(time)?, &binder.scope.fields, binder.zone, position(time))?;
    Ok((tumble(binder, size, None)?, time))
}

fn by_parameter(arguments: &[FunctionArg], at: Location) -> Result<[Option<&ast::Expr>; 4]> {
    let mut slots = [None; 4];
    for (index, argument) in arguments.iter().enumerate() {
        let (slot, value) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if index < slots.len() => (index, value),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
                match PARAMETERS.iter().position(|parameter| parameter.eq_ignore_ascii_case(&name.value)) {
                    Some(slot) => (slot, value),
                    None => {
                        return refuse(name.span.start, format!("TUMBLE's parameters are {}", PARAMETERS.join(", ")));
                    }
                }
            }
            _ => return refuse(at, format!("these arguments do not fit; {USAGE}")),
        };
        if slots[slot].replace(value).is_some() {
            return refuse(position(value), format!("{} is given twice", PARAMETERS[slot]));
        }
    }
    Ok(slots)
}

/// The name in `function(name)`.
fn single_name<'a>(expr: &'a ast::Expr, function: &str) -> Option<&'a Ident> {
    let ast::Expr::Function(call) = expr else { return None };
    match arguments_of(call).ok()? {
        (name, [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(argument)))]) => {
            name.value.eq_ignore_ascii_case(function).then_some(argument)
        }
        _ => None,
    }
}

fn time_column(value: &Expr, fields: &[Field], zone: &TimeZone, at: Location) -> Result<usize> {
    let Some(index) =
        value.as_column().filter(|&index| fields.get(index).is_some_and(|field| field.role == Role::EventTime))
    else {
        return refuse(
            at,
            "a window needs event time: a column that has a WATERMARK, or another window's window_time, unchanged",
        );
    };
    if matches!(value.ty, Type::TimestampLtz(_)) && !is_utc(zone) {
        return refuse(at, "windows on a TIMESTAMP_LTZ are supported only where 'table.local-time-zone' is 'UTC'");
    }
    Ok(index)
}

fn tumble(binder: &mut Binder, size: &ast::Expr, offset: Option<&ast::Expr>) -> Result<Window> {
    let mut milliseconds = |expr| match binder.bind(expr)? {
        length if length.ty == Type::DayTime && length.as_long().is_some() => Ok(length.as_long().unwrap_or(0)),
        _ => refuse(position(expr), "expected a fixed INTERVAL of days, hours, minutes or seconds"),
    };
    let size_ms = milliseconds(size)?;
    if !(1..=MAX_WINDOW_MS).contains(&size_ms) {
        return refuse(position(size), "a window's size must be from a millisecond to 10,000 years");
    }
    let offset_ms = offset.map_or(Ok(0), milliseconds)?;
    if offset_ms.unsigned_abs() >= size_ms.unsigned_abs() {
        return refuse(position(offset.unwrap_or(size)), "a window's offset must be shorter than its size");
    }
    Ok(Window::Tumble { size_ms, offset_ms })
}
