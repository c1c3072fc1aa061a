//! Jobs on nodes of their own, so that a scenario can break a job's node or its logs' nodes apart.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;
use skidway_broker::metadata::TRANSACTIONS_TOPIC;
use skidway_node::{JobState, JobView};
use skidway_protocol::NodeId;
use skidway_simulator::{Fate, Spec};

use crate::stage::{A, B, C, Stage, TOPIC, play, spec};

const JOB: &str = "sums";
const OUT: &str = "out";
const LOGS: [NodeId; 3] = [A, B, C];
const HOSTS: [NodeId; 3] = [NodeId(5), NodeId(6), NodeId(7)];
const KEYS: i64 = 6;

const TABLES: &str = "
CREATE TABLE ticks (n INT, ts AS TO_TIMESTAMP_LTZ(n * 1000, 3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'kafka', 'topic' = 't', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE sums (total INT) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
";
/// Windows of twelve ticks, with two for each of six keys.
const SUMS: &str = "
INSERT INTO sums SELECT SUM(n) FROM TUMBLE(TABLE ticks, DESCRIPTOR(ts), INTERVAL '12' SECOND)
GROUP BY MOD(n, 6), window_start, window_end";

fn apart() -> Spec {
    Spec { nodes: 7, job_nodes: HOSTS.into(), ..spec() }.set("job.rebalance.delay.ms", -1)
}

/// What the first `windows` windows give, sorted.
fn sums(windows: i64) -> Vec<i64> {
    (0..windows).flat_map(|window| (0..KEYS).map(move |key| 2 * (window * 12 + key) + KEYS)).collect()
}

fn nodes_of(job: &JobView) -> BTreeSet<NodeId> {
    job.tasks.iter().map(|task| task.node).collect()
}

impl Stage {
    /// The job runs at parallelism 3, and every log that it needs is on A, B and C and led by A.
    async fn start_job(&self, statement: &str) -> JobView {
        self.create(&LOGS, &[]).await;
        self.client.create_topic(OUT, &[&LOGS.map(|node| node.0)], &[]).await;
        let job = self.submit(JOB, &format!("{TABLES}{statement}"), 3).await;
        for topic in [&job.changelog[..], TRANSACTIONS_TOPIC] {
            self.gather(topic, &LOGS).await;
        }
        self.running().await
    }

    async fn running(&self) -> JobView {
        self.job_where(JOB, "it runs", |job| job.state == JobState::Running).await
    }

    async fn tick(&self, ticks: Range<i64>) {
        let values: Vec<_> = ticks.map(|n| format!(r#"{{"n":{n}}}"#)).collect();
        self.client.write(self.leader().await, (TOPIC, 0), &values).await.unwrap();
    }

    async fn has_read(&self, records: u64) -> JobView {
        self.job_where(JOB, "its input is committed", |job| job.counters.records_in == records).await
    }

    fn totals(&self) -> Vec<i64> {
        let total = |value: &String| value.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
        let mut totals: Vec<_> = self.committed(OUT).concat().iter().map(total).collect();
        totals.sort_unstable();
        totals
    }

    /// Whether the job has written to the topic, and neither committed nor aborted.
    fn is_open(&self, topic: &str) -> bool {
        let open = |(id, _)| self.view(A, id).is_some_and(|log| log.last_stable < log.high_watermark);
        self.image().topic(topic).unwrap().states().any(open)
    }

    async fn ends_with_windows(&self, windows: i64) -> JobView {
        self.heal().await;
        let job = self.drain(JOB).await;
        assert_eq!(self.totals(), sums(windows));
        job
    }
}

#[test]
fn state_that_an_aborted_epoch_changed_is_not_counted_twice() {
    play(apart(), async |s| {
        let job = s.start_job(SUMS).await;
        s.tick(0..6).await;
        s.has_read(6).await;
        let undecided = s.hold_requests("EndJobTransaction", job.node.unwrap(), Fate::Lost);
        s.tick(6..15).await;
        s.until("the epoch is written", || undecided.has_caught() && s.is_open(OUT) && s.is_open(&job.changelog)).await;
        // The other two nodes live on, with all fifteen ticks in memory.
        s.kill(job.node.unwrap());
        s.has_read(15).await;
        s.tick(15..24).await;
        assert_eq!(s.ends_with_windows(2).await.counters.records_in, 24);
    });
}

#[test]
fn a_commit_with_no_answer_is_settled_and_never_guessed_at() {
    for was_decided in [false, true] {
        play(apart(), async move |s| {
            let coordinator = s.start_job(SUMS).await.node.unwrap();
            s.tick(0..6).await;
            s.has_read(6).await;
            let silence = match was_decided {
                true => s.hold_replies("EndJobTransaction", coordinator, Fate::Lost),
                false => s.hold_requests("EndJobTransaction", coordinator, Fate::Lost),
            };
            s.tick(6..15).await;
            let job = s.job_where(JOB, "it has given the commit up", |job| job.restarts > 0).await;
            assert_eq!((job.node, s.totals()), (Some(coordinator), sums(was_decided.into())));
            silence.lift();
            s.tick(15..24).await;
            assert_eq!(s.ends_with_windows(2).await.counters.records_in, 24);
        });
    }
}

#[test]
fn a_restore_waits_for_the_markers_of_a_commit_that_was_decided() {
    play(apart(), async |s| {
        let job = s.start_job(SUMS).await;
        s.gather(&job.changelog, &[B, C, A]).await;
        let unmarked = s.hold_requests("WriteMarkers", A, Fate::Reset);
        s.tick(0..15).await;
        s.until("the output is visible", || unmarked.has_caught() && s.totals() == sums(1) && !s.is_open(OUT)).await;
        s.kill(job.node.unwrap());
        s.stays("nothing more is written", 15_000, || s.totals() == sums(1) && !s.is_open(OUT)).await;
        assert_eq!(s.job_where(JOB, "it answers", |_| true).await.state, JobState::Restarting);
        unmarked.lift();
        s.tick(15..24).await;
        assert_eq!(s.ends_with_windows(2).await.counters.records_in, 24);
    });
}

#[test]
fn the_watermark_is_restored_so_a_fired_window_stays_closed() {
    play(apart(), async |s| {
        s.start_job(SUMS).await;
        s.tick(0..15).await;
        s.has_read(15).await;
        HOSTS.into_iter().for_each(|node| s.kill(node));
        s.tick(0..6).await;
        s.tick(15..24).await;
        assert_eq!(s.ends_with_windows(2).await.counters.late_records, 6);
    });
}

#[test]
fn a_timer_is_restored_and_fires_with_no_more_input() {
    play(apart(), async |s| {
        let by_clock = "CREATE VIEW seen AS SELECT n, PROCTIME() AS arrived FROM ticks;
            INSERT INTO sums SELECT SUM(n) FROM TUMBLE(TABLE seen, DESCRIPTOR(arrived), INTERVAL '1' MINUTE)
            GROUP BY MOD(n, 6), window_start, window_end";
        s.start_job(by_clock).await;
        s.tick(0..12).await;
        s.has_read(12).await;
        HOSTS.into_iter().for_each(|node| s.kill(node));
        assert!(s.totals().is_empty());
        s.heal().await;
        s.until("the window has fired", || s.totals() == sums(1)).await;
    });
}

fn never_flushing() -> Spec {
    Spec { keeps_committed_records: false, ..apart() }.set("log.flush.scheduler.interval.ms", 600_000)
}

#[test]
fn input_that_a_commit_consumed_outlives_a_power_cut_everywhere() {
    play(never_flushing(), async |s| {
        s.start_job(SUMS).await;
        s.tick(0..15).await;
        s.has_read(15).await;
        assert!(LOGS.into_iter().all(|node| s.log(node).flushed.0 == 15));
        s.node_ids().into_iter().for_each(|node| s.cut_power(node));
        s.heal().await;
        s.tick(15..24).await;
        assert_eq!(s.ends_with_windows(2).await.counters.records_in, 24);
    });
}

#[test]
fn input_that_a_power_cut_took_before_its_commit_is_forgotten_and_its_offsets_are_read_again() {
    play(never_flushing(), async |s| {
        let job = s.start_job(SUMS).await;
        let unflushed = s.hold_requests("MakeDurable", job.node.unwrap(), Fate::Reset);
        s.tick(100..115).await;
        s.until("the epoch is written", || unflushed.has_caught() && s.is_open(OUT)).await;
        // The job's nodes keep their power, and what they have read.
        LOGS.into_iter().for_each(|node| s.lose_tail(node));
        LOGS.into_iter().for_each(|node| s.start(node));
        s.healthy().await;
        s.tick(0..24).await;
        assert_eq!(s.ends_with_windows(2).await.counters.records_in, 24);
    });
}

#[test]
fn a_node_that_was_paused_in_a_commit_wakes_and_commits_nothing() {
    for (kind, is_coordinator) in [("Append", true), ("EndJobTransaction", true), ("Append", false)] {
        play(apart(), async move |s| {
            let job = s.start_job(SUMS).await;
            let node = HOSTS.into_iter().find(|node| (job.node == Some(*node)) == is_coordinator).unwrap();
            // Its request is still on its way when the job has moved on.
            let late = s.hold_requests(kind, node, Fate::Arrives { after_ms: 8000 });
            s.tick(0..15).await;
            s.until("it is in the commit", || late.has_caught()).await;
            s.pause(node);
            late.lift();
            assert!(!nodes_of(&s.has_read(15).await).contains(&node));

            s.freeze_metadata(node);
            s.resume(node);
            s.tick(15..27).await;
            s.has_read(27).await;
            s.stays("the output is exact", 20_000, || s.totals() == sums(2) && !s.is_open(OUT)).await;
            s.tick(27..36).await;
            assert_eq!(s.ends_with_windows(3).await.counters.records_in, 36);
        });
    }
}

#[test]
fn a_change_of_leaders_even_in_a_commit_restarts_no_task() {
    play(apart(), async |s| {
        let job = s.start_job(SUMS).await;
        let slow = s.hold(Fate::Arrives { after_ms: 3000 }, |message| message.kind == "Append" && message.is_reply);
        s.tick(0..15).await;
        s.until("the epoch is written", || slow.has_caught() && s.is_open(OUT)).await;
        slow.lift();
        s.kill(A);
        s.has_read(15).await;
        s.tick(15..24).await;
        let later = s.has_read(24).await;
        assert_eq!((later.restarts, later.tasks), (job.restarts, job.tasks));
        s.ends_with_windows(2).await;
    });
}

#[test]
fn an_update_that_overtakes_the_one_before_leaves_none_of_its_state() {
    play(apart(), async |s| {
        let wider = format!(
            "CREATE TABLE again (n INT) WITH ('connector' = 'kafka', 'topic' = 't', 'format' = 'json');
             CREATE TABLE nowhere (n INT) WITH ('connector' = 'blackhole');
             EXECUTE STATEMENT SET BEGIN {SUMS}; INSERT INTO nowhere SELECT n FROM again; END;"
        );
        let coordinator = s.start_job(&wider).await.node.unwrap();
        let update = async |statements: &str| while s.update(JOB, &format!("{TABLES}{statements}")).await.is_err() {};
        let slow_commits = || s.hold_replies("EndJobTransaction", coordinator, Fate::Arrives { after_ms: 3000 });
        s.tick(0..6).await;
        s.has_read(12).await;

        let dropping = slow_commits();
        update(SUMS).await;
        s.until("the table's positions are dropped", || dropping.has_caught()).await;
        update(&wider).await;
        dropping.lift();
        let starting = slow_commits();
        s.until("they are written again", || starting.has_caught()).await;
        update(SUMS).await;
        starting.lift();

        s.job_where(JOB, "it runs in its last form", |job| job.pending.is_none()).await;
        s.tick(6..24).await;
        s.ends_with_windows(2).await;
    });
}

#[test]
fn a_delivery_that_is_sent_twice_takes_effect_once() {
    play(apart(), async |s| {
        let job = s.start_job(SUMS).await;
        let world = s.world.clone();
        s.hold(Fate::Reset, move |message| message.kind == "TaskMessage" && message.is_reply && world.chance(0.5));
        for first in (0..24).step_by(3) {
            s.tick(first..first + 3).await;
        }
        assert_eq!(s.has_read(24).await.restarts, job.restarts);
        s.ends_with_windows(2).await;
    });
}

#[test]
fn tasks_leave_a_stopping_node_without_a_restart_and_spread_onto_it_when_it_is_back() {
    play(apart().set("job.rebalance.delay.ms", 2000), async |s| {
        let job = s.start_job(SUMS).await;
        assert_eq!(nodes_of(&job), HOSTS.into());
        let node = HOSTS.into_iter().find(|node| job.node != Some(*node)).unwrap();
        s.tick(0..15).await;
        s.stop(node).await;
        s.job_where(JOB, "it runs on two nodes", |job| nodes_of(job).len() == 2).await;
        s.start(node);
        let spread = s.job_where(JOB, "it runs on three nodes", |job| nodes_of(job).len() == 3).await;
        assert_eq!(spread.restarts, job.restarts);
        s.tick(15..24).await;
        s.ends_with_windows(2).await;
    });
}

#[test]
fn sources_start_at_their_leaders_and_new_jobs_on_the_least_loaded_nodes() {
    play(Spec { job_nodes: LOGS.into(), ..spec() }, async |s| {
        s.client.create_topic(TOPIC, &[&[C.0], &[A.0], &[B.0], &[C.0]], &[]).await;
        let sql = format!("{TABLES}{SUMS}");
        let mut taken = BTreeSet::new();
        for name in ["one", "two", "three"] {
            taken.extend(nodes_of(&s.submit(name, &sql, 1).await));
        }
        assert_eq!(taken, LOGS.into());

        let job = s.submit(JOB, &sql, 3).await;
        let sources = job.tasks.iter().filter(|task| !task.partitions.is_empty());
        let sources: Vec<_> = sources.map(|task| (task.node, task.partitions.join(" "))).collect();
        assert_eq!(sources, [(C, "t-0 t-3".into()), (A, "t-1".into()), (B, "t-2".into())]);
    });
}

#[test]
fn bytes_that_are_no_message_harm_no_job() {
    play(apart(), async |s| {
        let job = s.start_job(SUMS).await;
        let broker = s.broker(A).unwrap();
        for length in 0..600 {
            let noise =
                (0..length % 60).map(|_| if s.world.chance(0.5) { s.world.random(..4) } else { s.world.random(..256) });
            let bytes: Bytes = [length as u8 % 3].into_iter().chain(noise.map(|byte| byte as u8)).collect();
            assert!(broker.message_tasks(s.world.pick(&HOSTS), bytes).await.unwrap().is_some());
        }
        s.tick(0..24).await;
        assert_eq!(s.has_read(24).await.restarts, job.restarts);
        s.ends_with_windows(2).await;
    });
}
