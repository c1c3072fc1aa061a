//! The running value of one aggregate call, for each of many groups.
//!
//! A saved value serves both as a partial result and as changelog state: restoring is merging into nothing.

use std::cmp::Ordering;

use foldhash::HashSet;
use skidway_plan::{AggregateCall, AggregateFunction, RowType, SqlType};

use super::collections::{Collect, Gather};
use super::functions::{Count, DecimalSum, FloatSum, IntegerSum, Pick, Rule};
use crate::column::{ColumnView, Lane, Value};
use crate::key::{self, take};

/// Where one group's state is in each accumulator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::operator) struct Slot(pub u32);

impl Slot {
    pub const FIRST: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(in crate::operator) trait Accumulator: Send {
    /// Empties a slot, or adds it if it is the next.
    fn reset(&mut self, slot: Slot);

    /// Adds each row to its slot, if it has one. `argument` is `None` for `COUNT(*)`.
    fn update(&mut self, slots: &[Option<Slot>], argument: Option<&ColumnView>);

    /// `value` is not NULL.
    fn add(&mut self, slot: Slot, value: Value<'_>);

    /// Undoes an [`Self::add`]. Those that are distinct, or that pick one of their values, cannot.
    fn retract(&mut self, slot: Slot, value: Value<'_>);

    fn save(&self, slot: Slot, out: &mut Vec<u8>);

    /// Takes a saved value off the front of `saved` and adds it. `None` if they do not hold one.
    fn merge(&mut self, slot: Slot, saved: &mut &[u8]) -> Option<()>;

    fn result(&self, slot: Slot) -> Value<'_>;
}

pub(in crate::operator) fn accumulator(call: &AggregateCall, input: &RowType) -> Box<dyn Accumulator> {
    fn boxed<A: Aggregate + 'static>(aggregate: A, distinct: Option<Lane>) -> Box<dyn Accumulator> {
        match distinct {
            Some(lane) => Box::new(PerSlot { aggregate: Distinct { aggregate, lane }, states: Vec::new() }),
            None => Box::new(PerSlot { aggregate, states: Vec::new() }),
        }
    }
    let argument = call.argument.map_or(&SqlType::BigInt, |column| &input.columns[column].sql_type);
    let (lane, average) = (Lane::of(argument), call.function == AggregateFunction::Avg);
    let distinct = call.distinct.then_some(lane);
    match (call.function, argument) {
        (AggregateFunction::Count, _) => boxed(Count, distinct),
        (AggregateFunction::Min, _) => boxed(Pick { lane, rule: Rule::Extreme(Ordering::Less) }, None),
        (AggregateFunction::Max, _) => boxed(Pick { lane, rule: Rule::Extreme(Ordering::Greater) }, None),
        (AggregateFunction::FirstValue, _) => boxed(Pick { lane, rule: Rule::First }, None),
        (AggregateFunction::LastValue, _) => boxed(Pick { lane, rule: Rule::Last }, distinct),
        (AggregateFunction::Gather, array) => {
            boxed(Gather { element: Lane::of(crate::nested::member_type(array, 0)), distinct: call.distinct }, None)
        }
        (AggregateFunction::Collect, _) => boxed(Collect { lane }, distinct),
        (_, &SqlType::Decimal { scale, .. }) => boxed(DecimalSum { average, scale }, distinct),
        (_, SqlType::Float) => boxed(FloatSum { average, single_precision: !average }, distinct),
        (_, SqlType::Double) => boxed(FloatSum { average, single_precision: false }, distinct),
        _ => boxed(IntegerSum { average }, distinct),
    }
}

/// An aggregate function for a single group. It never sees NULL.
pub(super) trait Aggregate: Send {
    type State: Default + Send;
    fn add(&self, state: &mut Self::State, value: Value<'_>);
    fn retract(&self, _state: &mut Self::State, _value: Value<'_>) {
        unreachable!("no row is taken back from this aggregate");
    }
    fn save(&self, state: &Self::State, out: &mut Vec<u8>);
    fn merge(&self, state: &mut Self::State, saved: &mut &[u8]) -> Option<()>;
    fn result<'a>(&self, state: &'a Self::State) -> Value<'a>;
}

struct PerSlot<A: Aggregate> {
    aggregate: A,
    states: Vec<A::State>,
}

impl<A: Aggregate> Accumulator for PerSlot<A> {
    fn reset(&mut self, slot: Slot) {
        match self.states.get_mut(slot.index()) {
            Some(state) => *state = A::State::default(),
            None => self.states.push(A::State::default()),
        }
    }

    fn update(&mut self, slots: &[Option<Slot>], argument: Option<&ColumnView>) {
        for (row, slot) in slots.iter().enumerate() {
            match (slot, argument.map_or(Value::Int(1), |column| column.get(row))) {
                (None, _) | (_, Value::Null) => {}
                (Some(slot), value) => self.aggregate.add(&mut self.states[slot.index()], value),
            }
        }
    }

    fn add(&mut self, slot: Slot, value: Value<'_>) {
        self.aggregate.add(&mut self.states[slot.index()], value);
    }

    fn retract(&mut self, slot: Slot, value: Value<'_>) {
        self.aggregate.retract(&mut self.states[slot.index()], value);
    }

    fn save(&self, slot: Slot, out: &mut Vec<u8>) {
        self.aggregate.save(&self.states[slot.index()], out);
    }

    fn merge(&mut self, slot: Slot, saved: &mut &[u8]) -> Option<()> {
        self.aggregate.merge(&mut self.states[slot.index()], saved)
    }

    fn result(&self, slot: Slot) -> Value<'_> {
        self.aggregate.result(&self.states[slot.index()])
    }
}

/// Passes each value on once. What it saves is the values.
struct Distinct<A> {
    aggregate: A,
    lane: Lane,
}

#[derive(Default)]
struct Seen<S> {
    /// Encoded.
    values: HashSet<Box<[u8]>>,
    state: S,
}

impl<A: Aggregate> Aggregate for Distinct<A> {
    type State = Seen<A::State>;

    fn add(&self, seen: &mut Self::State, value: Value<'_>) {
        let mut encoded = Vec::with_capacity(32);
        key::encode(value, &mut encoded);
        if !seen.values.contains(encoded.as_slice()) {
            seen.values.insert(encoded.into());
            self.aggregate.add(&mut seen.state, value);
        }
    }

    fn save(&self, seen: &Self::State, out: &mut Vec<u8>) {
        out.extend_from_slice(&(seen.values.len() as u64).to_le_bytes());
        seen.values.iter().for_each(|encoded| out.extend_from_slice(encoded));
    }

    fn merge(&self, seen: &mut Self::State, saved: &mut &[u8]) -> Option<()> {
        for _ in 0..u64::from_le_bytes(take(saved)?) {
            let (rest, value) = (*saved, key::decode(self.lane, saved)?);
            let encoded = &rest[..rest.len() - saved.len()];
            if !seen.values.contains(encoded) {
                seen.values.insert(encoded.into());
                self.aggregate.add(&mut seen.state, value);
            }
        }
        Some(())
    }

    fn result<'a>(&self, seen: &'a Self::State) -> Value<'a> {
        self.aggregate.result(&seen.state)
    }
}

#[cfg(test)]
mod tests {
    use AggregateFunction::{Avg, Count, Max, Min, Sum};
    use Value::{Bytes, Decimal, Float, Int, Null};

    use super::*;
    use crate::column::ColumnBuilder;

    /// Checks the result, with the values also split at every point into two partial results that are merged.
    fn check_call(
        function: AggregateFunction,
        distinct: bool,
        sql_type: SqlType,
        values: &[Value<'_>],
        expected: Value<'_>,
    ) {
        let (slot, call) = (Slot::FIRST, AggregateCall { function, argument: Some(0), distinct, filter: None });
        let input = RowType::from_iter([skidway_plan::Column::new("argument", sql_type.clone())]);
        let partial = |values: &[Value<'_>]| {
            let (mut accumulator, mut column) = (accumulator(&call, &input), ColumnBuilder::new(&sql_type));
            values.iter().for_each(|value| column.push(*value));
            accumulator.reset(slot);
            accumulator.update(&vec![Some(slot); values.len()], Some(&ColumnView::new(&column.finish().unwrap())));
            accumulator
        };
        for split in 0..=values.len() {
            let (mut merged, mut saved) = (partial(&values[..split]), Vec::new());
            partial(&values[split..]).save(slot, &mut saved);
            merged.merge(slot, &mut saved.as_slice()).unwrap();
            let mut result = ColumnBuilder::new(&function.result_type(Some(&sql_type)).unwrap());
            result.push(merged.result(slot));
            assert_eq!(ColumnView::new(&result.finish().unwrap()).get(0), expected, "{function:?} of {values:?}");
        }
    }

    fn check(function: AggregateFunction, sql_type: SqlType, values: &[Value<'_>], expected: Value<'_>) {
        check_call(function, false, sql_type, values, expected);
    }

    #[test]
    fn distinct_values_count_once_and_the_first_and_last_are_not_null() {
        let values = [Null, Int(2), Int(5), Int(2), Int(3), Null];
        check_call(Count, true, SqlType::Int, &values, Int(3));
        check_call(Sum, true, SqlType::Int, &values, Int(10));
        check(AggregateFunction::FirstValue, SqlType::Int, &values, Int(2));
        check(AggregateFunction::LastValue, SqlType::Int, &values, Int(3));
    }

    #[test]
    fn nulls_are_skipped_and_only_a_count_of_nothing_is_not_null() {
        check(Count, SqlType::String, &[Null, Bytes(b""), Null], Int(1));
        check(Count, SqlType::Int, &[Null], Int(0));
        for function in [Sum, Min, Max, Avg] {
            for sql_type in [SqlType::Int, SqlType::Double, SqlType::Decimal { precision: 5, scale: 2 }] {
                check(function, sql_type, &[Null, Null], Null);
            }
        }
    }

    #[test]
    fn integer_sums_wrap_and_averages_truncate() {
        let most = Int(i32::MAX.into());
        check(Sum, SqlType::Int, &[most, Int(1)], Int(i32::MIN.into()));
        check(Avg, SqlType::Int, &[most, most], most);
        check(Avg, SqlType::TinyInt, &[Int(-1), Null, Int(-2)], Int(-1));
        check(Avg, SqlType::Double, &[Float(1.0), Float(2.0)], Float(1.5));
    }

    #[test]
    fn decimal_averages_round_half_up_and_sums_overflow_to_null() {
        let decimal = |scale| SqlType::Decimal { precision: 38, scale };
        check(Avg, decimal(2), &[Decimal(100), Decimal(100), Decimal(0)], Decimal(666_667));
        check(Avg, decimal(6), &[Decimal(-1), Decimal(0)], Decimal(-1));
        let most = 10i128.pow(38) - 1;
        check(Sum, decimal(0), &[Decimal(most), Decimal(1)], Null);
        check(Sum, decimal(0), &[Decimal(most), Decimal(most), Decimal(-most)], Decimal(most));
    }

    #[test]
    fn extremes_order_text_by_bytes_and_put_nan_last() {
        check(Min, SqlType::String, &[Bytes(b"a"), Null, Bytes(b"Z"), Bytes(b"b")], Bytes(b"Z"));
        check(Min, SqlType::Double, &[Float(-f64::NAN), Float(2.0), Float(-1.0)], Float(-1.0));
        check(Max, SqlType::Timestamp(3), &[Int(-5), Int(-7)], Int(-5));
    }
}
