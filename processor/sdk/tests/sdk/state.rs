use std::time::Duration;

use serde::{Deserialize, Serialize};
use skidway_sdk::testing::Driver;
use skidway_sdk::*;

use crate::{Event, events, send};

const TTL: Duration = Duration::from_secs(16);

pub struct Mean;

impl Aggregate for Mean {
    type In = Event;
    type Accumulator = (i64, i64);
    type Out = i64;

    fn add(&self, (sum, count): &mut (i64, i64), (.., number): Event) {
        (*sum, *count) = (*sum + number, *count + 1);
    }

    fn merge(&self, earlier: (i64, i64), later: (i64, i64)) -> (i64, i64) {
        (earlier.0 + later.0, earlier.1 + later.1)
    }

    fn result(&self, (sum, count): (i64, i64)) -> i64 {
        sum / count
    }
}

/// Adds each positive number to every kind of state, all of one name, and says what they hold.
fn every_kind(job: &Job) {
    const VALUE: ValueState<Raw> = ValueState::new("state").ttl(TTL);
    const LIST: ListState<i64> = ListState::new("state").ttl(TTL);
    const MAP: MapState<i64, i64> = MapState::new("state").ttl(TTL);
    const SUM: ReducingState<i64> = ReducingState::new("state", |a, b| a + b).ttl(TTL);
    const MEAN: AggregatingState<Mean> = AggregatingState::new("state", Mean).ttl(TTL);
    let held = events(job).key_by(|(key, ..)| *key).process_fn("all", |event @ (.., number), cx| {
        if number > 0 {
            VALUE.set(cx, &Raw(vec![number as u8]));
            LIST.push(cx, &number);
            MAP.insert(cx, &(number % 2), &number);
            SUM.add(cx, number);
            MEAN.add(cx, event);
        }
        let (value, map) = (VALUE.get(cx).map(|raw| raw.0), Vec::from_iter(MAP.iter(cx)));
        let held = format!("{value:?} {:?} {map:?} {:?} {:?}", LIST.get(cx), SUM.get(cx), MEAN.get(cx));
        cx.emit(held);
    });
    held.sink(Sink::new("out", Text));
}

fn held(driver: &mut Driver, key: char) -> String {
    send(driver, &[(key, 0, 0)]);
    driver.take("out", Text).pop().unwrap()
}

#[test]
fn each_kind_of_state_is_kept_apart_for_each_key_and_outlives_a_restart() {
    let mut driver = Driver::of(every_kind);
    send(&mut driver, &[('a', 0, 1), ('b', 0, 9), ('a', 0, 2)]);
    driver.restart();
    send(&mut driver, &[('a', 0, 3)]);
    assert_eq!(held(&mut driver, 'a'), "Some([3]) [1, 2, 3] [(0, 2), (1, 3)] Some(6) Some(2)");
    assert_eq!(held(&mut driver, 'b'), "Some([9]) [9] [(1, 9)] Some(9) Some(9)");
}

#[test]
fn entries_expire_one_by_one_and_are_then_freed() {
    let mut driver = Driver::of(every_kind);
    send(&mut driver, &[('a', 0, 1)]);
    driver.advance_clock(Duration::from_secs(10));
    send(&mut driver, &[('a', 0, 2)]);
    driver.advance_clock(Duration::from_millis(5_999));
    assert_eq!(held(&mut driver, 'a'), "Some([2]) [1, 2] [(0, 2), (1, 1)] Some(3) Some(1)");
    driver.advance_clock(Duration::from_millis(1));
    assert_eq!(held(&mut driver, 'a'), "Some([2]) [2] [(0, 2)] Some(3) Some(1)");
    driver.advance_clock(Duration::from_secs(10));
    assert_eq!(held(&mut driver, 'a'), "None [] [] None None");
    driver.advance_clock(Duration::from_millis(1));
    assert_eq!(driver.state_entries(), 0);
}

#[test]
fn saved_state_reads_as_a_type_with_other_fields() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Old {
        dropped: bool,
        kept: i32,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct New {
        kept: i64,
        #[serde(default)]
        added: String,
    }
    let mut bytes = Vec::new();
    Old { dropped: true, kept: 300 }.encode(&mut bytes);
    // Keys and saved state depend on these bytes.
    assert_eq!(bytes, b"\x82\xa7dropped\xc3\xa4kept\xcd\x01\x2c");
    assert_eq!(New::decode(&bytes), Ok(New { kept: 300, added: String::new() }));
}

/// Sets a timer of each kind at a positive number, and deletes those at a negative one's opposite.
struct Alarms;

impl KeyedProcessFunction for Alarms {
    type Key = char;
    type In = Event;
    type Out = String;

    fn process(&mut self, (.., number): Event, cx: &mut KeyedContext<'_, char, String>) {
        for timer in [Timer::EventTime(number.abs()), Timer::ProcessingTime(number.abs())] {
            if number > 0 { cx.set_timer(timer) } else { cx.delete_timer(timer) }
        }
    }

    fn on_timer(&mut self, timer: Timer, cx: &mut KeyedContext<'_, char, String>) {
        let fired = format!("{} {timer:?} {}", cx.key(), cx.timestamp());
        cx.emit(fired);
    }
}

#[test]
fn timers_fire_once_in_order_each_by_its_own_clock() {
    let mut driver =
        Driver::of(|job| events(job).key_by(|(key, ..)| *key).process("alarms", Alarms).sink(Sink::new("out", Text)));
    send(&mut driver, &[('a', 0, 300), ('a', 0, 20), ('a', 0, 20), ('b', 0, 10), ('b', 0, 20), ('b', 0, -20)]);
    driver.advance_watermark(20);
    assert_eq!(driver.take("out", Text), ["b EventTime(10) 10", "a EventTime(20) 20"]);
    driver.advance_clock(Duration::from_millis(20));
    assert_eq!(driver.take("out", Text), ["b ProcessingTime(10) 10"]);
    driver.finish();
    assert_eq!(driver.take("out", Text), ["a EventTime(300) 300"]);
}

#[test]
fn operator_state_is_what_open_finds_after_a_restart() {
    const BUFFER: OperatorList<i64> = OperatorList::split("buffer");
    const FACTORS: BroadcastState<char, i64> = BroadcastState::new("factors");

    #[derive(Default)]
    struct Scale {
        restored: Vec<i64>,
    }

    impl ProcessFunction for Scale {
        type In = Event;
        type Out = (Vec<i64>, i64);

        fn open(&mut self, cx: &mut TaskContext<'_>) {
            self.restored = BUFFER.get(cx);
        }

        fn process(&mut self, (key, _, number): Event, cx: &mut Context<'_, Self::Out>) {
            BUFFER.push(cx, &number);
            cx.emit((self.restored.clone(), number * FACTORS.get(cx, &key).unwrap_or(1)));
        }
    }

    impl<Out> BroadcastFunction<Out> for Scale {
        type Broadcast = (char, i64);

        fn on_broadcast(&mut self, (key, factor): (char, i64), cx: &mut BroadcastContext<'_, Out>) {
            FACTORS.insert(cx, &key, &factor);
        }
    }

    let mut driver = Driver::of(|job| {
        let factors = job.source(Source::new("factors", Json)).broadcast();
        events(job).connect(&factors).process("scale", Scale::default()).sink(Sink::new("out", Json));
    });
    send(&mut driver, &[('a', 0, 1)]);
    driver.send("factors", Json, &('a', 10));
    driver.restart();
    send(&mut driver, &[('a', 0, 2)]);
    assert_eq!(driver.take::<(Vec<i64>, i64)>("out", Json), [(vec![], 1), (vec![1], 20)]);
}
