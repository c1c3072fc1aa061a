//! Savepoints: one committed epoch of a job, as a file that any cluster can start a job from.
//!
//! The file is a copy of the changelog, in its order, so a later entry replaces an earlier one. Neither taking one
//! nor loading one holds more than a frame in memory. `docs/savepoints.md` describes the format.

mod format;
mod load;
mod take;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use format::{Entries, Framer, Parser, Part, SavepointError};
pub use load::Loader;
use serde::{Deserialize, Serialize};
use skidway_plan::State;
pub use take::{Outlet, take};

/// What a savepoint begins with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub job: String,
    /// For people. What the state means is in `states`.
    pub sql: String,
    pub parallelism: u16,
    pub key_groups: u16,
    pub states: Vec<State>,
    pub stored_columns: BTreeSet<u64>,
}

/// What it ends with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub epoch: u64,
    /// The job's counters as of that epoch.
    #[serde(flatten)]
    pub counters: crate::Counters,
}
