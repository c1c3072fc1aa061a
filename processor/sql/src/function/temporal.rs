//! Arithmetic on dates, times and timestamps, and their parts.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::Parameter::Any;
use super::arithmetic::Arithmetic;
use super::cast::convert;
use super::clock::{self, Clock, DAY, HOUR, MILLISECOND, MINUTE, SECOND};
use super::comparison::Comparison;
use super::conditional::case;
use super::spelling::midnight;
use super::{Call, Function, Typed};
use crate::expression::arrays::{Values, longs, map_longs};
use crate::expression::{Expr, Outcome};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("YEAR", &[Any], |call| part(call, "YEAR")),
    Function::new("QUARTER", &[Any], |call| part(call, "QUARTER")),
    Function::new("MONTH", &[Any], |call| part(call, "MONTH")),
    Function::new("WEEK", &[Any], |call| part(call, "WEEK")),
    Function::new("DAYOFYEAR", &[Any], |call| part(call, "DOY")),
    Function::new("DAYOFMONTH", &[Any], |call| part(call, "DAY")),
    Function::new("DAYOFWEEK", &[Any], |call| part(call, "DOW")),
    Function::new("HOUR", &[Any], |call| part(call, "HOUR")),
    Function::new("MINUTE", &[Any], |call| part(call, "MINUTE")),
    Function::new("SECOND", &[Any], |call| part(call, "SECOND")),
];

/// A unit of time, by its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Nanoseconds(i128),
    Months(i64),
}

const WEEK: i128 = 7 * DAY;

impl Unit {
    pub(crate) fn named(name: &str) -> Typed<Self> {
        Ok(match name.to_ascii_uppercase().trim_end_matches('S') {
            "YEAR" => Self::Months(12),
            "QUARTER" => Self::Months(3),
            "MONTH" => Self::Months(1),
            "WEEK" => Self::Nanoseconds(WEEK),
            "DAY" => Self::Nanoseconds(DAY),
            "HOUR" => Self::Nanoseconds(HOUR),
            "MINUTE" => Self::Nanoseconds(MINUTE),
            "SECOND" => Self::Nanoseconds(SECOND),
            "MILLISECOND" => Self::Nanoseconds(MILLISECOND),
            _ => {
                return Err(format!(
                    "{name} is not a unit here; write YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND or MILLISECOND"
                ));
            }
        })
    }

    /// One of this unit.
    pub(crate) fn interval(self) -> (Type, i64) {
        match self {
            Self::Nanoseconds(length) => (Type::DayTime, (length / MILLISECOND) as i64),
            Self::Months(months) => (Type::YearMonth, months),
        }
    }

    fn floor(self, wall: i128) -> Outcome<i128> {
        Ok(match self {
            // Weeks start on Sunday, and the epoch was a Thursday.
            Self::Nanoseconds(WEEK) => wall - (wall + 4 * DAY).rem_euclid(WEEK),
            Self::Nanoseconds(length) => wall - wall.rem_euclid(length),
            Self::Months(months) => {
                let date: Date = clock::civil(wall)?.date().first_of_month();
                clock::add_months(midnight(date), -(i64::from(date.month() - 1) % months))?
            }
        })
    }

    /// For units longer than a day, Flink does not look at the time of day.
    fn ceiling(self, wall: i128) -> Outcome<i128> {
        let floor = self.floor(wall)?;
        let tolerance = if matches!(self, Self::Nanoseconds(..=DAY)) { 1 } else { DAY };
        match self {
            _ if wall - floor < tolerance => Ok(floor),
            Self::Nanoseconds(length) => Ok(floor + length),
            Self::Months(months) => clock::add_months(floor, months),
        }
    }
}

/// A kernel from one temporal or integer array to another.
fn unary(name: String, ty: Type, value: Expr, run: impl Fn(i64) -> Outcome<i64> + Send + Sync + 'static) -> Expr {
    let target = ty.to_arrow();
    Expr::call(name, ty, vec![value], move |arguments| {
        let values = longs(&arguments[0]);
        map_longs(arguments, &target, |row| run(values.value(row)).map(Some))
    })
}

fn binary(
    name: String,
    ty: Type,
    operands: [Expr; 2],
    run: impl Fn(i64, i64) -> Outcome<i64> + Send + Sync + 'static,
) -> Expr {
    let target = ty.to_arrow();
    Expr::call(name, ty, operands.into(), move |arguments| {
        let (first, second) = (longs(&arguments[0]), longs(&arguments[1]));
        let (first, second) = (Values::new(&first), Values::new(&second));
        map_longs(arguments, &target, |row| run(first.at(row), second.at(row)).map(Some))
    })
}

fn clock_of(value: &Expr, user: &str, zone: &TimeZone) -> Typed<Clock> {
    if !value.ty.is_temporal() {
        return Err(format!("{user} takes a date, a time or a timestamp, not {}; convert with CAST", value.ty));
    }
    Ok(Clock::new(&value.ty, zone))
}

/// `moment + interval`. An instant moves by elapsed time, and its months are UTC's.
pub(super) fn shift(moment: Expr, interval: Expr) -> Typed {
    let (ty, clock) = (moment.ty.clone(), Clock::new(&moment.ty, &TimeZone::UTC));
    let name = "SHIFT".to_owned();
    Ok(match (&ty, &interval.ty) {
        (Type::Time, Type::YearMonth) => return Err("cannot add months to a TIME".into()),
        (_, Type::YearMonth) => binary(name, ty, [moment, interval], move |value, months| {
            clock.value(clock::add_months(clock.wall(value), months)?)
        }),
        (Type::Date, _) => binary(name, ty, [moment, interval], move |day, milliseconds| {
            clock.value(clock.wall(day) + i128::from(milliseconds) * MILLISECOND / DAY * DAY)
        }),
        _ => {
            // Watermarks take this path for every row, so it spares them the wide division.
            let is_plain_sum = ty.is_timestamp() && clock.tick == MILLISECOND;
            binary(name, ty, [moment, interval], move |value, milliseconds| match value.checked_add(milliseconds) {
                Some(sum) if is_plain_sum => Ok(sum),
                _ => clock.value(clock.wall(value) + i128::from(milliseconds) * MILLISECOND),
            })
        }
    })
}

/// `TIMESTAMPADD`.
pub(crate) fn add(unit: Unit, count: Expr, moment: Expr) -> Typed {
    if !count.ty.is_integer() || !moment.ty.is_temporal() {
        return Err(format!(
            "TIMESTAMPADD takes (a unit, an integer, a time), not (a unit, {}, {})",
            count.ty, moment.ty
        ));
    }
    let needs_time = moment.ty == Type::Date && matches!(unit, Unit::Nanoseconds(..DAY));
    let moment = if needs_time { convert(moment, &Type::Timestamp(6), &TimeZone::UTC)? } else { moment };
    let (ty, length) = unit.interval();
    shift(moment, Arithmetic::Multiply.apply(Expr::long(ty, length), count)?)
}

/// `TIMESTAMPDIFF`: whole units from `start` to `end`, counted in milliseconds as Flink does.
pub(crate) fn difference(unit: Unit, start: Expr, end: Expr) -> Typed {
    let is_instant = |value: &Expr| matches!(value.ty, Type::TimestampLtz(_));
    let from = clock_of(&start, "TIMESTAMPDIFF", &TimeZone::UTC)?;
    let to = clock_of(&end, "TIMESTAMPDIFF", &TimeZone::UTC)?;
    if is_instant(&start) != is_instant(&end) || (start.ty == Type::Time) != (end.ty == Type::Time) {
        return Err(format!("TIMESTAMPDIFF cannot mix {} and {}; convert one with CAST", start.ty, end.ty));
    }
    Ok(binary(format!("TIMESTAMPDIFF {unit:?}"), Type::Int, [start, end], move |start, end| {
        let [start, end] = [from.wall(start), to.wall(end)].map(|wall| wall - wall.rem_euclid(MILLISECOND));
        Ok(match unit {
            // Flink counts whole seconds, and multiplies.
            Unit::Nanoseconds(MILLISECOND) => ((end - start) / SECOND * 1_000) as i64,
            Unit::Nanoseconds(length) => ((end - start) / length) as i64,
            Unit::Months(months) if start <= end => months_between(start, end)? / months,
            Unit::Months(months) => -months_between(end, start)? / months,
        })
    }))
}

fn months_between(earlier: i128, later: i128) -> Outcome<i64> {
    let month_number =
        |wall| clock::civil(wall).map(|moment| i64::from(moment.year()) * 12 + i64::from(moment.month()));
    let months = month_number(later)? - month_number(earlier)?;
    Ok(if clock::add_months(earlier, months)? > later { months - 1 } else { months })
}

/// `FLOOR(moment TO unit)` and `CEIL(moment TO unit)`.
pub(crate) fn round(moment: Expr, unit: Unit, upward: bool, zone: &TimeZone) -> Typed {
    let name = if upward { "CEIL" } else { "FLOOR" };
    let clock = clock_of(&moment, name, zone)?;
    // Within a day an instant keeps its offset, so the two passes of a repeated hour stay apart.
    let keeps_offset = moment.ty.is_timestamp() && matches!(unit, Unit::Nanoseconds(..DAY));
    Ok(unary(format!("{name} {unit:?}"), moment.ty.clone(), moment, move |value| {
        let wall = clock.wall(value);
        let rounded = if upward { unit.ceiling(wall)? } else { unit.floor(wall)? };
        if keeps_offset {
            Ok(value.saturating_add(((rounded - wall) / clock.tick) as i64))
        } else {
            clock.value(rounded)
        }
    }))
}

fn part(call: Call, field: &str) -> Typed {
    extract(field, call.arguments[0].clone(), call.zone)
}

pub(crate) fn extract(field: &str, moment: Expr, zone: &TimeZone) -> Typed {
    fn of_date(wall: i128, part: fn(Date) -> i16) -> Outcome<i128> {
        Ok(part(clock::civil(wall)?.date()).into())
    }
    if moment.ty.is_interval() {
        return interval_part(field, moment);
    }
    let clock = clock_of(&moment, &format!("taking the {field}"), zone)?;
    let (needs_date, read): (bool, fn(i128) -> Outcome<i128>) = match field {
        "YEAR" => (true, |wall| of_date(wall, Date::year)),
        "ISOYEAR" => (true, |wall| of_date(wall, |date| date.iso_week_date().year())),
        "DECADE" => (true, |wall| of_date(wall, |date| date.year() / 10)),
        "CENTURY" => (true, |wall| of_date(wall, |date| (date.year() + 99) / 100)),
        "MILLENNIUM" => (true, |wall| of_date(wall, |date| (date.year() + 999) / 1_000)),
        "QUARTER" => (true, |wall| of_date(wall, |date| (i16::from(date.month()) + 2) / 3)),
        "MONTH" => (true, |wall| of_date(wall, |date| date.month().into())),
        "WEEK" => (true, |wall| of_date(wall, |date| date.iso_week_date().week().into())),
        "DOY" => (true, |wall| of_date(wall, Date::day_of_year)),
        "DAY" => (true, |wall| of_date(wall, |date| date.day().into())),
        "DOW" => (true, |wall| of_date(wall, |date| date.weekday().to_sunday_one_offset().into())),
        "ISODOW" => (true, |wall| of_date(wall, |date| date.weekday().to_monday_one_offset().into())),
        "EPOCH" => (true, |wall| Ok(wall / SECOND)),
        "HOUR" => (false, |wall| Ok(wall.rem_euclid(DAY) / HOUR)),
        "MINUTE" => (false, |wall| Ok(wall.rem_euclid(HOUR) / MINUTE)),
        "SECOND" => (false, |wall| Ok(wall.rem_euclid(MINUTE) / SECOND)),
        "MILLISECOND" => (false, |wall| Ok(wall.rem_euclid(SECOND) / MILLISECOND)),
        "MICROSECOND" => (false, |wall| Ok(wall.rem_euclid(SECOND) / 1_000)),
        "NANOSECOND" => (false, |wall| Ok(wall.rem_euclid(SECOND))),
        _ => {
            return Err(format!(
                "cannot extract {field}; the fields are MILLENNIUM, CENTURY, DECADE, YEAR, ISOYEAR, QUARTER, MONTH, \
                 WEEK, DOY, DAY, DOW, ISODOW, HOUR, MINUTE, SECOND, MILLISECOND, MICROSECOND, NANOSECOND and EPOCH"
            ));
        }
    };
    if needs_date && moment.ty == Type::Time {
        return Err(format!("a TIME has no {field}"));
    }
    Ok(unary(format!("EXTRACT {field}"), Type::BigInt, moment, move |value| Ok(read(clock.wall(value))? as i64)))
}

fn interval_part(field: &str, interval: Expr) -> Typed {
    let (length, per_larger) = match (&interval.ty, field) {
        (Type::YearMonth, "YEAR") => (12, i64::MAX),
        (Type::YearMonth, "MONTH") => (1, 12),
        (Type::DayTime, "DAY") => (86_400_000, i64::MAX),
        (Type::DayTime, "HOUR") => (3_600_000, 24),
        (Type::DayTime, "MINUTE") => (60_000, 60),
        (Type::DayTime, "SECOND") => (1_000, 60),
        (ty, _) => return Err(format!("an {ty} has no {field}")),
    };
    Ok(unary(format!("EXTRACT {field}"), Type::BigInt, interval, move |value| Ok(value / length % per_larger)))
}

/// `(start, end) OVERLAPS (start, end)`, where an end may be an interval. Periods that only touch overlap.
pub(crate) fn overlaps(first: &Expr, second: &Expr, zone: &TimeZone) -> Typed {
    let ends = |period: &Expr| match period.operands_of("ROW") {
        Some([start, end]) if start.ty.is_temporal() => {
            let end = if end.ty.is_interval() { shift(start.clone(), end.clone())? } else { end.clone() };
            let in_order = Comparison::LessOrEqual.apply(start.clone(), end.clone(), zone)?;
            let choose =
                |then: &Expr, otherwise: &Expr| case(vec![(in_order.clone(), then.clone())], otherwise.clone(), zone);
            Ok((choose(start, &end)?, choose(&end, start)?))
        }
        _ => Typed::Err("OVERLAPS takes (a time, a time or an interval) on each side".into()),
    };
    let (first, second) = (ends(first)?, ends(second)?);
    let reaches = |end, start| Comparison::GreaterOrEqual.apply(end, start, zone);
    Ok(Expr::and(vec![reaches(first.1, second.0)?, reaches(second.1, first.0)?]))
}
