//! Records into a source's columns: fields of the value, fields of the key, and metadata.
//!
//! A record yields all of its rows or none of them.

use arrow::datatypes::SchemaRef;
use skidway_plan::{SourceField, SourceMetadata, SourceSpec};
use skidway_protocol::batch::{BatchHeader, Record};

use crate::Failure;
use crate::column::{ColumnBuilder, Value};
use crate::format::{self, DecodeError, Decoder};
use crate::rows::{BATCH_BYTES, BATCH_ROWS, Rows};
use crate::state::{Counters, Split};

pub(super) struct RecordDecoder {
    schema: SchemaRef,
    value: Part,
    /// `None` if no field of the key is used.
    key: Option<Part>,
    metadata: Vec<(SourceMetadata, ColumnBuilder)>,
    fields: Vec<SourceField>,
    rows: usize,
    bytes: usize,
}

/// The key or the value.
struct Part {
    name: &'static str,
    decoder: Box<dyn Decoder>,
    drops_bad_messages: bool,
    columns: Vec<ColumnBuilder>,
}

impl RecordDecoder {
    pub fn new(spec: &SourceSpec) -> Self {
        let (mut keys, mut values, mut metadata) = (Vec::new(), Vec::new(), Vec::new());
        for (field, column) in spec.fields.iter().zip(&spec.columns.columns) {
            let builder = ColumnBuilder::new(&column.sql_type);
            match field {
                SourceField::Key(name) => keys.push((name.clone(), builder)),
                SourceField::Value(name) => values.push((name.clone(), builder)),
                SourceField::Metadata(kind) => metadata.push((*kind, builder)),
            }
        }
        let part = |name, format, fields: Vec<_>| {
            let (names, columns) = fields.into_iter().unzip();
            let drops_bad_messages = format::drops_bad_messages(format);
            Part { name, decoder: format::decoder(format, names), drops_bad_messages, columns }
        };
        Self {
            schema: spec.columns.to_arrow(),
            value: part("value", &spec.value_format, values),
            key: spec.key_format.as_ref().filter(|_| !keys.is_empty()).map(|format| part("key", format, keys)),
            metadata,
            fields: spec.fields.clone(),
            rows: 0,
            bytes: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    /// Adds the record's rows, and returns its size. A record without a value has no rows.
    #[inline]
    pub fn push(
        &mut self,
        split: &Split,
        header: &BatchHeader,
        record: &Record<'_>,
        counters: &mut Counters,
    ) -> Result<usize, Failure> {
        counters.records_in += 1;
        let key_bytes = record.key.map_or(0, <[u8]>::len);
        let Some(value) = record.value else { return Ok(key_bytes) };
        let rows = match self.decode(record.key, value) {
            Ok(rows) => rows,
            Err((part, error)) if !part.drops_bad_messages => {
                let field = error.field.map(|field| format!(", field `{field}`")).unwrap_or_default();
                let (name, offset, cause) = (part.name, record.offset, error.cause);
                return Err(Failure::Fatal(format!(
                    "cannot decode the {name} of the record at {split}, offset {offset}{field}: {cause}"
                )));
            }
            Err(_) => {
                counters.bad_records += 1;
                let columns = self.key.iter_mut().chain([&mut self.value]).flat_map(|part| &mut part.columns);
                columns.for_each(|column| column.truncate(self.rows));
                0
            }
        };
        for (kind, column) in &mut self.metadata {
            let value = metadata(*kind, split, header, record);
            (0..rows).for_each(|_| column.push(value));
        }
        self.rows += rows;
        self.bytes += value.len() + key_bytes;
        Ok(value.len() + key_bytes)
    }

    pub fn finish(&mut self) -> Result<Rows, Failure> {
        let mut values = self.value.columns.iter_mut();
        let mut keys = self.key.iter_mut().flat_map(|part| &mut part.columns);
        let mut metadata = self.metadata.iter_mut().map(|(_, column)| column);
        let columns = self.fields.iter().filter_map(|field| match field {
            SourceField::Key(_) => keys.next(),
            SourceField::Value(_) => values.next(),
            SourceField::Metadata(_) => metadata.next(),
        });
        let columns = columns.map(ColumnBuilder::finish).collect::<Result<_, _>>()?;
        self.bytes = 0;
        Rows::inserts(&self.schema, columns, std::mem::take(&mut self.rows))
    }

    #[inline]
    fn decode(&mut self, key: Option<&[u8]>, value: &[u8]) -> Result<usize, (&Part, DecodeError)> {
        let rows = match self.value.decoder.decode(value, &mut self.value.columns) {
            Ok(rows) => rows,
            Err(error) => return Err((&self.value, error)),
        };
        let Some(part) = &mut self.key else { return Ok(rows) };
        for _ in 0..rows {
            match key.map(|key| part.decoder.decode(key, &mut part.columns)) {
                None => part.columns.iter_mut().for_each(|column| column.push(Value::Null)),
                Some(Ok(1)) => {}
                Some(Ok(_)) => return Err((part, DecodeError { field: None, cause: "it is not one row".into() })),
                Some(Err(error)) => return Err((part, error)),
            }
        }
        Ok(rows)
    }
}

fn metadata<'a>(kind: SourceMetadata, split: &'a Split, header: &BatchHeader, record: &Record<'_>) -> Value<'a> {
    match kind {
        SourceMetadata::Topic => Value::Bytes(split.topic.as_bytes()),
        SourceMetadata::Partition => Value::Int(split.partition.into()),
        SourceMetadata::Offset => Value::Int(record.offset.0),
        SourceMetadata::LeaderEpoch => Value::Int(header.leader_epoch.0.into()),
        SourceMetadata::Timestamp => Value::Int(record.timestamp),
        SourceMetadata::TimestampType if header.is_log_append_time() => Value::Bytes(b"LogAppendTime"),
        SourceMetadata::TimestampType => Value::Bytes(b"CreateTime"),
    }
}
