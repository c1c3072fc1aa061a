//! The simulator's tests: random seeds, and scripted scenarios of the ways in which a replicated log loses data.

mod seeds;
