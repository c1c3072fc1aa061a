//! Reading a moment by a date pattern. Fields that the pattern lacks are those of the epoch.
//!
//! The older formatter carries over a field that is too large, takes names in any case and either
//! length, and ignores what follows the last field. The newer one does none of that.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::Formatter::{Legacy, Modern};
use super::{DatePattern, MONTHS, Part, WEEKDAYS};
use crate::function::clock::{self, DAY, HOUR, MILLISECOND, MINUTE, SECOND};
use crate::function::spelling::{midnight, nearest_date, parse_fraction};

/// What has been read so far, and the text that is left.
#[derive(Clone, Copy)]
struct Reading<'a> {
    rest: &'a str,
    year: i16,
    month: i64,
    day: i128,
    day_of_year: Option<i128>,
    weekday: Option<usize>,
    time: i128,
    /// The afternoon counts only with the hours of a 12-hour clock.
    is_afternoon: bool,
    has_half_day_hour: bool,
    offset: Option<i128>,
}

impl DatePattern {
    /// The wall time that `text` spells, and its offset from UTC if it has one.
    pub(in crate::function) fn read(&self, text: &str) -> Option<(i128, Option<i128>)> {
        let mut reading = Reading {
            rest: text,
            year: 1970,
            month: 1,
            day: 1,
            day_of_year: None,
            weekday: None,
            time: 0,
            is_afternoon: false,
            has_half_day_hour: false,
            offset: None,
        };
        // The reading before each open `[`, and how deep the parts being skipped are.
        let (mut fallbacks, mut skipping) = (Vec::new(), 0_usize);
        for (index, &part) in self.parts.iter().enumerate() {
            match part {
                Part::Open if skipping > 0 => skipping += 1,
                Part::Close if skipping > 0 => skipping -= 1,
                _ if skipping > 0 => {}
                Part::Open => fallbacks.push(reading),
                Part::Close => _ = fallbacks.pop(),
                _ if self.read_part(index, &mut reading).is_some() => {}
                _ => (reading, skipping) = (fallbacks.pop()?, 1),
            }
        }
        Some((self.resolve(reading)?, reading.offset))
    }

    fn resolve(&self, reading: Reading) -> Option<i128> {
        let time = reading.time + i128::from(reading.is_afternoon && reading.has_half_day_hour) * 12 * HOUR;
        let new_year = Date::new(reading.year, 1, 1).ok()?;
        if self.formatter == Legacy {
            let month = clock::add_months(midnight(new_year), reading.month - 1).ok()?;
            return Some(month + (reading.day_of_year.unwrap_or(reading.day) - 1) * DAY + time);
        }
        let date = match reading.day_of_year {
            Some(day) => new_year.with().day_of_year(day.try_into().ok()?).build().ok()?,
            None => nearest_date(reading.year, reading.month.try_into().ok()?, reading.day.try_into().ok()?)?,
        };
        let is_consistent =
            reading.weekday.is_none_or(|named| named == date.weekday().to_monday_zero_offset() as usize);
        (is_consistent && reading.rest.is_empty() && time <= DAY).then(|| midnight(date) + time)
    }

    fn read_part(&self, index: usize, reading: &mut Reading) -> Option<()> {
        let Part::Field(letter, count) = self.parts[index] else {
            reading.rest = reading.rest.strip_prefix(|next| self.parts[index] == Part::Literal(next))?;
            return Some(());
        };
        if self.formatter == Legacy {
            reading.rest = reading.rest.trim_start_matches([' ', '\t']);
        }
        match (letter, count) {
            ('M' | 'L', 3..) => reading.month = 1 + self.take_name(&mut reading.rest, &MONTHS, count)? as i64,
            ('E', _) => reading.weekday = Some(self.take_name(&mut reading.rest, &WEEKDAYS, count)?),
            ('a', _) => reading.is_afternoon = self.take_name(&mut reading.rest, &["AM", "PM"], 4)? == 1,
            ('z' | 'Z' | 'X' | 'x', _) => reading.offset = Some(take_offset(&mut reading.rest)?),
            _ => {
                let is_abutted = self.parts.get(index + 1).is_some_and(|next| is_numeric(*next));
                let (fewest, most) = match (self.formatter, letter) {
                    (Legacy, _) => (1, if is_abutted { count } else { 9 }),
                    (Modern, 'y' | 'u') if count != 2 => (count, count.max(4)),
                    (Modern, 'S') => (count, count),
                    (Modern, _) => (count, if letter == 'D' { 3 } else { 2 }),
                };
                let found = reading.rest.bytes().take(most).take_while(u8::is_ascii_digit).count();
                let (digits, rest) = Some(reading.rest.split_at(found)).filter(|_| found >= fewest)?;
                reading.rest = rest;
                self.set_number(letter, count, digits, reading)?;
            }
        }
        Some(())
    }

    fn set_number(&self, letter: char, count: usize, digits: &str, reading: &mut Reading) -> Option<()> {
        let number: i128 = digits.parse().ok()?;
        let within =
            |least, most| Some(number).filter(|_| self.formatter == Legacy || (least..=most).contains(&number));
        reading.has_half_day_hour |= matches!(letter, 'h' | 'K');
        match (letter, self.formatter) {
            ('y' | 'u', Modern) if count == 2 => reading.year = 2000 + number as i16,
            ('y', Legacy) if count <= 2 && digits.len() == 2 => {
                let earliest = TimeZone::UTC.to_datetime(Timestamp::now()).year() - 80;
                reading.year = earliest + (number as i16 - earliest).rem_euclid(100);
            }
            ('y' | 'u', _) => reading.year = number.try_into().ok()?,
            ('M' | 'L', _) => reading.month = number as i64,
            ('d', _) => reading.day = number,
            ('D', _) => reading.day_of_year = Some(number),
            ('H', _) => reading.time += within(0, 24)? * HOUR,
            ('k', _) => reading.time += if number == 24 { 0 } else { within(0, 24)? * HOUR },
            ('h', _) => reading.time += if number == 12 { 0 } else { within(1, 12)? * HOUR },
            ('K', _) => reading.time += within(0, 11)? * HOUR,
            ('m', _) => reading.time += within(0, 59)? * MINUTE,
            ('s', _) => reading.time += within(0, 59)? * SECOND,
            (_, Legacy) => reading.time += number * MILLISECOND,
            (_, Modern) => reading.time += parse_fraction(digits)?,
        }
        Some(())
    }

    fn take_name(&self, rest: &mut &str, names: &[&str], count: usize) -> Option<usize> {
        let lengths: &[usize] = match (self.formatter, count) {
            (Legacy, _) => &[usize::MAX, 3],
            (Modern, 4) => &[usize::MAX],
            (Modern, _) => &[3],
        };
        let spellings =
            lengths.iter().flat_map(|&most| names.iter().map(move |name| &name[..most.min(name.len())]).enumerate());
        let is_next = |name: &str| {
            let next = rest.get(..name.len()).unwrap_or_default();
            next == name || (self.formatter == Legacy && next.eq_ignore_ascii_case(name))
        };
        let (found, name) = spellings.into_iter().find(|(_, name)| is_next(name))?;
        *rest = &rest[name.len()..];
        Some(found)
    }
}

fn is_numeric(part: Part) -> bool {
    matches!(
        part,
        Part::Field('y' | 'd' | 'D' | 'H' | 'h' | 'k' | 'K' | 'm' | 's' | 'S', _) | Part::Field('M' | 'L', ..=2)
    )
}

/// `Z`, `UTC`, `GMT`, `+08`, `+0800`, `+08:00` or `GMT+08:00`.
fn take_offset(rest: &mut &str) -> Option<i128> {
    let named = ["Z", "UTC", "GMT"].iter().find_map(|name| rest.strip_prefix(name));
    *rest = named.unwrap_or(rest);
    let Some(unsigned) = rest.strip_prefix(['+', '-']) else { return named.map(|_| 0) };
    let sign = if rest.starts_with('-') { -1 } else { 1 };
    let (hours, after_hours) = two_digits(unsigned).filter(|&(hours, _)| hours < 24)?;
    let (minutes, after) = two_digits(after_hours.strip_prefix(':').unwrap_or(after_hours)).unwrap_or((0, after_hours));
    *rest = after;
    (minutes < 60).then_some(sign * (hours * HOUR + minutes * MINUTE))
}

fn two_digits(text: &str) -> Option<(i128, &str)> {
    let (digits, rest) =
        text.split_at_checked(2).filter(|(digits, _)| digits.bytes().all(|digit| digit.is_ascii_digit()))?;
    Some((digits.parse().ok()?, rest))
}
