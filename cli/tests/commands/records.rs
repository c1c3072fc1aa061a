//! `skidway topic produce` and `consume`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use crate::nodes::{Cluster, Outcome, Process, column, eventually, numbers, skidway};
use crate::wire::Transaction;

#[test]
fn lines_come_back_in_order_under_every_codec() {
    let cluster = Cluster::of(1);
    // Small enough that the input needs many batches.
    cluster.run("topic create t -c max.message.bytes=2000").ok();
    for (codec, start) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().zip((0..).step_by(2000)) {
        let produced = cluster.feed(&format!("topic produce t -z {codec}"), numbers(start..start + 2000)).ok();
        assert_eq!(produced, "Produced 2000 records to t.\n");
        let stored = Outcome::of(skidway("log dump").arg(cluster.data_dir(1).join("t-0")), b"").ok();
        assert!(stored.lines().last().unwrap().contains(&format!("codec={codec}")), "{stored}");
    }
    assert_eq!(cluster.run("topic consume t -e").ok(), numbers(0..10_000));
}

#[test]
fn each_partitioner_spreads_records_its_own_way() {
    let cluster = Cluster::of(1);
    let spread = |topic: &str, flags: &str, input: &str| {
        cluster.run(&format!("topic create {topic} -p 7")).ok();
        cluster.feed(&format!("topic produce {topic} {flags}"), input).ok();
        column(&cluster.json(&format!("topic describe {topic}"))["partitions"], "end_offset")
    };
    // The Java client sends the key "a" to partition 5 of 7, and "abc" to 4.
    assert_eq!(spread("hashed", "-K :", "a:1\nabc:2\na:3"), json!([0, 0, 0, 0, 1, 2, 0]));
    assert_eq!(spread("keyless", "", &numbers(0..14)), json!([2, 2, 2, 2, 2, 2, 2]));
    assert_eq!(spread("in-turn", "-k a --partitioner round-robin", &numbers(0..7)), json!([1, 1, 1, 1, 1, 1, 1]));
    assert_eq!(spread("fixed", "-k a -p 1", &numbers(0..3)), json!([0, 3, 0, 0, 0, 0, 0]));
    assert!(
        spread("random", "-k a --partitioner random", &numbers(0..2000)).as_array().unwrap().iter().all(|end| end != 0)
    );
    cluster.feed("topic produce fixed -p 7", "x").fails(1, "fixed has partitions 0 to 6, and no partition 7");
}

#[test]
fn a_file_saved_on_windows_gives_clean_keys_and_values() {
    let cluster = Cluster::of(1);
    let lines = [r#"{"id":"a\u00e9"}"#, r#"{"n":1, "id": 12345678901234567890123}"#, r#"{"id":null}"#];
    cluster.save("in.jsonl", format!("\u{feff}{}\r\n\r\n", lines.join("\r\n")));
    cluster.run("topic produce t in.jsonl --key-field id").ok();
    let records = cluster.records("t");
    assert_eq!(column(&records, "key"), json!(["aé", "12345678901234567890123", null]));
    assert_eq!(column(&records, "value"), json!(lines));
}

#[test]
fn a_bad_line_is_named_and_stops_a_file_before_its_first_record() {
    let cluster = Cluster::of(1);
    cluster.save("in.txt", "a:1\n\nb 2\nc:3\n");
    cluster
        .run("topic produce t in.txt -K :")
        .fails(1, "nothing was produced: in.txt, line 3: it has no key separator");
    cluster.run("topic produce t in.txt --key-field id").fails(1, "in.txt, line 1: it is not one JSON object");
    cluster.run("topic produce t missing.txt").fails(1, "cannot read missing.txt");
    assert_eq!(cluster.records("t"), json!([]));

    cluster
        .feed("topic produce t -K :", "a:1\nb 2\nc:3\n")
        .fails(1, "after producing 1 record to t: standard input, line 2");
    assert_eq!(cluster.run("topic consume t -e -K =").ok(), "a=1\n");

    cluster.run("topic create latest -c cleanup.policy=compact").ok();
    cluster.feed("topic produce latest", "x").fails(1, "line 1: a compacted topic needs a key");
}

#[test]
fn a_missing_topic_is_not_created_against_the_clusters_wish() {
    let mut cluster = Cluster::new(1);
    cluster.start(1, "--set auto.create.topics.enable=false");
    cluster.await_health();
    cluster.feed("topic produce t", "x").fails(1, "create it with `skidway topic create`");
}

#[test]
fn consume_piped_into_produce_keeps_everything() {
    let cluster = Cluster::of(1);
    let input = r#"{"timestamp":1000,"key":{"base64":"/wA="},"value":"two\nlines","headers":[{"key":"h","value":null}]}
                   {"timestamp":2000,"key":"","value":null}"#;
    cluster.feed("topic produce t --records -H from=test", input).ok();
    cluster.feed("topic produce copy --records", cluster.run("topic consume t -e --format json").ok()).ok();
    let added = json!({"key": "from", "value": "test"});
    let expected = json!([
        {"topic": "copy", "partition": 0, "offset": 0, "timestamp": 1000, "key": {"base64": "/wA="},
         "value": "two\nlines", "headers": [{"key": "h", "value": null}, added]},
        {"topic": "copy", "partition": 0, "offset": 1, "timestamp": 2000, "key": "", "value": null, "headers": [added]},
    ]);
    assert_eq!(cluster.records("copy"), expected);
    cluster.feed("topic produce t --records", r#"{"user":"x"}"#).fails(1, "unknown field `user`");
}

#[test]
fn positions_choose_what_is_read() {
    let cluster = Cluster::of(1);
    let input: String = (0..10).map(|n| format!("{{\"timestamp\":{},\"value\":\"{n}\"}}\n", n * 1000)).collect();
    cluster.feed("topic produce t --records", input).ok();
    let read = |flags| cluster.run(&format!("topic consume t {flags}")).ok();
    assert_eq!(read("--from 3 --until 6"), numbers(3..6));
    assert_eq!(read("--from -2 -e"), numbers(8..10));
    assert_eq!(read("--from -99 -n 2"), numbers(0..2));
    assert_eq!(read("--from @1970-01-01T00:00:04.5Z --until @7000"), numbers(5..7));
    assert_eq!([read("--from @-1h -e"), read("--from end -e")], ["", ""]);
    cluster.run("topic consume missing").fails(1, "there is no topic \"missing\"");
}

#[test]
fn only_committed_records_are_read_unless_asked_otherwise() {
    let cluster = Cluster::of(1);
    cluster.run("topic create t").ok();
    assert_eq!(Transaction::begin(&cluster, "a", "t", "aborted").end(false), None);
    assert_eq!(Transaction::begin(&cluster, "b", "t", "committed").end(true), None);
    assert_eq!(cluster.run("topic consume t -n 1").ok(), "committed\n");
    let _open = Transaction::begin(&cluster, "c", "t", "open");
    assert_eq!(cluster.run("topic consume t -e").ok(), "committed\n");
    assert_eq!(cluster.run("topic consume t -e --isolation read_uncommitted").ok(), "aborted\ncommitted\nopen\n");
}

#[test]
fn typed_lines_flow_at_once_and_a_closed_pipe_ends_quietly() {
    let cluster = Cluster::of(1);
    cluster.run("topic create t").ok();
    let mut producer =
        Process(cluster.command("topic produce t").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    let mut consumer =
        Process(cluster.command("topic consume t").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let (mut keyboard, mut screen) =
        (producer.0.stdin.take().unwrap(), BufReader::new(consumer.0.stdout.take().unwrap()).lines());
    for line in ["one", "two"] {
        writeln!(keyboard, "{line}").unwrap();
        assert_eq!(screen.next().unwrap().unwrap(), line);
    }
    drop(screen);
    eventually("the idle consumer ended", || consumer.0.try_wait().unwrap().is_some());
    let complaint = std::io::read_to_string(consumer.0.stderr.take().unwrap()).unwrap();
    assert_eq!((consumer.0.wait().unwrap().code(), complaint.as_str()), (Some(0), ""));
}

#[test]
fn producer_and_consumer_follow_a_partition_whose_leader_is_killed() {
    let mut cluster = Cluster::of(3);
    cluster.run("topic create t -r 3").ok();
    let mut producer =
        Process(cluster.command("topic produce t").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    let mut consumer = Process(cluster.command("topic consume t -n 2000").stdout(Stdio::piped()).spawn().unwrap());
    let (mut keyboard, mut screen) =
        (producer.0.stdin.take().unwrap(), BufReader::new(consumer.0.stdout.take().unwrap()));
    let leader = cluster.json("topic describe t")["partitions"][0]["leader"].as_u64().unwrap();
    let mut seen = String::new();
    keyboard.write_all(numbers(0..1).as_bytes()).unwrap();
    screen.read_line(&mut seen).unwrap();
    keyboard.write_all(numbers(1..1000).as_bytes()).unwrap();
    cluster.kill(leader as u16);
    keyboard.write_all(numbers(1000..2000).as_bytes()).unwrap();
    drop(keyboard);
    assert!(producer.0.wait().unwrap().success());
    assert_eq!(seen + &std::io::read_to_string(screen).unwrap(), numbers(0..2000));
    assert_eq!(cluster.json("topic describe t")["partitions"][0]["end_offset"], 2000);
}
