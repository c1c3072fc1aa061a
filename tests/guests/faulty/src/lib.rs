//! Copies the words of topic `words` to `copies`, but for those that tell it how to go wrong.

use std::hint::black_box;

use skidway_sdk::{
    Job, KeyedContext, KeyedProcessFunction, ListState, Module, Raw, Sink, Source, Text, Timer, Watermarks,
};

const HOARD: ListState<Raw> = ListState::new("hoard");

struct Obey;

impl KeyedProcessFunction for Obey {
    type Key = String;
    type In = String;
    type Out = String;

    fn process(&mut self, word: String, cx: &mut KeyedContext<'_, String, String>) {
        match word.as_str() {
            "panic" => panic!("told to {word}\x1b[31m"),
            "spin" => while black_box(true) {},
            "hog" => drop(black_box(Vec::from_iter((0..black_box(u32::MAX)).map(|_| vec![1_u8; 1 << 20]).take(4000)))),
            "hoard" => loop {
                HOARD.push(cx, &Raw(vec![0; 1 << 20]));
            },
            "recurse" => cx.emit(descend(0).to_string()),
            "abort" => std::process::abort(),
            "clock" => cx.emit(format!("{:?}", std::time::SystemTime::now())),
            "file" => cx.emit(format!("{:?}", std::fs::read("Cargo.toml").map_err(|error| error.kind()))),
            "timer" => cx.set_timer(Timer::EventTime(0)),
            _ => cx.emit(word),
        }
    }

    fn on_timer(&mut self, timer: Timer, cx: &mut KeyedContext<'_, String, String>) {
        // Each turn is short, but long enough that time runs out before the limit on what a batch may store.
        (0..1_000_000).for_each(|step| _ = black_box(step));
        cx.set_timer(timer);
    }
}

fn descend(depth: u64) -> u64 {
    if black_box(true) { black_box(descend(black_box(depth + 1))) + 1 } else { depth }
}

fn copy(job: &Job) {
    job.source(Source::new("words", Text).watermarks(Watermarks::monotonous()))
        .map(|word| if word == "early panic" { panic!("told to panic early") } else { word })
        .key_by(String::clone)
        .process("obey", Obey)
        .sink(Sink::new("copies", Text));
}

fn module() -> Module {
    Module::new()
        .job(copy)
        .function("inverse", |number: i64| 60 / number)
        .function("describe", |flag: Option<bool>, real: f64, bytes: Vec<u8>| format!("{flag:?} {real} {bytes:?}"))
        .partitioner("beyond", |_, partitions| partitions.len() as u32)
}

skidway_sdk::export!(module);
