//! Formats: the bytes of a record's key or value, to and from columns.
//!
//! A message is read as its producer meant it, or not at all. No decoder allocates by a length that a
//! message merely claims, or recurses deeper than its columns' types.

mod avro;
mod calendar;
mod csv;
mod debezium;
mod json;
mod number;
mod raw;
mod scalar;
#[cfg(test)]
mod tests;

pub(crate) use scalar::write_text;
use skidway_plan::{Column, EnvelopeField, Format, RowKind, SqlType};

use crate::column::{ColumnBuilder, ColumnView};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(crate) trait Decoder: Send {
    /// Appends the rows of one message to `columns`, one per field, and says how many there were.
    /// After an error the columns may be ragged, and the caller truncates them.
    fn decode(&mut self, message: &[u8], columns: &mut [ColumnBuilder]) -> Result<usize, DecodeError>;

    /// Those of the last message's rows, or none in a format that has only inserts.
    fn kinds(&self) -> &'static [RowKind] {
        &[]
    }
}

pub(crate) trait Encoder: Send {
    /// Appends the message for one row. `columns` are all of the sink's. The error is the cause.
    fn encode(&self, columns: &[ColumnView], row: usize, kind: RowKind, out: &mut Vec<u8>) -> Result<Written, String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Written {
    Message,
    /// The record is to have no key, or no value.
    Null,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct DecodeError {
    /// `None` if the message as a whole is at fault.
    pub field: Option<String>,
    pub cause: String,
}

impl DecodeError {
    pub fn of_message(cause: impl Into<String>) -> Self {
        Self { field: None, cause: cause.into() }
    }

    pub fn of_field(field: &str, cause: impl Into<String>) -> Self {
        Self { field: Some(field.into()), cause: cause.into() }
    }
}

pub(crate) struct EncodedField {
    pub name: String,
    pub column: usize,
    pub sql_type: SqlType,
}

/// A field of a format that goes by position.
struct PlacedField {
    name: String,
    sql_type: SqlType,
    /// `None` if the job does not use it.
    column: Option<usize>,
}

/// Decodes `fields`, and after them `envelope`, from messages that hold `layout`.
pub(crate) fn decoder(
    format: &Format,
    layout: &[Column],
    fields: Vec<String>,
    envelope: &[EnvelopeField],
) -> Box<dyn Decoder> {
    let place = |field: &Column| PlacedField {
        name: field.name.clone(),
        sql_type: field.sql_type.clone(),
        column: fields.iter().position(|name| *name == field.name),
    };
    let placed = || layout.iter().map(place).collect();
    match format {
        Format::Json(options) => Box::new(json::JsonDecoder::new(options, fields)),
        Format::DebeziumJson { json, schema_include } => {
            Box::new(debezium::DebeziumDecoder::new(json, *schema_include, fields, envelope))
        }
        Format::Csv(options) => Box::new(csv::CsvDecoder::new(options, placed())),
        &Format::Raw { charset, little_endian } => {
            Box::new(raw::Raw { charset, little_endian, field: place(&layout[0]) })
        }
        Format::Avro { nullable } => Box::new(avro::Avro::new(placed(), nullable)),
    }
}

pub(crate) fn encoder(format: &Format, fields: Vec<EncodedField>) -> Box<dyn Encoder> {
    let place = |EncodedField { name, column, sql_type }| PlacedField { name, sql_type, column: Some(column) };
    match format {
        Format::Json(options) => Box::new(json::JsonEncoder::new(options, fields)),
        Format::DebeziumJson { json, .. } => Box::new(debezium::DebeziumEncoder::new(json, fields)),
        Format::Csv(options) => Box::new(csv::CsvEncoder::new(options, fields)),
        &Format::Raw { charset, little_endian } => {
            let field = fields.into_iter().map(place).next().expect("a raw payload has one field");
            Box::new(raw::Raw { charset, little_endian, field })
        }
        Format::Avro { nullable } => Box::new(avro::Avro::new(fields.into_iter().map(place).collect(), nullable)),
    }
}

/// Whether a message that cannot be decoded is dropped and counted, instead of failing the job.
pub(crate) fn drops_bad_messages(format: &Format) -> bool {
    match format {
        Format::Json(options) | Format::DebeziumJson { json: options, .. } => options.ignore_parse_errors,
        Format::Csv(options) => options.ignore_parse_errors,
        Format::Raw { .. } | Format::Avro { .. } => false,
    }
}
