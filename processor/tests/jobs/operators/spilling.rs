//! State many times the memory budget, against the same job with all of its state in memory.

use fastrand::Rng;
use serde_json::json;
use skidway_plan::{
    Bound, Edge, GroupAggregateSpec, JobPlan, JoinKey, JoinKind, JoinMode, JoinSpec, Operator, SourceSpec, Time,
    WatermarkEmit, Window,
};
use skidway_processor::Outcome;

use super::windows::aggregate;
use super::{ID, calls, event_source, live_entries, table};
use crate::disks::Disks;
use crate::memory_log::{Crash, MemoryLog, State};
use crate::plans::{KEY, Pipeline, TIME, VALUE};
use crate::running::{self, Running};

const ROWS: i64 = 4000;
const BUDGET_BYTES: usize = 100_000;
const EPOCH_BYTES: usize = 8000;

/// A row a millisecond in each of `in` and `other`, with this many keys and nearly as many values as rows.
fn load(keys: u32) -> MemoryLog {
    let (log, mut random) = (running::log(1), Rng::with_seed(keys.into()));
    log.with(|state| {
        state.create("other", 1);
        for topic in ["in", "other"] {
            let row = |id| json!({ "k": random.u32(..keys).to_string(), "v": random.i64(0..ROWS), "t": id, "id": id });
            let rows: Vec<_> = (0..ROWS).map(row).collect();
            rows.chunks(50).for_each(|batch| state.partition(topic, 0).produce(batch));
        }
    });
    log
}

/// Only a task that has run out of memory writes marks, which are of kind 5.
fn has_spilled(state: &State) -> bool {
    state.committed("changelog").iter().any(|seen| seen.key.as_ref().unwrap()[1] == 5)
}

/// Through broken commits, a crash and a change of parallelism. Returns how many entries of state are left.
fn check(keys: u32, plan: JobPlan) -> usize {
    let log = load(keys);
    let mut job = running::job(&log, plan.clone(), 1);
    (job.limits.epoch_bytes, job.limits.firings_per_epoch) = (1 << 20, 100_000);
    Running::start(&log, job).finish();
    let (expected, entries) = log.with(|state| (table(state).0, live_entries(state)));
    assert!(!expected.is_empty());

    let log = load(keys);
    let mut disks = Disks::new(&log, BUDGET_BYTES);
    disks.epoch_bytes = Some(EPOCH_BYTES);
    let crashes = [Crash::WhileAppending, Crash::AfterPrepare].map(|crash| [None, None, None, None, None, Some(crash)]);
    log.with(|state| state.crashes.extend(crashes.as_flattened()));
    let running = disks.run(plan.clone(), 1);
    log.wait_until(|state| state.commits >= 14);
    running.control.abandon();
    assert!(matches!(running.outcome(), Outcome::Abandoned | Outcome::Finished));
    disks.crash();
    disks.run(plan, 2).finish();

    assert!(log.with(|state| has_spilled(state)));
    assert!(log.with(|state| table(state).0) == expected, "the results differ");
    assert_eq!(log.with(|state| live_entries(state)), entries);
    entries
}

fn windowed(window: Window) -> JobPlan {
    Pipeline::of_events().keyed(aggregate(window, Time::Event(TIME), 0), &[KEY]).changes()
}

fn grouped(pipeline: Pipeline) -> JobPlan {
    let group = GroupAggregateSpec { keys: vec![KEY], aggregates: calls(), input_retracts: false };
    pipeline.keyed(Operator::GroupAggregate(group), &[KEY]).changes()
}

#[test]
fn tumbling_windows_larger_than_the_budget_fire_whole() {
    assert_eq!(check(1500, windowed(Window::Tumble { size_ms: 1800, offset_ms: 0 })), 0);
}

#[test]
fn the_timers_of_keys_that_have_left_memory_fire() {
    assert_eq!(check(1500, windowed(Window::Session { gap_ms: 1000 })), 0);
}

#[test]
fn the_distinct_values_of_one_key_may_exceed_the_budget() {
    assert!(check(1, grouped(Pipeline::of_events())) > 2000);
}

#[test]
fn the_rows_of_one_key_of_a_join_may_exceed_the_budget() {
    let pipeline = Pipeline::of_events();
    let left = pipeline.last;
    let pipeline = pipeline.then(Operator::Source(Box::new(event_source("other", WatermarkEmit::OnEvent))), Vec::new());
    let edges = [left, pipeline.last].map(|side| Edge::key_hash(side, Vec::new()));
    // Each row meets the one that is this much later, so half of a side waits.
    let mode = JoinMode::Interval { left: Time::Event(TIME), right: Time::Event(TIME), lower_ms: 2000, upper_ms: 2000 };
    let join = JoinSpec { kind: JoinKind::Full, keys: Vec::new(), condition: None, mode };
    assert_eq!(check(1, pipeline.then(Operator::Join(join), edges.into()).changes()), 0);
}

#[test]
fn both_sides_of_a_regular_join_may_exceed_the_budget() {
    let pipeline = Pipeline::of_events();
    let left = pipeline.last;
    let pipeline = pipeline.then(Operator::Source(Box::new(event_source("other", WatermarkEmit::OnEvent))), Vec::new());
    let edges = [Edge::key_hash(left, vec![VALUE]), Edge::key_hash(pipeline.last, vec![ID])];
    let keys = vec![JoinKey { left: VALUE, right: ID, nulls_match: false }];
    let join = JoinSpec { kind: JoinKind::Left, keys, condition: None, mode: JoinMode::Regular };
    assert_eq!(check(10, pipeline.then(Operator::Join(join), edges.into()).changes()), 2 * ROWS as usize);
}

#[test]
fn keys_that_have_left_memory_expire() {
    let log = load(1500);
    let source = SourceSpec { bound: Bound::Unbounded, ..event_source("in", WatermarkEmit::Periodic) };
    let mut plan = grouped(Pipeline::from(source));
    plan.settings.state_ttl_ms = Some(1000);
    let mut disks = Disks::new(&log, BUDGET_BYTES);
    disks.epoch_bytes = Some(EPOCH_BYTES);
    let running = disks.run(plan, 1);
    log.wait_until(|state| state.mirror.values().any(|offset| offset.0 == ROWS));
    assert!(log.with(|state| has_spilled(state) && live_entries(state) > 3000));

    // The row comes while most of the keys have yet to be swept, and must find its own state gone.
    log.with(|state| {
        state.elapsed_ms = 1000;
        state.partition("in", 0).produce(&[json!({ "k": "999", "t": ROWS, "id": -1 })]);
    });
    log.wait_until(|state| live_entries(state) == 2);
    running.stop();
    let rows = log.with(|state| table(state).0);
    assert!(rows.contains(&json!(["999", 1, 0, 0, null, null, null, null])));
    assert_eq!(rows.iter().filter(|row| row[0] == "999").count(), 2);
}
