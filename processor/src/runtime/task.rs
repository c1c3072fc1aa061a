//! One thread's loop: messages in, through a tree of fused operators, and reports to the coordinator.
//!
//! A task ends only by failing. Dropping its channels fails its neighbours, so the whole job follows,
//! but it reports first: the coordinator always hears the cause before the consequences.

use std::convert::Infallible;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, select_biased};

use super::exchange::Message;
use super::gate::Gate;
use super::torn_down;
use crate::failure::contain;
use crate::operator::{Effects, Link, Need, Output};
use crate::source::SourceReader;
use crate::{Changelog, Failure, Fetch, Fetched, Log, PendingFetch};

/// What a source task may have fetched and not yet read, shared among its splits within these bounds.
const PREFETCH_BYTES: usize = 16 << 20;
const MIN_FETCH_BYTES: usize = 16 << 10;
const MAX_FETCH_BYTES: usize = 1 << 20;

pub(super) enum Report {
    /// The task's need has risen, after it passed this many barriers.
    Need {
        barriers: u64,
        need: Need,
    },
    /// A source task has begun or ceased to lag.
    Lag(bool),
    /// The task has passed a barrier.
    Closed(Box<Effects>),
    Failed(Failure),
}

pub(super) struct Task {
    pub input: Input,
    pub links: Vec<Link>,
}

pub(super) enum Input {
    /// Each message on `barriers` asks for one.
    Source {
        reader: Box<SourceReader>,
        barriers: Receiver<()>,
    },
    Gate(Gate),
}

impl Task {
    pub fn run(mut self, log: &Arc<dyn Log>, changelog: &Changelog, reports: &Sender<Report>) {
        let Err(failure) = contain(|| {
            let effects = Effects::new(changelog, log.now_ms());
            let links = &mut self.links;
            let mut chain = Chain { log, changelog, reports, links, effects, barriers: 0, reported: Need::Nothing };
            chain.output().open_epoch()?;
            match &mut self.input {
                Input::Source { reader, barriers } => run_source(&mut chain, reader, barriers),
                Input::Gate(gate) => run_gate(&mut chain, gate),
            }
        });
        // If nobody listens, the attempt is already over.
        let _ = reports.send(Report::Failed(failure));
    }
}

struct Chain<'a> {
    log: &'a Arc<dyn Log>,
    changelog: &'a Changelog,
    reports: &'a Sender<Report>,
    links: &'a mut [Link],
    effects: Effects,
    barriers: u64,
    reported: Need,
}

impl Chain<'_> {
    fn output(&mut self) -> Output<'_> {
        self.effects.now_ms = self.log.now_ms();
        Output::new(self.links, &mut self.effects)
    }

    fn report(&self, report: Report) -> Result<(), Failure> {
        self.reports.send(report).map_err(torn_down)
    }

    fn report_need(&mut self) -> Result<(), Failure> {
        if self.effects.need > self.reported {
            self.reported = self.effects.need;
            self.report(Report::Need { barriers: self.barriers, need: self.reported })?;
        }
        Ok(())
    }

    fn pass_barrier(&mut self) -> Result<(), Failure> {
        self.output().close_epoch()?;
        let next = Effects::new(self.changelog, self.effects.now_ms);
        let closed = std::mem::replace(&mut self.effects, next);
        self.report(Report::Closed(Box::new(closed)))?;
        (self.barriers, self.reported) = (self.barriers + 1, Need::Nothing);
        self.output().open_epoch()
    }
}

fn run_gate(chain: &mut Chain<'_>, gate: &mut Gate) -> Result<Infallible, Failure> {
    loop {
        chain.report_need()?;
        match gate.next()? {
            (input, Message::Rows(rows)) => chain.output().rows_from(input, rows)?,
            (_, Message::Watermark(watermark)) => chain.output().watermark(watermark)?,
            (_, Message::Barrier) => chain.pass_barrier()?,
        }
    }
}

/// Keeps one fetch outstanding for each split, and reads them in the order in which they complete.
fn run_source(
    chain: &mut Chain<'_>,
    reader: &mut SourceReader,
    barriers: &Receiver<()>,
) -> Result<Infallible, Failure> {
    let log = chain.log;
    let (sender, completed) = crossbeam_channel::unbounded::<(usize, Result<Fetched, Failure>)>();
    let max_bytes = (PREFETCH_BYTES / reader.splits().max(1)).clamp(MIN_FETCH_BYTES, MAX_FETCH_BYTES);
    let fetch = |reader: &SourceReader, index: usize| -> Option<PendingFetch> {
        let ((partition, position), sender) = (reader.next_read(index)?, sender.clone());
        let done = Box::new(move |fetched| drop(sender.send((index, fetched))));
        Some(log.fetch(Fetch { partition, offset: position.offset, max_bytes }, done))
    };
    let mut pending: Vec<_> = (0..reader.splits()).map(|index| fetch(reader, index)).collect();
    let (mut lagging, never) = (false, crossbeam_channel::never());

    reader.start(&mut chain.output())?;
    loop {
        if lagging != reader.is_lagging() {
            lagging = !lagging;
            chain.report(Report::Lag(lagging))?;
        }
        chain.report_need()?;
        select_biased! {
            recv(barriers) -> asked => {
                asked.map_err(torn_down)?;
                reader.close_epoch(&mut chain.output());
                chain.pass_barrier()?;
            }
            recv(if reader.is_full() { &never } else { &completed }) -> completed => {
                let (index, fetched) = completed.map_err(torn_down)?;
                let fetched = fetched?;
                check_continuity(&**log, reader, index, &fetched)?;
                reader.read(index, fetched, &mut chain.output())?;
                pending[index] = fetch(reader, index);
            }
        }
    }
}

/// Fails if a new leader has replaced records that were read. The restart then finds out whether any was committed.
fn check_continuity(log: &dyn Log, reader: &SourceReader, index: usize, fetched: &Fetched) -> Result<(), Failure> {
    if let Some((partition, position)) = reader.next_read(index)
        && reader.changes_leader(index, fetched)
        && !position.survives(log.end_of_epoch(partition, position.leader_epoch)?)
    {
        return Err(Failure::Transient(format!("an input partition was truncated below offset {}", position.offset)));
    }
    Ok(())
}
