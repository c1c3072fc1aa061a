//! Processing time and time to live against naive models: rows come one by one at random readings of the wall clock,
//! while commits break off and the job is abandoned and started again at another parallelism.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};
use skidway_plan::{
    Edge, Frame, GroupAggregateSpec, JobPlan, JoinKey, JoinKind, JoinMode, JoinSpec, Operator, OverCall, OverSpec,
    RankMode, RankSpec, Time, Window,
};

use super::clocks::unbounded;
use super::windows::{aggregate, any_window, labels, windows_of};
use super::{Event, by_key, calls, key, live_entries, results, table};
use crate::memory_log::{Crash, START_MS, sorted};
use crate::plans::{KEY, Pipeline};
use crate::running::{self, PATIENCE, run};

const SEEDS: u64 = 4;

/// Events whose time is the clock's when they are read. Those with odd ids go to `other`, if the job reads it.
fn arrivals(random: &mut Rng) -> Vec<Event> {
    let mut time = 100;
    let event = |id| {
        time += random.i64(0..9);
        Event { key: Some(random.u8(..3)), value: Some(random.i64(0..9)), time, id }
    };
    (0..40).map(event).collect()
}

/// `make` gives a plan, and the table that it must leave once the clock is far ahead, when it must have no state.
fn check(make: impl Fn(&mut Rng, &[Event]) -> (JobPlan, Vec<Vec<Value>>)) {
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let input = arrivals(&mut random);
        let ((plan, expected), log) = (make(&mut random, &input), running::log(1));
        let topics = if plan.sources().count() == 2 { ["in", "other"] } else { ["in"; 2] };
        let crashes = [Crash::WhileAppending, Crash::AfterPrepare, Crash::AfterMarkers];
        log.with(|state| {
            state.create("other", 1);
            state.elapsed_ms = -START_MS;
            state.crashes.extend((0..60).map(|_| crashes.get(random.usize(..15)).copied()));
        });
        let mut running = run(&log, plan.clone(), random.u16(1..=3));
        for (event, read) in input.iter().zip(1..) {
            log.with(|state| {
                state.elapsed_ms = event.time - START_MS;
                let record = json!({ "k": event.key, "v": event.value, "t": event.time, "id": event.id });
                state.partition(topics[event.id as usize % 2], 0).produce(&[record]);
            });
            let deadline = Instant::now() + PATIENCE;
            while running.control.status().progress.is_none_or(|progress| progress.counters.records_in < read) {
                assert!(Instant::now() < deadline, "seed {seed}: record {read} was never committed");
                std::thread::sleep(Duration::from_millis(1));
            }
            if random.u8(..8) == 0 {
                running.control.abandon();
                running.outcome();
                running = run(&log, plan.clone(), random.u16(1..=3));
            }
        }
        // A task that sleeps would take up to a second to notice the jump.
        running.stop();
        log.with(|state| state.elapsed_ms += 10_000);
        let running = run(&log, plan, 1);
        log.wait_until(|state| live_entries(state) == 0);
        running.stop();
        let expected = sorted(expected.into_iter().map(Value::from).collect());
        assert_eq!(log.with(|state| table(state).0), expected, "seed {seed}");
    }
}

fn keyed(operator: Operator, ttl_ms: Option<i64>) -> JobPlan {
    let mut plan = Pipeline::from(unbounded("in")).keyed(operator, &[KEY]).changes();
    plan.settings.state_ttl_ms = ttl_ms;
    plan
}

/// Each key's runs of events, cut wherever it has had none for `gap_ms`.
fn spells(input: &[Event], gap_ms: i64) -> Vec<Vec<Event>> {
    let of_key = |events: Vec<Event>| Vec::from_iter(events.chunk_by(|a, b| b.time - a.time < gap_ms).map(Vec::from));
    by_key(input).into_values().flat_map(of_key).collect()
}

#[test]
fn a_row_is_in_the_windows_of_its_arrival() {
    check(|random, input| {
        let (window, mut groups) = (any_window(random), BTreeMap::<_, Vec<_>>::new());
        for event in input {
            windows_of(window, event.time)
                .into_iter()
                .for_each(|of| groups.entry((event.key, of)).or_default().push(*event));
        }
        let rows =
            groups.into_iter().map(|((group, of), events)| [vec![key(group)], instants(of), results(&events)].concat());
        (keyed(aggregate(window, Time::Processing, 0), None), rows.collect())
    });
}

/// In processing time, `window_time` is an instant.
fn instants(window: (i64, i64)) -> Vec<Value> {
    let mut labels = labels(window);
    labels[2] = json!(format!("{}Z", labels[2].as_str().unwrap()));
    labels
}

#[test]
fn a_session_ends_when_its_key_has_been_silent_for_the_gap() {
    check(|random, input| {
        let gap_ms = random.i64(5..20);
        let rows = spells(input, gap_ms).into_iter().map(|events| {
            let span = (events[0].time, events[events.len() - 1].time + gap_ms);
            [vec![key(events[0].key)], instants(span), results(&events)].concat()
        });
        (keyed(aggregate(Window::Session { gap_ms }, Time::Processing, 0), None), rows.collect())
    });
}

#[test]
fn groups_ranks_and_upserts_start_afresh_after_the_time_to_live() {
    let group =
        Operator::GroupAggregate(GroupAggregateSpec { keys: vec![KEY], aggregates: calls(), input_retracts: false });
    let mode = RankMode::Updating { input_retracts: false };
    let first =
        RankSpec { keys: vec![KEY], order: Vec::new(), latest_first: false, ranks: 1..=1, emits_rank: false, mode };
    type Model = fn(&[Event]) -> Vec<Value>;
    let models: [(Operator, Model); 3] = [
        (group, |events| [vec![key(events[0].key)], results(events)].concat()),
        (Operator::Rank(first), |events| events[0].row()),
        (Operator::Normalize, |events| events[events.len() - 1].row()),
    ];
    for (operator, model) in models {
        check(|random, input| {
            let ttl_ms = random.i64(5..25);
            (keyed(operator.clone(), Some(ttl_ms)), spells(input, ttl_ms).iter().map(|events| model(events)).collect())
        });
    }
}

#[test]
fn a_frame_holds_the_recent_arrivals_that_have_not_expired() {
    check(|random, input| {
        let (reach, ttl_ms, by_rows) = (random.i64(0..20), random.i64(10..25), random.bool());
        let mut rows = Vec::new();
        // A bounded range frees its own state, and pays the time to live no heed.
        for events in spells(input, if by_rows { ttl_ms } else { i64::MAX }) {
            for (place, event) in events.iter().enumerate() {
                let in_range = events.partition_point(|other| other.time < event.time - reach);
                let first = if by_rows { place.saturating_sub(reach as usize) } else { in_range };
                rows.push([event.row(), results(&events[first..=place])].concat());
            }
        }
        let frame = if by_rows { Frame::Rows(Some(reach as u64)) } else { Frame::Range(Some(reach)) };
        let calls = calls().into_iter().map(OverCall::Aggregate).collect();
        let over = OverSpec { keys: vec![KEY], time: Time::Processing, frame, calls };
        (keyed(Operator::Over(over), Some(ttl_ms)), rows)
    });
}

/// Of the events with even ids and those with odd ones. `meet` takes how much later the right one came.
fn join(input: &[Event], kind: JoinKind, mode: JoinMode, meet: impl Fn(i64) -> bool) -> (Pipeline, Vec<Vec<Value>>) {
    let (lefts, rights): (Vec<&Event>, Vec<_>) = input.iter().partition(|event| event.id % 2 == 0);
    let matches = |left: &Event, right: &Event| left.key == right.key && meet(right.time - left.time);
    let (nulls, mut rows) = (vec![Value::Null; 4], Vec::new());
    for left in &lefts {
        let pairs: Vec<_> = rights.iter().filter(|right| matches(left, right)).map(|right| right.row()).collect();
        let padding = (pairs.is_empty() && kind != JoinKind::Inner).then(|| nulls.clone());
        rows.extend(pairs.into_iter().chain(padding).map(|right| [left.row(), right].concat()));
    }
    let alone = rights.iter().filter(|right| kind == JoinKind::Full && !lefts.iter().any(|left| matches(left, right)));
    rows.extend(alone.map(|right| [nulls.clone(), right.row()].concat()));

    let pipeline = Pipeline::from(unbounded("in"));
    let left = pipeline.last;
    let pipeline = pipeline.then(Operator::Source(Box::new(unbounded("other"))), Vec::new());
    let edges = [left, pipeline.last].map(|side| Edge::key_hash(side, vec![KEY]));
    let keys = vec![JoinKey { left: KEY, right: KEY, nulls_match: false }];
    (pipeline.then(Operator::Join(JoinSpec { kind, keys, condition: None, mode }), edges.into()), rows)
}

#[test]
fn an_interval_join_pairs_rows_by_when_they_arrived() {
    check(|random, input| {
        let (kind, lower_ms) =
            ([JoinKind::Inner, JoinKind::Left, JoinKind::Full][random.usize(..3)], random.i64(-25..5));
        let upper_ms = lower_ms + random.i64(10..30);
        let mode = JoinMode::Interval { left: Time::Processing, right: Time::Processing, lower_ms, upper_ms };
        let (pipeline, rows) = join(input, kind, mode, |later_ms| (lower_ms..=upper_ms).contains(&later_ms));
        (pipeline.changes(), rows)
    });
}

#[test]
fn each_side_of_a_join_keeps_its_rows_for_its_own_time_to_live() {
    check(|random, input| {
        // Under 16 ms, no row outlives it.
        let mut ttls_ms = [random.i64(5..16), random.i64(5..60)];
        random.shuffle(&mut ttls_ms);
        let meet = |later_ms| -ttls_ms[1] < later_ms && later_ms < ttls_ms[0];
        let (pipeline, rows) = join(input, JoinKind::Inner, JoinMode::Regular, meet);
        let join = pipeline.last;
        let mut plan = pipeline.changes();
        plan.settings.state_ttl_ms = Some(ttls_ms[0]);
        plan.set_ttls(join, [None, Some(ttls_ms[1])]);
        (plan, rows)
    });
}
