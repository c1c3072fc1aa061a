//! Keyed state and timers. A thief tries a stolen card on something cheap, and then spends: an alert is raised when a
//! large payment directly follows a small one, within a minute.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use skidway_sdk::{Job, Json, KeyedContext, KeyedProcessFunction, Module, Sink, Source, Timer, ValueState, Watermarks};

const SMALL_CENTS: u64 = 100;
const LARGE_CENTS: u64 = 50_000;
const PATIENCE_MS: i64 = 60_000;

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    account: u64,
    cents: u64,
    at: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Alert {
    account: u64,
    cents: u64,
    tried_at: i64,
}

/// The time of the account's last payment, if that was small.
const TRIED_AT: ValueState<i64> = ValueState::new("tried at");

struct Detector;

impl KeyedProcessFunction for Detector {
    type Key = u64;
    type In = Payment;
    type Out = Alert;

    fn process(&mut self, Payment { account, cents, at }: Payment, cx: &mut KeyedContext<'_, u64, Alert>) {
        if let Some(tried_at) = TRIED_AT.get(cx) {
            TRIED_AT.clear(cx);
            cx.delete_timer(Timer::EventTime(tried_at + PATIENCE_MS));
            // The watermark trails the payments, so the timer may not have fired although the minute is over.
            if cents > LARGE_CENTS && at <= tried_at + PATIENCE_MS {
                cx.emit(Alert { account, cents, tried_at });
            }
        }
        if cents < SMALL_CENTS {
            TRIED_AT.set(cx, &at);
            cx.set_timer(Timer::EventTime(at + PATIENCE_MS));
        }
    }

    /// Forgets an account that has made no further payment.
    fn on_timer(&mut self, _timer: Timer, cx: &mut KeyedContext<'_, u64, Alert>) {
        TRIED_AT.clear(cx);
    }
}

fn detect(job: &Job) {
    let watermarks = Watermarks::bounded(Duration::from_secs(5)).idle_after(Duration::from_secs(60));
    job.name("fraud-detector")
        .source(Source::<Payment>::new("payments", Json).event_time(|payment| payment.at).watermarks(watermarks))
        .key_by(|payment| payment.account)
        .process("detector", Detector)
        .sink(Sink::<Alert>::new("alerts", Json).key(Json, |alert| alert.account));
}

pub fn module() -> Module {
    Module::new().job(detect)
}

skidway_sdk::export!(module);

#[cfg(test)]
mod tests {
    use skidway_sdk::testing::Driver;

    use super::*;

    #[test]
    fn only_a_large_payment_soon_after_a_small_one_is_an_alert() {
        let mut driver = Driver::new(module);
        let payments = [(1, 50, 0), (2, 50, 0), (3, 50, 0), (2, 900, 10), (2, 60_000, 20), (1, 60_000, 60_000)];
        for (account, cents, at) in payments.into_iter().chain([(3, 60_000, 60_001), (4, 50, 60_002)]) {
            driver.send("payments", Json, &Payment { account, cents, at });
        }
        assert_eq!(driver.take::<Alert>("alerts", Json), [Alert { account: 1, cents: 60_000, tried_at: 0 }]);
        driver.finish();
        assert_eq!(driver.state_entries(), 0);
    }
}
