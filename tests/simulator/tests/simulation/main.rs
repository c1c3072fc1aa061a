//! The simulator's tests: random seeds, and scripted scenarios of the ways in which a replicated log loses data.

mod compaction;
mod coordinators;
mod disks;
mod elections;
mod fetch_sessions;
mod isr;
mod jobs;
mod placement;
mod producers;
mod quorum;
mod replication;
mod requests;
mod seeds;
mod stage;
