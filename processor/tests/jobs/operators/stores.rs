//! What a restart takes from a node's local store, and when it must not.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use skidway_plan::{Bound, GroupAggregateSpec, JobPlan, Operator, SourceSpec, WatermarkEmit};
use skidway_processor::Changelog;
use skidway_protocol::Offset;

use super::{calls, event_source, live_entries, table};
use crate::disks::Disks;
use crate::memory_log::{Crash, MemoryLog};
use crate::plans::{KEY, Pipeline};
use crate::running::{self, Running, run};

const TTL_MS: i64 = 1000;

/// A job that counts each key's rows, on a node that keeps its files.
struct Counting {
    log: MemoryLog,
    disks: Disks,
}

fn plan(ttl_ms: Option<i64>) -> JobPlan {
    let source = SourceSpec { bound: Bound::Unbounded, watermark: None, ..event_source("in", WatermarkEmit::Periodic) };
    let group = GroupAggregateSpec { keys: vec![KEY], aggregates: calls()[..1].into(), input_retracts: false };
    let mut plan = Pipeline::from(source).keyed(Operator::GroupAggregate(group), &[KEY]).changes();
    plan.settings.state_ttl_ms = ttl_ms;
    plan
}

impl Counting {
    /// It has had one row of each of 100 keys, and its node has stopped.
    fn new(budget_bytes: usize, ttl_ms: Option<i64>) -> Self {
        let log = running::log(1);
        let mut counting = Self { disks: Disks::new(&log, budget_bytes), log };
        counting.feed(counting.disks.run(plan(ttl_ms), 1), 0..100);
        counting.disks.close();
        counting.disks.crash();
        counting
    }

    /// Has `running` take one row of each of these keys, and stop.
    fn feed(&self, running: Running, keys: Range<i32>) {
        let rows: Vec<_> = keys.map(|key| json!({ "k": key.to_string() })).collect();
        let end = self.log.with(|state| {
            rows.chunks(10).for_each(|batch| state.partition("in", 0).produce(batch));
            state.committed("in").len() as i64
        });
        self.log.wait_until(|state| state.mirror.values().any(|offset| offset.0 == end));
        running.stop();
    }

    /// Runs it on one more row of each key. Returns whether each changelog partition was read from its start.
    fn restart(&self, ttl_ms: Option<i64>) -> [bool; 2] {
        self.log.with(|state| state.least_fetched.clear());
        self.feed(self.disks.run(plan(ttl_ms), 1), 0..100);
        let from_start = |index| self.log.with(|state| state.least_fetched.get(&state.id("changelog", index)).copied());
        [0, 1].map(|index| from_start(index) == Some(Offset::ZERO))
    }

    #[track_caller]
    fn assert_counts(&self, count: i32, rows: usize) {
        let counts: Vec<Value> = self.log.with(|state| table(state).0.iter().map(|row| row[1].clone()).collect());
        assert_eq!(counts, vec![json!(count); rows]);
    }

    fn store(&self, index: i32) -> PathBuf {
        self.disks.path(0).join(format!("{}-{index}", self.log.with(|state| state.id("changelog", 0).topic.0)))
    }
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn a_restart_replays_only_the_tail_whether_or_not_the_state_fits() {
    for budget_bytes in [5000, 1 << 20] {
        let counting = Counting::new(budget_bytes, None);
        counting.feed(run(&counting.log, plan(None), 1), 0..100);
        // A tail without gaps is good at any age.
        counting.log.with(|state| state.elapsed_ms = 100 * Changelog::TOMBSTONE_RETENTION_MS);
        assert_eq!(counting.restart(None), [false; 2]);
        counting.assert_counts(3, 100);
    }
}

#[test]
fn a_recent_tail_may_have_been_compacted() {
    let counting = Counting::new(1 << 20, None);
    (0..2).for_each(|_| counting.feed(run(&counting.log, plan(None), 1), 0..100));
    counting.log.with(|state| (0..2).for_each(|index| state.partition("changelog", index).compact()));
    assert_eq!(counting.restart(None), [false; 2]);
    counting.assert_counts(4, 100);
}

#[test]
fn an_aborted_epoch_leaves_nothing_in_the_store() {
    let counting = Counting::new(0, None);
    counting.log.with(|state| state.crashes.extend([None, Some(Crash::WhileAppending)].repeat(3)));
    counting.restart(None);
    assert!(counting.log.with(|state| state.crashes.is_empty()));
    counting.restart(None);
    counting.assert_counts(3, 100);
}

#[test]
fn a_store_that_has_missed_deletions_is_rebuilt() {
    let counting = Counting::new(1 << 20, Some(TTL_MS));
    let elsewhere = run(&counting.log, plan(Some(TTL_MS)), 1);
    counting.log.with(|state| state.elapsed_ms = TTL_MS);
    counting.log.wait_until(|state| live_entries(state) == 0);
    elsewhere.stop();
    counting.log.with(|state| {
        state.elapsed_ms += Changelog::TOMBSTONE_RETENTION_MS;
        (0..2).for_each(|index| state.partition("changelog", index).compact());
    });
    // Without a time to live, state that came back would stay. An expired result is not retracted.
    assert_eq!(counting.restart(None), [true; 2]);
    counting.assert_counts(1, 200);
}

#[test]
fn a_store_that_is_ahead_of_its_changelog_is_rebuilt() {
    let counting = Counting::new(1 << 20, None);
    counting.log.with(|state| {
        (0..2).for_each(|index| state.partition("changelog", index).truncate(Offset::ZERO));
        state.create("out", 1);
    });
    counting.feed(run(&counting.log, plan(None), 1), 0..100);
    assert_eq!(counting.restart(None), [true; 2]);
    counting.assert_counts(3, 100);
}

#[test]
fn a_damaged_store_is_rebuilt() {
    let flip: fn(&Path) = |file| {
        let mut bytes = fs::read(file).unwrap();
        bytes[100] ^= 1;
        fs::write(file, bytes).unwrap();
    };
    for damage in [flip, |file| fs::write(file, b"").unwrap(), |file| fs::remove_file(file).unwrap()] {
        let counting = Counting::new(1 << 20, None);
        let tables = files(&counting.store(1)).into_iter().filter(|file| file.parent().unwrap().ends_with("1/tables"));
        assert!(tables.map(|file| damage(&file)).count() > 0);
        assert_eq!(counting.restart(None), [false, true]);
        counting.assert_counts(2, 100);
    }
}

#[test]
fn another_jobs_store_is_rebuilt() {
    let (counting, other) = (Counting::new(1 << 20, None), Counting::new(1 << 20, None));
    other.restart(None);
    other.disks.close();
    fs::remove_dir_all(counting.store(1)).unwrap();
    fs::rename(other.store(1), counting.store(1)).unwrap();
    assert_eq!(counting.restart(None), [false, true]);
    counting.assert_counts(2, 100);
}
