//! One attempt at a job: fence, restore, start the tasks, and commit epochs until something ends it.
//!
//! An epoch is one transaction of its output, its changed state and its positions. The next barrier is
//! asked for only after that transaction's markers, while the tasks compute ahead up to their limit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};
use skidway_protocol::PartitionId;

use super::control::Order;
use super::schedule::Schedule;
use super::task::Report;
use super::topology::{self, Topology};
use super::{Control, Job, Phase, torn_down};
use crate::operator::Effects;
use crate::source::{enumerate, has_new_partitions};
use crate::state::{Restored, Split, SplitState};
use crate::{Failure, Log, Position, Progress, Topic, Transaction, Writer, dead_letter};

/// The mirror group is for people, so it need not follow every commit.
const MIRROR_INTERVAL: Duration = Duration::from_millis(500);
/// Expressions are evaluated by recursion, and an overflow of the stack cannot be contained.
const TASK_STACK_BYTES: usize = 16 << 20;

pub(super) enum Ending {
    Finished,
    Stopped,
    Abandoned,
    /// Everything is committed, and a source has new partitions for the next attempt.
    Outgrown,
}

pub(super) struct Attempt<'a> {
    ledger: Ledger<'a>,
    restored: Restored,
}

/// What has been committed, and the means to commit more.
struct Ledger<'a> {
    job: &'a Job,
    log: &'a Arc<dyn Log>,
    control: &'a Control,
    writer: Box<dyn Writer>,
    progress: Progress,
    splits: BTreeMap<Split, SplitState>,
    /// When to bring the mirror group up to date, if it is behind.
    mirror_at: Option<Instant>,
}

/// The coordinator's ends of the channels to running tasks.
struct Tasks {
    count: usize,
    barriers: Vec<Sender<()>>,
    barriers_sent: u64,
    reports: Receiver<Report>,
    schedule: Schedule,
}

impl<'a> Attempt<'a> {
    /// Returns once the splits that the attempt will read are committed.
    pub fn restore(
        job: &'a Job,
        log: &'a Arc<dyn Log>,
        control: &'a Control,
        skip_lost: bool,
    ) -> Result<Self, Failure> {
        let writer = log.fence()?;
        let mut restored = Restored::read(&**log, &job.changelog)?;
        let progress = restored.progress.unwrap_or_default();
        control.set_progress(progress);
        if let Some(stray) = restored.operators().find(|id| job.plan.nodes().iter().all(|node| node.id != *id)) {
            return Err(Failure::Fatal(format!("the job has saved state for an operator {stray} that its plan lacks")));
        }

        let (splits, mirror_at) = (restored.splits.clone(), Some(Instant::now()));
        let mut ledger = Ledger { job, log, control, writer, progress, splits, mirror_at };
        if !progress.finished {
            restored.splits = enumerate(&**log, &job.plan, &ledger.splits, progress.epochs == 0, skip_lost)?;
            ledger.commit_splits(&restored.splits)?;
        }
        Ok(Self { ledger, restored })
    }

    pub fn run(self, on_commit: impl FnMut()) -> Result<Ending, Failure> {
        let Self { mut ledger, restored } = self;
        let Ledger { job, log, .. } = ledger;
        if ledger.progress.finished {
            ledger.mirror();
            return Ok(Ending::Finished);
        }
        let Topology { tasks, barriers } =
            topology::build(job, restored, &sink_topics(job, &**log)?, log.now_ms().cast_unsigned())?;

        thread::scope(|scope| {
            let (sender, reports) = crossbeam_channel::unbounded();
            let schedule = Schedule::new(&job.limits);
            // Dropped on every way out of the scope, which is what ends the threads that it waits for.
            let mut running = Tasks { count: tasks.len(), barriers, barriers_sent: 0, reports, schedule };
            for (index, task) in tasks.into_iter().enumerate() {
                let (sender, thread) = (sender.clone(), thread::Builder::new().name(format!("task-{index}")));
                thread
                    .stack_size(TASK_STACK_BYTES)
                    .spawn_scoped(scope, move || task.run(log, &job.changelog, &sender))
                    .map_err(|error| Failure::Fatal(format!("cannot start a thread for a task: {error}")))?;
            }
            ledger.control.set_phase(Phase::Running);
            ledger.coordinate(&mut running, on_commit)
        })
    }
}

fn sink_topics(job: &Job, log: &dyn Log) -> Result<BTreeMap<String, Topic>, Failure> {
    job.plan.written_topics().map(|name| Ok((name.clone(), sink_topic(log, name)?))).collect()
}

fn sink_topic(log: &dyn Log, name: &str) -> Result<Topic, Failure> {
    log.topic(name)
        .ok_or_else(|| Failure::Fatal(format!("sink topic {name} was deleted; `skidway job resume` creates it again")))
}

impl Ledger<'_> {
    fn coordinate(&mut self, tasks: &mut Tasks, mut on_commit: impl FnMut()) -> Result<Ending, Failure> {
        let intervals = self.job.plan.sources().filter_map(|(_, source)| source.discovery_interval_ms);
        let discovery = intervals.min().map(Duration::from_millis);
        let next_discovery = || Instant::now().checked_add(discovery?);
        let mut discover_at = next_discovery();
        loop {
            let now = Instant::now();
            let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
            let mut ending = match self.control.order() {
                Order::Run => None,
                Order::Stop => Some(Ending::Stopped),
                Order::Abandon => return Ok(Ending::Abandoned),
            };
            if ending.is_none() && is_due(discover_at) {
                discover_at = next_discovery();
                ending = has_new_partitions(&**self.log, &self.job.plan, &self.splits).then_some(Ending::Outgrown);
            }
            if ending.is_some() || is_due(tasks.schedule.next_barrier()) {
                self.commit(tasks.cut_epoch(now)?)?;
                on_commit();
                ending = if self.progress.finished { Some(Ending::Finished) } else { ending };
            }
            if ending.is_some() || is_due(self.mirror_at) {
                self.mirror();
            }
            if let Some(ending) = ending {
                return Ok(ending);
            }

            let deadline = [tasks.schedule.next_barrier(), self.mirror_at, discover_at].into_iter().flatten().min();
            select_biased! {
                recv(tasks.reports) -> report => drop(tasks.handle(report.map_err(torn_down)?)?),
                recv(self.control.woken) -> _ => {}
                recv(deadline.map_or_else(crossbeam_channel::never, crossbeam_channel::at)) -> _ => {}
            }
        }
    }

    /// Commits the differences between the restored splits and `splits`, as an epoch of their own.
    fn commit_splits(&mut self, splits: &BTreeMap<Split, SplitState>) -> Result<(), Failure> {
        let mut effects = Effects { unfinished: true, ..Effects::new(&self.job.changelog, self.log.now_ms()) };
        for (gone, _) in self.splits.extract_if(.., |split, _| !splits.contains_key(split)) {
            effects.changes.put_split(&gone, None)?;
        }
        let changed = splits.iter().filter(|(split, state)| self.splits.get(split) != Some(state));
        effects.splits = changed.map(|(split, state)| (split.clone(), *state)).collect();
        self.commit(vec![effects])
    }

    /// After a failure the ledger is ahead of the log, and the attempt must end.
    fn commit(&mut self, shares: Vec<Effects>) -> Result<(), Failure> {
        let mut progress = Progress { finished: true, ..self.progress };
        let mut own = Effects::new(&self.job.changelog, self.log.now_ms());
        let mut transaction = Transaction::default();
        // The first epoch commits even with no split, to record that the job has started.
        let mut has_moved = progress.epochs == 0;
        for mut share in shares {
            progress.counters += share.counters;
            progress.finished &= !share.unfinished;
            own.records.append(&mut share.records);
            if let Some(name) =
                self.job.plan.settings.dead_letter_topic.as_ref().filter(|_| !share.dead_letters.is_empty())
            {
                dead_letter::write(&share.dead_letters, &sink_topic(&**self.log, name)?, own.now_ms, &mut own.records)?;
            }
            share.changes.drain_into(&mut own.records);
            for (split, state) in share.splits {
                own.changes.put_split(&split, Some(&state))?;
                transaction.consumed.extend((!split.is_generated()).then(|| (state.partition(&split), state.position)));
                has_moved = true;
                self.splits.insert(split, state);
            }
        }
        if progress == self.progress && own.records.is_empty() && !has_moved {
            return Ok(());
        }

        progress.epochs += 1;
        own.changes.put_progress(&progress)?;
        own.changes.drain_into(&mut own.records);
        for (partition, batch) in own.records {
            transaction.batches.entry(partition).or_default().push(batch);
        }
        self.writer.commit(transaction)?;
        self.progress = progress;
        self.control.set_progress(progress);
        self.mirror_at.get_or_insert_with(|| Instant::now() + MIRROR_INTERVAL);
        Ok(())
    }

    /// A partition that several sources read shows the one furthest behind.
    fn mirror(&mut self) {
        if self.mirror_at.take().is_none() {
            return;
        }
        let mut positions = BTreeMap::<PartitionId, Position>::new();
        for (split, state) in self.splits.iter().filter(|(split, _)| !split.is_generated()) {
            let least = positions.entry(state.partition(split)).or_insert(state.position);
            *least = std::cmp::min_by_key(*least, state.position, |position| position.offset);
        }
        if let Err(failure) = self.log.mirror(&Vec::from_iter(positions)) {
            tracing::debug!(job = self.job.name, "cannot update the mirror group: {failure}");
            self.mirror_at = Some(Instant::now() + MIRROR_INTERVAL);
        }
    }
}

impl Tasks {
    /// Sends a barrier through every task, and returns their shares of the epoch that it closes.
    fn cut_epoch(&mut self, now: Instant) -> Result<Vec<Effects>, Failure> {
        self.schedule.handle_barrier(now);
        self.barriers_sent += 1;
        for source in &self.barriers {
            // A source that is gone has reported why, which the loop below finds.
            let _ = source.send(());
        }
        let mut shares = Vec::with_capacity(self.count);
        while shares.len() < self.count {
            shares.extend(self.handle(self.reports.recv().map_err(torn_down)?)?);
        }
        Ok(shares)
    }

    fn handle(&mut self, report: Report) -> Result<Option<Effects>, Failure> {
        match report {
            // The need of an epoch that a barrier is already closing is met.
            Report::Need { barriers, .. } if barriers < self.barriers_sent => {}
            Report::Need { need, .. } => self.schedule.handle_need(need, Instant::now()),
            Report::Lag(lagging) => self.schedule.handle_lag(lagging),
            Report::Closed(effects) => return Ok(Some(*effects)),
            Report::Failed(failure) => return Err(failure),
        }
        Ok(None)
    }
}
