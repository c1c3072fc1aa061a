//! A broker and a processor joined into one node, with an HTTP API.

mod http;
mod node;

pub use node::{Node, NodeError, NodeOptions, Signals, serve};
