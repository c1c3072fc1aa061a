//! One source task's splits: their positions and watermarks, and the fetched bytes that move them.
//!
//! Each split has its own watermark and the task emits the least. A split that has had no row holds
//! everything back. One that has reached its bound holds back nothing, nor does an idle one, until it
//! has had rows again and caught up.

use std::time::{Duration, Instant};

use arrow::array::AsArray;
use arrow::datatypes::TimestampMillisecondType;
use skidway_plan::{Alignment, Bound, Feed, JobSettings, SourceSpec, WatermarkEmit, WatermarkSpec};
use skidway_protocol::batch::{BatchError, batches, read_committed};
use skidway_protocol::{LeaderEpoch, Offset, PartitionId};

use super::decode::RecordDecoder;
use super::generate::RowGenerator;
use crate::facts::{SourceFacts, SplitFacts};
use crate::operator::{Need, Output};
use crate::rows::{Rows, Watermark};
use crate::state::{Split, SplitState};
use crate::{Failure, Fetched, Position};

/// Charged to the epoch for each record beside its bytes, so that empty records fill it too.
const RECORD_COST_BYTES: usize = 16;

pub(crate) struct SourceReader {
    table: String,
    cursors: Vec<Cursor>,
    decoder: RecordDecoder,
    generator: Option<RowGenerator>,
    /// A pattern that matches no topic yet.
    awaits_splits: bool,
    watermark: Option<WatermarkSpec>,
    idle_timeout: Option<Duration>,
    alignment: Option<Alignment>,
    pub emitted: Watermark,
    epoch_bytes: usize,
    max_epoch_bytes: usize,
}

struct Cursor {
    split: Split,
    state: SplitState,
    moved: bool,
    /// Whether the last fetch left readable records behind.
    lagging: bool,
    activity: Activity,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    /// When a batch was last read, or was last known to be waiting.
    Since(Instant),
    /// Silent for the timeout, and waiting to hear where its partition ends.
    Doubtful,
    Idle,
}

impl Cursor {
    fn idle_at(&self, timeout: Duration) -> Option<Instant> {
        if let Activity::Since(since) = self.activity { since.checked_add(timeout) } else { None }
    }
}

impl SourceReader {
    pub fn new(
        spec: &SourceSpec,
        settings: &JobSettings,
        splits: Vec<(Split, SplitState)>,
        max_epoch_bytes: usize,
        now: Instant,
    ) -> Self {
        let activity = Activity::Since(now);
        let cursor = |(split, state)| Cursor { split, state, moved: false, lagging: false, activity };
        let generator = if let Feed::Generated(generator) = &spec.feed { Some(generator) } else { None };
        let watermark = spec.watermark.as_ref();
        let idle_timeout_ms = watermark.and_then(|watermark| watermark.idle_timeout_ms.or(settings.idle_timeout_ms));
        Self {
            table: spec.table.clone(),
            awaits_splits: splits.is_empty() && spec.bound == Bound::Unbounded,
            cursors: splits.into_iter().map(cursor).collect(),
            decoder: RecordDecoder::new(spec, settings),
            generator: generator.map(|generator| RowGenerator::new(generator, &spec.columns, now)),
            watermark: watermark.cloned(),
            idle_timeout: idle_timeout_ms.filter(|ms| *ms > 0 && generator.is_none()).map(Duration::from_millis),
            alignment: watermark.and_then(|watermark| watermark.alignment.clone()),
            emitted: Watermark::START,
            epoch_bytes: 0,
            max_epoch_bytes,
        }
    }

    pub fn splits(&self) -> usize {
        self.cursors.len()
    }

    /// Where to fetch next for the split at this index, unless it has reached its bound.
    pub fn next_read(&self, index: usize) -> Option<(PartitionId, Position)> {
        let Cursor { split, state, .. } = &self.cursors[index];
        (!state.is_finished() && !split.is_generated()).then(|| (state.partition(split), state.position))
    }

    pub fn is_lagging(&self) -> bool {
        self.cursors.iter().any(|cursor| cursor.lagging)
    }

    /// Whether the epoch has had its share of input.
    pub fn is_full(&self) -> bool {
        self.epoch_bytes >= self.max_epoch_bytes
    }

    /// The task's alignment group, and its own least watermark: [`Watermark::END`] if it has no split to wait for.
    pub fn alignment(&self) -> Option<(&str, Watermark)> {
        let group = &self.alignment.as_ref()?.group;
        // A split that has had no row has no time to wait for.
        let least = self.active_watermarks().filter(|watermark| *watermark != Watermark::START).min();
        Some((group, least.unwrap_or(Watermark::END)))
    }

    /// The position among `splits` of the first that is not too far ahead of its alignment group to be read. The
    /// split that is furthest behind never is, so a group cannot stall itself.
    pub fn first_aligned(
        &self,
        mut splits: impl Iterator<Item = usize>,
        least_of: impl FnOnce(&str) -> Watermark,
    ) -> Option<usize> {
        let limit = self.alignment.as_ref().map_or(Watermark::END, |alignment| {
            Watermark(least_of(&alignment.group).0.saturating_add_unsigned(alignment.max_drift_ms))
        });
        splits.position(|index| self.cursors[index].state.watermark <= limit)
    }

    /// The position among `splits` of the first that has the least watermark.
    pub fn furthest_behind(&self, splits: impl Iterator<Item = usize>) -> Option<usize> {
        splits.enumerate().min_by_key(|(_, index)| self.cursors[*index].state.watermark).map(|(position, _)| position)
    }

    pub fn facts(&self, least_of: impl Fn(&str) -> Watermark) -> SourceFacts {
        let split = |(index, Cursor { split, state, activity, .. }): (usize, &Cursor)| {
            let is_ahead = !state.is_finished() && self.first_aligned([index].into_iter(), &least_of).is_none();
            SplitFacts {
                topic: split.topic.clone(),
                id: (!split.is_generated()).then(|| state.partition(split)),
                position: state.position.offset,
                bound: state.end,
                watermark: state.watermark.known(),
                is_idle: *activity == Activity::Idle,
                ahead_of: self.alignment.as_ref().filter(|_| is_ahead).map(|alignment| alignment.group.clone()),
            }
        };
        SourceFacts {
            table: self.table.clone(),
            idle_timeout_ms: self.idle_timeout.map(|timeout| timeout.as_millis() as u64),
            awaits_topics: self.awaits_splits,
            splits: self.cursors.iter().enumerate().map(split).collect(),
        }
    }

    /// When [`Self::handle_time`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        if let Some(generator) = &self.generator {
            return (self.open().next().is_some() && !self.is_full()).then_some(generator.due);
        }
        let timeout = self.idle_timeout?;
        self.open().filter_map(|cursor| cursor.idle_at(timeout)).min()
    }

    /// Generates the rows that are due, or returns the splits that have been silent for the idle timeout.
    /// Each of those needs a call of [`Self::handle_end`].
    pub fn handle_time(&mut self, out: &mut Output<'_>) -> Result<Vec<(usize, PartitionId)>, Failure> {
        let (now, mut silent) = (out.effects.now, Vec::new());
        if self.deadline().is_none_or(|deadline| deadline > now) {
            return Ok(silent);
        }
        let Some(timeout) = self.idle_timeout else { return self.generate(now, out).map(|()| silent) };
        for (index, cursor) in self.cursors.iter_mut().enumerate() {
            if !cursor.state.is_finished() && cursor.idle_at(timeout).is_some_and(|at| at <= now) {
                cursor.activity = Activity::Doubtful;
                silent.push((index, cursor.state.partition(&cursor.split)));
            }
        }
        Ok(silent)
    }

    /// A silent split is idle only if it is read to this end, so a backlog or an open transaction never passes for silence.
    pub fn handle_end(&mut self, index: usize, end: Offset, out: &mut Output<'_>) -> Result<(), Failure> {
        let cursor = &mut self.cursors[index];
        if cursor.activity != Activity::Doubtful {
            return Ok(());
        }
        let is_read = !cursor.lagging && end <= cursor.state.position.offset;
        cursor.activity = if is_read { Activity::Idle } else { Activity::Since(out.effects.now) };
        if self.is_idle() {
            // The next tasks learn of it with a barrier.
            out.effects.raise(Need::Barrier);
        }
        self.announce(out)
    }

    fn generate(&mut self, now: Instant, out: &mut Output<'_>) -> Result<(), Failure> {
        let (Some(generator), [cursor]) = (&mut self.generator, &self.cursors[..]) else { return Ok(()) };
        let numbers = cursor.state.position.offset.0..cursor.state.end.unwrap_or(Offset::MAX).0;
        let (rows, bytes) = generator.batch(numbers, now, out.effects.now_ms)?;
        let len = rows.len();
        self.pass_on(0, rows, out)?;
        self.epoch_bytes += bytes + len * RECORD_COST_BYTES;
        let cursor = &mut self.cursors[0];
        (cursor.state.position.offset, cursor.moved) = (cursor.state.position.offset + len as i64, true);
        out.effects.counters.records_in += len as u64;
        out.effects.raise(if self.is_full() { Need::Barrier } else { Need::Progress });
        self.announce(out)
    }

    /// Emits the restored watermark.
    pub fn start(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.announce(out)
    }

    /// Leaves the rest unread once a barrier waits, since a fetch of small records can change a great deal of state.
    pub fn read(
        &mut self,
        index: usize,
        fetched: Fetched,
        barrier_waits: &dyn Fn() -> bool,
        out: &mut Output<'_>,
    ) -> Result<(), Failure> {
        if self.is_idle() {
            out.effects.raise(Need::Barrier);
        }
        self.cursors[index].activity = Activity::Since(out.effects.now);
        let state = self.cursors[index].state;
        let wanted = state.position.offset..state.end.unwrap_or(Offset::MAX);
        let mut position = self.position_after(index, &fetched, wanted.end)?;

        'batches: for batch in read_committed(&fetched.records, fetched.aborted) {
            let batch = batch.and_then(|batch| batch.verify_crc().map(|()| batch));
            let batch = batch.map_err(|error| self.unreadable(index, &error))?;
            if batch.header.base_offset >= wanted.end {
                break;
            }
            let mut records = batch.records();
            while let Some(record) = records.next_record().map_err(|error| self.unreadable(index, &error))? {
                if wanted.contains(&record.offset) {
                    let split = &self.cursors[index].split;
                    let bytes = self.decoder.push(split, &batch.header, &record, out.effects)?;
                    self.epoch_bytes += bytes + RECORD_COST_BYTES;
                    if self.decoder.is_full() {
                        self.emit(index, out)?;
                        if barrier_waits() {
                            position = Position { offset: record.offset + 1, leader_epoch: batch.header.leader_epoch };
                            break 'batches;
                        }
                    }
                }
            }
        }
        self.emit(index, out)?;

        let cursor = &mut self.cursors[index];
        cursor.state.position = position;
        cursor.moved = true;
        cursor.lagging = position.offset < fetched.last_stable.min(wanted.end);
        out.effects.raise(if self.is_full() { Need::Barrier } else { Need::Progress });
        self.announce(out)
    }

    pub fn close_epoch(&mut self, out: &mut Output<'_>) {
        self.epoch_bytes = 0;
        out.effects.idle = self.is_idle();
        out.effects.unfinished |= self.awaits_splits;
        for cursor in &mut self.cursors {
            out.effects.unfinished |= !cursor.state.is_finished();
            if std::mem::take(&mut cursor.moved) {
                out.effects.splits.push((cursor.split.clone(), cursor.state));
            }
        }
    }

    /// Markers, aborted batches and gaps left by compaction move the position like any record.
    fn position_after(&self, index: usize, fetched: &Fetched, end: Offset) -> Result<Position, Failure> {
        let mut position = self.cursors[index].state.position;
        for batch in batches(&fetched.records) {
            let header = batch.map_err(|error| self.unreadable(index, &error))?.header;
            if header.base_offset >= end {
                // The bound is in a gap, so no batch's epoch is known to reach it.
                return Ok(Position { offset: end, leader_epoch: LeaderEpoch::NONE });
            }
            let offset = header.next_offset().clamp(position.offset, end);
            position = Position { offset, leader_epoch: header.leader_epoch };
            if offset == end {
                break;
            }
        }
        Ok(position)
    }

    fn unreadable(&self, index: usize, error: &BatchError) -> Failure {
        let Cursor { split, state, .. } = &self.cursors[index];
        Failure::Fatal(format!("a batch of {split}, at or after offset {}, is damaged: {error}", state.position.offset))
    }

    /// Passes on the rows decoded so far, all of which are from the split at `index`.
    fn emit(&mut self, index: usize, out: &mut Output<'_>) -> Result<(), Failure> {
        let rows = self.decoder.finish()?;
        self.pass_on(index, rows, out)
    }

    fn pass_on(&mut self, index: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        let Some(spec) = self.watermark.as_ref().filter(|_| rows.len() > 0) else { return out.rows(rows) };
        let (marks, emit) = (spec.expression.evaluate(&rows.batch)?, spec.emit);
        let marks = marks.as_primitive::<TimestampMillisecondType>();
        // Only a bound may end a stream, whatever a record claims.
        let as_watermark = |mark: i64| Watermark(mark.min(Watermark::END.0 - 1));

        let mut start = 0;
        if emit == WatermarkEmit::OnEvent {
            for (row, mark) in marks.iter().enumerate() {
                let state = &mut self.cursors[index].state;
                if let Some(mark) = mark.map(as_watermark).filter(|mark| *mark > state.watermark) {
                    let held_back_the_task = std::mem::replace(&mut state.watermark, mark) <= self.emitted;
                    if held_back_the_task {
                        out.rows(rows.slice(start, row + 1))?;
                        start = row + 1;
                        self.announce(out)?;
                    }
                }
            }
        } else if let Some(mark) = arrow::compute::max(marks) {
            let state = &mut self.cursors[index].state;
            state.watermark = state.watermark.max(as_watermark(mark));
        }
        out.rows(rows.slice(start, rows.len()))?;
        if let Some(Watermark(mark)) = out.take_reported_watermark() {
            let state = &mut self.cursors[index].state;
            state.watermark = state.watermark.max(as_watermark(mark));
        }
        self.announce(out)
    }

    /// The splits that have not reached a bound.
    fn open(&self) -> impl Iterator<Item = &Cursor> {
        self.cursors.iter().filter(|cursor| !cursor.state.is_finished())
    }

    fn active_watermarks(&self) -> impl Iterator<Item = Watermark> {
        self.open().filter(|cursor| cursor.activity != Activity::Idle).map(|cursor| cursor.state.watermark)
    }

    fn is_idle(&self) -> bool {
        self.idle_timeout.is_some() && self.active_watermarks().next().is_none()
    }

    fn watermark(&self) -> Watermark {
        if self.open().next().is_none() {
            return if self.awaits_splits { Watermark::START } else { Watermark::END };
        }
        let watermark = match self.is_idle() {
            true => self.cursors.iter().map(|cursor| cursor.state.watermark).max(),
            // Only a split that has been idle can be behind what was emitted.
            false => self.active_watermarks().filter(|watermark| *watermark >= self.emitted).min(),
        };
        watermark.unwrap_or(self.emitted)
    }

    fn announce(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        let least = self.watermark();
        if least > self.emitted {
            self.emitted = least;
            if least == Watermark::END {
                out.effects.raise(Need::Barrier);
            }
            out.watermark(least)?;
        }
        Ok(())
    }
}
