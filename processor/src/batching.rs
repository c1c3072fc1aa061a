//! Records gathered into batches that their partition will accept.

use skidway_protocol::batch::{BatchBuilder, HEADER_BYTES, Header, ValidBatch};
use skidway_protocol::{Codec, PartitionId};

/// Large enough to make appends cheap, and small enough for a consumer's default fetch.
const TARGET_BATCH_BYTES: usize = 512 << 10;
/// The most that a record without headers takes beside its key and value.
const RECORD_OVERHEAD_BYTES: usize = 32;
/// The most that a header takes beside its key and value.
const HEADER_OVERHEAD_BYTES: usize = 10;

pub(crate) struct Batcher {
    partition: PartitionId,
    max_batch_bytes: usize,
    open: BatchBuilder,
    sealed: Vec<ValidBatch>,
}

/// A record that does not fit into a batch of its own.
#[derive(Debug, thiserror::Error)]
#[error("a record of {bytes} bytes exceeds the topic's max.message.bytes of {max_bytes}")]
pub(crate) struct TooLarge {
    bytes: usize,
    max_bytes: usize,
}

impl Batcher {
    pub fn new(partition: PartitionId, max_batch_bytes: usize) -> Self {
        Self { partition, max_batch_bytes, open: BatchBuilder::new(Codec::None), sealed: Vec::new() }
    }

    /// Returns whether the record began a new batch because the last one was full.
    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<bool, TooLarge> {
        self.push_with_headers(timestamp, key, value, &[])
    }

    pub fn push_with_headers(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> Result<bool, TooLarge> {
        let len = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let header_bytes = headers.iter().map(|header| HEADER_OVERHEAD_BYTES + header.key.len() + len(header.value));
        let bytes = RECORD_OVERHEAD_BYTES + len(key) + len(value) + header_bytes.sum::<usize>();
        let size = self.open.size();
        let full = size > HEADER_BYTES && size + bytes > self.max_batch_bytes.min(TARGET_BATCH_BYTES);
        if full {
            self.seal();
            self.open.reserve(size);
        }
        self.open.push_with_headers(timestamp, key, value, headers);
        if self.open.size() > self.max_batch_bytes {
            return Err(TooLarge { bytes: self.open.size(), max_bytes: self.max_batch_bytes });
        }
        Ok(full)
    }

    pub fn drain_into(&mut self, out: &mut Vec<(PartitionId, ValidBatch)>) {
        if !self.open.is_empty() {
            self.seal();
        }
        out.extend(self.sealed.drain(..).map(|batch| (self.partition, batch)));
    }

    fn seal(&mut self) {
        self.sealed.push(std::mem::replace(&mut self.open, BatchBuilder::new(Codec::None)).finish());
    }
}
