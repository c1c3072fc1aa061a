//! What replication needs of a log: epochs, truncation, and followers that accept what the leader holds.

use skidway_protocol::batch::BatchError;
use skidway_protocol::{LeaderEpoch, Offset};
use skidway_storage::{AppendError, LogError};

use crate::batches::{all_bytes, plain, show, stamped};
use crate::fixture::{COMPACT, Replica, path, segment_path};

fn end_of(replica: &Replica, epoch: i32) -> Option<(i32, i64)> {
    replica.log.end_offset_for_epoch(LeaderEpoch(epoch)).map(|(epoch, end)| (epoch.0, end.0))
}

/// Truncates as KIP-279 has it, and returns how many rounds that took.
fn reconcile(follower: &mut Replica, leader: &Replica) -> usize {
    let round = |_: &usize| {
        let Some(asked) = follower.log.latest_epoch() else { return true };
        let (epoch, leader_end) = end_of(leader, asked.0).unwrap();
        let own_end = end_of(follower, epoch).unwrap().1;
        follower.log.truncate_to(Offset(leader_end.min(own_end))).unwrap();
        epoch == asked.0
    };
    (1..10).find(round).expect("truncation never finished")
}

#[test]
fn a_follower_with_an_epoch_that_the_leader_never_saw_drops_its_forked_suffix() {
    let (mut a, mut b) = (Replica::new(""), Replica::new(""));
    a.lead(1);
    a.append(plain("both=1"));
    b.follow(&a);
    a.append(plain("a=1"));
    b.lead(2);
    b.append(plain("b=1"));
    a.lead(3);
    a.append(plain("a=2"));
    b.lead(4);
    b.append(plain("b=2"));

    assert_eq!(end_of(&b, 3), Some((2, 2)));
    assert_eq!(reconcile(&mut a, &b), 2);
    assert_eq!(a.log.end_offset(), Offset(1));
    a.follow(&b);
    assert_eq!(all_bytes(&a.log), all_bytes(&b.log));
}

#[test]
fn elections_with_no_writes_leave_no_conflicting_epochs() {
    let (mut a, mut b) = (Replica::new(""), Replica::new(""));
    a.lead(1);
    a.append(plain("x=1"));
    b.follow(&a);
    b.lead(2);
    a.lead(3);
    b.lead(4);
    a.lead(5);
    assert_eq!((end_of(&a, 3), end_of(&a, 5)), (Some((1, 1)), Some((5, 1))));

    let steps = b.disk.counts().steps;
    assert_eq!(reconcile(&mut b, &a), 2);
    assert_eq!((b.log.latest_epoch(), b.log.end_offset()), (Some(LeaderEpoch(1)), Offset(1)));
    assert_eq!(b.disk.counts().steps, steps, "cutting no bytes needs no I/O");
}

#[test]
fn epochs_answer_as_kafkas_do_and_outlive_a_restart() {
    let mut replica = Replica::new("");
    assert_eq!(end_of(&replica, 0), None);
    for epoch in [2, 5, 7] {
        replica.lead(epoch);
        replica.commit(plain("a=1 b=2"));
    }
    replica.checkpoint().unwrap();
    replica.restart();
    let answers = [-1, 1, 2, 4, 5, 7, 8].map(|epoch| end_of(&replica, epoch));
    assert_eq!(answers, [None, Some((1, 0)), Some((2, 2)), Some((2, 2)), Some((5, 4)), Some((7, 6)), None]);
    assert_eq!(replica.file(&path("leader-epoch-checkpoint")), b"0\n3\n2 0\n5 2\n7 4\n");
    assert_eq!(replica.log.high_watermark(), Offset(6));

    replica.log.advance_start_offset(Offset(3));
    assert_eq!((end_of(&replica, 2), replica.log.epoch_at(Offset(3))), (Some((2, 3)), Some(LeaderEpoch(5))));
    replica.epoch = LeaderEpoch(6);
    assert!(matches!(replica.try_append(&plain("c=3")), Err(AppendError::StaleLeaderEpoch { .. })));
}

#[test]
fn a_new_follower_accepts_a_first_batch_that_straddles_the_log_start() {
    let (mut leader, mut follower) = (Replica::new(""), Replica::new(""));
    for records in ["a=1", "b=1 c=1 d=1", "e=1"] {
        leader.commit(plain(records));
    }
    assert_eq!(leader.log.advance_start_offset(Offset(2)), Offset(2));
    follower.log.reset_to(Offset(2), None).unwrap();
    follower.follow(&leader);
    follower.checkpoint().unwrap();
    let follower = follower.after_power_cut(1).unwrap();
    assert_eq!((follower.log.start_offset(), &*show(&follower.log)), (Offset(2), "2:c=1 3:d=1 4:e=1"));
    assert!(matches!(follower.log.read(Offset(1), Offset::MAX, 100, true), Err(LogError::OutOfRange { .. })));
}

#[test]
fn a_follower_writes_many_batches_at_once_and_refuses_a_bad_fetch_whole() {
    let mut follower = Replica::new("");
    let batch = |base, epoch| stamped(&plain("a=1"), base, epoch);
    let writes = follower.disk.counts().writes;
    follower
        .log
        .append_as_follower(&[batch(0, 1), batch(1, 1), batch(2, 2), batch(3, 2)[..30].to_vec()].concat(), 0)
        .unwrap();
    assert_eq!((follower.log.end_offset(), follower.disk.counts().writes - writes), (Offset(3), 1));

    let mut corrupt = batch(4, 2);
    *corrupt.last_mut().unwrap() ^= 1;
    let mut refusal =
        |second: Vec<u8>| follower.log.append_as_follower(&[batch(3, 2), second].concat(), 0).unwrap_err();
    assert!(matches!(refusal(corrupt), AppendError::Batch(BatchError::Crc { .. })));
    assert!(matches!(refusal(batch(3, 2)), AppendError::UnexpectedOffset { .. }));
    assert!(matches!(refusal(batch(i64::MAX, 2)), AppendError::UnexpectedOffset { .. }));
    assert!(matches!(refusal(batch(4, 1)), AppendError::StaleLeaderEpoch { .. }));
    assert_eq!(follower.log.end_offset(), Offset(3));
}

#[test]
fn a_follower_keeps_the_gaps_of_a_compacted_leader_through_a_power_cut() {
    let mut follower = Replica::new("");
    follower.append(plain("a=1"));
    follower.flush().unwrap();
    follower.log.append_as_follower(&stamped(&plain("b=1"), 50, 0), 0).unwrap();
    follower.restart();
    follower.flush().unwrap();
    for seed in 0..20 {
        assert_eq!(follower.after_power_cut(seed).unwrap().log.end_offset(), Offset(51));
    }
}

#[test]
fn sparse_offsets_never_overflow_an_index() {
    const FAR: i64 = 1 << 31;
    let mut follower = Replica::new(&format!("{COMPACT} index.interval.bytes=0"));
    let bases = [FAR, FAR + 1, 2 * FAR - 1, 2 * FAR, 5 * FAR, 5 * FAR + 1];
    let fetched = bases.map(|base| stamped(&plain(&format!("{base}=1")), base, 0)).concat();
    follower.log.append_as_follower(&fetched, 0).unwrap();
    follower.log.set_high_watermark(Offset::MAX);
    follower.seal();
    assert!(follower.compact());
    assert_eq!(follower.files(".log").len(), 4);

    follower.disk.mount().remove_file(&segment_path(FAR, "index")).unwrap();
    follower.restart();
    assert_eq!(all_bytes(&follower.log), fetched);
    follower.log.truncate_to(Offset(4 * FAR)).unwrap();
    assert_eq!(follower.after_power_cut(0).unwrap().log.end_offset(), Offset(2 * FAR + 1));
}

#[test]
fn a_truncation_near_the_end_does_not_read_the_whole_segment() {
    let mut replica = Replica::new("");
    let large = plain(&format!("a={}", "x".repeat(100_000)));
    (0..50).for_each(|_| replica.commit(large.clone()));
    replica.checkpoint().unwrap();
    replica.commit(plain("b=1"));
    replica.append(plain("c=1"));
    replica.checkpoint().unwrap();

    let before = replica.disk.counts().read_bytes;
    replica.log.truncate_to(Offset(51)).unwrap();
    assert!(replica.disk.counts().read_bytes - before < 10_000);
    assert_eq!(replica.after_power_cut(0).unwrap().log.end_offset(), Offset(51));
}

#[test]
fn truncating_below_the_start_empties_the_log() {
    let mut replica = Replica::new("");
    (0..5).for_each(|_| replica.commit(plain("a=1")));
    replica.log.advance_start_offset(Offset(4));
    replica.log.truncate_to(Offset(2)).unwrap();
    for log in [&replica.log, &replica.after_power_cut(0).unwrap().log] {
        assert_eq!([log.start_offset(), log.high_watermark(), log.end_offset()], [Offset(2); 3]);
        assert_eq!(log.size_bytes(), 0);
    }
}
