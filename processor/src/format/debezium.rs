//! Flink's `debezium-json` format: a change as `{"before": ..., "after": ..., "op": ...}`.
//!
//! An update is read as two rows, and each row is written as a delete or a create.

use jiter::{Jiter, JiterError, Peek};
use skidway_plan::{EnvelopeField, JsonOptions, RowKind};

use super::json::{JsonDecoder, JsonEncoder};
use super::{BYTE_ORDER_MARK, DecodeError, Decoder, EncodedField, Encoder, Written};
use crate::column::{ColumnBuilder, ColumnView};

pub(super) struct DebeziumDecoder {
    schema_include: bool,
    row: JsonDecoder,
    /// For each of the last columns, the object that holds its field, and the field's reader.
    envelope: Vec<(Holder, JsonDecoder)>,
    kinds: &'static [RowKind],
}

#[derive(Clone, Copy)]
enum Holder {
    Message,
    Payload,
    Source,
}

impl DebeziumDecoder {
    pub fn new(options: &JsonOptions, schema_include: bool, fields: Vec<String>, envelope: &[EnvelopeField]) -> Self {
        let reader = |field: &EnvelopeField| {
            let (holder, name) = match field {
                EnvelopeField::Schema => (Holder::Message, "schema"),
                EnvelopeField::IngestionTimestamp => (Holder::Payload, "ts_ms"),
                EnvelopeField::SourceProperties => (Holder::Payload, "source"),
                EnvelopeField::SourceTimestamp => (Holder::Source, "ts_ms"),
                EnvelopeField::SourceDatabase => (Holder::Source, "db"),
                EnvelopeField::SourceSchema => (Holder::Source, "schema"),
                EnvelopeField::SourceTable => (Holder::Source, "table"),
            };
            (holder, JsonDecoder::new(options, vec![name.into()]))
        };
        let envelope = envelope.iter().map(reader).collect();
        Self { schema_include, row: JsonDecoder::new(options, fields), envelope, kinds: &[] }
    }
}

impl Decoder for DebeziumDecoder {
    fn decode(&mut self, message: &[u8], columns: &mut [ColumnBuilder]) -> Result<usize, DecodeError> {
        self.kinds = &[];
        let message = message.strip_prefix(BYTE_ORDER_MARK).unwrap_or(message);
        if message.is_empty() {
            return Ok(0);
        }
        let payload = match self.schema_include {
            true => members(message, ["payload"])?[0].ok_or_else(|| {
                DecodeError::of_field("payload", "it is missing; without a schema, 'schema-include' must be 'false'")
            })?,
            false => message,
        };
        let [before, after, op, source, wrapped] = members(payload, ["before", "after", "op", "source", "payload"])?;
        let kinds: &[RowKind] = match op {
            Some(br#""c""# | br#""r""#) => &[RowKind::Insert],
            Some(br#""u""#) => &[RowKind::UpdateBefore, RowKind::UpdateAfter],
            Some(br#""d""#) => &[RowKind::Delete],
            Some(_) => return Err(DecodeError::of_field("op", r#"it is not "c", "r", "u" or "d""#)),
            None if wrapped.is_some() => {
                return Err(DecodeError::of_message(
                    "it has a schema around it; set 'debezium-json.schema-include' to 'true'",
                ));
            }
            None => return Err(DecodeError::of_field("op", "it is missing")),
        };
        let (fields, metadata) = columns.split_at_mut(columns.len() - self.envelope.len());
        for kind in kinds {
            let (name, row) = if kind.is_retraction() { ("before", before) } else { ("after", after) };
            let row = row.filter(|row| row.starts_with(b"{")).ok_or_else(|| {
                let advice =
                    if kind.is_retraction() { "; in Postgres, set the table's REPLICA IDENTITY to FULL" } else { "" };
                DecodeError::of_field(name, format!("it holds no row{advice}"))
            })?;
            self.row.decode(row, fields)?;
            for ((holder, reader), column) in self.envelope.iter_mut().zip(&mut *metadata) {
                let object = match holder {
                    Holder::Message => message,
                    Holder::Payload => payload,
                    Holder::Source => source.filter(|source| source.starts_with(b"{")).unwrap_or(b"{}"),
                };
                reader.decode(object, std::slice::from_mut(column))?;
            }
        }
        self.kinds = kinds;
        Ok(kinds.len())
    }

    fn kinds(&self) -> &'static [RowKind] {
        self.kinds
    }
}

/// The text of each of these members of a JSON object, unless it is missing or null.
fn members<'a, const N: usize>(object: &'a [u8], names: [&str; N]) -> Result<[Option<&'a [u8]>; N], DecodeError> {
    let scan = || -> Result<_, JiterError> {
        let (mut json, mut found) = (Jiter::new(object), [None; N]);
        let mut next = json.next_object()?;
        while let Some(name) = next {
            let wanted = names.iter().position(|wanted| *wanted == name);
            let (peek, start) = (json.peek()?, json.current_index());
            json.known_skip(peek)?;
            if let Some(wanted) = wanted {
                found[wanted] = (peek != Peek::Null).then(|| &object[start..json.current_index()]);
            }
            next = json.next_key()?;
        }
        json.finish().map(|()| found)
    };
    scan().map_err(|error| DecodeError::of_message(format!("it is not a JSON object: {error}")))
}

pub(super) struct DebeziumEncoder {
    row: JsonEncoder,
    ignore_null_fields: bool,
}

impl DebeziumEncoder {
    pub fn new(options: &JsonOptions, fields: Vec<EncodedField>) -> Self {
        Self { row: JsonEncoder::new(options, fields), ignore_null_fields: options.ignore_null_fields }
    }
}

impl Encoder for DebeziumEncoder {
    fn encode(&self, columns: &[ColumnView], row: usize, kind: RowKind, out: &mut Vec<u8>) -> Result<Written, String> {
        let (start, end) = match (kind.is_retraction(), self.ignore_null_fields) {
            (false, false) => (r#"{"before":null,"after":"#, r#","op":"c"}"#),
            (false, true) => (r#"{"after":"#, r#","op":"c"}"#),
            (true, false) => (r#"{"before":"#, r#","after":null,"op":"d"}"#),
            (true, true) => (r#"{"before":"#, r#","op":"d"}"#),
        };
        out.extend_from_slice(start.as_bytes());
        self.row.encode(columns, row, kind, out)?;
        out.extend_from_slice(end.as_bytes());
        Ok(Written::Message)
    }
}
