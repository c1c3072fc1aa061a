//! Building, reading and validating batches.

use bytes::Bytes;
use skidway_protocol::batch::{
    Batch, BatchBuilder, BatchError, BatchHeader, Limits, ValidBatch, batches, sequence_after, validate,
};
use skidway_protocol::{Codec, ErrorCode, LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicId};

use crate::samples::{Owned, check, fill, plain, random_records, read, sealed};

/// What Kafka 4.3's `MemoryRecords` was given to make the files in `fixtures/`.
fn java_records(value_bytes: usize) -> [Owned; 3] {
    let record = |offset, timestamp, key: Option<&str>, value: Option<&str>| Owned {
        offset,
        timestamp,
        key: key.map(Into::into),
        value: value.map(Into::into),
        headers: Vec::new(),
    };
    let headers = vec![(b"h".to_vec(), Some(b"x".to_vec())), (b"n".to_vec(), None)];
    [
        Owned { headers, ..record(0, 1000, Some("k"), Some("v")) },
        record(1, 5_000_000_000_000, None, Some(&"a".repeat(value_bytes))),
        record(2, 999, Some(""), None),
    ]
}

#[test]
fn the_java_clients_batches_validate_unchanged_and_read() {
    let fixtures: [(Codec, &[u8]); 5] = [
        (Codec::Gzip, include_bytes!("fixtures/java-gzip.batch")),
        (Codec::Snappy, include_bytes!("fixtures/java-snappy.batch")),
        (Codec::Lz4, include_bytes!("fixtures/java-lz4.batch")),
        (Codec::Zstd, include_bytes!("fixtures/java-zstd.batch")),
        (Codec::Zstd, include_bytes!("fixtures/java-zstd22.batch")),
    ];
    for (codec, bytes) in fixtures {
        let batch = check(bytes).unwrap();
        assert_eq!((batch.header.codec(), &batch.to_bytes()[..]), (codec, bytes));
        assert_eq!(read(batch.records()).unwrap(), java_records(70_000), "{codec}");
    }
}

#[test]
fn we_build_the_very_bytes_that_java_builds() {
    let builder = BatchBuilder::new(Codec::None).transactional(ProducerId(7), ProducerEpoch(3), 11);
    assert_eq!(fill(builder, &java_records(100)).to_bytes(), &include_bytes!("fixtures/java-none.batch")[..]);
}

#[test]
fn random_records_survive_every_codec_and_recompression() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let max_field_bytes = random.usize(..300_000) >> (seed % 4 * 4);
        let records = random_records(&mut random, max_field_bytes);
        let (first, second) = (Codec::ALL[seed as usize % 5], Codec::ALL[seed as usize / 5 % 5]);
        let limits = Limits { max_batch_bytes: usize::MAX, ..Limits::default() };
        let built = fill(BatchBuilder::new(first), &records);
        assert_eq!(validate(built.to_bytes(), &limits).as_ref(), Ok(&built), "seed {seed}");
        let recompressed = validate(built.recompress(second).unwrap().to_bytes(), &limits).unwrap();
        assert_eq!(recompressed.header.codec(), second, "seed {seed}");
        assert_eq!(read(recompressed.records()).unwrap(), records, "seed {seed}");
    }
}

#[test]
fn validation_and_reading_allocate_nothing_per_record() {
    for codec in Codec::ALL {
        let allocations = |count| {
            let bytes = plain(codec, count).to_bytes();
            let work = || {
                let batch = check(bytes.clone()).unwrap();
                let mut records = batch.records();
                while records.next_record().unwrap().is_some() {}
            };
            work();
            allocation_counter::measure(work).count_total
        };
        let (few, many) = (allocations(1), allocations(5000));
        assert_eq!(few, many, "{codec}");
        assert!(codec != Codec::None || many == 0);
    }
}

#[test]
fn a_false_max_timestamp_is_corrected_under_a_new_checksum() {
    for codec in Codec::ALL {
        let honest = plain(codec, 3);
        for max_timestamp in [-1, i64::MAX] {
            assert_eq!(
                check(sealed(BatchHeader { max_timestamp, ..honest.header }, &honest.body)).as_ref(),
                Ok(&honest)
            );
        }
    }
}

#[test]
fn each_fault_gets_kafkas_error_code() {
    let good = plain(Codec::None, 3);
    let (header, bytes) = (good.header, good.to_bytes());
    let with = |header| sealed(header, &good.body);
    let patched = |at: usize, patch: &[u8]| Bytes::from([&bytes[..at], patch, &bytes[at + patch.len()..]].concat());
    let cases = [
        ("a flipped bit", patched(100, b"w"), ErrorCode::CorruptMessage),
        ("a negative length", patched(8, &[0xff; 4]), ErrorCode::CorruptMessage),
        ("a length past the end", patched(8, &[0x7f, 0xff, 0xff, 0xff]), ErrorCode::InvalidRecord),
        ("format 1", patched(16, &[1]), ErrorCode::InvalidRecord),
        ("nothing", Bytes::new(), ErrorCode::InvalidRecord),
        ("two batches", [&bytes[..], &bytes].concat().into(), ErrorCode::InvalidRecord),
        ("no records", BatchBuilder::new(Codec::None).finish().to_bytes(), ErrorCode::InvalidRecord),
        ("a base offset", with(BatchHeader { base_offset: Offset(1), ..header }), ErrorCode::InvalidRecord),
        ("a false last offset", with(BatchHeader { last_offset_delta: 9, ..header }), ErrorCode::InvalidRecord),
        (
            "too few counted",
            with(BatchHeader { record_count: 2, last_offset_delta: 1, ..header }),
            ErrorCode::InvalidRecord,
        ),
        (
            "too many counted",
            with(BatchHeader { record_count: 4, last_offset_delta: 3, ..header }),
            ErrorCode::InvalidRecord,
        ),
        ("codec 5", with(BatchHeader { attributes: 5, ..header }), ErrorCode::InvalidRecord),
        ("log append time", with(BatchHeader { attributes: 0x08, ..header }), ErrorCode::InvalidTimestamp),
        ("a transaction of nobody", with(BatchHeader { attributes: 0x10, ..header }), ErrorCode::InvalidRecord),
        ("a control batch", with(BatchHeader { attributes: 0x20, ..header }), ErrorCode::InvalidRecord),
        ("a delete horizon", with(BatchHeader { attributes: 0x40, ..header }), ErrorCode::InvalidRecord),
        ("no sequence", with(BatchHeader { producer_id: ProducerId(1), ..header }), ErrorCode::InvalidRecord),
        ("a megabyte and more", plain(Codec::None, 10_000).to_bytes(), ErrorCode::MessageTooLarge),
    ];
    for (case, bytes, code) in cases {
        assert_eq!(check(bytes).map_err(|error| error.code()), Err(code), "{case}");
    }
}

#[test]
fn a_topics_rules_name_the_record_that_breaks_them() {
    let mut builder = BatchBuilder::new(Codec::Zstd);
    builder.push(-1, Some(b"k"), None);
    builder.push(50, None, Some(b"v"));
    builder.push(500, Some(b""), Some(b"v"));
    let bytes = builder.finish().to_bytes();
    let outcome = |limits| validate(bytes.clone(), &limits).map(drop);
    assert_eq!(outcome(Limits { require_keys: true, ..Limits::default() }), Err(BatchError::MissingKey { index: 1 }));
    let late = BatchError::Timestamp { index: 2, timestamp: 500 };
    assert_eq!(outcome(Limits { timestamps: 50..=499, ..Limits::default() }), Err(late));
    assert_eq!(outcome(Limits { timestamps: 50..=500, max_batch_bytes: bytes.len(), ..Limits::default() }), Ok(()));
}

#[test]
fn a_rewritten_batch_keeps_its_range_its_producer_and_its_records_times() {
    let mut original = plain(Codec::Lz4, 5);
    original.set_producer(ProducerId(9), ProducerEpoch(1), i32::MAX - 1, true);
    (original.header.base_offset, original.header.leader_epoch) = (Offset(100), LeaderEpoch(4));
    let (mut builder, mut records) = (BatchBuilder::rewriting(&original.header, Some(77_000)), original.records());
    while let Some(record) = records.next_record().unwrap() {
        if record.offset.0 % 2 == 1 {
            builder.push_record(&record);
        }
    }
    let kept = ValidBatch::from_trusted(builder.finish().to_bytes()).unwrap();
    let all = read(original.records()).unwrap();
    assert_eq!(read(kept.records()).unwrap(), [all[1].clone(), all[3].clone()]);
    assert_eq!((kept.header.max_timestamp, kept.header.delete_horizon_ms()), (1003, Some(77_000)));

    let emptied = BatchBuilder::rewriting(&kept.header, Some(99_000)).finish();
    assert_eq!((emptied.size(), emptied.header.delete_horizon_ms()), (61, Some(77_000)));
    for header in [kept.header, emptied.header] {
        assert_eq!(
            (header.base_offset, header.last_offset(), header.leader_epoch),
            (Offset(100), Offset(104), LeaderEpoch(4))
        );
        assert_eq!((header.producer_id, header.last_sequence(), header.is_transactional()), (ProducerId(9), 2, true));
    }
}

#[test]
fn log_append_time_overrides_every_records_time() {
    let mut batch = plain(Codec::Gzip, 2);
    batch.header.stamp_log_append_time(42, &batch.body);
    let stamped = ValidBatch::from_trusted(batch.to_bytes()).unwrap();
    assert_eq!(read(stamped.records()).unwrap().iter().map(|record| record.timestamp).collect::<Vec<_>>(), [42, 42]);
}

#[test]
fn iteration_stops_at_a_partial_tail_and_reports_garbage_once() {
    let one = plain(Codec::None, 2).to_bytes();
    for cut in 0..one.len() {
        let bytes = [&one[..], &one[..cut]].concat();
        let mut all = batches(&bytes);
        assert_eq!(all.by_ref().map(|batch| batch.unwrap().bytes()).collect::<Vec<_>>(), [&one[..]]);
        assert_eq!(all.rest().len(), cut);
    }
    let bytes = [&one[..], &[0; 100]].concat();
    let outcomes: Vec<_> = batches(&bytes).map(|batch| batch.and_then(|batch: Batch| batch.verify_crc())).collect();
    assert_eq!(outcomes, [Ok(()), Err(BatchError::Length(0))]);
}

#[test]
fn sequences_wrap_to_zero() {
    assert_eq!([sequence_after(5, 2), sequence_after(i32::MAX, 1), sequence_after(i32::MAX - 1, 5)], [7, 0, 3]);
}

#[test]
fn topic_ids_are_spelt_as_in_kafka() {
    let metadata_topic = TopicId(uuid::Uuid::from_u128(1));
    assert_eq!(metadata_topic.to_string(), "AAAAAAAAAAAAAAAAAAAAAQ");
    assert_eq!("AAAAAAAAAAAAAAAAAAAAAQ".parse(), Ok(metadata_topic));
    assert!("AAAA".parse::<TopicId>().is_err());
}
