//! Compaction.

use std::sync::Arc;

use skidway_protocol::batch::BatchBuilder;
use skidway_protocol::batch::Outcome::{Abort, Commit};
use skidway_protocol::{Codec, LeaderEpoch, Offset, ProducerId};
use skidway_storage::rules::Rule;
use skidway_storage::{LogError, Origin, OsFileSystem, Store, StoreSettings};

use crate::batches::{CODECS, fill, headers, idempotent, marker, plain, show, transactional};
use crate::fixture::{COMPACT, Replica, TOPIC_ID, finish, segment_path, store_settings, topic};
use crate::scale;

fn markers(replica: &Replica) -> Vec<i64> {
    headers(&replica.log).iter().filter(|header| header.is_control()).map(|header| header.base_offset.0).collect()
}

#[test]
fn only_the_latest_record_of_each_key_stays_with_every_codec() {
    for codec in CODECS {
        let mut replica = Replica::new(COMPACT);
        replica.commit(fill(BatchBuilder::new(codec), "a=1 b=1 a=2 c=1"));
        replica.commit(fill(BatchBuilder::new(codec), "c=2"));
        replica.seal();
        replica.commit(plain("b=2"));
        assert!(replica.compact() && !replica.compact());
        assert_eq!(show(&replica.log), "1:b=1 2:a=2 4:c=2 5:b=2", "the active segment supersedes nothing");
        assert_eq!((headers(&replica.log)[0].codec(), replica.log.cleaned_offset()), (codec, Offset(5)));
        assert_eq!(replica.after_power_cut(0).unwrap().log.cleaned_offset(), Offset(5));
    }
}

#[test]
fn a_tombstone_expires_by_the_horizon_stamped_at_its_first_cleaning() {
    let mut replica = Replica::new(COMPACT);
    replica.commit(plain("a=1 b=1"));
    replica.commit(plain("a c=1"));
    replica.seal();
    replica.now_ms = 5000;
    assert!(replica.compact());
    assert_eq!(headers(&replica.log)[1].delete_horizon_ms(), Some(5100));

    replica.restart();
    replica.now_ms = 5099;
    assert!(!replica.compact());
    assert_eq!(show(&replica.log), "1:b=1 2:a 3:c=1");
    replica.now_ms = 5100;
    assert!(replica.compact() && !replica.compact(), "it goes although nothing new was written");
    assert_eq!(show(&replica.log), "1:b=1 3:c=1");
    assert_eq!(replica.log.offset_for_timestamp(1000, Offset::MAX).unwrap().run().unwrap().unwrap().timestamp, 1000);
}

#[test]
fn a_marker_stays_until_its_data_is_gone() {
    let mut replica = Replica::new(COMPACT);
    replica.commit(transactional(1, 0, 0, "a=1"));
    replica.commit(marker(1, 0, Commit));
    replica.log.expire_producers(1, 0);
    let mut pass = |records| {
        replica.commit(plain(records));
        replica.seal();
        replica.now_ms += 100;
        assert!(replica.compact());
        markers(&replica)
    };
    assert_eq!([pass("b=1"), pass("b=2"), pass("a=2"), pass("b=3")], [vec![1], vec![1], vec![1], vec![]]);
}

/// A follower is away while the leader compacts twice. Returns what it shows once it has caught up.
fn view_of_a_returning_replica() -> String {
    let (mut leader, mut away) = (Replica::new(COMPACT), Replica::new(COMPACT));
    leader.commit(plain("a=1"));
    leader.commit(transactional(1, 0, 0, "t=1"));
    away.follow(&leader);
    for batch in [marker(1, 0, Abort), plain("a"), plain("b=1")] {
        leader.commit(batch);
    }
    leader.log.expire_producers(1, 0);
    leader.seal();
    for _ in 0..2 {
        leader.compact_below(away.log.cleaned_offset()).unwrap();
        leader.now_ms += 1000;
    }
    away.follow(&leader);
    let view = show(&away.log);
    away.seal();
    away.compact();
    leader.compact_below(away.log.cleaned_offset()).unwrap();
    if Rule::WaitForReplicasToClean.holds() {
        assert_eq!((&*show(&leader.log), markers(&leader)), ("4:b=1", vec![]));
    }
    view
}

#[test]
fn a_replica_that_was_away_still_gets_the_tombstones_and_markers_it_missed() {
    assert_eq!(view_of_a_returning_replica(), "0:a=1 3:a 4:b=1");
    let without_the_rule = Rule::WaitForReplicasToClean.without(view_of_a_returning_replica);
    assert_eq!(without_the_rule, "0:a=1", "the deleted key returns, and the last stable offset freezes");
}

#[test]
fn an_uncommitted_value_never_supersedes_a_committed_one() {
    let mut replica = Replica::new(COMPACT);
    replica.commit(plain("a=1 b=1"));
    replica.seal();
    replica.append(plain("b=2"));
    replica.seal();
    assert!(replica.compact());
    replica.log.truncate_to(Offset(2)).unwrap();

    replica.commit(plain("c=1"));
    replica.commit(transactional(1, 0, 0, "a=2"));
    replica.seal();
    assert!(replica.compact());
    assert_eq!(replica.log.cleaned_offset(), Offset(3));
    replica.commit(marker(1, 0, Abort));
    replica.seal();
    assert!(replica.compact());
    assert_eq!(show(&replica.log), "0:a=1 1:b=1 2:c=1");
}

#[test]
fn a_truncation_cancels_a_planned_pass() {
    let mut replica = Replica::new(COMPACT);
    replica.commit(plain("a=1"));
    replica.commit(plain("a=2"));
    replica.seal();
    let compaction = replica.log.plan_compaction(Offset::MAX, 0).unwrap();
    assert!(replica.log.plan_compaction(Offset::MAX, 0).is_none());
    replica.log.truncate_to(Offset(1)).unwrap();
    replica.log.finish_compaction(compaction.run()).unwrap();
    assert_eq!((&*show(&replica.log), replica.log.cleaned_offset()), ("0:a=1", Offset(0)));
}

#[test]
fn a_user_key_that_equals_a_markers_key_is_unrelated_to_it() {
    let mut replica = Replica::new(COMPACT);
    for batch in [plain("\0\0\0\u{1}=before"), transactional(1, 0, 0, "a=1"), marker(1, 0, Commit)] {
        replica.commit(batch);
    }
    for batch in [transactional(1, 0, 1, "a=2"), marker(1, 0, Abort), plain("\0\0\0\0=after")] {
        replica.commit(batch);
    }
    replica.seal();
    assert!(replica.compact());
    assert_eq!((&*show(&replica.log), markers(&replica)), ("0:\0\0\0\u{1}=before 1:a=1 5:\0\0\0\0=after", vec![2, 4]));
}

#[test]
fn a_pass_that_ends_inside_a_segment_carries_its_whole_abort_index_over() {
    let mut replica = Replica::with_limits(COMPACT, StoreSettings { cleaner_buffer_bytes: 72, ..store_settings() });
    for batch in [plain("a=1 a=2 b=1 c=1 d=1"), transactional(1, 0, 0, "a=3"), marker(1, 0, Abort)] {
        replica.commit(batch);
    }
    replica.seal();
    assert!(replica.compact());
    assert_eq!(replica.log.cleaned_offset(), Offset(3));
    assert_eq!(show(&replica.after_power_cut(0).unwrap().log), "1:a=2 2:b=1 3:c=1 4:d=1");
}

#[test]
fn a_producers_last_batch_and_the_last_offset_stay_as_empty_batches() {
    let (mut leader, mut follower) = (Replica::new(COMPACT), Replica::new(COMPACT));
    for batch in [idempotent(1, 0, 0, "a=1"), idempotent(1, 0, 1, "a=2 a=3"), plain("a=4"), plain("b")] {
        leader.commit(batch);
    }
    leader.seal();
    leader.compact();
    leader.now_ms += 100;
    leader.compact();
    let shapes: Vec<_> =
        headers(&leader.log).iter().map(|header| (header.last_offset().0, header.record_count)).collect();
    assert_eq!(shapes, [(2, 0), (3, 1), (4, 0)]);

    follower.follow(&leader);
    follower.restart();
    assert_eq!(follower.log.end_offset(), Offset(5));
    assert_eq!(follower.log.producer(ProducerId(1)).unwrap().last_sequence, 2);
    assert_eq!(follower.log.offset_of_max_timestamp(Offset::MAX).unwrap().run().unwrap().unwrap().offset, Offset(3));
}

#[test]
fn a_transaction_that_is_open_in_a_snapshot_keeps_its_marker() {
    let (mut leader, mut follower) = (Replica::new(COMPACT), Replica::new(COMPACT));
    leader.commit(transactional(1, 0, 0, "a=1"));
    leader.seal();
    leader.commit(marker(1, 0, Abort));
    leader.commit(plain("b=1"));
    leader.log.expire_producers(1, 0);
    leader.log.advance_start_offset(Offset(1));
    leader.apply_retention().unwrap();
    leader.seal();
    for _ in 0..2 {
        leader.compact();
        leader.now_ms += 100;
    }
    let (start, snapshot) = leader.log.producer_snapshot_at_start().unwrap().run().unwrap();
    follower.log.reset_to(start, Some(&snapshot)).unwrap();
    follower.follow(&leader);
    assert_eq!(follower.log.last_stable_offset(), Offset(3));
}

#[test]
fn a_pass_never_skips_segments_that_a_crash_could_bring_back() {
    let mut replica = Replica::new(COMPACT);
    for records in ["a=1", "a"] {
        replica.commit(plain(records));
        replica.seal();
    }
    replica.log.advance_start_offset(Offset(1));
    let retention = replica.log.plan_retention(0);
    assert!(replica.log.plan_compaction(Offset::MAX, 0).is_none());
    finish(&mut replica.log, retention).unwrap();
    assert!(replica.compact());
}

#[test]
fn an_open_transaction_below_the_start_still_holds_a_pass_back() {
    let mut replica = Replica::new(COMPACT);
    for batch in [plain("a=1"), transactional(1, 0, 0, "a=2"), plain("b=1")] {
        replica.commit(batch);
    }
    replica.seal();
    replica.log.advance_start_offset(Offset(2));
    let compaction = replica.log.plan_compaction(Offset::MAX, 0).unwrap();
    replica.log.finish_compaction(compaction.run()).unwrap();
    assert_eq!(show(&replica.after_power_cut(0).unwrap().log), "0:a=1");
}

#[test]
fn small_segments_are_merged_and_a_reader_of_the_old_ones_is_undisturbed() {
    let mut replica = Replica::new(&format!("{COMPACT} segment.bytes=300"));
    (0..40).for_each(|n| replica.commit(plain(&format!("{}={n}", n % 2))));
    replica.seal();
    let slice = replica.log.read(Offset(0), Offset::MAX, usize::MAX, true).unwrap().unwrap();
    let before = slice.read_to_bytes().unwrap();
    assert_eq!(replica.log.segment_count(), 11);
    assert!(replica.compact());
    assert_eq!((&*show(&replica.log), replica.log.segment_count()), ("38:0=38 39:1=39", 2));
    assert_eq!(
        (replica.files(".log").len(), replica.files(".deleted").len(), replica.files(".snapshot").len()),
        (2, 0, 1)
    );
    assert_eq!(slice.read_to_bytes().unwrap(), before);
}

#[test]
fn the_dirty_ratio_and_the_lags_decide_when_a_pass_is_due() {
    let mut replica = Replica::new("cleanup.policy=compact min.compaction.lag.ms=10 max.compaction.lag.ms=1000");
    (0..5).for_each(|n| replica.commit(plain(&format!("{n}=1"))));
    replica.seal();
    replica.now_ms = 9;
    assert!(!replica.compact());
    replica.now_ms = 10;
    assert!(replica.compact());

    replica.commit(plain("0=2"));
    replica.seal();
    replica.commit(plain("1=2"));
    replica.now_ms = 1009;
    assert!(!replica.compact(), "a sixth of the log is dirty");
    replica.now_ms = 1010;
    assert!(replica.compact() && replica.compact(), "the active segment is rolled, and cleaned in its turn");
    assert_eq!(show(&replica.log), "2:2=1 3:3=1 4:4=1 5:0=2 6:1=2");
}

#[test]
fn a_pass_that_meets_damage_or_a_full_disk_changes_nothing() {
    let mut replica = Replica::new(COMPACT);
    replica.commit(plain("a=1"));
    replica.commit(plain("a=2"));
    replica.seal();
    let files = replica.files("");
    replica.disk.set_capacity(Some(replica.disk.used_bytes() + 20));
    assert!(replica.compact_below(Offset::MAX).unwrap_err().is_disk_full());
    assert_eq!((replica.files(""), &*show(&replica.log)), (files.clone(), "0:a=1 1:a=2"));

    replica.disk.set_capacity(None);
    replica.disk.flip_bit(&segment_path(0, "log"), 137).unwrap();
    assert!(matches!(replica.compact_below(Offset::MAX), Err(LogError::Damaged(_))));
    assert_eq!(replica.files(""), files);
}

/// With a scale of 500, this is ten million keys in 80 MB.
#[test]
fn more_keys_than_memory_holds_take_several_passes() {
    let (keys, directory) = (20_000 * scale(), tempfile::tempdir().unwrap());
    let limits = StoreSettings { cleaner_buffer_bytes: keys as usize * 8, ..store_settings() };
    let store = Store::open(Arc::new(OsFileSystem), directory.path(), limits).unwrap();
    let settings = topic(&format!("cleanup.policy=compact segment.bytes={}", (keys * 10).min(1 << 30)));
    let mut log = store.open_log("t", 0, TOPIC_ID, settings, 0).unwrap();
    for first in (0..2 * keys).step_by(1000) {
        let mut builder = BatchBuilder::new(Codec::None);
        (first..first + 1000).for_each(|n| builder.push(0, Some(&(n % keys).to_be_bytes()), Some(b"v")));
        log.append_as_leader(&builder.finish(), LeaderEpoch(0), Origin::Client, 0).unwrap();
    }
    log.set_high_watermark(Offset::MAX);
    log.roll();
    let mut passes = 0;
    loop {
        let checkpoint = log.plan_checkpoint();
        finish(&mut log, checkpoint).unwrap();
        let Some(compaction) = log.plan_compaction(Offset::MAX, 0) else { break };
        log.finish_compaction(compaction.run()).unwrap();
        passes += 1;
    }
    assert_eq!((passes, log.cleaned_offset()), (8, log.end_offset()));
    let kept: Vec<_> = headers(&log).into_iter().filter(|header| header.record_count > 0).collect();
    assert_eq!(kept[0].base_offset, Offset(keys as i64));
    assert_eq!(kept.iter().map(|header| header.record_count as u64).sum::<u64>(), keys);
}
