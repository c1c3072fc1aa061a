//! Transaction markers: the control batches that commit or abort a producer's open transaction in one partition.

use serde::{Deserialize, Serialize};

use super::header::CONTROL;
use super::{BatchBuilder, BatchError, BatchHeader, NO_SEQUENCE, RecordReader, ValidBatch};
use crate::{Codec, ProducerEpoch, ProducerId};

/// How a transaction ended. The discriminant is the control record's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Outcome {
    Abort = 0,
    Commit = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub outcome: Outcome,
    /// Fences a coordinator that has been replaced.
    pub coordinator_epoch: i32,
}

impl Marker {
    pub fn to_batch(self, id: ProducerId, epoch: ProducerEpoch, timestamp: i64) -> ValidBatch {
        let mut builder = BatchBuilder::new(Codec::None).transactional(id, epoch, NO_SEQUENCE);
        builder.header.attributes |= CONTROL;
        // The key and the value each open with a 16-bit version of 0.
        let [a, b, c, d] = self.coordinator_epoch.to_be_bytes();
        builder.push(timestamp, Some(&[0, 0, 0, self.outcome as u8]), Some(&[0, 0, a, b, c, d]));
        builder.finish()
    }

    pub(super) fn parse(header: &BatchHeader, body: &[u8]) -> Result<Option<Self>, BatchError> {
        if !header.is_control() {
            return Ok(None);
        }
        let mut records = RecordReader::new(header, body);
        let Some(record) = records.next_record()? else { return Ok(None) };
        let outcome = match record.key {
            Some([_, _, 0, 0, ..]) => Outcome::Abort,
            Some([_, _, 0, 1, ..]) => Outcome::Commit,
            Some([_, _, _, _, ..]) => return Ok(None),
            _ => return Err(BatchError::Malformed("a control record's key is too short")),
        };
        let Some(&[_, _, a, b, c, d, ..]) = record.value else {
            return Err(BatchError::Malformed("a transaction marker's value is too short"));
        };
        Ok(Some(Self { outcome, coordinator_epoch: i32::from_be_bytes([a, b, c, d]) }))
    }
}
