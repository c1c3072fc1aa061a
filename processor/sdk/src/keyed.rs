//! Streams whose values have a key, and the steps that keep state for each.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use crate::data::{LEFT, RIGHT};
use crate::interface::{Input, Routing, StageKind};
use crate::process::FnKeyedProcess;
use crate::stage::{Keyed, OnBroadcast};
use crate::trigger::{Count, Purging};
use crate::{
    Connect, Data, Either, Job, KeyedContext, KeyedProcessFunction, Stream, ValueState, WindowedStream, Windows,
};

/// Makes the edges that carry the stream, with each value after a prefix.
type Edges = Rc<dyn Fn(&[u8]) -> Vec<Input>>;

/// A stream from [`Stream::key_by`]. Each step on it has a name, unique in the job, under which its state is saved.
#[must_use = "a stream does nothing until it reaches a sink"]
pub struct KeyedStream<K, T> {
    job: Job,
    edges: Edges,
    types: PhantomData<(K, T)>,
}

impl<K, T> Clone for KeyedStream<K, T> {
    fn clone(&self) -> Self {
        Self { job: self.job.share(), edges: self.edges.clone(), types: PhantomData }
    }
}

impl<K: Data, T: Data> KeyedStream<K, T> {
    pub fn process<F: KeyedProcessFunction<Key = K, In = T>>(&self, name: &str, function: F) -> Stream<F::Out> {
        self.add_process(name, function, None)
    }

    /// [`Self::process`] for a closure, which has state but nothing to call when a timer fires.
    pub fn process_fn<U: Clone + 'static>(
        &self,
        name: &str,
        process: impl FnMut(T, &mut KeyedContext<'_, K, U>) + Send + 'static,
    ) -> Stream<U> {
        self.process(name, FnKeyedProcess(process, PhantomData))
    }

    /// Emits, for each value, the reduction of all of its key's values so far.
    pub fn reduce(&self, name: &str, reduce: impl Fn(T, T) -> T + Send + 'static) -> Stream<T> {
        self.process_fn(name, move |value, cx| {
            let state = ValueState::<T>::new("reduced");
            let reduced = match state.get(cx) {
                Some(earlier) => reduce(earlier, value),
                None => value,
            };
            state.set(cx, &reduced);
            cx.emit(reduced);
        })
    }

    pub fn window(&self, windows: Windows) -> WindowedStream<K, T> {
        WindowedStream::new(self.clone(), windows)
    }

    /// Windows of each `size` values of a key. Fewer than that, at the end of a bounded input, give no result.
    pub fn count_window(&self, size: u64) -> WindowedStream<K, T, Purging<Count>> {
        self.window(Windows::global()).trigger(Purging(Count::of(size)))
    }

    /// With a [`KeyedStream`] of the same key, gives a keyed stream of [`Either`]. With a
    /// [`BroadcastStream`](crate::BroadcastStream), lets one function take both.
    pub fn connect<Other>(&self, other: &Other) -> <Self as Connect<Other>>::Connected
    where
        Self: Connect<Other>,
    {
        self.connect_to(other)
    }

    pub(crate) fn new(stream: &Stream<T>, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        let (job, stream, key) = (stream.job.share(), stream.clone(), Arc::new(key));
        let edges = move |prefix: &[u8]| {
            let key = key.clone();
            vec![stream.keyed_edge(Routing::ByKey, prefix, move |value, _, out| key(value).encode(out))]
        };
        Self { job, edges: Rc::new(edges), types: PhantomData }
    }

    pub(crate) fn beside<U>(&self, other: &KeyedStream<K, U>) -> KeyedStream<K, Either<T, U>> {
        let sides = [(self.edges.clone(), LEFT), (other.edges.clone(), RIGHT)];
        let edges =
            move |prefix: &[u8]| sides.iter().flat_map(|(edges, side)| edges(&[prefix, &[*side]].concat())).collect();
        KeyedStream { job: self.job.share(), edges: Rc::new(edges), types: PhantomData }
    }

    pub(crate) fn add_process<F: KeyedProcessFunction<Key = K, In = T>>(
        &self,
        name: &str,
        function: F,
        broadcast: Option<(Input, OnBroadcast<F, F::Out>)>,
    ) -> Stream<F::Out> {
        let (input, on_broadcast) = broadcast.unzip();
        let inputs = (self.edges)(&[]).into_iter().chain(input).collect();
        let build = move |outputs| Box::new(Keyed { function, outputs, on_broadcast }) as _;
        self.job.add_stage(name, StageKind::Keyed, inputs, build)
    }
}
