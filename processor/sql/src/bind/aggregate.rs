//! Calls of aggregates, and of the functions that give the bounds of a window in `GROUP BY`.

use skidway_plan::{AggregateCall, AggregateFunction, Time};
use sqlparser::ast::{FunctionArg, Ident};

use super::call::CallSyntax;
use super::scalar::Binder;
use super::window::GROUP_WINDOWS;
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::relation::{Field, window_fields};
use crate::types::Type;

/// Four for each of [`GROUP_WINDOWS`], in the order of a window's columns; the last two are one column.
pub(super) const WINDOW_BOUNDS: [&str; 12] = [
    "TUMBLE_START",
    "TUMBLE_END",
    "TUMBLE_ROWTIME",
    "TUMBLE_PROCTIME",
    "HOP_START",
    "HOP_END",
    "HOP_ROWTIME",
    "HOP_PROCTIME",
    "SESSION_START",
    "SESSION_END",
    "SESSION_ROWTIME",
    "SESSION_PROCTIME",
];

#[derive(PartialEq)]
pub(super) struct Call {
    pub function: AggregateFunction,
    pub argument: Option<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub ty: Type,
}

impl Call {
    /// Part of operator ids, so the text is fixed.
    pub(super) fn name(&self, planned: &AggregateCall, input: &[Field]) -> String {
        let function = match self.function {
            AggregateFunction::Count => "COUNT",
            AggregateFunction::Sum => "SUM",
            AggregateFunction::Min => "MIN",
            AggregateFunction::Max => "MAX",
            AggregateFunction::Avg => "AVG",
            AggregateFunction::FirstValue => "FIRST_VALUE",
            AggregateFunction::LastValue => "LAST_VALUE",
            AggregateFunction::Gather => "GATHER",
            AggregateFunction::Collect => "COLLECT",
        };
        let distinct = if self.distinct { "DISTINCT " } else { "" };
        let filtered = planned.filter.map_or(String::new(), |filter| format!(" FILTER {}", input[filter].name));
        format!("{function}({distinct}{}){filtered}", planned.argument.map_or("*", |argument| &input[argument].name))
    }
}

impl Binder<'_> {
    pub(super) fn aggregate(&mut self, syntax: &CallSyntax) -> Result<Expr> {
        let mut inner = self.inner();
        let Some(grouping) = &mut self.grouping else {
            let message = format!(
                "{} is an aggregate, so it belongs in SELECT or HAVING, and not within another",
                syntax.name.value
            );
            return refuse(syntax.name.span.start, message);
        };
        inner.aggregate_value(syntax, &mut |call| grouping.add_call(call, self.scope.fields.len()))
    }

    /// One of [`WINDOW_BOUNDS`].
    pub(super) fn window_bound(&mut self, which: usize, (name, arguments): (&Ident, &[FunctionArg])) -> Result<Expr> {
        let (function, bound) = (GROUP_WINDOWS[which / 4], (which % 4).min(2));
        let windowing = self.inner().group_window(function, name, arguments)?;
        if self.grouping.as_ref().is_none_or(|grouping| grouping.windowing.as_ref() != Some(&windowing)) {
            return refuse(
                name.span.start,
                format!("{} needs GROUP BY {function} with the same arguments", name.value),
            );
        }
        if bound == 2 && (which % 4 == 3) != (windowing.time == Time::Processing) {
            return refuse(
                name.span.start,
                "write _ROWTIME for a window of event time, and _PROCTIME for one of processing time",
            );
        }
        let ty = window_fields(windowing.time, &self.scope.fields)[bound].ty.clone();
        Ok(Expr::column(self.scope.fields.len() + bound, ty))
    }
}
