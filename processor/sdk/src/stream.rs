//! Streams, and the steps that need no key.

use std::marker::PhantomData;

use crate::chain::{Chain, Consumers, Emitter, Sides};
use crate::interface::{Input, Routing, StageKind, Writer};
use crate::process::FnProcess;
use crate::stage::{OnBroadcast, Plain};
use crate::{BroadcastStream, Connect, Context, Data, Job, KeyedStream, ProcessFunction, SideOutput, Sink};

/// Values, each with a timestamp. Any number of steps may consume one stream, and each gets every value.
#[must_use = "a stream does nothing until it reaches a sink"]
pub struct Stream<T> {
    pub(crate) job: Job,
    pub(crate) stage: u32,
    pub(crate) consumers: Consumers<T>,
    /// Of a process function's or a window's own output.
    pub(crate) sides: Option<Sides>,
}

impl<T> Clone for Stream<T> {
    fn clone(&self) -> Self {
        Self { job: self.job.share(), stage: self.stage, consumers: self.consumers.clone(), sides: self.sides.clone() }
    }
}

impl<T: Clone + 'static> Stream<T> {
    pub fn map<U: Clone + 'static>(&self, mut map: impl FnMut(T) -> U + Send + 'static) -> Stream<U> {
        self.then(move |value, next, emitter| next(map(value), emitter))
    }

    /// Keeps the values for which `keep` is true.
    pub fn filter(&self, mut keep: impl FnMut(&T) -> bool + Send + 'static) -> Self {
        self.flat_map(move |value| keep(&value).then_some(value))
    }

    pub fn flat_map<I>(&self, mut map: impl FnMut(T) -> I + Send + 'static) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Clone + 'static>,
    {
        self.then(move |value, next, emitter| map(value).into_iter().for_each(|value| next(value, emitter)))
    }

    pub fn sink(&self, sink: Sink<T>) {
        sink.attach(self);
    }

    /// What the process function or the window that made this stream sends to `side`.
    pub fn side_output<U: Clone + 'static>(&self, side: &SideOutput<U>) -> Stream<U> {
        let sides = self.sides.as_ref().expect("side_output must directly follow a process function or a window");
        let stream = Stream { job: self.job.share(), stage: self.stage, consumers: Consumers::new(), sides: None };
        let (name, consumers) = (side.name, stream.consumers.clone());
        sides.borrow_mut().push(Box::new(move || (name, Box::new(consumers.finish()))));
        stream
    }

    fn then<U: Clone + 'static>(
        &self,
        mut step: impl FnMut(T, &mut Chain<U>, &mut Emitter<'_>) + Send + 'static,
    ) -> Stream<U> {
        let stream = Stream { job: self.job.share(), stage: self.stage, consumers: Consumers::new(), sides: None };
        let consumers = stream.consumers.clone();
        self.consumers.add(move || {
            let mut next = consumers.finish();
            Box::new(move |value, emitter| step(value, &mut next, emitter))
        });
        stream
    }
}

impl<T: Data> Stream<T> {
    /// Sends all values that have one key to one task, in their order.
    pub fn key_by<K: Data>(&self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T> {
        KeyedStream::new(self, key)
    }

    /// The values of both streams. Its watermark is the lesser of theirs.
    pub fn union(&self, other: &Self) -> Self {
        self.gather("union", vec![self.edge(Routing::Forward), other.edge(Routing::Forward)])
    }

    /// With a [`Stream`], gives a stream of [`Either`](crate::Either). With a [`BroadcastStream`], lets one function
    /// take both.
    pub fn connect<Other>(&self, other: &Other) -> <Self as Connect<Other>>::Connected
    where
        Self: Connect<Other>,
    {
        self.connect_to(other)
    }

    /// Sends every value to every task.
    pub fn broadcast(&self) -> BroadcastStream<T> {
        BroadcastStream(self.clone())
    }

    /// Sends each batch of values to the next task in turn.
    pub fn rebalance(&self) -> Self {
        self.gather("rebalance", vec![self.edge(Routing::Rebalance)])
    }

    /// Sends each value to a task at random.
    pub fn shuffle(&self) -> Self {
        // The host hashes keys, so a count is as good as a random number.
        let mut count = 0_u64;
        let scatter = move |_: &T, timestamp: i64, key: &mut Vec<u8>| {
            count += 1;
            Writer(key).i64(count as i64).i64(timestamp);
        };
        self.gather("shuffle", vec![self.keyed_edge(Routing::ByKey, &[], scatter)])
    }

    /// Runs a function that may have [operator state](crate::OperatorList), which is saved under `name`.
    pub fn process<F: ProcessFunction<In = T>>(&self, name: &str, function: F) -> Stream<F::Out> {
        self.add_process(name, function, None)
    }

    /// [`Self::process`] for a closure.
    pub fn process_fn<U: Clone + 'static>(
        &self,
        name: &str,
        process: impl FnMut(T, &mut Context<'_, U>) + Send + 'static,
    ) -> Stream<U> {
        self.process(name, FnProcess(process, PhantomData))
    }

    pub(crate) fn add_process<F: ProcessFunction<In = T>>(
        &self,
        name: &str,
        function: F,
        broadcast: Option<(Input, OnBroadcast<F, F::Out>)>,
    ) -> Stream<F::Out> {
        let (input, on_broadcast) = broadcast.unzip();
        let inputs = [self.edge(Routing::Forward)].into_iter().chain(input).collect();
        let build = move |outputs| Box::new(Plain { function, outputs, on_broadcast }) as _;
        self.job.add_stage(name, StageKind::Stateful, inputs, build)
    }

    /// A stage that passes on what its inputs send.
    pub(crate) fn gather(&self, name: &str, inputs: Vec<Input>) -> Self {
        let function = FnProcess(|value: T, cx: &mut Context<'_, T>| cx.emit(value), PhantomData);
        let build = move |outputs| Box::new(Plain { function, outputs, on_broadcast: None }) as _;
        self.job.add_stage(name, StageKind::Stateless, inputs, build)
    }

    pub(crate) fn edge(&self, routing: Routing) -> Input {
        self.keyed_edge(routing, &[], |_, _, _| {})
    }

    /// Ends the stream's stage at a new port. Each value is written after `prefix`.
    pub(crate) fn keyed_edge(
        &self,
        routing: Routing,
        prefix: &[u8],
        mut write_key: impl FnMut(&T, i64, &mut Vec<u8>) + Send + 'static,
    ) -> Input {
        let (port, prefix) = (self.job.graph().add_port(self.stage), prefix.to_vec());
        self.consumers.add(move || {
            Box::new(move |value: T, emitter| {
                let key = |out: &mut Vec<u8>| {
                    write_key(&value, emitter.timestamp, out);
                    true
                };
                let value = |out: &mut Vec<u8>| {
                    out.extend_from_slice(&prefix);
                    value.encode(out);
                    true
                };
                Writer(emitter.reply)
                    .row(port, emitter.row, Some(emitter.timestamp))
                    .written(key)
                    .written(value)
                    .u32(0);
            })
        });
        Input { stage: self.stage, port, routing }
    }
}
