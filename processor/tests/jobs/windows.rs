//! Tumbling aggregates against a naive model, undisturbed and through crashes.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use skidway_plan::AggregateFunction::{Avg, Count, Max, Min, Sum};
use skidway_plan::{JobPlan, Operator, SourceSpec, WatermarkEmit, Window, WindowAssignSpec};
use skidway_processor::{Counters, Outcome};

use crate::memory_log::{Crash, MemoryLog, sorted};
use crate::plans::{KEY, Pipeline, TIME, VALUE, event, source, unbounded, with_watermark};
use crate::running::{self, run};

const SEEDS: u64 = 24;

fn tumble(size_ms: i64) -> Window {
    Window::Tumble { size_ms, offset_ms: 0 }
}

/// Writes `{"end": ..., "sum": ...}` for each window of 10 s, with a watermark 5 s behind.
fn sums(source: SourceSpec) -> JobPlan {
    let pipeline = Pipeline::from(with_watermark(source, 5_000, WatermarkEmit::OnEvent));
    pipeline.aggregate(tumble(10_000), TIME, &[], &[(Sum, Some(VALUE))]).sink(&[("end", 1), ("sum", 3)], |_| {})
}

fn sum(end_ms: i64, sum: i64) -> Value {
    json!({ "end": timestamp(end_ms), "sum": sum })
}

fn timestamp(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).unwrap().strftime("%F %T%.f").to_string()
}

struct Event {
    key: Option<u8>,
    value: Option<i32>,
    time: i64,
}

/// Random input and a random window. With one partition some rows are late; with more, where lateness would
/// depend on the order of reads, none is.
struct Scenario {
    partitions: Vec<Vec<Event>>,
    size_ms: i64,
    offset_ms: i64,
    delay_ms: i64,
}

impl Scenario {
    fn new(random: &mut Rng) -> Self {
        let (partitions, delay_ms) = (random.usize(1..=3), random.i64(1..300));
        let disorder_ms = if partitions == 1 { 3 * delay_ms } else { delay_ms };
        let mut event = |now: i64| Event {
            key: Some(random.u8(..9)).filter(|key| *key > 0),
            value: [None, Some(random.i32(..)), Some(random.i32(-9..9))][random.usize(..3)],
            time: now * 10 - random.i64(0..disorder_ms),
        };
        let partitions = (0..partitions).map(|_| (-100..100).map(&mut event).collect()).collect();
        Self { partitions, size_ms: random.i64(1..700), offset_ms: random.i64(-1000..1000), delay_ms }
    }

    fn load(&self) -> MemoryLog {
        let log = running::log(self.partitions.len() as i32);
        for (events, index) in self.partitions.iter().zip(0..) {
            for batch in events.chunks(5) {
                let records: Vec<_> = batch.iter().map(|e| json!({ "k": e.key, "v": e.value, "t": e.time })).collect();
                log.with(|state| state.partition("in", index).produce(&records));
            }
        }
        log
    }

    fn plan(&self) -> JobPlan {
        let emit = if self.partitions.len() == 1 { WatermarkEmit::OnEvent } else { WatermarkEmit::Periodic };
        let window = Window::Tumble { size_ms: self.size_ms, offset_ms: self.offset_ms };
        let calls = [(Count, None), (Count, Some(VALUE)), (Sum, Some(VALUE)), (Min, Some(VALUE)), (Max, Some(VALUE))];
        let fields = ["k", "start", "end", "time", "rows", "count", "sum", "min", "max", "avg"];
        Pipeline::from(with_watermark(source(), self.delay_ms, emit))
            .aggregate(window, TIME, &[KEY], &[&calls[..], &[(Avg, Some(VALUE))]].concat())
            .sink(&fields.into_iter().zip(0..).collect::<Vec<_>>(), |_| {})
    }

    fn model(&self) -> (Vec<Value>, Counters) {
        let (mut groups, mut counters) = (BTreeMap::<_, Vec<_>>::new(), Counters::default());
        for events in &self.partitions {
            let mut watermark = i64::MIN;
            for event in events {
                let start = (event.time - self.offset_ms).div_euclid(self.size_ms) * self.size_ms + self.offset_ms;
                if start + self.size_ms - 1 <= watermark {
                    counters.late_records += 1;
                } else {
                    groups.entry((event.key, start)).or_default().push(event.value);
                }
                watermark = watermark.max(event.time - self.delay_ms);
                counters.records_in += 1;
            }
        }
        counters.records_out = groups.len() as u64;
        let rows = groups.into_iter().map(|((key, start), rows)| {
            let (values, end) = (rows.iter().flatten().map(|&value| i64::from(value)), start + self.size_ms);
            let (count, sum) = (values.clone().count() as i64, values.clone().reduce(|a, b| a + b));
            json!({
                "k": key.map(|key| key.to_string()),
                "start": timestamp(start), "end": timestamp(end), "time": timestamp(end - 1),
                "rows": rows.len(), "count": count, "sum": sum.map(|sum| sum as i32),
                "min": values.clone().min(), "max": values.max(), "avg": sum.map(|sum| sum / count),
            })
        });
        (sorted(rows.collect()), counters)
    }
}

#[test]
fn aggregates_agree_with_a_naive_model() {
    let mut late_records = 0;
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let scenario = Scenario::new(&mut random);
        let log = scenario.load();
        let counters = run(&log, scenario.plan(), random.u16(1..=5)).finish();
        assert_eq!((log.with(|state| state.rows("out")), counters), scenario.model(), "seed {seed}");
        late_records += counters.late_records;
    }
    assert!(late_records > 0);
}

/// Covers state that was changed in an aborted epoch, and commits whose outcome the job never learns.
#[test]
fn crashes_at_random_epochs_and_changes_of_parallelism_leave_the_result_alone() {
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let scenario = Scenario::new(&mut random);
        let (undisturbed, log) = (scenario.load(), scenario.load());
        let expected = run(&undisturbed, scenario.plan(), 1).finish();

        let crashes = [Crash::WhileAppending, Crash::AfterPrepare, Crash::AfterMarkers];
        log.with(|state| state.crashes.extend((0..40).map(|_| crashes.get(random.usize(..9)).copied())));
        // The input fills more epochs than these runs wait for.
        for commits in [random.usize(1..3), random.usize(3..5), random.usize(5..7)] {
            let running = run(&log, scenario.plan(), random.u16(1..=5));
            log.wait_until(|state| state.commits >= commits);
            running.control.abandon();
            assert!(matches!(running.outcome(), Outcome::Abandoned | Outcome::Finished), "seed {seed}");
        }
        assert_eq!(run(&log, scenario.plan(), random.u16(1..=5)).finish(), expected, "seed {seed}");
        assert_eq!(log.with(|state| state.rows("out")), undisturbed.with(|state| state.rows("out")), "seed {seed}");
    }
}

#[test]
fn a_window_fires_one_millisecond_before_its_end_and_stays_closed_after_a_restart() {
    for parallelism in [1, 3] {
        let log = running::log(1);
        let running = run(&log, sums(unbounded()), parallelism);
        let events = [event("", 1, 0), event("", 2, 14_998), event("", 4, 9_999), event("", 8, 14_999)];
        log.with(|state| state.partition("in", 0).produce(&events));
        log.wait_until(|state| state.rows("out") == [sum(10_000, 5)]);
        running.stop();

        log.with(|state| state.partition("in", 0).produce(&[event("", 16, 9_999), event("", 32, 24_999)]));
        let running = run(&log, sums(unbounded()), parallelism);
        log.wait_until(|state| state.rows("out") == [sum(10_000, 5), sum(20_000, 10)]);
        assert_eq!(running.stop(), Counters { records_in: 6, records_out: 2, late_records: 1, bad_records: 0 });
    }
}

#[test]
fn a_partition_without_rows_holds_every_window_open() {
    let log = running::log(2);
    log.with(|state| state.partition("in", 0).produce(&[event("", 1, 0), event("", 2, 99_000)]));
    let running = run(&log, sums(unbounded()), 1);
    log.wait_until(|state| state.is_awaited("in", 2));
    assert_eq!(running.stop().records_out, 0);

    log.with(|state| state.partition("in", 1).produce(&[event("", 4, 1), event("", 8, 15_000)]));
    let running = run(&log, sums(unbounded()), 2);
    log.wait_until(|state| state.rows("out") == [sum(10_000, 5)]);
    running.stop();
}

#[test]
fn a_large_firing_spans_epochs_without_making_the_next_window_late() {
    let log = running::log(1);
    for key in 0..60 {
        log.with(|state| state.partition("in", 0).produce(&[event(&key.to_string(), 1, key)]));
    }
    let plan = Pipeline::from(with_watermark(source(), 1_000, WatermarkEmit::Periodic))
        .aggregate(tumble(100), TIME, &[KEY], &[(Sum, Some(VALUE))])
        .aggregate(tumble(100), 3, &[], &[(Sum, Some(4))])
        .sink(&[("end", 1), ("sum", 3)], |_| {});
    assert_eq!(run(&log, plan, 2).finish().late_records, 0);
    assert_eq!(log.with(|state| state.rows("out")), [sum(100, 60)]);

    // Each group's entry has been deleted again, over many commits. The kind of keyed state is 3.
    let changes = log.with(|state| state.committed("changelog"));
    let state: BTreeMap<_, _> = changes.into_iter().map(|seen| (seen.key.unwrap(), seen.value)).collect();
    assert!(state.iter().filter(|(key, _)| key[1] == 3).all(|(_, value)| value.is_none()));
    assert!(log.with(|state| state.commits) > 10);
}

#[test]
fn a_row_without_a_time_fails_an_aggregate_and_is_dropped_by_a_bare_window() {
    let load = || {
        let log = running::log(1);
        log.with(|state| state.partition("in", 0).produce(&[event("", 1, 50), json!({ "v": 2 }), event("", 3, -1)]));
        log
    };
    assert!(run(&load(), sums(source()), 2).failure().contains("event time `t` is NULL"));

    let (log, assign) = (
        load(),
        WindowAssignSpec { window: tumble(10), time: skidway_plan::Time::Event(TIME), zone: jiff::tz::TimeZone::UTC },
    );
    let plan = Pipeline::from(with_watermark(source(), 0, WatermarkEmit::OnEvent))
        .forward(Operator::WindowAssign(assign))
        .sink(&[("end", 4), ("sum", VALUE)], |_| {});
    assert_eq!(run(&log, plan, 1).finish().bad_records, 1);
    assert_eq!(log.with(|state| state.rows("out")), sorted(vec![sum(60, 1), sum(0, 3)]));
}
