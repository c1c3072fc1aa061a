//! CSV messages into columns.
//!
//! The splitting is by hand because CSV libraries mend an unclosed quote in silence, and here it must be an error.

use skidway_plan::{CsvOptions, SqlType};

use crate::column::{ColumnBuilder, Lane, Value};
use crate::format::scalar::{Token, TokenKind};
use crate::format::{BYTE_ORDER_MARK, DecodeError, Decoder, PlacedField};
use crate::key;
use crate::nested::{enclose, member_type};

pub(in crate::format) struct CsvDecoder {
    options: CsvOptions,
    fields: Vec<PlacedField>,
    /// The current field, without its quotes and escapes.
    text: Vec<u8>,
    value: Vec<u8>,
}

impl Decoder for CsvDecoder {
    fn decode(&mut self, message: &[u8], columns: &mut [ColumnBuilder]) -> Result<usize, DecodeError> {
        let (options, lenient) = (&self.options, self.options.ignore_parse_errors);
        let message = message.strip_prefix(BYTE_ORDER_MARK).unwrap_or(message);
        let mut rest = without_comments(message, options);
        if rest.is_empty() && !message.is_empty() {
            return Ok(0);
        }
        let (mut more, wanted) = (true, self.fields.len());
        for (position, field) in self.fields.iter().enumerate() {
            self.value.clear();
            if more {
                let fault = |cause: String| DecodeError::of_field(&field.name, cause);
                more = split_field(&mut rest, options, &mut self.text).map_err(|cause| fault(cause.into()))?;
                if field.column.is_some() {
                    convert(&self.text, &field.sql_type, options, &mut self.value).map_err(fault)?;
                }
            } else if !lenient {
                return Err(DecodeError::of_message(format!("it has {position} of the table's {wanted} fields")));
            }
            if let Some(column) = field.column {
                let value = key::decode(Lane::of(&field.sql_type), &mut self.value.as_slice());
                columns[column].push(value.unwrap_or(Value::Null));
            }
        }
        // One delimiter may follow the last field.
        if more && (split_field(&mut rest, options, &mut self.text) != Ok(false) || !self.text.trim_ascii().is_empty())
        {
            return Err(DecodeError::of_message(format!("it has more than the table's {wanted} fields")));
        }
        if !lenient && !without_comments(rest, options).trim_ascii().is_empty() {
            return Err(DecodeError::of_message("it has more than one line, and a message holds one row"));
        }
        Ok(1)
    }
}

impl CsvDecoder {
    pub fn new(options: &CsvOptions, fields: Vec<PlacedField>) -> Self {
        Self { options: options.clone(), fields, text: Vec::new(), value: Vec::new() }
    }
}

fn without_comments<'a>(mut lines: &'a [u8], options: &CsvOptions) -> &'a [u8] {
    while options.allow_comments && lines.trim_ascii_start().starts_with(b"#") {
        lines = lines.trim_ascii_start().splitn(2, |byte| *byte == b'\n').nth(1).unwrap_or_default();
    }
    lines
}

/// Moves one field from `rest` to `text`, and says whether a delimiter followed it.
fn split_field(rest: &mut &[u8], options: &CsvOptions, text: &mut Vec<u8>) -> Result<bool, &'static str> {
    text.clear();
    let is_next = |rest: &mut &[u8], byte| rest.first().copied() == byte && rest.split_off_first().is_some();
    let was_quoted = is_next(rest, options.quote);
    let mut quoted = was_quoted;
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            _ if quoted && Some(byte) == options.quote => {
                quoted = is_next(rest, options.quote);
                text.extend(quoted.then_some(byte));
            }
            _ if !quoted && byte == options.delimiter => return Ok(true),
            b'\r' | b'\n' if !quoted => return Ok(false),
            b' ' | b'\t' if was_quoted && !quoted => {}
            _ if was_quoted && !quoted => return Err("text follows its closing quote"),
            _ if Some(byte) == options.escape => {
                text.push(match *rest.split_off_first().ok_or("it ends in an escape")? {
                    b'0' => 0,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    other => other,
                })
            }
            _ => text.push(byte),
        }
    }
    if quoted { Err("its quote is never closed") } else { Ok(false) }
}

/// Appends a field's value, as a member of a nested value.
fn convert(text: &[u8], sql_type: &SqlType, options: &CsvOptions, out: &mut Vec<u8>) -> Result<(), String> {
    // A NULL is written as nothing unless it has a literal, so nothing is read as NULL where it can mean no more.
    let has_empty_value = matches!(sql_type, SqlType::String | SqlType::Bytes | SqlType::Array(_));
    let is_null = options.null_literal.as_ref().is_some_and(|literal| literal.as_bytes() == text)
        || (!has_empty_value && text.trim_ascii().is_empty());
    let (token, start) = (Token { kind: TokenKind::String, text }, out.len());
    let converted = match str::from_utf8(text) {
        _ if is_null => Ok(()),
        Err(_) => Err("it is not UTF-8".into()),
        Ok(text) if sql_type.is_nested() => enclose(out, |out| convert_members(text, sql_type, options, out)),
        Ok(_) => token
            .value(sql_type, &mut Vec::new())
            .map(|value| key::encode(value, out))
            .ok_or_else(|| token.complaint(sql_type)),
    };
    if is_null || (converted.is_err() && options.ignore_parse_errors) {
        out.truncate(start);
        key::encode(Value::Null, out);
        return Ok(());
    }
    converted
}

fn convert_members(text: &str, sql_type: &SqlType, options: &CsvOptions, out: &mut Vec<u8>) -> Result<(), String> {
    let members = || text.split(&options.array_delimiter).filter(|_| !text.is_empty());
    if let SqlType::Row(fields) = sql_type
        && members().count() != fields.len()
    {
        return Err(format!("it has {} members, and its ROW has {}", members().count(), fields.len()));
    }
    members()
        .enumerate()
        .try_for_each(|(position, member)| convert(member.as_bytes(), member_type(sql_type, position), options, out))
}
