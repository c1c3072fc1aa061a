//! The running value of one aggregate call for every group, with Flink's types and NULL rules.
//!
//! A saved value serves both as a partial result and as changelog state: restoring is merging into nothing.

use std::cmp::Ordering;

use arrow::datatypes::i256;
use skidway_plan::{AggregateFunction, SqlType};

use super::groups::Slot;
use crate::column::{ColumnBuilder, ColumnView, Lane, Value};
use crate::key::{self, take};

pub(super) trait Accumulator: Send {
    /// Empties a slot, or adds it if it is the next.
    fn reset(&mut self, slot: Slot);

    /// Adds each row to its slot, if it has one. `argument` is `None` for `COUNT(*)`.
    fn update(&mut self, slots: &[Option<Slot>], argument: Option<&ColumnView>);

    fn save(&self, slot: Slot, out: &mut Vec<u8>);

    /// Takes a saved value off the front of `saved` and adds it. `None` if they do not hold one.
    fn merge(&mut self, slot: Slot, saved: &mut &[u8]) -> Option<()>;

    fn finish(&self, slot: Slot, column: &mut ColumnBuilder);
}

pub(super) fn accumulator(function: AggregateFunction, argument: Option<&SqlType>) -> Box<dyn Accumulator> {
    fn boxed<A: Aggregate + 'static>(aggregate: A) -> Box<dyn Accumulator> {
        Box::new(PerSlot { aggregate, states: Vec::new() })
    }
    let average = function == AggregateFunction::Avg;
    let (Some(argument), false) = (argument, function == AggregateFunction::Count) else { return boxed(Count) };
    match (function, argument) {
        (AggregateFunction::Min, _) => boxed(Extreme { lane: Lane::of(argument), wins: Ordering::Less }),
        (AggregateFunction::Max, _) => boxed(Extreme { lane: Lane::of(argument), wins: Ordering::Greater }),
        (_, &SqlType::Decimal { scale, .. }) => boxed(DecimalSum { average, scale }),
        (_, SqlType::Float) => boxed(FloatSum { average, single_precision: !average }),
        (_, SqlType::Double) => boxed(FloatSum { average, single_precision: false }),
        _ => boxed(IntegerSum { average }),
    }
}

/// An aggregate function for a single group. It never sees NULL.
trait Aggregate: Send {
    type State: Default + Send;
    fn add(&self, state: &mut Self::State, value: Value<'_>);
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

    fn save(&self, slot: Slot, out: &mut Vec<u8>) {
        self.aggregate.save(&self.states[slot.index()], out);
    }

    fn merge(&mut self, slot: Slot, saved: &mut &[u8]) -> Option<()> {
        self.aggregate.merge(&mut self.states[slot.index()], saved)
    }

    fn finish(&self, slot: Slot, column: &mut ColumnBuilder) {
        column.push(self.aggregate.result(&self.states[slot.index()]));
    }
}

struct Count;

impl Aggregate for Count {
    type State = i64;

    fn add(&self, count: &mut i64, _: Value<'_>) {
        *count += 1;
    }

    fn save(&self, count: &i64, out: &mut Vec<u8>) {
        out.extend_from_slice(&count.to_le_bytes());
    }

    fn merge(&self, count: &mut i64, saved: &mut &[u8]) -> Option<()> {
        *count = count.checked_add(i64::from_le_bytes(take(saved)?))?;
        Some(())
    }

    fn result(&self, count: &i64) -> Value<'static> {
        Value::Int(*count)
    }
}

#[derive(Default)]
struct Total<T> {
    sum: T,
    count: i64,
}

/// Wraps at 64 bits, and the result column wraps that to its own width.
struct IntegerSum {
    average: bool,
}

impl Aggregate for IntegerSum {
    type State = Total<i64>;

    fn add(&self, total: &mut Total<i64>, value: Value<'_>) {
        if let Value::Int(value) = value {
            *total = Total { sum: total.sum.wrapping_add(value), count: total.count + 1 };
        }
    }

    fn save(&self, total: &Total<i64>, out: &mut Vec<u8>) {
        out.extend_from_slice(&total.sum.to_le_bytes());
        Count.save(&total.count, out);
    }

    fn merge(&self, total: &mut Total<i64>, saved: &mut &[u8]) -> Option<()> {
        total.sum = total.sum.wrapping_add(i64::from_le_bytes(take(saved)?));
        Count.merge(&mut total.count, saved)
    }

    fn result(&self, total: &Total<i64>) -> Value<'static> {
        match total.count {
            0 => Value::Null,
            count => Value::Int(if self.average { total.sum / count } else { total.sum }),
        }
    }
}

struct FloatSum {
    average: bool,
    single_precision: bool,
}

impl FloatSum {
    fn plus(&self, sum: f64, value: f64) -> f64 {
        if self.single_precision { (sum as f32 + value as f32).into() } else { sum + value }
    }
}

impl Aggregate for FloatSum {
    type State = Total<f64>;

    fn add(&self, total: &mut Total<f64>, value: Value<'_>) {
        if let Value::Float(value) = value {
            *total = Total { sum: self.plus(total.sum, value), count: total.count + 1 };
        }
    }

    fn save(&self, total: &Total<f64>, out: &mut Vec<u8>) {
        out.extend_from_slice(&total.sum.to_le_bytes());
        Count.save(&total.count, out);
    }

    fn merge(&self, total: &mut Total<f64>, saved: &mut &[u8]) -> Option<()> {
        total.sum = self.plus(total.sum, f64::from_le_bytes(take(saved)?));
        Count.merge(&mut total.count, saved)
    }

    fn result(&self, total: &Total<f64>) -> Value<'static> {
        match total.count {
            0 => Value::Null,
            count => Value::Float(if self.average { total.sum / count as f64 } else { total.sum }),
        }
    }
}

/// Sums in 256 bits, so that only the result can overflow, to NULL, whatever the order of rows.
struct DecimalSum {
    average: bool,
    scale: u8,
}

impl Aggregate for DecimalSum {
    type State = Total<i256>;

    fn add(&self, total: &mut Total<i256>, value: Value<'_>) {
        if let Value::Decimal(value) = value {
            *total = Total { sum: total.sum.wrapping_add(i256::from_i128(value)), count: total.count + 1 };
        }
    }

    fn save(&self, total: &Total<i256>, out: &mut Vec<u8>) {
        out.extend_from_slice(&total.sum.to_le_bytes());
        Count.save(&total.count, out);
    }

    fn merge(&self, total: &mut Total<i256>, saved: &mut &[u8]) -> Option<()> {
        total.sum = total.sum.wrapping_add(i256::from_le_bytes(take(saved)?));
        Count.merge(&mut total.count, saved)
    }

    fn result(&self, total: &Total<i256>) -> Value<'static> {
        let fitting = |value: i256| value.to_i128().filter(|value| value.unsigned_abs() < 10u128.pow(38));
        let result = fitting(total.sum).filter(|_| total.count > 0).and_then(|sum| {
            if !self.average {
                return Some(sum);
            }
            let sum = i256::from_i128(sum) * i256::from(10i64.pow(6u32.saturating_sub(self.scale.into())));
            let count = i256::from(total.count);
            // Rounds half away from zero.
            fitting((sum + sum + count * sum.signum()) / (count + count))
        });
        result.map_or(Value::Null, Value::Decimal)
    }
}

/// `MIN` or `MAX`. NaN counts as the greatest number, and strings compare by their bytes.
struct Extreme {
    lane: Lane,
    wins: Ordering,
}

#[derive(Default)]
enum Best {
    #[default]
    None,
    Int(i64),
    Float(f64),
    Decimal(i128),
    Bytes(Box<[u8]>),
}

impl Aggregate for Extreme {
    type State = Best;

    #[inline]
    fn add(&self, best: &mut Best, value: Value<'_>) {
        let order = match (value, &*best) {
            (Value::Int(new), Best::Int(old)) => new.cmp(old),
            (Value::Float(new), Best::Float(old)) => new.is_nan().cmp(&old.is_nan()).then(new.total_cmp(old)),
            (Value::Decimal(new), Best::Decimal(old)) => new.cmp(old),
            (Value::Bytes(new), Best::Bytes(old)) => new.cmp(old),
            _ => self.wins,
        };
        if order == self.wins {
            *best = match value {
                Value::Null => return,
                Value::Int(value) => Best::Int(value),
                Value::Float(value) => Best::Float(value),
                Value::Decimal(value) => Best::Decimal(value),
                Value::Bytes(value) => Best::Bytes(value.into()),
            };
        }
    }

    fn save(&self, best: &Best, out: &mut Vec<u8>) {
        key::encode(self.result(best), out);
    }

    fn merge(&self, best: &mut Best, saved: &mut &[u8]) -> Option<()> {
        self.add(best, key::decode(self.lane, saved)?);
        Some(())
    }

    fn result<'a>(&self, best: &'a Best) -> Value<'a> {
        match best {
            Best::None => Value::Null,
            Best::Int(value) => Value::Int(*value),
            Best::Float(value) => Value::Float(*value),
            Best::Decimal(value) => Value::Decimal(*value),
            Best::Bytes(value) => Value::Bytes(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use AggregateFunction::{Avg, Count, Max, Min, Sum};
    use Value::{Bytes, Decimal, Float, Int, Null};

    use super::*;

    /// Checks the result, with the values also split at every point into two partial results that are merged.
    fn check(function: AggregateFunction, sql_type: SqlType, values: &[Value<'_>], expected: Value<'_>) {
        let slot = Slot::FIRST;
        let partial = |values: &[Value<'_>]| {
            let (mut accumulator, mut column) = (accumulator(function, Some(&sql_type)), ColumnBuilder::new(&sql_type));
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
            merged.finish(slot, &mut result);
            assert_eq!(ColumnView::new(&result.finish().unwrap()).get(0), expected, "{function:?} of {values:?}");
        }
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
