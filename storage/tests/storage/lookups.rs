//! Reads, and lookups by timestamp.

use skidway_protocol::batch::{BatchBuilder, batches};
use skidway_protocol::{Codec, LeaderEpoch, Offset};
use skidway_storage::{Found, LogError};

use crate::batches::{CODECS, committed_rows, idempotent, plain, timed};
use crate::fixture::{Replica, segment_path};

fn at_time(replica: &Replica, timestamp: i64, upto: i64) -> Option<(i64, i64)> {
    let found = replica.log.offset_for_timestamp(timestamp, Offset(upto)).unwrap().run().unwrap();
    found.map(|found| (found.offset.0, found.timestamp))
}

#[test]
fn a_size_limit_trims_only_from_the_end_and_never_starves_a_reader() {
    let mut replica = Replica::new("");
    (0..4).for_each(|_| replica.commit(plain("a=1 b=1")));
    let size = plain("a=1 b=1").size();
    let read = |from, upto, max_bytes, at_least_one| {
        let slice = replica.log.read(Offset(from), Offset(upto), max_bytes, at_least_one).unwrap()?;
        Some((slice.position as usize / size, slice.length / size, slice.next_offset.0))
    };
    assert_eq!([read(3, 8, 0, true), read(3, 8, size - 1, false)], [Some((1, 1, 4)), None]);
    assert_eq!([read(3, 8, 3 * size - 1, false), read(3, 8, usize::MAX, false)], [Some((1, 2, 6)), Some((1, 3, 8))]);
    assert_eq!(
        [read(0, 5, usize::MAX, true), read(4, 5, usize::MAX, true), read(8, 9, 1, true)],
        [Some((0, 2, 4)), None, None]
    );
    assert!(matches!(replica.log.read(Offset(9), Offset::MAX, 1, true), Err(LogError::OutOfRange { .. })));
}

#[test]
fn a_read_at_the_tail_touches_no_disk_and_one_far_back_touches_little() {
    let mut replica = Replica::new("index.interval.bytes=0");
    (0..8000).for_each(|n| replica.commit(timed(Codec::None, &[n])));
    replica.checkpoint().unwrap();
    let cost = |from| {
        let before = replica.disk.counts().read_bytes;
        let slice = replica.log.read(Offset(from), Offset(7999), 1000, true).unwrap().unwrap();
        let cost = replica.disk.counts().read_bytes - before;
        assert_eq!(batches(&slice.read_to_bytes().unwrap()).next().unwrap().unwrap().header.base_offset, Offset(from));
        assert_eq!(at_time(&replica, from, 8000), Some((from, from)));
        cost
    };
    assert_eq!(cost(7950), 0);
    assert!((0..7900).step_by(97).all(|from| cost(from) < 25_000));
}

#[test]
fn a_time_lookup_looks_inside_batches_of_every_codec() {
    for codec in CODECS {
        let mut replica = Replica::new("segment.bytes=100");
        replica.lead(4);
        for timestamps in [&[10, 30, 20][..], &[25, 50, 50], &[40, 60]] {
            replica.commit(timed(codec, timestamps));
        }
        let answers = [0, 11, 31, 51, 61].map(|timestamp| at_time(&replica, timestamp, 8));
        assert_eq!(answers, [Some((0, 10)), Some((1, 30)), Some((4, 50)), Some((7, 60)), None]);
        assert_eq!(at_time(&replica, 51, 7), None);
        let greatest = replica.log.offset_of_max_timestamp(Offset(6)).unwrap().run().unwrap();
        assert_eq!(greatest, Some(Found { offset: Offset(4), timestamp: 50, epoch: LeaderEpoch(4) }));
        replica.log.advance_start_offset(Offset(2));
        assert_eq!(at_time(&replica, 21, 8), Some((3, 25)));
    }
}

#[test]
fn log_append_time_is_stamped_once_and_repeated_to_a_retry() {
    let mut replica = Replica::new("message.timestamp.type=LogAppendTime");
    replica.now_ms = 77;
    assert_eq!(replica.append(idempotent(1, 0, 0, "a=1 b=1")).log_append_time, Some(77));
    replica.now_ms = 99;
    replica.restart();
    assert_eq!(replica.append(idempotent(1, 0, 0, "a=1 b=1")).log_append_time, Some(77));
    assert!(committed_rows(&replica.log, Offset(2)).iter().map(|row| row.timestamp).eq([77, 77]));
    assert_eq!([at_time(&replica, 77, 2), at_time(&replica, 78, 2)], [Some((0, 77)), None]);
}

#[test]
fn a_damaged_index_entry_never_gives_a_wrong_answer() {
    let mut replica = Replica::new("index.interval.bytes=0");
    (0..6).for_each(|n| replica.commit(timed(Codec::None, &[n * 10])));
    replica.seal();
    for file in ["index", "timeindex"].map(|extension| segment_path(0, extension)) {
        for position in 0..replica.file(&file).len() as u64 {
            let disk = replica.disk.fork(position);
            disk.flip_bit(&file, position).unwrap();
            let damaged = replica.open_on(&disk).unwrap();
            for n in 0..6 {
                assert_eq!(at_time(&damaged, n * 10 - 1, 6), Some((n, n * 10)));
                assert_eq!(damaged.log.read(Offset(n), Offset(6), 1, true).unwrap().unwrap().position, n as u64 * 70);
            }
        }
    }
}

#[test]
fn a_batch_that_inflates_enormously_is_searched_as_a_stream() {
    let mut builder = BatchBuilder::new(Codec::Zstd);
    let value = vec![0; 1 << 16];
    (0..256).for_each(|n| builder.push(n, Some(b"k"), Some(&value)));
    let mut replica = Replica::new("cleanup.policy=compact");
    replica.commit(builder.finish());
    assert!(replica.log.size_bytes() < 10_000);
    assert_eq!(at_time(&replica, 255, 256), Some((255, 255)));
    replica.seal();
    assert!(replica.compact());
    assert_eq!(at_time(&replica, 0, 256), Some((255, 255)));
}
