//! Flink's `avro` format: one record in Avro's binary encoding, with no schema beside it.
//!
//! The schema is the table's, so values go straight between bytes and columns; Avro's libraries would
//! build a tree for each. Nothing marks a field, so any sign that the writer had another schema is an error.

use skidway_plan::{RowKind, SqlType};

use super::{DecodeError, Decoder, Encoder, PlacedField, Written};
use crate::column::{ColumnBuilder, ColumnView, Lane, Value};
use crate::key;
use crate::nested::{enclose, members};

const MILLIS_PER_DAY: i64 = 86_400_000;
const ENDS_EARLY: &str = "the message ends within it";

pub(super) struct Avro {
    fields: Vec<(PlacedField, Schema)>,
    value: Vec<u8>,
}

struct Schema {
    sql_type: SqlType,
    /// A union of null and the type, in that order.
    nullable: bool,
    members: Vec<Schema>,
}

impl Schema {
    fn new(sql_type: &SqlType, flags: &mut std::slice::Iter<'_, bool>) -> Self {
        let nullable = flags.next().is_none_or(|nullable| *nullable);
        let members = match sql_type {
            SqlType::Array(element) => vec![Self::new(element, flags)],
            SqlType::Map(key, value) => {
                vec![Self { nullable: false, ..Self::new(key, flags) }, Self::new(value, flags)]
            }
            SqlType::Row(fields) => fields.iter().map(|(_, of)| Self::new(of, flags)).collect(),
            _ => Vec::new(),
        };
        Self { sql_type: sql_type.clone(), nullable, members }
    }

    /// Moves one value from `input` to `out`, as a member of a nested value.
    fn read(&self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
        match if self.nullable { read_long(input)? } else { 1 } {
            0 => key::encode(Value::Null, out),
            1 if self.sql_type.is_nested() => enclose(out, |out| self.read_members(input, out))?,
            1 => key::encode(read_scalar(&self.sql_type, input)?, out),
            _ => return Err("it is neither null nor a value"),
        }
        Ok(())
    }

    fn read_members(&self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
        let mut read_item = |input: &mut &[u8]| self.members.iter().try_for_each(|member| member.read(input, out));
        if matches!(self.sql_type, SqlType::Row(_)) {
            return read_item(input);
        }
        loop {
            let count = read_long(input)?;
            if count == 0 {
                return Ok(());
            } else if count < 0 {
                // The block's size in bytes, which is for skipping it.
                read_long(input)?;
            }
            // Every item takes a byte, so a false count soon meets the end.
            (0..count.unsigned_abs()).try_for_each(|_| read_item(input))?;
        }
    }

    /// `None` for a NULL where the schema has no room for one.
    fn write(&self, value: Value<'_>, out: &mut Vec<u8>) -> Option<()> {
        if self.nullable {
            write_long((value != Value::Null).into(), out);
        }
        match (value, &self.sql_type) {
            (Value::Null, _) => return self.nullable.then_some(()),
            (Value::Int(value), SqlType::Boolean) => out.push(value as u8),
            (Value::Int(value), _) => write_long(value, out),
            (Value::Float(value), SqlType::Float) => out.extend((value as f32).to_le_bytes()),
            (Value::Float(value), _) => out.extend(value.to_le_bytes()),
            (Value::Decimal(unscaled), _) => {
                let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
                write_bytes(&unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..], out);
            }
            (Value::Bytes(bytes), SqlType::String | SqlType::Bytes) => write_bytes(bytes, out),
            (Value::Bytes(bytes), nested) => {
                let is_collection = !matches!(nested, SqlType::Row(_));
                if is_collection && !bytes.is_empty() {
                    write_long((members(nested, bytes).count() / self.members.len()) as i64, out);
                }
                let mut members = members(nested, bytes).zip(self.members.iter().cycle());
                members.try_for_each(|((value, _), schema)| schema.write(value, out))?;
                out.extend(is_collection.then_some(0));
            }
        }
        Some(())
    }
}

impl Avro {
    pub fn new(fields: Vec<PlacedField>, nullable: &[bool]) -> Self {
        let mut flags = nullable.iter();
        let schemas: Vec<_> = fields.iter().map(|field| Schema::new(&field.sql_type, &mut flags)).collect();
        Self { fields: fields.into_iter().zip(schemas).collect(), value: Vec::new() }
    }
}

impl Decoder for Avro {
    fn decode(&mut self, message: &[u8], columns: &mut [ColumnBuilder]) -> Result<usize, DecodeError> {
        let advised = |cause: &str| {
            let advice = match message {
                [b'O', b'b', b'j', 1, ..] => "the message is an Avro file, and must be a bare record",
                [0, 0, _, _, _, _, ..] => "the message may be for a schema registry, which is not supported",
                _ => "the table must have the writer's fields, in order, with NOT NULL where they are not optional",
            };
            format!("{cause}; {advice}")
        };
        let mut input = message;
        for (field, schema) in &self.fields {
            self.value.clear();
            let read = schema.read(&mut input, &mut self.value);
            read.map_err(|cause| DecodeError::of_field(&field.name, advised(cause)))?;
            if let Some(column) = field.column {
                let value = key::decode(Lane::of(&field.sql_type), &mut self.value.as_slice());
                columns[column].push(value.expect("one value was read"));
            }
        }
        if input.is_empty() { Ok(1) } else { Err(DecodeError::of_message(advised("bytes follow the last field"))) }
    }
}

impl Encoder for Avro {
    fn encode(&self, columns: &[ColumnView], row: usize, _: RowKind, out: &mut Vec<u8>) -> Result<Written, String> {
        for (field, schema) in &self.fields {
            let value = field.column.map_or(Value::Null, |column| columns[column].get(row));
            schema
                .write(value, out)
                .ok_or_else(|| format!("`{}` has a NULL where its Avro schema has none", field.name))?;
        }
        Ok(Written::Message)
    }
}

fn read_scalar<'a>(sql_type: &SqlType, input: &mut &'a [u8]) -> Result<Value<'a>, &'static str> {
    const OUT_OF_RANGE: &str = "it is out of its type's range";
    let range = match *sql_type {
        SqlType::Boolean => {
            let [byte] = key::take(input).ok_or(ENDS_EARLY)?;
            return if byte <= 1 { Ok(Value::Int(byte.into())) } else { Err("it is not a boolean") };
        }
        SqlType::Float => return Ok(Value::Float(f32::from_le_bytes(key::take(input).ok_or(ENDS_EARLY)?).into())),
        SqlType::Double => return Ok(Value::Float(f64::from_le_bytes(key::take(input).ok_or(ENDS_EARLY)?))),
        SqlType::Bytes => return read_bytes(input).map(Value::Bytes),
        SqlType::String => {
            let text = read_bytes(input)?;
            return str::from_utf8(text).map(|_| Value::Bytes(text)).map_err(|_| "it is not UTF-8");
        }
        SqlType::Decimal { precision, .. } => {
            let (first, rest) = read_bytes(input)?.split_first().ok_or("it has no digits")?;
            let push = |value: i128, byte: &u8| Some(value.checked_mul(256)? | i128::from(*byte));
            let unscaled = rest.iter().try_fold(first.cast_signed().into(), push);
            let fitting = unscaled.filter(|value| value.unsigned_abs() < 10u128.pow(precision.into()));
            return fitting.map(Value::Decimal).ok_or(OUT_OF_RANGE);
        }
        SqlType::TinyInt => i8::MIN.into()..=i8::MAX.into(),
        SqlType::SmallInt => i16::MIN.into()..=i16::MAX.into(),
        SqlType::Int | SqlType::Date => i32::MIN.into()..=i32::MAX.into(),
        SqlType::Time(_) => 0..=MILLIS_PER_DAY - 1,
        // Microseconds, which look the same, are caught by being past the year 9999.
        SqlType::Timestamp(_) | SqlType::TimestampLtz(_) => super::calendar::EPOCH_MILLIS,
        _ => i64::MIN..=i64::MAX,
    };
    Some(read_long(input)?).filter(|value| range.contains(value)).map(Value::Int).ok_or(OUT_OF_RANGE)
}

fn read_long(input: &mut &[u8]) -> Result<i64, &'static str> {
    let mut zigzag = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = input.split_off_first().ok_or(ENDS_EARLY)?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 && (shift < 63 || *byte <= 1) {
            return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        }
    }
    Err("a number in it has more than 64 bits")
}

fn read_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], &'static str> {
    let len = usize::try_from(read_long(input)?).map_err(|_| "its length is negative")?;
    input.split_off(..len).ok_or(ENDS_EARLY)
}

fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((value << 1) ^ (value >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}
