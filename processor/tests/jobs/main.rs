//! Whole jobs, run against a log in memory that can crash, lose its tail and hold transactions open.

mod connectors;
mod dead_letters;
mod disks;
mod failures;
mod memory_log;
mod operators;
mod plans;
mod running;
mod sinks;
mod sites;
mod sources;
mod watermarks;
mod windows;
