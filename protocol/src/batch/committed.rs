//! The reader's half of `read_committed`: dropping aborted batches and markers from fetched bytes.
//!
//! The bytes must end at or below the last stable offset, and the list must name every aborted transaction that
//! overlaps them. A fetch guarantees both.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Batch, BatchError, Batches, Outcome, batches};
use crate::{Offset, ProducerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AbortedTransaction {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
}

/// The data batches in `bytes` that are not aborted. `aborted` may be in any order.
pub fn read_committed(bytes: &[u8], aborted: impl IntoIterator<Item = AbortedTransaction>) -> CommittedBatches<'_> {
    let mut ahead: Vec<_> = aborted.into_iter().collect();
    ahead.sort_unstable_by_key(|transaction| Reverse(transaction.first_offset));
    CommittedBatches { batches: batches(bytes), ahead, aborting: Vec::new(), next_offset: None }
}

#[derive(Clone, Debug)]
pub struct CommittedBatches<'a> {
    batches: Batches<'a>,
    /// Aborted transactions that have not begun yet, the earliest last.
    ahead: Vec<AbortedTransaction>,
    /// Producers inside an aborted transaction.
    aborting: Vec<ProducerId>,
    next_offset: Option<Offset>,
}

impl CommittedBatches<'_> {
    /// The offset after the last batch returned or dropped: where the next fetch starts.
    pub fn next_offset(&self) -> Option<Offset> {
        self.next_offset
    }

    fn admit(&mut self, batch: &Batch) -> Result<bool, BatchError> {
        let header = &batch.header;
        while let Some(begun) = self.ahead.pop_if(|transaction| transaction.first_offset <= header.last_offset()) {
            self.aborting.push(begun.producer_id);
        }
        if batch.marker()?.is_some_and(|marker| marker.outcome == Outcome::Abort) {
            self.aborting.retain(|&id| id != header.producer_id);
        }
        self.next_offset = Some(header.next_offset());
        let aborted = header.is_transactional() && self.aborting.contains(&header.producer_id);
        Ok(!header.is_control() && !aborted)
    }
}

impl<'a> Iterator for CommittedBatches<'a> {
    type Item = Result<Batch<'a>, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let admitted = self.batches.next()?.and_then(|batch| Ok(self.admit(&batch)?.then_some(batch)));
            if let Some(item) = admitted.transpose() {
                return Some(item);
            }
        }
    }
}
