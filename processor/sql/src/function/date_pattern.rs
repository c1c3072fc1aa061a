//! The part of Java's date patterns on which its two formatters agree.

use std::fmt::Write;

use jiff::civil::DateTime;

use super::Typed;
use super::clock::{DAY, HOUR, MINUTE, SECOND};
use super::spelling::{midnight, nearest_date, parse_fraction};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Clone, Debug)]
pub(super) struct DatePattern(Vec<Part>);

#[derive(Clone, Copy, Debug)]
enum Part {
    Literal(char),
    /// A pattern letter, and how often it is repeated.
    Field(char, usize),
}

impl DatePattern {
    pub(super) fn new(pattern: &str) -> Typed<Self> {
        let (mut parts, mut quoted) = (Vec::new(), false);
        let mut characters = pattern.chars().peekable();
        while let Some(character) = characters.next() {
            if character == '\'' && characters.next_if_eq(&'\'').is_none() {
                quoted = !quoted;
            } else if quoted || !(character.is_ascii_alphabetic() || "[]{}#".contains(character)) {
                parts.push(Part::Literal(character));
            } else {
                let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
                if !matches!(
                    (character, count),
                    ('y' | 'M' | 'E', ..=4)
                        | ('d' | 'H' | 'h' | 'm' | 's', ..=2)
                        | ('D', ..=3)
                        | ('S', ..=9)
                        | ('a', 1)
                ) {
                    let field = character.to_string().repeat(count.min(10));
                    return Err(format!(
                        "'{field}' in a date pattern is not supported; \
                         use y, M, d, D, E, H, h, a, m, s and S, and quote other letters"
                    ));
                }
                parts.push(Part::Field(character, count));
            }
        }
        if quoted { Err("a quote in the date pattern is not closed".into()) } else { Ok(Self(parts)) }
    }

    /// Checks that the pattern names one moment when it is read.
    pub(super) fn for_reading(self) -> Typed<Self> {
        let has = |letter| self.0.iter().any(|part| matches!(part, Part::Field(found, _) if *found == letter));
        if has('D') || has('E') || has('h') != has('a') {
            return Err(
                "a pattern for reading cannot have D or E, and needs h and a together; write HH for the hour".into()
            );
        }
        Ok(self)
    }

    pub(super) fn write(&self, moment: DateTime, text: &mut String) {
        let name = |name: &'static str, count| if count == 4 { name } else { &name[..3] };
        for &part in &self.0 {
            match part {
                Part::Literal(character) => text.push(character),
                Part::Field('M', count @ 3..) => text.push_str(name(MONTHS[moment.month() as usize - 1], count)),
                Part::Field('E', count) => {
                    text.push_str(name(WEEKDAYS[moment.weekday().to_monday_zero_offset() as usize], count));
                }
                Part::Field('a', _) => text.push_str(if moment.hour() < 12 { "AM" } else { "PM" }),
                Part::Field(letter, width) => {
                    let number: i32 = match letter {
                        'y' if width == 2 => (moment.year() % 100).into(),
                        'y' => moment.year().into(),
                        'M' => moment.month().into(),
                        'd' => moment.day().into(),
                        'D' => moment.day_of_year().into(),
                        'H' => moment.hour().into(),
                        'h' => ((moment.hour() + 11) % 12 + 1).into(),
                        'm' => moment.minute().into(),
                        's' => moment.second().into(),
                        _ => moment.subsec_nanosecond() / 10_i32.pow(9 - width as u32),
                    };
                    _ = write!(text, "{number:0width$}");
                }
            }
        }
    }

    /// The wall time that the whole of `text` spells. Missing fields are those of the epoch.
    pub(super) fn read(&self, mut text: &str) -> Option<i128> {
        let (mut year, mut month, mut day, mut time) = (1970, 1, 1, 0);
        for &part in &self.0 {
            match part {
                Part::Literal(character) => text = text.strip_prefix(character)?,
                Part::Field('M', count @ 3..) => {
                    month =
                        1 + take_name(&mut text, MONTHS.map(|name| if count == 4 { name } else { &name[..3] }))? as i8;
                }
                Part::Field('a', _) => time += take_name(&mut text, ["AM", "PM"])? as i128 * 12 * HOUR,
                Part::Field(letter, width) => {
                    let widest = match letter {
                        'y' if width != 2 => 4,
                        'S' => width,
                        _ => 2,
                    };
                    let found = text.bytes().take(widest).take_while(u8::is_ascii_digit).count();
                    let (digits, rest) = Some(text.split_at(found)).filter(|_| found >= width)?;
                    let number: i128 = digits.parse().ok()?;
                    text = rest;
                    match (letter, number) {
                        ('y', _) => year = number as i16 + if width == 2 { 2000 } else { 0 },
                        ('M', _) => month = number as i8,
                        ('d', _) => day = number as i8,
                        ('H', 0..=24) => time += number * HOUR,
                        ('h', 1..=12) => time += number % 12 * HOUR,
                        ('m', 0..60) => time += number * MINUTE,
                        ('s', 0..60) => time += number * SECOND,
                        ('S', _) => time += parse_fraction(digits)?,
                        _ => return None,
                    }
                }
            }
        }
        Some(midnight(nearest_date(year, month, day)?) + time).filter(|_| text.is_empty() && time <= DAY)
    }
}

fn take_name<const N: usize>(text: &mut &str, names: [&str; N]) -> Option<usize> {
    let found = names.iter().position(|name| text.starts_with(name))?;
    *text = &text[names[found].len()..];
    Some(found)
}
