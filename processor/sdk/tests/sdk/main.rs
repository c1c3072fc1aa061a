//! The SDK's own behaviour, under its test driver.

mod state;
mod streams;
mod windows;

use skidway_sdk::testing::Driver;
use skidway_sdk::{Job, Json, Source, Stream, Watermarks};

/// A key, a time and a number.
type Event = (char, i64, i64);

/// The topic `in`, whose watermark moves only when the test says.
fn events(job: &Job) -> Stream<Event> {
    job.source(Source::<Event>::new("in", Json).event_time(|(_, time, _)| *time).watermarks(Watermarks::none()))
}

fn send(driver: &mut Driver, events: &[Event]) {
    events.iter().for_each(|event| driver.send("in", Json, event));
}
