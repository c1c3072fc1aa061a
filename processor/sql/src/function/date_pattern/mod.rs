//! Java's date patterns, in English and with the weeks of the United States.
//!
//! Java has two formatters, and each of Flink's functions uses one of them. They give some letters
//! different meanings, and the older one is lenient about what it reads.

mod read;
mod write;

use super::Typed;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Formatter {
    /// `DateTimeFormatter`.
    Modern,
    /// `SimpleDateFormat`.
    Legacy,
}

#[derive(Clone, Debug)]
pub(super) struct DatePattern {
    formatter: Formatter,
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Literal(char),
    /// A pattern letter, and how often it is repeated.
    Field(char, usize),
    /// The `[` and `]` around what a text may leave out.
    Open,
    Close,
}

impl DatePattern {
    pub(super) fn for_writing(pattern: &str, formatter: Formatter) -> Typed<Self> {
        let letters = match formatter {
            Formatter::Modern => "GyuYQqMLwWdDEeahHkKmsSnNA",
            Formatter::Legacy => "GyYMLwWdDFEuahHkKmsSzZX",
        };
        Self::new(pattern, formatter, letters, "writing")
    }

    pub(super) fn for_reading(pattern: &str, formatter: Formatter) -> Typed<Self> {
        let letters = match formatter {
            Formatter::Modern => "yuMLdDEahHkKmsSZXx",
            Formatter::Legacy => "yMLdDEahHkKmsSzZX",
        };
        let pattern = Self::new(pattern, formatter, letters, "reading")?;
        let has = |letters: &str| {
            pattern.parts.iter().any(|part| matches!(part, Part::Field(found, _) if letters.contains(*found)))
        };
        if formatter == Formatter::Modern && has("hK") != has("a") {
            return Err("a pattern for reading needs h and a together; write HH for the hour".into());
        }
        Ok(pattern)
    }

    fn new(pattern: &str, formatter: Formatter, letters: &str, purpose: &str) -> Typed<Self> {
        let is_modern = formatter == Formatter::Modern;
        let (mut parts, mut quoted) = (Vec::new(), false);
        let mut characters = pattern.chars().peekable();
        while let Some(character) = characters.next() {
            if character == '\'' && characters.next_if_eq(&'\'').is_none() {
                quoted = !quoted;
            } else if !quoted && is_modern && "[]".contains(character) {
                parts.push(if character == '[' { Part::Open } else { Part::Close });
            } else if quoted || !(character.is_ascii_alphabetic() || (is_modern && "{}#".contains(character))) {
                parts.push(Part::Literal(character));
            } else {
                let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
                if !letters.contains(character) || count > longest(character, formatter) {
                    let field = character.to_string().repeat(count.min(20));
                    return Err(format!(
                        "'{field}' is not supported in this date pattern; the letters for {purpose} are {letters}, \
                         and others must be quoted"
                    ));
                }
                parts.push(Part::Field(character, count));
            }
        }
        if quoted { Err("a quote in the date pattern is not closed".into()) } else { Ok(Self { formatter, parts }) }
    }
}

/// How often a letter may be repeated.
fn longest(letter: char, formatter: Formatter) -> usize {
    match (letter, formatter) {
        ('X', Formatter::Legacy) | ('D' | 'Z' | 'X' | 'x' | 'z', Formatter::Modern) | ('z', _) => 3,
        (_, Formatter::Legacy) | ('y' | 'u' | 'Y' | 'S' | 'n' | 'N' | 'A', _) => 9,
        ('G' | 'Q' | 'q' | 'M' | 'L' | 'E' | 'e', _) => 5,
        ('a' | 'W', _) => 1,
        _ => 2,
    }
}
