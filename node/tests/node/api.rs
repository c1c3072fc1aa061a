//! What the HTTP API refuses, and how it says so.

use serde_json::{Value, json};

use crate::embedded::{COPY, Embedded};

#[track_caller]
fn assert_refused((status, answer): (u16, Value), expected: u16, cause: &str) {
    assert!(status == expected && answer["error"].as_str().unwrap().contains(cause), "{status} {answer}");
}

#[test]
fn every_error_is_json_with_a_cause() {
    let (_directory, node) = Embedded::new();
    assert_eq!(node.http("GET", "/health", &[], "").0, 200);
    assert_refused(node.http("GET", "/nothing", &[], ""), 404, "no such route");
    assert_refused(node.http("PUT", "/api/v1/jobs", &[], ""), 405, "method");
    assert_refused(node.http("GET", "/api/v1/jobs/a%2Fb", &[], ""), 404, "no job named \"a/b\"");
    assert_refused(node.http("GET", "/api/v1/jobs/%ff", &[], ""), 400, "UTF-8");
    assert_refused(node.http("POST", "/api/v1/jobs/a/resume?skip=1", &[], ""), 400, "skip");
    assert_refused(node.http("POST", "/api/v1/jobs", &[], "{}"), 415, "application/json");
    assert_refused(node.submit(&json!({ "sql": COPY, "paralelism": 2 })), 422, "paralelism");
}

#[test]
fn a_bad_job_is_refused_and_creates_nothing() {
    let (_directory, node) = Embedded::new();
    let submit = |sql: &str| node.submit(&json!({ "sql": sql, "name": "copy" }));
    assert_refused(submit(COPY), 422, "topic in, which table `numbers` reads, does not exist");
    node.create_topic("in");
    assert_refused(submit(&COPY.replace("SELECT n", "SELECT m")), 422, "line 4");
    assert_refused(submit(&COPY.replace("'out'", "'__consumer_offsets'")), 422, "internal");
    assert_refused(submit(&COPY.replace("'out'", "'no/such'")), 422, "no/such");
    assert_refused(submit(&format!("{COPY}{}", " ".repeat(1 << 20))), 422, "bytes");
    for name in [json!(null), json!(""), json!(".."), json!("two\nlines"), json!("x".repeat(201))] {
        assert_refused(node.submit(&json!({ "sql": COPY, "name": name })), 422, "name");
    }
    for parallelism in [0, 129] {
        assert_refused(
            node.submit(&json!({ "sql": COPY, "name": "copy", "parallelism": parallelism })),
            422,
            "key groups",
        );
    }
    assert_eq!(node.topics(), ["in"]);
    assert_eq!(node.http("GET", "/api/v1/jobs", &[], ""), (200, json!([])));
}

#[test]
fn a_name_comes_from_the_request_or_the_script_and_is_taken_once() {
    let (_directory, node) = Embedded::new();
    node.create_topic("in");
    let sql = format!("SET 'pipeline.name' = 'from the script'; {COPY}");
    let name_of = |submission| node.submit(&submission).1["job"]["name"].clone();
    assert_eq!(name_of(json!({ "sql": sql, "name": "given", "default_name": "file" })), "given");
    assert_eq!(name_of(json!({ "sql": sql, "default_name": "file" })), "from the script");
    assert_eq!(name_of(json!({ "sql": COPY, "default_name": "file" })), "file");
    assert_refused(node.submit(&json!({ "sql": sql })), 409, "already exists");
}

#[test]
fn only_the_address_of_another_cluster_gets_a_notice() {
    let (_directory, node) = Embedded::new();
    node.create_topic("in");
    let port = node.0.bootstrap_server().port;
    for (host, noticed) in [("localhost", false), ("elsewhere.invalid", true)] {
        let sql = COPY.replace("'topic'", &format!("'properties.bootstrap.servers' = '{host}:{port}', 'topic'"));
        let notices = node.submit(&json!({ "sql": sql, "name": host })).1["notices"].to_string();
        assert_eq!(notices.contains("names no node of this cluster"), noticed, "{notices}");
    }
}

#[test]
fn pages_of_other_origins_cannot_write() {
    let (_directory, node) = Embedded::new();
    let delete = |headers: &[(&str, &str)]| node.http("DELETE", "/api/v1/jobs/copy", headers, "");
    for origin in ["http://other.invalid", "http://127.0.0.1:1", "null"] {
        assert_refused(delete(&[("origin", origin)]), 403, "another origin");
    }
    assert_refused(delete(&[("origin", "http://rebound.invalid"), ("host", "rebound.invalid")]), 403, "allowed.hosts");
    assert_refused(delete(&[("origin", &format!("http://{}", node.0.http_address()))]), 404, "no job");
}
