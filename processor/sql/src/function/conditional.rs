//! `CASE` and the functions that choose among their arguments.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator, new_null_array};
use arrow::compute::{SortOptions, interleave};
use arrow::datatypes::{Float32Type, Float64Type};
use jiff::tz::TimeZone;

use super::Parameter::{Any, Integer};
use super::cast::convert;
use super::comparison::{Comparison, condition};
use super::{Call, Function, Typed, type_list};
use crate::expression::arrays::{from_arrow, row_count};
use crate::expression::{Expr, Outcome};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("COALESCE", &[Any], coalesce).variadic(),
    Function::new("IFNULL", &[Any, Any], coalesce),
    Function::new("NULLIF", &[Any, Any], |Call { arguments, zone, .. }| {
        let equal = Comparison::Equal.apply(arguments[0].clone(), arguments[1].clone(), zone)?;
        case(vec![(equal, Expr::null(Type::Null))], arguments[0].clone(), zone)
    }),
    Function::new("IF", &[Any, Any, Any], |Call { arguments, zone, .. }| {
        case(vec![(condition(arguments[0].clone(), "IF")?, arguments[1].clone())], arguments[2].clone(), zone)
    }),
    Function::new("ELT", &[Integer, Any], nth).variadic(),
    Function::new("GREATEST", &[Any], |call| extreme(call, Ordering::Greater)).variadic(),
    Function::new("LEAST", &[Any], |call| extreme(call, Ordering::Less)).variadic(),
];

pub(crate) fn case(branches: Vec<(Expr, Expr)>, otherwise: Expr, zone: &TimeZone) -> Typed {
    let results: Vec<_> = branches.iter().map(|(_, result)| result).chain([&otherwise]).collect();
    let ty = common_type(&results, Type::least_restrictive, "the branches")?;
    let branches = branches.into_iter().map(|(condition, result)| Ok((condition, convert(result, &ty, zone)?)));
    Ok(Expr::case(branches.collect::<Typed<_>>()?, convert(otherwise, &ty, zone)?))
}

fn common_type(values: &[&Expr], combine: fn(&Type, &Type) -> Option<Type>, what: &str) -> Typed<Type> {
    values
        .iter()
        .try_fold(Type::Null, |common, value| combine(&common, &value.ty))
        .ok_or_else(|| format!("{what} have no common type: {}; convert with CAST", type_list(values.iter().copied())))
}

/// The type that `combine` makes of all the values' types, and the values as that type.
pub(super) fn unify(
    values: Vec<Expr>,
    combine: fn(&Type, &Type) -> Option<Type>,
    what: &str,
    zone: &TimeZone,
) -> Typed<(Type, Vec<Expr>)> {
    let ty = common_type(&values.iter().collect::<Vec<_>>(), combine, what)?;
    let values = values.into_iter().map(|value| convert(value, &ty, zone)).collect::<Typed<_>>()?;
    Ok((ty, values))
}

/// Gives all arguments the same type, and returns it.
pub(super) fn merge_arguments(call: &mut Call) -> Typed<Type> {
    let what = format!("the arguments of {}", call.name);
    let (ty, arguments) = unify(std::mem::take(&mut call.arguments), Type::merged, &what, call.zone)?;
    call.arguments = arguments;
    Ok(ty)
}

fn coalesce(mut call: Call) -> Typed {
    let ty = merge_arguments(&mut call)?;
    Ok(Expr::coalesce(ty, call.arguments))
}

/// `ELT(n, first, second, ...)`.
fn nth(Call { arguments, zone, .. }: Call) -> Typed {
    let branches = arguments[1..].iter().zip(1..).map(|(choice, place)| {
        Ok((Comparison::Equal.apply(arguments[0].clone(), Expr::int(place), zone)?, choice.clone()))
    });
    case(branches.collect::<Typed<_>>()?, Expr::null(Type::Null), zone)
}

fn extreme(mut call: Call, wanted: Ordering) -> Typed {
    let ty = merge_arguments(&mut call)?;
    if ty.is_nested() {
        return Err(format!("{} cannot order values of {ty}", call.name));
    }
    call.kernel(ty, move |arguments| {
        arguments[1..].iter().try_fold(arguments[0].clone(), |best, next| better(&[best, next.clone()], wanted))
    })
}

/// The more `wanted` of two values in each row, or NULL if either is. NaN is the greatest, as in Java.
fn better(pair: &[ArrayRef; 2], wanted: Ordering) -> Outcome {
    let is_nan = |array: &ArrayRef, row| {
        array.as_primitive_opt::<Float64Type>().is_some_and(|doubles| doubles.value(row).is_nan())
            || array.as_primitive_opt::<Float32Type>().is_some_and(|floats| floats.value(row).is_nan())
    };
    let [first, second] = pair;
    let compare = from_arrow(make_comparator(first, second, SortOptions::default()))?;
    let picks = (0..row_count(pair)).map(|row| {
        let (left, right) = (row.min(first.len() - 1), row.min(second.len() - 1));
        if first.is_null(left) || second.is_null(right) {
            return (2, 0);
        }
        let order = is_nan(first, left).cmp(&is_nan(second, right)).then_with(|| compare(left, right));
        if order == wanted { (0, left) } else { (1, right) }
    });
    from_arrow(interleave(&[first, second, &new_null_array(first.data_type(), 1)], &picks.collect::<Vec<_>>()))
}
