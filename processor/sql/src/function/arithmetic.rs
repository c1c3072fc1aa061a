//! `+`, `-`, `*`, `/` and `%`. Integers wrap and truncate, and decimals follow Flink's precision rules.

use std::fmt;

use arrow::compute::kernels::numeric;
use jiff::tz::TimeZone;

use super::Typed;
use super::cast::convert;
use super::decimal::{adjusted, exacts, map_decimals};
use super::temporal::shift;
use crate::expression::arrays::{Values, datum, from_arrow, longs, map_longs};
use crate::expression::{Expr, Outcome, fail};
use crate::types::{MAX_DECIMAL_DIGITS, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

use Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};

impl Arithmetic {
    pub(crate) fn apply(self, left: Expr, right: Expr) -> Typed {
        let (left, right) = match (&left.ty, &right.ty) {
            (Type::Null, known) if known.is_numeric() => (Expr::null(known.clone()), right),
            (known, Type::Null) if known.is_numeric() => (left.clone(), Expr::null(known.clone())),
            _ => (left, right),
        };
        let (first, second) = (left.ty.clone(), right.ty.clone());
        if first.is_integer() && second.is_integer() && matches!(self, Divide | Remainder) {
            let ty = if self == Remainder { Some(second) } else { first.least_restrictive(&second) };
            return Ok(self.divide_integers(left, right, ty.unwrap_or(Type::BigInt)));
        }
        if let (Some(left_digits), Some(right_digits)) = (first.digits(), second.digits())
            && !(first.is_integer() && second.is_integer())
        {
            return Ok(self.on_decimals(left, right, self.decimal_type(left_digits, right_digits)));
        }
        match (self, first.least_restrictive(&second)) {
            (Add | Subtract | Multiply | Divide, Some(ty)) if ty.is_numeric() => {
                let operands = [left, right].map(|operand| convert(operand, &ty, &TimeZone::UTC));
                Ok(self.by_arrow(operands.into_iter().collect::<Typed<_>>()?, ty))
            }
            (Add | Subtract, _) if first.is_interval() && first == second => {
                Ok(self.by_arrow(vec![left, right], first))
            }
            (Add, _) if first.is_temporal() && second.is_interval() => shift(left, right),
            (Add, _) if first.is_interval() && second.is_temporal() => shift(right, left),
            (Subtract, _) if first.is_temporal() && second.is_interval() => shift(left, negate(right)?),
            (Multiply, _) if first.is_integer() && second.is_interval() => self.apply(right, left),
            (Multiply, _) if first.is_interval() && second.is_integer() => {
                Ok(self.by_arrow(vec![left, convert(right, &Type::BigInt, &TimeZone::UTC)?], first))
            }
            _ => Err(format!("cannot compute {first} {self} {second}; {}", self.advice(&first, &second))),
        }
    }

    fn advice(self, left: &Type, right: &Type) -> &'static str {
        match self {
            Add if *left == Type::String && *right == Type::String => "join strings with ||",
            Subtract if left.is_temporal() && right.is_temporal() => "write TIMESTAMPDIFF(SECOND, earlier, later)",
            Add | Subtract if left.is_temporal() => "write a length of time as in INTERVAL '5' SECOND",
            Remainder => "it takes integers and decimals",
            _ => "convert with CAST",
        }
    }

    fn by_arrow(self, operands: Vec<Expr>, ty: Type) -> Expr {
        let kernel = match self {
            Add => numeric::add_wrapping,
            Subtract => numeric::sub_wrapping,
            Multiply => numeric::mul_wrapping,
            Divide => numeric::div,
            Remainder => numeric::rem,
        };
        Expr::call(self.to_string(), ty, operands, move |arguments| {
            from_arrow(kernel(&*datum(&arguments[0]), &*datum(&arguments[1])))
        })
    }

    fn divide_integers(self, left: Expr, right: Expr, ty: Type) -> Expr {
        let target = ty.to_arrow();
        Expr::call(self.to_string(), ty, vec![left, right], move |arguments| {
            let (dividends, divisors) = (longs(&arguments[0]), longs(&arguments[1]));
            let (dividends, divisors) = (Values::new(&dividends), Values::new(&divisors));
            map_longs(arguments, &target, |row| match (dividends.at(row), divisors.at(row)) {
                (_, 0) => division_by_zero(),
                (dividend, divisor) if self == Divide => Ok(Some(dividend.wrapping_div(divisor))),
                (dividend, divisor) => Ok(Some(dividend.wrapping_rem(divisor))),
            })
        })
    }

    fn decimal_type(self, (p1, s1): (u8, u8), (p2, s2): (u8, u8)) -> Type {
        let scale = s1.max(s2);
        match self {
            Add | Subtract => adjusted((p1 - s1).max(p2 - s2) + scale + 1, scale),
            Multiply => adjusted(p1 + p2 + 1, s1 + s2),
            Divide => {
                let scale = (s1 + p2 + 1).max(6);
                adjusted(p1 - s1 + s2 + scale, scale)
            }
            Remainder => Type::Decimal(((p1 - s1).min(p2 - s2) + scale).min(MAX_DECIMAL_DIGITS), scale),
        }
    }

    fn on_decimals(self, left: Expr, right: Expr, ty: Type) -> Expr {
        let (precision, scale) = ty.digits().unwrap_or((MAX_DECIMAL_DIGITS, 0));
        Expr::call(self.to_string(), ty, vec![left, right], move |arguments| {
            let (lefts, rights) = (exacts(&arguments[0]), exacts(&arguments[1]));
            map_decimals(arguments, (precision, scale), |row| {
                let (left, right) = (lefts(row), rights(row));
                Ok(match self {
                    Add => left.plus(right),
                    Subtract => left.plus(right.negated()),
                    Multiply => left.times(right),
                    Divide | Remainder if right.signum() == 0 => return division_by_zero(),
                    Divide => left.over(right, scale),
                    Remainder => left.remainder(right),
                })
            })
        })
    }
}

fn division_by_zero<T>() -> Outcome<T> {
    fail("division by zero; to get NULL instead, divide by NULLIF(divisor, 0)")
}

pub(crate) fn negate(value: Expr) -> Typed {
    if !value.ty.is_numeric() && !value.ty.is_interval() {
        return Err(format!("cannot negate {}; convert with CAST", value.ty));
    }
    Ok(Expr::call("NEGATE", value.ty.clone(), vec![value], |arguments| {
        from_arrow(numeric::neg_wrapping(&arguments[0]))
    }))
}

impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Add => "+",
            Subtract => "-",
            Multiply => "*",
            Divide => "/",
            Remainder => "%",
        })
    }
}
