//! The traits that a job's own functions implement.

use std::marker::PhantomData;

use crate::{BroadcastContext, Context, Data, KeyedContext, TaskContext, Timer};

/// Takes a stream's values one by one, with state and timers for each key.
///
/// ```
/// use skidway_sdk::testing::Driver;
/// use skidway_sdk::*;
/// use std::time::Duration;
///
/// const DEADLINE: ValueState<i64> = ValueState::new("deadline");
///
/// /// Names each sensor that has been silent for a minute.
/// struct Silence;
///
/// impl KeyedProcessFunction for Silence {
///     type Key = String;
///     type In = String;
///     type Out = String;
///
///     fn process(&mut self, _sensor: String, cx: &mut KeyedContext<'_, String, String>) {
///         if let Some(deadline) = DEADLINE.get(cx) {
///             cx.delete_timer(Timer::ProcessingTime(deadline));
///         }
///         let deadline = cx.now() + 60_000;
///         DEADLINE.set(cx, &deadline);
///         cx.set_timer(Timer::ProcessingTime(deadline));
///     }
///
///     fn on_timer(&mut self, _timer: Timer, cx: &mut KeyedContext<'_, String, String>) {
///         DEADLINE.clear(cx);
///         let sensor = cx.key().clone();
///         cx.emit(sensor);
///     }
/// }
///
/// let mut driver = Driver::of(|job| {
///     let sensors = job.source(Source::new("heartbeats", Text)).key_by(String::clone);
///     sensors.process("silence", Silence).sink(Sink::new("silent", Text));
/// });
/// driver.send("heartbeats", Text, &"attic".to_owned());
/// driver.advance_clock(Duration::from_secs(61));
/// assert_eq!(driver.take("silent", Text), ["attic"]);
/// ```
pub trait KeyedProcessFunction: Send + 'static {
    type Key: Data;
    type In: Data;
    type Out: Clone + 'static;

    /// Called each time that a task starts, with its operator state restored.
    fn open(&mut self, _cx: &mut TaskContext<'_>) {}

    fn process(&mut self, value: Self::In, cx: &mut KeyedContext<'_, Self::Key, Self::Out>);

    /// A key's timers of each kind fire in the order of their times. What they emit has that time.
    fn on_timer(&mut self, _timer: Timer, _cx: &mut KeyedContext<'_, Self::Key, Self::Out>) {}
}

/// Takes a stream's values one by one, with state for each task.
pub trait ProcessFunction: Send + 'static {
    type In: Data;
    type Out: Clone + 'static;

    /// Called each time that a task starts, with its operator state restored.
    fn open(&mut self, _cx: &mut TaskContext<'_>) {}

    fn process(&mut self, value: Self::In, cx: &mut Context<'_, Self::Out>);
}

/// The other half of a process function that is connected to a broadcast stream. `Out` is that function's.
pub trait BroadcastFunction<Out> {
    type Broadcast: Data;

    /// Called in every task. All must make the same change to the [`BroadcastState`](crate::BroadcastState), as one
    /// task's is saved for all.
    fn on_broadcast(&mut self, value: Self::Broadcast, cx: &mut BroadcastContext<'_, Out>);
}

/// Folds values into an accumulator, for a window or an [`AggregatingState`](crate::AggregatingState).
pub trait Aggregate: Send + 'static {
    type In;
    type Accumulator: Data + Default;
    type Out;

    fn add(&self, accumulator: &mut Self::Accumulator, value: Self::In);

    /// Joins two sessions' accumulators.
    fn merge(&self, earlier: Self::Accumulator, later: Self::Accumulator) -> Self::Accumulator;

    fn result(&self, accumulator: Self::Accumulator) -> Self::Out;
}

pub(crate) struct FnProcess<F, In, Out>(pub F, pub PhantomData<fn(In, Out)>);

impl<F, In: Data, Out: Clone + 'static> ProcessFunction for FnProcess<F, In, Out>
where
    F: FnMut(In, &mut Context<'_, Out>) + Send + 'static,
{
    type In = In;
    type Out = Out;

    fn process(&mut self, value: In, cx: &mut Context<'_, Out>) {
        self.0(value, cx);
    }
}

pub(crate) struct FnKeyedProcess<F, K, In, Out>(pub F, pub PhantomData<fn(K, In, Out)>);

impl<F, K: Data, In: Data, Out: Clone + 'static> KeyedProcessFunction for FnKeyedProcess<F, K, In, Out>
where
    F: FnMut(In, &mut KeyedContext<'_, K, Out>) + Send + 'static,
{
    type Key = K;
    type In = In;
    type Out = Out;

    fn process(&mut self, value: In, cx: &mut KeyedContext<'_, K, Out>) {
        self.0(value, cx);
    }
}
