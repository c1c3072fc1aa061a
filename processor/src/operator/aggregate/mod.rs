//! Aggregate functions, and the operators that use them without a window function.

mod accumulator;
mod closing;
mod collections;
mod functions;
mod group;
mod mergeable;
mod over;
mod running;

pub(super) use accumulator::{Accumulator, Slot, accumulator};
pub(super) use closing::ClosingAggregate;
pub(super) use group::GroupAggregate;
pub(super) use mergeable::Mergeable;
pub(super) use over::Over;
use skidway_plan::AggregateCall;

use crate::column::Value;

/// What a row gives a call, unless it is filtered out or NULL.
#[inline]
fn argument<'a>(call: &AggregateCall, row: impl Fn(usize) -> Value<'a>) -> Option<Value<'a>> {
    let passes = call.filter.is_none_or(|filter| row(filter) == Value::Int(1));
    Some(call.argument.map_or(Value::Int(1), row)).filter(|value| passes && !matches!(value, Value::Null))
}
