//! Windows over a keyed stream. They are a keyed process function like any other, with Flink's rules.

mod assigner;
mod contents;
mod operator;
pub mod trigger;

use std::marker::PhantomData;
use std::time::Duration;

pub use assigner::{Window, Windows};
use serde::{Deserialize, Serialize};

use self::contents::{Aggregating, Buffering, Contents, Folding, Reducing};
use self::operator::WindowOperator;
use self::trigger::{OnTime, Trigger};
use crate::{Aggregate, Context, Data, KeyedStream, SideOutput, Stream, millis};

/// A window's result. Its timestamp is the window's last millisecond, or in a global window that of what fired it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Windowed<K, V> {
    pub key: K,
    pub window: Window,
    pub value: V,
}

/// A stream from [`KeyedStream::window`].
///
/// ```
/// # use skidway_sdk::{testing::Driver, *};
/// # use std::time::Duration;
/// let mut driver = Driver::of(|job| {
///     let sales = Source::<(String, i64, u32)>::new("sales", Json).event_time(|(_, at, _)| *at);
///     job.source(sales.watermarks(Watermarks::monotonous()))
///         .map(|(shop, _, cents)| (shop, cents))
///         .key_by(|(shop, _)| shop.clone())
///         .window(Windows::tumbling(Duration::from_secs(60)))
///         .reduce("total", |(shop, a), (_, b)| (shop, a + b))
///         .map(|total| format!("{} {} {}", total.key, total.window.start, total.value.1))
///         .sink(Sink::new("totals", Text));
/// });
/// for sale in [("north", 1_000, 250), ("north", 59_999, 100), ("north", 60_000, 75)] {
///     driver.send("sales", Json, &sale);
/// }
/// assert_eq!(driver.take("totals", Text), ["north 0 350"]);
/// ```
#[must_use = "a stream does nothing until it reaches a sink"]
pub struct WindowedStream<K, T, R = OnTime> {
    stream: KeyedStream<K, T>,
    windows: Windows,
    trigger: R,
    lateness_ms: i64,
    late_output: Option<SideOutput<T>>,
}

impl<K, T> WindowedStream<K, T> {
    pub(crate) fn new(stream: KeyedStream<K, T>, windows: Windows) -> Self {
        Self { stream, windows, trigger: OnTime, lateness_ms: 0, late_output: None }
    }
}

impl<K: Data, T: Data, R: Trigger<T>> WindowedStream<K, T, R> {
    /// Replaces [`OnTime`], which fires a window at its end.
    pub fn trigger<Other: Trigger<T>>(self, trigger: Other) -> WindowedStream<K, T, Other> {
        let Self { stream, windows, lateness_ms, late_output, .. } = self;
        WindowedStream { stream, windows, trigger, lateness_ms, late_output }
    }

    /// Keeps an event-time window for this long after its end. Under [`OnTime`], each value that comes by then fires
    /// it again.
    pub fn allowed_lateness(self, lateness: Duration) -> Self {
        Self { lateness_ms: millis(lateness), ..self }
    }

    /// Sends the values that come after all their windows are gone to this side output. Without one they are dropped,
    /// and counted as `late_records`.
    pub fn late_output(self, side: &SideOutput<T>) -> Self {
        Self { late_output: Some(SideOutput::new(side.name)), ..self }
    }

    /// Keeps one value for each window.
    pub fn reduce(self, name: &str, reduce: impl Fn(T, T) -> T + Send + 'static) -> Stream<Windowed<K, T>> {
        self.holding(name, Folding(Reducing(reduce)))
    }

    /// Keeps one accumulator for each window.
    pub fn aggregate<A>(self, name: &str, aggregate: A) -> Stream<Windowed<K, A::Out>>
    where
        A: Aggregate<In = T, Out: Clone + 'static>,
    {
        self.holding(name, Folding(Aggregating(aggregate)))
    }

    /// Keeps all of a window's values, and gives them to `process` each time that it fires.
    pub fn process<U: Clone + 'static>(
        self,
        name: &str,
        process: impl FnMut(Windowed<K, Vec<T>>, &mut Context<'_, U>) + Send + 'static,
    ) -> Stream<U> {
        self.holding(name, Buffering(process, PhantomData))
    }

    fn holding<C: Contents<K, T>>(self, name: &str, contents: C) -> Stream<C::Out> {
        let Self { stream, windows, trigger, lateness_ms, late_output } = self;
        stream.process(name, WindowOperator { windows, trigger, contents, lateness_ms, late_output, key: PhantomData })
    }
}
