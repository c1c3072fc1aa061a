//! Bringing a copy of one changelog partition up to date. A restore, a running job's store and a standby all do it.
//!
//! It reads `read_committed`, so a copy never holds a change that did not commit. The danger is the cleaner: a copy
//! that has a value must not miss the tombstone that deletes it. A tombstone lasts a minute, and leaves a gap in the
//! offsets when it goes, so only a gap in records that old is suspect. A copy that began before it is then thrown
//! away. A first reading that took that long goes on, and is checked by counting the records again: the value
//! would be gone too.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use skidway_protocol::batch::{Record, batches, read_committed};
use skidway_protocol::{LeaderEpoch, Offset, PartitionId};

use super::changelog::{Entry, is_keyed};
use super::copy::{Checkpoint, LocalCopy, Run};
use super::marks::Marks;
use super::table::Table;
use super::{Changelog, damaged};
use crate::{Failure, Fetch, Fetched, Host, Log, OffsetAt, Position};

const FETCH_BYTES: usize = 2 << 20;
/// Everything that is asked for exists, so a fetch that takes this long is stuck.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
/// A tombstone's minute begins after it is written. The margin is for clocks that are adjusted.
const MAX_TAIL_AGE_MS: i64 = Changelog::TOMBSTONE_RETENTION_MS / 6 * 5;
/// A value can still be read for as long as the cleaning that began its tombstone's minute goes on.
const MAX_FILL_AGE_MS: i64 = Changelog::TOMBSTONE_RETENTION_MS / 2;

pub(super) struct Tail {
    pub partition: PartitionId,
    pub copy: LocalCopy,
    pub marks: Arc<Marks>,
    /// Tells other threads whether the copy has reached an end.
    pub is_warm: Arc<AtomicBool>,
    skips_keyed: bool,
    is_open: bool,
    /// `None` while the copy is empty.
    at: Option<Checkpoint>,
    /// Until the first reading has reached an end.
    fill: Option<Fill>,
    /// Where the table's checkpoint is.
    flushed: Option<Position>,
    pub read_records: u64,
    pub read_bytes: usize,
}

struct Fill {
    start: Offset,
    records: u64,
    is_suspect: bool,
}

/// How far to read.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub end: Offset,
    /// A time at which the partition ended no later, if one is known.
    pub as_of_ms: Option<i64>,
    /// How large the buffer may grow before it is flushed.
    pub buffer_bytes: usize,
}

impl Tail {
    pub fn new(partition: PartitionId, copy: LocalCopy, marks: Arc<Marks>) -> Self {
        let (at, fill, flushed) = (None, None, None);
        Self {
            partition,
            copy,
            marks,
            is_warm: Arc::default(),
            skips_keyed: false,
            is_open: false,
            at,
            fill,
            flushed,
            read_records: 0,
            read_bytes: 0,
        }
    }

    pub fn without_keyed_state(self) -> Self {
        Self { skips_keyed: true, ..self }
    }

    pub fn offset(&self) -> Option<Offset> {
        self.at.map(|at| at.position.offset)
    }

    pub fn is_flushed(&self) -> bool {
        self.flushed == self.at.map(|at| at.position)
    }

    /// Returns the table, which then has all that has been read.
    pub fn flush(&mut self) -> Result<Arc<Table>, Failure> {
        if let Some(table) = self.copy.table.as_ref().filter(|_| self.is_flushed()) {
            return Ok(table.clone());
        }
        let checkpoint = self.at.filter(|_| self.fill.is_none());
        let table = self.copy.flush(checkpoint)?;
        self.flushed = checkpoint.map(|checkpoint| checkpoint.position);
        Ok(table)
    }

    /// Spares an idle partition the checks of [`Self::catch_up`]. Returns false if there is something to do.
    pub fn stays_at(&mut self, end: Offset, as_of_ms: i64) -> bool {
        let is_whole = self.fill.is_none() && self.copy.table.as_ref().is_none_or(|table| !table.is_discarded());
        let at = self.at.as_mut().filter(|at| is_whole && at.position.offset == end);
        at.map(|at| at.current_ms = as_of_ms).is_some()
    }

    /// May be dropped at any await, and called again.
    pub async fn catch_up(&mut self, log: &dyn Log, host: &dyn Host, goal: Goal) -> Result<(), Failure> {
        let start = log.offset(self.partition, OffsetAt::Start).await?;
        if !std::mem::replace(&mut self.is_open, true) {
            match self.copy.open(self.partition) {
                Ok(checkpoint) => (self.at, self.flushed) = (checkpoint, checkpoint.map(|at| at.position)),
                Err(cause) => self.wipe(&cause),
            }
        }
        if self.copy.table.as_ref().is_some_and(|table| table.is_discarded()) {
            self.wipe("it could not be read or written");
        }
        if self.offset().is_some_and(|offset| offset < start) {
            self.wipe("the changelog begins after it ends");
        }
        self.check_position(log).await?;

        loop {
            let at = *self.at.get_or_insert_with(|| {
                self.fill = Some(Fill { start, records: 0, is_suspect: false });
                let position = Position { offset: start, leader_epoch: LeaderEpoch::NONE };
                Checkpoint { partition: self.partition, position, current_ms: log.now_ms() }
            });
            if at.position.offset >= goal.end {
                break;
            }
            let fetched = fetch(log, host, self.partition, at.position.offset).await?;
            let first_epoch = batches(&fetched.records).flatten().next().map(|batch| batch.header.leader_epoch);
            if first_epoch == Some(at.position.leader_epoch) || self.check_position(log).await? {
                self.take(at, &fetched, log.now_ms())?;
            }
            if self.copy.has_directory() && self.copy.buffer.size() > goal.buffer_bytes {
                self.flush()?;
            }
        }

        if let Some(Fill { start, records, is_suspect: true }) = self.fill
            && self.count(log, host, start).await? != records
        {
            return Err(self.fail_fill());
        }
        self.fill = None;
        self.is_warm.store(true, Ordering::Relaxed);
        if let Some((at, as_of_ms)) = self.at.as_mut().zip(goal.as_of_ms) {
            at.current_ms = as_of_ms;
        }
        Ok(())
    }

    /// After a power cut, the offsets of an aborted transaction that was skipped can be used again.
    async fn check_position(&mut self, log: &dyn Log) -> Result<bool, Failure> {
        if let Some(Checkpoint { position, .. }) = self.at
            && position.leader_epoch != LeaderEpoch::NONE
            && !position.survives(log.end_of_epoch(self.partition, position.leader_epoch).await?)
        {
            self.wipe("the changelog has lost records that it had read");
        }
        Ok(self.at.is_some())
    }

    /// Takes the batches that follow `at`.
    fn take(&mut self, mut at: Checkpoint, fetched: &Fetched, now_ms: i64) -> Result<(), Failure> {
        let mut has_gap = false;
        for header in batches(&fetched.records).map_while(Result::ok).map(|batch| batch.header) {
            has_gap |= header.base_offset != at.position.offset
                || header.next_offset() - header.base_offset != i64::from(header.record_count);
            at.position = Position { offset: header.next_offset(), leader_epoch: header.leader_epoch };
        }
        let age_ms = now_ms.saturating_sub(at.current_ms).saturating_abs();
        match &mut self.fill {
            Some(fill) => fill.is_suspect |= has_gap && age_ms >= MAX_FILL_AGE_MS,
            None if has_gap && age_ms >= MAX_TAIL_AGE_MS => {
                self.wipe("deletions that it lacks may have been compacted away");
                return Ok(());
            }
            None => {}
        }

        let (mut records, mut marks, mut run) = (0, Vec::new(), Run::default());
        for_each_record(fetched, |record| {
            let key = record.key.unwrap_or_default();
            records += 1;
            match Entry::parse(key)? {
                Entry::Mark(token) => marks.extend(self.marks.is_awaited(token).then_some(token)),
                _ if self.skips_keyed && is_keyed(key) => {}
                _ => run.push(key, record.value, &mut self.copy),
            }
            Ok(())
        })?;
        run.apply_to(&mut self.copy);
        self.at = Some(at);
        self.read_records += records;
        self.read_bytes += fetched.records.len();
        if let Some(fill) = &mut self.fill {
            fill.records += records;
            if fill.is_suspect && !marks.is_empty() {
                return Err(self.fail_fill());
            }
        }
        if !marks.is_empty() {
            let table = self.flush()?;
            marks.into_iter().for_each(|token| self.marks.answer(token, &table));
        }
        Ok(())
    }

    /// How many committed records there now are from `offset` up to the position.
    async fn count(&self, log: &dyn Log, host: &dyn Host, mut offset: Offset) -> Result<u64, Failure> {
        let (mut records, end) = (0, self.offset().unwrap_or(offset));
        while offset < end {
            offset = for_each_record(&fetch(log, host, self.partition, offset).await?, |record| {
                records += u64::from(record.offset < end);
                Ok(())
            })?;
        }
        Ok(records)
    }

    fn fail_fill(&mut self) -> Failure {
        let cause = "the changelog was compacted while it was being read";
        self.wipe(cause);
        Failure::Transient(cause.into())
    }

    fn wipe(&mut self, cause: &str) {
        let PartitionId { topic, index } = self.partition;
        if self.copy.has_directory() {
            tracing::warn!(changelog = %topic.0, partition = index, "rebuilding a local store: {cause}");
        }
        self.marks
            .fail(&Failure::Transient(format!("the local store of changelog partition {index} is rebuilt: {cause}")));
        self.is_warm.store(false, Ordering::Relaxed);
        self.copy.clear();
        (self.at, self.fill, self.flushed) = (None, None, None);
    }
}

async fn fetch(log: &dyn Log, host: &dyn Host, partition: PartitionId, offset: Offset) -> Result<Fetched, Failure> {
    let stuck = || Failure::Transient(format!("changelog partition {} is stuck at {offset}", partition.index));
    host.timeout(FETCH_TIMEOUT, log.fetch(Fetch { partition, offset, max_bytes: FETCH_BYTES }))
        .await
        .ok_or_else(stuck)?
}

/// Visits the committed records, and returns the offset after the last batch.
fn for_each_record(
    fetched: &Fetched,
    mut visit: impl FnMut(&Record<'_>) -> Result<(), Failure>,
) -> Result<Offset, Failure> {
    let mut batches = read_committed(&fetched.records, fetched.aborted.iter().copied());
    for batch in &mut batches {
        let batch = batch.and_then(|batch| batch.verify_crc().map(|()| batch)).map_err(damaged)?;
        let mut records = batch.records();
        while let Some(record) = records.next_record().map_err(damaged)? {
            visit(&record)?;
        }
    }
    batches.next_offset().ok_or_else(|| damaged("a fetch gave no batch"))
}
