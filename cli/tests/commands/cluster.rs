//! `skidway cluster`, against three voters.

use serde_json::{Value, json};

use crate::nodes::{Cluster, column, eventually, numbers};

fn partitions(cluster: &Cluster, topic: &str, field: &str) -> Value {
    column(&cluster.json(&format!("topic describe {topic}"))["partitions"], field)
}

fn throttle(cluster: &Cluster, broker: u16) -> Option<Value> {
    let configs = cluster.json(&format!("cluster config --broker {broker}"));
    let mut configs = configs["configs"].as_array().unwrap().iter();
    configs.find(|entry| entry["name"] == "follower.replication.throttled.rate").map(|entry| entry["value"].clone())
}

#[test]
fn health_gives_reasons_until_a_lost_broker_is_back_and_elect_returns_its_partitions() {
    let mut cluster = Cluster::of(3);
    cluster.run("topic create shared -p 3").ok();
    cluster.run("topic create lone -r 1").ok();
    cluster.run("cluster reassign lone --replicas 3").ok();
    let info = cluster.json("cluster info");
    assert_eq!(
        [column(&info["brokers"], "replicas"), column(&info["quorum"]["voters"], "id")],
        [json!([3, 3, 4]), json!([1, 2, 3])]
    );

    cluster.kill(3);
    let reasons = [
        format!("broker 3 ({}) is not running", cluster.address(3)),
        "1 partition without a leader: lone-0 (replicas 3)".to_owned(),
        "3 partitions with replicas out of sync: shared-0 (lacks 3), shared-1 (lacks 3), shared-2 (lacks 3)".to_owned(),
    ];
    let expected = format!("Not healthy:\n  {}\n", reasons.join("\n  "));
    eventually("health gave the reasons", || cluster.run("cluster health").fails(1, "not healthy").stdout == expected);
    assert_eq!(column(&cluster.json("cluster info")["brokers"], "running"), json!([true, true, false]));
    assert_eq!(partitions(&cluster, "lone", "leader"), json!([null]));
    cluster.run("cluster elect shared").fails(1, "1 partition could not be given a new leader");

    cluster.start(3, "");
    cluster.await_health();
    assert!(column(&cluster.json("cluster elect"), "leader").as_array().unwrap().contains(&json!(3)));
    let preferred: Value =
        partitions(&cluster, "shared", "replicas").as_array().unwrap().iter().map(|ids| ids[0].clone()).collect();
    assert_eq!(partitions(&cluster, "shared", "leader"), preferred);
    assert_eq!(cluster.run("cluster elect").ok(), "No partition needs an election.\n");

    cluster.kill(1);
    cluster.kill(2);
    eventually("the lost quorum showed", || cluster.run("cluster health").stdout.contains("controller"));
}

#[test]
fn an_unclean_election_gives_up_records_for_a_leader() {
    let mut cluster = Cluster::of(3);
    cluster.start(4, "");
    cluster.await_health();
    cluster.run("topic create t -r 2").ok();
    cluster.run("cluster reassign t --replicas 4,3").ok();
    cluster.feed("topic produce t", "on both").ok();
    cluster.stop(3);
    eventually("broker 3 fell out of sync", || partitions(&cluster, "t", "isr") == json!([[4]]));
    cluster.feed("topic produce t", "only on 4").ok();
    cluster.kill(4);
    eventually("the leader was lost", || partitions(&cluster, "t", "leader") == json!([null]));
    cluster.start(3, "");
    eventually("broker 3 joined", || cluster.json("cluster info")["brokers"][2]["running"] == true);
    assert_eq!(column(&cluster.json("cluster elect t --unclean"), "leader"), json!([3]));
    assert_eq!(cluster.run("topic consume t -e").ok(), "on both\n");
}

#[test]
fn settings_change_live_for_the_cluster_or_one_broker() {
    let cluster = Cluster::of(3);
    cluster.run("topic create t").ok();
    cluster.run("cluster config log.retention.ms=3d").ok();
    let inherited = json!([{"name": "retention.ms", "value": "259200000", "source": "cluster"}]);
    assert_eq!(cluster.json("topic describe t")["configs"], inherited);
    cluster.run("cluster config --broker 2 follower.replication.throttled.rate=1MB").ok();
    assert_eq!([throttle(&cluster, 1), throttle(&cluster, 2)], [None, Some(json!("1000000"))]);
    cluster.run("cluster config --unset log.retention.ms").ok();
    assert_eq!(cluster.json("topic describe t")["configs"], json!([]));

    cluster.run("cluster config node.id=5").fails(1, "node.id");
    cluster.run("cluster config --broker 9").fails(1, "there is no broker 9; the brokers are 1,2,3");
    assert!(cluster.run("cluster config --all").ok().contains("num.partitions"));
}

#[test]
fn reassignment_spreads_and_multiplies_replicas_and_keeps_the_records() {
    let cluster = Cluster::of(3);
    cluster.run("topic create t -p 6 -r 1").ok();
    cluster.feed("topic produce t", numbers(0..600)).ok();
    let held = || column(&cluster.json("cluster info")["brokers"], "replicas");
    assert_eq!(cluster.json("cluster reassign t --brokers 1 --dry-run")["moves"].as_array().unwrap().len(), 4);
    assert_eq!(held(), json!([2, 2, 2]));
    cluster.run("cluster reassign t --brokers 1").ok();
    assert_eq!(held(), json!([6, 0, 0]));
    cluster.run("cluster reassign --all -r 2").ok();
    assert_eq!(held(), json!([4, 4, 4]));
    assert_eq!(cluster.json("cluster reassign --all")["moves"], json!([]));
    cluster.run("cluster reassign t -r 4").fails(1, "t needs 4 replicas, and the only brokers to use are 1,2,3");
    cluster.run("cluster reassign t --replicas 1,7").fails(1, "there is no broker 7");
    assert_eq!(cluster.records("t").as_array().unwrap().len(), 600);
}

#[test]
fn a_throttled_reassignment_shows_its_progress_and_can_be_cancelled_or_hurried() {
    let cluster = Cluster::of(3);
    cluster.run("topic create t -r 1").ok();
    cluster.run("cluster reassign t --replicas 1").ok();
    cluster.feed("topic produce t", format!("{}\n", "x".repeat(100_000)).repeat(300)).ok();
    cluster.run("cluster reassign t --replicas 2 --throttle 1KB --no-wait").ok();
    let ongoing = cluster.json("cluster reassign");
    assert_eq!([column(&ongoing, "adding"), column(&ongoing, "removing")], [json!([[2]]), json!([[1]])]);
    assert!(ongoing[0]["copied_bytes"].as_i64() < ongoing[0]["total_bytes"].as_i64(), "{ongoing}");
    assert_eq!(throttle(&cluster, 2), Some(json!("1000")));
    cluster.await_health();
    cluster.run("cluster reassign t --replicas 3").fails(1, "t-0 is already being reassigned");

    assert_eq!(cluster.json("cluster reassign --cancel"), json!({"cancelled": 1}));
    assert_eq!((partitions(&cluster, "t", "replicas"), throttle(&cluster, 2)), (json!([[1]]), None));

    cluster.run("cluster reassign t --replicas 3 --throttle 1KB --no-wait").ok();
    assert_eq!(cluster.json("cluster reassign --throttle 1GB --wait"), json!([]));
    assert_eq!((partitions(&cluster, "t", "replicas"), throttle(&cluster, 3)), (json!([[3]]), None));
    assert_eq!(partitions(&cluster, "t", "end_offset"), json!([300]));
}

#[test]
fn decommission_empties_a_broker_across_racks_and_removes_a_voter() {
    let mut cluster = Cluster::new(3);
    for (id, rack) in [(1, "a"), (2, "a"), (3, "b"), (4, "b")] {
        cluster.start(id, &format!("--set broker.rack={rack}"));
    }
    cluster.await_health();
    cluster.run("topic create t -p 4 -r 2").ok();
    cluster.feed("topic produce t", numbers(0..100)).ok();
    cluster.run("topic create wide -r 4").ok();
    cluster.run("cluster decommission 3").fails(1, "wide has 4 replicas, and only 3 brokers would be left");
    cluster.run("cluster decommission 9").fails(1, "there is no broker 9");
    cluster.run("topic delete wide").ok();
    assert_eq!(cluster.json("cluster decommission 3 --dry-run")["removed"], false);

    assert!(cluster.run("cluster decommission 3").ok().contains("removed broker 3"));
    cluster.kill(3);
    cluster.await_health();
    let info = cluster.json("cluster info");
    assert_eq!(
        [column(&info["brokers"], "id"), column(&info["quorum"]["voters"], "id")],
        [json!([1, 2, 4]), json!([1, 2])]
    );
    assert_eq!(column(&info["brokers"], "replicas"), json!([2, 2, 4]));
    assert_eq!(cluster.records("t").as_array().unwrap().len(), 100);
}
