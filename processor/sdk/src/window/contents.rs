//! What a window holds: one accumulator, or all of its values. Their entries' names begin with the window's `place`.

use std::marker::PhantomData;

use super::{Window, Windowed};
use crate::data::{decoded, encoded};
use crate::interface::Store;
use crate::{Aggregate, Context, Data, KeyedContext};

const WHAT: &str = "a window's saved contents";

pub(super) trait Contents<K, T>: Send + 'static {
    type Out: Clone + 'static;

    fn add(&self, store: &mut dyn Store, place: &[u8], value: T);

    /// Moves what is at `later` to `earlier`.
    fn merge(&self, store: &mut dyn Store, earlier: &[u8], later: &[u8]);

    /// Emits nothing if the window is empty.
    fn fire(&mut self, place: &[u8], window: Window, cx: &mut KeyedContext<'_, K, Self::Out>);
}

pub(super) trait Fold<T>: Send + 'static {
    type Accumulator: Data;
    type Out: Clone + 'static;

    fn add(&self, accumulator: Option<Self::Accumulator>, value: T) -> Self::Accumulator;

    fn merge(&self, earlier: Self::Accumulator, later: Self::Accumulator) -> Self::Accumulator;

    fn result(&self, accumulator: Self::Accumulator) -> Self::Out;
}

pub(super) struct Reducing<F>(pub F);

impl<T: Data, F: Fn(T, T) -> T + Send + 'static> Fold<T> for Reducing<F> {
    type Accumulator = T;
    type Out = T;

    fn add(&self, reduced: Option<T>, value: T) -> T {
        match reduced {
            Some(reduced) => self.0(reduced, value),
            None => value,
        }
    }

    fn merge(&self, earlier: T, later: T) -> T {
        self.0(earlier, later)
    }

    fn result(&self, reduced: T) -> T {
        reduced
    }
}

pub(super) struct Aggregating<A>(pub A);

impl<T, A: Aggregate<In = T, Out: Clone + 'static>> Fold<T> for Aggregating<A> {
    type Accumulator = A::Accumulator;
    type Out = A::Out;

    fn add(&self, accumulator: Option<A::Accumulator>, value: T) -> A::Accumulator {
        let mut accumulator = accumulator.unwrap_or_default();
        self.0.add(&mut accumulator, value);
        accumulator
    }

    fn merge(&self, earlier: A::Accumulator, later: A::Accumulator) -> A::Accumulator {
        self.0.merge(earlier, later)
    }

    fn result(&self, accumulator: A::Accumulator) -> A::Out {
        self.0.result(accumulator)
    }
}

pub(super) struct Folding<F>(pub F);

fn read<T: Data>(store: &dyn Store, place: &[u8]) -> Option<T> {
    store.get(place).map(|entry| decoded(entry.value(), WHAT))
}

impl<K: Data, T, F: Fold<T>> Contents<K, T> for Folding<F> {
    type Out = Windowed<K, F::Out>;

    fn add(&self, store: &mut dyn Store, place: &[u8], value: T) {
        let accumulator = self.0.add(read(store, place), value);
        store.put(place, &encoded(&accumulator));
    }

    fn merge(&self, store: &mut dyn Store, earlier: &[u8], later: &[u8]) {
        let both = [earlier, later].into_iter().filter_map(|place| read(store, place));
        if let Some(merged) = both.reduce(|earlier, later| self.0.merge(earlier, later)) {
            store.put(earlier, &encoded(&merged));
            store.remove(later);
        }
    }

    fn fire(&mut self, place: &[u8], window: Window, cx: &mut KeyedContext<'_, K, Self::Out>) {
        if let Some(accumulator) = read(cx.store, place) {
            let result = Windowed { key: cx.key.clone(), window, value: self.0.result(accumulator) };
            cx.emit(result);
        }
    }
}

pub(super) struct Buffering<F, U>(pub F, pub PhantomData<fn(U)>);

impl<K: Data, T: Data, U: Clone + 'static, F> Contents<K, T> for Buffering<F, U>
where
    F: FnMut(Windowed<K, Vec<T>>, &mut Context<'_, U>) + Send + 'static,
{
    type Out = U;

    fn add(&self, store: &mut dyn Store, place: &[u8], value: T) {
        store.push(place, &encoded(&value));
    }

    fn merge(&self, store: &mut dyn Store, earlier: &[u8], later: &[u8]) {
        while let Some(entry) = store.seek(later, later.len()) {
            store.push(earlier, entry.value());
            store.remove(entry.name());
        }
    }

    fn fire(&mut self, place: &[u8], window: Window, cx: &mut KeyedContext<'_, K, U>) {
        let value: Vec<T> =
            cx.store.scan(place.into(), place.len()).map(|entry| decoded(entry.value(), WHAT)).collect();
        if !value.is_empty() {
            self.0(Windowed { key: cx.key.clone(), window, value }, cx);
        }
    }
}
