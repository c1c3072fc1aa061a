//! Records into a source's columns: fields of the value, fields of the key, and metadata.
//!
//! A record yields all of its rows or none of them.

use arrow::datatypes::SchemaRef;
use skidway_plan::{BadRecord, Format, JobSettings, RowKind, Skip, SourceField, SourceMetadata, SourceSpec};
use skidway_protocol::batch::{BatchHeader, Record};

use crate::column::{ColumnBuilder, Value};
use crate::dead_letter::{DeadLetter, Origins, Reason, write_origin};
use crate::format::{self, DecodeError, Decoder};
use crate::operator::{Effects, Need};
use crate::rows::{BATCH_BYTES, BATCH_ROWS, Rows};
use crate::state::Split;
use crate::{Failure, key};

pub(super) struct RecordDecoder {
    schema: SchemaRef,
    /// The key's fields, the value's, its envelope's, and the record's metadata, in that order.
    columns: Vec<ColumnBuilder>,
    /// Where each of the source's columns is among those.
    order: Vec<usize>,
    key: Option<Part>,
    value: Part,
    /// In an upsert table, the names of the first columns, which are its primary key.
    primary_key: Option<Vec<String>>,
    /// Whether a record without a value has a row all the same.
    reads_null_values: bool,
    metadata: Vec<SourceMetadata>,
    /// One for each row, or none if all are inserts.
    kinds: Vec<RowKind>,
    has_dead_letter_topic: bool,
    skipped: Vec<BadRecord>,
    /// Kept only if a row can be late, and would then be a dead letter.
    origins: Option<Origins>,
    scratch: Vec<u8>,
    rows: usize,
    bytes: usize,
}

/// The key or the value.
struct Part {
    name: &'static str,
    decoder: Box<dyn Decoder>,
    drops_bad_messages: bool,
    /// The key's and the value's overlap if an upsert table has its key in both: the value's counts, where there is one.
    columns: std::ops::Range<usize>,
}

struct Fault {
    part: &'static str,
    drops_the_message: bool,
    error: DecodeError,
}

impl Part {
    fn fault(&self, error: DecodeError) -> Box<Fault> {
        Box::new(Fault { part: self.name, drops_the_message: self.drops_bad_messages, error })
    }

    #[inline]
    fn decode(&mut self, message: Option<&[u8]>, columns: &mut [ColumnBuilder]) -> Result<usize, Box<Fault>> {
        let columns = &mut columns[self.columns.clone()];
        let Some(message) = message else {
            columns.iter_mut().for_each(|column| column.push(Value::Null));
            return Ok(1);
        };
        self.decoder.decode(message, columns).map_err(|error| self.fault(error))
    }

    fn decode_key(&mut self, key: Option<&[u8]>, columns: &mut [ColumnBuilder]) -> Result<(), Box<Fault>> {
        match self.decode(key, columns)? {
            1 => Ok(()),
            _ => Err(self.fault(DecodeError::of_message("it is not one row"))),
        }
    }
}

impl RecordDecoder {
    pub fn new(spec: &SourceSpec, settings: &JobSettings) -> Self {
        let has_dead_letter_topic = settings.dead_letter_topic.is_some();
        let skipped = settings.skips.iter().filter_map(|skip| match skip {
            Skip::Record(record) if record.table == spec.table => Some(record.clone()),
            _ => None,
        });
        let key_is_in_value = spec.upsert && !spec.fields.iter().any(|field| matches!(field, SourceField::Key(_)));
        let mut sorted: Vec<_> = spec.fields.iter().enumerate().collect();
        let rank = |field: &SourceField| match field {
            SourceField::Key(_) => 0,
            SourceField::Value(name) if key_is_in_value && spec.key_layout.iter().any(|key| key.name == *name) => 0,
            SourceField::Value(_) => 1,
            SourceField::Envelope(_) => 2,
            SourceField::Metadata(_) => 3,
        };
        sorted.sort_by_key(|(_, field)| rank(field));
        let (mut order, mut names, mut envelope, mut metadata) =
            (vec![0; sorted.len()], Vec::new(), Vec::new(), Vec::new());
        for (place, (column, field)) in sorted.iter().enumerate() {
            order[*column] = place;
            match field {
                SourceField::Key(name) | SourceField::Value(name) => names.push(name.clone()),
                SourceField::Envelope(field) => envelope.push(*field),
                SourceField::Metadata(kind) => metadata.push(*kind),
            }
        }
        let keys = spec.fields.iter().filter(|field| rank(field) == 0).count();
        let part = |name, format, layout, fields: std::ops::Range<usize>, envelope: &[_]| Part {
            name,
            decoder: format::decoder(format, layout, names[fields.clone()].to_vec(), envelope),
            drops_bad_messages: format::drops_bad_messages(format),
            columns: fields.start..fields.end + envelope.len(),
        };
        let values = if key_is_in_value { 0 } else { keys }..names.len();
        Self {
            schema: spec.columns.to_arrow(),
            columns: sorted
                .iter()
                .map(|(column, _)| ColumnBuilder::new(&spec.columns.columns[*column].sql_type))
                .collect(),
            order,
            key: spec
                .key_format
                .as_ref()
                .filter(|_| keys > 0)
                .map(|format| part("key", format, &spec.key_layout, 0..keys, &[])),
            value: part("value", &spec.value_format, &spec.value_layout, values, &envelope),
            primary_key: spec.upsert.then(|| names[..keys].to_vec()),
            reads_null_values: matches!(spec.value_format, Format::Raw { .. }),
            metadata,
            kinds: Vec::new(),
            has_dead_letter_topic,
            skipped: skipped.collect(),
            origins: (has_dead_letter_topic && spec.watermark.is_some()).then(Origins::default),
            scratch: Vec::new(),
            rows: 0,
            bytes: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    /// Adds the record's rows, and returns its size.
    #[inline]
    pub fn push(
        &mut self,
        split: &Split,
        header: &BatchHeader,
        record: &Record<'_>,
        effects: &mut Effects,
    ) -> Result<usize, Failure> {
        effects.counters.records_in += 1;
        let mut bytes = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
        if !self.skipped.is_empty() && self.skips(split, record, effects) {
            return Ok(bytes);
        }
        let decoded = if self.primary_key.is_some() { self.decode_upsert(record) } else { self.decode(record) };
        let rows = match decoded {
            Ok(rows) => rows,
            Err(fault) => self.reject(*fault, split, record, effects).map(|()| 0)?,
        };
        for (kind, column) in self.metadata.iter().zip(&mut self.columns[self.value.columns.end..]) {
            let value = metadata(*kind, split, header, record, &mut self.scratch);
            (0..rows).for_each(|_| column.push(value));
            bytes += rows * value.bytes().map_or(0, <[u8]>::len);
        }
        if let Some(origins) = &mut self.origins {
            self.scratch.clear();
            write_origin(split, record, &mut self.scratch);
            origins.push(&self.scratch, rows);
            self.bytes += self.scratch.len();
        }
        self.rows += rows;
        self.bytes += bytes;
        Ok(bytes)
    }

    pub fn finish(&mut self) -> Result<Rows, Failure> {
        let columns = self.order.iter().map(|&place| self.columns[place].finish()).collect::<Result<_, _>>()?;
        self.bytes = 0;
        Ok(Rows {
            kinds: (!self.kinds.is_empty()).then(|| self.kinds.drain(..).collect()),
            origins: self.origins.as_mut().map(Origins::finish),
            ..Rows::inserts(&self.schema, columns, std::mem::take(&mut self.rows))?
        })
    }

    #[inline]
    fn decode(&mut self, record: &Record<'_>) -> Result<usize, Box<Fault>> {
        if record.value.is_none() && !self.reads_null_values {
            return Ok(0);
        }
        let rows = self.value.decode(record.value, &mut self.columns)?;
        if let Some(key) = &mut self.key {
            (0..rows).try_for_each(|_| key.decode_key(record.key, &mut self.columns))?;
        }
        self.kinds.extend_from_slice(self.value.decoder.kinds());
        Ok(rows)
    }

    fn decode_upsert(&mut self, record: &Record<'_>) -> Result<usize, Box<Fault>> {
        let (Some(key), Some(names)) = (&mut self.key, &self.primary_key) else {
            unreachable!("an upsert table has a key")
        };
        if record.key.is_none() {
            return Err(key.fault(DecodeError::of_message("there is none, and an upsert table needs one")));
        }
        let rows = self.value.decode(record.value, &mut self.columns)?;
        let from_key = record.value.is_none() || self.value.columns.start > 0;
        if from_key {
            self.columns[..names.len()].iter_mut().for_each(|column| column.truncate(self.rows));
            (0..rows).try_for_each(|_| key.decode_key(record.key, &mut self.columns))?;
        }
        if let Some((name, _)) = names.iter().zip(&self.columns).find(|(_, column)| column.has_null_from(self.rows)) {
            let cause = "it is missing or null, and is part of the PRIMARY KEY";
            return Err(match from_key {
                true => key.fault(DecodeError::of_field(name, cause)),
                false => self.value.fault(DecodeError::of_field(
                    name,
                    format!("{cause}; if only the key has it, set 'value.fields-include' to 'EXCEPT_KEY'"),
                )),
            });
        }
        self.kinds.extend(std::iter::repeat_n(
            if record.value.is_some() { RowKind::UpdateAfter } else { RowKind::Delete },
            rows,
        ));
        Ok(rows)
    }

    /// Drops the record if it is one of those to skip.
    fn skips(&self, split: &Split, record: &Record<'_>, effects: &mut Effects) -> bool {
        let place = (record.offset.0, split.partition, &split.topic);
        let Some(bad) = self.skipped.iter().find(|bad| (bad.offset, bad.partition, &bad.topic) == place) else {
            return false;
        };
        if self.has_dead_letter_topic {
            let mut origin = Vec::new();
            write_origin(split, record, &mut origin);
            effects.post(DeadLetter { origin, reason: Reason::Skipped(bad.cause.clone()) });
        }
        effects.count_bad(|| format!("the skipped record at {split}, offset {}: {}", record.offset, bad.cause));
        effects.raise(Need::Output);
        true
    }

    #[cold]
    fn reject(
        &mut self,
        fault: Fault,
        split: &Split,
        record: &Record<'_>,
        effects: &mut Effects,
    ) -> Result<(), Failure> {
        let Fault { part, drops_the_message, error: DecodeError { field, cause } } = fault;
        let field = field.map(|field| format!(", field `{field}`")).unwrap_or_default();
        if self.has_dead_letter_topic {
            let mut origin = Vec::new();
            write_origin(split, record, &mut origin);
            effects.post(DeadLetter { origin, reason: Reason::Undecodable(format!("{part}{field}: {cause}")) });
            effects.raise(Need::Output);
        } else if !drops_the_message {
            let offset = record.offset;
            return Err(Failure::Fatal(format!(
                "cannot decode the {part} of the record at {split}, offset {offset}{field}: {cause}"
            )));
        }
        effects.count_bad(|| format!("the {part} of the record at {split}, offset {}{field}: {cause}", record.offset));
        self.columns.iter_mut().for_each(|column| column.truncate(self.rows));
        Ok(())
    }
}

fn metadata<'a>(
    kind: SourceMetadata,
    split: &'a Split,
    header: &BatchHeader,
    record: &Record<'_>,
    scratch: &'a mut Vec<u8>,
) -> Value<'a> {
    match kind {
        SourceMetadata::Topic => Value::Bytes(split.topic.as_bytes()),
        SourceMetadata::Partition => Value::Int(split.partition.into()),
        SourceMetadata::Offset => Value::Int(record.offset.0),
        SourceMetadata::LeaderEpoch => Value::Int(header.leader_epoch.0.into()),
        SourceMetadata::Timestamp => Value::Int(record.timestamp),
        SourceMetadata::TimestampType if header.is_log_append_time() => Value::Bytes(b"LogAppendTime"),
        SourceMetadata::TimestampType => Value::Bytes(b"CreateTime"),
        SourceMetadata::Headers => {
            // The last of a name counts.
            let headers = record.headers.iter().map(|header| (String::from_utf8_lossy(header.key), header.value));
            scratch.clear();
            for (name, value) in headers.collect::<std::collections::BTreeMap<_, _>>() {
                key::encode(Value::Bytes(name.as_bytes()), scratch);
                key::encode(value.map_or(Value::Null, Value::Bytes), scratch);
            }
            Value::Bytes(scratch)
        }
    }
}
