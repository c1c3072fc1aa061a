//! `SIMULATOR_SEEDS` and `SIMULATOR_JOB_SEEDS` are each a count or a range such as `700..701`.
//! `SIMULATOR_LOG=1` prints the brokers' logs.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering};

use skidway_simulator::{run_job_seed, run_seed};

fn seeds(variable: &str, default: &str) -> Range<u64> {
    let text = std::env::var(variable).unwrap_or(default.to_owned());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_seed_keeps_the_invariants_and_heals() {
    run_all(seeds("SIMULATOR_SEEDS", "40"), run_seed);
}

#[test]
fn under_every_seed_a_job_commits_what_it_does_without_faults() {
    run_all(seeds("SIMULATOR_JOB_SEEDS", "20"), run_job_seed);
}

fn run_all(seeds: Range<u64>, run: fn(u64) -> u64) {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mine =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| seeds.contains(seed));
        let failed = mine.filter(|&seed| catch_unwind(|| run(seed)).is_err());
        failed.inspect(|seed| println!("seed {seed} failed")).take(10).collect::<Vec<_>>()
    };
    let failed: Vec<u64> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "seeds {failed:?} failed");
}

#[test]
fn a_seed_replays_exactly() {
    replays(4, run_seed);
}

#[test]
fn a_seed_with_a_job_replays_exactly() {
    replays(3, run_job_seed);
}

fn replays(seeds: u64, run: fn(u64) -> u64) {
    let traces: Vec<_> = (0..seeds).map(run).collect();
    let again = std::thread::spawn(move || (0..seeds).rev().map(run).collect::<Vec<_>>()).join().unwrap();
    assert_eq!(traces, again.into_iter().rev().collect::<Vec<_>>());
    assert_ne!(traces[0], traces[1]);
}
