//! What makes the results of some aggregates out of those of simpler ones.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int32Type};
use jiff::tz::TimeZone;

use super::arithmetic::Arithmetic::{Divide, Multiply, Subtract};
use super::cast::convert;
use super::{Typed, built_in};
use crate::expression::Expr;
use crate::expression::arrays::{map, numbers};
use crate::expression::nested::Lists;
use crate::types::Type;

/// A variance, or with `root` a standard deviation, by Flink's formula and so with its rounding.
pub(crate) fn spread([squares, sum, count]: [Expr; 3], of_sample: bool, root: bool, ty: &Type) -> Typed {
    let correction = Divide.apply(Multiply.apply(sum.clone(), sum)?, count.clone())?;
    let divisor = match of_sample {
        true => built_in("NULLIF", &[Subtract.apply(count, Expr::int(1))?, Expr::int(0)])?,
        false => count,
    };
    let variance = Divide.apply(Subtract.apply(squares, correction)?, divisor)?;
    convert(if root { built_in("SQRT", &[variance])? } else { variance }, ty, &TimeZone::UTC)
}

/// The value at this share of the way through a multiset of doubles, between its neighbours if none is there.
pub(crate) fn percentile(multiset: Expr, share: Expr) -> Expr {
    Expr::call("PERCENTILE", Type::Double, vec![multiset, share], |arguments| {
        let (multisets, shares) = (Lists::new(&arguments[0]), numbers::<Float64Type>(&arguments[1]));
        let entries = multisets.elements().as_struct();
        let (values, counts) = (entries.column(0).as_primitive::<Float64Type>(), entries.column(1));
        let counts = counts.as_primitive::<Int32Type>();
        let at = |row| {
            let mut sorted: Vec<_> = multisets.get(row)?.map(|at| (values.value(at), counts.value(at))).collect();
            sorted.sort_by(|first, second| first.0.total_cmp(&second.0));
            let place = (sorted.iter().map(|(_, count)| f64::from(*count)).sum::<f64>() - 1.0) * shares.at(row) + 1.0;
            let nth = |wanted: f64| {
                let mut passed = 0.0;
                sorted.iter().find_map(|(value, count)| {
                    passed += f64::from(*count);
                    (passed >= wanted).then_some(*value)
                })
            };
            let (below, above) = (place.floor(), place.ceil());
            let (low, high) = (nth(below)?, nth(above)?);
            Some(if low == high { low } else { (above - place) * low + (place - below) * high })
        };
        Ok(Arc::new(map::<Float64Type>(arguments, |row| Ok(at(row)))?))
    })
}
