//! Random histories of every operation and fault, with slow work overlapping in any order, checked against the model.

use std::error::Error;

use fastrand::Rng;
use skidway_protocol::Offset;
use skidway_storage::rules::Rule;
use skidway_storage::sim::{Counts, SimDisk};
use skidway_storage::{Compacted, Compaction, Flush, Flushed, StoreSettings};

use crate::batches::all_bytes;
use crate::fixture::{Replica, store_settings, topic};
use crate::model::Model;
use crate::{Context, scale};

enum Work {
    Flush(Flush),
    Flushed(Flushed),
    Compaction(Compaction),
    Compacted(Compacted),
}

struct History {
    replica: Replica,
    model: Model,
    random: Rng,
    work: Vec<Work>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let settings = topic(&format!(
            "cleanup.policy={} segment.bytes={} index.interval.bytes={} retention.bytes=4000 segment.ms=400 \
             min.cleanable.dirty.ratio=0.1 delete.retention.ms=30",
            ["delete", "compact", "compact,delete"][random.usize(..3)],
            [300, 1000, 100_000][random.usize(..3)],
            [0, 200, 4096][random.usize(..3)],
        ));
        let limits = StoreSettings {
            max_open_files: random.usize(1..20),
            checkpoint_bytes: [500, 1 << 20][random.usize(..2)],
            cleaner_buffer_bytes: [120, 1 << 20][random.usize(..2)],
            ..store_settings()
        };
        let replica = Replica::open(SimDisk::new(seed), settings, limits, 0).unwrap();
        Self { replica, model: Model::new(), random, work: Vec::new() }
    }

    fn run(mut self, steps: usize) -> (Counts, Vec<u8>) {
        for _ in 0..steps {
            self.replica.now_ms += self.random.i64(0..10);
            let (disk, deaths) = (self.replica.disk.clone(), self.replica.disk.deaths());
            let has_fault = self.random.u8(..12) == 0;
            match has_fault.then(|| self.random.u8(..4)) {
                Some(0) => disk.kill_after_steps(self.random.u64(..25)),
                Some(1) => disk.fail_after_steps(self.random.u64(..25)),
                Some(2) => disk.fail_after_syncs(self.random.u64(..5)),
                Some(_) => disk.set_capacity(Some(disk.used_bytes() + self.random.u64(..300))),
                None => {}
            }
            let result = self.step();
            self.model.note_promises(&self.replica.log);
            disk.set_capacity(None);
            if disk.deaths() > deaths || self.replica.log.is_fenced() || self.random.u8(..60) == 0 {
                self.crash();
            } else if result.is_err() {
                // A fault that does not fence the log must leave it whole.
                self.model.truncate(self.replica.log.end_offset());
                self.model.check(&self.replica.log);
                let _ = self.replica.store.check_free_space();
            } else if self.random.u8(..25) == 0 {
                self.model.check(&self.replica.log);
                Model::check_searches(&self.replica.log, &mut self.random);
            }
        }
        self.crash();
        (self.replica.disk.counts(), all_bytes(&self.replica.log))
    }

    fn step(&mut self) -> Result<(), Box<dyn Error>> {
        let Self { replica, model, random, work } = self;
        let (log, now_ms) = (&mut replica.log, replica.now_ms);
        match random.u8(..100) {
            0..32 => model.append(replica, random)?,
            32..42 => {
                // A marker that is lost must come back with the same outcome, which this model does not track.
                let most = if log.settings().cleanup_policy.compact { log.flushed_offset() } else { log.end_offset() };
                log.set_high_watermark(model.boundary_below(most - random.i64(0..4)));
            }
            42..50 => work.extend(log.plan_flush().map(Work::Flush)),
            50..53 => work.extend(log.plan_checkpoint().map(Work::Flush)),
            53..56 => work.extend(log.plan_retention(now_ms).map(Work::Flush)),
            56..63 => work.extend(log.plan_compaction(Offset::MAX, now_ms).map(Work::Compaction)),
            63..66 => {
                let offset = Offset(random.i64(model.committed.0..=model.end().0));
                model.allow_truncation(offset);
                log.truncate_to(offset)?;
                model.truncate(offset);
                replica.lead(replica.epoch.0 + 1);
            }
            66 => drop(log.advance_start_offset(log.start_offset() + random.i64(0..8))),
            67 => log.roll(),
            68 => replica.lead(replica.epoch.0 + 1),
            _ if work.is_empty() => replica.flush()?,
            _ => match work.swap_remove(random.usize(..work.len())) {
                Work::Flush(flush) => work.push(Work::Flushed(flush.run())),
                Work::Flushed(flushed) => log.finish_flush(flushed)?,
                Work::Compaction(compaction) => work.push(Work::Compacted(compaction.run())),
                Work::Compacted(compacted) => log.finish_compaction(compacted)?,
            },
        }
        Ok(())
    }

    fn crash(&mut self) {
        let disk = self.replica.disk.clone();
        loop {
            if self.random.bool() {
                disk.kill()
            } else {
                disk.cut_power()
            }
            if self.random.u8(..3) > 0 {
                break;
            }
            disk.kill_after_steps(self.random.u64(..30));
            drop(self.replica.open_on(&disk));
        }
        self.work.clear();
        self.replica.restart();
        self.model.check_recovered(&self.replica.log);
        self.replica.lead(self.replica.epoch.0 + 1);
    }
}

fn run(seed: u64) -> (Counts, Vec<u8>) {
    let _context = Context(format!("seed {seed}"));
    History::new(seed).run(250)
}

#[test]
fn the_log_agrees_with_its_model_through_every_operation_and_fault() {
    let first =
        std::env::var("SKIDWAY_TEST_SEED").map_or(0, |text| text.parse().expect("SKIDWAY_TEST_SEED is a number"));
    for seed in first..first + 100 * scale() {
        run(seed);
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..3 {
        assert_eq!(run(seed), run(seed));
    }
}

#[test]
fn the_model_notices_a_rule_that_is_switched_off() {
    for rule in [Rule::SyncDirectories, Rule::RebuildProducersOnTruncation] {
        let fails = |seed| std::panic::catch_unwind(|| rule.without(|| run(seed))).is_err();
        assert!((0..100).any(fails), "nothing failed without {rule:?}");
    }
}
