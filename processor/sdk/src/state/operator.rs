//! State that belongs to a task, and not to a key.

use std::marker::PhantomData;

use super::Slot;
use crate::interface::entry;
use crate::{BroadcastContext, Data, TaskContext};

/// A list for each task of a process function.
pub struct OperatorList<T> {
    slot: Slot,
    of: PhantomData<fn(T)>,
}

impl<T: Data> OperatorList<T> {
    /// A task gets its own list back after a restart. When the number of tasks changes, the elements of all the lists
    /// are dealt out evenly, each to one task.
    pub const fn split(name: &'static str) -> Self {
        Self { slot: Slot::new(entry::SPLIT_LIST, name), of: PhantomData }
    }

    /// At every restart, each task gets the elements of all tasks. The function's `open` should keep only its own
    /// share, or the lists multiply.
    pub const fn union(name: &'static str) -> Self {
        Self { slot: Slot::new(entry::UNION_LIST, name), of: PhantomData }
    }

    /// The elements, each read as it is reached.
    pub fn iter(&self, cx: &TaskContext<'_>) -> impl Iterator<Item = T> {
        self.slot.values(cx)
    }

    pub fn get(&self, cx: &TaskContext<'_>) -> Vec<T> {
        self.iter(cx).collect()
    }

    pub fn push(&self, cx: &mut TaskContext<'_>, value: &T) {
        self.slot.append(cx, value);
    }

    /// Replaces the elements.
    pub fn set(&self, cx: &mut TaskContext<'_>, values: &[T]) {
        self.clear(cx);
        values.iter().for_each(|value| self.push(cx, value));
    }

    pub fn clear(&self, cx: &mut TaskContext<'_>) {
        self.slot.clear(cx);
    }
}

/// A map that is the same in every task. Any part of a function reads it, and only
/// [`on_broadcast`](crate::BroadcastFunction::on_broadcast) changes it.
pub struct BroadcastState<K, V> {
    slot: Slot,
    of: PhantomData<fn(K, V)>,
}

impl<K: Data, V: Data> BroadcastState<K, V> {
    pub const fn new(name: &'static str) -> Self {
        Self { slot: Slot::new(entry::BROADCAST, name), of: PhantomData }
    }

    pub fn get(&self, cx: &TaskContext<'_>, key: &K) -> Option<V> {
        self.slot.read(cx, &self.slot.name_of(key))
    }

    /// The entries, in the order of their keys' bytes. Each is read as it is reached.
    pub fn iter(&self, cx: &TaskContext<'_>) -> impl Iterator<Item = (K, V)> {
        self.slot.pairs(cx)
    }

    pub fn insert<Out>(&self, cx: &mut BroadcastContext<'_, Out>, key: &K, value: &V) {
        self.slot.write(cx, &self.slot.name_of(key), value);
    }

    pub fn remove<Out>(&self, cx: &mut BroadcastContext<'_, Out>, key: &K) {
        cx.store.remove(&self.slot.name_of(key));
    }

    pub fn clear<Out>(&self, cx: &mut BroadcastContext<'_, Out>) {
        self.slot.clear(cx);
    }
}
