//! The real world: threads, clocks and TCP.
//!
//! Network threads read requests and run Raft and heartbeats. I/O threads handle requests and write the replies, so
//! they alone wait for the page cache or `sendfile`. Every fsync runs on a third, elastic pool.

mod budget;
mod clients;
mod frames;
mod peers;
mod send;
mod server;
mod threads;

pub use server::{Server, ServerOptions};
