//! Literals, in Flink's types: `1` is an `INT`, `0.5` a `DECIMAL(2, 1)` and `5e-1` a `DOUBLE`.

use std::sync::Arc;

use arrow::array::{BinaryArray, Decimal128Array, Float64Array, Int64Array};
use jiff::tz::TimeZone;
use sqlparser::ast::{self, DataType, Interval, TimezoneInfo, TypedString, UnaryOperator, Value};

use crate::expression::Expr;
use crate::expression::arrays::from_longs;
use crate::function::clock::{Clock, DAY, HOUR, MILLISECOND, MINUTE, SECOND};
use crate::function::temporal::Unit;
use crate::function::{Typed, spelling};
use crate::types::{MAX_DECIMAL_DIGITS, Type};

pub(super) fn value(value: &Value) -> Typed {
    match value {
        Value::Null => Ok(Expr::null(Type::Null)),
        Value::Boolean(truth) => Ok(Expr::boolean(*truth)),
        Value::Number(digits, false) => number(digits),
        Value::SingleQuotedString(text) | Value::UnicodeStringLiteral(text) => Ok(Expr::string(text)),
        Value::HexStringLiteral(hex) => {
            let byte = |pair: &[u8]| match *pair {
                [high, low] => Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8),
                _ => None,
            };
            let bytes: Vec<u8> =
                hex.as_bytes().chunks(2).map(byte).collect::<Option<_>>().ok_or("X'...' takes pairs of hex digits")?;
            Ok(Expr::constant(Type::Bytes, Arc::new(BinaryArray::from_vec(vec![&bytes]))))
        }
        other => Err(format!("{other} is not a Flink SQL value")),
    }
}

/// A sign belongs to the number, so `-2147483648` is an `INT`.
pub(super) fn number(text: &str) -> Typed {
    let too_large = || format!("the number {text} is out of range; write it with an exponent to make it a DOUBLE");
    if text.contains(['e', 'E']) {
        let double = text.parse::<f64>().ok().filter(|double| double.is_finite());
        let double = double.ok_or_else(|| format!("the number {text} is out of range"))?;
        return Ok(Expr::constant(Type::Double, Arc::new(Float64Array::from(vec![double]))));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if fraction.is_empty() {
        let long: i64 = whole.parse().map_err(|_| too_large())?;
        return Ok(i32::try_from(long).map_or_else(|_| Expr::long(Type::BigInt, long), Expr::int));
    }
    let precision = u8::try_from(whole.trim_start_matches('-').len() + fraction.len()).ok();
    let precision = precision.filter(|&precision| precision <= MAX_DECIMAL_DIGITS).ok_or_else(too_large)?;
    let unscaled: i128 = format!("{whole}{fraction}").parse().map_err(|_| too_large())?;
    let ty = Type::Decimal(precision, fraction.len() as u8);
    let array = Decimal128Array::from(vec![unscaled]).with_data_type(ty.to_arrow());
    Ok(Expr::constant(ty, Arc::new(array)))
}

/// `DATE '...'`, `TIME '...'` and `TIMESTAMP '...'`.
pub(super) fn typed(TypedString { data_type, value, uses_odbc_syntax: _ }: &TypedString) -> Typed {
    let Value::SingleQuotedString(text) = &value.value else {
        return Err(format!("expected a quoted value after {data_type}"));
    };
    let is_whole_date = |date: &str| date.matches('-').count() == 2 && spelling::parse_date(date).is_some();
    let (ty, wall, example) = match data_type {
        DataType::Date => (
            Type::Date,
            spelling::parse_date(text).filter(|_| is_whole_date(text) && !text.contains(' ')),
            "2024-01-31",
        ),
        DataType::Time(None, TimezoneInfo::None) => (Type::Time, spelling::parse_time(text), "23:59:00"),
        DataType::Timestamp(None, TimezoneInfo::None) => {
            let precision = text.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(9) as u8);
            (
                Type::Timestamp(precision),
                spelling::parse_timestamp(text).filter(|_| is_whole_date(text)),
                "2024-01-31 23:59:00",
            )
        }
        _ => return Err(format!("{data_type} has no quoted form; write CAST('...' AS {data_type})")),
    };
    let wall = wall.ok_or_else(|| format!("'{text}' is not a valid {data_type}; write it like '{example}'"))?;
    let value = Clock::new(&ty, &TimeZone::UTC).value(wall).map_err(|error| error.0)?;
    let array = from_longs(&Int64Array::from(vec![value]), &ty.to_arrow());
    Ok(Expr::constant(ty, array))
}

/// The leading field may have any number of digits; Flink wants `DAY(3)` for more than two.
pub(super) fn interval(interval: &Interval) -> Typed {
    let Interval { value, leading_field, leading_precision: _, last_field, fractional_seconds_precision: _ } = interval;
    let (negated, value) = match &**value {
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => (true, &**expr),
        value => (false, value),
    };
    let (ast::Expr::Value(value), Some(first)) = (value, leading_field) else {
        return Err(
            "write an interval as in INTERVAL '5' SECOND; for a column, write column * INTERVAL '1' SECOND".into()
        );
    };
    let (Value::SingleQuotedString(text) | Value::Number(text, false)) = &value.value else {
        return Err("write an interval as in INTERVAL '5' SECOND".into());
    };
    let first = Unit::named(&first.to_string())?;
    let last = last_field.as_ref().map_or(Ok(first), |last| Unit::named(&last.to_string()))?;
    if matches!(first, Unit::Months(3)) || first == Unit::Nanoseconds(7 * DAY) {
        return Err(
            "Flink misreads intervals of WEEK and QUARTER; write 7 DAY for a week and 3 MONTH for a quarter".into()
        );
    }
    let unsigned = text.trim().strip_prefix(['-', '+']).unwrap_or(text.trim());
    let length = interval_length(unsigned, first, last).ok_or_else(|| format!("{interval} is not a valid interval"))?;
    Ok(Expr::long(first.interval().0, if negated != text.trim().starts_with('-') { -length } else { length }))
}

/// In months or milliseconds.
fn interval_length(text: &str, first: Unit, last: Unit) -> Option<i64> {
    use Unit::{Months, Nanoseconds};
    // Each unit, the character before it, and its limit where it does not lead.
    let units: &[(Unit, char, i64)] = match first {
        Months(_) => &[(Months(12), ' ', 0), (Months(1), '-', 12)],
        Nanoseconds(_) => &[
            (Nanoseconds(DAY), ' ', 0),
            (Nanoseconds(HOUR), ' ', 24),
            (Nanoseconds(MINUTE), ':', 60),
            (Nanoseconds(SECOND), ':', 60),
        ],
    };
    let place = |unit| units.iter().position(|(known, ..)| *known == unit);
    let units = units.get(place(first)?..=place(last)?).filter(|units| !units.is_empty())?;
    let (mut rest, fraction) = text.split_once('.').filter(|_| last == Nanoseconds(SECOND)).unwrap_or((text, ""));
    let mut length = (spelling::parse_fraction(fraction)? / MILLISECOND) as i64;
    for (position, &(unit, separator, limit)) in units.iter().enumerate().rev() {
        let (before, digits) = if position == 0 { ("", rest) } else { rest.rsplit_once(separator)? };
        let count = i64::from(digits.parse::<u32>().ok()?);
        if position > 0 && count >= limit {
            return None;
        }
        (rest, length) = (before, length + count * unit.interval().1);
    }
    Some(length)
}
