//! Two streams of different types into one step.

use crate::data::decoded;
use crate::interface::{Input, Routing};
use crate::stage::OnBroadcast;
use crate::{BroadcastFunction, Data, Either, KeyedProcessFunction, KeyedStream, ProcessFunction, Stream};

/// What [`Stream::connect`] and [`KeyedStream::connect`] accept.
pub trait Connect<Other> {
    type Connected;

    #[doc(hidden)]
    fn connect_to(&self, other: &Other) -> Self::Connected;
}

/// A stream from [`Stream::broadcast`].
#[must_use = "a stream does nothing until it reaches a sink"]
pub struct BroadcastStream<B>(pub(crate) Stream<B>);

impl<B: Data> BroadcastStream<B> {
    /// An ordinary stream, in which each task has every value.
    pub fn stream(&self) -> Stream<B> {
        self.0.gather("broadcast", vec![self.0.edge(Routing::Broadcast)])
    }
}

/// A stream and a broadcast one. Nothing orders the values of one against those of the other.
///
/// The watermark is the lesser of theirs, so a broadcast source that has few records needs
/// [`Watermarks::idle_after`](crate::Watermarks::idle_after), or event-time timers never fire.
#[must_use = "a stream does nothing until it reaches a sink"]
pub struct BroadcastConnected<S, B>(S, Stream<B>);

impl<S, B: Data> BroadcastConnected<S, B> {
    fn side<F: BroadcastFunction<Out, Broadcast = B>, Out>(&self) -> Option<(Input, OnBroadcast<F, Out>)> {
        let on_broadcast: OnBroadcast<F, Out> =
            |function, bytes, cx| function.on_broadcast(decoded(bytes, "a broadcast value"), cx);
        Some((self.1.edge(Routing::Broadcast), on_broadcast))
    }
}

impl<T: Data, B: Data> BroadcastConnected<Stream<T>, B> {
    pub fn process<F, Out: Clone + 'static>(&self, name: &str, function: F) -> Stream<Out>
    where
        F: ProcessFunction<In = T, Out = Out> + BroadcastFunction<Out, Broadcast = B>,
    {
        self.0.add_process(name, function, self.side())
    }
}

impl<K: Data, T: Data, B: Data> BroadcastConnected<KeyedStream<K, T>, B> {
    pub fn process<F, Out: Clone + 'static>(&self, name: &str, function: F) -> Stream<Out>
    where
        F: KeyedProcessFunction<Key = K, In = T, Out = Out> + BroadcastFunction<Out, Broadcast = B>,
    {
        self.0.add_process(name, function, self.side())
    }
}

impl<L: Data, R: Data> Connect<Stream<R>> for Stream<L> {
    type Connected = Stream<Either<L, R>>;

    fn connect_to(&self, other: &Stream<R>) -> Self::Connected {
        self.map(Either::Left).union(&other.map(Either::Right))
    }
}

impl<K: Data, L: Data, R: Data> Connect<KeyedStream<K, R>> for KeyedStream<K, L> {
    type Connected = KeyedStream<K, Either<L, R>>;

    fn connect_to(&self, other: &KeyedStream<K, R>) -> Self::Connected {
        self.beside(other)
    }
}

impl<T, B> Connect<BroadcastStream<B>> for Stream<T> {
    type Connected = BroadcastConnected<Self, B>;

    fn connect_to(&self, other: &BroadcastStream<B>) -> Self::Connected {
        BroadcastConnected(self.clone(), other.0.clone())
    }
}

impl<K, T, B> Connect<BroadcastStream<B>> for KeyedStream<K, T> {
    type Connected = BroadcastConnected<Self, B>;

    fn connect_to(&self, other: &BroadcastStream<B>) -> Self::Connected {
        BroadcastConnected(self.clone(), other.0.clone())
    }
}
