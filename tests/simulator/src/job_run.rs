//! One seed of a job under random faults.
//!
//! Producers feed a job while the nemesis strikes and the job is rescaled, and in half of the seeds updated. Then
//! everything heals and the job is drained. A second cluster of one node, with no fault, runs the same job at
//! parallelism 1 on whatever input the first ended up holding, and the two must have committed the same.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::{join_all, select};
use skidway_processor::Counters;
use skidway_protocol::NodeId;

use crate::audit::table;
use crate::client::Client;
use crate::cluster::{Cluster, PATIENCE_MS, Spec};
use crate::nemesis::Nemesis;
use crate::run::{LATEST_ARRIVAL_MS, RAMPAGE_MS, create_topics, random_spec, simulate};
use crate::workload::{EVENTS, TABLE};

const JOB: &str = "seeded";
const RESULTS: &str = "results";
const MAX_PARALLELISM: u64 = 5;

/// A row's time follows from its offset, so none is ever late, in whichever order the partitions are read.
const TABLES: &str = "
SET 'pipeline.max-parallelism' = '12';
CREATE TABLE events (
  k INT, n INT, `at` BIGINT METADATA FROM 'offset' VIRTUAL,
  ts AS TO_TIMESTAMP_LTZ(`at` * 1000, 3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND
) WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE results (what STRING, k INT, a BIGINT, b BIGINT)
  WITH ('connector' = 'kafka', 'topic' = 'results', 'format' = 'json');
CREATE TABLE totals (k INT, total BIGINT, kinds BIGINT, PRIMARY KEY (k) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'topic' = 'table', 'key.format' = 'json', 'value.format' = 'json');
CREATE TABLE again (k INT, n INT, negated AS -1 - k)
  WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE recounts (k INT, total BIGINT, counted BIGINT, PRIMARY KEY (k) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'topic' = 'table', 'key.format' = 'json', 'value.format' = 'json');
";

/// Updates remove it and add it again. It then reads from the start, so a total that outlived its removal ends too
/// high, and a position that did leaves the totals too low.
const RECOUNT: &str = "INSERT INTO recounts SELECT negated, SUM(n), COUNT(*) FROM again GROUP BY negated;";

/// Each seed runs some of them.
const STATEMENTS: [&str; 7] = [
    "INSERT INTO results SELECT 'copy', k, n, `at` FROM events;",
    "INSERT INTO totals SELECT k, SUM(n), COUNT(DISTINCT MOD(n, 5)) FROM events GROUP BY k;",
    "INSERT INTO results SELECT 'tumble', k, SUM(n), COUNT(*)
     FROM TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '7' SECOND) GROUP BY k, window_start, window_end;",
    "INSERT INTO results SELECT 'hop', k, SUM(n), MAX(`at`)
     FROM HOP(TABLE events, DESCRIPTOR(ts), INTERVAL '4' SECOND, INTERVAL '12' SECOND) GROUP BY k, window_start, window_end;",
    "INSERT INTO results SELECT 'session', k, SUM(n), MIN(`at`)
     FROM SESSION(TABLE events PARTITION BY k, DESCRIPTOR(ts), INTERVAL '3' SECOND) GROUP BY k, window_start, window_end;",
    "INSERT INTO results SELECT 'interval', l.k, l.n, r.n FROM events l JOIN events r
     ON l.k = r.k AND r.ts BETWEEN l.ts + INTERVAL '1' SECOND AND l.ts + INTERVAL '4' SECOND;",
    "INSERT INTO results SELECT 'twice', CAST(c AS INT), SUM(s), COUNT(*) FROM (
       SELECT window_time AS t, SUM(n) AS s, COUNT(*) AS c
       FROM TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '5' SECOND) GROUP BY k, window_start, window_end, window_time
     ) GROUP BY c, TUMBLE(t, INTERVAL '10' SECOND);",
];

#[derive(Debug, PartialEq)]
struct Output {
    /// Sorted.
    results: Vec<String>,
    totals: BTreeMap<String, String>,
    /// `None` if updates make the job read its input more than once.
    records_in: Option<u64>,
}

#[derive(Clone)]
struct Script {
    /// What the job starts and ends with.
    sql: String,
    /// What it is updated to and from, if anything.
    other: Option<String>,
}

/// Gives the run's trace.
pub fn run_job_seed(seed: u64) -> u64 {
    let mut random = fastrand::Rng::with_seed(seed);
    let statements = random.choose_multiple(STATEMENTS, 2).join("\n");
    let with = |more| format!("{TABLES}EXECUTE STATEMENT SET BEGIN\n{statements}\n{more}\nEND;");
    let script = match random.bool() {
        true => Script { sql: with(RECOUNT), other: Some(with("")) },
        false => Script { sql: with(""), other: None },
    };
    let (spec, survives_blackouts) = random_spec(seed);
    let spec = Spec { job_nodes: (1..=spec.nodes).map(NodeId).collect(), ..spec }
        .set("job.epoch.min.ms", [10, 200, 400][random.usize(..3)])
        .set("job.epoch.max.bytes", [400, 1 << 20][random.usize(..2)])
        .set("job.epoch.max.firings", [3, 1000][random.usize(..2)])
        .set("job.rebalance.delay.ms", 1000);

    let theirs = script.clone();
    let (input, output, trace) =
        simulate(seed, spec, move |cluster| async move { under_faults(cluster, &theirs, survives_blackouts).await });

    let alone = Spec { nodes: 1, voters: 1, job_nodes: vec![NodeId(1)], ..Spec::default() };
    let theirs = script.clone();
    let expected = simulate(seed, alone, move |cluster| async move { without_faults(cluster, &theirs, input).await });
    assert!(!expected.results.is_empty(), "nothing came of\n{statements}");
    assert_eq!(output, expected, "the output differs from that of a run without faults, of\n{statements}");
    trace
}

async fn under_faults(cluster: Cluster, script: &Script, survives_blackouts: bool) -> (Vec<Vec<String>>, Output, u64) {
    let (client, world) = (Client::new(&cluster), &cluster.world);
    create_topics(&client).await;
    client.create_topic(RESULTS, &[&[3, 1, 2], &[2, 3, 1]], &[]).await;
    cluster.submit(JOB, &script.sql, world.random(1..=MAX_PARALLELISM) as u16).await;

    let is_ending = Arc::new(AtomicBool::new(false));
    let producers: Vec<_> =
        (0..2).map(|index| world.spawn(produce(client.clone(), index, is_ending.clone()))).collect();
    let rescaler = world.spawn(rescale(cluster.clone(), is_ending.clone()));
    let updater = world.spawn(update_in_turn(cluster.clone(), script.clone(), is_ending.clone()));
    let mut nemesis = Nemesis::new(&cluster, survives_blackouts);
    nemesis.rampage(RAMPAGE_MS).await;
    nemesis.heal();
    is_ending.store(true, Ordering::Relaxed);

    let ending = async {
        join_all(producers).await;
        rescaler.await;
        updater.await;
        world.sleep(LATEST_ARRIVAL_MS).await;
        cluster.healthy().await;
        let deadline_ms = world.now_ms() + PATIENCE_MS;
        while let Err(cause) = cluster.update(JOB, &script.sql).await {
            assert!(world.now_ms() < deadline_ms, "the job cannot be updated: {cause}");
        }
        output(&cluster, script).await
    };
    // A node that was stopping when the faults ended has yet to be started.
    let keep_running = async {
        loop {
            cluster.node_ids().into_iter().for_each(|node| nemesis.revive(node));
            world.sleep(100).await;
        }
    };
    let (output, _) = select(Box::pin(ending), Box::pin(keep_running)).await.factor_first();
    (cluster.committed(EVENTS), output, world.trace())
}

async fn without_faults(cluster: Cluster, script: &Script, input: Vec<Vec<String>>) -> Output {
    let client = Client::new(&cluster);
    client.create_topic(EVENTS, &[&[1], &[1]], &[]).await;
    client.create_topic(RESULTS, &[&[1]], &[]).await;
    client.create_topic(TABLE, &[&[1]], &[]).await;
    for (values, index) in input.iter().zip(0..) {
        for values in values.chunks(50) {
            client.write(NodeId(1), (EVENTS, index), values).await.expect("nothing fails here");
        }
    }
    cluster.submit(JOB, &script.sql, 1).await;
    output(&cluster, script).await
}

async fn output(cluster: &Cluster, script: &Script) -> Output {
    let Counters { records_in, late_records, bad_records, .. } = cluster.drain(JOB).await.counters;
    assert_eq!((late_records, bad_records), (0, 0), "rows were dropped");
    let mut results = cluster.committed(RESULTS).concat();
    results.sort();
    Output { results, totals: table(cluster, TABLE, 0), records_in: script.other.is_none().then_some(records_in) }
}

/// Neither idempotent nor careful: whatever the partition ends up with is the input.
async fn produce(client: Client, index: i32, is_ending: Arc<AtomicBool>) {
    let world = &client.cluster.world;
    loop {
        let is_last = is_ending.load(Ordering::Relaxed);
        let row = |_| format!(r#"{{"k":{},"n":{}}}"#, world.random(..9), world.random(..1000));
        let values: Vec<_> = (0..world.random(1..6)).map(row).collect();
        if client.write(client.leader(EVENTS, index).await, (EVENTS, index), &values).await.is_ok() && is_last {
            return;
        }
        world.sleep(world.random(..400)).await;
    }
}

async fn rescale(cluster: Cluster, is_ending: Arc<AtomicBool>) {
    loop {
        cluster.world.sleep(cluster.world.random(..RAMPAGE_MS)).await;
        if is_ending.load(Ordering::Relaxed) {
            return;
        }
        let parallelism = cluster.world.random(1..=MAX_PARALLELISM) as u16;
        let _ = cluster.order(|jobs| async move { jobs.rescale(JOB, parallelism).await }).await;
    }
}

/// Some updates follow so closely that the job has not carried out the one before.
async fn update_in_turn(cluster: Cluster, Script { sql, other }: Script, is_ending: Arc<AtomicBool>) {
    let Some(other) = other else { return };
    for sql in [other, sql].iter().cycle() {
        let longest_ms = cluster.world.pick(&[100, RAMPAGE_MS / 2]);
        cluster.world.sleep(cluster.world.random(..longest_ms)).await;
        if is_ending.load(Ordering::Relaxed) {
            return;
        }
        let _ = cluster.update(JOB, sql).await;
    }
}
