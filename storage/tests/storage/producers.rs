//! Idempotent and transactional producers.

use skidway_protocol::batch::Outcome::{Abort, Commit};
use skidway_protocol::batch::{Marker, ValidBatch};
use skidway_protocol::{ErrorCode, Offset, ProducerEpoch, ProducerId};
use skidway_storage::{LogError, Origin, StoreSettings};

use crate::batches::{idempotent, marker, plain, show, stamped, transactional};
use crate::fixture::{Replica, segment_path, store_settings};

/// The batch's base offset, and whether it was a duplicate.
fn send(replica: &mut Replica, batch: ValidBatch) -> Result<(i64, bool), ErrorCode> {
    replica
        .try_append(&batch)
        .map(|appended| (appended.base_offset.0, appended.duplicate))
        .map_err(|error| error.code())
}

#[test]
fn a_retry_that_reaches_a_new_leader_gets_its_original_offset_even_after_a_restart() {
    let (mut leader, mut follower) = (Replica::new(""), Replica::new(""));
    (0..6).for_each(|n| leader.commit(idempotent(1, 0, n * 2, "a=1 b=1")));
    follower.follow(&leader);
    follower.checkpoint().unwrap();
    follower.restart();
    follower.lead(1);
    for n in 1..6 {
        assert_eq!(send(&mut follower, idempotent(1, 0, n * 2, "a=1 b=1")), Ok((i64::from(n) * 2, true)));
    }
    assert_eq!(send(&mut follower, idempotent(1, 0, 0, "a=1 b=1")), Err(ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(send(&mut follower, idempotent(1, 0, 12, "a=1")), Ok((12, false)));
}

#[test]
fn a_producer_outlives_the_retention_of_its_last_batch_until_it_expires() {
    let mut replica = Replica::new("retention.ms=10");
    replica.commit(idempotent(1, 0, 0, "a=1"));
    replica.now_ms = 50;
    replica.apply_retention().unwrap();
    let mut replica = replica.after_power_cut(0).unwrap();
    assert_eq!(replica.log.size_bytes(), 0);
    assert_eq!(send(&mut replica, idempotent(1, 0, 0, "a=1")), Ok((0, true)));
    assert_eq!(send(&mut replica, idempotent(1, 0, 9, "a=1")), Err(ErrorCode::OutOfOrderSequenceNumber));

    assert_eq!((replica.log.expire_producers(100, 100), replica.log.expire_producers(101, 100)), (0, 1));
    assert_eq!(send(&mut replica, idempotent(1, 0, 9, "a=1")), Ok((1, false)));
}

#[test]
fn a_producer_that_bumps_its_epoch_starts_at_zero_and_fences_its_old_self() {
    let mut replica = Replica::new("");
    replica.append(idempotent(1, 3, 0, "a=1"));
    assert_eq!(send(&mut replica, idempotent(1, 4, 1, "a=1")), Err(ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(send(&mut replica, idempotent(1, 4, 0, "a=1")), Ok((1, false)));
    assert_eq!(send(&mut replica, idempotent(1, 3, 1, "a=1")), Err(ErrorCode::InvalidProducerEpoch));

    replica.append(marker(1, 5, Abort));
    assert_eq!(send(&mut replica, transactional(1, 4, 1, "a=1")), Err(ErrorCode::InvalidProducerEpoch));
    assert_eq!(send(&mut replica, transactional(1, 5, 1, "a=1")), Err(ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(send(&mut replica, transactional(1, 5, 0, "a=1")), Ok((3, false)));
    assert_eq!(send(&mut replica, idempotent(1, 5, 1, "a=1")), Err(ErrorCode::InvalidTxnState));
}

#[test]
fn a_new_partition_refuses_a_second_batch_that_overtook_the_first() {
    let mut replica = Replica::new("");
    assert_eq!(send(&mut replica, idempotent(1, 0, 1, "b=1")), Err(ErrorCode::UnknownProducerId));
    assert_eq!(send(&mut replica, idempotent(1, 0, 0, "a=1")), Ok((0, false)));
    assert_eq!(send(&mut replica, idempotent(1, 0, 1, "b=1")), Ok((1, false)));
}

#[test]
fn the_retry_of_a_truncated_batch_is_written_again() {
    let mut replica = Replica::new("");
    replica.commit(transactional(2, 0, 0, "t=1"));
    replica.append(idempotent(1, 0, 0, "a=1"));
    replica.append(marker(2, 0, Abort));
    replica.append(transactional(3, 0, 0, "u=1"));
    replica.checkpoint().unwrap();
    replica.log.truncate_to(Offset(1)).unwrap();

    assert_eq!(replica.log.aborted_transactions(Offset(0), Offset::MAX), []);
    assert!(replica.log.has_open_transaction(ProducerId(2), ProducerEpoch(0)));
    assert!(!replica.log.has_open_transaction(ProducerId(3), ProducerEpoch(0)));
    assert_eq!(send(&mut replica, idempotent(1, 0, 0, "a=1")), Ok((1, false)));
    replica.commit(marker(2, 0, Commit));
    assert_eq!(show(&replica.log), "0:t=1 1:a=1");
}

#[test]
fn a_replica_that_starts_at_the_leaders_start_learns_the_producers_before_it() {
    let (mut leader, mut follower) = (Replica::new(""), Replica::new(""));
    leader.commit(idempotent(1, 0, 0, "a=1"));
    leader.seal();
    for batch in [transactional(2, 0, 0, "t=1"), transactional(2, 0, 1, "t=2"), marker(2, 0, Abort), plain("b=1")] {
        leader.commit(batch);
    }
    leader.log.advance_start_offset(Offset(2));
    leader.apply_retention().unwrap();

    let (start, snapshot) = leader.log.producer_snapshot_at_start().unwrap().run().unwrap();
    assert!(matches!(follower.log.reset_to(start, Some(&snapshot[1..])), Err(LogError::MalformedSnapshot)));
    follower.log.reset_to(start, Some(&snapshot)).unwrap();
    let mut follower = follower.after_power_cut(0).unwrap();
    follower.follow(&leader);
    assert_eq!(follower.log.producers().collect::<Vec<_>>(), leader.log.producers().collect::<Vec<_>>());
    assert_eq!(show(&follower.log), "4:b=1");
    assert_eq!(send(&mut follower, idempotent(1, 0, 0, "a=1")), Ok((0, true)));
}

#[test]
fn sequences_wrap_to_zero() {
    let mut replica = Replica::new("");
    replica.append(plain("a=1"));
    assert_eq!(send(&mut replica, idempotent(1, 0, i32::MAX - 1, "a=1 b=1 c=1")), Ok((1, false)));
    assert_eq!(send(&mut replica, idempotent(1, 0, 1, "a=1")), Ok((4, false)));
    assert_eq!(send(&mut replica, idempotent(1, 0, i32::MAX - 1, "a=1 b=1 c=1")), Ok((1, true)));
    assert_eq!(send(&mut replica, idempotent(2, 0, i32::MAX, "a=1")), Ok((5, false)));
    assert_eq!(send(&mut replica, idempotent(2, 0, 0, "a=1")), Ok((6, false)));
}

#[test]
fn a_marker_that_overtakes_a_verified_produce_invalidates_its_token() {
    let mut replica = Replica::new("");
    replica.append(marker(1, 0, Commit));
    let (token, other) = (replica.log.verification_token(ProducerId(1)), replica.log.verification_token(ProducerId(2)));
    replica.append(plain("a=1"));
    assert!(replica.log.is_token_valid(token));
    replica.append(marker(1, 0, Abort));
    assert!(!replica.log.is_token_valid(token) && replica.log.is_token_valid(other));
    replica.log.truncate_to(Offset(2)).unwrap();
    assert!(!replica.log.is_token_valid(token) && !replica.log.is_token_valid(other));
}

#[test]
fn a_late_marker_from_an_old_coordinator_is_fenced_on_the_leader_only() {
    let from =
        |coordinator_epoch| Marker { outcome: Commit, coordinator_epoch }.to_batch(ProducerId(1), ProducerEpoch(0), 0);
    let mut replica = Replica::new("");
    replica.commit(transactional(1, 0, 0, "a=1"));
    replica.commit(from(5));
    replica.commit(transactional(1, 0, 1, "b=1"));
    assert_eq!(send(&mut replica, from(4)), Err(ErrorCode::TransactionCoordinatorFenced));

    replica.now_ms = 1000;
    replica.log.append_as_follower(&stamped(&from(4), 3, 0), replica.now_ms).unwrap();
    replica.restart();
    replica.log.set_high_watermark(Offset::MAX);
    assert_eq!(show(&replica.log), "0:a=1 2:b=1");
}

#[test]
fn markers_put_off_expiry_and_an_open_transaction_never_expires() {
    let mut replica = Replica::new("");
    replica.append(transactional(1, 0, 0, "a=1"));
    assert_eq!(replica.log.expire_producers(1000, 10), 0);
    replica.now_ms = 1000;
    replica.append(marker(1, 0, Commit));
    replica.checkpoint().unwrap();
    replica.restart();
    assert_eq!((replica.log.expire_producers(1005, 10), replica.log.expire_producers(1011, 10)), (0, 1));
}

#[test]
fn the_last_stable_offset_waits_until_the_marker_is_replicated() {
    let mut replica = Replica::new("");
    for batch in [plain("a=1"), transactional(1, 0, 0, "b=1"), transactional(2, 0, 0, "c=1"), marker(2, 0, Abort)] {
        replica.commit(batch);
    }
    replica.append(marker(1, 0, Abort));
    assert_eq!(replica.log.last_stable_offset(), Offset(1));
    replica.checkpoint().unwrap();
    replica.restart();
    assert_eq!((replica.log.last_stable_offset(), replica.log.high_watermark()), (Offset(1), Offset(4)));
    replica.log.set_high_watermark(Offset(5));
    assert_eq!(replica.log.last_stable_offset(), Offset(5));

    let aborted = |from, upto| replica.log.aborted_transactions(Offset(from), Offset(upto));
    let firsts = |from, upto| aborted(from, upto).iter().map(|abort| abort.first_offset.0).collect::<Vec<_>>();
    assert_eq!([firsts(0, 5), firsts(0, 2), firsts(0, 1), firsts(4, 5)], [vec![2, 1], vec![1], vec![], vec![1]]);
}

#[test]
fn a_coordinators_transactional_records_need_no_sequence() {
    let mut replica = Replica::new("");
    for offset in 0..2 {
        let appended =
            replica.log.append_as_leader(&transactional(1, 0, -1, "a=1"), replica.epoch, Origin::Coordinator, 0);
        assert_eq!(appended.unwrap().base_offset, Offset(offset));
    }
    assert!(replica.log.has_open_transaction(ProducerId(1), ProducerEpoch(0)));
}

#[test]
fn a_churn_of_producers_is_capped_and_spares_open_transactions() {
    let mut replica = Replica::with_limits("", StoreSettings { max_producers: 16, ..store_settings() });
    replica.append(transactional(0, 0, 0, "a=1"));
    for id in (1..200).rev() {
        replica.append(idempotent(id, 0, 0, "a=1"));
        assert!(replica.log.producers().count() <= 17);
    }
    assert!((0..14).all(|id| replica.log.producer(ProducerId(id)).is_some()));
}

#[test]
fn a_damaged_snapshot_is_rebuilt_from_the_log() {
    let mut replica = Replica::new("segment.bytes=150");
    (0..5).for_each(|n| replica.commit(idempotent(i64::from(n % 2), 0, n / 2, "a=1")));
    replica.checkpoint().unwrap();
    replica.disk.flip_bit(&segment_path(5, "snapshot"), 20).unwrap();
    replica.disk.mount().remove_file(&segment_path(4, "snapshot")).unwrap();
    replica.restart();
    assert_eq!(send(&mut replica, idempotent(0, 0, 0, "a=1")), Ok((0, true)));
    assert_eq!(send(&mut replica, idempotent(1, 0, 1, "a=1")), Ok((3, true)));
}
