//! `skidway txn`.

use serde_json::json;

use crate::nodes::{Cluster, column};
use crate::wire::Transaction;

#[test]
fn an_open_transaction_is_listed_described_and_aborted_by_its_id() {
    let cluster = Cluster::of(1);
    cluster.run("topic create t").ok();
    assert_eq!(Transaction::begin(&cluster, "done", "t", "first").end(true), None);
    let stuck = Transaction::begin(&cluster, "stuck", "t", "never");
    cluster.feed("topic produce t", "held back").ok();

    assert_eq!(column(&cluster.json("txn list"), "transactional_id"), json!(["done", "stuck"]));
    assert_eq!(column(&cluster.json("txn list --state Ongoing"), "producer_id"), json!([stuck.producer_id]));
    cluster.run("txn list --state Stuck").fails(2, "not a transaction state");
    let described = cluster.json("txn describe stuck");
    assert_eq!([&described["state"], &described["partitions"]], [&json!("Ongoing"), &json!({"t": [0]})]);
    cluster.run("txn describe nobody").fails(1, "no such transactional id");

    cluster.run("txn abort done").fails(1, "has no open transaction");
    cluster.run("txn abort stuck").ok();
    assert_eq!(cluster.run("topic consume t -n 2").ok(), "first\nheld back\n");
    assert!(stuck.end(true).is_some(), "the producer was not fenced");
}

#[test]
fn only_a_transaction_that_its_coordinator_has_lost_is_aborted_at_the_partition() {
    let mut cluster = Cluster::of(1);
    cluster.run("topic create t").ok();
    let producer_id = Transaction::begin(&cluster, "lost", "t", "never").producer_id;
    cluster.feed("topic produce t", "held back").ok();
    assert_eq!(cluster.json("txn list --hanging"), json!([]));
    cluster.run("txn abort -t t -p 0 --start-offset 0").fails(1, "it belongs to \"lost\"");

    cluster.stop(1);
    for entry in std::fs::read_dir(cluster.data_dir(1)).unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().starts_with("__transaction_state-") {
            std::fs::remove_dir_all(entry.path()).unwrap();
        }
    }
    cluster.start(1, "");
    cluster.await_health();
    let hanging = cluster.json("txn list --hanging");
    assert_eq!([column(&hanging, "producer_id"), column(&hanging, "start_offset")], [json!([producer_id]), json!([0])]);
    cluster.run("txn abort -t t -p 0 --start-offset 1").fails(1, "no open transaction begins at offset 1");
    cluster.run("txn abort -t t -p 0 --start-offset 0").ok();
    assert_eq!(cluster.run("topic consume t -n 1").ok(), "held back\n");
    assert_eq!(cluster.run("txn list --hanging").ok(), "No transaction is hanging.\n");
}
