//! Calls of aggregates, and of the functions that give the bounds of a window in `GROUP BY`.

use skidway_plan::{AggregateCall, AggregateFunction, Time};
use sqlparser::ast::{FunctionArg, FunctionArgExpr, Ident};

use super::call::{CallSyntax, positional};
use super::scalar::Binder;
use super::window::GROUP_WINDOWS;
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::relation::{Field, window_fields};
use crate::types::Type;

pub(super) const AGGREGATES: [(&str, AggregateFunction); 7] = [
    ("COUNT", AggregateFunction::Count),
    ("SUM", AggregateFunction::Sum),
    ("MIN", AggregateFunction::Min),
    ("MAX", AggregateFunction::Max),
    ("AVG", AggregateFunction::Avg),
    ("FIRST_VALUE", AggregateFunction::FirstValue),
    ("LAST_VALUE", AggregateFunction::LastValue),
];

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
        let function = AGGREGATES.iter().find(|(_, function)| *function == self.function).map_or("", |(name, _)| name);
        let distinct = if self.distinct { "DISTINCT " } else { "" };
        let filtered = planned.filter.map_or(String::new(), |filter| format!(" FILTER {}", input[filter].name));
        format!("{function}({distinct}{}){filtered}", planned.argument.map_or("*", |argument| &input[argument].name))
    }
}

impl Binder<'_> {
    pub(super) fn aggregate(&mut self, function: AggregateFunction, syntax: &CallSyntax) -> Result<Expr> {
        let mut inner = self.inner();
        let Some(grouping) = &mut self.grouping else {
            let message = format!(
                "{} is an aggregate, so it belongs in SELECT or HAVING, and not within another",
                syntax.name.value
            );
            return refuse(syntax.name.span.start, message);
        };
        Ok(grouping.add_call(inner.aggregate_call(function, syntax)?, self.scope.fields.len()))
    }

    pub(super) fn aggregate_call(&mut self, function: AggregateFunction, syntax: &CallSyntax) -> Result<Call> {
        use AggregateFunction::{Avg, Count, Max, Min, Sum};
        let (name, at) = (syntax.name.value.to_ascii_uppercase(), syntax.name.span.start);
        let argument = match syntax.arguments {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if function == Count && !syntax.distinct => None,
            [_] => Some(self.bind(positional(syntax.name, syntax.arguments)?[0])?),
            _ => return refuse(at, format!("{name} takes one argument")),
        };
        let ty = match (function, argument.as_ref().map_or(&Type::Null, |argument| &argument.ty)) {
            (Count, _) => Type::BigInt,
            (Sum | Avg, ty) => match function.result_type(Some(&ty.carrier())).filter(|_| ty.is_numeric()) {
                Some(result) => result.into(),
                None => return refuse(at, format!("{name} takes a number, not {ty}; convert with CAST")),
            },
            (Min | Max, ty) if ty.is_nested() => {
                return refuse(at, format!("{name} cannot order {ty}; take one of its parts"));
            }
            (_, ty) => ty.clone(),
        };
        if syntax.distinct && !function.can_retract() {
            return refuse(at, format!("{name} does not take DISTINCT"));
        }
        let filter = syntax.filter.map(|filter| self.condition(filter, "FILTER")).transpose()?;
        Ok(Call { function, argument, distinct: syntax.distinct && !matches!(function, Min | Max), filter, ty })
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
