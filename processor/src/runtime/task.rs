//! One thread's loop: messages in, through a tree of fused operators, and reports to the coordinator.
//!
//! A task ends only by failing. Dropping its channels fails its neighbours, so the whole job follows,
//! but it reports first: the coordinator always hears the cause before the consequences.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};

use super::exchange::Message;
use super::gate::Gate;
use super::torn_down;
use crate::failure::contain;
use crate::operator::{Effects, Link, Need, Output};
use crate::source::SourceReader;
use crate::{Changelog, Failure, Fetch, Fetched, Log, OffsetAt, PendingFetch};

/// What a source task may have fetched and not yet read, shared among its splits within these bounds.
const PREFETCH_BYTES: usize = 16 << 20;
const MIN_FETCH_BYTES: usize = 16 << 10;
const MAX_FETCH_BYTES: usize = 1 << 20;
/// A task with a timer looks at the wall clock at least this often, in case that has jumped.
const MAX_SLEEP_MS: i64 = 1_000;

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

    /// Runs the operators' wall-clock timers that are due, and says when to call it again.
    fn tick(&mut self) -> Result<Option<Instant>, Failure> {
        let wait_ms = self.output().wake()?.map(|wake_ms| wake_ms.saturating_sub(self.effects.now_ms));
        Ok(wait_ms
            .map(|wait_ms| Instant::now() + Duration::from_millis(wait_ms.clamp(0, MAX_SLEEP_MS).cast_unsigned())))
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
        let wake_at = chain.tick()?;
        chain.report_need()?;
        match gate.next(wake_at)? {
            None => {}
            Some((input, Message::Rows(rows))) => chain.output().rows_from(input, rows)?,
            Some((_, Message::Watermark(watermark))) => chain.output().watermark(watermark)?,
            Some((_, Message::Barrier { idle })) => {
                chain.effects.idle = idle;
                chain.pass_barrier()?;
            }
        }
    }
}

/// Keeps one fetch outstanding for each split, and reads them in the order in which they complete,
/// but for those of splits that alignment holds back.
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
    let (mut lagging, realigned) = (false, reader.realigned());
    let mut unread = VecDeque::<(usize, Fetched)>::new();

    reader.start(&mut chain.output())?;
    loop {
        if lagging != reader.is_lagging() {
            lagging = !lagging;
            chain.report(Report::Lag(lagging))?;
        }
        let wake_at = chain.tick()?;
        chain.report_need()?;
        let next = reader.first_aligned(unread.iter().map(|(index, _)| *index)).filter(|_| !reader.is_full());
        let deadline =
            if next.is_some() { Some(Instant::now()) } else { reader.deadline().into_iter().chain(wake_at).min() };
        select_biased! {
            recv(barriers) -> asked => {
                asked.map_err(torn_down)?;
                reader.close_epoch(&mut chain.output());
                chain.pass_barrier()?;
            }
            recv(completed) -> completed => {
                let (index, fetched) = completed.map_err(torn_down)?;
                unread.push_back((index, fetched?));
            }
            recv(deadline.map_or_else(crossbeam_channel::never, crossbeam_channel::at)) -> _ => {
                if let Some((index, fetched)) = next.and_then(|next| unread.remove(next)) {
                    check_continuity(&**log, reader, index, &fetched)?;
                    reader.read(index, fetched, &mut chain.output())?;
                    pending[index] = fetch(reader, index);
                }
                reader.handle_time(Instant::now(), |partition| log.offset(partition, OffsetAt::End), &mut chain.output())?;
            }
            recv(realigned) -> _ => {}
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
