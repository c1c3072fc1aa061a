//! Late and undecodable records reach the dead-letter topic whole, and once.

use skidway_plan::AggregateFunction::Sum;
use skidway_plan::{WatermarkEmit, Window};
use skidway_processor::Limits;
use skidway_protocol::Codec;
use skidway_protocol::batch::{BatchBuilder, Header};

use crate::memory_log::{Crash, MAX_BATCH_BYTES, MemoryLog, sorted};
use crate::plans::{KEY, Pipeline, TIME, VALUE, event, function, source, values, with_watermark};
use crate::running::{self, Running, run};

fn run_sums(log: &MemoryLog, parallelism: u16) -> Running {
    let has_value =
        function(|batch| Ok(std::sync::Arc::new(arrow::compute::is_not_null(batch.column(VALUE)).unwrap())));
    let pipeline = Pipeline::from(with_watermark(source(), 0, WatermarkEmit::OnEvent)).filter(has_value);
    let window = Window::Tumble { size_ms: 1_000, offset_ms: 0 };
    let mut plan = pipeline.aggregate(window, TIME, &[KEY], &[(Sum, Some(VALUE))]).sink(&[("v", 4)], |_| {});
    plan.settings.dead_letter_topic = Some("dead".into());
    log.with(|state| state.create("dead", 2));
    run(log, plan, parallelism)
}

#[test]
fn dropped_records_keep_their_bytes_and_gain_their_position_and_reason() {
    const LATE: &str = "{ \"t\": 5, \"k\": \"a\", \"v\": 100, \"extra\": true }\r\n";
    const UNDECODABLE: &str = r#"{"k":"a","v":"many"}"#;
    for parallelism in [1, 3] {
        let log = running::log(1);
        log.with(|state| {
            state.partition("in", 0).produce(&[event("a", 1, 10), event("b", 2, 1_500)]);
            let mut batch = BatchBuilder::new(Codec::None);
            batch.push(70, None, Some(br#"{"t":6}"#));
            batch.push_with_headers(
                77,
                Some(b"\xff"),
                Some(LATE.as_bytes()),
                &[Header { key: b"trace", value: Some(b"t-1") }],
            );
            batch.push(88, None, Some(UNDECODABLE.as_bytes()));
            state.partition("in", 0).append(batch.finish());
            state.crashes = [None, Some(Crash::WhileAppending), Some(Crash::AfterPrepare)].into();
        });
        let counters = run_sums(&log, parallelism).finish();
        assert_eq!((counters.late_records, counters.bad_records), (1, 1));
        assert_eq!(log.with(|state| state.rows("out")), sorted(values([1, 2])));

        let mut letters = log.with(|state| state.committed("dead"));
        letters.sort_by_key(|letter| letter.headers["skidway.offset"].clone());
        let contents: Vec<_> =
            letters.iter().map(|letter| (letter.key.as_deref(), letter.value.as_deref().unwrap())).collect();
        assert_eq!(contents, [(Some(&b"\xff"[..]), LATE.as_bytes()), (None, UNDECODABLE.as_bytes())]);
        let headers = |letter: usize| {
            Vec::from_iter(letters[letter].headers.iter().map(|(name, value)| format!("{name}={value}")))
        };
        let position = ["skidway.offset=3", "skidway.partition=0", "skidway.reason=late", "skidway.timestamp=77"];
        assert_eq!(headers(0), [&position[..], &["skidway.topic=in", "trace=t-1"]].concat());
        assert_eq!(
            headers(1)[..4],
            [
                "skidway.cause=value, field `v`: \"many\" is not a valid INT",
                "skidway.offset=4",
                "skidway.partition=0",
                "skidway.reason=undecodable"
            ]
        );
    }
}

#[test]
fn a_record_that_the_topic_cannot_take_fails_the_job() {
    let log = running::log(1);
    log.with(|state| state.partition("in", 0).produce(&["x".repeat(MAX_BATCH_BYTES)]));
    let failure = run_sums(&log, 1).failure();
    assert!(failure.contains("topic in, partition 0, offset 0") && failure.contains("max.message.bytes"), "{failure}");
}

#[test]
fn dead_letters_fill_an_epoch_as_output_does() {
    let log = running::log(1);
    log.with(|state| {
        state.create("dead", 1);
        (0..5000).for_each(|_| state.partition("in", 0).produce(&["x".repeat(1000)]));
    });
    let mut plan = Pipeline::from(source()).sink(&[("v", VALUE)], |_| {});
    plan.settings.dead_letter_topic = Some("dead".into());
    let mut job = running::job(&log, plan, 1);
    job.limits = Limits { epoch_bytes: 1 << 30, output_bytes: 32 << 20, max_epoch: running::PATIENCE, ..job.limits };
    let running = Running::start(&log, job);
    let control = running.control.clone();
    assert_eq!(running.finish().bad_records, 5000);
    // Half a megabyte ends an epoch, and these are six.
    assert!(control.status().progress.unwrap().epochs >= 4);
}
