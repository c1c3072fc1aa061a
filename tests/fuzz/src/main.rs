//! libFuzzer over the target that `FUZZ_TARGET` names. It writes the target's seeds into the directory `FUZZ_SEEDS`.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};
use skidway_fuzz::{TARGETS, Target, mutate};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    env::var("FUZZ_TARGET").ok().and_then(|name| Target::named(&name)).unwrap_or_else(|| {
        let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
        eprintln!("FUZZ_TARGET must be one of: {}", names.join(" "));
        std::process::exit(2)
    })
});
static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| (TARGET.seeds)());

fn write_seeds() {
    let Some(directory) = env::var_os("FUZZ_SEEDS") else { return };
    for (index, seed) in SEEDS.iter().enumerate() {
        fs::write(Path::new(&directory).join(format!("seed-{index}")), seed).expect("FUZZ_SEEDS is a directory");
    }
}

fuzz_target!(init: write_seeds(), |input: &[u8]| -> Corpus {
    if input.len() > TARGET.max_input_bytes {
        return Corpus::Reject;
    }
    drop(TARGET.run(input));
    Corpus::Keep
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let (mut random, max_size) = (fastrand::Rng::with_seed(seed.into()), max_size.min(TARGET.max_input_bytes));
    if random.bool() {
        return fuzzer_mutate(buffer, size.min(max_size), max_size);
    }
    let mut input = buffer[..size].to_vec();
    mutate(&mut random, &mut input, &SEEDS);
    input.truncate(max_size);
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
});
