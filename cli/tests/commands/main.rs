//! Every command, run as a process against real `skidway serve` processes.

mod cluster;
mod group;
mod log;
mod nodes;
mod records;
mod serve;
mod sql;
mod topic;
mod txn;
mod wire;
