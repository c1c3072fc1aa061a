//! Storage, tested through its public interface.
//!
//! `SKIDWAY_TEST_SCALE=N` multiplies the seeds of the randomized tests and the keys of the compaction test.
//! `SKIDWAY_TEST_SEED=N` starts the random histories at that seed.

mod batches;
mod compaction;
mod disk_faults;
mod fixture;
mod lookups;
mod model;
mod power_cuts;
mod producers;
mod random_histories;
mod real_files;
mod replication;
mod retention;
mod sim_disk;
mod store;

fn scale() -> u64 {
    std::env::var("SKIDWAY_TEST_SCALE").map_or(1, |text| text.parse().expect("SKIDWAY_TEST_SCALE is a number"))
}

/// Names what a randomized test was doing, if it fails.
struct Context(String);

impl Drop for Context {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed at: {}", self.0);
        }
    }
}
