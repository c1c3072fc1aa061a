use std::collections::BTreeMap;
use std::time::Duration;

use skidway_sdk::testing::Driver;
use skidway_sdk::trigger::{Continuous, Count, Purging};
use skidway_sdk::*;

use crate::state::Mean;
use crate::{Event, events, send};

/// A key, a window's bounds, and the sum of its numbers.
type Total = (char, i64, i64, i64);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn total(Windowed { key, window, value }: Windowed<char, i64>) -> Total {
    (key, window.start, window.end, value)
}

fn summing<R: trigger::Trigger<Event>>(
    window: impl Fn(KeyedStream<char, Event>) -> WindowedStream<char, Event, R> + 'static,
) -> Driver {
    Driver::of(move |job| {
        let sums = window(events(job).key_by(|(key, ..)| *key)).reduce("sum", |a, b| (a.0, a.1, a.2 + b.2));
        sums.map(|sum| (sum.key, sum.window.start, sum.window.end, sum.value.2)).sink(Sink::new("out", Json));
    })
}

fn totals(driver: &mut Driver) -> Vec<Total> {
    driver.take("out", Json)
}

fn sums(driver: &mut Driver) -> Vec<i64> {
    totals(driver).into_iter().map(|(.., sum)| sum).collect()
}

/// The totals of the windows that `assign` gives each event, once overlapping ones are joined if `merges`.
fn model(events: &[Event], merges: bool, assign: impl Fn(i64) -> Vec<(i64, i64)>) -> Vec<Total> {
    let mut sums = BTreeMap::new();
    for (key, time, number) in events {
        assign(*time).into_iter().for_each(|(start, end)| *sums.entry((*key, start, end)).or_default() += number);
    }
    let mut totals = Vec::<Total>::new();
    for ((key, start, end), sum) in sums {
        match totals.last_mut() {
            Some(last) if merges && last.0 == key && start <= last.2 => (last.2, last.3) = (end, last.3 + sum),
            _ => totals.push((key, start, end, sum)),
        }
    }
    totals
}

#[test]
fn windows_of_unordered_events_agree_with_a_model_and_leave_no_state() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let input: Vec<Event> =
            (-100..100).map(|at| (random.char('a'..='c'), at * 3 + random.i64(0..40), random.i64(1..9))).collect();
        let grid = |size, slide, offset| {
            move |time: i64| {
                (time - size + 1..=time)
                    .filter(|start| (start - offset) % slide == 0)
                    .map(|start| (start, start + size))
                    .collect()
            }
        };
        for (windows, expected) in [
            (Windows::tumbling(ms(25)).offset(ms(7)), model(&input, false, grid(25, 25, 7))),
            (Windows::sliding(ms(25), ms(10)), model(&input, false, grid(25, 10, 0))),
            (Windows::sliding(ms(5), ms(10)), model(&input, false, grid(5, 10, 0))),
            (Windows::session(ms(12)), model(&input, true, |time| vec![(time, time + 12)])),
        ] {
            let listing = Driver::of(move |job| {
                let sums = events(job).key_by(|(key, ..)| *key).window(windows).process("sum", |all, cx| {
                    cx.emit(total(Windowed {
                        key: all.key,
                        window: all.window,
                        value: all.value.iter().map(|event| event.2).sum(),
                    }));
                });
                sums.sink(Sink::new("out", Json));
            });
            for mut driver in [summing(move |keyed| keyed.window(windows)), listing] {
                for (at, event) in (-100..).zip(&input) {
                    // A session is joined by an event at its very end, so it must not have fired by then.
                    driver.advance_watermark(at * 3 - 2);
                    send(&mut driver, &[*event]);
                }
                driver.finish();
                let mut found = totals(&mut driver);
                found.sort_unstable();
                assert_eq!(found, expected, "seed {seed}, {windows:?}");
                assert_eq!((driver.state_entries(), driver.late_records()), (0, 0), "seed {seed}, {windows:?}");
            }
        }
    }
}

#[test]
fn a_window_fires_again_within_its_lateness_and_drops_what_comes_after() {
    let mut driver = summing(|keyed| keyed.window(Windows::tumbling(ms(10))).allowed_lateness(ms(5)));
    send(&mut driver, &[('a', 1, 1)]);
    driver.advance_watermark(13);
    send(&mut driver, &[('a', 2, 2)]);
    driver.advance_watermark(14);
    send(&mut driver, &[('a', 9, 4)]);
    assert_eq!(totals(&mut driver), [('a', 0, 10, 1), ('a', 0, 10, 3)]);
    assert_eq!((driver.late_records(), driver.state_entries()), (1, 0));
}

#[test]
fn late_values_go_to_the_late_output() {
    const LATE: SideOutput<Event> = SideOutput::new("late");
    let mut driver = Driver::of(|job| {
        let means = events(job)
            .key_by(|(key, ..)| *key)
            .window(Windows::session(ms(10)))
            .late_output(&LATE)
            .aggregate("mean", Mean);
        means.side_output(&LATE).sink(Sink::new("late", Json));
        means.map(total).sink(Sink::new("out", Json));
    });
    send(&mut driver, &[('a', 20, 2), ('a', 40, 4), ('a', 30, 9)]);
    driver.advance_watermark(30);
    // The first is behind the watermark too, but touches an open session.
    send(&mut driver, &[('a', 10, 1), ('b', 10, 1)]);
    driver.finish();
    assert_eq!(totals(&mut driver), [('a', 10, 50, 4)]);
    assert_eq!((driver.take::<Event>("late", Json), driver.late_records()), (vec![('b', 10, 1)], 0));
}

#[test]
fn a_count_window_fires_for_each_full_count_and_keeps_only_the_rest() {
    let mut driver = summing(|keyed| keyed.count_window(2));
    send(&mut driver, &[('a', 0, 1), ('b', 0, 10), ('a', 0, 2), ('a', 0, 4), ('a', 0, 8), ('b', 0, 20)]);
    assert_eq!((sums(&mut driver), driver.state_entries()), (vec![3, 12, 30], 0));
    send(&mut driver, &[('a', 0, 1)]);
    driver.finish();
    assert_eq!(sums(&mut driver), [0; 0]);
}

#[test]
fn a_count_trigger_adds_up_the_counts_of_sessions_that_merge() {
    let mut driver = summing(|keyed| keyed.window(Windows::session(ms(10))).trigger(Count::of(3)));
    send(&mut driver, &[('a', 0, 1), ('a', 20, 2), ('a', 10, 4), ('a', 11, 8)]);
    driver.finish();
    assert_eq!((totals(&mut driver), driver.state_entries()), (vec![('a', 0, 30, 7)], 0));
}

#[test]
fn a_continuous_trigger_gives_early_results_and_a_purging_one_only_what_is_new() {
    let (windows, early) = (Windows::tumbling(ms(30)), Continuous::every(ms(10)));
    let kept = summing(move |keyed| keyed.window(windows).trigger(early));
    let purged = summing(move |keyed| keyed.window(windows).trigger(Purging(early)));
    let endless = summing(move |keyed| keyed.window(Windows::global()).trigger(Purging(early)));
    for (mut driver, expected) in [(kept, vec![1, 3, 3]), (purged, vec![1, 2]), (endless, vec![1, 2])] {
        send(&mut driver, &[('a', 1, 1)]);
        driver.advance_watermark(10);
        send(&mut driver, &[('a', 11, 2)]);
        driver.finish();
        assert_eq!((sums(&mut driver), driver.state_entries()), (expected, 0));
    }
}

#[test]
fn processing_time_windows_follow_the_clock_and_not_the_input() {
    let mut driver = summing(|keyed| keyed.window(Windows::tumbling(ms(10)).in_processing_time()));
    send(&mut driver, &[('a', 500, 1)]);
    driver.advance_clock(ms(9));
    driver.finish();
    send(&mut driver, &[('a', -500, 2)]);
    assert_eq!(totals(&mut driver), []);
    driver.advance_clock(ms(1));
    assert_eq!((totals(&mut driver), driver.state_entries()), (vec![('a', 0, 10, 3)], 0));
}

#[test]
fn one_windows_results_are_on_time_for_the_next() {
    let mut driver = Driver::of(|job| {
        let add = |a: Event, b: Event| (a.0, a.1, a.2 + b.2);
        let short = events(job).key_by(|(key, ..)| *key).window(Windows::tumbling(ms(10))).reduce("short", add);
        let long = short.map(|sum| sum.value).key_by(|_| 'x').window(Windows::tumbling(ms(20))).reduce("long", add);
        long.map(|sum| (sum.key, sum.window.start, sum.window.end, sum.value.2)).sink(Sink::new("out", Json));
    });
    send(&mut driver, &[('a', 1, 1), ('b', 19, 2), ('a', 20, 4)]);
    driver.advance_watermark(19);
    assert_eq!((totals(&mut driver), driver.late_records()), (vec![('x', 0, 20, 3)], 0));
}

#[test]
fn times_at_the_ends_of_the_range_fall_in_windows() {
    for windows in [Windows::tumbling(ms(10)), Windows::session(ms(10)), Windows::global()] {
        let mut driver = summing(move |keyed| keyed.window(windows));
        send(&mut driver, &[('a', i64::MIN + 20, 1), ('b', i64::MAX, 2)]);
        driver.finish();
        assert_eq!(sums(&mut driver), [1, 2], "{windows:?}");
    }
}
