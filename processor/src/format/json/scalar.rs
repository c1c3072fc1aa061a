//! One JSON value as a value of a column's type, with Flink's coercions.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use skidway_plan::SqlType;

use crate::column::{ColumnBuilder, Value};
use crate::format::{calendar, number};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
const QUOTED_CHARS: usize = 60;

/// A JSON value that is not null.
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

impl Token<'_> {
    /// Appends the value to `column`, or returns `None` if it has no meaning in the column's type.
    #[inline]
    pub fn push_to(self, column: &mut ColumnBuilder) -> Option<()> {
        let text = self.text.trim_ascii();
        let value = match *column.sql_type() {
            SqlType::String if self.kind == TokenKind::Nested => {
                let compact = without_whitespace(text);
                column.push(Value::Bytes(String::from_utf8(compact).ok()?.as_bytes()));
                return Some(());
            }
            SqlType::Array(_) | SqlType::Map(..) | SqlType::Row(_) => return None,
            SqlType::String => Value::Bytes(self.text),
            SqlType::Bytes => {
                let bytes = BASE64.decode(text).ok().filter(|_| self.kind == TokenKind::String)?;
                column.push(Value::Bytes(&bytes));
                return Some(());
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
        };
        column.push(value);
        Some(())
    }

    /// An integer, or a JSON number without its fraction.
    #[inline]
    fn truncated(self, text: &[u8]) -> Option<i64> {
        number::parse_integer(text).or_else(|| {
            let fractional = self.kind == TokenKind::Number && text.iter().any(|byte| b".eE".contains(byte));
            let value: f64 = number::parse_float(text).filter(|_| fractional)?;
            (i64::MIN as f64..i64::MAX as f64).contains(&value).then_some(value as i64)
        })
    }

    /// Why [`Self::push_to`] refused the value.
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
