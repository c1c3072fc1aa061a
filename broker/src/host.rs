//! The seam between the broker and the world: clocks, randomness and tasks.
//!
//! Nothing else in the broker reads a clock, draws a random number or starts a task, so that a simulator can run a
//! whole cluster on one thread and replay it from a seed.

use std::pin::pin;

use futures_util::future::{BoxFuture, Either, select};
use tokio::sync::oneshot;
use uuid::Uuid;

/// Where a task runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Raft, the controller and heartbeats. Touches no file and takes no partition's lock, so a slow disk cannot delay it.
    Network,
    /// Clients' connections and requests. May read and write through the page cache, but leaves fsync to [`Host::run_blocking`].
    Io,
}

pub trait Host: Send + Sync + 'static {
    /// Milliseconds since an arbitrary start. Every timeout uses this clock.
    fn monotonic_ms(&self) -> u64;
    /// The same clock, as finely as it can be read. Only measurements use it.
    fn monotonic_us(&self) -> u64 {
        self.monotonic_ms() * 1000
    }
    /// Milliseconds since 1970. It may jump.
    fn wall_ms(&self) -> i64;
    fn random(&self) -> u64;
    fn sleep(&self, duration_ms: u64) -> BoxFuture<'static, ()>;
    fn spawn_boxed(&self, lane: Lane, task: BoxFuture<'static, ()>);
    /// Runs work that may wait on the disk for long, on a thread of its own.
    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>);
    /// Runs a compaction, always on the same thread. The allocator keeps what a thread has freed for that thread, so
    /// on a pool each would come to hold a table of keys.
    fn run_cleaning(&self, work: Box<dyn FnOnce() + Send>) {
        self.run_blocking(work);
    }
}

impl dyn Host {
    pub fn spawn(&self, lane: Lane, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_boxed(lane, Box::pin(task));
    }

    /// Starts `work` at once; it runs to its end even if the result is dropped.
    pub fn blocking<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = T> + Send + use<T, W> {
        let (sender, result) = oneshot::channel();
        self.run_blocking(Box::new(move || drop(sender.send(work()))));
        outcome(result)
    }

    /// As [`Self::blocking`], on the cleaner's thread.
    pub async fn cleaning<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, result) = oneshot::channel();
        self.run_cleaning(Box::new(move || drop(sender.send(work()))));
        outcome(result).await
    }

    /// The result of `work`, or `None` if it takes longer than `duration_ms`. Work that is ready sets no timer.
    pub async fn timeout<T>(&self, duration_ms: u64, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(async { self.sleep(duration_ms).await })).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }

    pub async fn timeout_at<T>(&self, deadline_ms: u64, work: impl Future<Output = T>) -> Option<T> {
        self.timeout(deadline_ms.saturating_sub(self.monotonic_ms()), work).await
    }

    /// A random id whose base64 form does not start with a dash, which tools would take for a flag.
    pub fn uuid(&self) -> Uuid {
        let bits = u128::from(self.random() >> 1) << 64 | u128::from(self.random());
        uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid()
    }
}

async fn outcome<T>(result: oneshot::Receiver<T>) -> T {
    match result.await {
        Ok(value) => value,
        // The host is stopping, and will drop this task too.
        Err(_) => std::future::pending().await,
    }
}
