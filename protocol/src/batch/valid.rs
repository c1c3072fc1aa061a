//! A batch that is ready to append.

use bytes::{BufMut, Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use super::header::CODEC_MASK;
use super::{Batch, BatchError, BatchHeader, Marker, RecordReader};
use crate::codec::Decompressed;
use crate::{Codec, ProducerEpoch, ProducerId};

/// A batch whose records are well formed, and whose header's length, checksum and greatest timestamp are true.
///
/// The header is kept apart so that an append can stamp a copy of it and write the body untouched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValidBatch {
    pub header: BatchHeader,
    pub body: Bytes,
}

impl ValidBatch {
    /// Takes over one batch that was validated before, by another node or when it was stored. Only its checksum is
    /// checked, so it may be a marker or a compacted batch.
    pub fn from_trusted(bytes: Bytes) -> Result<Self, BatchError> {
        let batch = Batch::parse(&bytes)?;
        if batch.header.size() != bytes.len() {
            return Err(BatchError::Malformed("bytes follow the batch"));
        }
        batch.verify_crc()?;
        Ok(Self { header: batch.header, body: bytes.slice_ref(batch.body()) })
    }

    pub fn size(&self) -> usize {
        self.header.size()
    }

    pub fn to_bytes(&self) -> Bytes {
        let mut bytes = BytesMut::with_capacity(self.size());
        self.write_to(&mut bytes);
        bytes.freeze()
    }

    pub fn write_to(&self, out: &mut impl BufMut) {
        out.put_slice(&self.header.encode());
        out.put_slice(&self.body);
    }

    pub fn records(&self) -> RecordReader<'_> {
        RecordReader::new(&self.header, &self.body)
    }

    /// See [`Batch::marker`].
    pub fn marker(&self) -> Result<Option<Marker>, BatchError> {
        Marker::parse(&self.header, &self.body)
    }

    /// Assigns the batch to a producer after it was built, for writers that learn their sequence late.
    pub fn set_producer(&mut self, id: ProducerId, epoch: ProducerEpoch, base_sequence: i32, transactional: bool) {
        self.header.set_producer(id, epoch, base_sequence, transactional);
        self.header.seal(&self.body);
    }

    /// The same records under another codec, for a topic's `compression.type`. The result can be larger than
    /// `max.message.bytes` even if this batch is not.
    pub fn recompress(self, codec: Codec) -> Result<Self, BatchError> {
        if self.header.codec() == codec || self.header.is_control() || self.body.is_empty() {
            return Ok(self);
        }
        let records = match Decompressed::new(self.header.codec(), &self.body, i32::MAX as usize / 2) {
            None => self.body.to_vec(),
            Some(mut stream) => stream.fill(usize::MAX)?.to_vec(),
        };
        let body = Bytes::from(codec.compress(records));
        let mut header = BatchHeader { attributes: self.header.attributes & !CODEC_MASK | codec as i16, ..self.header };
        header.seal(&body);
        Ok(Self { header, body })
    }
}
