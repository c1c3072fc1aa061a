//! Seeded damage to batches. The checksum is made true again, so that the damage reaches the parsers.

use skidway_protocol::Codec;
use skidway_protocol::batch::{Batch, BatchBuilder, BatchHeader, batches};

use crate::samples::{check, fill, mutate, peak_bytes, random_records, read, sealed};

#[test]
fn whatever_validation_accepts_reads_back_as_its_header_says() {
    let mut accepted = 0;
    for seed in 0..20_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let max_field_bytes = random.usize(..200);
        let codec = Codec::ALL[seed as usize % 5];
        let mut batch = fill(BatchBuilder::new(Codec::None), &random_records(&mut random, max_field_bytes));
        let bytes = if random.bool() {
            // Damage the records, inside a sound compressed stream.
            let mut records = batch.body.to_vec();
            mutate(&mut random, &mut records);
            batch.body = records.into();
            let batch = batch.recompress(codec).unwrap();
            sealed(batch.header, &batch.body)
        } else {
            let mut bytes = batch.recompress(codec).unwrap().to_bytes().to_vec();
            mutate(&mut random, &mut bytes);
            BatchHeader::parse(&bytes).map_or_else(|_| bytes.clone().into(), |header| sealed(header, &bytes[61..]))
        };
        let ((verdict, _), peak) = peak_bytes(|| {
            let unchecked =
                batches(&bytes).flatten().map(|batch| (batch.marker().is_ok(), read(batch.records()).is_ok()));
            (check(bytes.clone()), unchecked.count())
        });
        assert!(peak < 2 << 20, "seed {seed} held {peak} bytes");
        let Ok(valid) = verdict else { continue };
        accepted += 1;
        let stored = valid.to_bytes();
        let stored = Batch::parse(&stored).unwrap();
        assert_eq!(stored.verify_crc(), Ok(()), "seed {seed}");
        let records = read(stored.records()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(records.iter().map(|record| record.offset).eq(0..=valid.header.last_offset().0), "seed {seed}");
        let latest = records.iter().map(|record| record.timestamp).max().unwrap().max(-1);
        assert_eq!(valid.header.max_timestamp, latest, "seed {seed}");
    }
    assert!((500..10_000).contains(&accepted), "{accepted} were accepted, so the damage is too mild or too harsh");
}

#[test]
fn every_flipped_bit_outside_the_leader_epoch_is_refused() {
    let bytes = crate::samples::plain(Codec::None, 2).to_bytes();
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.to_vec();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(check(damaged).is_ok(), (12..16).contains(&(bit / 8)), "bit {bit}");
    }
}
