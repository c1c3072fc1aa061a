//! Top-N and deduplication.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use skidway_plan::{Operator, RankMode, RankSpec, SortKey, Window};

use super::windows::{any_window, assign, labels, windows_of, with_watermarks};
use super::{Case, Event, ID, by_key, check, events, timely, upserts};
use crate::plans::{KEY, Pipeline, TIME, VALUE};

/// Ranks by `v` in some direction. Its mode is to be replaced.
fn any_spec(random: &mut Rng) -> RankSpec {
    let first = random.u64(1..3);
    RankSpec {
        keys: vec![KEY],
        order: vec![SortKey { column: VALUE, descending: random.bool(), nulls_first: random.bool() }],
        latest_first: random.bool(),
        ranks: first..=first + random.u64(..3),
        emits_rank: random.bool(),
        mode: RankMode::Updating { input_retracts: false },
    }
}

fn ascending(column: usize) -> SortKey {
    SortKey { column, descending: false, nulls_first: false }
}

/// The wanted rows of one partition, each followed by `more` and perhaps its rank.
fn ranked(spec: &RankSpec, mut events: Vec<Event>, more: &[Value]) -> Vec<Vec<Value>> {
    if spec.latest_first {
        events.reverse();
    }
    events.sort_by_key(|event| {
        let sortable = |key: &SortKey| {
            let value = [None, event.value, Some(event.time), Some(event.id)][key.column];
            (value.is_none() != key.nulls_first, value.map(|value| if key.descending { -value } else { value }))
        };
        spec.order.iter().map(sortable).collect::<Vec<_>>()
    });
    let wanted = events.iter().zip(1..).filter(|(_, rank)| spec.ranks.contains(rank));
    wanted
        .map(|(event, rank)| [&event.row(), more, &Vec::from_iter(spec.emits_rank.then(|| json!(rank)))].concat())
        .collect()
}

fn case(spec: RankSpec, input: Vec<Event>, table: &[Event], pipeline: Pipeline) -> Case {
    let expected = by_key(table).into_values().flat_map(|events| ranked(&spec, events, &[])).collect();
    Case::new(input, pipeline.keyed(Operator::Rank(spec), &[KEY]), expected).updating()
}

#[test]
fn top_n_of_inserts_breaks_ties_by_arrival() {
    check(|random| {
        let input = timely(random);
        case(any_spec(random), input.clone(), &input, Pipeline::of_events())
    });
}

#[test]
fn a_retracted_row_lets_the_next_move_up() {
    check(|random| {
        let ((changes, table), mut spec) = (upserts(random), any_spec(random));
        spec.order.push(ascending(ID));
        spec.mode = RankMode::Updating { input_retracts: true };
        Case { partition: |event| event.id, ..case(spec, changes, &table, Pipeline::of_events().normalized()) }
    });
}

#[test]
fn keeping_the_first_row_only_ever_inserts() {
    check(|random| {
        let (input, mut spec) = (timely(random), RankSpec { order: Vec::new(), ranks: 1..=1, ..any_spec(random) });
        if random.bool() {
            (spec.order, spec.mode) = (vec![ascending(TIME)], RankMode::FirstByTime { time_column: TIME });
        }
        let inserts_only = !(spec.latest_first && spec.order.is_empty());
        Case { inserts_only, ..case(spec, input.clone(), &input, Pipeline::of_events()) }
    });
}

#[test]
fn each_window_is_ranked_apart() {
    check(|random| {
        let (input, window) = (timely(random), any_window(random));
        let spec = RankSpec { mode: RankMode::Window { time_column: ID + 3 }, ..any_spec(random) };
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for event in &input {
            windows_of(window, event.time)
                .into_iter()
                .for_each(|window| partitions.entry((event.key, window)).or_default().push(*event));
        }
        let expected =
            partitions.into_iter().flat_map(|((_, window), events)| ranked(&spec, events, &labels(window))).collect();
        Case::new(input, Pipeline::of_events().forward(assign(window)).keyed(Operator::Rank(spec), &[KEY]), expected)
    });
}

#[test]
fn a_row_is_late_for_a_window_that_has_been_ranked() {
    check(|random| {
        let (input, window) = (events(random, 300), Window::Tumble { size_ms: random.i64(4..16) * 5, offset_ms: 0 });
        let spec = RankSpec { mode: RankMode::Window { time_column: ID + 3 }, ..any_spec(random) };
        let (mut partitions, mut late_records) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for (event, watermark) in with_watermarks(&input) {
            match windows_of(window, event.time)[0] {
                (_, end) if end - 1 <= watermark => late_records += 1,
                window => partitions.entry((event.key, window)).or_default().push(event),
            }
        }
        let expected =
            partitions.into_iter().flat_map(|((_, window), events)| ranked(&spec, events, &labels(window))).collect();
        let pipeline = Pipeline::of_events().forward(assign(window)).keyed(Operator::Rank(spec), &[KEY]);
        Case { late_records, partition: |_| 0, ..Case::new(input, pipeline, expected) }
    });
}
