//! Operators: synchronous steps that never touch the log.
//!
//! A task is a tree of fused operators. Each passes rows and watermarks to the next through an
//! [`Output`], and leaves whatever must be committed in the task's [`Effects`].

mod aggregate;
mod allowance;
mod build;
mod calc;
mod guest;
mod join;
mod keyed;
mod print;
mod probe;
mod rank;
mod sink;
mod union;
mod unnest;
mod upsert;
mod window;
mod with_watermark;

use std::time::Instant;

use serde::{Deserialize, Serialize};
use skidway_protocol::PartitionId;
use skidway_protocol::batch::ValidBatch;

pub(crate) use allowance::{Allowance, Held};
pub(crate) use build::Blueprint;
pub(crate) use print::Print;
pub(crate) use probe::Probe;
pub(crate) use sink::Sink;

use crate::dead_letter::DeadLetter;
use crate::facts::{Samples, Timer};
use crate::rows::{Rows, Watermark};
use crate::skip::quote;
use crate::state::{Changelog, Changes, Counters, Split, SplitState};
use crate::{Failure, Limits};

/// About what a dead letter takes beside its record: its reason, and the headers that it will get.
const DEAD_LETTER_BYTES: usize = 256;

pub(crate) trait Operator: Send {
    /// Takes rows, never none, from the input edge at this position.
    fn process(&mut self, input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure>;

    /// The least watermark of the inputs has risen.
    fn advance(&mut self, watermark: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        out.watermark(watermark)
    }

    /// The watermark that the operator, which is fused to a source, has found in the rows that it last took.
    fn take_reported_watermark(&mut self) -> Option<Watermark> {
        None
    }

    /// The wall-clock time at which the operator next has something to do without being sent anything.
    fn next_wake_ms(&self) -> Option<i64> {
        None
    }

    /// That time has come.
    fn wake(&mut self, _out: &mut Output<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// What it is next waiting for, for `job why`.
    fn timer(&self) -> Option<Timer> {
        None
    }

    /// How much memory its state takes.
    fn state_bytes(&self) -> usize {
        0
    }

    /// An epoch begins: the first after a restore, or the one after a barrier.
    fn open_epoch(&mut self, _out: &mut Output<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// A barrier has arrived. Whatever the operator holds must now be passed on or recorded as a change.
    fn close_epoch(&mut self, _out: &mut Output<'_>) -> Result<(), Failure> {
        Ok(())
    }
}

/// An operator, and those fused after it.
pub(crate) struct Link {
    pub operator: Box<dyn Operator>,
    pub next: Vec<Link>,
}

impl Link {
    pub fn state_bytes(&self) -> usize {
        self.operator.state_bytes() + self.next.iter().map(Self::state_bytes).sum::<usize>()
    }

    pub fn timers(&self) -> Vec<Timer> {
        self.operator.timer().into_iter().chain(self.next.iter().flat_map(Self::timers)).collect()
    }
}

pub(crate) struct Output<'a> {
    links: &'a mut [Link],
    pub effects: &'a mut Effects,
}

impl<'a> Output<'a> {
    pub fn new(links: &'a mut [Link], effects: &'a mut Effects) -> Self {
        Self { links, effects }
    }

    pub fn rows(&mut self, rows: Rows) -> Result<(), Failure> {
        self.rows_from(0, rows)
    }

    pub fn rows_from(&mut self, input: usize, rows: Rows) -> Result<(), Failure> {
        if rows.len() == 0 {
            return Ok(());
        }
        self.each(|operator, out| operator.process(input, rows.clone(), out))
    }

    pub fn watermark(&mut self, watermark: Watermark) -> Result<(), Failure> {
        self.each(|operator, out| operator.advance(watermark, out))
    }

    pub fn take_reported_watermark(&mut self) -> Option<Watermark> {
        self.links.iter_mut().find_map(|link| link.operator.take_reported_watermark())
    }

    /// Wakes the operators whose time has come, and says when the next one's will.
    pub fn wake(&mut self) -> Result<Option<i64>, Failure> {
        let mut next_ms = None;
        self.each(|operator, out| {
            if operator.next_wake_ms().is_some_and(|wake_ms| wake_ms <= out.effects.now_ms) {
                operator.wake(out)?;
            }
            next_ms = [next_ms, operator.next_wake_ms(), out.wake()?].into_iter().flatten().min();
            Ok(())
        })?;
        Ok(next_ms)
    }

    /// Downstream operators first, so that each is ready for what the one before it emits.
    pub fn open_epoch(&mut self) -> Result<(), Failure> {
        self.each(|operator, out| out.open_epoch().and_then(|()| operator.open_epoch(out)))
    }

    /// Upstream operators first, so that what each flushes is part of the epoch.
    pub fn close_epoch(&mut self) -> Result<(), Failure> {
        self.each(|operator, out| operator.close_epoch(out).and_then(|()| out.close_epoch()))
    }

    fn each(
        &mut self,
        mut step: impl FnMut(&mut dyn Operator, &mut Output<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.links
            .iter_mut()
            .try_for_each(|link| step(&mut *link.operator, &mut Output::new(&mut link.next, self.effects)))
    }
}

/// Where a task sits among those of its operator, and the limits that it works under.
#[derive(Clone, Copy)]
pub(crate) struct TaskContext<'a> {
    pub index: usize,
    pub parallelism: usize,
    pub changelog: &'a Changelog,
    pub limits: &'a Limits,
}

/// One task's share of one epoch.
pub(crate) struct Effects {
    /// The wall clock when the task took its current message.
    pub now_ms: i64,
    /// The monotonic clock at the same moment.
    pub now: Instant,
    pub need: Need,
    /// Whether input remains to be read, or rows remain to be emitted.
    pub unfinished: bool,
    /// Whether all of the task's input was idle at the barrier.
    pub idle: bool,
    pub counters: Counters,
    pub samples: Samples,
    /// To other tasks.
    pub rows_sent: u64,
    /// What the sinks have gathered.
    pub output: Held,
    pub dead_letters: Vec<DeadLetter>,
    pub records: Vec<(PartitionId, ValidBatch)>,
    pub changes: Changes,
    /// The splits that were read in this epoch.
    pub splits: Vec<(Split, SplitState)>,
}

impl Effects {
    pub fn new(changelog: &Changelog, now: Instant, now_ms: i64) -> Self {
        Self {
            now_ms,
            now,
            need: Need::Nothing,
            unfinished: false,
            idle: false,
            counters: Counters::default(),
            samples: Samples::default(),
            rows_sent: 0,
            output: Held::default(),
            dead_letters: Vec::new(),
            records: Vec::new(),
            changes: Changes::new(changelog, now_ms),
            splits: Vec::new(),
        }
    }

    /// Counts a row as late, and sends the record that it came from to the dead-letter topic, if there is one.
    pub fn drop_late(&mut self, rows: &Rows, row: usize) {
        self.counters.late_records += 1;
        self.samples.late.get_or_insert_with(|| format!("the row ({})", quote(&rows.slice(row, row + 1))));
        if let Some(origins) = &rows.origins {
            let letter = DeadLetter::late(origins, row);
            // A record with several rows, or a row in several windows, is one letter.
            if self.dead_letters.last().is_none_or(|last| last.origin != letter.origin) {
                self.post(letter);
            }
            self.raise(Need::Output);
        }
    }

    /// Counts a row that a window function cannot place, for it has no time.
    pub fn drop_timeless(&mut self, rows: &Rows, row: usize) {
        self.count_bad(|| format!("the row ({}), whose time is NULL", quote(&rows.slice(row, row + 1))));
    }

    pub fn post(&mut self, letter: DeadLetter) {
        self.output.note(DEAD_LETTER_BYTES + letter.origin.len());
        self.dead_letters.push(letter);
    }

    pub fn count_bad(&mut self, sample: impl FnOnce() -> String) {
        self.counters.bad_records += 1;
        self.samples.bad.get_or_insert_with(sample);
    }

    /// An operator has rows left for later epochs. Whatever its input does, its watermark must go on counting.
    pub fn carry_over(&mut self) {
        (self.unfinished, self.idle) = (true, false);
    }

    pub fn raise(&mut self, need: Need) {
        self.need = self.need.max(need);
    }
}

/// How urgently an epoch should end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Need {
    Nothing,
    /// Positions or state have changed, which nobody is waiting to see.
    Progress,
    /// Records are waiting to become visible.
    Output,
    /// The task can do no more in this epoch.
    Barrier,
}
