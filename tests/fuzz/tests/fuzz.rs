//! Each target on its seeds and on mutants of them, without a guide. `FUZZ_SEED` chooses other mutants.

use std::panic::catch_unwind;

use skidway_fuzz::{Target, mutate};

fn survives(name: &str, rounds: usize) {
    let target = Target::named(name).unwrap();
    let seed = std::env::var("FUZZ_SEED").map_or(1, |seed| seed.parse().expect("FUZZ_SEED is a number"));
    println!("FUZZ_SEED={seed}");
    let run = |input: &[u8]| {
        catch_unwind(|| target.run(input)).unwrap_or_else(|_| panic!("{name} fails on b\"{}\"", input.escape_ascii()))
    };
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(seed), (target.seeds)());
    for input in &accepted {
        assert!(input.len() <= target.max_input_bytes, "a seed has {} bytes", input.len());
        assert_eq!(run(input), Ok(()), "b\"{}\"", input.escape_ascii());
    }
    let seeds = accepted.len();
    for _ in 0..rounds {
        let mut input = accepted[random.usize(..accepted.len())].clone();
        (0..random.usize(1..3)).for_each(|_| mutate(&mut random, &mut input, &accepted));
        input.truncate(target.max_input_bytes);
        if run(&input).is_ok() {
            accepted.push(input);
        }
    }
    let passed = accepted.len() - seeds;
    println!("{seeds} seeds, and {passed} of {rounds} mutants accepted");
    assert!((rounds / 50..rounds - rounds / 50).contains(&passed), "the edits are too mild or too harsh");
}

#[test]
fn the_request_guard_agrees_with_the_bare_decoder() {
    survives("request", 20_000);
}

#[test]
fn validation_and_the_reader_agree_on_a_batch() {
    survives("batch", 5000);
}

#[test]
fn a_log_with_a_damaged_file_works_or_names_the_damage() {
    survives("recovery", 500);
}

#[test]
fn a_peer_s_message_is_refused_or_reads_back() {
    survives("peer", 10_000);
}

#[test]
fn a_properties_file_is_loaded_or_refused_by_its_line() {
    survives("properties", 1000);
}

#[test]
fn a_script_is_compiled_or_refused_by_its_line() {
    survives("sql", 1000);
}

#[test]
fn a_message_makes_whole_rows_that_can_be_written() {
    survives("rows", 5000);
}

#[test]
fn a_savepoint_is_refused_or_loads() {
    survives("savepoint", 3000);
}
