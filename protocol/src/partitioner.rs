//! Choosing a record's partition. A key goes where the Java client would send it.

/// Kafka's variant of MurmurHash2, with its seed.
pub fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX);
    }
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    hash ^ hash >> 15
}

/// The partition that Java's default partitioner gives `key`. `partitions` must be positive.
pub fn partition_for_key(key: &[u8], partitions: i32) -> i32 {
    (murmur2(key) & 0x7fff_ffff) as i32 % partitions
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// By [`partition_for_key`], and round-robin for records without a key.
    KeyHash,
    RoundRobin,
    Random,
    Fixed(i32),
}

#[derive(Clone, Debug)]
pub struct Partitioner {
    strategy: Strategy,
    turn: u64,
    random: fastrand::Rng,
}

impl Partitioner {
    /// `seed` feeds [`Strategy::Random`] and picks where round-robin starts, so that short-lived producers do not
    /// all favour partition 0.
    pub fn new(strategy: Strategy, seed: u64) -> Self {
        Self { strategy, turn: seed % (1 << 32), random: fastrand::Rng::with_seed(seed) }
    }

    /// `partitions` must be positive. A fixed partition is returned as it is, even if it is out of range.
    pub fn partition(&mut self, key: Option<&[u8]>, partitions: i32) -> i32 {
        match (self.strategy, key) {
            (Strategy::Fixed(partition), _) => partition,
            (Strategy::Random, _) => self.random.i32(0..partitions),
            (Strategy::KeyHash, Some(key)) => partition_for_key(key, partitions),
            (Strategy::KeyHash, None) | (Strategy::RoundRobin, _) => {
                self.turn += 1;
                ((self.turn - 1) % partitions as u64) as i32
            }
        }
    }
}
