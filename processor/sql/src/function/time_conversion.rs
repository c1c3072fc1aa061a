//! Timestamps to and from text and epoch numbers. Text that does not parse gives NULL, not an error.

use arrow::datatypes::Float64Type;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::Parameter::{Any, Integer, Number, Text};
use super::cast::convert;
use super::clock::{self, Clock, DAY, HOUR, MINUTE, SECOND};
use super::date_pattern::DatePattern;
use super::decimal::exacts;
use super::{Call, Function, Typed, spelling};
use crate::expression::Expr;
use crate::expression::arrays::{longs, map_longs, map_strings, numbers, strings};
use crate::types::Type;

const SQL_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

/// Years 0 to 9999.
const EPOCH_MILLISECONDS: std::ops::RangeInclusive<i64> = -62_167_219_200_000..=253_402_300_799_999;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("TO_TIMESTAMP_LTZ", &[Number, Integer], from_epoch).requiring(1),
    Function::new("TO_TIMESTAMP", &[Text, Text], |call| {
        let pattern = call.arguments.get(1).map(|pattern| date_pattern(pattern)?.for_reading()).transpose()?;
        // Flink falls back on the SQL spelling when the pattern does not match.
        let read = move |text: &str| {
            pattern.as_ref().and_then(|pattern| pattern.read(text)).or_else(|| spelling::parse_timestamp(text))
        };
        from_text(call, Type::Timestamp(3), read)
    })
    .requiring(1),
    Function::new("TO_DATE", &[Text], |call| from_text(call, Type::Date, spelling::parse_date)),
    Function::new("UNIX_TIMESTAMP", &[Text], unix_timestamp),
    Function::new("DATE_FORMAT", &[Any, Text], date_format),
    Function::new("FROM_UNIXTIME", &[Integer, Text], from_unix_time).requiring(1),
    Function::new("CONVERT_TZ", &[Text, Text, Text], convert_zone),
];

fn date_pattern(pattern: &Expr) -> Typed<DatePattern> {
    DatePattern::new(pattern.as_str().ok_or("a date pattern must be a quoted string")?)
}

/// Reads `yyyy-MM-dd HH:mm:ss` as `SimpleDateFormat` does: a field that is too large carries over,
/// and what follows the seconds is ignored.
fn leading_seconds(mut text: &str) -> Option<i128> {
    let mut field = |separator: &str| {
        let rest = text.strip_prefix(separator)?.trim_start_matches([' ', '\t']);
        let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        text = rest;
        digits.parse::<i16>().ok()
    };
    let new_year = spelling::midnight(Date::new(field("")?, 1, 1).ok()?);
    let month = clock::add_months(new_year, i64::from(field("-")?) - 1).ok()?;
    let fields = [("-", DAY), (" ", HOUR), (":", MINUTE), (":", SECOND)];
    fields
        .into_iter()
        .try_fold(month - DAY, |wall, (separator, unit)| Some(wall + i128::from(field(separator)?) * unit))
}

fn from_epoch(call: Call) -> Typed {
    let mut call = call.or_default(1, Expr::long(Type::BigInt, 3));
    let factor: i64 = match call.arguments[1].as_long() {
        Some(0) => 1_000,
        Some(3) => 1,
        _ => return Err("the precision of TO_TIMESTAMP_LTZ must be 0, for seconds, or 3, for milliseconds".into()),
    };
    let from = call.arguments[0].ty.clone();
    if from.is_float() {
        call.arguments[0] = convert(call.arguments[0].clone(), &Type::Double, call.zone)?;
    }
    let target = Type::TimestampLtz(3).to_arrow();
    call.kernel(Type::TimestampLtz(3), move |arguments| {
        let each =
            |milliseconds: &dyn Fn(usize) -> i64| {
                map_longs(arguments, &target, |row| {
                    Ok(Some(milliseconds(row)).filter(|at| EPOCH_MILLISECONDS.contains(at)))
                })
            };
        if from.is_float() {
            each(&|row| (numbers::<Float64Type>(&arguments[0]).at(row) * factor as f64) as i64)
        } else if from.is_integer() {
            let values = longs(&arguments[0]);
            each(&|row| values.value(row).saturating_mul(factor))
        } else {
            let values = exacts(&arguments[0]);
            each(&|row| values(row).to_long().saturating_mul(factor))
        }
    })
}

fn from_text(call: Call, ty: Type, read: impl Fn(&str) -> Option<i128> + Send + Sync + 'static) -> Typed {
    let (clock, target) = (Clock::new(&ty, call.zone), ty.to_arrow());
    call.kernel(ty, move |arguments| {
        let texts = strings(&arguments[0]);
        map_longs(arguments, &target, |row| read(texts.at(row)).map(|wall| clock.truncated(wall)).transpose())
    })
}

/// Unreadable text gives the least `BIGINT`, as in Flink.
fn unix_timestamp(call: Call) -> Typed {
    let clock = Clock::new(&Type::TimestampLtz(3), call.zone);
    call.kernel(Type::BigInt, move |arguments| {
        let texts = strings(&arguments[0]);
        map_longs(arguments, &Type::BigInt.to_arrow(), |row| match leading_seconds(texts.at(row)) {
            Some(wall) => Ok(Some(clock.value(wall)? / 1_000)),
            None => Ok(Some(i64::MIN)),
        })
    })
}

fn date_format(call: Call) -> Typed {
    let (ty, pattern) = (call.arguments[0].ty.clone(), date_pattern(&call.arguments[1])?);
    if ty == Type::String {
        return call.kernel(Type::String, move |arguments| {
            let texts = strings(&arguments[0]);
            map_strings(arguments, |row, text| {
                leading_seconds(texts.at(row))
                    .map(|wall| clock::civil(wall).map(|moment| pattern.write(moment, text)))
                    .transpose()
            })
        });
    }
    if !ty.is_timestamp() {
        return Err(format!("DATE_FORMAT takes a timestamp or a string, not {ty}; convert with CAST"));
    }
    let clock = Clock::new(&ty, call.zone);
    to_text(call, pattern, move |value| clock.wall(value))
}

fn from_unix_time(call: Call) -> Typed {
    let call = call.or_default(1, Expr::string(SQL_PATTERN));
    let (clock, pattern) = (Clock::new(&Type::TimestampLtz(3), call.zone), date_pattern(&call.arguments[1])?);
    to_text(call, pattern, move |seconds| clock.wall(seconds.saturating_mul(1_000)))
}

fn to_text(call: Call, pattern: DatePattern, wall: impl Fn(i64) -> i128 + Send + Sync + 'static) -> Typed {
    call.kernel(Type::String, move |arguments| {
        let values = longs(&arguments[0]);
        map_strings(arguments, |row, text| {
            pattern.write(clock::civil(wall(values.value(row)))?, text);
            Ok(Some(()))
        })
    })
}

fn convert_zone(call: Call) -> Typed {
    let clock = |name: &Expr| {
        let zone: Option<TimeZone> = name.as_str().and_then(clock::time_zone);
        let zone = zone.ok_or("CONVERT_TZ takes two quoted zones, such as 'UTC', 'Asia/Tokyo' or 'GMT+08:00'")?;
        Typed::Ok(Clock::new(&Type::TimestampLtz(3), &zone))
    };
    let (from, to) = (clock(&call.arguments[1])?, clock(&call.arguments[2])?);
    let pattern = DatePattern::new(SQL_PATTERN)?;
    call.kernel(Type::String, move |arguments| {
        let texts = strings(&arguments[0]);
        map_strings(arguments, |row, text| {
            let Some(wall) = leading_seconds(texts.at(row)) else { return Ok(None) };
            pattern.write(clock::civil(to.wall(from.value(wall)?))?, text);
            Ok(Some(()))
        })
    })
}
