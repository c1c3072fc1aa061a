//! Functions of numbers.

use std::f64::consts;
use std::sync::Arc;

use arrow::array::{AsArray, Float64Array};
use arrow::datatypes::Float64Type;

use super::Parameter::{Integer, Number, Real};
use super::arithmetic::Arithmetic;
use super::cast::convert;
use super::decimal::{Exact, Rounding, exacts, map_decimals};
use super::{Call, Function, Typed};
use crate::expression::Expr;
use crate::expression::arrays::{Values, from_longs, longs, map, map_longs, numbers};
use crate::types::{MAX_DECIMAL_DIGITS, Type};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("ABS", &[Number], |call| {
        same_type(call, f64::abs, i64::wrapping_abs, |value| if value.signum() < 0 { value.negated() } else { value })
    }),
    Function::new("SIGN", &[Number], |call| {
        let of_float = |value: f64| if value == 0.0 { value } else { value.signum() };
        same_type(call, of_float, i64::signum, |value| Exact::new(value.signum(), 0))
    }),
    Function::new("FLOOR", &[Number], |call| whole(call, f64::floor, Rounding::Floor)),
    Function::new("CEIL", &[Number], |call| whole(call, f64::ceil, Rounding::Ceiling)),
    Function::new("CEILING", &[Number], |call| whole(call, f64::ceil, Rounding::Ceiling)),
    Function::new("ROUND", &[Number, Integer], |call| round(call, Rounding::HalfUp)).requiring(1),
    Function::new("TRUNCATE", &[Number, Integer], |call| round(call, Rounding::TowardZero)).requiring(1),
    Function::new("MOD", &[Number, Number], |call| {
        Arithmetic::Remainder.apply(call.arguments[0].clone(), call.arguments[1].clone())
    }),
    Function::new("POWER", &[Real, Real], |call| {
        // C gives 1 for a base of 1 whatever the exponent; Java does not.
        binary(call, |base, power| if base.abs() == 1.0 && !power.is_finite() { f64::NAN } else { base.powf(power) })
    }),
    Function::new("LOG", &[Real, Real], |call| match call.arguments.len() {
        1 => unary(call, f64::ln),
        _ => binary(call, |base, value| value.ln() / base.ln()),
    })
    .requiring(1),
    Function::new("LN", &[Real], |call| unary(call, f64::ln)),
    Function::new("LOG2", &[Real], |call| unary(call, |value| value.ln() / consts::LN_2)),
    Function::new("LOG10", &[Real], |call| unary(call, f64::log10)),
    Function::new("EXP", &[Real], |call| unary(call, f64::exp)),
    Function::new("SQRT", &[Real], |call| unary(call, f64::sqrt)),
    Function::new("SIN", &[Real], |call| unary(call, f64::sin)),
    Function::new("COS", &[Real], |call| unary(call, f64::cos)),
    Function::new("TAN", &[Real], |call| unary(call, f64::tan)),
    Function::new("COT", &[Real], |call| unary(call, |angle| 1.0 / angle.tan())),
    Function::new("ASIN", &[Real], |call| unary(call, f64::asin)),
    Function::new("ACOS", &[Real], |call| unary(call, f64::acos)),
    Function::new("ATAN", &[Real], |call| unary(call, f64::atan)),
    Function::new("ATAN2", &[Real, Real], |call| binary(call, f64::atan2)),
    Function::new("SINH", &[Real], |call| unary(call, f64::sinh)),
    Function::new("COSH", &[Real], |call| unary(call, f64::cosh)),
    Function::new("TANH", &[Real], |call| unary(call, f64::tanh)),
    Function::new("DEGREES", &[Real], |call| unary(call, f64::to_degrees)),
    Function::new("RADIANS", &[Real], |call| unary(call, f64::to_radians)),
    Function::new("PI", &[], |_| constant(consts::PI)),
    Function::new("E", &[], |_| constant(consts::E)),
];

fn constant(value: f64) -> Typed {
    Ok(Expr::constant(Type::Double, Arc::new(Float64Array::from(vec![value]))))
}

fn unary(call: Call, function: fn(f64) -> f64) -> Typed {
    call.kernel(Type::Double, move |arguments| {
        Ok(Arc::new(arguments[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(function)))
    })
}

fn binary(call: Call, function: fn(f64, f64) -> f64) -> Typed {
    call.kernel(Type::Double, move |arguments| {
        let (first, second) = (numbers::<Float64Type>(&arguments[0]), numbers::<Float64Type>(&arguments[1]));
        Ok(Arc::new(map::<Float64Type>(arguments, |row| Ok(Some(function(first.at(row), second.at(row)))))?))
    })
}

/// Runs a function of a `DOUBLE` on a `FLOAT` too, and gives back the argument's type.
fn as_double(mut call: Call, bind: impl FnOnce(Call) -> Typed) -> Typed {
    let (ty, zone) = (call.arguments[0].ty.clone(), call.zone);
    call.arguments[0] = convert(call.arguments[0].clone(), &Type::Double, zone)?;
    convert(bind(call)?, &ty, zone)
}

fn same_type(
    call: Call,
    of_float: fn(f64) -> f64,
    of_integer: fn(i64) -> i64,
    of_decimal: fn(Exact) -> Exact,
) -> Typed {
    match call.arguments[0].ty.clone() {
        Type::Float | Type::Double => as_double(call, |call| unary(call, of_float)),
        Type::Decimal(precision, scale) => on_decimal(call, (precision, scale), of_decimal),
        ty => call.kernel(ty, move |arguments| {
            Ok(from_longs(&longs(&arguments[0]).unary(of_integer), arguments[0].data_type()))
        }),
    }
}

fn on_decimal(call: Call, digits: (u8, u8), function: impl Fn(Exact) -> Exact + Send + Sync + 'static) -> Typed {
    call.kernel(Type::Decimal(digits.0, digits.1), move |arguments| {
        let values = exacts(&arguments[0]);
        map_decimals(arguments, digits, |row| Ok(Some(function(values(row)))))
    })
}

fn whole(call: Call, of_float: fn(f64) -> f64, rounding: Rounding) -> Typed {
    match call.arguments[0].ty {
        Type::Float | Type::Double => as_double(call, |call| unary(call, of_float)),
        Type::Decimal(precision, _) => on_decimal(call, (precision, 0), move |value| value.round(0, rounding)),
        _ => Ok(call.arguments[0].clone()),
    }
}

/// Rounds in decimal, so `ROUND(2.675e0, 2)` is 2.68.
fn round(call: Call, rounding: Rounding) -> Typed {
    let call = call.or_default(1, Expr::long(Type::BigInt, 0));
    let rounded = move |value: Exact, places: i64| value.round(places.clamp(-1_000, 1_000) as i32, rounding);
    let ty = match (call.arguments[0].ty.clone(), call.arguments[1].as_long()) {
        (Type::Decimal(precision, scale), Some(places)) if places < scale.into() => {
            let kept = places.max(0) as u8;
            Type::Decimal((1 + precision - scale + kept).min(MAX_DECIMAL_DIGITS), kept)
        }
        (ty, _) => ty,
    };
    if ty.is_float() {
        return as_double(call, |call| {
            call.kernel(Type::Double, move |arguments| {
                let (values, places) = (numbers::<Float64Type>(&arguments[0]), longs(&arguments[1]));
                let places = Values::new(&places);
                Ok(Arc::new(map::<Float64Type>(arguments, |row| {
                    let exact = Exact::from_double(values.at(row));
                    Ok(Some(exact.map_or(values.at(row), |exact| rounded(exact, places.at(row)).to_double())))
                })?))
            })
        });
    }
    call.kernel(ty.clone(), move |arguments| {
        let (values, places) = (exacts(&arguments[0]), longs(&arguments[1]));
        let places = Values::new(&places);
        let value = |row| rounded(values(row), places.at(row));
        match ty {
            Type::Decimal(precision, scale) => map_decimals(arguments, (precision, scale), |row| Ok(Some(value(row)))),
            _ => map_longs(arguments, &ty.to_arrow(), |row| Ok(Some(value(row).to_long()))),
        }
    })
}
