//! The aggregate functions, with Flink's types and NULL rules.

use std::cmp::Ordering;

use arrow::datatypes::i256;

use super::accumulator::Aggregate;
use crate::column::{Lane, Value};
use crate::key::{self, take};

pub(super) struct Count;

impl Aggregate for Count {
    type State = i64;

    fn add(&self, count: &mut i64, _: Value<'_>) {
        *count += 1;
    }

    fn retract(&self, count: &mut i64, _: Value<'_>) {
        *count -= 1;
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
pub(super) struct Total<T> {
    sum: T,
    count: i64,
}

/// Wraps at 64 bits, and the result column wraps that to its own width.
pub(super) struct IntegerSum {
    pub average: bool,
}

impl Aggregate for IntegerSum {
    type State = Total<i64>;

    fn add(&self, total: &mut Total<i64>, value: Value<'_>) {
        if let Value::Int(value) = value {
            *total = Total { sum: total.sum.wrapping_add(value), count: total.count + 1 };
        }
    }

    fn retract(&self, total: &mut Total<i64>, value: Value<'_>) {
        if let Value::Int(value) = value {
            *total = Total { sum: total.sum.wrapping_sub(value), count: total.count - 1 };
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
            ..=0 => Value::Null,
            count => Value::Int(if self.average { total.sum / count } else { total.sum }),
        }
    }
}

pub(super) struct FloatSum {
    pub average: bool,
    pub single_precision: bool,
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

    fn retract(&self, total: &mut Total<f64>, value: Value<'_>) {
        if let Value::Float(value) = value {
            // The last value takes the rounding errors with it.
            let sum = if total.count == 1 { 0.0 } else { self.plus(total.sum, -value) };
            *total = Total { sum, count: total.count - 1 };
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
            ..=0 => Value::Null,
            count => Value::Float(if self.average { total.sum / count as f64 } else { total.sum }),
        }
    }
}

/// Sums in 256 bits, so that only the result can overflow, to NULL, whatever the order of rows.
pub(super) struct DecimalSum {
    pub average: bool,
    pub scale: u8,
}

impl Aggregate for DecimalSum {
    type State = Total<i256>;

    fn add(&self, total: &mut Total<i256>, value: Value<'_>) {
        if let Value::Decimal(value) = value {
            *total = Total { sum: total.sum.wrapping_add(i256::from_i128(value)), count: total.count + 1 };
        }
    }

    fn retract(&self, total: &mut Total<i256>, value: Value<'_>) {
        if let Value::Decimal(value) = value {
            *total = Total { sum: total.sum.wrapping_sub(i256::from_i128(value)), count: total.count - 1 };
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

/// An aggregate whose result is one of its values.
pub(super) struct Pick {
    pub lane: Lane,
    pub rule: Rule,
}

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// NaN counts as the greatest number, and strings compare by their bytes.
    Extreme(Ordering),
    First,
    Last,
}

#[derive(Default)]
pub(super) enum Best {
    #[default]
    None,
    Int(i64),
    Float(f64),
    Decimal(i128),
    Bytes(Box<[u8]>),
}

impl Aggregate for Pick {
    type State = Best;

    #[inline(always)]
    fn add(&self, best: &mut Best, value: Value<'_>) {
        let wins = match (self.rule, value, &*best) {
            (_, _, Best::None) | (Rule::Last, ..) => true,
            (Rule::Extreme(wins), Value::Int(new), Best::Int(old)) => new.cmp(old) == wins,
            (Rule::Extreme(wins), Value::Float(new), Best::Float(old)) => {
                new.is_nan().cmp(&old.is_nan()).then(new.total_cmp(old)) == wins
            }
            (Rule::Extreme(wins), Value::Decimal(new), Best::Decimal(old)) => new.cmp(old) == wins,
            (Rule::Extreme(wins), Value::Bytes(new), Best::Bytes(old)) => new.cmp(old) == wins,
            _ => false,
        };
        if wins {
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
