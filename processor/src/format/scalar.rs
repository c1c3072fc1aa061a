//! Scalars as JSON and CSV spell them, with Flink's coercions.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use skidway_plan::SqlType;

use crate::column::Value;
use crate::format::{calendar, number};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
const QUOTED_CHARS: usize = 60;

/// A JSON value that is not null, or a CSV field, which is a string.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: TokenKind,
    /// A string's contents without escapes; otherwise the value as written.
    pub text: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TokenKind {
    String,
    Number,
    Boolean,
    /// An object or an array.
    Nested,
}

impl<'a> Token<'a> {
    /// Its value, if it has a meaning in this scalar type. `scratch` holds bytes that are not as written.
    #[inline(always)]
    pub fn value(self, sql_type: &SqlType, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
        let text = self.text.trim_ascii();
        Some(match *sql_type {
            SqlType::String if self.kind == TokenKind::Nested => {
                *scratch = String::from_utf8(without_whitespace(text)).ok()?.into_bytes();
                Value::Bytes(scratch)
            }
            SqlType::Array(_) | SqlType::Map(..) | SqlType::Row(_) => return None,
            SqlType::String => Value::Bytes(self.text),
            SqlType::Bytes => {
                scratch.clear();
                BASE64.decode_vec(text, scratch).ok().filter(|()| self.kind == TokenKind::String)?;
                Value::Bytes(scratch)
            }
            SqlType::Boolean => Value::Int(text.eq_ignore_ascii_case(b"true").into()),
            SqlType::TinyInt => Value::Int(i8::try_from(number::parse_integer(text)?).ok()?.into()),
            SqlType::SmallInt => Value::Int(i16::try_from(number::parse_integer(text)?).ok()?.into()),
            SqlType::Int => Value::Int(i32::try_from(self.truncated(text)?).ok()?.into()),
            SqlType::BigInt => Value::Int(self.truncated(text)?),
            SqlType::Float => Value::Float(number::parse_float::<f32>(text)?.into()),
            SqlType::Double => Value::Float(number::parse_float(text)?),
            SqlType::Decimal { precision, scale } => {
                number::parse_decimal(text, precision, scale)?.map_or(Value::Null, Value::Decimal)
            }
            SqlType::Date => Value::Int(calendar::parse_date(text)?),
            SqlType::Time(precision) => {
                let millis = calendar::parse_time(text)?;
                Value::Int(millis - millis % 10i64.pow(3u32.saturating_sub(precision.into())))
            }
            SqlType::Timestamp(precision) | SqlType::TimestampLtz(precision) => {
                let moment = calendar::parse_timestamp(text)
                    .or_else(|| calendar::from_epoch_millis(number::parse_integer(text)?))?;
                Value::Int(calendar::to_units(moment, precision)?)
            }
        })
    }

    /// An integer, or a JSON number without its fraction.
    #[inline(always)]
    fn truncated(self, text: &[u8]) -> Option<i64> {
        number::parse_integer(text).or_else(|| {
            let fractional = self.kind == TokenKind::Number && text.iter().any(|byte| b".eE".contains(byte));
            let value: f64 = number::parse_float(text).filter(|_| fractional)?;
            (i64::MIN as f64..i64::MAX as f64).contains(&value).then_some(value as i64)
        })
    }

    /// Why [`Self::value`] refused the value.
    #[cold]
    pub fn complaint(self, sql_type: &SqlType) -> String {
        let text = String::from_utf8_lossy(self.text);
        let start: String = text.chars().take(QUOTED_CHARS).collect();
        let more = if start.len() < text.len() { "..." } else { "" };
        match self.kind {
            TokenKind::Number | TokenKind::Boolean => format!("{start}{more} is not a valid {sql_type}"),
            TokenKind::String | TokenKind::Nested => format!("{start:?}{more} is not a valid {sql_type}"),
        }
    }
}

/// Appends a scalar that is not NULL, with no quotes or escapes.
pub(crate) fn write_text(value: Value<'_>, sql_type: &SqlType, out: &mut Vec<u8>) {
    match (value, sql_type) {
        (Value::Int(value), SqlType::Boolean) => out.extend_from_slice(if value == 0 { b"false" } else { b"true" }),
        (Value::Int(days), SqlType::Date) => calendar::write_date(days, out),
        (Value::Int(millis), SqlType::Time(_)) => calendar::write_time(millis, 1_000, out),
        (Value::Int(value), SqlType::Timestamp(precision) | SqlType::TimestampLtz(precision)) => {
            calendar::write_timestamp(value, calendar::units_per_second(*precision), b' ', out);
            out.extend(matches!(sql_type, SqlType::TimestampLtz(_)).then_some(b'Z'));
        }
        (Value::Int(value), _) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        (Value::Float(value), _) if value.is_nan() => out.extend_from_slice(b"NaN"),
        (Value::Float(f64::INFINITY), _) => out.extend_from_slice(b"Infinity"),
        (Value::Float(f64::NEG_INFINITY), _) => out.extend_from_slice(b"-Infinity"),
        (Value::Float(value), SqlType::Float) => number::write_float(value as f32, out),
        (Value::Float(value), _) => number::write_float(value, out),
        (Value::Decimal(unscaled), SqlType::Decimal { scale, .. }) => {
            number::write_decimal(unscaled, *scale, true, out)
        }
        (Value::Bytes(text), SqlType::String) => out.extend_from_slice(text),
        (Value::Bytes(bytes), _) => out.extend_from_slice(BASE64.encode(bytes).as_bytes()),
        (Value::Null | Value::Decimal(_), _) => unreachable!("a value does not fit its type"),
    }
}

/// Each byte of a JSON text, and whether it lies inside a string.
pub(super) fn with_quoting(json: &[u8]) -> impl Iterator<Item = (u8, bool)> {
    json.iter().scan((false, false), |(quoted, escaped), &byte| {
        *quoted ^= byte == b'"' && !*escaped;
        *escaped = *quoted && byte == b'\\' && !*escaped;
        Some((byte, *quoted))
    })
}

fn without_whitespace(json: &[u8]) -> Vec<u8> {
    with_quoting(json).filter(|(byte, quoted)| *quoted || !byte.is_ascii_whitespace()).map(|(byte, _)| byte).collect()
}
