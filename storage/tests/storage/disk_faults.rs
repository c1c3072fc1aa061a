//! Torn writes, rot, failed syncs and full disks.

use skidway_protocol::batch::Outcome::Abort;
use skidway_protocol::{ErrorCode, Offset};
use skidway_storage::rules::Rule;
use skidway_storage::{AppendError, LogError, OpenError, StoreSettings};

use crate::batches::{all_bytes, marker, plain, show, stamped, transactional};
use crate::fixture::{Replica, TOPIC_ID, finish, path, segment_path, store_settings};

/// Four batches of 70 bytes, of which the first is checkpointed.
fn with_unflushed_tail(settings: &str) -> Replica {
    let mut replica = Replica::new(settings);
    replica.lead(3);
    replica.append(plain("a=1"));
    replica.flush().unwrap();
    (0..3).for_each(|_| _ = replica.append(plain("a=1")));
    replica
}

#[test]
fn a_partial_batch_zeros_a_false_length_or_a_wrong_offset_or_epoch_is_cut() {
    let third = stamped(&plain("a=1"), 2, 3);
    let huge = [&third[..8], &i32::MAX.to_be_bytes(), &third[12..]].concat();
    let hole = [&third[..65], &[0; 5]].concat();
    for bad in [
        vec![0; 70],
        huge,
        hole,
        stamped(&plain("a=1"), 1, 3),
        stamped(&plain("a=1"), 3, 3),
        stamped(&plain("a=1"), 2, 2),
    ] {
        let mut replica = with_unflushed_tail("");
        replica.disk.mount().open(&segment_path(0, "log")).unwrap().write_at(&bad, 140).unwrap();
        replica.restart();
        assert_eq!((replica.log.end_offset(), replica.file(&segment_path(0, "log")).len()), (Offset(2), 140));
    }
}

#[test]
fn segments_after_a_lost_tail_are_dropped_even_if_it_ends_between_batches() {
    for size in [70, 100] {
        let mut replica = with_unflushed_tail("segment.bytes=140");
        replica.disk.mount().open(&segment_path(0, "log")).unwrap().set_size(size).unwrap();
        replica.restart();
        assert_eq!(
            (replica.log.end_offset(), replica.files(".log").len(), replica.files(".index").len()),
            (Offset(1), 1, 1)
        );
    }
}

#[test]
fn rot_in_any_flushed_byte_is_reported_and_nothing_is_cut() {
    let mut replica = with_unflushed_tail("segment.bytes=140");
    replica.checkpoint().unwrap();
    for file in [segment_path(0, "log"), segment_path(2, "log"), path("skidway.checkpoint")] {
        for position in 0..replica.file(&file).len() as u64 {
            let disk = replica.disk.fork(position);
            disk.flip_bit(&file, position).unwrap();
            let Err(OpenError::Damaged(damage)) = replica.open_on(&disk) else {
                panic!("{file:?} opened with byte {position} bad")
            };
            assert_eq!((&damage.file, disk.used_bytes()), (&file, replica.disk.used_bytes()));
        }
    }
}

#[test]
fn rot_in_what_was_flushed_after_the_last_checkpoint_is_not_taken_for_a_torn_tail() {
    let mut replica = with_unflushed_tail("");
    let older = replica.log.plan_flush();
    replica.append(plain("a=1"));
    replica.flush().unwrap();
    finish(&mut replica.log, older).unwrap();
    replica.append(plain("a=1"));
    let open_with_rot_at = |position, lost: &[&str]| {
        let disk = replica.disk.fork(0);
        disk.flip_bit(&segment_path(0, "log"), position).unwrap();
        lost.iter().for_each(|name| disk.mount().remove_file(&path(name)).unwrap());
        (replica.open_on(&disk), disk)
    };
    let (opened, disk) = open_with_rot_at(349, &[]);
    assert!(matches!(opened, Err(OpenError::Damaged(damage)) if damage.position == 280));
    assert_eq!(disk.used_bytes(), replica.disk.used_bytes());
    assert_eq!(open_with_rot_at(419, &[]).0.unwrap().log.end_offset(), Offset(5), "that batch was never flushed");

    let mut salvaged = open_with_rot_at(209, &["skidway.checkpoint"]).0.unwrap();
    salvaged.flush().unwrap();
    assert!((0..20).all(|seed| salvaged.after_power_cut(seed).unwrap().log.end_offset() == Offset(2)));
}

#[test]
fn the_note_of_a_flush_never_outlives_a_truncation_and_a_torn_one_is_ignored() {
    for step in 0..30 {
        let mut replica = with_unflushed_tail("");
        replica.flush().unwrap();
        let fs = replica.disk.mount();
        fs.open(&path("skidway.flushed")).unwrap().sync().unwrap();
        fs.sync_directory(&path("")).unwrap();
        replica.disk.kill_after_steps(step);
        let ends = if replica.log.truncate_to(Offset(2)).is_ok() { 2..=2 } else { 2..=4 };
        assert!((0..8).all(|seed| ends.contains(&replica.after_power_cut(seed).unwrap().log.end_offset().0)));
    }
    let mut replica = with_unflushed_tail("");
    replica.flush().unwrap();
    replica.disk.flip_bit(&path("skidway.flushed"), 5).unwrap();
    replica.restart();
    assert_eq!(replica.log.end_offset(), Offset(4));
}

#[test]
fn a_missing_or_short_segment_is_damage_and_the_log_can_be_refilled_from_a_peer() {
    let mut leader = with_unflushed_tail("segment.bytes=70");
    leader.checkpoint().unwrap();
    for base in 0..4 {
        let disk = leader.disk.fork(0);
        match base % 2 {
            0 => disk.mount().remove_file(&segment_path(base, "log")).unwrap(),
            _ => disk.mount().open(&segment_path(base, "log")).unwrap().set_size(69).unwrap(),
        }
        let store = skidway_storage::Store::open(disk.mount(), "/data", store_settings()).unwrap();
        let open = || store.open_log("t", 0, TOPIC_ID, leader.log.settings().clone(), 0);
        assert!(matches!(open(), Err(OpenError::Damaged(_))));
        let kept = store.move_damaged_aside("t", 0).unwrap();
        let mut log = open().unwrap();
        log.append_as_follower(&all_bytes(&leader.log), 0).unwrap();
        assert_eq!(log.end_offset(), Offset(4));
        assert!(store.purge_deleted().unwrap() == 0 && disk.mount().list(&kept).unwrap().len() > 4);
    }
}

#[test]
fn a_scrub_finds_rot_that_opening_does_not_reach() {
    let mut replica =
        Replica::with_limits("segment.bytes=140", StoreSettings { recheck_bytes: 100, ..store_settings() });
    (0..6).for_each(|_| replica.commit(plain("a=1")));
    replica.checkpoint().unwrap();
    replica.disk.flip_bit(&segment_path(2, "log"), 138).unwrap();
    replica.restart();
    let scrub = |from| replica.log.plan_scrub(Offset(from)).unwrap().unwrap().run();
    assert_eq!(scrub(0).unwrap(), Offset(2));
    assert!(matches!(scrub(2), Err(LogError::Damaged(damage)) if damage.position == 70));
}

#[test]
fn a_flushed_file_keeps_its_name_only_because_its_directory_is_synced() {
    let survives = || {
        let mut replica = with_unflushed_tail("segment.bytes=70");
        replica.flush().unwrap();
        (0..30).all(|seed| replica.after_power_cut(seed).is_ok_and(|replica| replica.log.end_offset() == Offset(4)))
    };
    assert!(survives());
    assert!(!Rule::SyncDirectories.without(survives));
}

#[test]
fn every_file_but_the_log_can_be_rebuilt() {
    let mut replica = Replica::new("segment.bytes=300 index.interval.bytes=0");
    for n in 0..3 {
        for batch in [transactional(1, 0, n, "t=1"), plain("a=1"), marker(1, 0, Abort)] {
            replica.commit(batch);
        }
    }
    replica.checkpoint().unwrap();
    let contents = |replica: &Replica| {
        let names = replica.files("").into_iter().filter(|name| !name.ends_with(".snapshot"));
        names
            .map(|name| (replica.file(&path(&name)), name))
            .filter(|file| file.1 != "skidway.checkpoint")
            .collect::<Vec<_>>()
    };
    for name in replica.files("").iter().filter(|name| !name.ends_with(".log")) {
        let disk = replica.disk.fork(0);
        match name.ends_with(".txnindex") {
            true => disk.flip_bit(&path(name), 9).unwrap(),
            false => disk.mount().remove_file(&path(name)).unwrap(),
        }
        if name == "partition.metadata" {
            disk.mount().create(&path(name)).unwrap();
        }
        let mut rebuilt = replica.open_on(&disk).unwrap();
        rebuilt.log.set_high_watermark(Offset::MAX);
        rebuilt.checkpoint().unwrap();
        assert_eq!(show(&rebuilt.log), "1:a=1 4:a=1 7:a=1", "{name}");
        assert_eq!(contents(&rebuilt), contents(&replica), "{name}");
    }
}

#[test]
fn a_failed_sync_fences_the_log_for_good() {
    let mut replica = with_unflushed_tail("");
    let (first, second) = (replica.log.plan_flush().unwrap(), replica.log.plan_flush().unwrap());
    replica.disk.fail_after_syncs(0);
    let (first, syncs) = (first.run(), replica.disk.counts().syncs);
    for flushed in [second.run(), first] {
        assert!(matches!(replica.log.finish_flush(flushed), Err(LogError::Fenced(_))));
    }
    assert_eq!((replica.log.flushed_offset(), replica.disk.counts().syncs), (Offset(1), syncs));
    assert_eq!(replica.try_append(&plain("a=1")).unwrap_err().code(), ErrorCode::KafkaStorageError);
    assert!(replica.log.read(Offset(0), Offset(1), 100, true).is_err() && replica.log.truncate_to(Offset(1)).is_err());
    assert!(replica.log.plan_flush().is_none() && replica.store.has_failed());
    assert!(replica.store.mark_clean_shutdown().is_err());
}

#[test]
fn pages_that_a_failed_sync_marked_clean_are_not_trusted_after_a_restart() {
    let mut replica = with_unflushed_tail("");
    replica.append(plain(&format!("a={}", "x".repeat(5000))));
    replica.disk.fail_after_syncs(0);
    replica.flush().unwrap_err();
    replica.restart();
    assert_eq!((replica.log.flushed_offset(), replica.log.end_offset()), (Offset(1), Offset(5)));
    replica.flush().unwrap();
    assert_eq!(all_bytes(&replica.after_power_cut(0).unwrap().log), all_bytes(&replica.log));
}

#[test]
fn a_partial_append_is_undone() {
    let mut replica = with_unflushed_tail("");
    replica.disk.set_capacity(Some(replica.disk.used_bytes() + 30));
    assert!(matches!(replica.try_append(&plain("b=1")), Err(AppendError::Log(error)) if error.is_disk_full()));
    assert_eq!((replica.log.end_offset(), replica.file(&segment_path(0, "log")).len()), (Offset(4), 280));
    replica.disk.set_capacity(None);
    assert!(replica.store.check_free_space().unwrap());
    assert_eq!(replica.append(plain("b=1")).base_offset, Offset(4));
}

#[test]
fn a_filling_disk_refuses_clients_first_and_can_still_delete_when_full() {
    let limits = StoreSettings { min_free_bytes: 1000, reserve_bytes: 1000, ..store_settings() };
    let mut replica = Replica::with_limits("segment.bytes=1000 retention.ms=10", limits);
    (0..50).for_each(|n| replica.commit(transactional(1, 0, n, "a=1")));
    replica.disk.set_capacity(Some(replica.disk.used_bytes() + 500));
    assert!(!replica.store.check_free_space().unwrap());
    assert!(matches!(replica.try_append(&plain("a=1")), Err(AppendError::LowOnSpace { floor_bytes: 1000 })));
    replica.commit(marker(1, 0, Abort));

    replica.disk.set_capacity(Some(replica.disk.used_bytes()));
    replica.now_ms = 100;
    replica.apply_retention().unwrap();
    assert_eq!(replica.log.size_bytes(), 0);
    assert!(replica.store.check_free_space().unwrap());
    assert_eq!(replica.file("/data/.reserve".as_ref()).len(), 1000);
    assert_eq!(replica.append(plain("a=1")).base_offset, Offset(51));
}

#[test]
fn a_slice_in_flight_never_sees_the_records_that_replace_its_own() {
    for cut in [0, 2] {
        let mut replica = with_unflushed_tail("");
        let slice = replica.log.read(Offset(0), Offset(4), 1000, true).unwrap().unwrap();
        assert!(!slice.is_stale());
        replica.log.truncate_to(Offset(cut)).unwrap();
        let size = slice.file.size().unwrap();
        (0..5).for_each(|_| _ = replica.append(plain("b=2")));
        assert!(slice.is_stale() && matches!(slice.read_to_bytes(), Err(LogError::Superseded)));
        assert_eq!(slice.file.size().unwrap(), size, "new records went to the old file");
    }
}

#[test]
fn an_append_is_one_write_and_a_flush_one_sync_and_a_note_and_no_sync_runs_under_the_lock() {
    let mut replica = with_unflushed_tail("segment.bytes=1000");
    replica.flush().unwrap();
    let before = replica.disk.counts();
    replica.append(plain("a=1 b=1 c=1"));
    replica.flush().unwrap();
    let after = replica.disk.counts();
    assert_eq!((after.steps - before.steps, after.writes - before.writes, after.syncs - before.syncs), (3, 2, 1));

    (0..50).for_each(|_| replica.commit(plain("a=1")));
    let (flush, retention) = (replica.log.plan_flush(), replica.log.plan_retention(i64::MAX));
    assert_eq!(replica.disk.counts().syncs, after.syncs);
    finish(&mut replica.log, retention).unwrap();
    finish(&mut replica.log, flush).unwrap();
    assert!(!replica.log.needs_flush() && replica.log.plan_checkpoint().is_none());
}

#[test]
fn recovery_after_a_kill_reads_only_what_follows_the_last_checkpoint() {
    let mut replica = Replica::with_limits("", StoreSettings { checkpoint_bytes: 200_000, ..store_settings() });
    let large = plain(&format!("a={}", "x".repeat(10_000)));
    for _ in 0..499 {
        replica.append(large.clone());
        replica.flush().unwrap();
    }
    let before = replica.disk.counts().read_bytes;
    replica.restart();
    assert_eq!(replica.log.end_offset(), Offset(499));
    assert!(replica.disk.counts().read_bytes - before < 500_000);
}

#[test]
fn what_a_restart_after_a_kill_reports_as_flushed_outlives_a_power_cut() {
    let offsets = |replica: &Replica| (replica.log.flushed_start_offset(), replica.log.end_offset());
    type Operation = fn(&mut Replica) -> Result<(), LogError>;
    let operations: [Operation; 2] = [
        |replica| replica.log.truncate_to(Offset(1)),
        |replica| {
            replica.log.set_high_watermark(Offset(3));
            replica.log.advance_start_offset(Offset(3));
            replica.flush()
        },
    ];
    for (step, operate) in (0..30).flat_map(|step| operations.map(|operate| (step, operate))) {
        let mut replica = with_unflushed_tail("segment.bytes=140");
        replica.flush().unwrap();
        replica.disk.kill_after_steps(step);
        assert!(operate(&mut replica).is_ok() || replica.disk.deaths() == 1);
        replica.restart();
        for seed in 0..8 {
            assert_eq!(offsets(&replica.after_power_cut(seed).unwrap()), offsets(&replica), "step {step}, seed {seed}");
        }
    }
}

#[test]
fn removing_the_checkpoint_salvages_a_trimmed_and_compacted_log_up_to_its_damage() {
    let mut replica = Replica::new("cleanup.policy=compact segment.bytes=150");
    ["a=0", "a=1", "b=2", "b=3", "c=4", "d=5", "e=6", "f=7"].into_iter().for_each(|text| replica.commit(plain(text)));
    replica.log.advance_start_offset(Offset(2));
    replica.apply_retention().unwrap();
    assert!(replica.compact());
    replica.disk.flip_bit(&segment_path(6, "log"), 138).unwrap();
    assert!(matches!(replica.try_restart(), Err(OpenError::Damaged(_))));

    replica.disk.mount().remove_file(&path("skidway.checkpoint")).unwrap();
    replica.restart();
    replica.log.set_high_watermark(Offset::MAX);
    replica.flush().unwrap();
    assert_eq!(show(&replica.after_power_cut(0).unwrap().log), "3:b=3 4:c=4 5:d=5 6:e=6");
}

#[test]
fn a_log_whose_first_segment_never_reached_the_disk_does_not_start_at_its_second() {
    let mut replica = Replica::new("segment.bytes=70");
    (0..2).for_each(|_| _ = replica.append(plain("a=1")));
    replica.disk.mount().remove_file(&segment_path(0, "log")).unwrap();
    replica.restart();
    assert_eq!(replica.log.end_offset(), Offset(0));
    assert!(replica.disk.mount().read("/data/t-0.0-stray/00000000000000000001.log".as_ref()).is_ok());
}
