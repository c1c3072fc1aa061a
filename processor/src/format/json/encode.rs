//! Rows as JSON objects, byte for byte as Flink writes them: a key's bytes choose its partition.

use std::io::Write;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use skidway_plan::{JsonOptions, MapNullKey, RowKind, SqlType, TimestampStandard};

use crate::column::{ColumnView, Value};
use crate::format::{EncodedField, Encoder, Written, calendar, number};
use crate::nested::members;

pub(in crate::format) struct JsonEncoder {
    /// Each field, after its `"name":`.
    fields: Vec<(Vec<u8>, EncodedField)>,
    options: JsonOptions,
}

impl Encoder for JsonEncoder {
    fn encode(&self, columns: &[ColumnView], row: usize, _: RowKind, out: &mut Vec<u8>) -> Result<Written, String> {
        let mut separator = b'{';
        for (label, field) in &self.fields {
            let value = columns[field.column].get(row);
            if !(self.options.ignore_null_fields && matches!(value, Value::Null)) {
                out.push(std::mem::replace(&mut separator, b','));
                out.extend_from_slice(label);
                self.write(value, &field.sql_type, out).map_err(|NullKey| null_key(&field.name))?;
            }
        }
        if separator == b'{' {
            out.push(separator);
        }
        out.push(b'}');
        Ok(Written::Message)
    }
}

/// A map has a NULL key, and the options give no way to write it.
struct NullKey;

#[cold]
fn null_key(field: &str) -> String {
    format!("a map in `{field}` has a NULL key; set 'json.map-null-key.mode' to 'DROP' or 'LITERAL'")
}

impl JsonEncoder {
    pub fn new(options: &JsonOptions, fields: Vec<EncodedField>) -> Self {
        let labelled = |field: EncodedField| {
            let mut label = Vec::new();
            write_string(field.name.as_bytes(), &mut label);
            label.push(b':');
            (label, field)
        };
        Self { fields: fields.into_iter().map(labelled).collect(), options: options.clone() }
    }

    #[inline(always)]
    fn write(&self, value: Value<'_>, sql_type: &SqlType, out: &mut Vec<u8>) -> Result<(), NullKey> {
        match (value, sql_type) {
            (Value::Null, _) => out.extend_from_slice(b"null"),
            (Value::Int(value), SqlType::Boolean) => out.extend_from_slice(if value == 0 { b"false" } else { b"true" }),
            (Value::Int(days), SqlType::Date) => quoted(out, |out| calendar::write_date(days, out)),
            (Value::Int(millis), SqlType::Time(_)) => quoted(out, |out| calendar::write_time(millis, 1_000, out)),
            (Value::Int(value), SqlType::Timestamp(precision) | SqlType::TimestampLtz(precision)) => {
                let separator = if self.options.timestamp_standard == TimestampStandard::Sql { b' ' } else { b'T' };
                quoted(out, |out| {
                    calendar::write_timestamp(value, calendar::units_per_second(*precision), separator, out);
                    out.extend(matches!(sql_type, SqlType::TimestampLtz(_)).then_some(b'Z'));
                });
            }
            (Value::Int(value), _) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            (Value::Float(value), _) if value.is_nan() => out.extend_from_slice(b"\"NaN\""),
            (Value::Float(f64::INFINITY), _) => out.extend_from_slice(b"\"Infinity\""),
            (Value::Float(f64::NEG_INFINITY), _) => out.extend_from_slice(b"\"-Infinity\""),
            (Value::Float(value), SqlType::Float) => number::write_float(value as f32, out),
            (Value::Float(value), _) => number::write_float(value, out),
            (Value::Decimal(unscaled), SqlType::Decimal { scale, .. }) => {
                number::write_decimal(unscaled, *scale, self.options.decimal_as_plain_number, out);
            }
            (Value::Decimal(_), _) => unreachable!("only a DECIMAL column holds decimals"),
            (Value::Bytes(text), SqlType::String) => write_string(text, out),
            (Value::Bytes(bytes), SqlType::Bytes) => {
                write!(out, "\"{}\"", Base64Display::new(bytes, &STANDARD)).expect("a vector takes any bytes");
            }
            (Value::Bytes(bytes), _) => return self.write_nested(bytes, sql_type, out),
        }
        Ok(())
    }

    #[inline(never)]
    fn write_nested(&self, bytes: &[u8], sql_type: &SqlType, out: &mut Vec<u8>) -> Result<(), NullKey> {
        let [open, close] = if matches!(sql_type, SqlType::Array(_)) { *b"[]" } else { *b"{}" };
        out.push(open);
        let (start, mut members) = (out.len(), members(sql_type, bytes).enumerate());
        while let Some((position, mut member)) = members.next() {
            let name = match sql_type {
                SqlType::Row(_) if self.options.ignore_null_fields && member.0 == Value::Null => continue,
                SqlType::Row(fields) => Some(fields[position].0.as_bytes()),
                SqlType::Map(..) => {
                    let (key, _) = std::mem::replace(&mut member, members.next().expect("a key has a value").1);
                    match (key.bytes(), &self.options.map_null_key) {
                        (Some(key), _) => Some(key),
                        (None, MapNullKey::Literal(text)) => Some(text.as_bytes()),
                        (None, MapNullKey::Drop) => continue,
                        (None, MapNullKey::Fail) => return Err(NullKey),
                    }
                }
                _ => None,
            };
            if out.len() > start {
                out.push(b',');
            }
            if let Some(name) = name {
                write_string(name, out);
                out.push(b':');
            }
            self.write(member.0, member.1, out)?;
        }
        out.push(close);
        Ok(())
    }
}

#[inline]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

/// Escapes what JSON requires, and also characters outside the basic plane. `text` is UTF-8.
fn write_string(mut text: &[u8], out: &mut Vec<u8>) {
    let special = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\') | (*byte >= 0xf0);
    out.push(b'"');
    // The first scan has no early exit, so that it vectorises.
    if text.iter().fold(false, |found, byte| found | special(byte)) {
        while let Some(at) = text.iter().position(special) {
            let width = if text[at] >= 0xf0 { 4 } else { 1 };
            out.extend_from_slice(&text[..at]);
            write_escape(&text[at..at + width], out);
            text = &text[at + width..];
        }
    }
    out.extend_from_slice(text);
    out.push(b'"');
}

fn write_escape(character: &[u8], out: &mut Vec<u8>) {
    let letter = match character[0] {
        byte @ (b'"' | b'\\') => byte,
        0x08 => b'b',
        b'\t' => b't',
        b'\n' => b'n',
        0x0c => b'f',
        b'\r' => b'r',
        _ => {
            for unit in String::from_utf8_lossy(character).encode_utf16() {
                write!(out, "\\u{unit:04X}").expect("a vector takes any bytes");
            }
            return;
        }
    };
    out.extend_from_slice(&[b'\\', letter]);
}
