//! Retention by time and by size, and moving the log's start.
//!
//! A segment's age counts from its greatest timestamp, or from the arrival of its last batch if that is earlier, so
//! a record from the future cannot keep it. The start never passes the high watermark. Files go only after a
//! checkpoint without them, so a missing segment always means damage.

use skidway_protocol::Offset;

use super::{Flush, Log};

impl Log {
    /// Hides the records below `offset`, or below the high watermark if that is lower. Returns the new start. The
    /// next flush makes it durable, and [`Log::plan_retention`] frees the space.
    pub fn advance_start_offset(&mut self, offset: Offset) -> Offset {
        let offset = offset.min(self.high_watermark);
        if offset > self.start {
            self.start = offset;
            self.contents.epochs.cut_before(offset);
            self.checkpointed.demand();
        }
        self.start
    }

    /// Moves the start past what `retention.ms` and `retention.bytes` no longer keep, and plans a checkpoint that
    /// removes the segments below the start and those that compaction has replaced. `None` if there are none.
    pub fn plan_retention(&mut self, now_ms: i64) -> Option<Flush> {
        self.check_usable().ok()?;
        if self.settings.cleanup_policy.delete {
            self.advance_start_offset(self.retained_from(now_ms));
        }
        if self.start == self.end_offset() {
            self.roll();
        }
        // A running compaction may be replacing these very segments.
        if self.compaction.strong_count() == 0 {
            let unwanted = self.segment_count() - self.contents.segments_from(self.start).len();
            self.retired.extend(self.contents.segments.drain(..unwanted));
        }
        if self.retired.is_empty() { None } else { self.plan_checkpoint() }
    }

    fn retained_from(&self, now_ms: i64) -> Offset {
        let (mut from, mut size) = (self.start, self.size_bytes());
        let (limit_ms, limit_bytes) = (self.settings.retention_ms, u64::try_from(self.settings.retention_bytes));
        for summary in self.contents.segments.iter().map(|segment| &segment.summary) {
            size -= summary.size;
            let is_unwanted = summary.end <= from
                || (limit_ms >= 0 && now_ms.saturating_sub(summary.newest_ms()) > limit_ms)
                || limit_bytes.is_ok_and(|limit| size >= limit);
            if !is_unwanted || summary.end > self.high_watermark {
                break;
            }
            from = from.max(summary.end);
        }
        from
    }
}
