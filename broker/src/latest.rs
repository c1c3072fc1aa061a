//! A value that tasks can wait on. Unlike tokio's `watch`, it wakes them in a repeatable order.

use parking_lot::RwLock;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Latest<T> {
    value: RwLock<T>,
    changed: Notify,
}

impl<T: Clone> Latest<T> {
    pub fn new(value: T) -> Self {
        Self { value: RwLock::new(value), changed: Notify::new() }
    }

    pub fn get(&self) -> T {
        self.value.read().clone()
    }

    pub fn set(&self, value: T) {
        let _old = std::mem::replace(&mut *self.value.write(), value);
        self.changed.notify_waiters();
    }

    /// The first value seen that satisfies `wanted`. Values in between may be skipped.
    pub async fn wait_for(&self, mut wanted: impl FnMut(&T) -> bool) -> T {
        loop {
            let changed = self.changed.notified();
            let value = self.get();
            if wanted(&value) {
                return value;
            }
            changed.await;
        }
    }
}
