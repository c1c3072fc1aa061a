//! The seam between jobs and the machine: a clock, timers and threads.
//!
//! Nothing else in the runtime reads the monotonic clock, sleeps or starts a thread, so that a simulator can run
//! whole jobs on one thread and replay them from a seed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};

use crate::failure::contain;
use crate::shared::Shared;
use crate::{Failure, Pending};

/// Expressions are evaluated by recursion, and an overflow of the stack cannot be contained.
const STACK_BYTES: usize = 16 << 20;
#[cfg(target_os = "linux")]
const FAIR_TASKS_PER_CORE: usize = 4;

pub trait Host: Send + Sync {
    fn now(&self) -> Instant;

    /// Only for work that this host runs.
    fn sleep_until(&self, at: Instant) -> BoxFuture<'static, ()>;

    /// Runs work that may compute for long between its awaits, apart from all other work.
    fn spawn(&self, name: String, work: BoxFuture<'static, ()>) -> Result<(), Failure>;

    /// Holds the calling work up in the middle of a step, if other work goes on meanwhile. Only memory depends on it.
    fn stall(&self, until: BoxFuture<'_, ()>);

    /// Says that the calling work is one of this many tasks of its job here, which together should not crowd others out.
    fn be_one_of(&self, _tasks: usize) {}
}

impl dyn Host + '_ {
    pub fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.sleep_until(self.now() + duration)
    }

    /// The result of `work`, or `None` if it takes longer than `duration`.
    pub async fn timeout<T>(&self, duration: Duration, work: impl Future<Output = T>) -> Option<T> {
        race(async { Some(work.await) }, async {
            self.sleep(duration).await;
            None
        })
        .await
    }

    /// Starts `work` as [`Host::spawn`] does. Anything may await the result, and dropping that gives the work up.
    pub fn run<T: Send + 'static>(
        &self,
        name: &str,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Pending<'static, T> {
        let (result, wanted) = (Arc::new(Shared::new(None)), Wanted(Arc::new(Shared::new(true))));
        let (theirs, is_wanted, work) = (result.clone(), wanted.0.clone(), Box::pin(work));
        let work = async move {
            let finish = async {
                let done = contain(async { Ok(work.await) }).await;
                theirs.change(|result| *result = Some(done));
            };
            race(is_wanted.until(|is_wanted| !is_wanted), finish).await;
        };
        let started = self.spawn(name.into(), Box::pin(work));
        Box::pin(async move {
            let _wanted = wanted;
            started?;
            result.wait(Option::take).await
        })
    }
}

struct Wanted(Arc<Shared<bool>>);

impl Drop for Wanted {
    fn drop(&mut self) {
        self.0.change(|is_wanted| *is_wanted = false);
    }
}

/// Whichever ends first. `first` wins a tie. Both are boxed, as each level of nesting would double their size.
pub(crate) fn race<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> impl Future<Output = T> {
    select(Box::pin(first), Box::pin(second)).map(|(Either::Left((value, _)) | Either::Right((value, _)))| value)
}

/// The real [`Host`]: a thread for each piece of work, which keeps its own timers.
pub struct Threads;

impl Host for Threads {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep_until(&self, at: Instant) -> BoxFuture<'static, ()> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Box::pin(Timer(at, NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    fn spawn(&self, name: String, work: BoxFuture<'static, ()>) -> Result<(), Failure> {
        let started = thread::Builder::new().name(name).stack_size(STACK_BYTES).spawn(|| block_on(work));
        started.map(drop).map_err(|error| Failure::Fatal(format!("cannot start a thread for the job: {error}")))
    }

    fn stall(&self, until: BoxFuture<'_, ()>) {
        block_on(until);
    }

    /// Only Linux has a priority for each thread. Each step of it there is a fifth less of a contended core.
    #[cfg(target_os = "linux")]
    fn be_one_of(&self, tasks: usize) {
        let fair = thread::available_parallelism().map_or(1, usize::from) * FAIR_TASKS_PER_CORE;
        if tasks > fair {
            // Without it the job only takes more than its share.
            let _ = rustix::process::nice((tasks as f64 / fair as f64).log(1.25).ceil() as i32);
        }
    }
}

thread_local! {
    static TIMERS: RefCell<BTreeMap<(Instant, u64), Waker>> = const { RefCell::new(BTreeMap::new()) };
}

struct Timer(Instant, u64);

impl Future for Timer {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if Instant::now() >= self.0 {
            return Poll::Ready(());
        }
        TIMERS.with_borrow_mut(|timers| timers.insert((self.0, self.1), context.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let _ = TIMERS.try_with(|timers| timers.borrow_mut().remove(&(self.0, self.1)));
    }
}

struct Unpark {
    thread: Thread,
    is_woken: AtomicBool,
}

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_woken.swap(true, Ordering::AcqRel) {
            self.thread.unpark();
        }
    }
}

/// Runs `work` on this thread, with the timers of [`Threads`].
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let unpark = Arc::new(Unpark { thread: thread::current(), is_woken: AtomicBool::new(true) });
    let (waker, mut work) = (Waker::from(unpark.clone()), pin!(work));
    loop {
        let next = ring_due_timers();
        if !unpark.is_woken.swap(false, Ordering::AcqRel) {
            next.map_or_else(thread::park, thread::park_timeout);
        } else if let Poll::Ready(value) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return value;
        }
    }
}

/// Returns the time until the next one.
fn ring_due_timers() -> Option<Duration> {
    loop {
        let (at, _) = TIMERS.with_borrow(|timers| timers.keys().next().copied())?;
        let left = at.saturating_duration_since(Instant::now());
        if !left.is_zero() {
            return Some(left);
        }
        TIMERS.with_borrow_mut(BTreeMap::pop_first)?.1.wake();
    }
}
