//! Timestamps to and from text and epoch numbers. Text that does not parse gives NULL, not an error.

use arrow::datatypes::Float64Type;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::Parameter::{Any, Integer, Text};
use super::by_row::{Row, text};
use super::cast::convert;
use super::clock::{self, Clock, MILLISECOND};
use super::date_pattern::DatePattern;
use super::date_pattern::Formatter::{self, Legacy, Modern};
use super::decimal::exacts;
use super::prepared::Prepared;
use super::{Call, Function, Typed, spelling, type_list, volatile};
use crate::expression::arrays::{Values, longs, map_longs, map_strings, numbers};
use crate::expression::{Expr, Outcome, fail};
use crate::types::Type;

const SQL_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";
const INSTANT: Type = Type::TimestampLtz(3);

/// Years 0 to 9999.
const EPOCH_MILLISECONDS: std::ops::RangeInclusive<i64> = -62_167_219_200_000..=253_402_300_799_999;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("TO_TIMESTAMP_LTZ", &[Any, Any, Text], |call| match &call.arguments[..] {
        [number, precision @ ..] if number.ty.is_numeric() && precision.len() < 2 => from_epoch(call),
        texts if texts.iter().all(|text| text.ty == Type::String) => to_instant(call),
        other => Err(format!(
            "TO_TIMESTAMP_LTZ takes (a number, optionally a precision) or (a string, optionally a pattern and a zone), \
             not ({})",
            type_list(other)
        )),
    })
    .requiring(1),
    Function::new("TO_TIMESTAMP", &[Text, Text], |call| {
        let (read, clock) = (timestamp_reader(&call)?, Clock::new(&Type::Timestamp(3), call.zone));
        from_text(call, Type::Timestamp(3), move |row| read(row)?.map(|wall| clock.truncated(wall)).transpose())
    })
    .requiring(1),
    Function::new("TO_DATE", &[Text, Text], to_date).requiring(1),
    Function::new("UNIX_TIMESTAMP", &[Text, Text], unix_timestamp).requiring(0),
    Function::new("DATE_FORMAT", &[Any, Text], date_format),
    Function::new("FROM_UNIXTIME", &[Integer, Text], from_unix_time).requiring(1),
    Function::new("CONVERT_TZ", &[Text, Text, Text], convert_zone),
];

fn for_reading(pattern: &Expr, formatter: Formatter) -> Typed<Prepared<DatePattern>> {
    Prepared::new(pattern, move |pattern| DatePattern::for_reading(pattern, formatter))
}

fn for_writing(pattern: &Expr, formatter: Formatter) -> Typed<Prepared<DatePattern>> {
    Prepared::new(pattern, move |pattern| DatePattern::for_writing(pattern, formatter))
}

fn zone_clock(name: &Expr) -> Typed<Prepared<Clock>> {
    Prepared::new(name, |name| match java_zone(name) {
        Some(zone) => Ok(Clock::new(&INSTANT, &zone)),
        None => Err(format!("{name:?} is not a time zone; write one like 'UTC', 'Asia/Tokyo' or 'GMT+08:00'")),
    })
}

/// Beyond the names of `table.local-time-zone`, Java knows `GMT+8`, `+08:00` and some abbreviations.
fn java_zone(name: &str) -> Option<TimeZone> {
    const ABBREVIATIONS: [(&str, &str); 5] = [
        ("PST", "America/Los_Angeles"),
        ("CST", "America/Chicago"),
        ("CTT", "Asia/Shanghai"),
        ("IST", "Asia/Kolkata"),
        ("JST", "Asia/Tokyo"),
    ];
    let hours =
        name.strip_prefix("GMT").filter(|hours| hours.starts_with(['+', '-'])).and_then(|hours| hours.parse().ok());
    match hours {
        Some(hours) => Offset::from_hours(hours).ok().map(TimeZone::fixed),
        None if name.starts_with(['+', '-']) => clock::time_zone(&format!("GMT{name}")),
        None => clock::time_zone(ABBREVIATIONS.iter().find(|(short, _)| *short == name).map_or(name, |(_, full)| full)),
    }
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
    let target = INSTANT.to_arrow();
    call.kernel(INSTANT, move |arguments| {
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

fn from_text(call: Call, ty: Type, value: impl Fn(Row) -> Outcome<Option<i64>> + Send + Sync + 'static) -> Typed {
    let target = ty.to_arrow();
    call.kernel(ty, move |arguments| map_longs(arguments, &target, |index| value(Row { arguments, index })))
}

/// Flink falls back on the SQL spelling when the pattern does not match, and ignores an offset in the text.
fn timestamp_reader(call: &Call) -> Typed<impl Fn(Row) -> Outcome<Option<i128>> + use<>> {
    let pattern = call.arguments.get(1).map(|pattern| for_reading(pattern, Modern)).transpose()?;
    Ok(move |row: Row| {
        let read = pattern.as_ref().map(|pattern| pattern.with(row.text(1), |pattern| pattern.read(row.text(0))));
        let read = read.transpose().or_else(fail)?.flatten();
        Ok(read.map(|(wall, _)| wall).or_else(|| spelling::parse_timestamp(row.text(0))))
    })
}

/// The zone is UTC unless given, whatever the job's.
fn to_instant(call: Call) -> Typed {
    let (read, zone) = (timestamp_reader(&call)?, call.arguments.get(2).map(zone_clock).transpose()?);
    let utc = Clock::new(&INSTANT, &TimeZone::UTC);
    from_text(call, INSTANT, move |row| match (read(row)?, &zone) {
        (Some(wall), Some(zone)) => zone.with(row.text(2), |clock| clock.truncated(wall)).ok().transpose(),
        (wall, _) => wall.map(|wall| utc.truncated(wall)).transpose(),
    })
}

fn to_date(call: Call) -> Typed {
    let pattern = call.arguments.get(1).map(|pattern| for_reading(pattern, Legacy)).transpose()?;
    let clock = Clock::new(&Type::Date, call.zone);
    from_text(call, Type::Date, move |row| {
        let wall = match &pattern {
            None => spelling::parse_date(row.text(0)),
            Some(pattern) => {
                let read = pattern.with(row.text(1), |pattern| pattern.read(row.text(0))).or_else(fail)?;
                read.map(|(wall, offset)| wall - offset.unwrap_or(0))
            }
        };
        wall.map(|wall| clock.value(wall)).transpose()
    })
}

/// Unreadable text gives the least `BIGINT`, as in Flink.
fn unix_timestamp(call: Call) -> Typed {
    if call.arguments.is_empty() {
        return Ok(volatile::reading(Type::BigInt, Timestamp::as_second));
    }
    let call = call.or_default(1, Expr::string(SQL_PATTERN));
    let (clock, pattern) = (Clock::new(&INSTANT, call.zone), for_reading(&call.arguments[1], Legacy)?);
    from_text(call, Type::BigInt, move |row| {
        Ok(Some(match pattern.with(row.text(1), |pattern| pattern.read(row.text(0))).or_else(fail)? {
            Some((wall, Some(offset))) => ((wall - offset) / MILLISECOND) as i64 / 1_000,
            Some((wall, None)) => clock.value(wall)? / 1_000,
            None => i64::MIN,
        }))
    })
}

fn date_format(call: Call) -> Typed {
    let ty = call.arguments[0].ty.clone();
    if ty == Type::String {
        let (sql, pattern) = (DatePattern::for_reading(SQL_PATTERN, Legacy)?, for_writing(&call.arguments[1], Legacy)?);
        return text(call, move |row, out| {
            let Some((wall, _)) = sql.read(row.text(0)) else { return Ok(None) };
            pattern
                .with(row.text(1), |pattern| pattern.write(wall, (wall, &TimeZone::UTC), out))
                .or_else(fail)?
                .map(Some)
        });
    }
    if !ty.is_timestamp() {
        return Err(format!("DATE_FORMAT takes a timestamp or a string, not {ty}; convert with CAST"));
    }
    let clock = Clock::new(&ty, call.zone);
    to_text(call, Modern, clock, 1)
}

fn from_unix_time(call: Call) -> Typed {
    let clock = Clock::new(&INSTANT, call.zone);
    to_text(call.or_default(1, Expr::string(SQL_PATTERN)), Legacy, clock, 1_000)
}

/// One of the first argument's units is `ticks` of the clock.
fn to_text(call: Call, formatter: Formatter, clock: Clock, ticks: i64) -> Typed {
    let (pattern, zone) = (for_writing(&call.arguments[1], formatter)?, call.zone.clone());
    call.kernel(Type::String, move |arguments| {
        let values = longs(&arguments[0]);
        let values = Values::new(&values);
        map_strings(arguments, |index, out| {
            let value = values.at(index).saturating_mul(ticks);
            let write =
                |pattern: &DatePattern| pattern.write(clock.wall(value), (i128::from(value) * clock.tick, &zone), out);
            pattern.with(Row { arguments, index }.text(1), write).or_else(fail)?.map(Some)
        })
    })
}

fn convert_zone(call: Call) -> Typed {
    let (from, to) = (zone_clock(&call.arguments[1])?, zone_clock(&call.arguments[2])?);
    let pattern = DatePattern::for_reading(SQL_PATTERN, Legacy)?;
    text(call, move |row, out| {
        let Some((wall, _)) = pattern.read(row.text(0)) else { return Ok(None) };
        let Ok(instant) = from.with(row.text(1), |from| from.value(wall)) else { return Ok(None) };
        let instant = instant?;
        let Ok(wall) = to.with(row.text(2), |to| to.wall(instant)) else { return Ok(None) };
        pattern.write(wall, (wall, &TimeZone::UTC), out).map(Some)
    })
}
