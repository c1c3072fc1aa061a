//! Aggregates without a window function, and the operators that convert upserts.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skidway_plan::{Destination, Frame, GroupAggregateSpec, Operator, OverCall, OverSpec, Time};

use super::windows::with_watermarks;
use super::{Case, Event, ID, by_key, calls, check, events, key, results, timely, upserts};
use crate::plans::{KEY, Pipeline, TIME, VALUE, payload};
use crate::running::run;

fn group_by(keys: &[usize], input_retracts: bool) -> Operator {
    Operator::GroupAggregate(GroupAggregateSpec { keys: keys.into(), aggregates: calls(), input_retracts })
}

fn groups(table: &[Event]) -> Vec<Vec<Value>> {
    by_key(table).into_iter().map(|(group, events)| [vec![key(group)], results(&events)].concat()).collect()
}

#[test]
fn groups_of_inserts() {
    check(|random| {
        let input = timely(random);
        let case =
            Case::new(input.clone(), Pipeline::of_events().keyed(group_by(&[KEY], false), &[KEY]), groups(&input));
        Case { partition: |event| event.id, ..case.updating() }
    });
}

#[test]
fn an_update_or_a_delete_takes_its_old_row_out_of_every_aggregate() {
    check(|random| {
        let (changes, table) = upserts(random);
        let (keys, expected) =
            if random.bool() { (&[KEY][..], groups(&table)) } else { (&[][..], vec![results(&table)]) };
        let case = Case::new(changes, Pipeline::of_events().normalized().keyed(group_by(keys, true), keys), expected);
        Case { partition: |event| event.id, ..case.updating() }
    });
}

/// A row that changes its `k` reaches the materializer through two tasks, so its new state can overtake its retraction.
#[test]
fn materialized_upserts_leave_each_key_its_latest_row() {
    for seed in 0..super::SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let (changes, table) = upserts(&mut random);
        let log = Case { partition: |event| event.id, ..Case::new(changes, Pipeline::of_events(), Vec::new()) }.load();
        let crashes = [crate::memory_log::Crash::WhileAppending, crate::memory_log::Crash::AfterPrepare];
        log.with(|state| state.crashes.extend((0..20).map(|_| crashes.get(random.usize(..6)).copied())));
        let plan = Pipeline::of_events()
            .normalized()
            .keyed(group_by(&[KEY, VALUE, ID], true), &[KEY, VALUE, ID])
            .keyed(Operator::Materialize, &[2])
            .sink(&[("k", 0), ("v", 1)], |sink| {
                (sink.destination, sink.key) = (Destination::UpsertKafka, Some(payload(&[("id", 2)])))
            });
        run(&log, plan, 4).finish();

        let parse = |bytes: Vec<u8>| serde_json::from_slice::<Value>(&bytes).unwrap();
        let records = log.with(|state| state.committed("out")).into_iter();
        let mut last: BTreeMap<_, _> =
            records.map(|seen| (parse(seen.key.unwrap())["id"].as_i64(), seen.value.map(parse))).collect();
        last.retain(|_, row| row.is_some());
        let expected =
            table.iter().map(|event| (Some(event.id), Some(json!({ "k": key(event.key), "v": event.value }))));
        assert_eq!(last, expected.collect(), "seed {seed}");
    }
}

fn over_case(input: Vec<Event>, on_time: &[Event], frame: Frame, lag: Option<u32>) -> Case {
    let mut expected = Vec::new();
    for mut events in by_key(on_time).into_values() {
        events.sort_by_key(|event| event.time);
        for (place, event) in events.iter().enumerate() {
            let after = |time: i64| events.partition_point(|other| other.time <= time);
            let frame = match frame {
                Frame::Rows(preceding) => place.saturating_sub(preceding.map_or(place, |n| n as usize))..place + 1,
                Frame::Range(range_ms) => {
                    range_ms.map_or(0, |range_ms| after(event.time - range_ms - 1))..after(event.time)
                }
            };
            let last = frame.end - 1;
            let lagged = lag.map(|offset| {
                last.checked_sub(offset as usize).map_or(json!(events[last].id), |at| json!(events[at].value))
            });
            expected.push([event.row(), Vec::from_iter(lagged), results(&events[frame])].concat());
        }
    }
    let lag = lag.map(|offset| OverCall::Lag { column: VALUE, offset, default: Some(ID) });
    let calls = lag.into_iter().chain(calls().into_iter().map(OverCall::Aggregate)).collect();
    let over = Operator::Over(OverSpec { keys: vec![KEY], time: Time::Event(TIME), frame, calls });
    let case = Case::new(input, Pipeline::of_events().keyed(over, &[KEY]), expected);
    Case { leaves_no_state: matches!(frame, Frame::Range(Some(_))), ..case }
}

#[test]
fn over_bounded_frames() {
    check(|random| {
        let frame =
            if random.bool() { Frame::Rows(Some(random.u64(..5))) } else { Frame::Range(Some(random.i64(0..30) * 5)) };
        let input = timely(random);
        over_case(input.clone(), &input, frame, None)
    });
}

#[test]
fn over_unbounded_frames_with_lag_and_late_rows() {
    check(|random| {
        let (input, frame) = (events(random, 120), if random.bool() { Frame::Rows(None) } else { Frame::Range(None) });
        let on_time: Vec<_> = with_watermarks(&input)
            .filter(|(event, watermark)| event.time > *watermark)
            .map(|(event, _)| event)
            .collect();
        let late_records = (input.len() - on_time.len()) as u64;
        Case { late_records, partition: |_| 0, ..over_case(input, &on_time, frame, Some(random.u32(..4))) }
    });
}

#[test]
fn ranks_by_time_count_the_earlier_rows_or_times() {
    check(|random| {
        let input = timely(random);
        let ranked = |event: &Event| {
            let earlier = input.iter().filter(|other| other.key == event.key && other.time < event.time);
            let times = std::collections::BTreeSet::from_iter(earlier.clone().map(|other| other.time));
            [event.row(), vec![json!(earlier.count() + 1), json!(times.len() + 1)]].concat()
        };
        let calls = [false, true].map(|dense| OverCall::Rank { dense }).into();
        let over =
            Operator::Over(OverSpec { keys: vec![KEY], time: Time::Event(TIME), frame: Frame::Range(None), calls });
        let case =
            Case::new(input.clone(), Pipeline::of_events().keyed(over, &[KEY]), input.iter().map(ranked).collect());
        Case { leaves_no_state: false, ..case }
    });
}
