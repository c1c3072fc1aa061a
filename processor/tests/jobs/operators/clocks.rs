//! Processing time and time to live, on a wall clock that the test moves.

use serde_json::{Value, json};
use skidway_plan::{
    Bound, Edge, Frame, GroupAggregateSpec, JobPlan, JoinKind, JoinMode, JoinSpec, Operator, OverCall, OverSpec,
    SourceSpec, Time, WatermarkEmit, Window,
};

use super::windows::aggregate;
use super::{calls, event_source, live_entries, table, timestamp};
use crate::memory_log::{MemoryLog, START_MS, sorted};
use crate::plans::{KEY, Pipeline, VALUE};
use crate::running::{self, run};

pub fn unbounded(topic: &str) -> SourceSpec {
    SourceSpec { bound: Bound::Unbounded, watermark: None, ..event_source(topic, WatermarkEmit::Periodic) }
}

fn set_clock(log: &MemoryLog, elapsed_ms: i64) {
    log.with(|state| state.elapsed_ms = elapsed_ms);
}

/// Has a run of the job take one record at this time, and stop.
fn feed(log: &MemoryLog, plan: &JobPlan, topic: &str, elapsed_ms: i64, value: i64) {
    set_clock(log, elapsed_ms);
    let end = log.with(|state| {
        state.partition(topic, 0).produce(&[json!({ "k": "a", "v": value })]);
        state.committed(topic).len() as i64
    });
    let running = run(log, plan.clone(), 2);
    log.wait_until(|state| state.mirror.get(&state.id(topic, 0)).is_some_and(|offset| offset.0 == end));
    running.stop();
}

/// These columns of the result.
fn columns<const N: usize>(state: &crate::memory_log::State, wanted: [usize; N]) -> Vec<Value> {
    sorted(table(state).0.iter().map(|row| Value::from_iter(wanted.map(|column| row[column].clone()))).collect())
}

#[test]
fn processing_time_windows_fire_by_the_wall_clock_with_no_more_input() {
    let sum = |end_ms: i64, sum: i64| json!([timestamp(START_MS + end_ms), sum]);
    for (window, expected) in [
        (Window::Tumble { size_ms: 10, offset_ms: 0 }, vec![sum(10, 3), sum(20, 4)]),
        (Window::Hop { slide_ms: 10, size_ms: 20, offset_ms: 0 }, vec![sum(10, 3), sum(20, 7), sum(30, 4)]),
        (Window::Session { gap_ms: 5 }, vec![sum(5, 1), sum(15, 6)]),
    ] {
        let log = running::log(1);
        let plan = Pipeline::from(unbounded("in")).keyed(aggregate(window, Time::Processing, 0), &[KEY]).changes();
        [(0, 1), (9, 2), (10, 4)].into_iter().for_each(|(time, value)| feed(&log, &plan, "in", time, value));

        let running = running::Running::started(&log, running::job(&log, plan, 1));
        set_clock(&log, 30);
        log.wait_until(|state| columns(state, [2, 7]) == sorted(expected.clone()) && live_entries(state) == 0);
        running.stop();
    }
}

#[test]
fn over_processing_time_emits_at_once() {
    let (log, calls) = (running::log(1), calls().into_iter().map(OverCall::Aggregate).collect());
    let over = OverSpec { keys: vec![KEY], time: Time::Processing, frame: Frame::Range(Some(10)), calls };
    let plan = Pipeline::from(unbounded("in")).keyed(Operator::Over(over), &[KEY]).changes();
    [(0, 1), (10, 2), (11, 4)].into_iter().for_each(|(time, value)| feed(&log, &plan, "in", time, value));
    assert_eq!(log.with(|state| columns(state, [VALUE, 7])), [json!([1, 1]), json!([2, 3]), json!([4, 6])]);
}

#[test]
fn a_group_outlives_its_last_row_by_the_time_to_live() {
    let log = running::log(1);
    let group = GroupAggregateSpec { keys: vec![KEY], aggregates: calls(), input_retracts: false };
    let mut plan = Pipeline::from(unbounded("in")).keyed(Operator::GroupAggregate(group), &[KEY]).changes();
    plan.settings.state_ttl_ms = Some(20);
    [(0, 1), (19, 2), (38, 4), (58, 8)].into_iter().for_each(|(time, value)| feed(&log, &plan, "in", time, value));
    // An expired result is not retracted.
    assert_eq!(log.with(|state| columns(state, [4])), [json!([7]), json!([8])]);

    let running = running::Running::started(&log, running::job(&log, plan, 1));
    set_clock(&log, 78);
    log.wait_until(|state| live_entries(state) == 0);
    running.stop();
}

fn join(kind: JoinKind, mode: JoinMode) -> (MemoryLog, JobPlan) {
    let log = running::log(1);
    log.with(|state| state.create("other", 1));
    let pipeline = Pipeline::from(unbounded("in"));
    let left = pipeline.last;
    let pipeline = pipeline.then(Operator::Source(Box::new(unbounded("other"))), Vec::new());
    let edges = [left, pipeline.last].map(|side| Edge::key_hash(side, Vec::new()));
    (
        log,
        pipeline
            .then(Operator::Join(JoinSpec { kind, keys: Vec::new(), condition: None, mode }), edges.into())
            .changes(),
    )
}

#[test]
fn each_row_of_a_join_expires_by_itself() {
    let (log, mut plan) = join(JoinKind::Inner, JoinMode::Regular);
    plan.settings.state_ttl_ms = Some(20);
    [("in", 0, 1), ("in", 15, 2), ("other", 25, 3)]
        .into_iter()
        .for_each(|(topic, time, value)| feed(&log, &plan, topic, time, value));
    assert_eq!(log.with(|state| columns(state, [VALUE, 4 + VALUE])), [json!([2, 3])]);
}

#[test]
fn an_interval_join_in_processing_time_pads_a_row_when_its_time_is_up() {
    let mode = JoinMode::Interval { left: Time::Processing, right: Time::Processing, lower_ms: 0, upper_ms: 10 };
    let (log, plan) = join(JoinKind::Left, mode);
    [("in", 0, 1), ("in", 5, 2), ("other", 15, 3)]
        .into_iter()
        .for_each(|(topic, time, value)| feed(&log, &plan, topic, time, value));
    assert_eq!(log.with(|state| columns(state, [VALUE, 4 + VALUE])), [json!([1, null]), json!([2, 3])]);
}
