//! A job's life on a real broker.

use serde_json::json;
use skidway_node::NodeOptions;

use crate::embedded::{COPY, Embedded, wait_for};

#[test]
fn a_job_and_its_counters_survive_a_clean_stop_and_a_crash() {
    let (directory, node) = Embedded::new();
    node.start_copying();
    node.0.stop().unwrap();

    let node = Embedded::start(directory.path(), NodeOptions::default());
    node.produce(2);
    wait_for(vec![1, 2], || node.output());
    drop(node);

    let node = Embedded::start(directory.path(), NodeOptions::default());
    node.produce(3);
    wait_for(vec![1, 2, 3], || node.output());
    node.order("POST", "/stop");
    let job = node.wait_for_state("stopped");
    assert_eq!([&job["records_in"], &job["records_out"]], [3, 3]);
}

#[test]
fn a_node_without_jobs_holds_them_but_can_stop_and_delete_them() {
    let (directory, node) = Embedded::new();
    node.start_copying();
    drop(node);

    let node = Embedded::start(directory.path(), NodeOptions { no_jobs: true, ..NodeOptions::default() });
    node.produce(2);
    assert_eq!(node.wait_for_state("restarting")["error"], "no live node runs jobs");
    node.order("POST", "/stop");
    assert_eq!(node.wait_for_state("stopped")["records_out"], 1);
    assert_eq!(node.output(), [1]);

    node.order("DELETE", "");
    wait_for(json!([]), || node.http("GET", "/api/v1/jobs", &[], "").1);
    assert!(node.topics().iter().all(|topic| !topic.starts_with("__skidway")));
}

#[test]
fn a_deleted_job_leaves_nothing_for_the_next_of_its_name() {
    let (_directory, node) = Embedded::new();
    node.start_copying();
    node.order("DELETE", "");
    wait_for(json!([]), || node.http("GET", "/api/v1/jobs", &[], "").1);
    assert_eq!(node.submit(&json!({ "sql": COPY, "name": "copy" })).0, 201);
    wait_for(vec![1, 1], || node.output());
}

#[test]
fn a_recreated_source_fails_the_job_until_it_is_resumed_skipping_what_was_lost() {
    let (_directory, node) = Embedded::new();
    node.start_copying();
    for (number, output) in [(2, vec![1, 2]), (3, vec![1, 2, 3])] {
        node.delete_topic("in");
        assert!(node.wait_for_state("failed")["error"].as_str().unwrap().contains("topic in"));
        node.create_topic("in");
        node.produce(number);

        node.order("POST", "/resume");
        let job = node.wait_for_state("failed");
        assert!(job["error"].as_str().unwrap().contains("created again") && job["started"] == false, "{job}");
        node.order("POST", "/resume?skip_lost=true");
        wait_for(output, || node.output());
    }
}

#[test]
fn a_deleted_sink_fails_the_job_and_resuming_creates_it_again() {
    let (_directory, node) = Embedded::new();
    node.start_copying();
    node.delete_topic("out");
    node.produce(2);
    assert!(node.wait_for_state("failed")["error"].as_str().unwrap().contains("sink topic out was deleted"));
    node.order("POST", "/resume");
    wait_for(vec![2], || node.output());
}

#[test]
fn a_bounded_job_finishes_and_cannot_be_resumed() {
    let (_directory, node) = Embedded::new();
    node.create_topic("in");
    node.produce(1);
    let sql = COPY.replace("'topic' = 'in'", "'topic' = 'in', 'scan.bounded.mode' = 'latest-offset'");
    assert_eq!(node.submit(&json!({ "sql": sql, "name": "copy", "parallelism": 3 })).0, 201);
    assert_eq!(node.wait_for_state("finished")["records_out"], 1);
    assert_eq!(node.output(), [1]);
    assert_eq!(node.http("POST", "/api/v1/jobs/copy/resume", &[], "").0, 409);
}
