//! Compaction: keeping only the latest committed record of each key.
//!
//! A pass notes the keys of the records not yet cleaned, as many as its memory holds, and then rewrites the log from
//! its first segment up to there, merging small segments. It touches only sealed segments that a checkpoint lists
//! and no truncation will replay, and only records below the last stable offset. Segments are swapped oldest first, so a crash never leaves a
//! value whose tombstone or a batch whose marker is gone. A truncation cancels the pass.

mod filter;
mod keys;
mod swap;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use skidway_config::TopicSettings;
use skidway_protocol::{Offset, ProducerEpoch, ProducerId};

use crate::checkpoint::Cleaning;
use crate::directory::{Directory, Generation};
use crate::error::LogError;
use crate::log::Log;
use crate::names;
use crate::producers::Producers;
use crate::rules::Rule;
use crate::segment::{LONG_READ_BYTES, MAX_DISTANCE, Segment};
use filter::{Aborted, Filter, Verdict};
use keys::{LatestOffsets, RUN};
use swap::Replacement;

/// Work for a thread that may block for long. Hand its result to [`Log::finish_compaction`].
#[must_use]
pub struct Compaction {
    directory: Arc<Directory>,
    generation: Generation,
    _exclusive: Arc<()>,
    settings: TopicSettings,
    segments: Vec<Segment>,
    dirty: Range<Offset>,
    aborted: Aborted,
    producers: BTreeMap<ProducerId, (ProducerEpoch, Option<Offset>)>,
    removable_below: Offset,
    now_ms: i64,
}

#[must_use]
pub struct Compacted {
    compaction: Compaction,
    /// Each new segment, and how many old ones it replaces.
    swaps: Vec<(Segment, usize)>,
    result: Result<Cleaning, LogError>,
}

impl Log {
    /// Plans a pass if the topic is compacted, none is under way, and one is due: by `min.cleanable.dirty.ratio`, by
    /// `max.compaction.lag.ms`, or because tombstones or markers can go. Those go only below `removable_below`,
    /// which must be the least [`Log::cleaned_offset`] of all assigned replicas.
    pub fn plan_compaction(&mut self, removable_below: Offset, now_ms: i64) -> Option<Compaction> {
        if !self.settings.cleanup_policy.compact || self.compaction.strong_count() > 0 || self.check_usable().is_err() {
            return None;
        }
        if self.is_active_old(now_ms) {
            self.roll();
        }
        // A crash could bring back segments that retention has just dropped, with values whose tombstones are gone.
        if self.flushed_start_offset() < self.contents.segments[0].summary.base {
            return None;
        }
        // The last stable offset skips a transaction's records below the start, but a crash can show them again.
        let stable = self.contents.producers.first_unstable_offset().unwrap_or(Offset::MAX).min(self.high_watermark());
        let (settings, cleaned) = (&self.settings, self.cleaning.cleaned);
        let is_cleanable = |segment: &&Segment| {
            let summary = &segment.summary;
            let is_aged = settings.min_compaction_lag_ms == 0
                || now_ms.saturating_sub(summary.newest_ms()) >= settings.min_compaction_lag_ms;
            summary.base < self.checkpointed.last_base
                && summary.end <= self.high_watermark()
                && summary.base < stable
                && (is_aged || summary.end <= cleaned)
        };
        let segments = &self.contents.segments[..self.contents.segments.iter().take_while(is_cleanable).count()];
        let end = segments.last()?.summary.end.min(stable);
        // Records below the start are hidden, but a stale value among them must not outlive its tombstone.
        let dirty = cleaned.max(segments[0].summary.base).min(end)..end;
        let removable_below = if Rule::WaitForReplicasToClean.holds() { removable_below.min(cleaned) } else { cleaned };

        let summaries = segments.iter().map(|segment| &segment.summary);
        let mut unclean = summaries.clone().filter(|summary| summary.end > dirty.start && !dirty.is_empty()).peekable();
        let is_overdue = unclean
            .peek()
            .is_some_and(|first| now_ms.saturating_sub(first.arrival_ms.0) >= settings.max_compaction_lag_ms);
        let (dirty_bytes, all_bytes): (u64, u64) =
            (unclean.map(|summary| summary.size).sum(), summaries.map(|summary| summary.size).sum());
        let is_dirty = dirty_bytes > 0 && dirty_bytes as f64 >= all_bytes as f64 * settings.min_cleanable_dirty_ratio;
        let can_expire = self
            .cleaning
            .awaiting
            .is_some_and(|(horizon_ms, offset)| horizon_ms <= now_ms && offset < removable_below.min(end));
        let is_resuming = self.cleaning.is_partial && !dirty.is_empty();
        if !(is_dirty || is_overdue || can_expire || is_resuming) {
            return None;
        }
        let exclusive = Arc::new(());
        self.compaction = Arc::downgrade(&exclusive);
        let aborts = self.contents.segments.iter().flat_map(|segment| segment.aborts_from(Offset::ZERO));
        Some(Compaction {
            directory: self.directory.clone(),
            generation: self.directory.generation(),
            _exclusive: exclusive,
            settings: settings.clone(),
            segments: segments.to_vec(),
            dirty,
            aborted: Aborted::new(aborts.filter(|abort| abort.first_offset < end)),
            producers: self.contents.producers.latest_batches(),
            removable_below,
            now_ms,
        })
    }

    /// Takes the cleaned segments into use, as far as the pass got. The files they replace are removed by the next
    /// [`Log::plan_checkpoint`] or [`Log::plan_retention`]. A pass that a truncation cancelled is no error.
    pub fn finish_compaction(&mut self, compacted: Compacted) -> Result<(), LogError> {
        let Compacted { compaction, swaps, result } = compacted;
        self.directory.check_fence()?;
        if !Arc::ptr_eq(&compaction.directory, &self.directory) || compaction.generation != self.directory.generation()
        {
            return Ok(());
        }
        for (segment, count) in swaps {
            let first = self.contents.segments.partition_point(|old| old.summary.base < segment.summary.base);
            self.retired.extend(self.contents.segments.splice(first..first + count, [segment]));
            self.contents.is_sparse = true;
        }
        self.cleaning = result?;
        Ok(())
    }
}

impl Compaction {
    pub fn run(self) -> Compacted {
        let mut swaps = Vec::new();
        let result = self.clean(&mut swaps);
        Compacted { compaction: self, swaps, result }
    }

    fn clean(&self, swaps: &mut Vec<(Segment, usize)>) -> Result<Cleaning, LogError> {
        let (latest, end) = self.note_keys()?;
        let mut filter = Filter {
            latest,
            end,
            aborted: &self.aborted,
            producers: &self.producers,
            now_ms: self.now_ms,
            new_horizon_ms: self.now_ms.saturating_add(self.settings.delete_retention_ms),
            removable_below: self.removable_below,
            with_batches: BTreeSet::new(),
            awaiting: None,
        };
        let mut rest = &self.segments[..self.segments.partition_point(|segment| segment.summary.base < end)];
        while !rest.is_empty() {
            let (count, replacement) = self.clean_group(rest, &mut filter)?;
            swaps.extend(replacement.map(|segment| (segment, count)));
            rest = &rest[count..];
        }
        let mut durable = self.directory.enter(self.generation)?;
        let mut checkpoint = durable.checkpoint.clone();
        let cleaned = end.max(checkpoint.cleaning.cleaned);
        checkpoint.cleaning = Cleaning { cleaned, awaiting: filter.awaiting, is_partial: end < self.dirty.end };
        self.directory.commit(&mut durable, checkpoint)?;
        Ok(durable.checkpoint.cleaning)
    }

    /// Notes the latest offset of each dirty key until memory is full. Returns the offset it stopped at.
    fn note_keys(&self) -> Result<(LatestOffsets, Offset), LogError> {
        let (directory, Range { start, mut end }) = (&self.directory, self.dirty.clone());
        let max_bytes = directory.volume.settings.cleaner_buffer_bytes;
        let mut latest = LatestOffsets::new((end - start) as u64, max_bytes, directory.topic_id);
        let mut run = Vec::new();
        for segment in self.segments.iter().filter(|segment| segment.summary.end > start && segment.summary.size > 0) {
            if segment.summary.base >= end {
                break;
            }
            let mut scanner = segment.scan_near(segment.log.get_once()?, start, u64::MAX, LONG_READ_BYTES);
            while let Some(header) = scanner.header()?.filter(|header| header.base_offset < end) {
                directory.check(self.generation)?;
                if header.last_offset() >= start && !header.is_control() && !self.aborted.contains(&header) {
                    scanner.for_each_record(&header, |record| {
                        let key = record.key.filter(|_| (start..end).contains(&record.offset));
                        run.extend(key.map(|key| (latest.digest(key), record.offset)));
                        if run.len() == RUN {
                            end = latest.insert(&mut run).unwrap_or(end);
                        }
                    })?;
                    end = latest.insert(&mut run).unwrap_or(end);
                }
                scanner.advance(&header);
            }
        }
        Ok((latest, end))
    }

    /// Cleans as many of `segments` as fit in one. Returns how many, and their replacement if anything changed.
    fn clean_group(&self, segments: &[Segment], filter: &mut Filter) -> Result<(usize, Option<Segment>), LogError> {
        let (base, settings) = (segments[0].summary.base, &self.settings);
        let mut output =
            Replacement::begin(&self.directory, self.generation, base, settings.index_interval_bytes as u64)?;
        // A replay from this segment's snapshot begins with these transactions open, and needs their markers.
        let snapshot = self.directory.read(&names::numbered(base, names::SNAPSHOT))?;
        if let Some(producers) = snapshot.and_then(|bytes| Producers::from_snapshot(&bytes)) {
            let open = producers.states().filter(|producer| producer.transaction_start.is_some());
            filter.with_batches.extend(open.map(|producer| producer.id));
        }
        let (mut count, mut has_changed, mut dropped_last) = (0, false, None);
        for (source, summary) in segments.iter().map(|source| (source, &source.summary)) {
            let so_far = output.summary();
            let fits = so_far.size + summary.size <= settings.segment_bytes as u64
                && summary.end - base <= MAX_DISTANCE
                && (0..2).all(|kind| so_far.index_sizes[kind] + summary.index_sizes[kind] <= settings.segment_index_bytes as usize)
                // A merged segment is as young as its youngest part, which must not put off retention for ever.
                && !(settings.cleanup_policy.delete && settings.retention_ms >= 0
                    && summary.arrival_ms.1.saturating_sub(segments[0].summary.arrival_ms.0) > settings.segment_ms.min(settings.retention_ms));
            if count > 0 && !fits {
                break;
            }
            count += 1;
            if summary.size == 0 {
                continue;
            }
            let mut scanner = source.scan(source.log.get_once()?, 0, LONG_READ_BYTES);
            while let Some(header) = scanner.header()? {
                self.directory.check(self.generation)?;
                let offset = header.last_offset();
                let abort = header.is_control().then(|| source.aborts_from(offset).next()).flatten();
                let abort = abort.filter(|abort| abort.marker_offset == offset);
                // Nothing is dropped on the word of a header that has not been checked.
                scanner.batch(&header)?;
                let verdict = filter.judge(&mut scanner, &header)?;
                match &verdict {
                    Verdict::Keep => output.add(&header, scanner.batch(&header)?.body(), abort.as_ref())?,
                    Verdict::Replace(batch) => output.add(&batch.header, &batch.body, abort.as_ref())?,
                    Verdict::Drop => {}
                }
                let is_cover =
                    header.record_count == 0 && !header.has_producer_id() && header.next_offset() == summary.end;
                has_changed |= !matches!(verdict, Verdict::Keep) && !is_cover;
                dropped_last = matches!(verdict, Verdict::Drop).then_some(header);
                scanner.advance(&header);
            }
        }
        if count == 1 && !has_changed {
            return Ok((count, None));
        }
        if let Some(header) = dropped_last {
            output.add_cover(&header)?;
        }
        Ok((count, Some(output.commit(&segments[..count])?)))
    }
}
