//! Partitioners.

use std::collections::BTreeSet;

use skidway_protocol::partitioner::{Partitioner, Strategy, murmur2};

#[test]
fn keys_hash_and_land_as_in_the_java_client() {
    // From Kafka 4.3's `Utils.murmur2`, and `BuiltInPartitioner.partitionForKey` with 7 partitions.
    let cases = [
        ("", 275646681, 2),
        ("a", -1563381124, 5),
        ("ab", 316155434, 0),
        ("abc", 479470107, 4),
        ("foobar", -790332482, 0),
        ("a-little-bit-long-string", -985981536, 1),
        ("éÿé", -27525643, 4),
    ];
    let mut partitioner = Partitioner::new(Strategy::KeyHash, 0);
    for (key, hash, partition) in cases {
        assert_eq!((murmur2(key.as_bytes()) as i32, partitioner.partition(Some(key.as_bytes()), 7)), (hash, partition));
    }
}

#[test]
fn the_other_strategies_do_what_they_say() {
    let run = |strategy, key: Option<&[u8]>, count| {
        let mut partitioner = Partitioner::new(strategy, 1);
        (0..count).map(|_| partitioner.partition(key, 3)).collect::<Vec<_>>()
    };
    assert_eq!(run(Strategy::KeyHash, None, 4), [1, 2, 0, 1]);
    assert_eq!(run(Strategy::RoundRobin, Some(b"k"), 4), [1, 2, 0, 1]);
    assert_eq!(run(Strategy::Fixed(2), Some(b"k"), 2), [2, 2]);
    assert_eq!(BTreeSet::from_iter(run(Strategy::Random, Some(b"k"), 100)), BTreeSet::from([0, 1, 2]));
}
