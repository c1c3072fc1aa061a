//! One task: packets or records in, through a tree of fused operators, and reports to the coordinator.
//!
//! A step takes one piece of input, and only if the task has room for what that may make. A task that fails tells
//! the coordinator and nobody else, so the coordinator hears the cause and no consequences.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::channel::{Channel, Receiver};
use super::crew::Crew;
use super::feed::Feed;
use super::gate::Gate;
use super::layout::TaskId;
use super::ledger::Share;
use super::message::{Message, Packet, Report};
use super::{Job, inquiry};
use crate::facts::{Meters, Observed, Samples};
use crate::failure::contain;
use crate::operator::{Allowance, Effects, Link, Need, Output};
use crate::rows::Watermark;
use crate::{Failure, Log, dead_letter};

/// A task with a timer looks at the wall clock at least this often, in case that has jumped.
const MAX_SLEEP_MS: i64 = 1_000;

pub(super) struct Task {
    input: Input,
    chain: Chain,
    /// What came of the last step, which began at [`Effects::now`].
    last: Option<Step>,
}

pub(super) enum Input {
    Source(Box<Feed>),
    /// With the gate's channels, in its order.
    Gate(Gate, Vec<Receiver>),
}

/// What a topology makes a task from.
pub(super) struct Parts {
    pub id: TaskId,
    pub input: Input,
    pub links: Vec<Link>,
    pub outlets: Vec<Arc<Channel>>,
    pub meters: Meters,
    pub allowance: Arc<Allowance>,
}

struct Chain {
    id: TaskId,
    crew: Arc<Crew>,
    job: Arc<Job>,
    links: Vec<Link>,
    /// The channels that its exchanges send on.
    outlets: Vec<Arc<Channel>>,
    effects: Effects,
    barriers: u64,
    reported: Need,
    /// Of the epochs that are closed.
    samples: Samples,
    /// Without what the open epoch has counted.
    meters: Meters,
    allowance: Arc<Allowance>,
    /// The last inquiry that it has replied to.
    replied: u64,
}

#[derive(Clone, Copy)]
enum Step {
    Worked,
    /// Until its bell rings.
    IsHeldBack,
    /// Until its bell rings or the log replies, or this time comes.
    Waits(Option<Instant>),
}

impl Task {
    pub fn new(crew: &Arc<Crew>, job: &Arc<Job>, parts: Parts, now_ms: i64) -> Self {
        let (Parts { id, input, links, outlets, meters, allowance }, crew, job) = (parts, crew.clone(), job.clone());
        let effects =
            Effects { output: allowance.nothing(), ..Effects::new(&job.changelog, crew.host().now(), now_ms) };
        let chain = Chain {
            id,
            crew,
            job,
            links,
            outlets,
            effects,
            barriers: 0,
            reported: Need::Nothing,
            samples: Samples::default(),
            meters,
            allowance,
            replied: 0,
        };
        Self { input, chain, last: None }
    }

    pub fn id(&self) -> TaskId {
        self.chain.id
    }

    /// Steps the task until it fails, or its crew is stopped.
    pub async fn run(mut self, log: Arc<dyn Log>) {
        let crew = self.chain.crew.clone();
        crew.host().be_one_of(crew.own_tasks().count());
        let (mut calls, mut timer) = (FuturesUnordered::new(), None::<(Instant, BoxFuture<'static, ()>)>);
        let steps = poll_fn(|context| {
            crew.bell(self.chain.id).register(context.waker());
            if crew.is_stopped() {
                return Poll::Ready(Ok(()));
            }
            if let Input::Source(feed) = &mut self.input {
                calls.extend(feed.calls.drain(..).map(|call| call.make(log.clone())));
                while let Poll::Ready(Some(reply)) = calls.poll_next_unpin(context) {
                    feed.handle_reply(reply?);
                }
            }
            match self.step(crew.host().now(), &|| log.now_ms())? {
                Step::Worked => context.waker().wake_by_ref(),
                Step::IsHeldBack | Step::Waits(None) => timer = None,
                Step::Waits(Some(at)) => {
                    timer.take_if(|(set_for, _)| *set_for != at);
                    let (_, sleep) = timer.get_or_insert_with(|| (at, crew.host().sleep_until(at)));
                    if sleep.poll_unpin(context).is_ready() {
                        timer = None;
                        context.waker().wake_by_ref();
                    }
                }
            }
            Poll::Pending
        });
        if let Err(failure) = contain(steps).await {
            crew.report(Report::Failed(failure));
        }
    }

    fn step(&mut self, now: Instant, wall_ms: &dyn Fn() -> i64) -> Result<Step, Failure> {
        let Self { input, chain, last } = self;
        let (meters, elapsed) = (&mut chain.meters, last.map_or(Duration::ZERO, |_| now - chain.effects.now));
        meters.running += elapsed;
        match last {
            Some(Step::Worked) => meters.busy += elapsed,
            Some(Step::IsHeldBack) => meters.held_back += elapsed,
            Some(Step::Waits(_)) | None => {}
        }
        (chain.effects.now, chain.effects.now_ms) = (now, wall_ms());
        let step = if last.is_some() {
            match input {
                Input::Source(feed) => chain.step_source(feed)?,
                Input::Gate(gate, receivers) => chain.step_gate(gate, receivers, wall_ms)?,
            }
        } else {
            chain.output().open_epoch()?;
            if let Input::Source(feed) = input {
                feed.reader.start(&mut chain.output())?;
            }
            Step::Worked
        };
        if let Input::Source(feed) = input {
            feed.publish(&chain.crew, chain.id);
        }
        chain.report_need();
        chain.reply(input);
        Ok(*last.insert(step))
    }
}

impl Chain {
    fn output(&mut self) -> Output<'_> {
        Output::new(&mut self.links, &mut self.effects)
    }

    /// A source passes a barrier even when it is held back, so that backpressure cannot put off a commit for ever.
    fn step_source(&mut self, feed: &mut Feed) -> Result<Step, Failure> {
        if self.crew.barriers() > self.barriers {
            feed.reader.close_epoch(&mut self.output());
            self.pass_barrier()?;
            return Ok(Step::Worked);
        }
        if self.is_held_back(self.effects.counters.records_in > 0) {
            return Ok(Step::IsHeldBack);
        }
        let wake_at = self.tick()?;
        let has_worked = feed.step(&self.crew, self.barriers, &mut Output::new(&mut self.links, &mut self.effects))?;
        Ok(if has_worked {
            Step::Worked
        } else {
            Step::Waits(feed.deadline(self.effects.now).into_iter().chain(wake_at).min())
        })
    }

    fn step_gate(
        &mut self,
        gate: &mut Gate,
        receivers: &mut [Receiver],
        wall_ms: &dyn Fn() -> i64,
    ) -> Result<Step, Failure> {
        if self.is_held_back(true) {
            return Ok(Step::IsHeldBack);
        }
        let wake_at = self.tick()?;
        match gate.next(|channel| receivers[channel].take())? {
            None => return Ok(Step::Waits(wake_at)),
            Some((input, Packet::Rows(rows))) => {
                // The rows may have been made since the step began, and their time must not be before that.
                self.effects.now_ms = wall_ms();
                self.meters.rows_in += rows.len() as u64;
                self.output().rows_from(input, rows)?;
            }
            Some((_, Packet::Watermark(watermark))) => self.output().watermark(watermark)?,
            Some((_, Packet::Barrier { idle })) => {
                self.effects.idle = idle;
                self.pass_barrier()?;
            }
        }
        Ok(Step::Worked)
    }

    /// By a full channel, or by a full epoch. A barrier that is on its way must be let through for that to be committed.
    /// A source has not `had_its_turn` until it has read, lest timers that fill every epoch starve it.
    fn is_held_back(&mut self, had_its_turn: bool) -> bool {
        let is_full = self.effects.output.is_enough() || had_its_turn && self.effects.need == Need::Barrier;
        let awaits_commit = is_full && self.crew.barriers() == self.barriers;
        if awaits_commit {
            self.effects.raise(Need::Barrier);
        }
        awaits_commit || self.outlets.iter().any(|channel| channel.is_full())
    }

    fn reply(&mut self, input: &Input) {
        let asked = self.crew.board.asked();
        if std::mem::replace(&mut self.replied, asked) == asked {
            return;
        }
        let (source, watermark) = match input {
            Input::Source(feed) => {
                (Some(feed.reader.facts(|group| self.crew.least_aligned(group))), feed.reader.emitted)
            }
            Input::Gate(gate, _) => (None, gate.emitted),
        };
        let watermark = (watermark != Watermark::START && watermark != Watermark::END).then_some(watermark.0);
        let state_bytes = self.links.iter().map(Link::state_bytes).sum::<usize>() as u64;
        let mut meters = Meters { watermark, state_bytes, ..self.meters.clone() };
        count(&self.effects, &mut meters);
        let timers = self.links.iter().flat_map(Link::timers);
        let waits = timers.filter_map(|timer| inquiry::describe(timer, &self.job.plan)).collect();
        let observed =
            Observed { source, waits, meters, samples: self.effects.samples.clone().or(self.samples.clone()) };
        let reply = inquiry::Reply::Task(self.id, Box::new(observed));
        self.crew.post(self.crew.deployment.coordinator, Message::Reply(asked, reply));
    }

    fn report_need(&mut self) {
        if self.effects.need > self.reported {
            self.reported = self.effects.need;
            self.crew.report(Report::Need { barriers: self.barriers, need: self.reported });
        }
    }

    /// Runs the operators' wall-clock timers that are due, and says when to call it again.
    fn tick(&mut self) -> Result<Option<Instant>, Failure> {
        let wait_ms = self.output().wake()?.map(|wake_ms| wake_ms.saturating_sub(self.effects.now_ms));
        Ok(wait_ms.map(|ms| self.effects.now + Duration::from_millis(ms.clamp(0, MAX_SLEEP_MS).cast_unsigned())))
    }

    fn pass_barrier(&mut self) -> Result<(), Failure> {
        self.output().close_epoch()?;
        count(&self.effects, &mut self.meters);
        let next = Effects {
            output: self.allowance.nothing(),
            ..Effects::new(&self.job.changelog, self.effects.now, self.effects.now_ms)
        };
        let mut closed = std::mem::replace(&mut self.effects, next);
        let mut records = std::mem::take(&mut closed.records);
        drop(closed.output);
        if let Some(name) =
            self.job.plan.settings.dead_letter_topic.as_ref().filter(|_| !closed.dead_letters.is_empty())
        {
            dead_letter::write(&closed.dead_letters, &self.crew.deployment.topics[name], closed.now_ms, &mut records)?;
        }
        closed.changes.drain_into(&mut records);

        let partitions = records.iter().map(|(partition, _)| *partition).collect();
        self.crew.hand_in(records);
        let Effects { counters, unfinished, splits, samples, .. } = closed;
        self.samples = samples.or(std::mem::take(&mut self.samples));
        self.crew.report(Report::Closed(Share { counters, unfinished, splits, partitions }));
        (self.barriers, self.reported) = (self.barriers + 1, Need::Nothing);
        self.output().open_epoch()
    }
}

fn count(effects: &Effects, meters: &mut Meters) {
    meters.counters += effects.counters;
    meters.rows_in += effects.counters.records_in;
    meters.rows_out += effects.counters.records_out + effects.rows_sent;
}
