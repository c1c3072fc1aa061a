//! The protocol crate, tested through its public API.

mod batches;
mod client;
mod codecs;
mod corruption;
mod guard;
mod partitioner;
mod samples;
mod scram;
mod transactions;
