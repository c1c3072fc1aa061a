//! Runs the production broker and its jobs on one thread, under seeded faults.
//!
//! A [`World`] is the executor and the clock. A [`Cluster`] puts real brokers in it, on simulated disks and a simulated
//! network, and checks the replication invariants after every step. [`run_seed`] adds clients and random faults, heals
//! everything, and audits what the clients were told against what the logs hold. [`run_job_seed`] does the same to a
//! job, and compares its output with that of a run without faults. The seed decides everything.

mod audit;
mod client;
mod cluster;
mod invariants;
mod job_run;
mod jobs;
mod nemesis;
mod network;
mod run;
mod workload;
mod world;

pub use audit::{Row, rows, table};
pub use client::{Client, checked, text};
pub use cluster::{Cluster, Spec};
pub use job_run::run_job_seed;
pub use network::{Fate, Message};
pub use run::{run_seed, simulate};
pub use world::World;
