//! Managing topics.

use serde_json::json;

use crate::nodes::{Cluster, column, numbers};

#[test]
fn a_topic_is_created_listed_described_and_deleted() {
    let cluster = Cluster::of(1);
    let created = cluster.run("topic create clicks -p 2 -c retention.ms=7d -c segment.bytes=1MiB").ok();
    assert_eq!(created, "Created topic clicks with 2 partitions and 1 replica.\n");
    cluster.run("topic create clicks").fails(1, "TOPIC_ALREADY_EXISTS");
    assert_eq!(cluster.json("topic create clicks -p 5 --if-not-exists")["partitions"], 2);
    cluster.run("topic create other").ok();
    assert_eq!(
        cluster.run("topic list").ok(),
        "NAME    PARTITIONS  REPLICAS\nclicks  2           1\nother   1           1\n"
    );

    cluster.feed("topic produce clicks -p 1", numbers(0..3)).ok();
    let topic = cluster.json("topic describe clicks");
    assert_eq!(column(&topic["partitions"], "end_offset"), json!([0, 3]));
    assert_eq!(column(&topic["partitions"], "isr"), json!([[1], [1]]));
    assert_eq!(column(&topic["configs"], "value"), json!(["604800000", "1048576"]));
    assert!(cluster.run("topic describe clicks --all").ok().contains("cleanup.policy"));

    cluster.run("topic delete clicks othr").fails(1, "there is no topic \"othr\"");
    assert_eq!(cluster.json("topic delete clicks othr --if-exists"), json!({"deleted": ["clicks"]}));
    assert_eq!(column(&cluster.json("topic list"), "name"), json!(["other"]));
    cluster.run("topic describe clicks").fails(1, "there is no topic \"clicks\"");
}

#[test]
fn a_topic_that_cannot_be_is_refused_with_the_reason() {
    let cluster = Cluster::of(1);
    cluster.run("topic create t -r 3").fails(1, "INVALID_REPLICATION_FACTOR");
    cluster.run("topic create t -c retention.msec=1").fails(1, "did you mean retention.ms?");
    cluster.run("topic create a/b").fails(1, "INVALID_TOPIC_EXCEPTION");
    assert_eq!(cluster.json("topic list"), json!([]));
}

#[test]
fn settings_change_live_and_return_to_their_defaults() {
    let cluster = Cluster::of(1);
    cluster.run("topic create t -c retention.ms=1d").ok();
    cluster.run("topic alter-config t max.message.bytes=100 --unset retention.ms").ok();
    let expected = json!([{"name": "max.message.bytes", "value": "100", "source": "topic"}]);
    assert_eq!(cluster.json("topic describe t")["configs"], expected);
    cluster.feed("topic produce t", "x".repeat(100)).fails(1, "max.message.bytes is 100");

    cluster.run("topic alter-config t retention.ms=1 segment.bytes=big").fails(1, "INVALID_CONFIG");
    assert_eq!(cluster.json("topic describe t")["configs"], expected);
    cluster.run("topic alter-config t").fails(2, "required");
}

#[test]
fn partitions_are_added_by_count_or_to_a_total() {
    let cluster = Cluster::of(1);
    cluster.run("topic create t").ok();
    assert_eq!(cluster.json("topic add-partitions t 2")["partitions"], 3);
    assert_eq!(cluster.json("topic add-partitions t --total 4")["added"], 1);
    cluster.run("topic add-partitions t --total 2").fails(1, "already has 4 partitions");
    cluster.feed("topic produce t -p 3", "last").ok();
    assert_eq!(column(&cluster.records("t"), "partition"), json!([3]));
}

#[test]
fn trimming_removes_what_lies_before_a_position() {
    let cluster = Cluster::of(1);
    cluster.feed("topic produce t", numbers(0..10)).ok();
    assert_eq!(column(&cluster.json("topic trim t --before end --dry-run"), "start_offset"), json!([10]));
    cluster.run("topic trim t --before 11").fails(1, "offset 11 is outside t-0, which starts at 0 and ends at 10");
    assert_eq!(
        cluster.json("topic trim t --before -3"),
        json!([{"partition": 0, "previous_start_offset": 0, "start_offset": 7}])
    );
    assert_eq!(column(&cluster.json("topic trim t --before 2"), "start_offset"), json!([7]));
    assert_eq!(cluster.run("topic consume t -e").ok(), numbers(7..10));
    cluster.run("topic consume t --from 6").fails(1, "starts at 7");
}
