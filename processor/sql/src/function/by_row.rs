//! Kernels written one row at a time, for functions of strings and integers that are NULL if any argument is.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder};
use arrow::datatypes::{Int32Type, Int64Type};

use super::{Call, Typed};
use crate::expression::Outcome;
use crate::expression::arrays::{
    Values, check_text_bytes, map, map_booleans, map_strings, nulls, numbers, row_count, strings,
};
use crate::types::Type;

/// One row of a call's arguments, none of them NULL.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub arguments: &'a [ArrayRef],
    pub index: usize,
}

impl<'a> Row<'a> {
    pub(super) fn text(self, argument: usize) -> &'a str {
        strings(&self.arguments[argument]).at(self.index)
    }

    pub(super) fn bytes(self, argument: usize) -> &'a [u8] {
        Values::new(self.arguments[argument].as_binary::<i32>()).at(self.index)
    }

    pub(super) fn integer(self, argument: usize) -> i64 {
        numbers::<Int64Type>(&self.arguments[argument]).at(self.index)
    }

    pub(super) fn optional(self, argument: usize) -> Option<i64> {
        (argument < self.arguments.len()).then(|| self.integer(argument))
    }
}

/// `None` makes the row NULL.
pub(super) type Written = Outcome<Option<()>>;

pub(super) fn text(call: Call, write: impl Fn(Row, &mut String) -> Written + Send + Sync + 'static) -> Typed {
    call.kernel(Type::String, move |arguments| {
        map_strings(arguments, |index, out| write(Row { arguments, index }, out))
    })
}

pub(super) fn bytes(call: Call, value: impl Fn(Row) -> Option<Vec<u8>> + Send + Sync + 'static) -> Typed {
    call.kernel(Type::Bytes, move |arguments| {
        let (nulls, mut builder) = (nulls(arguments), BinaryBuilder::new());
        for index in 0..row_count(arguments) {
            let is_known = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index));
            builder.append_option(is_known.then(|| value(Row { arguments, index })).flatten());
            check_text_bytes(builder.values_slice().len())?;
        }
        Ok(Arc::new(builder.finish()))
    })
}

pub(super) fn integer(call: Call, value: fn(Row) -> i64) -> Typed {
    call.kernel(Type::Int, move |arguments| {
        Ok(Arc::new(map::<Int32Type>(arguments, |index| Ok(Some(value(Row { arguments, index }) as i32)))?))
    })
}

pub(super) fn test(call: Call, holds: fn(Row) -> bool) -> Typed {
    call.kernel(Type::Boolean, move |arguments| {
        map_booleans(arguments, |index| Ok(Some(holds(Row { arguments, index }))))
    })
}

pub(super) fn put(out: &mut String, text: &str) -> Written {
    out.push_str(text);
    Ok(Some(()))
}

/// NULL for `None`.
pub(super) fn put_some(out: &mut String, text: Option<&str>) -> Written {
    Ok(text.map(|text| out.push_str(text)))
}

pub(super) fn append(out: &mut String, text: &str, times: usize) -> Outcome<()> {
    check_text_bytes(text.len().saturating_mul(times).saturating_add(out.len()))?;
    out.extend(std::iter::repeat_n(text, if text.is_empty() { 0 } else { times }));
    Ok(())
}
