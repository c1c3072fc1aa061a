//! `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`, as table functions and in `GROUP BY`.

use std::rc::Rc;

use skidway_plan::{Time, Window};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Ident};
use sqlparser::tokenizer::Location;

use super::call::{arguments_of, positional};
use super::scalar::Binder;
use super::scope::Scope;
use super::{Planner, check_size};
use crate::error::{Result, refuse, suggestion};
use crate::expression::Expr;
use crate::limits::MAX_DURATION_MS;
use crate::relation::{Relation, Windowed, Windowing, window_fields};
use crate::syntax::{TABLE_ARGUMENT, position};
use crate::types::Type;

/// Each function's lengths of time. All but a session may have an `OFFSET` after them.
const FUNCTIONS: [(&str, &[&str]); 4] =
    [("TUMBLE", &["SIZE"]), ("HOP", &["SLIDE", "SIZE"]), ("CUMULATE", &["STEP", "SIZE"]), ("SESSION", &["GAP"])];

/// Those that `GROUP BY` takes.
pub(super) const GROUP_WINDOWS: [&str; 3] = ["TUMBLE", "HOP", "SESSION"];

impl Planner<'_> {
    pub(super) fn window_function(&mut self, name: &Ident, arguments: &[FunctionArg]) -> Result<Rc<Relation>> {
        let at = name.span.start;
        let Some(&(function, lengths)) = FUNCTIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name.value))
        else {
            let advice = suggestion(&name.value, FUNCTIONS.map(|(known, _)| known));
            return refuse(at, format!("the table function '{}' is unknown or not supported{advice}", name.value));
        };
        let usage = format!("write {function}(TABLE name, DESCRIPTOR(column), {}), with INTERVALs", lengths.join(", "));
        let parameters =
            [&["DATA", "TIMECOL"][..], lengths, if function == "SESSION" { &[][..] } else { &["OFFSET"] }].concat();
        let slots = by_parameter(arguments, &parameters, at, &usage)?;
        let Some(required) = slots[..2 + lengths.len()].iter().copied().collect::<Option<Vec<_>>>() else {
            return refuse(at, format!("an argument is missing; {usage}"));
        };
        let (input, partition) = match (required[0], names_in(required[0], TABLE_ARGUMENT).as_deref()) {
            (_, Some([table, partition @ ..])) if partition.is_empty() || function == "SESSION" => {
                (self.named(table)?, partition.to_vec())
            }
            (ast::Expr::Subquery(query), _) => (self.query(query)?, Vec::new()),
            (data, _) => return refuse(position(data), format!("expected a table; {usage}")),
        };
        let Some(&[column]) = names_in(required[1], "DESCRIPTOR").as_deref() else {
            return refuse(position(required[1]), format!("expected the time column; {usage}"));
        };
        let scope = Scope::new(input.fields.clone(), None);
        let mut binder = self.binder(&scope);
        let time = binder.time(&ast::Expr::Identifier(column.clone()))?;
        let window = binder.window(function, &required[2..], slots.get(2 + lengths.len()).copied().flatten())?;
        let partition = partition.iter().map(|key| scope.resolve(None, key)).collect::<Result<Vec<_>>>()?;

        let added = window_fields(time, &input.fields);
        if let Some(taken) = input.fields.iter().find(|field| added.iter().any(|new| new.name == field.name)) {
            return refuse(
                at,
                format!(
                    "{function} adds the column '{}', which its input already has; rename that with AS",
                    taken.name
                ),
            );
        }
        if function == "SESSION" && input.is_updating() {
            return refuse(at, "SESSION cannot read rows that are later updated; use TUMBLE, HOP or CUMULATE");
        }
        let windowing = Windowing { window, time, zone: self.zone.clone() };
        let windowed = Windowed { input, windowing, partition: partition.iter().flat_map(Expr::reads).collect(), at };
        check_size(windowed.relation(), at)
    }
}

fn by_parameter<'a>(
    arguments: &'a [FunctionArg],
    parameters: &[&str],
    at: Location,
    usage: &str,
) -> Result<Vec<Option<&'a ast::Expr>>> {
    let mut slots = vec![None; parameters.len()];
    for (index, argument) in arguments.iter().enumerate() {
        let (slot, value) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if index < slots.len() => (index, value),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
                match parameters.iter().position(|parameter| parameter.eq_ignore_ascii_case(&name.value)) {
                    Some(slot) => (slot, value),
                    None => {
                        return refuse(name.span.start, format!("the parameters here are {}", parameters.join(", ")));
                    }
                }
            }
            _ => return refuse(at, format!("these arguments do not fit; {usage}")),
        };
        if slots[slot].replace(value).is_some() {
            return refuse(position(value), format!("{} is given twice", parameters[slot]));
        }
    }
    Ok(slots)
}

/// The names in `function(name, ...)`.
fn names_in<'a>(expr: &'a ast::Expr, function: &str) -> Option<Vec<&'a Ident>> {
    let ast::Expr::Function(call) = expr else { return None };
    let (name, arguments) = arguments_of(call).ok().filter(|(name, _)| name.value.eq_ignore_ascii_case(function))?;
    let name_in = |argument: &'a ast::Expr| if let ast::Expr::Identifier(name) = argument { Some(name) } else { None };
    positional(name, arguments).ok()?.into_iter().map(name_in).collect()
}

impl Binder<'_> {
    /// The time that an expression names.
    pub(super) fn time(&mut self, expr: &ast::Expr) -> Result<Time> {
        let value = self.bind(expr)?;
        match value.as_column().and_then(|column| self.scope.fields.get(column)?.time(column)) {
            Some(time) => Ok(time),
            None if value.is_processing_time() => Ok(Time::Processing),
            None => refuse(
                position(expr),
                "this must be a time, passed on unchanged: a column with a WATERMARK, a window_time or PROCTIME(); \
                 after an aggregate or a join without time bounds, no column is one",
            ),
        }
    }

    /// `TUMBLE(time, size)` and its kin in `GROUP BY`, or the same arguments in `TUMBLE_START` and its kin.
    pub(super) fn group_window(
        &mut self,
        function: &str,
        name: &Ident,
        arguments: &[FunctionArg],
    ) -> Result<Windowing> {
        let lengths = FUNCTIONS.iter().find(|(known, _)| *known == function).map_or(&[][..], |(_, lengths)| lengths);
        match &positional(name, arguments)?[..] {
            [time, given @ ..] if given.len() == lengths.len() => Ok(Windowing {
                time: self.time(time)?,
                window: self.window(function, given, None)?,
                zone: self.zone.clone(),
            }),
            _ => refuse(
                name.span.start,
                format!("{} takes a time column, then {} as INTERVALs", name.value, lengths.join(" and ")),
            ),
        }
    }

    fn window(&mut self, function: &str, lengths: &[&ast::Expr], offset: Option<&ast::Expr>) -> Result<Window> {
        let mut milliseconds = |expr: &ast::Expr, least| {
            let length = self.bind(expr)?;
            match length.as_long().filter(|_| length.ty == Type::DayTime) {
                Some(length) if (least..=MAX_DURATION_MS).contains(&length) => Ok(length),
                Some(_) => refuse(position(expr), "a window's size must be from a millisecond to 10,000 years"),
                None => refuse(position(expr), "expected a fixed INTERVAL of days, hours, minutes or seconds"),
            }
        };
        let last = lengths[lengths.len() - 1];
        let (first_ms, size_ms) = (milliseconds(lengths[0], 1)?, milliseconds(last, 1)?);
        let offset_ms = offset.map_or(Ok(0), |offset| milliseconds(offset, -MAX_DURATION_MS))?;
        match function {
            "TUMBLE" if offset_ms.abs() >= size_ms => {
                refuse(position(offset.unwrap_or(last)), "a window's offset must be shorter than its size")
            }
            "TUMBLE" => Ok(Window::Tumble { size_ms, offset_ms }),
            "HOP" => Ok(Window::Hop { slide_ms: first_ms, size_ms, offset_ms }),
            "CUMULATE" if size_ms % first_ms != 0 => {
                refuse(position(last), "the size of CUMULATE must be a multiple of its step")
            }
            "CUMULATE" => Ok(Window::Cumulate { step_ms: first_ms, size_ms, offset_ms }),
            _ => Ok(Window::Session { gap_ms: size_ms }),
        }
    }
}
