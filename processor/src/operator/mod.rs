//! Operators: synchronous steps that never touch the log.
//!
//! A task is a tree of fused operators. Each passes rows and watermarks to the next through an
//! [`Output`], and leaves whatever must be committed in the task's [`Effects`].

mod calc;
mod sink;
mod union;
mod window;

use skidway_protocol::PartitionId;
use skidway_protocol::batch::ValidBatch;

pub(crate) use calc::Calc;
pub(crate) use sink::Sink;
pub(crate) use union::Union;
pub(crate) use window::{PARTIAL_KEY_COLUMN, PartialAggregate, WindowAggregate, WindowAssign};

use crate::rows::{Rows, Watermark};
use crate::state::{Changelog, Changes, Counters, Split, SplitState};
use crate::{Failure, Limits};

pub(crate) trait Operator: Send {
    /// Takes rows, never none, from the input edge at this position.
    fn process(&mut self, input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure>;

    /// The least watermark of the inputs has risen.
    fn advance(&mut self, watermark: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        out.watermark(watermark)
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
    pub need: Need,
    /// Whether input remains to be read, or rows remain to be emitted.
    pub unfinished: bool,
    pub counters: Counters,
    pub records: Vec<(PartitionId, ValidBatch)>,
    pub changes: Changes,
    /// The splits that were read in this epoch.
    pub splits: Vec<(Split, SplitState)>,
}

impl Effects {
    pub fn new(changelog: &Changelog, now_ms: i64) -> Self {
        Self {
            now_ms,
            need: Need::Nothing,
            unfinished: false,
            counters: Counters::default(),
            records: Vec::new(),
            changes: Changes::new(changelog, now_ms),
            splits: Vec::new(),
        }
    }

    pub fn raise(&mut self, need: Need) {
        self.need = self.need.max(need);
    }
}

/// How urgently an epoch should end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Nothing,
    /// Positions or state have changed, which nobody is waiting to see.
    Progress,
    /// Records are waiting to become visible.
    Output,
    /// The task can do no more in this epoch.
    Barrier,
}
