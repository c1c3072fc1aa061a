//! `skidway log`, on the files of a node that has stopped.

use std::fs;

use serde_json::{Value, json};

use crate::nodes::{Cluster, Outcome, numbers, skidway};
use crate::wire::Transaction;

const SEGMENT: &str = "node-1/t-0/00000000000000000000";

/// The first segment of `t` holds an aborted record, its marker and then plain batches. More segments follow.
fn stopped_node() -> Cluster {
    let mut cluster = Cluster::of(1);
    cluster.run("topic create t -c segment.bytes=2000 -c index.interval.bytes=100 -c max.message.bytes=400").ok();
    assert_eq!(Transaction::begin(&cluster, "a", "t", "say \"no\"").end(false), None);
    crate::nodes::eventually("the abort ended", || cluster.json("txn describe a")["state"] == "CompleteAbort");
    cluster.feed("topic produce t", numbers(0..300)).ok();
    cluster.stop(1);
    cluster
}

fn log(cluster: &Cluster, args: &str) -> Outcome {
    Outcome::of(skidway(&format!("log {args}")).current_dir(cluster.directory.path()), b"")
}

#[test]
fn dump_shows_batches_markers_and_records() {
    let cluster = stopped_node();
    let text = log(&cluster, &format!("dump {SEGMENT}.log --records")).ok();
    let lines: Vec<_> = text.lines().collect();
    assert!(
        lines[1].starts_with("offsets=0..0 records=1 position=0 ") && lines[1].ends_with(" transactional"),
        "{text}"
    );
    assert!(lines[2].ends_with(r#" key=null value="say \"no\"""#) && lines[3].ends_with(" marker=abort"), "{text}");

    let lines = log(&cluster, "dump node-1/t-0 --records --format json").ok();
    let entries: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let values: String =
        entries.iter().filter_map(|entry| Some(format!("{}\n", entry["value"].as_str()?))).skip(1).collect();
    assert_eq!(values, numbers(0..300));
    log(&cluster, "dump nowhere").fails(1, "cannot read nowhere");
    log(&cluster, &format!("dump {SEGMENT}.index")).fails(1, "is an index");
}

#[test]
fn verify_passes_a_sound_log_and_names_each_kind_of_damage() {
    let cluster = stopped_node();
    let sound: Value = serde_json::from_str(&log(&cluster, "verify node-1/t-0 --format json").ok()).unwrap();
    assert_eq!([&sound["records"], &sound["problems"]], [&json!(302), &json!([])]);
    assert!(log(&cluster, "verify node-1").ok().ends_with(": 0 problems.\n"));

    type Damage = fn(&mut Vec<u8>);
    let cases: [(&str, Damage, &str); 7] = [
        ("log", |bytes| bytes[70] ^= 1, ".log: at byte 0, offset 0: the batch's checksum is"),
        ("log", |bytes| bytes.truncate(bytes.len() - 1), "the batch is cut short"),
        ("log", |bytes| bytes[8..12].copy_from_slice(&[0x7f, 0xff, 0xff, 0xff]), "at byte 0: the batch is cut short"),
        ("log", |bytes| bytes[7] = 9, "the batch begins before offset 10"),
        ("index", |bytes| bytes[7] ^= 1, ".index: the entry for offset"),
        ("timeindex", |bytes| bytes[7] ^= 1, ".timeindex: the entry for offset"),
        ("txnindex", |bytes| bytes[9] ^= 1, ".txnindex: the entry for offset 1 matches no batch"),
    ];
    for (extension, damage, message) in cases {
        let name = format!("{SEGMENT}.{extension}");
        let original = fs::read(cluster.directory.path().join(&name)).unwrap();
        let mut damaged = original.clone();
        damage(&mut damaged);
        cluster.save(&name, damaged);
        let report = log(&cluster, "verify node-1").fails(1, "the log is damaged").stdout;
        assert!(report.contains(message), "{report}");
        cluster.save(&name, original);
    }
}
