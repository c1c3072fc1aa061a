//! Function calls, both the plain ones and those with keywords between their arguments.

use skidway_plan::Time;
use sqlparser::ast::{
    self, CeilFloorKind, DateTimeField, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, Ident, NullTreatment, Spanned, TrimWhereField,
};
use sqlparser::tokenizer::Location;

use super::aggregate::WINDOW_BOUNDS;
use super::aggregate_functions::AGGREGATES;
use super::placed;
use super::scalar::Binder;
use crate::error::{Result, refuse, suggestion};
use crate::expression::Expr;
use crate::function::Function;
use crate::function::temporal::{self, Unit};
use crate::function::volatile::current_watermark;
use crate::syntax::{TABLE_ARGUMENT, position};

/// Names from other databases, and Flink's for the same thing.
const FOREIGN_NAMES: [(&str, &str); 15] = [
    ("STRING_AGG", "LISTAGG"),
    ("GROUP_CONCAT", "LISTAGG"),
    ("COLLECT_LIST", "ARRAY_AGG"),
    ("ANY_VALUE", "FIRST_VALUE"),
    ("APPROX_COUNT_DISTINCT", "COUNT(DISTINCT value)"),
    ("GET_JSON_OBJECT", "JSON_VALUE"),
    ("JSON_EXTRACT", "JSON_VALUE or JSON_QUERY"),
    ("REGEXP_LIKE", "REGEXP"),
    ("SIZE", "CARDINALITY"),
    ("SPLIT_PART", "SPLIT_INDEX, which counts from 0"),
    ("LENGTH", "CHAR_LENGTH"),
    ("LEN", "CHAR_LENGTH"),
    ("NVL", "COALESCE"),
    ("POW", "POWER"),
    ("DATE_TRUNC", "FLOOR(time TO unit)"),
];

/// A call taken apart.
pub(super) struct CallSyntax<'a> {
    pub name: &'a Ident,
    pub arguments: &'a [FunctionArg],
    pub distinct: bool,
    /// Only of `ARRAY_AGG`.
    pub nulls: Option<NullTreatment>,
    pub filter: Option<&'a ast::Expr>,
    pub over: Option<&'a ast::WindowType>,
}

impl<'a> CallSyntax<'a> {
    fn of(function: &'a ast::Function) -> Result<Self> {
        let ast::Function { name, uses_odbc_syntax: _, parameters, args, within_group, filter, null_treatment, over } =
            function;
        let at = name.span().start;
        let Some(name) = name.0.first().filter(|_| name.0.len() == 1).and_then(|part| part.as_ident()) else {
            return refuse(at, format!("unknown function '{name}'"));
        };
        let is_plain = *parameters == FunctionArguments::None && within_group.is_empty() && null_treatment.is_none();
        let nulls = match args {
            FunctionArguments::List(list) if name.value.eq_ignore_ascii_case("ARRAY_AGG") => match list.clauses[..] {
                [FunctionArgumentClause::IgnoreOrRespectNulls(nulls)] => Some(nulls),
                _ => None,
            },
            _ => None,
        };
        let (arguments, distinct) = match args {
            FunctionArguments::None if is_plain => (&[][..], false),
            FunctionArguments::List(ast::FunctionArgumentList { duplicate_treatment, args, clauses })
                if is_plain && (clauses.is_empty() || nulls.is_some()) =>
            {
                (&args[..], *duplicate_treatment == Some(DuplicateTreatment::Distinct))
            }
            _ => return refuse(at, format!("this form of {} is not supported; give it plain arguments", name.value)),
        };
        Ok(Self { name, arguments, distinct, nulls, filter: filter.as_deref(), over: over.as_ref() })
    }
}

/// The name and arguments of a call that is not an aggregate.
pub(super) fn arguments_of(function: &ast::Function) -> Result<(&Ident, &[FunctionArg])> {
    match CallSyntax::of(function)? {
        CallSyntax { name, arguments, distinct: false, nulls: None, filter: None, over: None } => Ok((name, arguments)),
        CallSyntax { name, .. } => {
            refuse(name.span.start, format!("{} does not take DISTINCT, FILTER or OVER here", name.value))
        }
    }
}

pub(super) fn positional<'a>(name: &Ident, arguments: &'a [FunctionArg]) -> Result<Vec<&'a ast::Expr>> {
    let value = |argument: &'a FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
        _ => refuse(name.span.start, format!("{} takes neither * nor named arguments", name.value)),
    };
    arguments.iter().map(value).collect()
}

impl Binder<'_> {
    pub(super) fn function(&mut self, function: &ast::Function) -> Result<Expr> {
        let syntax = CallSyntax::of(function)?;
        let (name, at) = (syntax.name.value.to_ascii_uppercase(), syntax.name.span.start);
        if let Some(window) = syntax.over {
            return self.over(&syntax, window);
        }
        if self.functions.has(&name) {
            let arguments = self.bind_all(positional(syntax.name, arguments_of(function)?.1)?)?;
            return placed(at, self.functions.call(&name, arguments, self.zone));
        }
        if name == "PROCTIME" && arguments_of(function)?.1.is_empty() {
            return Ok(Expr::processing_time());
        }
        if AGGREGATES.contains(&&*name) {
            return self.aggregate(&syntax);
        }
        if name == "GROUPING" || name == "GROUPING_ID" {
            return self.grouping_bits(arguments_of(function)?);
        }
        if name == "CURRENT_WATERMARK" {
            return match positional(syntax.name, arguments_of(function)?.1)?[..] {
                [time] if self.time(time)? != Time::Processing => self.bind(time).map(current_watermark),
                _ => refuse(at, "CURRENT_WATERMARK takes a column with a WATERMARK, or a window_time"),
            };
        }
        if let Some(bound) = WINDOW_BOUNDS.iter().position(|known| *known == name) {
            return self.window_bound(bound, arguments_of(function)?);
        }
        let is_unit_function = matches!(&*name, "TIMESTAMPADD" | "TIMESTAMPDIFF");
        if !is_unit_function && Function::named(&name).is_none() {
            return unknown(&name, syntax.name);
        }
        let (_, arguments) = arguments_of(function)?;
        let arguments = positional(syntax.name, arguments)?;
        if !is_unit_function {
            let arguments = self.bind_all(arguments)?;
            return self.call(&name, &arguments, at);
        }
        let [ast::Expr::Identifier(unit), first, second] = arguments[..] else {
            return refuse(at, format!("{name} takes a unit such as SECOND, and two values"));
        };
        let apply = if name == "TIMESTAMPADD" { temporal::add } else { temporal::difference };
        placed(at, apply(placed(unit.span.start, Unit::named(&unit.value))?, self.bind(first)?, self.bind(second)?))
    }

    pub(super) fn call(&self, name: &str, arguments: &[Expr], at: Location) -> Result<Expr> {
        let function = Function::named(name).ok_or_else(|| format!("unknown function '{name}'"));
        placed(at, function.and_then(|function| function.call(arguments, self.zone)))
    }

    /// The functions that have syntax of their own. Whatever else comes here is refused.
    pub(super) fn special_function(&mut self, expr: &ast::Expr, at: Location) -> Result<Expr> {
        use ast::Expr as Ast;
        let rounding = if matches!(expr, Ast::Ceil { .. }) { "CEIL" } else { "FLOOR" };
        let (name, arguments) = match expr {
            Ast::Extract { field, syntax: _, expr } => {
                return placed(at, temporal::extract(&field.to_string(), self.bind(expr)?, self.zone));
            }
            Ast::Ceil { expr, field: CeilFloorKind::DateTimeField(unit) }
            | Ast::Floor { expr, field: CeilFloorKind::DateTimeField(unit) } => {
                if *unit != DateTimeField::NoDateTime {
                    let unit = placed(at, Unit::named(&unit.to_string()))?;
                    return placed(at, temporal::round(self.bind(expr)?, unit, rounding == "CEIL", self.zone));
                }
                (rounding, vec![Some(expr)])
            }
            Ast::Position { expr, r#in } => ("POSITION", vec![Some(expr), Some(r#in)]),
            Ast::Substring { expr, substring_from: Some(from), substring_for, special: _, shorthand: _ } => {
                ("SUBSTRING", vec![Some(expr), Some(from), substring_for.as_ref()])
            }
            Ast::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                ("OVERLAY", vec![Some(expr), Some(overlay_what), Some(overlay_from), overlay_for.as_ref()])
            }
            Ast::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "LTRIM",
                    Some(TrimWhereField::Trailing) => "RTRIM",
                    Some(TrimWhereField::Both) | None => "BTRIM",
                };
                (name, vec![Some(expr), trim_what.as_ref()])
            }
            other => return refuse(position(other), refusal(other)),
        };
        let arguments = self.bind_all(arguments.into_iter().flatten().map(|argument| &**argument))?;
        self.call(name, &arguments, at)
    }
}

fn unknown(name: &str, written: &Ident) -> Result<Expr> {
    let at = written.span.start;
    let message = match name {
        "ROW_NUMBER" | "RANK" | "DENSE_RANK" | "LAG" => format!("{name} needs OVER (ORDER BY ...)"),
        "TUMBLE" | "HOP" | "CUMULATE" | "SESSION" | "DESCRIPTOR" | TABLE_ARGUMENT => {
            "a window belongs in FROM, or by itself in GROUP BY".into()
        }
        _ => {
            let known = Function::names().chain(AGGREGATES).chain(WINDOW_BOUNDS);
            let advice = match FOREIGN_NAMES.iter().find(|(foreign, _)| *foreign == name) {
                Some((_, ours)) => format!("; write {ours}"),
                None => {
                    suggestion(name, known.chain(["TIMESTAMPADD", "TIMESTAMPDIFF", "GROUPING", "CURRENT_WATERMARK"]))
                }
            };
            format!("the function '{}' is unknown or not supported{advice}", written.value)
        }
    };
    refuse(at, message)
}

fn refusal(expr: &ast::Expr) -> &'static str {
    use ast::Expr as Ast;
    match expr {
        Ast::AnyOp { .. } | Ast::AllOp { .. } => {
            "ANY, SOME and ALL are not supported; write IN, EXISTS, or a comparison with the subquery's MIN or MAX"
        }
        Ast::ILike { .. } => "ILIKE is not Flink SQL; write LOWER(text) LIKE pattern",
        Ast::RLike { .. } => "RLIKE and REGEXP are not operators in Flink SQL; write REGEXP(text, pattern)",
        _ => "this kind of expression is not supported",
    }
}
