use serde::{Deserialize, Serialize};
use skidway_sdk::{Job, Json, Module, Sink, Source, ValueState};

#[derive(Clone, Serialize, Deserialize)]
struct Click {
    user: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Count {
    user: String,
    clicks: u64,
}

const CLICKS: ValueState<u64> = ValueState::new("clicks");

fn count_clicks(job: &Job) {
    job.name("JOB-NAME")
        .source(Source::<Click>::new("clicks", Json))
        .key_by(|click| click.user.clone())
        .process_fn("count", |Click { user }, cx| {
            let clicks = CLICKS.get(cx).unwrap_or(0) + 1;
            CLICKS.set(cx, &clicks);
            cx.emit(Count { user, clicks });
        })
        .sink(Sink::new("click_counts", Json));
}

fn module() -> Module {
    Module::new().job(count_clicks)
}

skidway_sdk::export!(module);

#[cfg(test)]
mod tests {
    use skidway_sdk::testing::Driver;

    use super::*;

    #[test]
    fn each_user_has_a_count_that_outlives_a_restart() {
        let mut driver = Driver::new(module);
        for user in ["ada", "bob", "ada"] {
            driver.send("clicks", Json, &Click { user: user.into() });
            driver.restart();
        }
        let counts: Vec<Count> = driver.take("click_counts", Json);
        assert_eq!(counts.last(), Some(&Count { user: "ada".into(), clicks: 2 }));
    }
}
