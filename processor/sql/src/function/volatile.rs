//! Functions of the wall clock, the watermark and chance. They give other values when a job replays rows after a failure.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::{Float64Type, Int32Type};
use jiff::Timestamp;

use super::Parameter::Integer;
use super::by_row::{Row, put, text};
use super::cast::convert;
use super::{Call, Function, Typed};
use crate::expression::arrays::{from_longs, longs, map};
use crate::expression::{Expr, fail};
use crate::types::Type;

const NOW: Type = Type::TimestampLtz(3);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("NOW", &[], |call| now(call, NOW)),
    Function::new("CURRENT_TIMESTAMP", &[], |call| now(call, NOW)),
    Function::new("CURRENT_ROW_TIMESTAMP", &[], |call| now(call, NOW)),
    Function::new("LOCALTIMESTAMP", &[], |call| now(call, Type::Timestamp(3))),
    Function::new("CURRENT_DATE", &[], |call| now(call, Type::Date)),
    Function::new("CURRENT_TIME", &[], |call| now(call, Type::Time)),
    Function::new("LOCALTIME", &[], |call| now(call, Type::Time)),
    Function::new("UUID", &[], |call| {
        text(for_each_row(call), |_, out| put(out, uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36])))
    }),
    Function::new("RAND", &[], |call| {
        for_each_row(call).kernel(Type::Double, |arguments| {
            Ok(Arc::new(map::<Float64Type>(arguments, |_| Ok(Some(fastrand::f64())))?))
        })
    }),
    Function::new("RAND_INTEGER", &[Integer], random_integer),
];

/// `CURRENT_WATERMARK(time)`. Reading `time` keeps it from being moved to where that column is not.
pub(crate) fn current_watermark(time: Expr) -> Expr {
    let ty = if matches!(time.ty, Type::Timestamp(_)) { Type::Timestamp(3) } else { NOW };
    let target = ty.to_arrow();
    Expr::call("CURRENT_WATERMARK", ty, vec![time, Expr::watermark()], move |arguments| {
        Ok(from_longs(&longs(&arguments[1]), &target))
    })
}

fn for_each_row(mut call: Call) -> Call {
    call.arguments.push(Expr::each_row());
    call
}

fn now(call: Call, ty: Type) -> Typed {
    convert(reading(NOW, Timestamp::as_millisecond), &ty, call.zone)
}

/// The clock, read once for a batch.
pub(super) fn reading(ty: Type, number: fn(Timestamp) -> i64) -> Expr {
    let target = ty.to_arrow();
    Expr::call("NOW", ty, vec![Expr::each_row()], move |_| {
        Ok(from_longs(&Int64Array::from(vec![number(Timestamp::now())]), &target))
    })
}

fn random_integer(call: Call) -> Typed {
    for_each_row(call).kernel(Type::Int, |arguments| {
        Ok(Arc::new(map::<Int32Type>(arguments, |index| match i32::try_from(Row { arguments, index }.integer(0)) {
            Ok(bound @ 1..) => Ok(Some(fastrand::i32(0..bound))),
            _ => fail("the bound of RAND_INTEGER must be a positive INT"),
        })?))
    })
}
