//! Hopping, cumulating and session windows, with late rows and allowed lateness.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use skidway_plan::{
    Bound, GroupAggregateSpec, Operator, SourceSpec, Time, WatermarkEmit, Window, WindowAggregateSpec, WindowAssignSpec,
};

use super::{Case, DELAY_MS, Event, calls, check, event_source, events, key, live_entries, results, timestamp};
use crate::plans::{KEY, Pipeline, TIME};
use crate::running;

/// A key and a window, and the events in them.
type Group = ((Option<u8>, (i64, i64)), Vec<Event>);

pub fn aggregate(window: Window, time: Time, allowed_lateness_ms: i64) -> Operator {
    let (keys, aggregates) = (vec![KEY], calls());
    Operator::WindowAggregate(WindowAggregateSpec {
        window,
        time,
        zone: TimeZone::UTC,
        keys,
        aggregates,
        allowed_lateness_ms,
    })
}

pub fn assign(window: Window) -> Operator {
    Operator::WindowAssign(WindowAssignSpec { window, time: Time::Event(TIME), zone: TimeZone::UTC })
}

pub fn any_window(random: &mut Rng) -> Window {
    let (step_ms, offset_ms) = (random.i64(4..16) * 5, random.i64(-100..100));
    match random.u8(..4) {
        0 => Window::Tumble { size_ms: step_ms, offset_ms },
        1 => Window::Cumulate { step_ms, size_ms: step_ms * random.i64(1..5), offset_ms },
        _ => Window::Hop { slide_ms: step_ms, size_ms: random.i64(2..30) * 5, offset_ms },
    }
}

/// The starts and ends of the windows that hold `time`, found by trying every one nearby.
pub fn windows_of(window: Window, time: i64) -> Vec<(i64, i64)> {
    let (period_ms, offset_ms, lengths) = match window {
        Window::Tumble { size_ms, offset_ms } => (size_ms, offset_ms, vec![size_ms]),
        Window::Hop { slide_ms, size_ms, offset_ms } => (slide_ms, offset_ms, vec![size_ms]),
        Window::Cumulate { step_ms, size_ms, offset_ms } => {
            (size_ms, offset_ms, (1..=size_ms / step_ms).map(|n| n * step_ms).collect())
        }
        Window::Session { .. } => unreachable!(),
    };
    let starts = (-80..80).map(|number| offset_ms + number * period_ms);
    let all = starts.flat_map(|start| lengths.iter().map(move |length| (start, start + length)));
    all.filter(|(start, end)| (*start..*end).contains(&time)).collect()
}

pub fn labels((start, end): (i64, i64)) -> Vec<Value> {
    [start, end, end - 1].map(timestamp).into()
}

/// Each event, with the watermark that it meets.
pub fn with_watermarks(events: &[Event]) -> impl Iterator<Item = (Event, i64)> {
    events.iter().scan(i64::MIN, |watermark, event| {
        Some((*event, std::mem::replace(watermark, (*watermark).max(event.time - DELAY_MS))))
    })
}

fn windowed_case(input: Vec<Event>, operator: Operator, windows: Vec<Group>) -> Case {
    let rows = windows
        .into_iter()
        .map(|((group, window), events)| [vec![key(group)], labels(window), results(&events)].concat());
    Case { partition: |_| 0, ..Case::new(input, Pipeline::of_events().keyed(operator, &[KEY]), rows.collect()) }
}

fn sliced_case(random: &mut Rng, lateness_ms: i64) -> Case {
    let (input, window) = (events(random, 300), any_window(random));
    let (mut groups, mut late_records) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for (event, watermark) in with_watermarks(&input) {
        let windows = windows_of(window, event.time);
        let live: Vec<_> = windows.iter().filter(|(_, end)| end - 1 + lateness_ms > watermark).collect();
        late_records += u64::from(live.is_empty() && !windows.is_empty());
        live.into_iter().for_each(|window| groups.entry((event.key, *window)).or_default().push(event));
    }
    let case = windowed_case(input, aggregate(window, Time::Event(TIME), lateness_ms), groups.into_iter().collect());
    Case { late_records, inserts_only: lateness_ms == 0, ..case }
}

#[test]
fn a_row_counts_in_each_of_its_windows_that_has_not_fired() {
    check(|random| sliced_case(random, 0));
}

#[test]
fn allowed_lateness_fires_a_window_again() {
    check(|random| {
        let lateness_ms = random.i64(1..120);
        sliced_case(random, lateness_ms)
    });
}

/// The sessions of these events, and how many of the events are late.
fn sessions(input: &[Event], gap_ms: i64) -> (Vec<Group>, u64) {
    let (mut sessions, mut late_records) = (Vec::<Group>::new(), 0);
    for (event, watermark) in with_watermarks(input) {
        let (own, mut members) = ((event.time, event.time + gap_ms), vec![event]);
        let touching = sessions.extract_if(.., |((key, (start, end)), _)| {
            *key == event.key && *end - 1 > watermark && *start <= own.1 && own.0 <= *end
        });
        let span = touching.fold(own, |span, ((_, (start, end)), others)| {
            members.extend(others);
            (span.0.min(start), span.1.max(end))
        });
        if span.1 - 1 <= watermark {
            late_records += 1;
        } else {
            sessions.push(((event.key, span), members));
        }
    }
    (sessions, late_records)
}

#[test]
fn sessions_merge_before_a_row_is_judged_late() {
    check(|random| {
        let (input, gap_ms) = (events(random, 200), random.i64(1..12) * 5);
        let (sessions, late_records) = sessions(&input, gap_ms);
        Case {
            late_records,
            ..windowed_case(input, aggregate(Window::Session { gap_ms }, Time::Event(TIME), 0), sessions)
        }
    });
}

#[test]
fn a_bare_session_gives_each_row_with_its_final_bounds() {
    check(|random| {
        let (input, gap_ms) = (events(random, 200), random.i64(1..12) * 5);
        let (sessions, late_records) = sessions(&input, gap_ms);
        let rows = sessions.into_iter().flat_map(|((_, span), members)| {
            members.into_iter().map(move |event| [event.row(), labels(span)].concat())
        });
        let pipeline = Pipeline::of_events().keyed(assign(Window::Session { gap_ms }), &[KEY]);
        Case { late_records, partition: |_| 0, ..Case::new(input, pipeline, rows.collect()) }
    });
}

#[test]
fn a_window_of_updating_rows_holds_those_that_are_left_when_it_closes() {
    check(|random| {
        let window = Window::Tumble { size_ms: random.i64(4..30) * 5, offset_ms: random.i64(0..20) };
        // Which updates come too late would depend on the timing of the tasks before the window, so none does.
        let (input, pipeline, rows) = if random.bool() {
            let changes = events(random, 20).into_iter().map(|e| Event { id: e.id - random.i64(0..4), ..e });
            let changes: Vec<_> = changes.collect();
            let table = BTreeMap::from_iter(changes.iter().map(|event| (event.id, *event)));
            let left = table.into_values().filter(|event| event.value.is_some()).map(|event| (event, i64::MIN));
            (changes, Pipeline::of_events().normalized(), left.collect::<Vec<_>>())
        } else {
            let inserts = events(random, 300);
            (inserts.clone(), Pipeline::of_events(), with_watermarks(&inserts).collect())
        };
        let (mut groups, mut late_records) = (BTreeMap::<_, Vec<Event>>::new(), 0);
        for (event, watermark) in rows {
            match windows_of(window, event.time)[0] {
                (_, end) if end - 1 <= watermark => late_records += 1,
                window => groups.entry((event.key, window)).or_default().push(event),
            }
        }
        let rows =
            groups.into_iter().map(|((group, of), events)| [vec![key(group)], labels(of), results(&events)].concat());
        let keys = [KEY, 4, 5, 6];
        let spec = GroupAggregateSpec { keys: keys.into(), aggregates: calls(), input_retracts: true };
        let pipeline =
            pipeline.forward(assign(window)).keyed(Operator::ClosingAggregate { spec, time_column: 6 }, &keys);
        Case {
            late_records,
            partition: |_| 0,
            leaves_no_state: late_records > 0,
            ..Case::new(input, pipeline, rows.collect())
        }
    });
}

#[test]
fn a_bare_window_function_gives_a_row_once_for_each_window() {
    check(|random| {
        let (input, window) = (events(random, 300), any_window(random));
        let labelled = |event: &Event| -> Vec<_> {
            windows_of(window, event.time).into_iter().map(|window| [event.row(), labels(window)].concat()).collect()
        };
        Case::new(
            input.clone(),
            Pipeline::of_events().forward(assign(window)),
            input.iter().flat_map(labelled).collect(),
        )
    });
}

#[test]
fn state_stays_level_over_ten_times_the_input() {
    for window in [
        Window::Tumble { size_ms: 100, offset_ms: 0 },
        Window::Hop { slide_ms: 50, size_ms: 200, offset_ms: 0 },
        Window::Cumulate { step_ms: 50, size_ms: 200, offset_ms: 0 },
        Window::Session { gap_ms: 20 },
    ] {
        let log = running::log(1);
        let source = SourceSpec { bound: Bound::Unbounded, ..event_source("in", WatermarkEmit::Periodic) };
        let job = || {
            running::job(
                &log,
                Pipeline::from(source.clone()).keyed(aggregate(window, Time::Event(TIME), 0), &[KEY]).changes(),
                2,
            )
        };
        let entries = [0..200, 200..2000].map(|numbers| {
            let records: Vec<_> = numbers.clone().map(|n| json!({ "k": n % 4, "v": n, "t": n * 10 })).collect();
            log.with(|state| records.chunks(20).for_each(|batch| state.partition("in", 0).produce(batch)));
            let mut job = job();
            job.limits.firings_per_epoch = usize::MAX / 2;
            let running = running::Running::start(&log, job);
            log.wait_until(|state| state.is_awaited("in", numbers.end));
            running.stop();
            log.with(|state| live_entries(state))
        });
        assert!(entries[0] > 0 && entries[0] == entries[1], "{window:?}: {entries:?}");
    }
}
