//! Runs the production broker on one thread, under seeded faults.
