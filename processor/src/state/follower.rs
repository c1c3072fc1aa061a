//! The thread that keeps one partition's store close behind its changelog, and off the path of the job's rows.

use std::convert::Infallible;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::tail::{Goal, Tail};
use crate::failure::contain;
use crate::host::race;
use crate::shared::Shared;
use crate::{Failure, Fetch, Host, Log, OffsetAt, Threads, block_on};

const READ_INTERVAL: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// How long a store that is being closed may go on reading.
const LAST_READ_TIMEOUT: Duration = Duration::from_secs(1);

const HOST: &dyn Host = &Threads;

pub(super) struct Follower {
    is_stopped: Arc<Shared<bool>>,
    thread: JoinHandle<Tail>,
}

impl Follower {
    /// What it has read is written this often, and whenever it fills the buffer or a task waits for it.
    pub fn start(mut tail: Tail, log: Arc<dyn Log>, checkpoint_interval: Duration) -> std::io::Result<Self> {
        let is_stopped = Arc::new(Shared::new(false));
        let theirs = is_stopped.clone();
        let thread = thread::Builder::new().name("job-store".into()).spawn(move || {
            let following = async { match follow(&mut tail, &*log, checkpoint_interval).await {} };
            block_on(race(theirs.until(|is_stopped| *is_stopped), following));
            tail
        })?;
        Ok(Self { is_stopped, thread })
    }

    /// Waits for a write that is under way. `None` if the thread panicked.
    pub fn stop(self) -> Option<Tail> {
        self.is_stopped.change(|is_stopped| *is_stopped = true);
        self.thread.join().ok()
    }
}

/// Leaves as little as it can for the next restore to replay.
pub(super) fn close(mut tail: Tail, log: &dyn Log) {
    block_on(HOST.timeout(LAST_READ_TIMEOUT, contain(read(&mut tail, log))));
    if let Err(failure) = checkpoint(&mut tail) {
        tracing::warn!("{failure}");
    }
}

async fn follow(tail: &mut Tail, log: &dyn Log, checkpoint_interval: Duration) -> Infallible {
    let (marks, mut backoff, mut checkpointed) = (tail.marks.clone(), READ_INTERVAL, Instant::now());
    loop {
        let round = async {
            read(tail, log).await?;
            if !tail.is_flushed() && checkpointed.elapsed() >= checkpoint_interval {
                checkpointed = Instant::now();
                checkpoint(tail)?;
            }
            match tail.offset().filter(|_| marks.are_awaited()) {
                Some(offset) => {
                    let growth = log.fetch(Fetch { partition: tail.partition, offset, max_bytes: 1 });
                    let answered = async {
                        marks.until_awaited(false).await;
                        Ok(())
                    };
                    race(async { growth.await.map(drop) }, answered).await
                }
                None => {
                    race(HOST.sleep(READ_INTERVAL.min(checkpoint_interval)), marks.until_awaited(true)).await;
                    Ok(())
                }
            }
        };
        match contain(round).await {
            Ok(()) => backoff = READ_INTERVAL,
            Err(failure) => {
                tracing::info!(changelog = %tail.partition.topic.0, "a local store is falling behind: {failure}");
                marks.fail(&failure);
                race(HOST.sleep(backoff), marks.until_awaited(true)).await;
                backoff = MAX_BACKOFF.min(backoff * 2);
            }
        }
    }
}

async fn read(tail: &mut Tail, log: &dyn Log) -> Result<(), Failure> {
    let as_of_ms = log.now_ms();
    let end = log.offset(tail.partition, OffsetAt::End).await?;
    if tail.stays_at(end, as_of_ms) {
        return Ok(());
    }
    let goal = Goal { end, as_of_ms: Some(as_of_ms), buffer_bytes: tail.copy.budget.buffer_bytes() };
    tail.catch_up(log, HOST, goal).await
}

fn checkpoint(tail: &mut Tail) -> Result<(), Failure> {
    let is_worthwhile = tail.copy.table.is_some() || tail.read_bytes > tail.copy.budget.trivial_bytes();
    if is_worthwhile && !tail.is_flushed() { tail.flush().map(drop) } else { Ok(()) }
}
