//! A value that work on any thread can change and wait on. Waiters wake in a repeatable order.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Shared<T>(Mutex<(T, Vec<Waker>)>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new((value, Vec::new())))
    }

    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.0.lock().0)
    }

    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut locked = self.0.lock();
        let (result, waiting) = (change(&mut locked.0), std::mem::take(&mut locked.1));
        drop(locked);
        waiting.into_iter().for_each(Waker::wake);
        result
    }

    /// Tries `take` now and after each change, until it gives something. What it changes itself wakes nobody.
    pub async fn wait<R>(&self, mut take: impl FnMut(&mut T) -> Option<R>) -> R {
        poll_fn(|context| {
            let (value, waiting) = &mut *self.0.lock();
            let taken = take(value);
            if taken.is_none() && !waiting.iter().any(|waker| waker.will_wake(context.waker())) {
                waiting.push(context.waker().clone());
            }
            taken.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub async fn until(&self, mut holds: impl FnMut(&T) -> bool) {
        self.wait(|value| holds(value).then_some(())).await;
    }
}
