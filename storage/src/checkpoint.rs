//! A log's checkpoint: the one file that says what of the log is known to be on disk.
//!
//! It lists the segments up to the *recovery point*. All that it describes (log bytes, index bytes, producer
//! snapshots, and their names) was synced before it was written. Replacing it is the single commit point of
//! truncation, retention and compaction.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skidway_protocol::{Offset, TopicId};

use crate::epochs::Epochs;
use crate::segment::Summary;

const VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub topic_id: TopicId,
    pub start: Offset,
    pub high_watermark: Offset,
    /// A log that ends below this is damaged. It exceeds the recovery point only after a rewind.
    pub flushed: Offset,
    /// Never empty. The last one may have grown since, and ends at the recovery point.
    pub segments: Vec<Summary>,
    /// An earlier recovery point, below the high watermark, from which a truncation can replay.
    pub fallback: Option<Summary>,
    pub epochs: Epochs,
    /// The first and marker offsets of transactions that ended at or above the high watermark. They hold back the
    /// last stable offset, and a producer snapshot has no place for them.
    pub unreplicated: BTreeMap<Offset, Offset>,
    pub cleaning: Cleaning,
    pub last_swap: Swap,
}

/// How far compaction has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cleaning {
    /// Below this, every key appears once and no aborted record is left.
    pub cleaned: Offset,
    /// The latest delete horizon and the highest offset among the tombstones and markers that await removal.
    pub awaiting: Option<(i64, Offset)>,
    /// The last pass ran out of memory for keys, so the next is due at once.
    pub is_partial: bool,
}

/// The latest replacement of segments by a cleaned one, whose files may still bear their temporary names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Swap {
    pub number: u64,
    pub base: Offset,
}

impl Checkpoint {
    pub fn empty(topic_id: TopicId, start: Offset) -> Self {
        Self {
            topic_id,
            start,
            high_watermark: start,
            flushed: start,
            segments: vec![Summary::empty(start)],
            fallback: None,
            epochs: Epochs::default(),
            unreplicated: BTreeMap::new(),
            cleaning: Cleaning::default(),
            last_swap: Swap::default(),
        }
    }

    pub fn last(&self) -> &Summary {
        self.segments.last().expect("a checkpoint lists a segment")
    }

    pub fn recovery_point(&self) -> Offset {
        self.last().end
    }

    pub fn segment(&self, base: Offset) -> Option<&Summary> {
        self.segments.binary_search_by_key(&base, |summary| summary.base).ok().map(|at| &self.segments[at])
    }

    /// The offsets of the producer snapshots that a replay may start from.
    pub fn snapshots(&self) -> impl Iterator<Item = Offset> {
        let bases = self.segments.iter().map(|summary| summary.base);
        bases.chain(self.fallback.map(|summary| summary.end)).chain([self.recovery_point()])
    }

    pub fn has_snapshot(&self, offset: Offset) -> bool {
        offset == self.recovery_point()
            || self.fallback.is_some_and(|summary| summary.end == offset)
            || self.segment(offset).is_some()
    }

    /// Lowers the recovery point to the last snapshot at or below `offset`, or to the first segment's base.
    pub fn rewind(&mut self, offset: Offset) {
        if offset >= self.recovery_point() {
            return;
        }
        let holder = self.segments.partition_point(|summary| summary.base <= offset).saturating_sub(1);
        let base = self.segments[holder].base;
        self.segments.truncate(holder);
        let fallback = self.fallback.take().filter(|summary| summary.base == base && summary.end <= offset);
        self.segments.push(fallback.unwrap_or(Summary::empty(base)));
        let point = self.recovery_point();
        self.epochs.cut_from(point);
        self.unreplicated.retain(|_, marker| *marker < point);
    }

    /// Whether a log could have written it. Recovery takes these relations for granted, and sizes files by them.
    fn is_possible(&self) -> bool {
        let are_in_order = |[one, next]: &[Summary; 2]| one.base < next.base && one.end <= next.base;
        let is_earlier = |fallback: Summary| {
            fallback.is_possible() && self.segment(fallback.base).is_none_or(|later| fallback.could_grow_into(later))
        };
        !self.segments.is_empty()
            && self.segments.iter().all(Summary::is_possible)
            && self.segments.array_windows().all(are_in_order)
            && self.fallback.is_none_or(is_earlier)
            && self.start >= Offset::ZERO
    }

    /// A version byte, the fields, and a CRC-32C of both.
    pub fn encode(&self) -> Vec<u8> {
        debug_assert!(self.is_possible(), "{self:?} would not be read back");
        let mut bytes = postcard::to_extend(self, vec![VERSION]).expect("plain numbers always encode");
        bytes.extend(crc32c::crc32c(&bytes).to_be_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        match bytes.split_last_chunk() {
            Some((checked, crc)) if crc32c::crc32c(checked) == u32::from_be_bytes(*crc) => match checked {
                [VERSION, fields @ ..] => postcard::from_bytes::<Self>(fields)
                    .ok()
                    .filter(Self::is_possible)
                    .ok_or_else(|| "its fields are malformed".to_owned()),
                _ => Err("its version is unknown".to_owned()),
            },
            _ => Err("its checksum is wrong".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use skidway_protocol::batch::HEADER_BYTES;

    use super::*;

    fn decoded(edit: fn(&mut Checkpoint)) -> Result<(), String> {
        let summary = |base, end| {
            let mut summary = Summary::empty(Offset(base));
            (summary.end, summary.size) = (Offset(end), (end - base) as u64 * HEADER_BYTES as u64);
            summary
        };
        let mut checkpoint = Checkpoint::empty(TopicId::NONE, Offset::ZERO);
        (checkpoint.segments, checkpoint.fallback) = (vec![summary(0, 5), summary(5, 9)], Some(summary(5, 7)));
        edit(&mut checkpoint);
        let mut bytes = postcard::to_extend(&checkpoint, vec![VERSION]).unwrap();
        bytes.extend(crc32c::crc32c(&bytes).to_be_bytes());
        Checkpoint::decode(&bytes).map(|decoded| assert_eq!(decoded, checkpoint))
    }

    #[test]
    fn a_checkpoint_that_no_log_could_have_written_is_refused_under_a_true_checksum() {
        assert_eq!(decoded(|_| {}), Ok(()));
        let edits: [fn(&mut Checkpoint); 7] = [
            |it| it.segments.clear(),
            |it| it.segments.reverse(),
            |it| it.segments[0].end = Offset(6),
            |it| it.segments[0].size = 0,
            |it| it.segments[1].index_sizes[0] = 3,
            |it| it.fallback.as_mut().unwrap().size = 1 << 30,
            |it| it.start = Offset(-2),
        ];
        for (index, edit) in edits.into_iter().enumerate() {
            assert_eq!(decoded(edit), Err("its fields are malformed".to_owned()), "edit {index}");
        }
    }
}
