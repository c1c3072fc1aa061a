//! Where written records go, and which rows a sink refuses.

use skidway_plan::{SinkMetadata, SinkPartitioner, SinkSpec};
use skidway_protocol::partitioner::partition_for_key;

use crate::memory_log::{MAX_BATCH_BYTES, MemoryLog, Seen};
use crate::plans::{KEY, Pipeline, TIME, VALUE, event, payload, source, values};
use crate::running::{self, Running, run};

fn write(log: &MemoryLog, adjust: impl FnOnce(&mut SinkSpec)) -> Running {
    run(log, Pipeline::from(source()).sink(&[("k", KEY), ("v", VALUE)], adjust), 1)
}

/// Writes 300 rows, keyed by their value, to three partitions.
fn partitioned(partitioner: SinkPartitioner) -> Vec<Seen> {
    let log = running::log(1);
    log.with(|state| state.partition("in", 0).produce(&values(0..300)));
    write(&log, |sink| (sink.partitioner, sink.key) = (partitioner, Some(payload(&[("id", VALUE)])))).finish();
    log.with(|state| state.committed("out"))
}

fn loads(records: &[Seen]) -> [usize; 3] {
    [0, 1, 2].map(|partition| records.iter().filter(|seen| seen.partition == partition).count())
}

#[test]
fn each_partitioner_does_what_it_says() {
    let by_key = partitioned(SinkPartitioner::Default);
    assert_eq!(by_key.len(), 300);
    assert!(by_key.iter().all(|seen| seen.partition == partition_for_key(seen.key.as_ref().unwrap(), 3)));
    assert!(by_key.iter().any(|seen| seen.key.as_deref() == Some(br#"{"id":7}"#)));

    assert_eq!(loads(&partitioned(SinkPartitioner::RoundRobin)), [100, 100, 100]);
    assert_eq!(loads(&partitioned(SinkPartitioner::Fixed(None))), [300, 0, 0]);
    let random = loads(&partitioned(SinkPartitioner::Random));
    assert!(random != [100; 3] && random.iter().all(|load| (60..140).contains(load)), "{random:?}");
}

#[test]
fn rows_without_a_key_fill_a_batch_in_each_partition_in_turn() {
    let log = running::log(1);
    log.with(|state| state.partition("in", 0).produce(&values(0..1000)));
    write(&log, |_| {}).finish();
    assert!(loads(&log.with(|state| state.committed("out"))).iter().all(|load| (250..450).contains(load)));
}

#[test]
fn metadata_columns_choose_the_topic_and_the_timestamp() {
    let log = running::log(1);
    log.with(|state| {
        state.create("other", 1);
        state.partition("in", 0).produce(&[event("out", 1, 111), event("other", 2, 222)]);
    });
    write(&log, |sink| {
        sink.topics.push("other".into());
        sink.metadata = vec![(SinkMetadata::Topic, KEY), (SinkMetadata::Timestamp, TIME)];
    })
    .finish();
    let timestamps = |topic| log.with(|state| state.committed(topic)).iter().map(|s| s.timestamp).collect::<Vec<_>>();
    assert_eq!([timestamps("out"), timestamps("other")], [[111], [222]]);
}

#[test]
fn a_row_that_cannot_be_written_fails_the_job_with_the_cause() {
    let check = |row: serde_json::Value, adjust: fn(&mut SinkSpec), cause: &str| {
        let log = running::log(1);
        log.with(|state| state.partition("in", 0).produce(&[row]));
        let failure = write(&log, adjust).failure();
        assert!(failure.starts_with("cannot write to table `results`") && failure.contains(cause), "{failure}");
    };
    check(values([1]).remove(0), |sink| sink.columns.columns[KEY].nullable = false, "column `k` is NOT NULL");
    check(event("in", 1, 1), |sink| sink.metadata.push((SinkMetadata::Topic, KEY)), "\"in\" is not one of its topics");
    check(event("", 1, -1), |sink| sink.metadata.push((SinkMetadata::Timestamp, TIME)), "before 1970");
    check(event(&"x".repeat(MAX_BATCH_BYTES), 1, 1), |_| {}, "max.message.bytes");
}
