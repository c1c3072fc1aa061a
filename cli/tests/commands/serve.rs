//! `skidway serve`, and what all commands share.

use serde_json::json;

use crate::nodes::{Cluster, Outcome, column, skidway};

fn run(args: &str) -> Outcome {
    Outcome::of(&mut skidway(args), b"")
}

#[test]
fn the_version_is_printed_and_misuse_exits_with_2() {
    assert_eq!(run("--version").ok(), format!("skidway {}\n", env!("CARGO_PKG_VERSION")));
    run("topic").fails(2, "Usage");
    run("topic create t -p 0").fails(2, "--partitions");
    run("topic consume t --from soon").fails(2, "A POSITION is");
    run("topic produce t -z brotli").fails(2, "none, gzip, snappy, lz4, zstd");
    run("cluster reassign t --replicas 1,1").fails(2, "twice");
    run("serve --listen 9092").fails(2, "--listen: \"9092\" is not HOST:PORT");
    run("serve --set num.partitons=2").fails(2, "did you mean num.partitions?");
}

#[test]
fn a_cluster_that_is_not_there_is_named() {
    let address = Cluster::new(1).address(1);
    run(&format!("topic list -b {address}")).fails(1, &format!("cannot reach a broker at {address}"));
    let health = run(&format!("cluster health -b {address} --wait 1ms")).fails(1, "not healthy after 1ms");
    assert!(health.stdout.contains("cannot reach a broker"), "{health:?}");
}

#[test]
fn a_bad_file_is_refused_with_its_line_before_any_data_is_touched() {
    let cluster = Cluster::new(1);
    cluster.save("bad.properties", "# comment\r\nnum.partitions=many\r\n");
    let mut serve = skidway("serve --config bad.properties");
    Outcome::of(serve.current_dir(cluster.directory.path()), b"")
        .fails(1, "bad.properties, line 2: invalid value \"many\"");
    assert!(!cluster.directory.path().join("skidway-data").exists());
    run("serve --config /no/such.properties").fails(1, "cannot read /no/such.properties");
}

#[test]
fn a_node_takes_its_settings_stops_cleanly_and_comes_back_with_its_data() {
    let mut cluster = Cluster::new(1);
    cluster.save("node.properties", "num.partitions=2\nlog.retention.hours=1\nprocess.roles=broker,controller\n");
    let flags =
        format!("--config {}/node.properties --set num.partitions=3 --no-jobs", cluster.directory.path().display());
    cluster.start(1, &flags);
    cluster.await_health();
    cluster.feed("topic produce t", "kept\n").ok();
    let topic = cluster.json("topic describe t");
    assert_eq!(column(&topic["partitions"], "partition"), json!([0, 1, 2]));
    assert_eq!(topic["configs"], json!([{"name": "retention.ms", "value": "3600000", "source": "startup"}]));
    assert_eq!(cluster.log(1).matches("process.roles").count(), 1);

    let mut second = skidway(&format!("serve --listen {}:0 --data-dir", cluster.host));
    Outcome::of(second.arg(cluster.data_dir(1)), b"").fails(1, "node-1");

    assert_eq!(cluster.stop(1).code(), Some(0));
    cluster.start(1, "");
    cluster.await_health();
    assert_eq!(cluster.run("topic consume t -e").ok(), "kept\n");
}

#[test]
fn an_advertised_address_that_leads_nowhere_is_named_as_such() {
    let mut cluster = Cluster::new(1);
    let nowhere = cluster.address(9);
    cluster.start(1, &format!("--set advertised.listeners=PLAINTEXT://{nowhere}"));
    let reason = format!("cannot reach broker 1 at {nowhere}, the address it advertises");
    crate::nodes::eventually("health named the address", || cluster.run("cluster health").stdout.contains(&reason));
}
