//! Table options and settings: each is honoured, named in a notice, or refused.

use std::collections::BTreeMap;

use skidway_plan::{
    Bound, Format, JobPlan, JobSettings, JsonOptions, SinkMetadata, SinkPartitioner, SourceField, SourceMetadata,
    Startup, TimestampStandard, WatermarkEmit,
};
use skidway_sql::compile;

use crate::{assert_refused, source, table, table_with};

fn reading(options: &str) -> String {
    let columns = "a INT, b INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts";
    table_with("t", columns, &format!(", {options}")) + &table("o", "a INT") + "INSERT INTO o SELECT a FROM t"
}

fn writing(options: &str) -> String {
    table("t", "a INT") + &table_with("o", "a INT", &format!(", {options}")) + "INSERT INTO o SELECT a FROM t"
}

fn read(options: &str) -> JobPlan {
    compile(&reading(options)).unwrap()
}

fn with_settings(settings: &str) -> String {
    format!("{settings}\n{}", writing("'sink.partitioner' = 'default'"))
}

#[test]
fn a_source_starts_and_ends_where_its_options_say() {
    let range = |options| {
        let plan = read(options);
        (source(&plan).startup.clone(), source(&plan).bound.clone(), source(&plan).discovery_interval_ms)
    };
    assert_eq!(
        range("'properties.auto.offset.reset' = 'latest'"),
        (Startup::GroupOffsets { reset_to_latest: true }, Bound::Unbounded, Some(300_000))
    );
    assert_eq!(
        range("'scan.startup.mode' = 'LATEST-OFFSET', 'scan.topic-partition-discovery.interval' = '2 min'"),
        (Startup::Latest, Bound::Unbounded, Some(120_000))
    );
    assert_eq!(
        range(
            "'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '5', \
             'scan.bounded.mode' = 'specific-offsets', \
             'scan.bounded.specific-offsets' = 'partition:0,offset:7; partition:3,offset:9'"
        ),
        (Startup::Timestamp(5), Bound::SpecificOffsets(BTreeMap::from([(0, 7), (3, 9)])), None)
    );
    let plan = read("'scan.watermark.emit.strategy' = 'on-event'");
    assert_eq!(source(&plan).watermark.as_ref().unwrap().emit, WatermarkEmit::OnEvent);
}

#[test]
fn json_options_reach_the_format() {
    let plan =
        compile(&writing("'json.timestamp-format.standard' = 'ISO-8601', 'json.encode.ignore-null-fields' = 'TRUE'"))
            .unwrap();
    let expected = JsonOptions {
        timestamp_standard: TimestampStandard::Iso8601,
        ignore_null_fields: true,
        ..JsonOptions::default()
    };
    assert_eq!(plan.sinks().next().unwrap().value.format, Format::Json(expected));
}

#[test]
fn a_field_whose_absence_must_fail_is_decoded_even_if_unused() {
    assert_eq!(source(&read("'json.fail-on-missing-field' = 'false'")).fields.len(), 2);
    assert_eq!(source(&read("'json.fail-on-missing-field' = 'true'")).fields.len(), 3);
}

#[test]
fn keys_and_metadata_are_read_and_written() {
    let columns =
        "`offset` BIGINT METADATA VIRTUAL, k_id INT, stamp TIMESTAMP(3) METADATA FROM 'timestamp', item STRING";
    let options = ", 'key.format' = 'json', 'key.fields' = 'k_id', 'key.fields-prefix' = 'k_', \
                   'value.fields-include' = 'EXCEPT_KEY', 'sink.partitioner' = 'round-robin'";
    let script = table_with("t", columns, options) + "INSERT INTO t SELECT k_id, stamp, item FROM t WHERE `offset` < 5";
    let plan = compile(&script).unwrap();
    let fields = [
        SourceField::Metadata(SourceMetadata::Offset),
        SourceField::Key("id".into()),
        SourceField::Metadata(SourceMetadata::Timestamp),
        SourceField::Value("item".into()),
    ];
    assert_eq!(source(&plan).fields, fields);
    let sink = plan.sinks().next().unwrap();
    assert_eq!(sink.key.as_ref().unwrap().fields, [("id".to_owned(), 0)]);
    assert_eq!(sink.value.fields, [("item".to_owned(), 2)]);
    assert_eq!(
        (&sink.metadata[..], sink.partitioner.clone()),
        (&[(SinkMetadata::Timestamp, 1)][..], SinkPartitioner::RoundRobin)
    );
}

#[test]
fn what_cannot_change_a_result_gets_one_notice_without_its_value() {
    let options = "'properties.sasl.jaas.config' = 'secret', 'scan.parallelism' = '2', \
    'properties.bootstrap.servers' = 'far:9092'";
    let plan = compile(&format!("SET 'execution.checkpointing.interval' = '1s'; {}", reading(options))).unwrap();
    let names = "'execution.checkpointing.interval', 'properties.sasl.jaas.config', 'scan.parallelism'";
    assert_eq!(plan.notices, [format!("accepted without effect, as the result is the same: {names}")]);
    assert_eq!(plan.bootstrap_servers, ["far:9092"]);
}

#[test]
fn an_option_that_skidway_overrides_is_remarked_on() {
    assert!(read("'properties.isolation.level' = 'read_uncommitted'").notices[0].contains("only committed"));
    assert!(
        read("'scan.startup.timestamp-millis' = '5'").notices[0].contains("unless 'scan.startup.mode' is 'timestamp'")
    );
    assert!(compile(&writing("'sink.delivery-guarantee' = 'none'")).unwrap().notices[0].contains("exactly once"));
}

#[test]
fn settings_name_and_size_the_job() {
    let settings = "SET 'pipeline.name' = 'n'; SET 'parallelism.default' = '4'; SET 'pipeline.max-parallelism' = '64';
                    SET 'table.local-time-zone' = 'GMT+08:00'; SET 'execution.runtime-mode' = 'STREAMING';";
    let plan = compile(&with_settings(settings)).unwrap();
    let JobSettings { name, parallelism, key_groups, .. } = plan.settings.clone();
    assert_eq!((name.as_deref(), parallelism, key_groups), (Some("n"), Some(4), Some(64)));
    assert_eq!(plan.notices, [""; 0]);
}

#[test]
fn bad_settings_are_refused() {
    for (setting, wanted) in [
        ("SET ^'paralelism.default' = '2';", "did you mean 'parallelism.default'?"),
        ("SET 'parallelism.default' = ^'0';", "from 1 to 32768"),
        ("SET 'table.local-time-zone' = ^'Mars/Olympus';", "'Europe/Paris'"),
        ("SET ^'execution.runtime-mode' = 'batch';", "only 'streaming'"),
        ("SET ^'execution.savepoint.path' = 's3://x';", "cannot be imported"),
        ("SET ^'skidway.dead-letter-topc' = 'dead';", "did you mean 'skidway.dead-letter-topic'?"),
        ("SET 'skidway.dead-letter-topic' = ^'a;b';", "letters, digits"),
        ("SET ^parallelism.default = 2;", "'name' = 'value'"),
    ] {
        assert_refused(&with_settings(setting), wanted);
    }
}

#[test]
fn bad_options_are_refused() {
    for (options, wanted) in [
        ("^'json.ignore-parse-erors' = 'true'", "did you mean 'json.ignore-parse-errors'?"),
        ("^'value.json.ignore-parse-errors' = 'true'", "did you mean 'json.ignore-parse-errors'?"),
        ("'json.ignore-parse-errors' = ^'yes'", "'true' or 'false'"),
        ("'scan.startup.mode' = ^'earliest'", "'earliest-offset'"),
        ("^'scan.startup.mode' = 'timestamp'", "'scan.startup.timestamp-millis'"),
        ("^'scan.bounded.mode' = 'group-offsets'", "'properties.group.id'"),
        ("'scan.startup.mode' = 'specific-offsets', 'scan.startup.specific-offsets' = ^'0:7'", "partition:0,offset:42"),
        ("'scan.topic-partition-discovery.interval' = ^'soon'", "a duration"),
        ("^'scan.watermark.alignment.group' = 'g'", "'scan.watermark.alignment.max-drift'"),
        ("^'connector' = 'jdbc'", "Kafka Connect"),
        ("^'connector' = 'kafak'", "did you mean 'kafka'?"),
        ("^'connector' = 'mysql-cdc'", "'debezium-json'"),
        ("^'connector.type' = 'kafka', 'format.type' = 'json'", "write 'connector'; for 'format.type' write 'format'"),
        ("^'connector.startup-mode' = 'x'", "write 'scan.startup.mode'"),
        ("^'format' = 'avro-confluent'", "'avro-confluent' is not supported; there is no schema registry"),
        ("^'format' = 'protobuf'", "'protobuf' is not supported; write the records as 'json'"),
        ("'format' = ^'raw'", "one column"),
        ("'format' = 'csv', ^'csv.field-delimeter' = ';'", "did you mean 'csv.field-delimiter'?"),
        ("'format' = 'csv', 'csv.field-delimiter' = ^'||'", "one ASCII character"),
        ("^'value.format' = 'json'", "keep one"),
        ("'topic' = ^'a b'", "letters, digits"),
        ("^'topic-pattern' = 'a.*'", "not both"),
        ("^'key.format' = 'json'", "'key.fields'"),
        ("'key.format' = 'json', 'key.fields' = ^'a;tss'", "did you mean 'ts'?"),
        ("^'properties.interceptor.classes' = 'a.B'", "no Java client"),
    ] {
        assert_refused(&reading(options), wanted);
    }
    assert_refused(&writing("'sink.partitioner' = ^'com.example.Mine'"), "'round-robin'");
}
