//! One source task's splits: their positions and watermarks, and the fetched bytes that move them.
//!
//! Each split has its own watermark and the task emits the least. A split that has had no row holds
//! everything back; one that has reached its bound holds back nothing.

use arrow::array::AsArray;
use arrow::datatypes::TimestampMillisecondType;
use skidway_plan::{SourceSpec, WatermarkEmit, WatermarkSpec};
use skidway_protocol::batch::{BatchError, batches, read_committed};
use skidway_protocol::{LeaderEpoch, Offset, PartitionId};

use super::decode::RecordDecoder;
use crate::operator::{Need, Output};
use crate::rows::Watermark;
use crate::state::{Split, SplitState};
use crate::{Failure, Fetched, Position};

/// Charged to the epoch for each record beside its bytes, so that empty records fill it too.
const RECORD_COST_BYTES: usize = 16;

pub(crate) struct SourceReader {
    cursors: Vec<Cursor>,
    decoder: RecordDecoder,
    watermark: Option<WatermarkSpec>,
    emitted: Watermark,
    epoch_bytes: usize,
    max_epoch_bytes: usize,
}

struct Cursor {
    split: Split,
    state: SplitState,
    moved: bool,
    /// Whether the last fetch left readable records behind.
    lagging: bool,
}

impl Cursor {
    fn watermark(&self) -> Watermark {
        if self.state.is_finished() { Watermark::END } else { self.state.watermark }
    }
}

impl SourceReader {
    pub fn new(spec: &SourceSpec, splits: Vec<(Split, SplitState)>, max_epoch_bytes: usize) -> Self {
        let cursors = splits.into_iter().map(|(split, state)| Cursor { split, state, moved: false, lagging: false });
        Self {
            cursors: cursors.collect(),
            decoder: RecordDecoder::new(spec),
            watermark: spec.watermark.clone(),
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
        (!state.is_finished()).then(|| (state.partition(split), state.position))
    }

    /// Whether `fetched` is from another leader than the split's last batch. Only then can the log
    /// have lost what was read, and the caller must check that before [`Self::read`].
    pub fn changes_leader(&self, index: usize, fetched: &Fetched) -> bool {
        let last = self.cursors[index].state.position.leader_epoch;
        let first = batches(&fetched.records).next().and_then(Result::ok);
        last != LeaderEpoch::NONE && first.is_some_and(|batch| batch.header.leader_epoch != last)
    }

    pub fn is_lagging(&self) -> bool {
        self.cursors.iter().any(|cursor| cursor.lagging)
    }

    /// Whether the epoch has had its share of input.
    pub fn is_full(&self) -> bool {
        self.epoch_bytes >= self.max_epoch_bytes
    }

    /// Emits the restored watermark.
    pub fn start(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.announce(out)
    }

    pub fn read(&mut self, index: usize, fetched: Fetched, out: &mut Output<'_>) -> Result<(), Failure> {
        let state = self.cursors[index].state;
        let wanted = state.position.offset..state.end.unwrap_or(Offset::MAX);
        let position = self.position_after(index, &fetched, wanted.end)?;

        for batch in read_committed(&fetched.records, fetched.aborted) {
            let batch = batch.and_then(|batch| batch.verify_crc().map(|()| batch));
            let batch = batch.map_err(|error| self.unreadable(index, &error))?;
            if batch.header.base_offset >= wanted.end {
                break;
            }
            let mut records = batch.records();
            while let Some(record) = records.next_record().map_err(|error| self.unreadable(index, &error))? {
                if wanted.contains(&record.offset) {
                    let split = &self.cursors[index].split;
                    let bytes = self.decoder.push(split, &batch.header, &record, &mut out.effects.counters)?;
                    self.epoch_bytes += bytes + RECORD_COST_BYTES;
                    if self.decoder.is_full() {
                        self.emit(index, out)?;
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
        self.announce(out)
    }

    fn announce(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        let least = self.cursors.iter().map(Cursor::watermark).min().unwrap_or(Watermark::END);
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
