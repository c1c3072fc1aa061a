//! A [`Host`] on tokio and the system's clocks.

use std::io;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use skidway_config::NodeSettings;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::host::{Host, Lane};

const MAX_DISK_THREADS: usize = 64;
const CLEANER_IDLE_LIMIT: Duration = Duration::from_secs(24 * 3600);
const SHUTDOWN_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Threads {
    network: Runtime,
    io: Runtime,
    /// Only its one blocking thread is used, which starts with the first compaction.
    cleaner: Runtime,
}

#[derive(Clone)]
pub(super) struct TokioHost {
    network: Handle,
    io: Handle,
    cleaner: Handle,
    started: Instant,
}

impl Threads {
    pub fn start(settings: &NodeSettings) -> io::Result<(Self, TokioHost)> {
        let pool = |name, threads: i32| {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(threads as usize).max_blocking_threads(MAX_DISK_THREADS).thread_name(name);
            builder.enable_all().build()
        };
        let mut cleaner = Builder::new_current_thread();
        cleaner.max_blocking_threads(1).thread_keep_alive(CLEANER_IDLE_LIMIT).thread_name("cleaner");
        let threads = Self {
            network: pool("network", settings.num_network_threads)?,
            io: pool("io", settings.num_io_threads)?,
            cleaner: cleaner.build()?,
        };
        let host = TokioHost {
            network: threads.network.handle().clone(),
            io: threads.io.handle().clone(),
            cleaner: threads.cleaner.handle().clone(),
            started: Instant::now(),
        };
        Ok((threads, host))
    }

    /// Drops every task. The timers go last, as the other threads use them.
    pub fn shut_down(self) {
        self.io.shutdown_timeout(SHUTDOWN_WAIT);
        self.cleaner.shutdown_timeout(SHUTDOWN_WAIT);
        self.network.shutdown_timeout(SHUTDOWN_WAIT);
    }
}

impl TokioHost {
    pub fn handle(&self, lane: Lane) -> &Handle {
        match lane {
            Lane::Network => &self.network,
            Lane::Io => &self.io,
        }
    }
}

impl Host for TokioHost {
    fn monotonic_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    fn monotonic_us(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }

    fn wall_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    fn random(&self) -> u64 {
        // The system's generator, less the few bits that a version 4 id fixes.
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        high ^ low
    }

    fn sleep(&self, duration_ms: u64) -> BoxFuture<'static, ()> {
        let _timers = self.network.enter();
        Box::pin(tokio::time::sleep(Duration::from_millis(duration_ms)))
    }

    fn spawn_boxed(&self, lane: Lane, task: BoxFuture<'static, ()>) {
        self.handle(lane).spawn(task);
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.io.spawn_blocking(work);
    }

    fn run_cleaning(&self, work: Box<dyn FnOnce() + Send>) {
        self.cleaner.spawn_blocking(work);
    }
}
