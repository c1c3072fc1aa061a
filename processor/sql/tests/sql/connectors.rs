//! The connectors other than plain `kafka`, and the formats other than `json`, from their options to their specs.

use skidway_plan::{
    Alignment, Changes, CsvOptions, Feed, Format, GeneratedValues, JobPlan, SinkPartitioner, SourceSpec, Startup,
};
use skidway_sql::compile;

use crate::{assert_refused, source, table, table_with};

/// A script that reads all of a table with these columns and options.
fn reading(columns: &str, options: &str) -> String {
    format!(
        "CREATE TABLE t ({columns}) WITH ({options}); CREATE TABLE o (a INT) WITH ('connector' = 'blackhole');
         INSERT INTO o SELECT a FROM t"
    )
}

fn read(columns: &str, options: &str) -> (SourceSpec, JobPlan) {
    let plan = compile(&reading(columns, options)).unwrap();
    (source(&plan).clone(), plan)
}

const KAFKA: &str = "'connector' = 'kafka', 'topic' = 't'";
const UPSERT: &str = "'connector' = 'upsert-kafka', 'topic' = 't', 'key.format' = 'json', 'value.format' = 'json'";

#[test]
fn an_upsert_table_is_keyed_by_its_primary_key() {
    let columns = "a INT, b INT, c INT, PRIMARY KEY (c, b) NOT ENFORCED";
    let (source, _) = read(columns, UPSERT);
    assert_eq!((source.upsert, source.startup, source.fields.len()), (true, Startup::Earliest, 3));

    let script = table("s", "a INT")
        + &format!("CREATE TABLE t ({columns}) WITH ({UPSERT}); INSERT INTO t SELECT a, a, a FROM s");
    let plan = compile(&script).unwrap();
    let sink = plan.sinks().next().unwrap();
    assert_eq!((sink.accepts(), sink.key_columns()), (Changes::Upserts, vec![2, 1]));
    assert_eq!(Vec::from_iter(sink.columns.columns.iter().map(|column| column.nullable)), [true, false, false]);
}

#[test]
fn a_pulsar_table_runs_on_the_local_topic_with_a_notice() {
    let pulsar = "'connector' = 'pulsar', 'topic' = 'persistent://acme/ops/clicks', 'service-url' = 'pulsar://x:6650', \
                  'format' = 'atomic', 'enable-key-hash-range' = 'true', 'properties.pulsar.reader.readername' = 'r'";
    let (source, plan) = read("a INT", pulsar);
    assert_eq!((&source.topics[..], source.startup), (&["clicks".to_owned()][..], Startup::Latest));
    assert!(matches!(source.value_format, Format::Raw { .. }));
    assert_eq!(plan.notices[0], "table 't' is written for Pulsar, and runs on this cluster's topic clicks");
    assert!(plan.notices[1].ends_with("'enable-key-hash-range', 'properties.pulsar.reader.readername', 'service-url'"));
    assert_eq!(read("a INT", &format!("'scan.startup.mode' = 'earliest', {pulsar}")).0.startup, Startup::Earliest);
}

#[test]
fn a_pattern_matches_whole_names() {
    let (source, _) = read("a INT", "'connector' = 'kafka', 'topic-pattern' = 'a|b.+', 'format' = 'json'");
    let Feed::Matching(pattern) = source.feed else { panic!("{source:?}") };
    assert_eq!(["a", "bc", "ab", "abc"].map(|topic| pattern.matches(topic)), [true, true, false, false]);
}

#[test]
fn format_options_and_declared_types_shape_the_format() {
    let csv = r"'format' = 'csv', 'csv.field-delimiter' = '\t', 'csv.disable-quote-character' = 'true'";
    let expected = CsvOptions { delimiter: b'\t', quote: None, ..CsvOptions::default() };
    let (source, _) = read("b STRING, a INT", &format!("{KAFKA}, {csv}"));
    assert_eq!((source.value_format, source.value_layout.len(), source.fields.len()), (Format::Csv(expected), 2, 1));

    let columns =
        "a INT NOT NULL, b ARRAY<ROW<x INT NOT NULL, y MAP<STRING, INT NOT NULL>>> NOT NULL, c INT NOT NULL ARRAY";
    let nullable = "-  - + - + + -  + -".split_whitespace().map(|flag| flag == "+").collect();
    assert_eq!(read(columns, &format!("{KAFKA}, 'format' = 'avro'")).0.value_format, Format::Avro { nullable });
}

#[test]
fn the_shortest_sequence_ends_generated_rows_even_if_it_is_not_read() {
    let options = "'connector' = 'datagen', 'number-of-rows' = '99', 'fields.a.min' = '3', 'fields.a.max' = '5', \
                   'fields.b.kind' = 'sequence', 'fields.b.start' = '1', 'fields.b.end' = '10', 'fields.c.x.length' = '2'";
    let Feed::Generated(generator) = read("a INT, b BIGINT, c ROW<x STRING>", options).0.feed else { panic!() };
    assert_eq!((generator.rows, generator.rows_per_second), (Some(10), 10_000));
    assert_eq!(
        Vec::from_iter(generator.columns.into_iter().map(|column| column.values)),
        [GeneratedValues::Whole(3..=5)]
    );
}

#[test]
fn idleness_alignment_dead_letters_and_a_fixed_sink_s_parallelism_reach_the_plan() {
    let options = ", 'scan.watermark.idle-timeout' = '1 min', 'scan.watermark.alignment.group' = 'g', \
                   'scan.watermark.alignment.max-drift' = '2 s'";
    let script = table_with("t", "ts TIMESTAMP(3), WATERMARK FOR ts AS ts", options)
        + &table_with("o", "ts TIMESTAMP(3)", ", 'sink.partitioner' = 'fixed', 'sink.parallelism' = '2'")
        + "SET 'table.exec.source.idle-timeout' = '5 s'; SET 'skidway.dead-letter-topic' = 'dead'; INSERT INTO o SELECT * FROM t";
    let plan = compile(&script).unwrap();
    let watermark = source(&plan).watermark.clone().unwrap();
    assert_eq!((watermark.idle_timeout_ms, plan.settings.idle_timeout_ms), (Some(60_000), Some(5_000)));
    assert_eq!(watermark.alignment, Some(Alignment { group: "g".into(), max_drift_ms: 2_000 }));
    assert_eq!(Vec::from_iter(plan.written_topics()), ["o", "dead"]);
    assert_eq!(plan.sinks().next().unwrap().partitioner, SinkPartitioner::Fixed(Some(2)));
}

#[test]
fn tables_that_cannot_work_are_refused() {
    let keyed = "a INT PRIMARY KEY NOT ENFORCED";
    let with = |first: &str, rest: &str| format!("{first}, {rest}");
    for (columns, options, wanted) in [
        ("a INT, ^PRIMARY KEY (a) NOT ENFORCED", with(KAFKA, "'format' = 'csv'"), "use 'upsert-kafka'"),
        ("a INT, id INT, PRIMARY KEY (^idd) NOT ENFORCED", UPSERT.into(), "did you mean 'id'?"),
        (keyed, with(UPSERT, "^'scan.startup.mode' = 'latest-offset'"), "read from its start"),
        (keyed, with(UPSERT, "^'key.fields' = 'a'"), "its PRIMARY KEY"),
        (keyed, with(UPSERT, "^'value.format' = 'debezium-json'"), "a 'kafka' table"),
        ("a INT, ^m MAP<INT, INT>", with(KAFKA, "'format' = 'json'"), "keys must be STRING"),
        ("a INT, ^m ARRAY<ARRAY<INT>>", with(KAFKA, "'format' = 'csv'"), "only scalars"),
        ("a INT, ^ts TIMESTAMP", with(KAFKA, "'format' = 'avro'"), "a precision of 3"),
        ("a INT", "'connector' = 'datagen', ^'fields.a.mim' = '1'".into(), "did you mean 'fields.a.min'?"),
        ("a INT", "'connector' = 'datagen', 'fields.a.min' = '5', 'fields.a.max' = ^'4'".into(), "from 5 to"),
        ("a INT", "'connector' = 'datagen', ^'fields.a.kind' = 'sequence'".into(), "'fields.a.start'"),
        ("a INT", "'connector' = 'pulsar', ^'scan.startup.mode' = 'specific-offsets'".into(), "message ids"),
    ] {
        assert_refused(&reading(columns, &options), wanted);
    }
    assert_refused(&reading("a INT", UPSERT).replacen(" t ", " ^t ", 1), "needs a PRIMARY KEY");
    assert_refused(&reading("a INT", "'connector' = 'print'").replacen(" t ", " ^t ", 1), "not read");
}

#[test]
fn a_table_takes_from_another_what_like_says() {
    let base = table_with(
        "b",
        "a INT, ts TIMESTAMP(3), twice AS a * 2, WATERMARK FOR ts AS ts",
        ", 'scan.startup.mode' = 'latest-offset'",
    );
    let script = |rest: &str| {
        format!(
            "{base} CREATE TABLE t {rest}; CREATE TABLE o WITH ('connector' = 'print') LIKE t (EXCLUDING ALL);
             INSERT INTO o SELECT a, ts, twice FROM t"
        )
    };
    let plan = compile(&script("(c INT) WITH ('topic' = 'other') LIKE b")).unwrap();
    let source = source(&plan);
    assert_eq!((&*source.topics[0], &source.startup, source.watermark.is_some()), ("other", &Startup::Latest, true));
    assert_eq!(
        Vec::from_iter(plan.sinks().next().unwrap().columns.columns.iter().map(|column| &column.name)),
        ["a", "ts", "c"]
    );

    compile(&script(
        "(c INT, twice AS a + a, WATERMARK FOR ts AS ts) LIKE b (OVERWRITING GENERATED EXCLUDING WATERMARKS)",
    ))
    .unwrap();
    assert_refused(&script("(WATERMARK FOR ts AS ts) LIKE ^b"), "OVERWRITING WATERMARKS");
    assert_refused(&script("WITH ('topic' = 'other') LIKE ^b (INCLUDING OPTIONS)"), "the option 'topic'");
    assert_refused(&script("(^twice AS a + a) LIKE b"), "twice");
}
