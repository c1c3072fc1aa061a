//! Values as text and text as values, in the spellings of Flink's casts.

use std::fmt::{LowerExp, Write};
use std::str::FromStr;

use jiff::civil::Date;

use super::clock::{self, DAY, HOUR, MINUTE, SECOND};
use crate::expression::Outcome;

/// Java's `trim`.
pub(crate) fn trimmed(text: &str) -> &str {
    text.trim_matches(|ch| ch <= ' ')
}

pub(crate) fn parse_boolean(text: &str) -> Option<bool> {
    let is_one_of = |spellings: [&str; 5]| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(text));
    let is_true = is_one_of(["t", "true", "y", "yes", "1"]);
    (is_true || is_one_of(["f", "false", "n", "no", "0"])).then_some(is_true)
}

/// A fraction is allowed, and dropped.
pub(crate) fn parse_integer(text: &str) -> Option<i64> {
    let text = text.trim_matches(' ');
    match text.split_once('.') {
        Some((_, fraction)) if !fraction.bytes().all(|digit| digit.is_ascii_digit()) => None,
        Some(("" | "+" | "-", _)) => Some(0),
        Some((whole, _)) => whole.parse().ok(),
        None => text.parse().ok(),
    }
}

pub(crate) fn parse_float<F: FromStr>(text: &str) -> Option<F> {
    let text = trimmed(text);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned.starts_with(char::is_alphabetic) {
        return matches!(unsigned, "NaN" | "Infinity").then(|| text.parse().ok())?;
    }
    text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).parse().ok()
}

/// One to `most` digits.
fn digits<T: FromStr>(text: &str, most: usize) -> Option<T> {
    (text.len() <= most && text.bytes().all(|digit| digit.is_ascii_digit())).then(|| text.parse().ok())?
}

/// The nanoseconds of a second's fraction.
pub(crate) fn parse_fraction(text: &str) -> Option<i128> {
    if text.is_empty() { Some(0) } else { Some(digits::<i128>(text, 9)? * 10_i128.pow(9 - text.len() as u32)) }
}

pub(crate) fn midnight(date: Date) -> i128 {
    clock::wall(date.at(0, 0, 0, 0))
}

/// The wall time of `year[-month[-day]]`. Whatever follows a space is ignored.
pub(crate) fn parse_date(text: &str) -> Option<i128> {
    let date = text.find(' ').filter(|&space| space > 0).map_or(text, |space| &text[..space]);
    let mut parts = date.splitn(3, '-').map(trimmed);
    let year = digits(parts.next()?, 4)?;
    let mut next = || parts.next().map_or(Some(1), |part| digits(part, 2));
    Date::new(year, next()?, next()?).ok().map(midnight)
}

/// The wall time of `hour[:minute[:second[.fraction]]]`.
pub(crate) fn parse_time(text: &str) -> Option<i128> {
    let text = trimmed(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = whole.splitn(3, ':');
    let mut next = |limit| parts.next().map_or(Some(0), |part| digits::<i128>(part, 2).filter(|&value| value < limit));
    Some(next(24)? * HOUR + next(60)? * MINUTE + next(60)? * SECOND + parse_fraction(fraction)?)
}

/// The wall time of `year-month-day[ hour:minute:second[.fraction]]`.
pub(crate) fn parse_timestamp(text: &str) -> Option<i128> {
    let (date, time) = text.split_once(' ').unwrap_or((text, "0:0:0"));
    let mut parts = date.splitn(3, '-');
    let year = parts.next().filter(|year| year.len() == 4)?;
    let day = nearest_date(digits(year, 4)?, digits(parts.next()?, 2)?, digits(parts.next()?, 2)?)?;
    let has_seconds = time.matches(':').count() == 2 && time == trimmed(time);
    Some(midnight(day) + if time == "24:00:00" { DAY } else { parse_time(time).filter(|_| has_seconds)? })
}

/// Reads the 29th to 31st of a shorter month as its last day, as Java's parser does.
pub(crate) fn nearest_date(year: i16, month: i8, day: i8) -> Option<Date> {
    let last = Date::new(year, month, 1).ok()?.days_in_month();
    Date::new(year, month, if day <= 31 { day.min(last) } else { day }).ok()
}

/// Java's `toString`: plain from 0.001 up to 10,000,000, else with an exponent; always with a point.
pub(crate) fn write_float<F: Copy + Into<f64> + LowerExp + ToString>(value: F, text: &mut String) {
    let wide: f64 = value.into();
    if wide.is_nan() {
        return text.push_str("NaN");
    }
    if wide.is_infinite() {
        return text.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    }
    let is_plain = wide == 0.0 || (1e-3..1e7).contains(&wide.abs());
    let spelt = if is_plain { value.to_string() } else { format!("{value:e}") };
    let (mantissa, exponent) = spelt.split_once('e').unwrap_or((&spelt, ""));
    text.extend([mantissa, if mantissa.contains('.') { "" } else { ".0" }, if is_plain { "" } else { "E" }, exponent]);
}

pub(crate) fn write_decimal(unscaled: i128, scale: u8, text: &mut String) {
    let scale = usize::from(scale);
    let sign = if unscaled < 0 { "-" } else { "" };
    _ = write!(text, "{sign}{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
}

pub(crate) fn write_date(wall: i128, text: &mut String) -> Outcome<()> {
    let moment = clock::civil(wall)?;
    _ = write!(text, "{:04}-{:02}-{:02}", moment.year(), moment.month(), moment.day());
    Ok(())
}

/// The time of day, with exactly `precision` digits of fraction.
pub(crate) fn write_time(wall: i128, precision: u8, text: &mut String) {
    let time = wall.rem_euclid(DAY);
    _ = write!(text, "{:02}:{:02}:{:02}", time / HOUR, time % HOUR / MINUTE, time % MINUTE / SECOND);
    if precision > 0 {
        _ = write!(text, ".{:09}", time % SECOND);
        text.truncate(text.len() - usize::from(9 - precision));
    }
}

pub(crate) fn write_months(months: i64, text: &mut String) {
    let (sign, months) = (if months < 0 { '-' } else { '+' }, months.unsigned_abs());
    _ = write!(text, "{sign}{}-{:02}", months / 12, months % 12);
}

pub(crate) fn write_duration(nanoseconds: i128, text: &mut String) {
    _ = write!(text, "{}{} ", if nanoseconds < 0 { '-' } else { '+' }, nanoseconds.abs() / DAY);
    write_time(nanoseconds.abs(), 3, text);
}
