//! State that belongs to the current key.

use std::marker::PhantomData;
use std::time::Duration;

use super::Slot;
use crate::interface::entry;
use crate::{Aggregate, Data, KeyedContext};

/// One value for each key.
///
/// Like each kind of state, this is only a name, so it can be a constant. Each step has its own state of that name.
///
/// ```
/// # use skidway_sdk::{testing::Driver, *};
/// # use std::time::Duration;
/// const SEEN: ValueState<()> = ValueState::new("seen").ttl(Duration::from_secs(3600));
///
/// let mut driver = Driver::of(|job| {
///     let ids = job.source(Source::new("ids", Text)).key_by(String::clone);
///     let fresh = ids.process_fn("deduplicate", |id, cx| {
///         if SEEN.get(cx).is_none() {
///             SEEN.set(cx, &());
///             cx.emit(id);
///         }
///     });
///     fresh.sink(Sink::new("fresh", Text));
/// });
/// for minutes in [0, 59, 2] {
///     driver.advance_clock(Duration::from_secs(60 * minutes));
///     driver.send("ids", Text, &"a".to_owned());
/// }
/// assert_eq!(driver.take("fresh", Text), ["a", "a"]);
/// ```
pub struct ValueState<T> {
    slot: Slot,
    of: PhantomData<fn(T)>,
}

/// A list for each key. Each element is saved, and expires, by itself.
pub struct ListState<T> {
    slot: Slot,
    of: PhantomData<fn(T)>,
}

/// A map for each key. Each entry is saved, and expires, by itself.
pub struct MapState<K, V> {
    slot: Slot,
    of: PhantomData<fn(K, V)>,
}

/// The reduction of the values that were added for each key.
pub struct ReducingState<T> {
    slot: Slot,
    reduce: fn(T, T) -> T,
}

/// The aggregate of the values that were added for each key.
pub struct AggregatingState<A> {
    slot: Slot,
    aggregate: A,
}

macro_rules! keyed_states {
    ($($state:ident<$($parameter:ident),+>),+) => {$(
        impl<$($parameter),+> $state<$($parameter),+> {
            /// What is written expires after this long by the wall clock, also while the job is stopped.
            /// It is then never read, and is freed soon after. Reading does not prolong it.
            #[must_use]
            pub const fn ttl(mut self, ttl: Duration) -> Self {
                let ttl_ms = ttl.as_millis();
                self.slot.ttl_ms = Some(if ttl_ms > i64::MAX as u128 { i64::MAX } else { ttl_ms as i64 });
                self
            }

            pub fn clear<Key, Out>(&self, cx: &mut KeyedContext<'_, Key, Out>) {
                self.slot.clear(cx);
            }
        }
    )+};
}

keyed_states!(ValueState<T>, ListState<T>, MapState<K, V>, ReducingState<T>, AggregatingState<A>);

impl<T: Data> ValueState<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { slot: Slot::new(entry::VALUE, name), of: PhantomData }
    }

    pub fn get<Key, Out>(&self, cx: &KeyedContext<'_, Key, Out>) -> Option<T> {
        self.slot.read(cx, &self.slot.prefix())
    }

    pub fn set<Key, Out>(&self, cx: &mut KeyedContext<'_, Key, Out>, value: &T) {
        self.slot.write(cx, &self.slot.prefix(), value);
    }
}

impl<T: Data> ListState<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { slot: Slot::new(entry::LIST, name), of: PhantomData }
    }

    /// The elements, in the order in which they were pushed. Each is read as it is reached.
    pub fn iter<Key, Out>(&self, cx: &KeyedContext<'_, Key, Out>) -> impl Iterator<Item = T> {
        self.slot.values(cx)
    }

    pub fn get<Key, Out>(&self, cx: &KeyedContext<'_, Key, Out>) -> Vec<T> {
        self.iter(cx).collect()
    }

    pub fn push<Key, Out>(&self, cx: &mut KeyedContext<'_, Key, Out>, value: &T) {
        self.slot.append(cx, value);
    }

    /// Replaces the elements.
    pub fn set<Key, Out>(&self, cx: &mut KeyedContext<'_, Key, Out>, values: &[T]) {
        self.clear(cx);
        values.iter().for_each(|value| self.push(cx, value));
    }
}

impl<K: Data, V: Data> MapState<K, V> {
    pub const fn new(name: &'static str) -> Self {
        Self { slot: Slot::new(entry::MAP, name), of: PhantomData }
    }

    pub fn get<Key, Out>(&self, cx: &KeyedContext<'_, Key, Out>, key: &K) -> Option<V> {
        self.slot.read(cx, &self.slot.name_of(key))
    }

    pub fn insert<Key, Out>(&self, cx: &mut KeyedContext<'_, Key, Out>, key: &K, value: &V) {
        self.slot.write(cx, &self.slot.name_of(key), value);
    }

    pub fn remove<Key, Out>(&self, cx: &mut KeyedContext<'_, Key, Out>, key: &K) {
        cx.store.remove(&self.slot.name_of(key));
    }

    /// The entries, in the order of their keys' bytes. Each is read as it is reached.
    pub fn iter<Key, Out>(&self, cx: &KeyedContext<'_, Key, Out>) -> impl Iterator<Item = (K, V)> {
        self.slot.pairs(cx)
    }
}

impl<T: Data> ReducingState<T> {
    pub const fn new(name: &'static str, reduce: fn(T, T) -> T) -> Self {
        Self { slot: Slot::new(entry::REDUCING, name), reduce }
    }

    pub fn get<Key, Out>(&self, cx: &KeyedContext<'_, Key, Out>) -> Option<T> {
        self.slot.read(cx, &self.slot.prefix())
    }

    pub fn add<Key, Out>(&self, cx: &mut KeyedContext<'_, Key, Out>, value: T) {
        let reduced = match self.get(cx) {
            Some(earlier) => (self.reduce)(earlier, value),
            None => value,
        };
        self.slot.write(cx, &self.slot.prefix(), &reduced);
    }
}

impl<A: Aggregate> AggregatingState<A> {
    pub const fn new(name: &'static str, aggregate: A) -> Self {
        Self { slot: Slot::new(entry::AGGREGATING, name), aggregate }
    }

    pub fn get<Key, Out>(&self, cx: &KeyedContext<'_, Key, Out>) -> Option<A::Out> {
        Some(self.aggregate.result(self.slot.read(cx, &self.slot.prefix())?))
    }

    pub fn add<Key, Out>(&self, cx: &mut KeyedContext<'_, Key, Out>, value: A::In) {
        let name = self.slot.prefix();
        let mut accumulator = self.slot.read(cx, &name).unwrap_or_default();
        self.aggregate.add(&mut accumulator, value);
        self.slot.write(cx, &name, &accumulator);
    }
}
