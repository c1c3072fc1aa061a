//! Idle partitions, and the alignment and pacing of fast ones.

use parking_lot::Mutex;
use serde_json::{Value, json};
use skidway_plan::AggregateFunction::Sum;
use skidway_plan::{Alignment, JobPlan, SourceSpec, WatermarkEmit, WatermarkSpec, Window};
use skidway_protocol::Offset;
use skidway_protocol::batch::Outcome;

use crate::memory_log::{MemoryLog, sorted};
use crate::plans::{Pipeline, TIME, VALUE, event, source, unbounded, values, with_watermark};
use crate::running::{self, Running, run};

fn watermarked(source: SourceSpec, adjust: impl FnOnce(&mut WatermarkSpec)) -> Pipeline {
    let mut source = with_watermark(source, 0, WatermarkEmit::Periodic);
    adjust(source.watermark.as_mut().unwrap());
    Pipeline::from(source)
}

/// Writes the sum of each window of a second.
fn sums(idle_timeout_ms: Option<u64>) -> JobPlan {
    sums_of(watermarked(unbounded(), |watermark| watermark.idle_timeout_ms = idle_timeout_ms))
}

fn sums_of(pipeline: Pipeline) -> JobPlan {
    let window = Window::Tumble { size_ms: 1_000, offset_ms: 0 };
    pipeline.aggregate(window, TIME, &[], &[(Sum, Some(VALUE))]).sink(&[("v", 3)], |_| {})
}

fn produce(log: &MemoryLog, partition: i32, events: &[(i64, i64)]) {
    let events: Vec<_> = events.iter().map(|&(value, time)| event("k", value, time)).collect();
    log.with(|state| state.partition("in", partition).produce(&events));
}

fn await_output(log: &MemoryLog, expected: Vec<Value>) {
    log.wait_until(|state| state.rows("out").len() >= expected.len());
    assert_eq!(log.with(|state| state.rows("out")), sorted(expected));
}

/// The mirror follows commits by half a second, which is many times the timeouts here.
fn await_commit(log: &MemoryLog, partition: i32, offset: i64) {
    log.wait_until(|state| state.mirror.get(&state.id("in", partition)) == Some(&Offset(offset)));
}

#[test]
fn an_idle_partition_holds_no_window_open_and_its_rows_still_count() {
    for parallelism in [1, 2, 4] {
        let log = running::log(3);
        produce(&log, 0, &[(1, 100), (2, 1_100)]);
        let job = run(&log, sums(Some(1)), parallelism);
        await_output(&log, values([1]));
        produce(&log, 1, &[(100, 900), (4, 1_200), (8, 2_000)]);
        await_output(&log, values([1, 6]));
        assert_eq!(job.stop().late_records, 1);
        assert_eq!(log.with(|state| state.rows("out")), sorted(values([1, 6])), "the last window stays open");
    }
}

#[test]
fn a_table_s_timeout_overrides_the_job_s() {
    for (own, fired) in [(None, 1), (Some(0), 0)] {
        let (log, mut plan) = (running::log(2), sums(own));
        plan.settings.idle_timeout_ms = Some(1);
        produce(&log, 0, &[(1, 100), (2, 1_100)]);
        let job = run(&log, plan, 2);
        await_commit(&log, 0, 2);
        await_output(&log, values(1..=fired));
        assert_eq!(job.stop().records_out, fired as u64);
    }
}

#[test]
fn a_partition_behind_an_open_transaction_is_not_idle() {
    for parallelism in [1, 2] {
        let log = running::log(2);
        produce(&log, 0, &[(1, 100), (2, 1_100)]);
        log.with(|state| state.partition("in", 1).produce_open(&[event("k", 10, 200)]));
        let job = run(&log, sums(Some(1)), parallelism);
        await_commit(&log, 0, 2);
        log.with(|state| state.partition("in", 1).end_other(Outcome::Commit));
        await_output(&log, values([11]));
        assert_eq!(job.stop().late_records, 0);
    }
}

fn aligned(source: SourceSpec, idle_timeout_ms: Option<u64>) -> JobPlan {
    let alignment = Some(Alignment { group: "group".into(), max_drift_ms: 2_500 });
    watermarked(source, |watermark| (watermark.alignment, watermark.idle_timeout_ms) = (alignment, idle_timeout_ms))
        .values()
}

/// One batch for each second. The log hands out two at a time.
fn produce_seconds(log: &MemoryLog, partition: i32, seconds: i64) {
    let events = (0..seconds).map(|second| [event("k", second, second * 1_000)]);
    log.with(|state| events.for_each(|batch| state.partition("in", partition).produce(&batch)));
}

#[test]
fn a_fast_partition_waits_for_the_slowest_of_its_group() {
    for parallelism in [1, 2] {
        let log = running::log(2);
        produce(&log, 1, &[(-1, 0)]);
        let job = run(&log, aligned(unbounded(), None), parallelism);
        await_output(&log, values([-1]));
        produce_seconds(&log, 0, 20);
        await_commit(&log, 0, 4);
        await_output(&log, values(-1..4));
        produce(&log, 1, &[(-2, 8_000)]);
        await_commit(&log, 0, 12);
        assert_eq!(job.stop().records_out, 14);
    }
}

#[test]
fn a_partition_that_is_finished_idle_or_empty_holds_no_other_back() {
    for (source, idle_timeout_ms) in [(source(), None), (unbounded(), Some(1))] {
        let log = running::log(3);
        log.with(|state| state.partition("in", 1).produce(&[json!({ "v": -1, "t": 0 })]));
        produce_seconds(&log, 0, 20);
        let job = run(&log, aligned(source, idle_timeout_ms), 3);
        await_output(&log, values(-1..20));
        job.control.stop();
        job.outcome();
    }
}

#[test]
fn a_dense_partition_with_a_backlog_keeps_up_with_the_sparse_ones_of_its_task() {
    static FETCHES: Mutex<Vec<(usize, i64)>> = Mutex::new(Vec::new());
    let (log, records_per_second) = (running::log(4), [2, 1, 1, 1]);
    for (partition, rate) in (0..).zip(records_per_second) {
        (0..200 * rate).for_each(|record| produce(&log, partition, &[(1, record * 1_000 / rate)]));
    }
    log.with(|state| {
        state.before_fetch = Some(|state, fetch| {
            if fetch.partition.topic == state.id("in", 0).topic {
                FETCHES.lock().push((fetch.partition.index as usize, fetch.offset.0));
            }
        });
    });
    run(&log, sums_of(watermarked(source(), |_| {})), 1).finish();
    await_output(&log, values([5; 200]));

    // Read in turn, they would end 100 seconds apart.
    let mut seconds = [0; 4];
    for &(partition, offset) in FETCHES.lock().iter() {
        seconds[partition] = offset / records_per_second[partition];
        assert!(seconds[partition] - seconds[0] <= 10, "{seconds:?}");
    }
}

#[test]
fn tasks_with_backlogs_that_are_days_apart_all_finish() {
    let (log, key) = (running::log(3), "k".repeat(100_000));
    for (partition, day) in [(0, 0), (1, 10), (2, 20)] {
        let events = (0..120).map(|second| [event(&key, day + 1, (day * 86_400 + second) * 1_000)]);
        log.with(|state| events.for_each(|batch| state.partition("in", partition).produce(&batch)));
    }
    let mut job = running::job(&log, sums_of(watermarked(source(), |_| {})), 3);
    job.limits.epoch_bytes = 1 << 30;
    assert_eq!(Running::start(&log, job).finish().records_in, 360);
    await_output(&log, values([[1; 120], [11; 120], [21; 120]].concat()));
}
