//! Cutting and committing an attempt's epochs.
//!
//! An epoch is one transaction of its output, its changed state and its positions. Each node appends what its own
//! tasks made, so no record passes through the coordinator. The next barrier is asked for only after that
//! transaction's markers, while the tasks compute ahead up to their limit.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::future::try_join;
use skidway_protocol::{NodeId, PartitionId};

use super::attempt::Ending;
use super::control::Order;
use super::crew::Crew;
use super::job::Run;
use super::ledger::{Epoch, Ledger};
use super::message::{Command, Report};
use super::mirror::Mirror;
use super::schedule::Schedule;
use super::{Commit, Phase};
use crate::facts::Commits;
use crate::host::race;
use crate::log::make_all_durable;
use crate::source::has_new_partitions;
use crate::{Appended, Batches, Failure, Ticket};

const FIRST_REWRITE_PAUSE: Duration = Duration::from_millis(10);
/// An epoch that is still interrupted by then restarts the job, which shows the cause.
const MAX_REWRITE_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Coordinator<'a, 'r> {
    run: &'a mut Run<'r>,
    crew: &'a Crew,
    ledger: Ledger,
    ticket: Ticket,
    schedule: Schedule,
    barriers_sent: u64,
    should_move: bool,
    /// A failure in the next epoch, which need not cost the one that is being written.
    doom: Option<Failure>,
    mirror: &'a Mirror,
}

impl<'a, 'r> Coordinator<'a, 'r> {
    pub fn new(run: &'a mut Run<'r>, crew: &'a Crew, ledger: Ledger, ticket: Ticket, mirror: &'a Mirror) -> Self {
        let schedule = Schedule::new(&run.job.limits);
        Self { run, crew, ledger, ticket, schedule, barriers_sent: 0, should_move: false, doom: None, mirror }
    }

    pub async fn run(mut self) -> Result<Ending, Failure> {
        let (job, log, control, crew) = (self.run.job.clone(), self.run.log, self.run.control, self.crew);
        let host = crew.host();
        self.start().await?;

        let intervals = job.plan.sources().filter_map(|(_, source)| source.discovery_interval_ms);
        let discovery = intervals.min().map(Duration::from_millis);
        let next_discovery = || host.now().checked_add(discovery?);
        let mut discover_at = next_discovery();
        loop {
            let (now, order) = (host.now(), control.order());
            let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
            let mut ending =
                if order >= Order::Stop { Some(Ending::Stopped) } else { self.should_move.then_some(Ending::Moved) };
            if ending.is_none() && is_due(discover_at) {
                discover_at = next_discovery();
                ending = has_new_partitions(&**log, &job.plan, &self.ledger.splits).then_some(Ending::Outgrown);
            }
            if ending.is_some() || is_due(self.schedule.next_barrier()) {
                self.end_epoch(now).await?;
                ending = if self.ledger.progress.finished { Some(Ending::Finished) } else { ending };
            }
            if let Some(ending) = ending {
                return Ok(ending);
            }
            if self.should_move {
                continue;
            }

            let deadline = [self.schedule.next_barrier(), discover_at].into_iter().flatten().min();
            let otherwise = async {
                match deadline {
                    Some(deadline) => race(control.ordered_beyond(order), host.sleep_until(deadline)).await,
                    None => control.ordered_beyond(order).await,
                }
                None
            };
            if let Some((_, report)) = race(async { Some(crew.next_report().await) }, otherwise).await {
                self.handle(report)?;
            }
        }
    }

    async fn start(&mut self) -> Result<(), Failure> {
        let mut waiting = self.crew.others().count() + 1;
        while waiting > 0 {
            match self.crew.next_report().await {
                (_, Report::Ready) => waiting -= 1,
                (_, report) => self.handle(report)?,
            }
        }
        self.crew.command_all(&Command::Start);
        self.run.control.set_tasks(self.crew.deployment.layout.describe(&self.run.job.plan));
        self.run.control.set_phase(Phase::Running);
        Ok(())
    }

    /// Sends a barrier through every task, and commits the epoch that it closes.
    async fn end_epoch(&mut self, now: Instant) -> Result<(), Failure> {
        self.schedule.handle_barrier(now);
        self.barriers_sent += 1;
        let (log, commits) = (&**self.run.log, &self.run.control.commits);
        let before = *commits.lock();
        *commits.lock() = Commits { under_way_since_ms: Some(log.now_ms()), is_writing: false, ..before };
        self.crew.command_all(&Command::Barrier);
        let mut shares = Vec::new();
        while shares.len() < self.crew.deployment.layout.tasks.len() {
            match self.crew.next_report().await {
                (node, Report::Closed(share)) => shares.push((node, share)),
                (_, report) => self.handle(report)?,
            }
        }
        commits.lock().is_writing = true;
        let mut after = before;
        if let Some(Epoch { own, partitions, writers, counters }) = self.ledger.close(shares, log.now_ms())? {
            let writing = self.write(partitions, writers, own.batches);
            try_join(writing, make_all_durable(log, &own.consumed)).await?;
            self.ticket = log.commit(self.ticket).await?;
            let (progress, took) = (self.ledger.progress, self.crew.host().now() - now);
            self.run
                .control
                .add_commit(progress, Commit { epoch: progress.epochs, at_ms: log.now_ms(), took, counters });
            self.mirror.show(self.ledger.positions());
            after.last_ms = Some(log.now_ms());
            if counters.records_out > 0 {
                after.last_with_output_ms = after.last_ms;
            }
        }
        *commits.lock() = after;
        self.run.handle_commit();
        self.doom.take().map_or(Ok(()), Err)
    }

    /// No append is tried twice. If a leader's move interrupts one, the whole epoch goes into a new transaction, and
    /// the tasks run on.
    async fn write(
        &mut self,
        partitions: BTreeSet<PartitionId>,
        mut writers: BTreeSet<NodeId>,
        own: Batches,
    ) -> Result<(), Failure> {
        let (log, host) = (self.run.log, self.crew.host());
        self.crew.hand_in(own.into_iter().flat_map(|(id, batches)| batches.into_iter().map(move |batch| (id, batch))));
        writers.insert(self.crew.site.node);
        let mut pause = None;
        loop {
            log.begin(self.ticket, partitions.iter().copied().collect()).await?;
            let command = if pause.is_some() { Command::Rewrite(self.ticket) } else { Command::Write(self.ticket) };
            let Appended::Interrupted(cause) = self.ask_writers(&writers, &command).await? else { return Ok(()) };
            let pause = *pause.insert(pause.map_or(FIRST_REWRITE_PAUSE, |last| last * 2));
            if pause > MAX_REWRITE_PAUSE {
                return Err(Failure::Transient(cause));
            }
            tracing::info!(job = self.run.job.name, "writing an epoch again: {cause}");
            host.sleep(pause).await;
            self.ticket = log.fence().await?;
        }
    }

    async fn ask_writers(&mut self, writers: &BTreeSet<NodeId>, command: &Command) -> Result<Appended, Failure> {
        writers.iter().for_each(|node| self.crew.command(*node, command.clone()));
        let (mut waiting, mut appended) = (writers.len(), Appended::Whole);
        while waiting > 0 {
            match self.crew.next_report().await.1 {
                Report::Written(written) => (waiting, appended) = (waiting - 1, appended.and(written?)),
                Report::Failed(failure @ Failure::Fatal(_)) => drop(self.doom.get_or_insert(failure)),
                report => self.handle(report)?,
            }
        }
        Ok(appended)
    }

    fn handle(&mut self, report: Report) -> Result<(), Failure> {
        match report {
            // The need of an epoch that a barrier is already closing is met.
            Report::Need { barriers, .. } if barriers < self.barriers_sent => {}
            Report::Need { need, .. } => self.schedule.handle_need(need, self.crew.host().now()),
            Report::Lag(lagging) => self.schedule.handle_lag(lagging),
            Report::Move => self.should_move = true,
            Report::Failed(failure) => return Err(failure),
            Report::Ready | Report::Closed(_) | Report::Written(_) => {
                return Err(Failure::Transient("a node answered what it was not asked".into()));
            }
        }
        Ok(())
    }
}
