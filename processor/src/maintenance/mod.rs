//! Work on a job's changelog and input that needs none of its tasks.

mod rewrite;
pub(crate) mod scan;

pub use rewrite::{Chores, do_chores};
