//! The host's side of the SDK: it turns a user's module into a plan, SQL functions and partitioners.
//!
//! A module is WebAssembly in a [`Sandbox`], or native code in the node's own binary. Both speak the same bytes, so
//! all but the call itself is shared. Nothing that a module says is trusted: each reply is checked before it is used.

mod code;
mod function;
mod lower;
mod native;
mod partitioner;
mod program;
mod stage;
mod state;
mod wasm;

pub use native::NativeModule;
pub use partitioner::Layout;
pub use program::{Program, Programs};
pub use skidway_plan::{Exported, Partitioner};
pub use skidway_sdk::Partition;
pub use wasm::{Limits, ModuleHash, Sandbox};
