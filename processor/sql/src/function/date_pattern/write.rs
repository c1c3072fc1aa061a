//! Writing a moment by a date pattern.

use std::fmt::Write;

use jiff::ToSpan;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::Formatter::{Legacy, Modern};
use super::{DatePattern, MONTHS, Part, WEEKDAYS};
use crate::expression::Outcome;
use crate::function::clock::{self, DAY, MILLISECOND, SECOND};

impl DatePattern {
    /// Writes a wall time, whose `zone` only the older formatter can name. `instant` tells a repeated hour's passes apart.
    pub(in crate::function) fn write(
        &self,
        wall: i128,
        (instant, zone): (i128, &TimeZone),
        text: &mut String,
    ) -> Outcome<()> {
        let moment = clock::civil(wall)?;
        for &part in &self.parts {
            match part {
                Part::Literal(character) => text.push(character),
                Part::Field('z', _) => write_zone_name(instant, zone, text),
                Part::Field('X', _) if wall == instant => text.push('Z'),
                Part::Field(letter @ ('X' | 'Z'), count) => {
                    write_offset(((wall - instant) / SECOND) as i32, if letter == 'Z' { 2 } else { count }, text);
                }
                Part::Field(letter, count) => match self.name(letter, count, moment) {
                    Some(name) => text.push_str(name),
                    None => _ = write!(text, "{:0count$}", self.number(letter, count, moment, wall.rem_euclid(DAY))),
                },
                Part::Open | Part::Close => {}
            }
        }
        Ok(())
    }

    fn name(&self, letter: char, count: usize, moment: DateTime) -> Option<&'static str> {
        let sized = |short: &'static str, full: &'static str| match (count, self.formatter) {
            (..=3, _) => short,
            (5, Modern) => &short[..1],
            _ => full,
        };
        let month = moment.month() as usize - 1;
        let weekday = WEEKDAYS[moment.weekday().to_monday_zero_offset() as usize];
        Some(match (letter, count) {
            ('M' | 'L', 3..) => sized(&MONTHS[month][..3], MONTHS[month]),
            ('E', _) | ('e', 3..) => sized(&weekday[..3], weekday),
            ('Q' | 'q', 3) => ["Q1", "Q2", "Q3", "Q4"][month / 3],
            ('Q' | 'q', 4) => ["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"][month / 3],
            ('Q' | 'q', 5) => ["1", "2", "3", "4"][month / 3],
            ('G', _) => {
                let (short, full) = if moment.year() > 0 { ("AD", "Anno Domini") } else { ("BC", "Before Christ") };
                sized(short, if self.formatter == Legacy { short } else { full })
            }
            ('a', _) => ["AM", "PM"][usize::from(moment.hour() >= 12)],
            _ => return None,
        })
    }

    fn number(&self, letter: char, count: usize, moment: DateTime, of_day: i128) -> i64 {
        // A week starts on Sunday, and belongs to the year in which it ends.
        let since_sunday = moment.weekday().to_sunday_zero_offset();
        let saturday = || moment.date().saturating_add((6 - since_sunday).days());
        let year = |year: i16| i64::from(if count == 2 { year.rem_euclid(100) } else { year });
        let (day, hour) = (i64::from(moment.day()), i64::from(moment.hour()));
        match (letter, self.formatter) {
            ('u', Legacy) => moment.weekday().to_monday_one_offset().into(),
            ('u', _) => year(moment.year()),
            ('y', _) => year(moment.era_year().0),
            ('Y', _) => year(saturday().year()),
            ('Q' | 'q', _) => (i64::from(moment.month()) + 2) / 3,
            ('M' | 'L', _) => moment.month().into(),
            ('w', _) => (i64::from(saturday().day_of_year()) + 6) / 7,
            ('W', _) => (day + 12 - i64::from(since_sunday)) / 7,
            ('F', _) => (day + 6) / 7,
            ('d', _) => day,
            ('D', _) => moment.day_of_year().into(),
            ('e', _) => i64::from(since_sunday) + 1,
            ('H', _) => hour,
            ('h', _) => (hour + 11) % 12 + 1,
            ('k', _) => (hour + 23) % 24 + 1,
            ('K', _) => hour % 12,
            ('m', _) => moment.minute().into(),
            ('s', _) => moment.second().into(),
            ('S', Legacy) => moment.millisecond().into(),
            ('S', Modern) => i64::from(moment.subsec_nanosecond()) / 10_i64.pow(9 - count as u32),
            ('n', _) => moment.subsec_nanosecond().into(),
            ('A', _) => (of_day / MILLISECOND) as i64,
            _ => of_day as i64,
        }
    }
}

/// `+08`, `+0800` or `+08:00`, for a `style` of 1, 2 or 3.
fn write_offset(seconds: i32, style: usize, text: &mut String) {
    let minutes = seconds.unsigned_abs() / 60;
    _ = write!(text, "{}{:02}", if seconds < 0 { '-' } else { '+' }, minutes / 60);
    if style > 1 {
        _ = write!(text, "{}{:02}", if style == 3 { ":" } else { "" }, minutes % 60);
    }
}

fn write_zone_name(instant: i128, zone: &TimeZone, text: &mut String) {
    let known = zone.to_offset_info(jiff::Timestamp::from_nanosecond(instant).unwrap_or_default());
    if known.abbreviation().starts_with(char::is_alphabetic) {
        return text.push_str(known.abbreviation());
    }
    text.push_str("GMT");
    write_offset(known.offset().seconds(), 3, text);
}
