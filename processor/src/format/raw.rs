//! Flink's `raw` format: one field as text, as bytes, or as a number of fixed width.

use skidway_plan::{Charset, RowKind, SqlType};

use super::{DecodeError, Decoder, Encoder, PlacedField, Written};
use crate::column::{ColumnBuilder, ColumnView, Value};

const UTF16_BYTE_ORDER_MARK: u16 = 0xfeff;

pub(super) struct Raw {
    pub charset: Charset,
    pub little_endian: bool,
    pub field: PlacedField,
}

impl Decoder for Raw {
    fn decode(&mut self, message: &[u8], columns: &mut [ColumnBuilder]) -> Result<usize, DecodeError> {
        let Some(column) = columns.first_mut() else { return Ok(1) };
        let fault = |cause: String| DecodeError::of_field(&self.field.name, cause);
        match (&self.field.sql_type, self.charset) {
            (SqlType::Bytes, _) => column.push(Value::Bytes(message)),
            (SqlType::String, Charset::Utf8) if str::from_utf8(message).is_ok() => column.push(Value::Bytes(message)),
            (SqlType::String, charset) => {
                let cause =
                    || "it is not text in the table's 'raw.charset'; change that, or declare it as BYTES".into();
                column.push(Value::Bytes(transcoded(message, charset).ok_or_else(|| fault(cause()))?.as_bytes()));
            }
            (sql_type, _) if message.len() == width(sql_type) => column.push(self.number(message)),
            (sql_type, _) => {
                let (len, width) = (message.len(), width(sql_type));
                return Err(fault(format!(
                    "it has {len} bytes, and a raw {sql_type} has {width}; read digits as a STRING"
                )));
            }
        }
        Ok(1)
    }
}

impl Raw {
    fn number(&self, bytes: &[u8]) -> Value<'static> {
        let push = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits = if self.little_endian { bytes.iter().rfold(0, push) } else { bytes.iter().fold(0, push) };
        let unused_bits = 64 - 8 * bytes.len();
        match self.field.sql_type {
            SqlType::Boolean => Value::Int((bits != 0).into()),
            SqlType::Float => Value::Float(f32::from_bits(bits as u32).into()),
            SqlType::Double => Value::Float(f64::from_bits(bits)),
            _ => Value::Int((bits << unused_bits).cast_signed() >> unused_bits),
        }
    }
}

impl Encoder for Raw {
    fn encode(&self, columns: &[ColumnView], row: usize, _: RowKind, out: &mut Vec<u8>) -> Result<Written, String> {
        let sql_type = &self.field.sql_type;
        let bits = match self.field.column.map_or(Value::Null, |column| columns[column].get(row)) {
            Value::Null | Value::Decimal(_) => return Ok(Written::Null),
            Value::Bytes(bytes) => {
                write_text(bytes, if *sql_type == SqlType::String { self.charset } else { Charset::Utf8 }, out);
                return Ok(Written::Message);
            }
            Value::Int(value) => value.cast_unsigned(),
            Value::Float(value) if *sql_type == SqlType::Float => (value as f32).to_bits().into(),
            Value::Float(value) => value.to_bits(),
        };
        let bytes = &bits.to_le_bytes()[..width(sql_type)];
        if self.little_endian {
            out.extend(bytes)
        } else {
            out.extend(bytes.iter().rev())
        }
        Ok(Written::Message)
    }
}

fn width(sql_type: &SqlType) -> usize {
    match sql_type {
        SqlType::Boolean | SqlType::TinyInt => 1,
        SqlType::SmallInt => 2,
        SqlType::Int | SqlType::Float => 4,
        _ => 8,
    }
}

fn transcoded(bytes: &[u8], charset: Charset) -> Option<String> {
    let (bytes, unit): (_, fn([u8; 2]) -> u16) = match (charset, bytes) {
        (Charset::Utf8, _) => return String::from_utf8(bytes.into()).ok(),
        (Charset::Ascii, _) if !bytes.is_ascii() => return None,
        (Charset::Ascii | Charset::Latin1, _) => return Some(bytes.iter().copied().map(char::from).collect()),
        (Charset::Utf16, [0xff, 0xfe, rest @ ..]) | (Charset::Utf16LittleEndian, rest) => (rest, u16::from_le_bytes),
        (Charset::Utf16, [0xfe, 0xff, rest @ ..]) | (Charset::Utf16 | Charset::Utf16BigEndian, rest) => {
            (rest, u16::from_be_bytes)
        }
    };
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

/// As in Java, a character that the charset lacks is written as `?`.
fn write_text(utf8: &[u8], charset: Charset, out: &mut Vec<u8>) {
    let text = || String::from_utf8_lossy(utf8);
    let narrowed = |greatest| move |char| u8::try_from(char).ok().filter(|byte| *byte <= greatest).unwrap_or(b'?');
    match charset {
        Charset::Utf8 => out.extend_from_slice(utf8),
        Charset::Ascii => out.extend(text().chars().map(narrowed(0x7f))),
        Charset::Latin1 => out.extend(text().chars().map(narrowed(0xff))),
        Charset::Utf16LittleEndian => out.extend(text().encode_utf16().flat_map(u16::to_le_bytes)),
        Charset::Utf16 | Charset::Utf16BigEndian => {
            let mark = (charset == Charset::Utf16 && !utf8.is_empty()).then_some(UTF16_BYTE_ORDER_MARK);
            out.extend(mark.into_iter().chain(text().encode_utf16()).flat_map(u16::to_be_bytes));
        }
    }
}
