//! A single-threaded executor with a virtual clock. Which ready task runs next is drawn from the seed.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::{BoxFuture, Either, select};
use parking_lot::Mutex;

/// The owner of a task: one run of one node, or [`OUTSIDE`].
pub(crate) type Process = u64;
/// Clients, the network and the test itself, which never crash.
pub(crate) const OUTSIDE: Process = 0;
/// More steps than this with no time passing is a busy loop.
const MAX_STEPS_PER_INSTANT: u64 = 200_000;

#[derive(Clone)]
pub struct World(Arc<Mutex<State>>);

struct State {
    now_us: u64,
    random: fastrand::Rng,
    last_id: u64,
    tasks: BTreeMap<u64, Task>,
    ready: Vec<u64>,
    timers: BTreeMap<(u64, u64), Waker>,
    /// The tasks of each paused process that became ready meanwhile.
    paused: BTreeMap<Process, BTreeSet<u64>>,
    steps_this_instant: u64,
    trace: u64,
}

struct Task {
    process: Process,
    /// Away while it is being polled.
    future: Option<BoxFuture<'static, ()>>,
    waker: Waker,
    is_ready: bool,
}

struct TaskWaker(World, u64);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let state = &mut *self.0.0.lock();
        if let Some(task) = state.tasks.get_mut(&self.1).filter(|task| !task.is_ready) {
            task.is_ready = true;
            state.ready.push(self.1);
        }
    }
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        let (tasks, ready, timers, paused) = Default::default();
        let random = fastrand::Rng::with_seed(seed);
        Self(Arc::new(Mutex::new(State {
            now_us: 0,
            random,
            last_id: 0,
            tasks,
            ready,
            timers,
            paused,
            steps_this_instant: 0,
            trace: 0,
        })))
    }

    pub fn now_ms(&self) -> u64 {
        self.0.lock().now_us / 1000
    }

    pub(crate) fn now_us(&self) -> u64 {
        self.0.lock().now_us
    }

    /// Sums up every step so far: two runs with the same trace did the same things at the same times.
    pub fn trace(&self) -> u64 {
        self.0.lock().trace
    }

    pub fn random(&self, range: impl std::ops::RangeBounds<u64>) -> u64 {
        self.0.lock().random.u64(range)
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.0.lock().random.f64() < probability
    }

    pub fn pick<T: Clone>(&self, items: &[T]) -> T {
        items[self.random(..items.len() as u64) as usize].clone()
    }

    pub fn sleep(&self, duration_ms: u64) -> impl Future<Output = ()> + Send + Unpin + use<> {
        self.sleep_us(duration_ms.saturating_mul(1000))
    }

    pub(crate) fn sleep_us(&self, duration_us: u64) -> Sleep {
        let state = &mut *self.0.lock();
        state.last_id += 1;
        // Even a sleep of no length takes time, as it does on a real clock.
        Sleep { world: self.clone(), key: (state.now_us.saturating_add(duration_us.max(50)), state.last_id) }
    }

    pub async fn timeout<T>(&self, duration_ms: u64, work: impl Future<Output = T>) -> Option<T> {
        match select(std::pin::pin!(work), self.sleep(duration_ms)).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }

    /// Starts a task that belongs to no node, and gives its result. It runs on if that is dropped.
    pub fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        task: F,
    ) -> impl Future<Output = T> + Send + use<T, F> {
        let (sender, result) = tokio::sync::oneshot::channel();
        self.spawn_in(OUTSIDE, Box::pin(async move { drop(sender.send(task.await)) }));
        async move { result.await.expect("tasks outside the nodes run to their end") }
    }

    pub(crate) fn spawn_in(&self, process: Process, future: BoxFuture<'static, ()>) {
        let state = &mut *self.0.lock();
        state.last_id += 1;
        let waker = Arc::new(TaskWaker(self.clone(), state.last_id)).into();
        state.tasks.insert(state.last_id, Task { process, future: Some(future), waker, is_ready: true });
        state.ready.push(state.last_id);
    }

    pub(crate) fn new_process(&self) -> Process {
        let state = &mut *self.0.lock();
        state.last_id += 1;
        state.last_id
    }

    /// Drops the tasks of the processes that `is_doomed` picks.
    pub(crate) fn kill(&self, is_doomed: impl Fn(Process) -> bool) {
        // Dropping a task may wake or start others, so it happens outside the lock, and until none is left.
        loop {
            let doomed: Vec<_> = self.0.lock().tasks.extract_if(.., |_, task| is_doomed(task.process)).collect();
            if doomed.is_empty() {
                return;
            }
        }
    }

    pub(crate) fn pause(&self, process: Process) {
        self.0.lock().paused.entry(process).or_default();
    }

    pub(crate) fn resume(&self, process: Process) {
        let state = &mut *self.0.lock();
        state.ready.extend(state.paused.remove(&process).unwrap_or_default());
    }

    /// Polls one task, first letting time pass if none is ready, and gives its owner.
    pub(crate) fn step(&self) -> Process {
        let (id, process, mut future, waker) = loop {
            let mut guard = self.0.lock();
            let state = &mut *guard;
            if state.ready.is_empty() {
                let ((at_us, _), waker) = state.timers.pop_first().expect("every task waits, and no timer is set");
                if at_us > state.now_us {
                    (state.now_us, state.steps_this_instant) = (at_us, 0);
                }
                drop(guard);
                waker.wake();
                continue;
            }
            let id = state.ready.swap_remove(state.random.usize(..state.ready.len()));
            let Some(task) = state.tasks.get_mut(&id) else { continue };
            if let Some(held) = state.paused.get_mut(&task.process) {
                held.insert(id);
                continue;
            }
            task.is_ready = false;
            state.steps_this_instant += 1;
            assert!(state.steps_this_instant < MAX_STEPS_PER_INSTANT, "a task spins without letting time pass");
            state.trace = (state.trace ^ id ^ state.now_us << 24).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
            break (id, task.process, task.future.take().expect("one task runs at a time"), task.waker.clone());
        };
        let is_done = future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready();
        let mut state = self.0.lock();
        match state.tasks.get_mut(&id) {
            Some(task) if !is_done => task.future = Some(future),
            _ => {
                state.tasks.remove(&id);
                drop(state);
            }
        }
        process
    }
}

pub(crate) struct Sleep {
    world: World,
    key: (u64, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let mut state = self.world.0.lock();
        if state.now_us >= self.key.0 {
            return Poll::Ready(());
        }
        state.timers.insert(self.key, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.world.0.lock().timers.remove(&self.key);
    }
}
