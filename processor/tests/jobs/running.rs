//! Running a job on a thread of the test's.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use skidway_plan::JobPlan;
use skidway_processor::{Changelog, Control, Counters, Job, Limits, Log, Outcome, Phase, Stores, block_on};

use crate::memory_log::MemoryLog;
use crate::sites::sites;

/// Only a test that is going to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A log with the topics `in`, `out` and `changelog`.
pub fn log(input_partitions: i32) -> MemoryLog {
    let log = MemoryLog::default();
    log.with(|state| [("in", input_partitions), ("out", 3), ("changelog", 2)].map(|(name, n)| state.create(name, n)));
    log
}

/// A job whose epochs are tiny, so that a short input has many.
pub fn job(log: &MemoryLog, plan: JobPlan, parallelism: u16) -> Job {
    let changelog = Changelog { topic: log.topic("changelog").unwrap(), key_groups: 16 };
    let (min_epoch, max_epoch) = (Duration::ZERO, Duration::from_millis(5));
    let limits = Limits {
        epoch_bytes: 600,
        output_bytes: 1 << 30,
        min_epoch,
        max_epoch,
        firings_per_epoch: 3,
        state_bytes: 1 << 30,
    };
    Job { name: "test".into(), plan, parallelism, changelog, skip_lost: false, limits }
}

pub struct Running {
    pub control: Arc<Control>,
    phases: Receiver<()>,
    outcome: Receiver<Outcome>,
}

impl Running {
    pub fn start(log: &MemoryLog, job: Job) -> Self {
        Self::start_with(log, job, &[])
    }

    /// With these stores on the first nodes.
    pub fn start_with(log: &MemoryLog, job: Job, stores: &[Stores]) -> Self {
        let ((on_phase, phases), (on_end, outcome)) = (crossbeam_channel::unbounded(), crossbeam_channel::bounded(1));
        let control = Arc::new(Control::new(move || on_phase.send(()).unwrap_or_default()));
        let (log, theirs): (Arc<dyn Log>, _) = (Arc::new(log.clone()), control.clone());
        let sites = sites(&job, &log, stores);
        std::thread::spawn(move || on_end.send(block_on(job.run(&sites[0], &log, &theirs))));
        Self { control, phases, outcome }
    }

    /// Returns once the job's start offsets are committed.
    pub fn started(log: &MemoryLog, job: Job) -> Self {
        let running = Self::start(log, job);
        while running.control.status().phase != Phase::Running {
            running.phases.recv_timeout(PATIENCE).unwrap();
        }
        running
    }

    #[track_caller]
    pub fn outcome(&self) -> Outcome {
        self.outcome.recv_timeout(PATIENCE).unwrap()
    }

    #[track_caller]
    pub fn finish(self) -> Counters {
        assert_eq!(self.outcome(), Outcome::Finished);
        self.control.status().progress.unwrap().counters
    }

    #[track_caller]
    pub fn stop(self) -> Counters {
        self.control.stop();
        assert_eq!(self.outcome(), Outcome::Stopped);
        self.control.status().progress.unwrap().counters
    }

    #[track_caller]
    pub fn failure(self) -> String {
        match self.outcome() {
            Outcome::Failed(cause) => cause,
            other => panic!("the job did not fail: {other:?}"),
        }
    }
}

pub fn run(log: &MemoryLog, plan: JobPlan, parallelism: u16) -> Running {
    Running::start(log, job(log, plan, parallelism))
}
