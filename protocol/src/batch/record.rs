//! The records of one batch, lent one at a time.
//!
//! Uncompressed records are read in place. Compressed ones pass through a buffer that holds one codec block or the
//! largest record. Nothing is allocated per record.

use super::{BatchError, BatchHeader};
use crate::Offset;
use crate::codec::Decompressed;
use crate::varint::{ByteSource, ENDS_EARLY};

pub(super) const NEGATIVE_LENGTH: BatchError = BatchError::Malformed("a record holds a negative length or count");
pub(super) const WRONG_LENGTH: BatchError = BatchError::Malformed("a record's fields do not fill its stated length");
pub(super) const EXTRA_RECORDS: BatchError = BatchError::Malformed("bytes follow the stated number of records");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// UTF-8 by convention, which Kafka does not enforce.
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// A record's headers, in order. They were checked when the record was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headers<'a> {
    pub(super) count: usize,
    pub(super) encoded: &'a [u8],
}

impl<'a> Headers<'a> {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = Header<'a>> + Clone + use<'a> {
        let mut rest = self.encoded;
        (0..self.count).map_while(move |_| header(&mut rest).ok())
    }
}

enum Body<'a> {
    Plain(&'a [u8]),
    Compressed(Box<Decompressed<'a>>),
}

pub struct RecordReader<'a> {
    body: Body<'a>,
    base_offset: Offset,
    base_timestamp: i64,
    log_append_time: Option<i64>,
    remaining: i32,
}

impl<'a> RecordReader<'a> {
    /// Reads `body`, the bytes that follow `header`.
    pub fn new(header: &BatchHeader, body: &'a [u8]) -> Self {
        // Kafka's cleaner can leave an emptied batch that names a codec and has no body.
        let stream = if body.is_empty() { None } else { Decompressed::new(header.codec(), body, i32::MAX as usize) };
        Self {
            body: stream.map_or(Body::Plain(body), |stream| Body::Compressed(Box::new(stream))),
            base_offset: header.base_offset,
            base_timestamp: header.base_timestamp,
            log_append_time: header.is_log_append_time().then_some(header.max_timestamp),
            remaining: header.record_count,
        }
    }

    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, BatchError> {
        if self.remaining <= 0 {
            let rest = match &mut self.body {
                Body::Plain(rest) => rest,
                Body::Compressed(stream) => stream.fill(1)?,
            };
            return if rest.is_empty() { Ok(None) } else { Err(EXTRA_RECORDS) };
        }
        self.remaining -= 1;
        let mut fields = match &mut self.body {
            Body::Plain(rest) => nullable_bytes(rest)?.ok_or(NEGATIVE_LENGTH)?,
            Body::Compressed(stream) => {
                let length = length(&mut **stream)?;
                stream.take(length)?
            }
        };
        fields.skip(1)?;
        let timestamp = self.base_timestamp.wrapping_add(fields.varlong()?);
        let offset = self.base_offset + i64::from(fields.varint()?);
        let (key, value) = (nullable_bytes(&mut fields)?, nullable_bytes(&mut fields)?);
        let headers = Headers { count: length(&mut fields)?, encoded: fields };
        for _ in 0..headers.count {
            header(&mut fields)?;
        }
        if !fields.is_empty() {
            return Err(WRONG_LENGTH);
        }
        Ok(Some(Record { offset, timestamp: self.log_append_time.unwrap_or(timestamp), key, value, headers }))
    }
}

#[inline(always)]
pub(super) fn length(source: &mut impl ByteSource) -> Result<usize, BatchError> {
    usize::try_from(source.varint()?).map_err(|_| NEGATIVE_LENGTH)
}

#[inline(always)]
pub(super) fn nullable_length(source: &mut impl ByteSource) -> Result<Option<usize>, BatchError> {
    match source.varint()? {
        -1 => Ok(None),
        length => usize::try_from(length).map(Some).map_err(|_| NEGATIVE_LENGTH),
    }
}

#[inline(always)]
fn nullable_bytes<'a>(rest: &mut &'a [u8]) -> Result<Option<&'a [u8]>, BatchError> {
    nullable_length(rest)?.map(|length| rest.split_off(..length).ok_or(ENDS_EARLY)).transpose()
}

fn header<'a>(rest: &mut &'a [u8]) -> Result<Header<'a>, BatchError> {
    Ok(Header { key: nullable_bytes(rest)?.ok_or(NEGATIVE_LENGTH)?, value: nullable_bytes(rest)? })
}
