//! What a function can see and do in its turn. Each context derefs to the plainer one before it.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::chain::{Chain, Emitter, Outputs};
use crate::interface::{Store, entry, sortable, time_at};

/// A task's clocks, its place and its operator state.
pub struct TaskContext<'a> {
    pub(crate) store: &'a mut dyn Store,
    pub(crate) now_ms: i64,
    pub(crate) watermark: i64,
    pub(crate) place: (usize, usize),
}

impl TaskContext<'_> {
    /// Processing time: the node's wall clock when the task took its current batch.
    pub fn now(&self) -> i64 {
        self.now_ms
    }

    /// The event time up to and including which the input is taken to be complete. It is `i64::MIN` at first,
    /// and `i64::MAX` once a bounded input has ended.
    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// Which of the step's tasks this is, from 0.
    pub fn task_index(&self) -> usize {
        self.place.0
    }

    /// How many tasks the step has. Directly after a source, that is no more than the source has partitions.
    pub fn parallelism(&self) -> usize {
        self.place.1
    }

    pub(crate) fn reborrow(&mut self) -> TaskContext<'_> {
        TaskContext { store: &mut *self.store, now_ms: self.now_ms, watermark: self.watermark, place: self.place }
    }
}

/// Adds the means to emit.
pub struct Context<'a, Out> {
    pub(crate) task: TaskContext<'a>,
    pub(crate) emitter: Emitter<'a>,
    pub(crate) outputs: &'a mut Outputs<Out>,
}

impl<Out> Context<'_, Out> {
    /// The time of the value or the timer that is being processed, which is also that of all that is emitted.
    pub fn timestamp(&self) -> i64 {
        self.emitter.timestamp
    }

    pub fn emit(&mut self, value: Out) {
        (self.outputs.main)(value, &mut self.emitter);
    }

    /// Emits to the stream that [`Stream::side_output`](crate::Stream::side_output) gives, if the job takes that.
    pub fn emit_to<T: Clone + 'static>(&mut self, side: &SideOutput<T>, value: T) {
        for (name, chain) in self.outputs.sides.iter_mut().filter(|(name, _)| *name == side.name) {
            let chain = chain.downcast_mut::<Chain<T>>();
            chain.unwrap_or_else(|| panic!("the side output {name:?} has two types"))(value.clone(), &mut self.emitter);
        }
    }

    pub(crate) fn reborrow(&mut self) -> Context<'_, Out> {
        let emitter = Emitter { reply: &mut *self.emitter.reply, ..self.emitter };
        Context { task: self.task.reborrow(), emitter, outputs: self.outputs }
    }
}

/// Adds the key, its state and its timers.
pub struct KeyedContext<'a, K, Out> {
    pub(crate) context: Context<'a, Out>,
    pub(crate) key: &'a K,
    /// What follows the time in the name of the timer that is firing.
    pub(crate) timer_tag: &'a [u8],
}

impl<'a, K, Out> KeyedContext<'a, K, Out> {
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// A key has at most one timer of each kind for each millisecond. One whose time has passed fires after the batch.
    pub fn set_timer(&mut self, timer: Timer) {
        self.store.put(&timer.name(&[]), &[]);
    }

    pub fn delete_timer(&mut self, timer: Timer) {
        self.store.remove(&timer.name(&[]));
    }
}

/// Adds the right to change broadcast state.
pub struct BroadcastContext<'a, Out>(pub(crate) Context<'a, Out>);

macro_rules! derefs {
    ($(<$($parameter:ident),*> $outer:ty => $field:tt: $inner:ty;)*) => {$(
        impl<'a, $($parameter),*> Deref for $outer {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.$field
            }
        }

        impl<'a, $($parameter),*> DerefMut for $outer {
            fn deref_mut(&mut self) -> &mut $inner {
                &mut self.$field
            }
        }
    )*};
}

derefs! {
    <Out> Context<'a, Out> => task: TaskContext<'a>;
    <K, Out> KeyedContext<'a, K, Out> => context: Context<'a, Out>;
    <Out> BroadcastContext<'a, Out> => 0: Context<'a, Out>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// Fires when the watermark reaches this time. The end of a bounded input fires all of these, so one that always
    /// sets another must stop when the watermark is `i64::MAX`.
    EventTime(i64),
    /// Fires when the wall clock has passed this time, or as soon after as the job runs. Ending an input fires none.
    ProcessingTime(i64),
}

/// The length of a timer's name without its tag.
pub(crate) const TIMER_BYTES: usize = 9;

impl Timer {
    pub fn time(self) -> i64 {
        let (Self::EventTime(time) | Self::ProcessingTime(time)) = self;
        time
    }

    /// The name of its entry. The tag is empty for a function's own timer, and else the name of what it serves.
    pub(crate) fn name(self, tag: &[u8]) -> Vec<u8> {
        let kind = if matches!(self, Self::EventTime(_)) { entry::EVENT_TIMER } else { entry::PROCESSING_TIMER };
        [&[kind][..], &sortable(self.time()), tag].concat()
    }

    pub(crate) fn named(name: &[u8]) -> (Self, &[u8]) {
        let time = time_at(&name[1..]);
        let timer = if name[0] == entry::EVENT_TIMER { Self::EventTime(time) } else { Self::ProcessingTime(time) };
        (timer, &name[TIMER_BYTES..])
    }
}

/// Names a further output of a process function or a window.
pub struct SideOutput<T> {
    pub(crate) name: &'static str,
    of: PhantomData<fn(T)>,
}

impl<T> SideOutput<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, of: PhantomData }
    }
}
