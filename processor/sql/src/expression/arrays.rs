//! Reading a kernel's arguments and building its result.
//!
//! An array of one value stands for that value in every row. The `map` functions call their closure
//! only for rows in which no argument is NULL, and give NULL for the others.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayAccessor, ArrayRef, ArrowPrimitiveType, AsArray, BinaryBuilder, BooleanArray, Datum, Int64Array,
    PrimitiveArray, Scalar, StringArray, StringBuilder, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{self as types, DataType, TimeUnit};
use arrow::error::ArrowError;
use skidway_plan::ExpressionError;

use super::{Outcome, fail};
use crate::limits::MAX_TEXT_BYTES;

pub(crate) fn from_arrow<T>(result: Result<T, ArrowError>) -> Outcome<T> {
    result.map_err(|error| ExpressionError(error.to_string()))
}

pub(crate) fn broadcast(array: &ArrayRef, rows: usize) -> Outcome {
    if array.len() == rows {
        return Ok(array.clone());
    }
    check_repeated(array, rows)?;
    from_arrow(take(array, &UInt32Array::from_value(0, rows), None))
}

/// Checks that an array which stands for every row can be written out for so many.
pub(crate) fn check_repeated(array: &ArrayRef, rows: usize) -> Outcome<()> {
    let bytes = match array.data_type() {
        DataType::Utf8 if array.len() == 1 => array.as_string::<i32>().value(0).len(),
        DataType::Binary if array.len() == 1 => array.as_binary::<i32>().value(0).len(),
        DataType::List(_) | DataType::Struct(_) if array.len() == 1 && rows > 1 => {
            from_arrow(array.to_data().get_slice_memory_size())?
        }
        _ => 0,
    };
    check_text_bytes(bytes.saturating_mul(rows))
}

/// An argument as Arrow's binary kernels take it.
pub(crate) fn datum(array: &ArrayRef) -> Box<dyn Datum> {
    if array.len() == 1 { Box::new(Scalar::new(array.clone())) } else { Box::new(array.clone()) }
}

/// An argument's values by row.
pub(crate) struct Values<A> {
    array: A,
    stride: usize,
}

impl<A: ArrayAccessor> Values<A> {
    pub(crate) fn new(array: A) -> Self {
        Self { stride: usize::from(array.len() > 1), array }
    }

    pub(crate) fn at(&self, row: usize) -> A::Item {
        self.array.value(row * self.stride)
    }

    pub(crate) fn get(&self, row: usize) -> Option<A::Item> {
        self.array.is_valid(row * self.stride).then(|| self.at(row))
    }
}

pub(crate) fn strings(array: &ArrayRef) -> Values<&StringArray> {
    Values::new(array.as_string())
}

pub(crate) fn numbers<T: ArrowPrimitiveType>(array: &ArrayRef) -> Values<&PrimitiveArray<T>> {
    Values::new(array.as_primitive())
}

/// The numbers that an array of integers, intervals, dates, times or timestamps holds.
pub(crate) fn longs(array: &ArrayRef) -> Int64Array {
    match array.data_type() {
        DataType::Int8 => array.as_primitive::<types::Int8Type>().unary(i64::from),
        DataType::Int16 => array.as_primitive::<types::Int16Type>().unary(i64::from),
        DataType::Int32 => array.as_primitive::<types::Int32Type>().unary(i64::from),
        DataType::Date32 => array.as_primitive::<types::Date32Type>().unary(i64::from),
        DataType::Time32(_) => array.as_primitive::<types::Time32MillisecondType>().unary(i64::from),
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            array.as_primitive::<types::TimestampMillisecondType>().reinterpret_cast()
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            array.as_primitive::<types::TimestampMicrosecondType>().reinterpret_cast()
        }
        DataType::Timestamp(..) => array.as_primitive::<types::TimestampNanosecondType>().reinterpret_cast(),
        _ => array.as_primitive().clone(),
    }
}

/// The inverse of [`longs`]. A narrower type keeps the low bits, as in Java.
pub(crate) fn from_longs(values: &Int64Array, to: &DataType) -> ArrayRef {
    fn stamped<T: types::ArrowTimestampType>(values: &Int64Array, zone: &Option<Arc<str>>) -> ArrayRef {
        Arc::new(values.reinterpret_cast::<T>().with_timezone_opt(zone.clone()))
    }
    match to {
        DataType::Int8 => Arc::new(values.unary::<_, types::Int8Type>(|value| value as i8)),
        DataType::Int16 => Arc::new(values.unary::<_, types::Int16Type>(|value| value as i16)),
        DataType::Int32 => Arc::new(values.unary::<_, types::Int32Type>(|value| value as i32)),
        DataType::Date32 => Arc::new(values.unary::<_, types::Date32Type>(|value| value as i32)),
        DataType::Time32(_) => Arc::new(values.unary::<_, types::Time32MillisecondType>(|value| value as i32)),
        DataType::Timestamp(TimeUnit::Millisecond, zone) => stamped::<types::TimestampMillisecondType>(values, zone),
        DataType::Timestamp(TimeUnit::Microsecond, zone) => stamped::<types::TimestampMicrosecondType>(values, zone),
        DataType::Timestamp(_, zone) => stamped::<types::TimestampNanosecondType>(values, zone),
        _ => Arc::new(values.clone()),
    }
}

pub(crate) fn row_count(arguments: &[ArrayRef]) -> usize {
    arguments.iter().map(|argument| argument.len()).max().unwrap_or(1)
}

/// The rows in which some argument is NULL.
pub(crate) fn nulls(arguments: &[ArrayRef]) -> Option<NullBuffer> {
    let rows = row_count(arguments);
    let mut nulls = None;
    for argument in arguments.iter().filter(|argument| argument.null_count() > 0) {
        if argument.len() < rows {
            return Some(NullBuffer::new_null(rows));
        }
        nulls = NullBuffer::union(nulls.as_ref(), argument.nulls());
    }
    nulls
}

pub(crate) fn map<T: ArrowPrimitiveType>(
    arguments: &[ArrayRef],
    mut value: impl FnMut(usize) -> Outcome<Option<T::Native>>,
) -> Outcome<PrimitiveArray<T>> {
    let mut nulls = nulls(arguments);
    let mut values = vec![T::Native::default(); row_count(arguments)];
    let mut absent = Vec::new();
    for (row, slot) in values.iter_mut().enumerate() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            match value(row)? {
                Some(value) => *slot = value,
                None => absent.push(row),
            }
        }
    }
    if !absent.is_empty() {
        let mut absent = absent.into_iter().peekable();
        let present = BooleanBuffer::collect_bool(values.len(), |row| absent.next_if_eq(&row).is_none());
        nulls = NullBuffer::union(nulls.as_ref(), Some(&NullBuffer::new(present)));
    }
    Ok(PrimitiveArray::new(values.into(), nulls))
}

/// For results of any type that [`from_longs`] makes.
pub(crate) fn map_longs(
    arguments: &[ArrayRef],
    to: &DataType,
    value: impl FnMut(usize) -> Outcome<Option<i64>>,
) -> Outcome {
    Ok(from_longs(&map(arguments, value)?, to))
}

pub(crate) fn map_booleans(arguments: &[ArrayRef], mut value: impl FnMut(usize) -> Outcome<Option<bool>>) -> Outcome {
    let nulls = nulls(arguments);
    let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    let values = (0..row_count(arguments)).map(|row| if is_null(row) { Ok(None) } else { value(row) });
    Ok(Arc::new(values.collect::<Outcome<BooleanArray>>()?))
}

/// `write` appends a row's text to an empty buffer, and gives `None` to make the row NULL.
pub(crate) fn map_strings(
    arguments: &[ArrayRef],
    mut write: impl FnMut(usize, &mut String) -> Outcome<Option<()>>,
) -> Outcome {
    let (nulls, rows) = (nulls(arguments), row_count(arguments));
    let mut builder = StringBuilder::with_capacity(rows, rows * 8);
    let mut text = String::new();
    for row in 0..rows {
        text.clear();
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) && write(row, &mut text)?.is_some() {
            check_text_bytes(builder.values_slice().len() + text.len())?;
            builder.append_value(&text);
        } else {
            builder.append_null();
        }
    }
    Ok(Arc::new(builder.finish()))
}

/// Cuts each value to `length` bytes and, if `padded`, fills it up with zeros.
pub(crate) fn resize_bytes(array: &ArrayRef, length: usize, padded: bool) -> Outcome {
    let mut builder = BinaryBuilder::new();
    for value in array.as_binary::<i32>() {
        let Some(value) = value else {
            builder.append_null();
            continue;
        };
        let kept = if padded { length } else { length.min(value.len()) };
        check_text_bytes(builder.values_slice().len() + kept)?;
        let mut value = value.to_vec();
        value.resize(kept, 0);
        builder.append_value(value);
    }
    Ok(Arc::new(builder.finish()))
}

pub(crate) fn check_text_bytes(bytes: usize) -> Outcome<()> {
    if bytes > MAX_TEXT_BYTES {
        return fail(format!("a function's results for one batch exceed {MAX_TEXT_BYTES} bytes"));
    }
    Ok(())
}
