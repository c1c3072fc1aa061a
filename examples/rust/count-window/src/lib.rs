//! A count window: the mean of each four readings of a sensor, kept as the latest value of an upsert topic.

use serde::{Deserialize, Serialize};
use skidway_sdk::{Aggregate, Job, Json, Module, Sink, Source, Text};

#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    sensor: String,
    celsius: f64,
}

struct Mean;

impl Aggregate for Mean {
    type In = Reading;
    /// A sum and a count.
    type Accumulator = (f64, u32);
    type Out = f64;

    fn add(&self, (sum, count): &mut (f64, u32), reading: Reading) {
        (*sum, *count) = (*sum + reading.celsius, *count + 1);
    }

    fn merge(&self, earlier: (f64, u32), later: (f64, u32)) -> (f64, u32) {
        (earlier.0 + later.0, earlier.1 + later.1)
    }

    fn result(&self, (sum, count): (f64, u32)) -> f64 {
        sum / f64::from(count)
    }
}

fn smooth(job: &Job) {
    job.name("count-window")
        .source(Source::<Reading>::new("readings", Json))
        .key_by(|reading| reading.sensor.clone())
        .count_window(4)
        .aggregate("mean", Mean)
        .map(|mean| (mean.key, Some(mean.value)))
        .sink(Sink::upserts("means", Text, Json));
}

pub fn module() -> Module {
    Module::new().job(smooth)
}

skidway_sdk::export!(module);

#[cfg(test)]
mod tests {
    use skidway_sdk::testing::Driver;

    use super::*;

    #[test]
    fn each_four_readings_give_a_mean() {
        let mut driver = Driver::new(module);
        for celsius in 1..=11 {
            driver.send("readings", Json, &Reading { sensor: "attic".into(), celsius: celsius.into() });
        }
        assert_eq!(driver.take::<f64>("means", Json), [2.5, 6.5]);
    }
}
