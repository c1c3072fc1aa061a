//! JSON text as a tree, and back. Like Flink, it writes no spaces and sorts each object's keys.

use std::fmt::Write;

use jiter::{Jiter, Peek};

use crate::limits::MAX_JSON_DEPTH;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Json<'a> {
    Null,
    Boolean(bool),
    /// As it was written, for no digit may be lost.
    Number(&'a str),
    Text(String),
    Array(Vec<Json<'a>>),
    /// In the order written. Of two equal keys the last counts.
    Object(Vec<(String, Json<'a>)>),
}

impl<'a> Json<'a> {
    /// Reads the first value of `text`. Like Flink, it does not look at what follows.
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let mut reader = Jiter::new(text.as_bytes());
        let first = reader.peek().ok()?;
        Self::read(text, &mut reader, first, MAX_JSON_DEPTH)
    }

    fn read(text: &'a str, reader: &mut Jiter, first: Peek, depth_left: usize) -> Option<Self> {
        Some(match first {
            Peek::Null => reader.known_null().map(|()| Self::Null).ok()?,
            Peek::True | Peek::False => Self::Boolean(reader.known_bool(first).ok()?),
            Peek::String => Self::Text(reader.known_str().ok()?.to_owned()),
            Peek::Array => {
                let (mut elements, mut next) = (Vec::new(), reader.known_array().ok()?);
                while let Some(first) = next {
                    elements.push(Self::read(text, reader, first, depth_left.checked_sub(1)?)?);
                    next = reader.array_step().ok()?;
                }
                Self::Array(elements)
            }
            Peek::Object => {
                let (mut members, mut next) = (Vec::new(), reader.known_object().ok()?.map(str::to_owned));
                while let Some(key) = next {
                    let first = reader.peek().ok()?;
                    members.push((key, Self::read(text, reader, first, depth_left.checked_sub(1)?)?));
                    next = reader.next_key().ok()?.map(str::to_owned);
                }
                Self::Object(members)
            }
            _ => {
                let start = reader.current_index();
                reader.known_number_bytes(first).ok()?;
                Self::Number(text.get(start..reader.current_index())?)
            }
        })
    }

    pub(super) fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }

    /// A string without its quotes, and anything else as JSON.
    pub(super) fn write_plain(&self, out: &mut String) {
        if let Self::Text(text) = self { out.push_str(text) } else { self.write(out) }
    }

    pub(super) fn write(&self, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Boolean(truth) => _ = write!(out, "{truth}"),
            Self::Number(number) => write_number(number, out),
            Self::Text(text) => write_text(text, out),
            Self::Array(elements) => write_array(elements, out, |element, out| element.write(out)),
            Self::Object(members) => {
                let members = members.iter().map(|(key, value)| (&**key, value));
                write_object(members, out, |value, out| value.write(out));
            }
        }
    }
}

pub(super) fn write_array<T>(elements: impl IntoIterator<Item = T>, out: &mut String, write: impl Fn(T, &mut String)) {
    out.push('[');
    for (place, element) in elements.into_iter().enumerate() {
        out.extend((place > 0).then_some(','));
        write(element, out);
    }
    out.push(']');
}

pub(super) fn write_object<'k, T>(
    members: impl DoubleEndedIterator<Item = (&'k str, T)>,
    out: &mut String,
    write: impl Fn(T, &mut String),
) {
    let mut members: Vec<_> = members.rev().collect();
    members.sort_by(|left, right| left.0.encode_utf16().cmp(right.0.encode_utf16()));
    members.dedup_by_key(|member| member.0);
    out.push('{');
    for (place, (key, value)) in members.into_iter().enumerate() {
        out.extend((place > 0).then_some(','));
        write_text(key, out);
        out.push(':');
        write(value, out);
    }
    out.push('}');
}

pub(super) fn write_text(text: &str, out: &mut String) {
    out.push('"');
    for character in text.chars() {
        match short_escape(character) {
            Some(letter) => out.extend(['\\', letter]),
            None if character < ' ' => _ = write!(out, "\\u{:04X}", u32::from(character)),
            None => out.push(character),
        }
    }
    out.push('"');
}

pub(super) fn short_escape(character: char) -> Option<char> {
    Some(match character {
        '"' | '\\' => character,
        '\u{8}' => 'b',
        '\u{c}' => 'f',
        '\n' => 'n',
        '\r' => 'r',
        '\t' => 't',
        _ => return None,
    })
}

/// Respells a number as Java's `BigDecimal` does: `2.50` stays, and `1e3` becomes `1E+3`.
pub(super) fn write_number(number: &str, out: &mut String) {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let Ok(exponent) = exponent.parse::<i32>() else { return out.push_str(number) };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let digits = Some(digits.trim_start_matches(['-', '0'])).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let scale = fraction.len() as i64 - i64::from(exponent);
    let magnitude = digits.len() as i64 - 1 - scale;
    out.extend((whole.starts_with('-') && digits != "0").then_some('-'));
    match usize::try_from(scale) {
        Ok(0) => out.push_str(digits),
        Ok(scale) if magnitude >= -6 => {
            out.extend(std::iter::repeat_n("0", (scale + 1).saturating_sub(digits.len())).chain([digits]));
            out.insert(out.len() - scale, '.');
        }
        _ => {
            _ = write!(out, "{}{}{}E{magnitude:+}", &digits[..1], if digits.len() > 1 { "." } else { "" }, &digits[1..])
        }
    }
}
