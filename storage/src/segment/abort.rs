//! An entry of Kafka's `.txnindex`: one aborted transaction, filed in the segment that holds its marker.

use bytes::{Buf, BufMut};
use skidway_protocol::{Offset, ProducerId};

pub(crate) const ABORT_BYTES: usize = 34;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Abort {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
    pub marker_offset: Offset,
    /// Every transaction that began below this had ended by this marker, so a search can stop here.
    pub stable_offset: Offset,
}

impl Abort {
    pub fn encode(&self) -> [u8; ABORT_BYTES] {
        let mut bytes = [0; ABORT_BYTES];
        // The first two bytes are a version of 0.
        let mut out = &mut bytes[2..];
        for field in [self.producer_id.0, self.first_offset.0, self.marker_offset.0, self.stable_offset.0] {
            out.put_i64(field);
        }
        bytes
    }

    pub fn decode(bytes: &[u8; ABORT_BYTES]) -> Self {
        let mut fields = &bytes[2..];
        Self {
            producer_id: ProducerId(fields.get_i64()),
            first_offset: Offset(fields.get_i64()),
            marker_offset: Offset(fields.get_i64()),
            stable_offset: Offset(fields.get_i64()),
        }
    }
}
