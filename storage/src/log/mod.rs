//! One partition's log.
//!
//! A [`Log`] lives under its partition's lock, so its methods neither sync nor read at length, except where they
//! say so. Slow work is planned under the lock, run without it, and finished under it again.
//!
//! Always: start <= last stable offset <= high watermark <= end, and flushed <= end.

mod append;
mod contents;
mod flush;
mod lookup;
mod reach;
mod read;
mod recovery;
mod retention;
mod scrub;
mod truncate;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use skidway_config::TopicSettings;
use skidway_protocol::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicId};

pub use append::{Appended, Origin};
use contents::Contents;
pub use flush::{Flush, Flushed};
pub use lookup::{Found, StartSnapshot, TimeLookup};
pub(crate) use reach::reach;
pub use read::Slice;
pub use scrub::Scrub;

use crate::checkpoint::Cleaning;
use crate::directory::{Directory, Generation};
use crate::error::LogError;
use crate::producers::ProducerState;
use crate::segment::Segment;

#[derive(Debug)]
pub struct Log {
    pub(crate) directory: Arc<Directory>,
    pub(crate) settings: TopicSettings,
    pub(crate) contents: Contents,
    start: Offset,
    high_watermark: Offset,
    flushed: Offset,
    pub(crate) cleaning: Cleaning,
    pub(crate) checkpointed: flush::Checkpointed,
    /// Segments that have left the log, and whose files are still to be removed.
    pub(crate) retired: Vec<Segment>,
    /// Alive while a compaction is between its plan and its finish.
    pub(crate) compaction: Weak<()>,
    is_counted_unflushed: bool,
    is_closed: bool,
    is_abandoned: bool,
}

/// Proof that no marker has reached a producer since some moment. See [`Log::verification_token`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerificationToken {
    producer: ProducerId,
    generation: Generation,
    end: Offset,
}

impl Log {
    /// The name of the log's directory: `<topic>-<partition>`.
    pub fn name(&self) -> &str {
        &self.directory.name
    }

    pub fn topic_id(&self) -> TopicId {
        self.directory.topic_id
    }

    pub fn settings(&self) -> &TopicSettings {
        &self.settings
    }

    pub fn set_settings(&mut self, settings: TopicSettings) {
        self.settings = settings;
    }

    pub fn start_offset(&self) -> Offset {
        self.start
    }

    /// The offset that the next record will get.
    pub fn end_offset(&self) -> Offset {
        self.contents.end()
    }

    /// Everything below this outlives a power cut. After an unclean restart it lags until the first flush.
    pub fn flushed_offset(&self) -> Offset {
        self.flushed
    }

    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// Raises the high watermark, at most to the log's end. Only truncation lowers it. Returns whether it moved.
    pub fn set_high_watermark(&mut self, offset: Offset) -> bool {
        let offset = offset.min(self.end_offset());
        let moves = offset > self.high_watermark;
        if moves {
            self.high_watermark = offset;
            self.contents.producers.set_high_watermark(offset);
        }
        moves
    }

    pub fn last_stable_offset(&self) -> Offset {
        let unstable = self.contents.producers.first_unstable_offset();
        unstable.map_or(self.high_watermark, |offset| offset.clamp(self.start, self.high_watermark))
    }

    /// Compaction has durably passed everything below this.
    pub fn cleaned_offset(&self) -> Offset {
        self.cleaning.cleaned
    }

    pub fn size_bytes(&self) -> u64 {
        self.contents.segments.iter().map(|segment| segment.summary.size).sum()
    }

    pub fn segment_count(&self) -> usize {
        self.contents.segments.len()
    }

    /// Notes that this replica leads in `epoch`, which starts at the log's end. An older epoch is ignored.
    pub fn begin_epoch(&mut self, epoch: LeaderEpoch) {
        if self.latest_epoch() < Some(epoch) {
            self.contents.epochs.extend(epoch, self.end_offset());
        }
    }

    pub fn latest_epoch(&self) -> Option<LeaderEpoch> {
        self.contents.epochs.latest()
    }

    /// The answer to OffsetForLeaderEpoch: the largest epoch not above `epoch`, and the offset at which it ends.
    /// An epoch below all known ones ends where the first begins. `None` for an epoch above the latest.
    pub fn end_offset_for_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.contents.epochs.end_of(epoch, self.end_offset())
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.contents.epochs.at(offset)
    }

    pub fn has_open_transaction(&self, id: ProducerId, epoch: ProducerEpoch) -> bool {
        self.producer(id).is_some_and(|producer| producer.epoch == epoch && producer.transaction_start.is_some())
    }

    /// Take this before asking the coordinator about a transaction's first write, and check it with
    /// [`Log::is_token_valid`] under the same lock as the append (KIP-890).
    pub fn verification_token(&self, producer: ProducerId) -> VerificationToken {
        VerificationToken { producer, generation: self.directory.generation(), end: self.end_offset() }
    }

    /// Call this before asking the coordinator. If that fails, a later batch must not get in first: this one's retry
    /// would then be out of order for good.
    pub fn await_first_batch(&mut self, producer: ProducerId, epoch: ProducerEpoch, sequence: i32) {
        self.contents.producers.await_first(producer, epoch, sequence, self.directory.volume.settings.max_producers);
    }

    /// False once the producer has had a marker, or the log a truncation, since the token was taken.
    pub fn is_token_valid(&self, token: VerificationToken) -> bool {
        token.generation == self.directory.generation()
            && !self.contents.producers.has_marker_from(token.producer, token.end)
    }

    pub fn producer(&self, id: ProducerId) -> Option<ProducerState> {
        self.contents.producers.get(id)
    }

    pub fn producers(&self) -> impl Iterator<Item = ProducerState> {
        self.contents.producers.states()
    }

    /// Forgets the producers that have no open transaction and have been idle for longer than `expiration_ms`.
    /// Returns how many.
    pub fn expire_producers(&mut self, now_ms: i64, expiration_ms: i64) -> usize {
        self.contents.producers.expire(now_ms.saturating_sub(expiration_ms))
    }

    /// Whether a disk fault has taken the log out of use.
    pub fn is_fenced(&self) -> bool {
        self.directory.check_fence().is_err()
    }

    /// Waits for a running flush, cancels planned work and refuses any more. It flushes nothing. Dropping does the same.
    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            drop(self.directory.supersede());
            self.close_files();
        }
    }

    /// Closes a log whose unflushed records no longer matter. Returns false if that was done before.
    pub(crate) fn abandon(&mut self) -> bool {
        self.close();
        self.set_flushed(self.end_offset());
        !std::mem::replace(&mut self.is_abandoned, true)
    }

    fn close_files(&self) {
        self.contents.segments.iter().chain(&self.retired).flat_map(Segment::files).for_each(|file| file.close());
    }

    pub(crate) fn check_usable(&self) -> Result<(), LogError> {
        if self.is_closed { Err(LogError::Closed) } else { self.directory.check_fence() }
    }

    fn set_flushed(&mut self, offset: Offset) {
        self.flushed = offset;
        self.count_unflushed();
    }

    /// Keeps the store's count of unflushed logs true. Called whenever the end or the flushed offset moves.
    fn count_unflushed(&mut self) {
        let (is_unflushed, count) = (self.flushed < self.end_offset(), &self.directory.volume.unflushed_logs);
        match (std::mem::replace(&mut self.is_counted_unflushed, is_unflushed), is_unflushed) {
            (false, true) => count.fetch_add(1, Ordering::SeqCst),
            (true, false) => count.fetch_sub(1, Ordering::SeqCst),
            _ => return,
        };
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.close();
    }
}
