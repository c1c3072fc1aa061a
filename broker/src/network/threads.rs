//! A [`Host`] on tokio and the system's clocks.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use skidway_config::NodeSettings;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::host::{Host, Lane};

const MAX_DISK_THREADS: usize = 64;
const CLEANER_IDLE_LIMIT: Duration = Duration::from_secs(24 * 3600);
const RELIEF_INTERVAL: Duration = Duration::from_millis(20);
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
            builder
                .worker_threads(threads as usize)
                .max_blocking_threads(MAX_DISK_THREADS)
                .thread_name(name)
                .enable_all();
            builder
        };
        let (mut io, awake) = (pool("io", settings.num_io_threads), Arc::new(AtomicI32::new(settings.num_io_threads)));
        let count = |change| {
            let awake = awake.clone();
            move || _ = awake.fetch_add(change, Ordering::Relaxed)
        };
        io.on_thread_park(count(-1)).on_thread_unpark(count(1));
        let mut cleaner = Builder::new_current_thread();
        cleaner.max_blocking_threads(1).thread_keep_alive(CLEANER_IDLE_LIMIT).thread_name("cleaner");
        let network = pool("network", settings.num_network_threads).build()?;
        let threads = Self { network, io: io.build()?, cleaner: cleaner.build()? };
        threads.network.spawn(keep_sockets_watched(threads.io.handle().clone(), awake));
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

/// The thread that watches the sockets also serves what it finds, and tokio wakes no other to take its place. If it is
/// then held up by the disk, every connection would wait. An empty task wakes another, which goes on to watch them.
async fn keep_sockets_watched(io: Handle, awake: Arc<AtomicI32>) {
    loop {
        tokio::time::sleep(RELIEF_INTERVAL).await;
        if awake.load(Ordering::Relaxed) > 0 {
            io.spawn(async {});
        }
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

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;
    use std::sync::mpsc;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    /// Does `work` on an I/O thread once the returned socket is written to.
    fn when_written(host: &TokioHost, work: impl FnOnce() + Send + 'static) -> UnixStream {
        let (ours, theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(true).unwrap();
        host.io.spawn(async move {
            tokio::net::UnixStream::from_std(theirs).unwrap().readable().await.unwrap();
            work();
        });
        ours
    }

    #[test]
    fn a_thread_that_is_held_up_leaves_no_socket_unwatched() {
        let settings = NodeSettings::default();
        let (threads, host) = Threads::start(&settings).unwrap();
        let ((steps, taken), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        let held_up = steps.clone();
        let mut slow = when_written(&host, move || {
            held_up.send("held up").unwrap();
            let _ = released.recv();
        });
        let mut other = when_written(&host, move || steps.send("served").unwrap());
        let metrics = host.io.metrics();
        let is_parked = |worker| metrics.worker_park_unpark_count(worker) % 2 == 1;
        while metrics.global_queue_depth() > 0 || !(0..metrics.num_workers()).all(is_parked) {
            std::thread::yield_now();
        }
        slow.write_all(b".").unwrap();
        assert_eq!(taken.recv_timeout(PATIENCE), Ok("held up"));
        other.write_all(b".").unwrap();
        assert_eq!(taken.recv_timeout(PATIENCE), Ok("served"));
        drop(release);
        threads.shut_down();
    }
}
