//! Flushing, and the checkpoints that some flushes add.
//!
//! A plain flush is one `fdatasync` and an unsynced note of it. A checkpoint follows when the log is new, has rolled,
//! has moved its start or has grown by `checkpoint_bytes`, and when the broker asks. Flushes may overlap, finish in any
//! order or be dropped: each describes the log as it was when planned, and an older one never undoes a newer one.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use skidway_protocol::Offset;

use super::Log;
use crate::checkpoint::Checkpoint;
use crate::directory::{Directory, Durable, Generation};
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::fs::CachedFile;
use crate::segment::{Segment, Summary, Unwritten};

/// What a log knows of its latest checkpoint. The file may be newer, if a flush has run and not yet finished.
#[derive(Debug)]
pub(crate) struct Checkpointed {
    /// The base of the last segment listed. All before it are sealed and whole on disk.
    pub last_base: Offset,
    pub start: Offset,
    pub end: Offset,
    pub high_watermark: Offset,
    pub exists: bool,
    pub bytes_since: u64,
    /// Plans are numbered from 1.
    planned: u64,
    finished: u64,
    demanded: u64,
}

/// Work for a thread that may block. Hand its result to [`Log::finish_flush`].
#[derive(Debug)]
#[must_use]
pub struct Flush {
    directory: Arc<Directory>,
    generation: Generation,
    end: Offset,
    /// The base, file and size of each segment with unflushed bytes.
    files: Vec<(Offset, CachedFile, u64)>,
    has_new_names: bool,
    checkpoint: Option<Plan>,
    to_remove: Vec<Segment>,
}

#[derive(Debug)]
struct Plan {
    number: u64,
    first_base: Offset,
    start: Offset,
    high_watermark: Offset,
    bytes: u64,
    epochs: Epochs,
    unreplicated: BTreeMap<Offset, Offset>,
    segments: Vec<(Summary, [Unwritten; 3])>,
    snapshots: Vec<(Offset, Bytes)>,
}

#[derive(Debug)]
#[must_use]
pub struct Flushed {
    flush: Flush,
    reached: Stage,
    result: Result<(), LogError>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Stage {
    Nothing,
    Synced,
    Checkpointed,
    Removed,
}

impl Checkpointed {
    pub fn of(durable: &Durable) -> Self {
        let checkpoint = &durable.checkpoint;
        Self {
            last_base: checkpoint.last().base,
            start: checkpoint.start,
            end: checkpoint.recovery_point(),
            high_watermark: checkpoint.high_watermark,
            exists: durable.exists,
            bytes_since: 0,
            planned: durable.plan,
            finished: durable.plan,
            demanded: 0,
        }
    }

    /// Makes every flush add a checkpoint, until one planned from now on has succeeded.
    pub fn demand(&mut self) {
        self.demanded = self.planned + 1;
    }
}

impl Log {
    /// Whether [`Log::plan_flush`] has work.
    pub fn needs_flush(&self) -> bool {
        self.check_usable().is_ok() && (self.flushed < self.end_offset() || self.is_checkpoint_due())
    }

    /// Plans to make everything appended so far durable. `None` if it is, or if the log is closed or fenced.
    pub fn plan_flush(&mut self) -> Option<Flush> {
        self.needs_flush().then(|| self.plan(self.is_checkpoint_due(), false))
    }

    /// Plans a flush that also moves the recovery point to the log's end, saves the high watermark and removes the
    /// files of retired segments. Call it twice a minute or so, and before stopping. `None` if nothing has changed.
    pub fn plan_checkpoint(&mut self) -> Option<Flush> {
        let known = &self.checkpointed;
        let has_changed = (known.end, known.high_watermark) != (self.end_offset(), self.high_watermark);
        let has_work = has_changed || self.is_checkpoint_due() || !self.retired.is_empty();
        (has_work && self.check_usable().is_ok()).then(|| self.plan(true, true))
    }

    /// The start offset that would outlive a power cut. It follows [`Log::advance_start_offset`] at the next flush.
    pub fn flushed_start_offset(&self) -> Offset {
        self.checkpointed.start
    }

    fn is_checkpoint_due(&self) -> bool {
        let known = &self.checkpointed;
        known.demanded > known.finished
            || known.bytes_since >= self.directory.volume.settings.checkpoint_bytes.max(1)
            || (!known.exists && self.end_offset() > Offset::ZERO)
    }

    fn plan(&mut self, with_checkpoint: bool, with_removal: bool) -> Flush {
        let unsettled = self.contents.segments_from(self.checkpointed.last_base);
        // Until a checkpoint drops them, retired segments are links in the chain that recovery follows.
        let unflushed =
            self.retired.iter().chain(unsettled).filter(|segment| segment.flushed_size < segment.summary.size);
        let has_new_names = with_checkpoint || unflushed.clone().any(|segment| segment.flushed_size == 0);
        let files =
            unflushed.map(|segment| (segment.summary.base, segment.log.clone(), segment.summary.size)).collect();
        let end = self.end_offset();
        let checkpoint = with_checkpoint.then(|| {
            let mut snapshots: Vec<_> = unsettled
                .iter()
                .filter_map(|segment| Some((segment.summary.base, segment.snapshot.clone()?)))
                .collect();
            if end > self.checkpointed.end && snapshots.last().is_none_or(|last| last.0 < end) {
                snapshots.push((end, self.contents.producers.to_snapshot()));
            }
            let mut epochs = self.contents.epochs.clone();
            epochs.cut_from(end);
            self.checkpointed.planned += 1;
            Plan {
                number: self.checkpointed.planned,
                first_base: self.contents.segments[0].summary.base,
                start: self.start,
                high_watermark: self.high_watermark,
                bytes: self.checkpointed.bytes_since,
                epochs,
                unreplicated: self.contents.producers.unreplicated.clone(),
                segments: unsettled.iter().map(|segment| (segment.summary, segment.unwritten())).collect(),
                snapshots,
            }
        });
        let to_remove = if with_removal { self.retired.clone() } else { Vec::new() };
        let (directory, generation) = (self.directory.clone(), self.directory.generation());
        Flush { directory, generation, end, files, has_new_names, checkpoint, to_remove }
    }

    /// Takes note of what a flush achieved. [`LogError::Fenced`] is final. After any other error, such as a full
    /// disk, the flushed offset may still have moved, and the rest is tried again by the next flush.
    pub fn finish_flush(&mut self, flushed: Flushed) -> Result<(), LogError> {
        let Flushed { flush, reached, result } = flushed;
        self.directory.check_fence()?;
        if !Arc::ptr_eq(&flush.directory, &self.directory) || flush.generation != self.directory.generation() {
            return Ok(());
        }
        if reached >= Stage::Synced {
            self.set_flushed(self.flushed.max(flush.end));
            for (base, _, size) in &flush.files {
                if let Some(segment) = self.segment_mut(*base) {
                    segment.flushed_size = segment.flushed_size.max(*size);
                }
            }
        }
        if let Some(plan) =
            flush.checkpoint.filter(|plan| reached >= Stage::Checkpointed && plan.number > self.checkpointed.finished)
        {
            let (active, settled) = (self.contents.active().summary.base, self.checkpointed.last_base);
            for (summary, _) in &plan.segments {
                // A segment that was settled meanwhile may since have been replaced by compaction.
                if let Some(segment) = self.segment_mut(summary.base).filter(|_| summary.base >= settled) {
                    segment.set_written(summary, summary.base == active);
                }
                self.checkpointed.last_base = summary.base;
            }
            let known = &mut self.checkpointed;
            (known.start, known.end, known.high_watermark) = (plan.start, flush.end, plan.high_watermark);
            (known.exists, known.finished) = (true, plan.number);
            known.bytes_since = known.bytes_since.saturating_sub(plan.bytes);
        }
        if reached >= Stage::Removed {
            self.retired.retain(|segment| !flush.to_remove.iter().any(|removed| removed.log.is(&segment.log)));
        }
        result
    }

    fn segment_mut(&mut self, base: Offset) -> Option<&mut Segment> {
        let segments = &mut self.contents.segments;
        segments.binary_search_by_key(&base, |segment| segment.summary.base).ok().map(|at| &mut segments[at])
    }
}

impl Flush {
    /// The log is flushed up to this offset once the flush has finished well.
    pub fn end_offset(&self) -> Offset {
        self.end
    }

    pub fn run(self) -> Flushed {
        let mut reached = Stage::Nothing;
        let result = self.run_stages(&mut reached);
        Flushed { flush: self, reached, result }
    }

    fn run_stages(&self, reached: &mut Stage) -> Result<(), LogError> {
        let directory = &*self.directory;
        let mut durable = directory.enter(self.generation)?;
        for (base, file, _) in &self.files {
            // A later flush may have settled this segment, and then removed it.
            if *base >= durable.checkpoint.last().base {
                directory.sync(&*file.get()?)?;
            }
        }
        if !durable.exists {
            directory.anchor()?;
        }
        let plan = self.checkpoint.as_ref().filter(|plan| plan.number > durable.plan);
        let prepared = plan.map(|plan| directory.volume.with_reserve(|| plan.prepare(directory, &durable.checkpoint)));
        directory.check_fence()?;
        if self.has_new_names {
            directory.sync_names()?;
        }
        *reached = Stage::Synced;
        if !matches!(prepared, Some(Ok(_))) {
            directory.note_flush(&mut durable, self.end);
        }
        if let (Some(plan), Some(checkpoint)) = (plan, prepared.transpose()?) {
            directory.volume.with_reserve(|| directory.commit(&mut durable, checkpoint.clone()))?;
            durable.plan = plan.number;
        }
        *reached = Stage::Checkpointed;
        self.to_remove.iter().try_for_each(|segment| segment.retire(directory))?;
        // Unlinking a large file is slow, and under its new name it is in nobody's way.
        drop(durable);
        self.to_remove.iter().try_for_each(Segment::remove_files)?;
        *reached = Stage::Removed;
        Ok(())
    }
}

impl Plan {
    /// Writes and syncs the indexes and snapshots that `old` does not cover, and returns its successor.
    fn prepare(&self, directory: &Directory, old: &Checkpoint) -> Result<Checkpoint, LogError> {
        let mut new = old.clone();
        new.segments.pop();
        new.segments.retain(|summary| summary.base >= self.first_base || summary.end > self.first_base);
        for (summary, indexes) in self.segments.iter().filter(|(summary, _)| summary.base >= old.last().base) {
            let covered = old.segment(summary.base).map_or([0; 3], |summary| summary.index_sizes);
            for (index, covered) in indexes.iter().zip(covered) {
                let bytes = &index.bytes[covered - index.position..];
                if !bytes.is_empty() {
                    let file = if covered == 0 { index.file.create()? } else { index.file.get_once()? };
                    file.write_at(bytes, covered as u64)?;
                    directory.sync(&*file)?;
                }
            }
            new.segments.push(*summary);
        }
        for (offset, snapshot) in self.snapshots.iter().filter(|(offset, _)| *offset > old.recovery_point()) {
            directory.write_snapshot(*offset, snapshot)?;
        }
        if self.epochs != old.epochs {
            directory.write_epochs(&self.epochs)?;
        }
        if old.recovery_point() < new.recovery_point() && old.recovery_point() <= self.high_watermark {
            new.fallback = Some(*old.last());
        }
        new.fallback = new.fallback.filter(|summary| summary.base >= self.first_base);
        (new.start, new.high_watermark, new.flushed) = (self.start, self.high_watermark, new.recovery_point());
        (new.epochs, new.unreplicated) = (self.epochs.clone(), self.unreplicated.clone());
        Ok(new)
    }
}
