//! Savepoints over HTTP. Any node takes or loads one, through the log alone and without the job's tasks.

mod lease;
mod restore;
mod take;

pub(super) use take::MAX_SAVEPOINTS;
