//! Dates, times and timestamps as text, in the proleptic Gregorian calendar.
//!
//! Written by hand because it runs for every record, and because a computed timestamp may lie
//! outside the years that date libraries hold.

use std::io::Write;

const SECONDS_PER_DAY: i64 = 86_400;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// The years 0 to 9999.
pub(super) const EPOCH_MILLIS: std::ops::RangeInclusive<i64> = -62_167_219_200_000..=253_402_300_799_999;

/// How many of a timestamp column's units make a second.
pub(super) fn units_per_second(precision: u8) -> i64 {
    match precision {
        0..=3 => 1_000,
        4..=6 => 1_000_000,
        _ => NANOS_PER_SECOND,
    }
}

/// `2026-01-02`, as days since the epoch.
pub(super) fn parse_date(mut text: &[u8]) -> Option<i64> {
    date(&mut text).filter(|_| text.is_empty())
}

/// `03:04:05.678`, as milliseconds of the day.
pub(super) fn parse_time(mut text: &[u8]) -> Option<i64> {
    let (seconds, nanos) = time(&mut text)?;
    text.is_empty().then_some(seconds * 1_000 + nanos / 1_000_000)
}

/// A date, `T` or a space, a time and perhaps a zone offset, as seconds since the epoch and nanoseconds.
#[inline]
pub(super) fn parse_timestamp(mut text: &[u8]) -> Option<(i64, i64)> {
    let days = date(&mut text)?;
    text.split_off_first().filter(|separator| matches!(separator, b' ' | b'T' | b't'))?;
    let (seconds, nanos) = time(&mut text)?;
    Some((days * SECONDS_PER_DAY + seconds - zone_offset(text)?, nanos))
}

/// Epoch milliseconds as seconds and nanoseconds. Only years 0 to 9999 pass, which catches finer units.
pub(super) fn from_epoch_millis(millis: i64) -> Option<(i64, i64)> {
    EPOCH_MILLIS.contains(&millis).then_some((millis.div_euclid(1_000), millis.rem_euclid(1_000) * 1_000_000))
}

/// Seconds and nanoseconds in a column's unit. Finer digits are cut off.
#[inline]
pub(super) fn to_units((seconds, nanos): (i64, i64), precision: u8) -> Option<i64> {
    match precision {
        0..=3 => Some(seconds * 1_000 + nanos / 1_000_000),
        4..=6 => Some(seconds * 1_000_000 + nanos / 1_000),
        _ => seconds.checked_mul(NANOS_PER_SECOND)?.checked_add(nanos),
    }
}

#[inline]
fn date(text: &mut &[u8]) -> Option<i64> {
    let year = digits::<4>(text)?;
    let month = skip(text, b'-').then(|| digits::<2>(text))??;
    let day = skip(text, b'-').then(|| digits::<2>(text))??;
    let days_in_month = match month {
        1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
        4 | 6 | 9 | 11 => 30,
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        _ => return None,
    };
    (1..=days_in_month).contains(&day).then(|| days_from_civil(year, month, day))
}

#[inline]
fn time(text: &mut &[u8]) -> Option<(i64, i64)> {
    let hour = digits::<2>(text)?;
    let minute = skip(text, b':').then(|| digits::<2>(text))??;
    let (mut second, mut nanos) = (0, 0);
    if skip(text, b':') {
        second = digits::<2>(text)?;
        if skip(text, b'.') {
            let mut weight = NANOS_PER_SECOND / 10;
            while let Some(digit) = digits::<1>(text) {
                nanos += digit * weight;
                weight /= 10;
            }
        }
    }
    (hour < 24 && minute < 60 && second < 60).then_some((hour * 3_600 + minute * 60 + second, nanos))
}

/// All of `text` as seconds east of UTC: nothing, `Z`, `+02`, `+0200` or `+02:00`.
fn zone_offset(mut text: &[u8]) -> Option<i64> {
    let sign = match text.split_off_first() {
        None => return Some(0),
        Some(b'Z' | b'z') => return text.is_empty().then_some(0),
        Some(b'+') => 1,
        Some(b'-') => -1,
        Some(_) => return None,
    };
    let hours = digits::<2>(&mut text)?;
    let minutes = if skip(&mut text, b':') || !text.is_empty() { digits::<2>(&mut text)? } else { 0 };
    (text.is_empty() && hours <= 18 && minutes < 60).then_some(sign * (hours * 3_600 + minutes * 60))
}

#[inline]
fn digits<const N: usize>(text: &mut &[u8]) -> Option<i64> {
    let (head, rest) = text.split_first_chunk::<N>().filter(|(head, _)| head.iter().all(u8::is_ascii_digit))?;
    *text = rest;
    Some(head.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0')))
}

#[inline]
fn skip(text: &mut &[u8], byte: u8) -> bool {
    text.strip_prefix(&[byte]).map(|rest| *text = rest).is_some()
}

pub(super) fn write_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil_from_days(days);
    if (0..=9999).contains(&year) {
        write_pair(year / 100, out);
        write_pair(year % 100, out);
    } else {
        write!(out, "{year:+05}").expect("a vector takes any bytes");
    }
    out.push(b'-');
    write_pair(month, out);
    out.push(b'-');
    write_pair(day, out);
}

/// The time of day of `value`, without the fraction's trailing zeros.
pub(super) fn write_time(value: i64, units_per_second: i64, out: &mut Vec<u8>) {
    let seconds = value.div_euclid(units_per_second).rem_euclid(SECONDS_PER_DAY);
    write_pair(seconds / 3_600, out);
    out.push(b':');
    write_pair(seconds / 60 % 60, out);
    out.push(b':');
    write_pair(seconds % 60, out);
    let fraction = value.rem_euclid(units_per_second);
    if fraction != 0 {
        // The leading 1 keeps the fraction's leading zeros.
        let mut buffer = itoa::Buffer::new();
        out.push(b'.');
        out.extend_from_slice(buffer.format(units_per_second + fraction)[1..].trim_end_matches('0').as_bytes());
    }
}

pub(super) fn write_timestamp(value: i64, units_per_second: i64, separator: u8, out: &mut Vec<u8>) {
    write_date(value.div_euclid(units_per_second).div_euclid(SECONDS_PER_DAY), out);
    out.push(separator);
    write_time(value, units_per_second, out);
}

#[inline]
fn write_pair(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(&[b'0' + value as u8 / 10, b'0' + value as u8 % 10]);
}

// Both conversions count from 1 March of year 0, so that a leap day is its year's last.
const DAYS_PER_400_YEARS: i64 = 146_097;
const DAYS_TO_EPOCH: i64 = 719_468;

#[inline]
fn days_before_year(year: i64) -> i64 {
    year * 365 + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400)
}

/// For a year of four digits. One cycle later nothing is negative, and so dividing is cheaper.
#[inline]
fn days_from_civil(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    let days = days_before_year((year as u32).into()) + i64::from((153 * month as u32 + 2) / 5) + day - 1;
    days - DAYS_PER_400_YEARS - DAYS_TO_EPOCH
}

fn civil_from_days(days: i64) -> (i64, i64, i64) {
    let days = days + DAYS_TO_EPOCH;
    let guess = ((days + 2) * 400).div_euclid(DAYS_PER_400_YEARS);
    let year = guess - i64::from(days_before_year(guess) > days);
    let day_of_year = days - days_before_year(year);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

#[cfg(test)]
mod tests {
    use jiff::civil::{Date, date};

    use super::*;

    #[test]
    fn every_day_of_a_400_year_cycle_agrees_with_a_date_library() {
        let epoch = date(1970, 1, 1);
        let days_of = |day: Date| day.duration_since(epoch).as_hours() / 24;
        let cycle = std::iter::successors(Some(date(1799, 1, 1)), |day| day.tomorrow().ok()).take(147_000);
        for day in cycle.chain([date(0, 1, 1), date(0, 3, 1), date(9999, 12, 31)]) {
            let mut text = Vec::new();
            write_date(days_of(day), &mut text);
            assert_eq!(text, day.to_string().as_bytes());
            assert_eq!(parse_date(&text), Some(days_of(day)));
        }
    }

    #[test]
    fn impossible_moments_do_not_parse() {
        for text in ["2023-02-29 00:00:00", "2024-05-06 24:00:00", "2024-05-06 10:00:00+25:00", "2024-05-06", ""] {
            assert_eq!(parse_timestamp(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn the_extremes_of_a_column_can_be_written() {
        let mut text = Vec::new();
        write_timestamp(i64::MAX, 1_000, b'T', &mut text);
        write_timestamp(i64::MIN, 1_000, b'T', &mut text);
        assert_eq!(text, b"+292278994-08-17T07:12:55.807-292275055-05-16T16:47:04.192");
    }
}
