use std::time::Duration;

use serde::{Deserialize, Serialize};
use skidway_sdk::testing::{Driver, TestRecord};
use skidway_sdk::*;

use crate::{Event, events, send};

#[test]
fn every_consumer_of_a_stream_gets_every_value() {
    let mut driver = Driver::of(|job| {
        let numbers = events(job).map(|(_, _, number)| number);
        let even = numbers.filter(|number| number % 2 == 0).rebalance();
        let twice = numbers.flat_map(|number| [number, -number]).shuffle();
        even.union(&twice).broadcast().stream().sink(Sink::new("out", Json));
    });
    send(&mut driver, &[('a', 0, 1), ('a', 0, 2)]);
    assert_eq!(driver.take::<i64>("out", Json), [1, -1, 2, 2, -2]);
}

#[test]
fn types_that_describe_themselves_cross_stages() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Shape {
        Circle {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            label: Option<String>,
            #[serde(flatten)]
            rest: serde_json::Map<String, serde_json::Value>,
        },
    }
    let mut driver =
        Driver::of(|job| job.source(Source::<Shape>::new("in", Json)).rebalance().sink(Sink::new("out", Json)));
    let circle = r#"{"type":"Circle","radius":[1.5,null]}"#.to_owned();
    driver.send("in", Text, &circle);
    assert_eq!(driver.take("out", Text), [circle]);
}

#[test]
fn connected_keyed_streams_share_a_keys_state() {
    const NAME: ValueState<String> = ValueState::new("name");
    let mut driver = Driver::of(|job| {
        let names = job.source(Source::<(char, String)>::new("names", Json)).key_by(|(key, _)| *key);
        let both = events(job).key_by(|(key, ..)| *key).connect(&names);
        let named = both.process_fn("join", |value, cx| match value {
            Either::Left((_, _, number)) => {
                let name = NAME.get(cx);
                cx.emit((name, number));
            }
            Either::Right((_, name)) => NAME.set(cx, &name),
        });
        named.sink(Sink::new("out", Json));
    });
    driver.send("names", Json, &('a', "Ada"));
    send(&mut driver, &[('a', 0, 1), ('b', 0, 2)]);
    assert_eq!(driver.take::<(Option<String>, i64)>("out", Json), [(Some("Ada".into()), 1), (None, 2)]);
}

#[test]
fn connected_streams_say_which_side_a_value_is_from() {
    let mut driver = Driver::of(|job| {
        let both = events(job).connect(&job.source(Source::new("raw", Bytes)));
        both.map(|value| format!("{value:?}")).sink(Sink::new("out", Text));
    });
    driver.send("raw", Bytes, &Raw(vec![0, 255]));
    send(&mut driver, &[('a', 1, 2)]);
    assert_eq!(driver.take("out", Text), ["Right(Raw([0, 255]))", "Left(('a', 1, 2))"]);
}

#[test]
fn a_side_output_has_its_own_type_and_consumers() {
    const NEGATIVE: SideOutput<String> = SideOutput::new("negative");
    let mut driver = Driver::of(|job| {
        let split = events(job).process_fn("split", |(key, _, number): Event, cx| match number {
            ..0 => cx.emit_to(&NEGATIVE, key.to_string()),
            _ => cx.emit(number),
        });
        split.side_output(&NEGATIVE).sink(Sink::new("negative", Text));
        split.sink(Sink::new("out", Json));
    });
    send(&mut driver, &[('a', 0, 1), ('b', 0, -1)]);
    assert_eq!(driver.take::<i64>("out", Json), [1]);
    assert_eq!(driver.take("negative", Text), ["b"]);
}

#[test]
fn upserts_keep_their_deletes_and_plain_sources_pass_over_them() {
    let mut driver = Driver::of(|job| {
        job.source(Source::<(String, Option<i64>)>::upserts("in", Text, Json)).sink(Sink::upserts("out", Text, Json));
        job.source(Source::<i64>::new("in", Json)).sink(Sink::new("values", Json));
    });
    let put = TestRecord { key: Some(b"k".into()), value: Some(b"7".into()), ..TestRecord::default() };
    let records = [put.clone(), TestRecord { value: None, ..put }];
    records.iter().for_each(|record| driver.send_record("in", record));
    assert_eq!(driver.take_records("out"), records);
    assert_eq!(driver.take::<i64>("values", Json), [7]);
}

#[test]
fn whole_records_are_read_and_written() {
    let mut driver = Driver::of(|job| {
        let source =
            Source::records("in", |record| Ok((record.offset, record.timestamp, format!("{:?}", record.headers))));
        let sink = Sink::new("out", Json).key(Json, |(offset, ..): &(i64, i64, String)| *offset);
        job.source(source)
            .sink(sink.header("seen", Text, |(.., headers)| headers.clone()).timestamp(|(_, time, _)| time + 1));
    });
    driver.send_record("in", &TestRecord { timestamp: 5, headers: vec![("h".into(), None)], ..TestRecord::default() });
    let [record] = driver.take_records("out").try_into().unwrap();
    assert_eq!((record.timestamp, record.key), (6, Some(b"0".into())));
    assert_eq!(record.headers, [("seen".into(), Some(br#"[("h", None)]"#.into()))]);
}

#[test]
fn a_watermark_follows_its_strategy() {
    let marks = |strategy: fn(Source<Event>) -> Source<Event>| {
        let mut driver = Driver::of(move |job| {
            let events = job.source(strategy(Source::<Event>::new("in", Json).event_time(|(_, time, _)| *time)));
            events.process_fn("look", |_, cx| cx.emit(cx.watermark())).sink(Sink::new("out", Json));
        });
        send(&mut driver, &[('a', 100, 0), ('a', 50, 1), ('a', 0, 0)]);
        driver.take::<i64>("out", Json)
    };
    assert_eq!(marks(|source| source), [i64::MIN; 3]);
    assert_eq!(marks(|source| source.watermarks(Watermarks::monotonous())), [i64::MIN, 99, 99]);
    assert_eq!(marks(|source| source.watermarks(Watermarks::bounded(Duration::from_millis(10)))), [i64::MIN, 89, 89]);
    assert_eq!(
        marks(|source| source.punctuate(|event, time| (event.2 == 1).then_some(time))),
        [i64::MIN, i64::MIN, 50]
    );
}

#[test]
#[should_panic(expected = "cannot decode the record: invalid type")]
fn an_undecodable_record_fails_the_job() {
    Driver::of(|job| events(job).sink(Sink::new("out", Json))).send("in", Json, &7);
}

#[test]
#[should_panic(expected = "two steps are named \"sum\"")]
fn steps_with_state_cannot_share_a_name() {
    Driver::of(|job| {
        let keyed = events(job).key_by(|(key, ..)| *key);
        keyed.reduce("sum", |a, _| a).union(&keyed.reduce("sum", |_, b| b)).sink(Sink::new("out", Json));
    });
}
