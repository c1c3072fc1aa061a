//! A stage with state and timers for each key. A timer is an entry, so it is saved and moved with the key.

use skidway_plan::guest_column::KEY;
use skidway_plan::guest_entry::{EVENT_TIMER, PROCESSING_TIMER};
use skidway_plan::{Call, Entries, Event, Node, Partitioning, Reply, RowKind};

use super::{Runner, failure, write};
use crate::column::Lane;
use crate::facts::Timer;
use crate::operator::keyed::order::{misfit, time_of};
use crate::operator::keyed::{Bucket, Context, Input, KeyColumns, Keyed, Logic, Traits, Wiring};
use crate::operator::{Operator, Output, TaskContext};
use crate::rows::{Rows, Watermark};
use crate::state::Restored;
use crate::{Failure, key};

/// How many timers may share one batch's time. A backlog of them is no fault of the code's.
const TIMERS_PER_BATCH: usize = 1024;

pub(super) struct KeyedStage {
    keyed: Keyed<PerKey>,
    is_broadcast: Vec<bool>,
}

struct PerKey {
    runner: Runner,
    /// The last timer's key, and the latest time that fired for it since.
    last_fired: (Vec<u8>, i64),
    timers_in_batch: usize,
}

impl KeyedStage {
    pub fn new(runner: Runner, node: &Node, task: TaskContext<'_>, restored: &mut Restored) -> Result<Self, Failure> {
        let is_broadcast = node.inputs.iter().map(|edge| edge.partitioning == Partitioning::Broadcast).collect();
        let wiring =
            Wiring { id: node.id, keys: vec![KeyColumns::Plain(vec![KEY])], output: &node.output, ttl_ms: None };
        let logic = PerKey { runner, last_fired: (Vec::new(), i64::MIN), timers_in_batch: 0 };
        Ok(Self { keyed: Keyed::new(logic, wiring, task, restored)?, is_broadcast })
    }

    fn begin_batch(&mut self) -> &mut Keyed<PerKey> {
        self.runner().code.begin_batch();
        &mut self.keyed
    }

    fn runner(&mut self) -> &mut Runner {
        &mut self.keyed.logic_mut().runner
    }
}

impl Operator for KeyedStage {
    fn process(&mut self, input: usize, rows: Rows, out: &mut Output<'_>) -> Result<(), Failure> {
        match self.is_broadcast[input] {
            true => self.runner().process(input, rows, out),
            false => self.begin_batch().process(0, rows, out),
        }
    }

    fn advance(&mut self, watermark: Watermark, out: &mut Output<'_>) -> Result<(), Failure> {
        self.runner().watermark = watermark;
        self.begin_batch().advance(watermark, out)
    }

    fn state_bytes(&self) -> usize {
        self.keyed.state_bytes() + self.keyed.logic().runner.state_bytes()
    }

    fn timer(&self) -> Option<Timer> {
        self.keyed.timer()
    }

    fn next_wake_ms(&self) -> Option<i64> {
        self.keyed.next_wake_ms()
    }

    fn wake(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.begin_batch().wake(out)
    }

    fn open_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        // Loading must not count against the time that the user's code has.
        self.keyed.load(out)?;
        self.runner().open_epoch(out)?;
        self.begin_batch().open_epoch(out)
    }

    fn close_epoch(&mut self, out: &mut Output<'_>) -> Result<(), Failure> {
        self.runner().close_epoch(out)?;
        self.keyed.close_epoch(out)
    }
}

impl PerKey {
    /// `rows` are the call's, among those of `input`.
    fn call(
        &mut self,
        event: Event<'_>,
        rows: Option<(&Input<'_>, &[usize])>,
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let runner = &mut self.runner;
        runner.call(Call { now_ms: cx.out.effects.now_ms, watermark: cx.clock.0, event }, Some(bucket))?;
        while let Some(reply) = runner.code.next_reply().map_err(|error| failure(&runner.spec, &error))? {
            match (reply, rows) {
                (Reply::Row(emitted), _) => {
                    write(&emitted, runner.spec.writes_headers, cx.row);
                    cx.emit(RowKind::Insert)?;
                }
                (Reply::Late { row }, Some((input, rows))) => cx.drop_late(input, rows[row]),
                _ => unreachable!("a reply fits its call"),
            }
        }
        Ok(())
    }

    fn fire_first(&mut self, kind: u8, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        let Some(timer) = bucket.pop(&[kind]) else { return Ok(()) };
        let (key, time) = (users_key(cx.key)?, time_of(timer.name()));
        // A timer that sets itself again, for no later, is an endless loop and gets no more time.
        if self.last_fired.0 != key || self.last_fired.1 < time {
            key.clone_into(&mut self.last_fired.0);
            self.last_fired.1 = time;
            self.timers_in_batch = (self.timers_in_batch + 1) % TIMERS_PER_BATCH;
            if self.timers_in_batch == 0 {
                self.runner.code.begin_batch();
            }
        }
        self.call(Event::Timer { key, name: timer.name() }, None, bucket, cx)
    }
}

impl Logic for PerKey {
    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn process(
        &mut self,
        input: &Input<'_>,
        rows: &[usize],
        bucket: &mut Bucket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Failure> {
        let event = Event::KeyRows { batch: &input.rows.batch, rows, key: users_key(cx.key)? };
        self.call(event, Some((input, rows)), bucket, cx)
    }

    fn next_due(&self, bucket: &Bucket) -> Option<i64> {
        bucket.first(&[EVENT_TIMER]).map(|timer| time_of(timer.name()))
    }

    fn fire(&mut self, _due: i64, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        self.fire_first(EVENT_TIMER, bucket, cx)
    }

    fn next_alarm(&self, bucket: &Bucket) -> Option<i64> {
        // A millisecond's timer waits for its end, or a window would miss the rows that arrive in its last one.
        bucket.first(&[PROCESSING_TIMER]).map(|timer| time_of(timer.name()).saturating_add(1))
    }

    fn ring(&mut self, bucket: &mut Bucket, cx: &mut Context<'_, '_>) -> Result<(), Failure> {
        self.fire_first(PROCESSING_TIMER, bucket, cx)
    }
}

fn users_key(mut encoded: &[u8]) -> Result<&[u8], Failure> {
    key::decode(Lane::Bytes, &mut encoded).map(|key| key.bytes().unwrap_or_default()).ok_or_else(misfit)
}

impl Entries for Bucket {
    fn seek(&self, name: &[u8]) -> Option<(&[u8], &[u8])> {
        self.from(name).next().map(|entry| (entry.name(), entry.value()))
    }

    fn put(&mut self, name: &[u8], value: &[u8]) {
        Bucket::put(self, name, value);
    }

    fn push(&mut self, prefix: &[u8], value: &[u8]) {
        Bucket::push(self, prefix, value, false);
    }

    fn remove(&mut self, name: &[u8]) {
        Bucket::remove(self, name);
    }
}
