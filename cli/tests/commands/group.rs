//! `skidway group`.

use serde_json::json;

use crate::nodes::{Cluster, column, numbers};
use crate::wire::{join_classic_group, join_consumer_group};

#[test]
fn a_group_is_sought_described_and_deleted() {
    let cluster = Cluster::of(1);
    cluster.run("topic create t -p 2").ok();
    cluster.feed("topic produce t", numbers(0..20)).ok();
    cluster.feed("topic produce u", numbers(0..5)).ok();
    cluster.run("group seek g --to start").fails(1, "name a topic with --topic");
    cluster.run("group seek g --to 11 -t t").fails(1, "offset 11 is outside t-0");
    cluster.run("group seek g --to start -t t,u").ok();
    let sought = cluster.json("group seek g --to -3 -t t -p 1");
    assert_eq!(sought, json!([{"topic": "t", "partition": 1, "previous_offset": 0, "offset": 7}]));
    assert_eq!(column(&cluster.json("group seek g --to end --dry-run"), "offset"), json!([10, 10, 5]));

    assert_eq!(cluster.run("group list").ok(), "NAME  STATE  TYPE     COORDINATOR\ng     Empty  classic  1\n");
    let group = cluster.json("group describe g");
    assert_eq!((column(&group["partitions"], "lag"), &group["lag"]), (json!([10, 3, 5]), &json!(18)));

    cluster.run("group delete g -t t").ok();
    assert_eq!(column(&cluster.json("group describe g")["partitions"], "topic"), json!(["u"]));
    cluster.run("group delete g h").fails(1, "there is no group \"h\"");
    assert_eq!(cluster.run("group delete g").ok(), "Deleted group g.\n");
    cluster.run("group describe g").fails(1, "there is no group \"g\"");
    assert_eq!(cluster.json("group list"), json!([]));
}

#[test]
fn a_group_with_a_member_shows_it_and_is_left_alone() {
    let cluster = Cluster::of(1);
    cluster.feed("topic produce t", numbers(0..4)).ok();
    let member = join_classic_group(&cluster, "g", "t");
    let group = cluster.json("group describe g");
    assert_eq!(
        [&group["state"], &group["assignor"], &group["members"][0]["assignment"]],
        [&json!("Stable"), &json!("range"), &json!({"t": [0]})]
    );
    let progress =
        json!({"topic": "t", "partition": 0, "committed_offset": null, "end_offset": 4, "lag": null, "member": member});
    assert_eq!(group["partitions"], json!([progress]));
    cluster.run("group seek g --to end -t t").fails(1, "has 1 member");
    cluster.run("group delete g").fails(1, "stop them first");
    cluster.run("group delete g -t t").fails(1, "GROUP_SUBSCRIBED_TO_TOPIC");
}

#[test]
fn a_group_of_the_new_protocol_is_described_alike() {
    let cluster = Cluster::of(1);
    cluster.run("topic create t -p 2").ok();
    join_consumer_group(&cluster, "g", "t");
    let group = cluster.json("group describe g");
    assert_eq!([&group["type"], &group["assignor"]], ["consumer", "uniform"]);
    assert_eq!(column(&group["partitions"], "member"), json!(["member", "member"]));
    assert_eq!(column(&cluster.json("group list"), "type"), json!(["consumer"]));
}

#[test]
fn a_name_cannot_send_codes_to_the_terminal() {
    let cluster = Cluster::of(1);
    cluster.run("topic create t").ok();
    cluster.run("group seek a\x1b[2Jb --to start -t t").ok();
    assert!(cluster.run("group list").ok().contains(r"a\u{1b}[2Jb"));
    assert_eq!(cluster.json("group list")[0]["name"], "a\x1b[2Jb");
}
