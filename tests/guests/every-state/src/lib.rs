//! Puts each event of topic `events` into every kind of state, timer and window, and writes what they give to
//! `results`, each result an array that begins with its kind.

use std::time::Duration;

use serde::Serialize;
use skidway_sdk::*;

/// A key, a time, and a number that no other event has.
type Event = (String, i64, u32);

const DAY: Duration = Duration::from_secs(86_400);
const BRIEF_MS: u64 = 100;

const COUNT: ValueState<u32> = ValueState::new("count").ttl(DAY);
const LAST: ValueState<Raw> = ValueState::new("last");
const RECENT: ListState<u32> = ListState::new("recent");
const BY_REMAINDER: MapState<u32, u32> = MapState::new("by remainder");
const SUM: ReducingState<u32> = ReducingState::new("sum", |a, b| a + b);
const SPREAD: AggregatingState<Spread> = AggregatingState::new("spread", Spread);
const WAITING: MapState<i64, Vec<u32>> = MapState::new("waiting");
const BRIEF: MapState<u32, ()> = MapState::new("brief").ttl(Duration::from_millis(BRIEF_MS));

const SPLIT: OperatorList<u32> = OperatorList::split("split");
const UNION: OperatorList<u32> = OperatorList::union("union");
const NOTES: BroadcastState<String, ()> = BroadcastState::new("notes");

fn line(result: &impl Serialize) -> Raw {
    let mut bytes = Vec::new();
    Json.encode(result, &mut bytes);
    Raw(bytes)
}

/// The least and the greatest number.
struct Spread;

impl Aggregate for Spread {
    type In = Event;
    type Accumulator = Vec<u32>;
    type Out = Vec<u32>;

    fn add(&self, spread: &mut Vec<u32>, (.., number): Event) {
        *spread = self.merge(std::mem::take(spread), vec![number]);
    }

    fn merge(&self, earlier: Vec<u32>, later: Vec<u32>) -> Vec<u32> {
        let all = || earlier.iter().chain(&later).copied();
        all().min().into_iter().chain(all().max()).collect()
    }

    fn result(&self, spread: Vec<u32>) -> Vec<u32> {
        spread
    }
}

struct PerKey;

impl KeyedProcessFunction for PerKey {
    type Key = String;
    type In = Event;
    type Out = Raw;

    fn process(&mut self, event: Event, cx: &mut KeyedContext<'_, String, Raw>) {
        let (time, number) = (event.1, event.2);
        let (count, last) = (COUNT.get(cx).unwrap_or(0) + 1, LAST.get(cx).map(|raw| raw.0));
        COUNT.set(cx, &count);
        LAST.set(cx, &Raw(vec![number as u8]));
        if count % 4 == 0 {
            RECENT.clear(cx);
        }
        RECENT.push(cx, &number);
        BY_REMAINDER.remove(cx, &((number + 1) % 3));
        BY_REMAINDER.insert(cx, &(number % 3), &number);
        SUM.add(cx, number);
        SPREAD.add(cx, event);
        let map = Vec::from_iter(BY_REMAINDER.iter(cx));
        let held = line(&("keyed", number, count, last, RECENT.get(cx), map, SUM.get(cx), SPREAD.get(cx)));
        cx.emit(held);

        cx.set_timer(Timer::EventTime(time + 500));
        let due = cx.now() + 3 * BRIEF_MS as i64;
        let waiting = [WAITING.get(cx, &due).unwrap_or_default(), vec![number]].concat();
        WAITING.insert(cx, &due, &waiting);
        BRIEF.insert(cx, &number, &());
        cx.set_timer(Timer::ProcessingTime(due));
    }

    fn on_timer(&mut self, timer: Timer, cx: &mut KeyedContext<'_, String, Raw>) {
        let Timer::ProcessingTime(due) = timer else {
            let fired = line(&("event timer", cx.key(), timer.time()));
            return cx.emit(fired);
        };
        for number in WAITING.get(cx, &due).expect("a timer and its state are saved together") {
            let has_expired = BRIEF.get(cx, &number).is_none();
            cx.emit(line(&("processing timer", number, has_expired)));
        }
        WAITING.remove(cx, &due);
    }
}

/// Says what it holds for each note that is broadcast.
#[derive(Default)]
struct PerTask {
    union_at_open: usize,
}

impl ProcessFunction for PerTask {
    type In = Event;
    type Out = Raw;

    fn open(&mut self, cx: &mut TaskContext<'_>) {
        let mut all = UNION.get(cx);
        self.union_at_open = all.len();
        all.retain(|number| *number as usize % cx.parallelism() == cx.task_index());
        UNION.set(cx, &all);
    }

    fn process(&mut self, (.., number): Event, cx: &mut Context<'_, Raw>) {
        SPLIT.push(cx, &number);
        UNION.push(cx, &number);
        cx.emit(line(&("task", number)));
    }
}

impl BroadcastFunction<Raw> for PerTask {
    type Broadcast = String;

    fn on_broadcast(&mut self, note: String, cx: &mut BroadcastContext<'_, Raw>) {
        NOTES.insert(cx, &note, &());
        let notes = Vec::from_iter(NOTES.iter(cx).map(|(note, ())| note));
        let held = line(&("held", note, cx.task_index(), notes, SPLIT.get(cx), UNION.get(cx), self.union_at_open));
        cx.emit(held);
    }
}

fn keep_all(job: &Job) {
    let source = Source::<Event>::new("events", Json).event_time(|event| event.1).watermarks(Watermarks::monotonous());
    let events = job.source(source).filter(|(key, ..)| key != "end");
    let keyed = events.key_by(|(key, ..)| key.clone());
    let spreads = |kind: &'static str, windows: Windows| {
        let spreads = keyed.window(windows).aggregate(kind, Spread);
        spreads.map(move |Windowed { key, window, value }| line(&(kind, key, window.start, window.end, value)))
    };
    let numbers = |kind: &'static str| {
        move |all: Windowed<String, Vec<Event>>, cx: &mut Context<'_, Raw>| {
            cx.emit(line(&(kind, Vec::from_iter(all.value.iter().map(|event| event.2)))));
        }
    };
    let by_clock = Windows::tumbling(Duration::from_millis(200)).in_processing_time();
    let notes = job.source(Source::new("notes", Text)).broadcast();
    for results in [
        keyed.process("per key", PerKey),
        events.shuffle().connect(&notes).process("per task", PerTask::default()),
        spreads("sliding", Windows::sliding(Duration::from_secs(2), Duration::from_secs(1))),
        spreads("session", Windows::session(Duration::from_millis(150))),
        keyed.count_window(5).process("count", numbers("count")),
        keyed.window(by_clock).process("by clock", numbers("by clock")),
    ] {
        results.sink(Sink::new("results", Bytes));
    }
}

fn module() -> Module {
    Module::new().job(keep_all)
}

skidway_sdk::export!(module);
