//! Fuzz targets for Skidway's own parsers. `scripts/fuzz` runs them under libFuzzer, and `cargo test` from a seed.

mod mutate;
mod targets;

pub use mutate::mutate;
pub use targets::TARGETS;

pub struct Target {
    pub name: &'static str,
    /// Panics if a property does not hold. Otherwise gives the parser's verdict, whose error is the cause.
    check: fn(&[u8]) -> Verdict,
    /// Inputs that are accepted.
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub max_input_bytes: usize,
    /// The most heap that checking one input may hold on the calling thread.
    max_held_bytes: u64,
}

pub type Verdict = Result<(), String>;

impl Target {
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    pub fn run(&self, input: &[u8]) -> Verdict {
        let mut verdict = Ok(());
        let held = allocation_counter::measure(|| verdict = (self.check)(input)).bytes_max;
        assert!(held <= self.max_held_bytes, "an input of {} bytes held {held}", input.len());
        if let Err(cause) = &verdict {
            assert!(cause.contains(char::is_alphabetic), "the refusal {cause:?} names no cause");
        }
        verdict
    }
}
