//! Every kind of join in every mode, against nested loops.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::Value;
use skidway_plan::JoinKind::{Anti, Full, Inner, Left, Right, Semi};
use skidway_plan::{Edge, JoinKey, JoinKind, JoinMode, JoinSpec, Operator, Partitioning, Time, WatermarkEmit, Window};

use super::windows::{aggregate, any_window, assign, labels, windows_of};
use super::{Case, Event, by_key, check, event_source, key, results, timely, upserts};
use crate::plans::{KEY, Pipeline, TIME, VALUE, function};

#[derive(Clone, Copy)]
struct Shape {
    kind: JoinKind,
    nulls_match: bool,
    /// Whether the left `v` must be less than the right.
    has_condition: bool,
}

/// An event, and its row as the join sees it.
type Row = (Event, Vec<Value>);

fn rows(events: &[Event]) -> Vec<Row> {
    events.iter().map(|event| (*event, event.row())).collect()
}

impl Shape {
    fn any(random: &mut Rng) -> Self {
        let kind = [Inner, Left, Right, Full, Semi, Anti][random.usize(..6)];
        Self { kind, nulls_match: random.bool(), has_condition: random.bool() }
    }

    /// Joins `in` with `other`, each after `prepare`.
    fn pipeline(self, mode: JoinMode, prepare: impl Fn(Pipeline) -> Pipeline) -> Pipeline {
        self.joining(mode, None, |_, side| prepare(side))
    }

    /// The same with each side prepared by its position, and perhaps one broadcast.
    fn joining(self, mode: JoinMode, small: Option<usize>, prepare: impl Fn(usize, Pipeline) -> Pipeline) -> Pipeline {
        let pipeline = prepare(0, Pipeline::of_events());
        let (left, width) = (pipeline.last, pipeline.output().columns.len());
        let pipeline = prepare(
            1,
            pipeline.then(Operator::Source(Box::new(event_source("other", WatermarkEmit::Periodic))), Vec::new()),
        );
        let less = function(move |batch| {
            Ok(Arc::new(arrow::compute::kernels::cmp::lt(batch.column(VALUE), batch.column(width + VALUE)).unwrap()))
        });
        let keys = vec![JoinKey { left: KEY, right: KEY, nulls_match: self.nulls_match }];
        let spec = JoinSpec { kind: self.kind, keys, condition: self.has_condition.then_some(less), mode };
        let mut edges = [left, pipeline.last].map(|side| Edge::key_hash(side, vec![KEY]));
        if let Some(small) = small {
            edges[small].partitioning = Partitioning::Broadcast;
            edges[1 - small].partitioning = Partitioning::Forward;
        }
        pipeline.then(Operator::Join(spec), edges.into())
    }

    fn model(self, lefts: &[Row], rights: &[Row], meet: impl Fn(&Row, &Row) -> bool) -> Vec<Vec<Value>> {
        let matches = |left: &Row, right: &Row| {
            let (a, b) = (left.0, right.0);
            let is_less = a.value.zip(b.value).is_some_and(|(a, b)| a < b);
            a.key == b.key
                && (self.nulls_match || a.key.is_some())
                && (is_less || !self.has_condition)
                && meet(left, right)
        };
        let (nulls, mut joined) = (vec![Value::Null; lefts[0].1.len()], Vec::new());
        for left in lefts {
            let pairs: Vec<_> = rights
                .iter()
                .filter(|right| matches(left, right))
                .map(|right| [&left.1[..], &right.1].concat())
                .collect();
            match (self.kind, pairs.is_empty()) {
                (Semi, false) | (Anti, true) => joined.push(left.1.clone()),
                (Semi | Anti, _) => {}
                (Left | Full, true) => joined.push([&left.1[..], &nulls].concat()),
                _ => joined.extend(pairs),
            }
        }
        let lone = rights
            .iter()
            .filter(|right| matches!(self.kind, Right | Full) && !lefts.iter().any(|left| matches(left, right)));
        joined.extend(lone.map(|right| [&nulls[..], &right.1].concat()));
        joined
    }
}

fn case(inputs: [Vec<Event>; 2], pipeline: Pipeline, expected: Vec<Vec<Value>>) -> Case {
    Case { inputs, partition: |event| event.id, ..Case::new(Vec::new(), pipeline, expected) }
}

#[test]
fn a_regular_join_of_inserts_counts_equal_rows() {
    check(|random| {
        let shape = Shape::any(random);
        let left: Vec<_> =
            timely(random).into_iter().map(|event| Event { time: 0, id: event.id % 2, ..event }).collect();
        let right: Vec<_> = timely(random).into_iter().take(6).map(|event| Event { time: 0, id: 0, ..event }).collect();
        let expected = shape.model(&rows(&left), &rows(&right), |_, _| true);
        let case = case([left, right], shape.pipeline(JoinMode::Regular, |side| side), expected);
        Case { inserts_only: matches!(shape.kind, Inner | Semi), ..case.updating() }
    });
}

#[test]
fn a_regular_join_follows_updates_and_deletes_on_both_sides() {
    check(|random| {
        let (shape, (left, left_table), (right, right_table)) = (Shape::any(random), upserts(random), upserts(random));
        let expected = shape.model(&rows(&left_table), &rows(&right_table), |_, _| true);
        case([left, right], shape.pipeline(JoinMode::Regular, Pipeline::normalized), expected).updating()
    });
}

fn interval(lower_ms: i64, upper_ms: i64) -> JoinMode {
    JoinMode::Interval { left: Time::Event(TIME), right: Time::Event(TIME), lower_ms, upper_ms }
}

#[test]
fn an_interval_join_includes_both_bounds() {
    check(|random| {
        let (shape, left, right, lower_ms) =
            (Shape::any(random), timely(random), timely(random), random.i64(-20..20) * 5);
        let upper_ms = lower_ms + random.i64(0..15) * 5;
        let within = |left: &Row, right: &Row| (lower_ms..=upper_ms).contains(&(right.0.time - left.0.time));
        let expected = shape.model(&rows(&left), &rows(&right), within);
        case([left, right], shape.pipeline(interval(lower_ms, upper_ms), |side| side), expected)
    });
}

#[test]
fn the_rows_of_an_interval_join_are_not_late_for_a_window_after_it() {
    check(|random| {
        let (shape, left, right) = (Shape { kind: Anti, ..Shape::any(random) }, timely(random), timely(random));
        let is_alone = |event: &Event| {
            let within = |left: &Row, right: &Row| (200..=210).contains(&(right.0.time - left.0.time));
            !shape.model(&rows(&[*event]), &rows(&right), within).is_empty()
        };
        let mut expected = Vec::new();
        for (group, mut events) in by_key(&left.iter().copied().filter(is_alone).collect::<Vec<_>>()) {
            events.sort_by_key(|event| event.time);
            let windows = events.chunk_by(|a, b| a.time == b.time);
            expected.extend(windows.map(|events| {
                [vec![key(group)], labels((events[0].time, events[0].time + 1)), results(events)].concat()
            }));
        }
        let each_millisecond = aggregate(Window::Tumble { size_ms: 1, offset_ms: 0 }, Time::Event(TIME), 0);
        case([left, right], shape.pipeline(interval(200, 210), |side| side).keyed(each_millisecond, &[KEY]), expected)
    });
}

#[test]
fn rows_of_a_window_join_meet_only_in_their_window() {
    check(|random| {
        let (shape, window, inputs) = (Shape::any(random), any_window(random), [timely(random), timely(random)]);
        let [lefts, rights] = inputs.each_ref().map(|events| {
            let labelled = |event: &Event| -> Vec<Row> {
                windows_of(window, event.time)
                    .into_iter()
                    .map(|window| (*event, [event.row(), labels(window)].concat()))
                    .collect()
            };
            events.iter().flat_map(labelled).collect::<Vec<_>>()
        });
        let expected = shape.model(&lefts, &rights, |left, right| left.1[4..] == right.1[4..]);
        case(
            inputs,
            shape.pipeline(JoinMode::Window { left_time: 6, right_time: 6 }, |side| side.forward(assign(window))),
            expected,
        )
    });
}

#[test]
fn a_broadcast_side_that_changes_meets_the_rows_of_every_task() {
    check(|random| {
        let (shape, big, (changes, table)) = (Shape::any(random), timely(random), upserts(random));
        let shape = Shape { kind: if shape.kind == Full { Inner } else { shape.kind }, ..shape };
        let small = usize::from(shape.kind != Right && (shape.kind != Inner || random.bool()));
        let big: Vec<_> = big.into_iter().map(|event| Event { time: 0, id: event.id % 2, ..event }).collect();
        let (mut inputs, mut tables) = ([changes, big.clone()], [rows(&table), rows(&big)]);
        inputs.swap(0, small);
        tables.swap(0, small);
        let prepare = |side, rows: Pipeline| if side == small { rows.normalized() } else { rows };
        let expected = shape.model(&tables[0], &tables[1], |_, _| true);
        case(inputs, shape.joining(JoinMode::Regular, Some(small), prepare), expected).updating()
    });
}

#[test]
fn a_temporal_join_meets_the_version_of_the_row_s_own_time() {
    check_temporal(None);
}

#[test]
fn broadcast_versions_are_dropped_only_when_no_task_needs_them() {
    check_temporal(Some(1));
}

fn check_temporal(small: Option<usize>) {
    check(|random| {
        let shape = Shape { kind: if random.bool() { Inner } else { Left }, ..Shape::any(random) };
        let (left, versions) = (timely(random), timely(random));
        let in_force = |left: &Row, right: &Row| {
            let earlier = versions.iter().filter(|version| version.key == left.0.key && version.time <= left.0.time);
            earlier.max_by_key(|version| (version.time, version.id)).is_some_and(|version| version.id == right.0.id)
        };
        let expected = shape.model(&rows(&left), &rows(&versions), in_force);
        let pipeline = shape.joining(JoinMode::Temporal { left_time: TIME, right_time: TIME }, small, |_, side| side);
        Case { inputs: [left, versions], leaves_no_state: false, ..Case::new(Vec::new(), pipeline, expected) }
    });
}
