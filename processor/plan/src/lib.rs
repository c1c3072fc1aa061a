//! The job graph that front ends build and the runtime runs.
