//! Whole jobs, run against a log in memory that can crash, lose its tail and hold transactions open.

mod failures;
mod memory_log;
mod plans;
mod running;
mod sinks;
mod sources;
mod windows;
