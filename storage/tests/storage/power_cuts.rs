//! Power is cut at every I/O step of each operation, with several seeds for what survives, and again during the
//! recovery that follows. The log must always reopen with everything that was flushed, and go on working.

use std::error::Error;

use fastrand::Rng;
use skidway_protocol::Offset;
use skidway_storage::StoreSettings;

use crate::batches::{idempotent, plain, show};
use crate::fixture::{COMPACT, Replica, store_settings};
use crate::model::Model;
use crate::{Context, scale};

type Outcome = Result<(), Box<dyn Error>>;

struct Scene {
    replica: Replica,
    model: Model,
    random: Rng,
}

impl Scene {
    fn new(settings: &str, seed: u64) -> Self {
        let limits = StoreSettings { max_open_files: 4, ..store_settings() };
        let replica = Replica::with_limits(&format!("index.interval.bytes=100 {settings}"), limits);
        Self { replica, model: Model::new(), random: Rng::with_seed(seed) }
    }

    fn append(&mut self, times: usize) -> Outcome {
        (0..times).try_for_each(|_| Ok(self.model.append(&mut self.replica, &mut self.random)?))
    }

    fn flush(&mut self) -> Outcome {
        let result = self.replica.flush();
        self.model.note_promises(&self.replica.log);
        Ok(result?)
    }

    fn commit_and_seal(&mut self, appends: usize) -> Outcome {
        self.append(appends)?;
        self.replica.log.set_high_watermark(Offset::MAX);
        self.replica.log.roll();
        self.flush()
    }

    fn truncate(&mut self, offset: Offset) -> Outcome {
        self.model.note_promises(&self.replica.log);
        self.model.allow_truncation(offset);
        self.replica.log.truncate_to(offset)?;
        self.model.truncate(offset);
        self.replica.lead(self.replica.epoch.0 + 1);
        Ok(())
    }

    fn check_power_cut(&self, seed: u64) {
        let (mut model, mut replica) = (self.model.clone(), self.replica.after_power_cut(seed).unwrap());
        model.check_recovered(&replica.log);
        assert_eq!([replica.files(".cleaned"), replica.files(".deleted"), replica.files(".tmp")].concat(), [""; 0]);
        replica.lead(replica.epoch.0 + 1);
        model.append(&mut replica, &mut Rng::with_seed(seed)).unwrap();
        replica.flush().unwrap();
        model.note_promises(&replica.log);
        assert_eq!(model.flushed, model.end());
        model.check_recovered(&replica.after_power_cut(seed).unwrap().log);
    }

    /// Cuts the power again at every `stride`th step of the recovery from a first cut.
    fn check_second_cuts(&self, seed: u64, stride: usize) {
        let cut = self.replica.disk.fork(seed);
        cut.cut_power();
        for step in (seed % stride as u64..).step_by(stride) {
            let _context = Context(format!("step {step} of recovery"));
            let disk = cut.fork(seed + step);
            disk.kill_after_steps(step);
            drop(self.replica.open_on(&disk));
            if disk.deaths() == 0 {
                return;
            }
            disk.cut_power();
            self.model.clone().check_recovered(&self.replica.open_on(&disk).unwrap().log);
        }
    }
}

/// Returns the number of steps in the operation's shortest run.
fn cut_at_every_step(settings: &str, prepare: fn(&mut Scene) -> Outcome, operate: fn(&mut Scene) -> Outcome) -> u64 {
    let steps_of = |history| {
        for step in 0.. {
            let mut scene = Scene::new(settings, history);
            prepare(&mut scene).unwrap();
            scene.model.note_promises(&scene.replica.log);
            scene.replica.disk.kill_after_steps(step);
            let result = operate(&mut scene);
            scene.model.note_promises(&scene.replica.log);
            for seed in step * 3..step * 3 + 3 {
                let _context = Context(format!("history {history}, step {step}, seed {seed}"));
                scene.check_power_cut(seed);
            }
            let _context = Context(format!("history {history}, step {step}"));
            scene.check_second_cuts(step, if scale() > 1 { 1 } else { 6 });
            if scene.replica.disk.deaths() == 0 {
                result.unwrap();
                return step;
            }
        }
        unreachable!()
    };
    (0..scale()).map(steps_of).min().unwrap()
}

#[test]
fn appending_to_a_new_log() {
    let operate = |scene: &mut Scene| (0..3).try_for_each(|_| scene.append(2).and_then(|()| scene.flush()));
    assert!(cut_at_every_step("", |_| Ok(()), operate) > 20);
}

#[test]
fn appending_and_checkpointing() {
    let operate = |scene: &mut Scene| {
        scene.append(2)?;
        scene.flush()?;
        scene.append(2)?;
        Ok(scene.replica.checkpoint()?)
    };
    assert!(cut_at_every_step("", |scene| scene.append(4).and_then(|()| scene.flush()), operate) > 12);
}

#[test]
fn rolling() {
    let operate = |scene: &mut Scene| (0..2).try_for_each(|_| scene.append(4).and_then(|()| scene.flush()));
    assert!(cut_at_every_step("segment.bytes=400", |scene| scene.append(2).and_then(|()| scene.flush()), operate) > 30);
}

#[test]
fn truncating_unflushed_records() {
    let prepare = |scene: &mut Scene| {
        scene.append(3)?;
        scene.flush()?;
        scene.append(8)
    };
    let operate = |scene: &mut Scene| {
        scene.truncate(scene.model.flushed + 4)?;
        scene.append(2)?;
        scene.flush()
    };
    assert!(cut_at_every_step("segment.bytes=600", prepare, operate) > 20);
}

#[test]
fn truncating_below_the_recovery_point() {
    let operate = |scene: &mut Scene| {
        scene.truncate(Offset(scene.model.end().0 / 3))?;
        scene.append(2)?;
        scene.flush()
    };
    assert!(
        cut_at_every_step("segment.bytes=700", |scene| scene.append(12).and_then(|()| scene.flush()), operate) > 20
    );
}

#[test]
fn compacting() {
    let prepare = |scene: &mut Scene| (0..4).try_for_each(|_| scene.commit_and_seal(3));
    let operate = |scene: &mut Scene| {
        scene.replica.compact_below(Offset::MAX)?;
        scene.replica.now_ms += 100;
        scene.commit_and_seal(1)?;
        Ok(scene.replica.compact_below(Offset::MAX).map(drop)?)
    };
    assert!(cut_at_every_step(&format!("{COMPACT} segment.bytes=1200"), prepare, operate) > 15);
}

#[test]
fn applying_retention() {
    let prepare = |scene: &mut Scene| {
        scene.commit_and_seal(3)?;
        scene.append(5)?;
        scene.replica.log.set_high_watermark(Offset::MAX);
        Ok(())
    };
    let operate = |scene: &mut Scene| {
        scene.replica.now_ms += 11;
        Ok(scene.replica.apply_retention()?)
    };
    assert!(cut_at_every_step("segment.bytes=600 retention.ms=10", prepare, operate) > 20);
}

#[test]
fn resetting_leaves_the_old_log_the_new_one_or_an_empty_one() {
    let mut leader = Replica::new("");
    leader.commit(idempotent(1, 0, 0, "a=1"));
    leader.log.advance_start_offset(Offset(1));
    let (start, snapshot) = leader.log.producer_snapshot_at_start().unwrap().run().unwrap();
    for step in 0.. {
        let mut replica = Replica::new("segment.bytes=100");
        replica.commit(plain("x=1"));
        replica.commit(plain("y=1"));
        replica.checkpoint().unwrap();
        replica.disk.kill_after_steps(step);
        let result = replica.log.reset_to(start, Some(&snapshot));
        for seed in 0..8 {
            let log = &replica.after_power_cut(seed).unwrap().log;
            let found = (log.start_offset().0, log.end_offset().0, log.producers().count(), &*show(log));
            let is_untouched = result.is_err() && [(0, 2, 0, "0:x=1 1:y=1"), (0, 0, 0, "")].contains(&found);
            assert!(found == (1, 1, 1, "") || is_untouched, "step {step}, seed {seed}: {found:?}");
        }
        if result.is_ok() {
            return;
        }
    }
}
