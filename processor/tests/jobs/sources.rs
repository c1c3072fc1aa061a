//! Where sources start and end, and what they see.

use std::collections::BTreeMap;

use serde_json::json;
use skidway_plan::{
    Bound, Column, Edge, Format, JsonOptions, Operator, Partitioning, SourceField, SourceMetadata, SourceSpec, SqlType,
    Startup,
};
use skidway_protocol::batch::{BatchBuilder, Outcome};
use skidway_protocol::{Codec, Offset};

use crate::memory_log::{MemoryLog, sorted};
use crate::plans::{KEY, Pipeline, json, source, unbounded, values};
use crate::running::{self, Running, job, run};

/// Partition 0 holds the values 0 to 4 and partition 1 holds 10 to 14, each in one batch.
fn two_partitions() -> MemoryLog {
    let log = running::log(2);
    log.with(|state| {
        state.partition("in", 0).produce(&values(0..5));
        state.partition("in", 1).produce(&values(10..15));
        state.groups.insert(("group".into(), state.id("in", 0)), Offset(3));
    });
    log
}

#[test]
fn every_startup_and_bounded_mode_reads_its_range() {
    let offsets = |partition, offset| BTreeMap::from([(partition, offset)]);
    for (startup, bound, first, second) in [
        (Startup::Earliest, Bound::Latest, 0..5, 10..15),
        (Startup::Latest, Bound::Latest, 0..0, 0..0),
        (Startup::Timestamp(15), Bound::Timestamp(40), 2..4, 12..14),
        (Startup::Timestamp(999), Bound::Latest, 0..0, 0..0),
        (Startup::GroupOffsets { reset_to_latest: false }, Bound::Latest, 3..5, 10..15),
        (Startup::GroupOffsets { reset_to_latest: true }, Bound::Latest, 3..5, 0..0),
        (Startup::SpecificOffsets(offsets(1, 4)), Bound::Timestamp(999), 3..5, 14..15),
        (Startup::Earliest, Bound::GroupOffsets, 0..3, 0..0),
        (Startup::Earliest, Bound::SpecificOffsets(offsets(1, 2)), 0..0, 10..12),
    ] {
        let (log, case) = (two_partitions(), format!("{startup:?} to {bound:?}"));
        let source = SourceSpec { startup, bound, group_id: Some("group".into()), ..source() };
        run(&log, Pipeline::from(source).values(), 2).finish();
        assert_eq!(log.with(|state| state.rows("out")), sorted(values(first.chain(second))), "{case}");
    }
}

#[test]
fn offsets_that_a_topic_does_not_have_are_refused() {
    for (partition, offset, cause) in [(7, 0, "partition 7, which topic in does not have"), (0, 6, "ends at offset 5")]
    {
        let source = SourceSpec { startup: Startup::SpecificOffsets([(partition, offset)].into()), ..source() };
        let failure = run(&two_partitions(), Pipeline::from(source).values(), 1).failure();
        assert!(failure.contains(cause), "{failure}");
    }
}

#[test]
fn the_start_is_resolved_only_once() {
    let log = two_partitions();
    let plan = || Pipeline::from(SourceSpec { startup: Startup::Latest, ..unbounded() }).values();
    Running::started(&log, job(&log, plan(), 1)).stop();
    log.with(|state| state.partition("in", 0).produce(&values([5])));
    let running = run(&log, plan(), 1);
    log.wait_until(|state| state.rows("out") == values([5]));
    running.stop();
}

#[test]
fn aborted_records_are_never_read_and_a_bound_is_reached_through_markers_and_gaps() {
    let log = running::log(2);
    log.with(|state| {
        let partition = state.partition("in", 0);
        partition.produce_open(&values([-1, -2]));
        partition.produce(&values([1]));
        partition.end_other(Outcome::Abort);
        partition.produce_open(&values([2]));

        let partition = state.partition("in", 1);
        [[3, 4], [-3, -4], [-5, -6]].into_iter().for_each(|batch| partition.produce(&values(batch)));
        partition.remove_batch(2);
    });
    let source = SourceSpec { bound: Bound::SpecificOffsets([(0, 6), (1, 3)].into()), ..source() };
    let running = run(&log, Pipeline::from(source).values(), 1);
    log.wait_until(|state| state.rows("out") == values([1, 3, 4]));
    log.with(|state| state.partition("in", 0).end_other(Outcome::Commit));
    running.finish();
    assert_eq!(log.with(|state| state.rows("out")), values(1..5));
}

#[test]
fn a_new_partition_is_read_from_its_start() {
    let log = running::log(1);
    let source = SourceSpec { startup: Startup::Latest, discovery_interval_ms: Some(1), ..unbounded() };
    let running = Running::started(&log, job(&log, Pipeline::from(source).values(), 2));
    log.with(|state| {
        state.grow("in", 2);
        state.partition("in", 1).produce(&values([1]));
        state.partition("in", 0).produce(&values([2]));
    });
    log.wait_until(|state| state.rows("out") == values([1, 2]));
    running.stop();
}

#[test]
fn keys_and_metadata_accompany_each_row_of_a_record_from_each_topic() {
    let log = running::log(1);
    log.with(|state| {
        state.create("other", 2);
        state.partition("in", 0).produce(&values([1]));
        let mut batch = BatchBuilder::new(Codec::None);
        batch.push(7, Some(b"not read"), None);
        batch.push(8, Some(br#"{"id":"x"}"#), Some(br#"[{"v":2},{"v":3}]"#));
        state.partition("other", 1).append(batch.finish());
    });
    let mut source = SourceSpec { topics: vec!["in".into(), "other".into()], key_format: Some(json()), ..source() };
    source.fields[KEY] = SourceField::Key("id".into());
    for metadata in [SourceMetadata::Topic, SourceMetadata::Partition, SourceMetadata::Offset] {
        source.fields.push(SourceField::Metadata(metadata));
        source.columns.columns.push(Column::new("metadata", metadata.sql_type()));
    }
    let plan = Pipeline::from(source).sink(&[("k", 0), ("v", 1), ("topic", 3), ("p", 4), ("o", 5)], |_| {});
    assert_eq!(run(&log, plan, 2).finish().records_in, 3);
    let row = |k: Option<&str>, v, topic, at| json!({ "k": k, "v": v, "topic": topic, "p": at, "o": at });
    let expected = vec![row(None, 1, "in", 0), row(Some("x"), 2, "other", 1), row(Some("x"), 3, "other", 1)];
    assert_eq!(log.with(|state| state.rows("out")), sorted(expected));
}

#[test]
fn a_lenient_source_drops_and_counts_whole_broken_messages() {
    let log = running::log(1);
    let messages = [r#"{"v":1}"#, r#"[{"v":7},{"k":"half","v":8,"#, r#"{"v":"many"}"#];
    log.with(|state| state.partition("in", 0).produce(&messages));
    let value_format = Format::Json(JsonOptions { ignore_parse_errors: true, ..JsonOptions::default() });
    let counters = run(&log, Pipeline::from(SourceSpec { value_format, ..source() }).values(), 1).finish();
    assert_eq!((counters.records_in, counters.bad_records), (3, 1));
    assert_eq!(log.with(|state| state.rows("out")), [json!({ "v": 1 }), json!({ "v": null })]);
}

#[test]
fn a_source_may_decode_no_column_at_all() {
    let log = two_partitions();
    let source = SourceSpec { columns: Default::default(), fields: Vec::new(), ..source() };
    run(&log, Pipeline::from(source).sink(&[], |_| {}), 1).finish();
    assert_eq!(log.with(|state| state.rows("out")), vec![json!({}); 10]);
}

#[test]
fn every_kind_of_edge_delivers_its_rows_through_one_union() {
    let log = two_partitions();
    let mut source = source();
    source.columns.columns[KEY].sql_type = SqlType::Bytes;
    let pipeline = Pipeline::from(source);
    let kinds =
        [Partitioning::Forward, Partitioning::KeyHash(vec![0, 1]), Partitioning::Rebalance, Partitioning::Broadcast];
    let edges = kinds.map(|partitioning| Edge { from: pipeline.last, partitioning });
    run(&log, pipeline.then(Operator::Union, edges.into()).values(), 3).finish();
    let once = values((0..5).chain(10..15));
    assert_eq!(log.with(|state| state.rows("out")), sorted(vec![once; 3 + 3].concat()));
}
