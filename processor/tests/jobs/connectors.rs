//! Upsert tables, topic patterns and generated rows.

use skidway_plan::{
    Column, Destination, Feed, Format, GeneratedValues, Generator, GeneratorSpec, JsonOptions, SinkSpec, SourceField,
    SourceSpec, SqlType, Startup, TopicPattern,
};
use skidway_protocol::Codec;
use skidway_protocol::batch::BatchBuilder;

use crate::memory_log::{Crash, MemoryLog, sorted};
use crate::plans::{KEY, Pipeline, VALUE, json, payload, source, unbounded, values};
use crate::running::{self, Running, job, run};

type Records<'a> = &'a [(Option<&'a str>, Option<&'a str>)];

/// Copies these records from `source` to an upsert table whose key is `k`.
fn copy_to_upserts(source: SourceSpec, records: Records<'_>) -> (MemoryLog, Running) {
    let (log, mut batch) = (running::log(1), BatchBuilder::new(Codec::None));
    records.iter().for_each(|(key, value)| batch.push(0, key.map(str::as_bytes), value.map(str::as_bytes)));
    log.with(|state| {
        state.create("out", 1);
        state.partition("in", 0).append(batch.finish());
    });
    let as_upserts = |sink: &mut SinkSpec| {
        (sink.destination, sink.key) = (Destination::UpsertKafka, Some(payload(&[("k", KEY)])));
        sink.columns.columns[VALUE].nullable = false;
    };
    let job = run(&log, Pipeline::from(source).sink(&[("v", VALUE)], as_upserts), 1);
    (log, job)
}

#[track_caller]
fn assert_written(log: &MemoryLog, expected: Records<'_>) {
    let written = log.with(|state| state.committed("out"));
    let text = |bytes| str::from_utf8(bytes).unwrap();
    let written = written.iter().map(|seen| (seen.key.as_deref().map(text), seen.value.as_deref().map(text)));
    assert_eq!(Vec::from_iter(written), expected);
}

fn upserts(key_field: SourceField) -> SourceSpec {
    let key_layout = vec![Column::new("k", SqlType::String)];
    let mut source = SourceSpec { upsert: true, key_format: Some(json()), key_layout, ..source() };
    source.fields[KEY] = key_field;
    source
}

const A: Option<&str> = Some(r#"{"k":"a"}"#);
const B: Option<&str> = Some(r#"{"k":"b"}"#);

#[test]
fn a_record_without_a_value_deletes_its_key() {
    for key_field in [SourceField::Key("k".into()), SourceField::Value("k".into())] {
        let records =
            [(A, Some(r#"{"k":"a","v":1}"#)), (Some("{ \"k\": \"a\" }"), None), (B, Some(r#"{"v":2,"k":"b"}"#))];
        let (log, job) = copy_to_upserts(upserts(key_field), &records);
        job.finish();
        assert_written(&log, &[(A, Some(r#"{"v":1}"#)), (A, None), (B, Some(r#"{"v":2}"#))]);
    }
}

#[test]
fn an_upsert_without_its_primary_key_is_undecodable() {
    for (record, cause) in [
        ((None, Some(r#"{"k":"a","v":1}"#)), "the key of the record at topic in, partition 0, offset 0: there is none"),
        ((Some(r#"{"id":"a"}"#), None), "field `k`: it is missing or null"),
        ((A, Some(r#"{"v":1}"#)), "'EXCEPT_KEY'"),
    ] {
        let failure = copy_to_upserts(upserts(SourceField::Value("k".into())), &[record]).1.failure();
        assert!(failure.contains(cause), "{failure}");
    }
}

#[test]
fn an_update_writes_a_tombstone_only_if_it_changes_the_key() {
    let value_format = Format::DebeziumJson { json: JsonOptions::default(), schema_include: false };
    let records = [
        (None, Some(r#"{"op":"u","before":{"k":"a","v":1},"after":{"k":"a","v":2}}"#)),
        (None, Some(r#"{"op":"u","before":{"k":"a","v":2},"after":{"k":"b","v":2}}"#)),
    ];
    let (log, job) = copy_to_upserts(SourceSpec { value_format, ..source() }, &records);
    assert_eq!(job.finish().records_out, 3);
    assert_written(&log, &[(A, Some(r#"{"v":2}"#)), (A, None), (B, Some(r#"{"v":2}"#))]);
}

#[test]
fn a_topic_that_comes_to_match_is_read_from_its_start_and_may_not_vanish_unnoticed() {
    let log = running::log(1);
    let feed = Feed::Matching(TopicPattern::new("sales_[a-z]+|dead").unwrap());
    let source = SourceSpec {
        feed,
        topics: Vec::new(),
        startup: Startup::Latest,
        discovery_interval_ms: Some(1),
        ..unbounded()
    };
    let mut plan = Pipeline::from(source).values();
    plan.settings.dead_letter_topic = Some("dead".into());
    log.with(|state| state.create("dead", 1));
    let running = Running::started(&log, job(&log, plan.clone(), 2));
    for (topic, value, read) in [("dead", 8, 0), ("sales_eu", 1, 1), ("old_sales_eu", 9, 1), ("sales_us", 2, 2)] {
        log.with(|state| {
            state.create(topic, 2);
            state.partition(topic, 1).produce(&values([value]));
        });
        log.wait_until(|state| state.rows("out").len() >= read);
    }
    running.stop();
    assert_eq!(log.with(|state| state.rows("out")), sorted(values([1, 2])));

    log.with(|state| state.delete("sales_us"));
    let failure = run(&log, plan, 1).failure();
    assert!(failure.contains("topic sales_us") && failure.contains("--skip-lost"), "{failure}");
}

#[test]
fn a_generated_sequence_is_written_once_through_crashes() {
    let log = running::log(1);
    log.with(|state| state.crashes = [None, None, Some(Crash::WhileAppending), None, Some(Crash::AfterPrepare)].into());
    let columns =
        [GeneratedValues::Text(1..=3), GeneratedValues::Sequence(-5), GeneratedValues::Recent { max_past_ms: 999 }];
    let columns = columns.map(|values| Generator { values, null_rate: 0.0 }).into();
    let feed = Feed::Generated(GeneratorSpec { rows: Some(300), rows_per_second: 2_000, columns });
    let plan = Pipeline::from(SourceSpec { feed, topics: Vec::new(), ..unbounded() })
        .sink(&[("k", KEY), ("v", VALUE), ("t", 2)], |_| {});
    assert_eq!(run(&log, plan, 3).finish().records_in, 300);

    let rows = log.with(|state| state.rows("out"));
    assert_eq!(sorted(values(rows.iter().map(|row| row["v"].as_i64().unwrap()))), sorted(values(-5..295)));
    for row in rows {
        assert!(u16::from_str_radix(row["k"].as_str().unwrap(), 16).unwrap() <= 0xfff, "{row}");
        assert!(("2023-11-14 22:13:19"..="2023-11-14 22:13:20").contains(&row["t"].as_str().unwrap()), "{row}");
    }
}
