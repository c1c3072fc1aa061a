//! Rolling and retention.

use std::collections::BTreeSet;

use skidway_protocol::{Codec, LeaderEpoch, Offset};
use skidway_storage::Origin;

use crate::batches::{plain, show, timed};
use crate::fixture::{Replica, TOPIC_ID, finish, topic};

#[test]
fn a_segment_rolls_by_size_by_age_and_by_index_size() {
    let segments = |settings, step_ms| {
        let mut replica = Replica::new(settings);
        for _ in 0..12 {
            replica.append(plain("a=1"));
            replica.now_ms += step_ms;
        }
        replica.files(".log").len()
    };
    assert_eq!(plain("a=1").size(), 70);
    assert_eq!(
        [segments("segment.bytes=210", 0), segments("segment.bytes=209", 0), segments("segment.bytes=14", 0)],
        [4, 6, 12]
    );
    assert_eq!([segments("segment.ms=40", 10), segments("segment.ms=111", 10)], [3, 1]);
    assert_eq!(segments("index.interval.bytes=0 segment.index.bytes=24", 0), 3);
}

#[test]
fn jitter_spreads_the_rolls_of_partitions() {
    let replica = Replica::new("");
    let roll_time = |index| {
        let mut log =
            replica.store.open_log("u", index, TOPIC_ID, topic("segment.ms=100 segment.jitter.ms=50"), 0).unwrap();
        (0..).find(|now_ms| {
            log.append_as_leader(&plain("a=1"), LeaderEpoch(0), Origin::Client, *now_ms).unwrap();
            log.segment_count() == 2
        })
    };
    let times: BTreeSet<_> = (0..20).filter_map(roll_time).collect();
    assert!(times.len() > 10 && times.iter().all(|time| (51..=100).contains(time)), "{times:?}");
}

#[test]
fn retention_by_size_keeps_at_least_the_limit() {
    let mut replica = Replica::new("segment.bytes=140 retention.bytes=300");
    (0..10).for_each(|_| replica.commit(plain("a=1")));
    replica.apply_retention().unwrap();
    assert_eq!(
        (replica.log.start_offset(), replica.log.size_bytes(), replica.files(".log").len()),
        (Offset(4), 420, 3)
    );
    assert!(replica.log.plan_retention(0).is_none());
}

#[test]
fn a_segment_expires_by_its_greatest_timestamp_however_lately_it_arrived() {
    let mut replica = Replica::new("segment.bytes=80 retention.ms=1000");
    replica.now_ms = 1_000_000;
    for timestamps in [&[5][..], &[999_500, 7], &[9], &[999_900]] {
        replica.commit(timed(Codec::None, timestamps));
    }
    let mut start_after = |wait_ms| {
        replica.now_ms += wait_ms;
        replica.restart();
        replica.log.set_high_watermark(Offset::MAX);
        replica.apply_retention().unwrap();
        replica.log.start_offset().0
    };
    assert_eq!([start_after(0), start_after(500), start_after(1), start_after(400)], [1, 1, 4, 5]);
}

#[test]
fn a_segment_with_a_far_future_timestamp_or_none_expires_by_its_arrival() {
    let mut replica = Replica::new("segment.bytes=70 retention.ms=1000");
    replica.now_ms = 1_000_000;
    replica.commit(timed(Codec::None, &[i64::MAX]));
    replica.now_ms += 500;
    replica.commit(timed(Codec::None, &[-1]));
    replica.checkpoint().unwrap();
    let mut start_after = |wait_ms| {
        replica.now_ms += wait_ms;
        replica.restart();
        replica.apply_retention().unwrap();
        replica.log.start_offset().0
    };
    assert_eq!([start_after(500), start_after(1), start_after(499), start_after(1)], [0, 1, 1, 2]);
    assert_eq!(replica.after_power_cut(0).unwrap().append(plain("a=1")).base_offset, Offset(2));
}

#[test]
fn nothing_is_deleted_at_or_above_the_high_watermark() {
    let mut replica = Replica::new("segment.bytes=140 retention.ms=0 retention.bytes=0");
    (0..3).for_each(|_| replica.commit(plain("a=1")));
    (0..3).for_each(|_| _ = replica.append(plain("a=1")));
    replica.now_ms = 100;
    replica.apply_retention().unwrap();
    assert_eq!(replica.log.start_offset(), Offset(2));
    assert_eq!(replica.log.advance_start_offset(Offset(5)), Offset(3));
}

#[test]
fn a_topic_that_is_only_compacted_is_spared_but_can_be_trimmed() {
    let mut replica = Replica::new("cleanup.policy=compact segment.bytes=70 retention.ms=0");
    (0..3).for_each(|n| replica.commit(plain(&format!("{n}=1"))));
    assert!(replica.log.plan_retention(100).is_none());
    replica.log.advance_start_offset(Offset(2));
    assert_eq!(replica.log.flushed_start_offset(), Offset(0));
    replica.flush().unwrap();
    assert_eq!(replica.log.flushed_start_offset(), Offset(2));
    assert_eq!(show(&replica.after_power_cut(0).unwrap().log), "2:2=1");
    replica.apply_retention().unwrap();
    assert_eq!(replica.files(".log").len(), 1);
}

#[test]
fn a_delayed_deletion_spares_a_newer_file_of_the_same_name() {
    let mut replica = Replica::new("retention.ms=0");
    replica.commit(plain("old=1"));
    let delayed = replica.log.plan_retention(1);
    replica.log.reset_to(Offset(0), None).unwrap();
    replica.commit(plain("new=1"));
    replica.checkpoint().unwrap();
    finish(&mut replica.log, delayed).unwrap();
    assert_eq!(show(&replica.after_power_cut(0).unwrap().log), "0:new=1");
}
