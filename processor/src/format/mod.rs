//! Formats: the bytes of a record's key or value, to and from columns.

mod calendar;
mod json;
mod number;

use skidway_plan::{Format, SqlType};

use crate::column::{ColumnBuilder, ColumnView};

pub(crate) trait Decoder: Send {
    /// Appends the rows of one message to `columns`, one per field, and says how many there were.
    /// After an error the columns may be ragged, and the caller truncates them.
    fn decode(&mut self, message: &[u8], columns: &mut [ColumnBuilder]) -> Result<usize, DecodeError>;
}

pub(crate) trait Encoder: Send {
    /// Appends the message for one row. `columns` are all of the sink's.
    fn encode(&self, columns: &[ColumnView], row: usize, out: &mut Vec<u8>);
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct DecodeError {
    /// `None` if the message as a whole is at fault.
    pub field: Option<String>,
    pub cause: String,
}

pub(crate) struct EncodedField {
    pub name: String,
    pub column: usize,
    pub sql_type: SqlType,
}

pub(crate) fn decoder(format: &Format, fields: Vec<String>) -> Box<dyn Decoder> {
    match format {
        Format::Json(options) => Box::new(json::JsonDecoder::new(options, fields)),
    }
}

pub(crate) fn encoder(format: &Format, fields: Vec<EncodedField>) -> Box<dyn Encoder> {
    match format {
        Format::Json(options) => Box::new(json::JsonEncoder::new(options, fields)),
    }
}

/// Whether a message that cannot be decoded is dropped and counted, instead of failing the job.
pub(crate) fn drops_bad_messages(format: &Format) -> bool {
    match format {
        Format::Json(options) => options.ignore_parse_errors,
    }
}
