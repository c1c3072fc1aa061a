//! Comparisons and the tests built on them, in three-valued logic.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::{boolean, cmp};
use arrow::datatypes::Float64Type;
use jiff::tz::TimeZone;

use super::cast::convert;
use super::decimal::exacts;
use super::{Typed, nested};
use crate::expression::arrays::{datum, from_arrow, map_booleans, numbers};
use crate::expression::{Expr, Outcome};
use crate::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub(crate) fn apply(self, left: Expr, right: Expr, zone: &TimeZone) -> Typed {
        let is_equality = matches!(self, Self::Equal | Self::NotEqual);
        if let (Some(first), Some(second)) = (left.operands_of("ROW"), right.operands_of("ROW"))
            && is_equality
            && first.len() == second.len()
        {
            // Rows that are written out compare field by field, so a NULL field makes the answer unknown.
            let tests = first.iter().zip(second).map(|(left, right)| self.apply(left.clone(), right.clone(), zone));
            return tests.collect::<Typed<_>>().map(if self == Self::Equal { Expr::and } else { Expr::or });
        }
        let reads_text = |ty: &Type| ty.is_temporal() || (ty.is_numeric() && !is_equality);
        let common = match (&left.ty, &right.ty) {
            (Type::String, other) | (other, Type::String) if reads_text(other) => Some(other.clone()),
            (Type::Date, other) | (other, Type::Date) if other.is_timestamp() => Some(other.clone()),
            // The left side says whether wall times or instants are compared.
            (first, second) if first.is_timestamp() => second.least_restrictive(first),
            (Type::Float, Type::Double) if !is_equality => Some(Type::Double),
            (first, second) => first.least_restrictive(second),
        };
        let Some(common) = common else {
            return Err(format!("cannot compare {} with {}; convert one of them with CAST", left.ty, right.ty));
        };
        let name = format!("{self:?}");
        if matches!(common, Type::Decimal(..)) && [&left, &right].iter().any(|side| loses_digits(&side.ty, &common)) {
            return Ok(Expr::call(name, Type::Boolean, vec![left, right], move |arguments| self.exactly(arguments)));
        }
        let mut operands = vec![comparable(left, &common, zone)?, comparable(right, &common, zone)?];
        if common.is_nested() {
            let equal = nested::equal(operands.remove(0), operands.remove(0));
            return match self {
                Self::Equal => Ok(equal),
                Self::NotEqual => Ok(not(equal)),
                _ => Err(format!("values of {common} have no order; compare their members")),
            };
        }
        if common.is_float() {
            operands = operands.into_iter().map(|side| convert(side, &Type::Double, zone)).collect::<Typed<_>>()?;
            return Ok(Expr::call(name, Type::Boolean, operands, move |arguments| self.on_doubles(arguments)));
        }
        let kernel = match self {
            Self::Equal => cmp::eq,
            Self::NotEqual => cmp::neq,
            Self::Less => cmp::lt,
            Self::LessOrEqual => cmp::lt_eq,
            Self::Greater => cmp::gt,
            Self::GreaterOrEqual => cmp::gt_eq,
        };
        Ok(Expr::call(name, Type::Boolean, operands, move |arguments| {
            Ok(Arc::new(from_arrow(kernel(&*datum(&arguments[0]), &*datum(&arguments[1])))?))
        }))
    }

    pub(super) fn holds(self, order: Option<Ordering>) -> bool {
        order.map_or(self == Self::NotEqual, |order| match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        })
    }

    /// Arrow orders floats totally, whereas in Java NaN is unordered and the two zeros are equal.
    fn on_doubles(self, arguments: &[ArrayRef]) -> Outcome {
        let (left, right) = (numbers::<Float64Type>(&arguments[0]), numbers::<Float64Type>(&arguments[1]));
        map_booleans(arguments, |row| Ok(Some(self.holds(left.at(row).partial_cmp(&right.at(row))))))
    }

    fn exactly(self, arguments: &[ArrayRef]) -> Outcome {
        let (left, right) = (exacts(&arguments[0]), exacts(&arguments[1]));
        let order = |row| left(row).align(right(row)).map(|(left, right, _)| left.cmp(&right));
        map_booleans(arguments, |row| Ok(Some(self.holds(order(row)))))
    }
}

fn loses_digits(from: &Type, to: &Type) -> bool {
    matches!((from.digits(), to.digits()), (Some((_, before)), Some((_, after))) if after < before)
}

/// A quoted value that cannot be what it is compared with is a mistake in the script, not in a row.
fn comparable(value: Expr, common: &Type, zone: &TimeZone) -> Typed {
    let text = value.as_str().map(str::to_owned);
    let converted = convert(value, common, zone)?;
    match text {
        Some(text) if converted.as_constant().is_none() => Err(format!("'{text}' is not a valid {common}")),
        _ => Ok(converted),
    }
}

/// `IN`, which unlike `=` reads quoted numbers, and rounds the constants that a `FLOAT` is compared with.
pub(crate) fn is_in(value: &Expr, list: Vec<Expr>, zone: &TimeZone) -> Typed {
    let tests = list.into_iter().map(|item| {
        let is_quoted_number = value.ty.is_numeric() && item.as_str().is_some();
        let is_rounded = value.ty == Type::Float && item.ty.is_numeric() && item.as_constant().is_some();
        let item = if is_quoted_number || is_rounded { comparable(item, &value.ty, zone)? } else { item };
        Comparison::Equal.apply(value.clone(), item, zone)
    });
    Ok(Expr::or(tests.collect::<Typed<_>>()?))
}

pub(crate) fn is_between(value: Expr, low: Expr, high: Expr, zone: &TimeZone) -> Typed {
    let above = Comparison::GreaterOrEqual.apply(value.clone(), low, zone)?;
    Ok(Expr::and(vec![above, Comparison::LessOrEqual.apply(value, high, zone)?]))
}

pub(crate) fn is_not_distinct(left: Expr, right: Expr, zone: &TimeZone) -> Typed {
    let both_null = Expr::and(vec![is_null(left.clone()), is_null(right.clone())]);
    Ok(Expr::or(vec![both_null, is_true(Comparison::Equal.apply(left, right, zone)?)]))
}

pub(crate) fn is_null(value: Expr) -> Expr {
    Expr::call("IS NULL", Type::Boolean, vec![value], |arguments| {
        Ok(Arc::new(from_arrow(boolean::is_null(&arguments[0]))?))
    })
}

pub(crate) fn is_true(condition: Expr) -> Expr {
    Expr::coalesce(Type::Boolean, vec![condition, Expr::boolean(false)])
}

pub(crate) fn not(condition: Expr) -> Expr {
    Expr::call("NOT", Type::Boolean, vec![condition], |arguments| {
        Ok(Arc::new(from_arrow(boolean::not(arguments[0].as_boolean()))?))
    })
}

/// Checks that a value can stand where `user` needs a truth value.
pub(crate) fn condition(value: Expr, user: &str) -> Typed {
    match value.ty {
        Type::Boolean => Ok(value),
        Type::Null => Ok(Expr::null(Type::Boolean)),
        other => Err(format!("{user} needs a BOOLEAN, and this is {other}; write a comparison")),
    }
}
