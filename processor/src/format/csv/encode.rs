//! Rows as CSV, byte for byte as Flink writes them: a key's bytes choose its partition.

use skidway_plan::{CsvOptions, RowKind, SqlType};

use crate::column::{ColumnView, Value};
use crate::format::{EncodedField, Encoder, Written, number, write_text};
use crate::nested::members;

/// Flink's writer quotes longer text without looking at it.
const MAX_UNQUOTED_CHARS: usize = 24;

pub(in crate::format) struct CsvEncoder {
    options: CsvOptions,
    fields: Vec<EncodedField>,
}

impl Encoder for CsvEncoder {
    fn encode(&self, columns: &[ColumnView], row: usize, _: RowKind, out: &mut Vec<u8>) -> Result<Written, String> {
        for (position, field) in self.fields.iter().enumerate() {
            out.extend((position > 0).then_some(self.options.delimiter));
            let (value, start) = (columns[field.column].get(row), out.len());
            self.write(value, &field.sql_type, out);
            let is_text = matches!(value, Value::Bytes(_))
                || matches!(
                    field.sql_type,
                    SqlType::Date | SqlType::Time(_) | SqlType::Timestamp(_) | SqlType::TimestampLtz(_)
                );
            if is_text && value != Value::Null {
                self.quote_from(start, out);
            }
        }
        Ok(Written::Message)
    }
}

impl CsvEncoder {
    pub fn new(options: &CsvOptions, fields: Vec<EncodedField>) -> Self {
        Self { options: options.clone(), fields }
    }

    fn write(&self, value: Value<'_>, sql_type: &SqlType, out: &mut Vec<u8>) {
        match (value, sql_type) {
            (Value::Null, _) => out.extend(self.options.null_literal.iter().flat_map(|literal| literal.bytes())),
            (Value::Decimal(unscaled), SqlType::Decimal { scale, .. }) => {
                number::write_decimal(unscaled, *scale, !self.options.scientific_decimals, out);
            }
            (Value::Bytes(bytes), _) if sql_type.is_nested() => {
                for (position, (member, of)) in members(sql_type, bytes).enumerate() {
                    out.extend(self.options.array_delimiter.bytes().filter(|_| position > 0));
                    self.write(member, of, out);
                }
            }
            _ => write_text(value, sql_type, out),
        }
    }

    /// Quotes the end of `out` if it is long, or has any character up to the delimiter or the quote.
    fn quote_from(&self, start: usize, out: &mut Vec<u8>) {
        let CsvOptions { delimiter, quote: Some(quote), escape, allow_comments, .. } = self.options else { return };
        let text = &out[start..];
        let needs_quotes = text.iter().any(|&byte| byte <= delimiter.max(quote) || Some(byte) == escape)
            || (allow_comments && text.starts_with(b"#"))
            || (text.len() > MAX_UNQUOTED_CHARS
                && String::from_utf8_lossy(text).encode_utf16().count() > MAX_UNQUOTED_CHARS);
        if needs_quotes {
            let text = out.split_off(start);
            let doubled = |byte| std::iter::repeat_n(byte, 1 + usize::from(byte == quote || Some(byte) == escape));
            out.push(quote);
            out.extend(text.into_iter().flat_map(doubled));
            out.push(quote);
        }
    }
}
