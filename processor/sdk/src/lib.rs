//! Jobs, SQL functions and partitioners for Skidway.
//!
//! A crate gathers them in a [`Module`] and names that in [`export!`]. Built for `wasm32-unknown-unknown`, it is what
//! `skidway job submit` deploys. The same source runs natively in an embedded node, and under the [`testing::Driver`].
//!
//! ```
//! use skidway_sdk::testing::Driver;
//! use skidway_sdk::{Job, Module, Sink, Source, Text, ValueState};
//!
//! const SEEN: ValueState<u64> = ValueState::new("seen");
//!
//! fn count_words(job: &Job) {
//!     job.source(Source::new("lines", Text))
//!         .flat_map(|line| line.split_whitespace().map(String::from).collect::<Vec<_>>())
//!         .key_by(|word| word.clone())
//!         .process_fn("count", |word, cx| {
//!             let count = SEEN.get(cx).unwrap_or(0) + 1;
//!             SEEN.set(cx, &count);
//!             cx.emit(format!("{word} {count}"));
//!         })
//!         .sink(Sink::new("counts", Text));
//! }
//!
//! fn module() -> Module {
//!     Module::new().job(count_words)
//! }
//! skidway_sdk::export!(module);
//!
//! let mut driver = Driver::new(module);
//! driver.send("lines", Text, &"to be to".to_owned());
//! assert_eq!(driver.take("counts", Text), ["to 1", "be 1", "to 2"]);
//! ```
//!
//! Only [state](ValueState) and timers are saved: a function's own fields, and what a closure captures, start afresh
//! at each restart. A panic fails the job with its message. Times are milliseconds since 1970.

mod chain;
mod connect;
mod context;
mod data;
mod format;
mod function;
#[doc(hidden)]
pub mod interface;
mod job;
mod keyed;
mod module;
mod partitioner;
mod process;
mod sink;
mod source;
mod stage;
mod state;
mod stream;
pub mod testing;
mod window;

pub use connect::{BroadcastConnected, BroadcastStream, Connect};
pub use context::{BroadcastContext, Context, KeyedContext, SideOutput, TaskContext, Timer};
pub use data::{Data, Either, Raw};
pub use format::{Bytes, Decoder, Encoder, Json, Text};
pub use function::{SqlFunction, SqlValue};
pub use job::Job;
pub use keyed::KeyedStream;
pub use module::Module;
pub use partitioner::{Outgoing, Partition};
pub use process::{Aggregate, BroadcastFunction, KeyedProcessFunction, ProcessFunction};
pub use sink::Sink;
pub use source::{Record, Source, Start, Watermarks};
pub use state::{AggregatingState, BroadcastState, ListState, MapState, OperatorList, ReducingState, ValueState};
pub use stream::Stream;
pub use window::{Window, Windowed, WindowedStream, Windows, trigger};

fn millis(duration: std::time::Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
