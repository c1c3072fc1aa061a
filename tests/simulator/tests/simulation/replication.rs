//! Forks, stale leaders and stale followers.

use skidway_protocol::messages::FetchRequest;
use skidway_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use skidway_protocol::{ErrorCode, Isolation, Offset};
use skidway_simulator::{Fate, Spec, checked, text};
use skidway_storage::rules::Rule;

use crate::producers::Transactional;
use crate::requests::plain;
use crate::stage::{A, B, C, ELECTABLE_WITHOUT_COMMITTED, TOPIC, needs, play, spec};

#[test]
fn a_restarted_follower_keeps_what_lies_above_its_high_watermark() {
    needs(Rule::TruncateByEpoch, ELECTABLE_WITHOUT_COMMITTED, || {
        play(spec(), async |s| {
            s.create(&[A, B], &[("min.insync.replicas", "2")]).await;
            s.write("m").await;
            s.healthy().await;
            s.write("n").await;
            s.stop_fetches(&[B]);
            assert_eq!(s.marks(B), (1, 2));
            s.stop(B).await;
            s.revive(B).await;
            s.kill(A);
            s.until("B leads", || s.leads(B, TOPIC)).await;
            s.ends_with("m n").await;
        })
    });
}

#[test]
fn a_follower_drops_a_fork_from_an_epoch_that_its_leader_never_saw() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        s.stop_fetches(&[B]);
        s.send_with_acks_1(A, "x").await.unwrap();
        s.until("C has x", || s.marks(C) == (1, 2)).await;
        s.stop_fetches(&[A, C]);
        s.elect(B).await;
        s.send_with_acks_1(B, "y").await.unwrap();
        s.elect(C).await;
        s.send_with_acks_1(C, "z").await.unwrap();
        assert_eq!([A, B, C].map(|node| s.values(node)), ["m x", "m y", "m x z"]);
        s.ends_with("m x z").await;
    });
}

#[test]
fn elections_with_no_writes_do_not_keep_a_truncation_from_finishing() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        s.stop_fetches(&[A, B, C]);
        s.send_with_acks_1(A, "x").await.unwrap();
        for node in [B, A, C, A, B] {
            s.elect(node).await;
        }
        s.ends_with("m").await;
        s.write("n").await;
        s.elect(A).await;
        s.write("o").await;
        s.ends_with("m n o").await;
    });
}

#[test]
fn a_follower_that_missed_an_election_does_not_count() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        s.freeze_metadata(C);
        s.elect(B).await;
        s.elect(A).await;
        assert_eq!(s.send(A, &plain("n")).await, Err(ErrorCode::RequestTimedOut));
        assert_eq!([A, C].map(|node| s.marks(node)), [(1, 2), (1, 1)]);
        s.ends_with("m n").await;
    });
}

#[test]
fn a_consumer_with_another_epoch_is_refused_and_one_past_a_fork_is_told_where_it_is() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        s.elect(B).await;
        s.write("n o").await;
        let fetch = |wanted: FetchPartition| {
            let topic = FetchTopic::default().with_topic(text(TOPIC).into()).with_partitions(vec![wanted]);
            s.client.call(B, 12, FetchRequest::default().with_topics(vec![topic]))
        };
        for (epoch, error) in [(0, ErrorCode::FencedLeaderEpoch), (2, ErrorCode::UnknownLeaderEpoch)] {
            let fetched = fetch(FetchPartition::default().with_current_leader_epoch(epoch)).await.unwrap();
            assert_eq!(checked(fetched.responses[0].partitions[0].error_code), Err(error));
            assert_eq!(s.latest_offset(B, 7, epoch).await, Err(error));
            assert_eq!(s.end_of_epoch(B, 0, epoch).await, Err(error));
        }
        assert_eq!(s.end_of_epoch(B, 0, 1).await, Ok(1));
        let past_the_fork = FetchPartition::default().with_last_fetched_epoch(0).with_fetch_offset(2);
        let answer = fetch(past_the_fork).await.unwrap().responses.remove(0).partitions.remove(0);
        assert_eq!((answer.diverging_epoch.epoch, answer.diverging_epoch.end_offset), (0, 1));
        assert!(answer.records.unwrap().is_empty());
    });
}

#[test]
fn the_latest_offset_never_moves_backwards_across_an_election() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        s.write("n").await;
        s.stop_fetches(&[A, B, C]);
        assert_eq!(s.latest_offset(A, 7, -1).await, Ok(2));
        s.elect(B).await;
        assert_eq!(s.marks(B), (1, 2));
        assert_eq!(s.latest_offset(B, 7, -1).await, Err(ErrorCode::OffsetNotAvailable));
        assert_eq!(s.latest_offset(B, 4, -1).await, Err(ErrorCode::LeaderNotAvailable));
        s.heal().await;
        assert_eq!(s.latest_offset(B, 7, -1).await, Ok(2));
    });
}

#[test]
fn a_leader_that_is_cut_off_commits_nothing_and_soon_stops_accepting_whether_or_not_it_votes() {
    for voters in [3, 1] {
        play(Spec { voters, ..spec() }, async |s| {
            s.create_with_m(&[]).await;
            s.isolate(A);
            assert_eq!(s.send_with_acks_1(A, "lost").await, Ok(1));
            let waiter = s.client.produce(A, 11, (TOPIC, 0), None, &plain("zombie")).await;
            assert_eq!(waiter, Err(ErrorCode::NotLeaderOrFollower));
            assert_eq!(s.send_with_acks_1(A, "refused").await, Err(ErrorCode::NotLeaderOrFollower));
            s.until("B leads", || s.leads(B, TOPIC)).await;
            assert_eq!(s.write("n").await, 1);
            assert_eq!(s.marks(A), (1, 3));
            s.ends_with("m n").await;
        });
    }
}

#[test]
fn a_write_that_waits_through_an_election_is_not_acknowledged_by_what_replaces_it() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let stopped = s.stop_fetches(&[B, C]);
        let client = s.client.clone();
        let waiter = s.world.spawn(async move { client.produce(A, 11, (TOPIC, 0), None, &plain("x")).await });
        s.until("A has x", || s.marks(A) == (1, 2)).await;
        s.elect(B).await;
        s.until("C follows B", || s.log(C).leader_epoch == s.log(B).leader_epoch).await;
        stopped.lift();
        assert_eq!(s.write("n").await, 1);
        assert_eq!(waiter.await, Err(ErrorCode::NotLeaderOrFollower));
        s.ends_with("m n").await;
    });
}

#[test]
fn a_diverged_fetch_is_no_progress() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let stopped = s.stop_fetches(&[A, B, C]);
        s.send_with_acks_1(A, "x").await.unwrap();
        s.elect(B).await;
        s.send_with_acks_1(B, "n").await.unwrap();
        let unheard = s.hold_replies("FollowerFetch", A, Fate::Reset);
        s.until("C follows B", || s.log(C).leader_epoch == s.log(B).leader_epoch).await;
        stopped.lift();
        s.until("C has n and A has asked", || s.values(C) == "m n" && unheard.has_caught()).await;
        s.stays("n is not committed", 1000, || [A, B].map(|node| s.marks(node)) == [(1, 2); 2]).await;
        s.ends_with("m n").await;
    });
}

#[test]
fn a_late_order_to_truncate_is_ignored_by_a_replica_that_leads_again() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        s.stop_fetches(&[B, C]);
        s.send_with_acks_1(A, "x").await.unwrap();
        let late = s.hold_replies("FollowerFetch", A, Fate::Arrives { after_ms: 2000 });
        s.elect(B).await;
        s.until("B has told A to truncate", || late.has_caught()).await;
        s.elect(A).await;
        s.heal().await;
        s.stays("x is kept", 3000, || s.marks(A) == (2, 2)).await;
        s.ends_with("m x").await;
    });
}

#[test]
fn a_sole_replica_that_lost_its_tail_resumes_in_a_new_epoch() {
    let unflushed = spec().set("log.flush.scheduler.interval.ms", 600_000);
    play(Spec { keeps_committed_records: false, ..unflushed }, async |s| {
        s.create(&[A], &[]).await;
        s.write_pages().await;
        let (before, broker_epoch) = (s.log(A), s.image().brokers[&A].epoch);
        s.lose_tail(A);
        s.revive(A).await;
        let resumed_at = s.write("n").await;
        assert!(Offset(resumed_at) < before.end);
        assert!(s.log(A).leader_epoch > before.leader_epoch && s.image().brokers[&A].epoch > broker_epoch);
        assert_eq!(s.end_of_epoch(A, before.leader_epoch.0, -1).await, Ok(resumed_at));
    });
}

#[test]
fn a_read_stops_at_its_limit_wherever_the_log_ends() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        Transactional::begin(&s, &[0]).await.write(A, 0, "open").await.unwrap();
        s.write("n").await;
        s.stop_fetches(&[B, C]);
        s.send_with_acks_1(A, "x").await.unwrap();
        assert_eq!(s.read(A, Isolation::ReadCommitted).await, Ok(vec![0]));
        assert_eq!(s.read(A, Isolation::ReadUncommitted).await, Ok(vec![0, 1, 2]));
    });
}

#[test]
fn a_new_follower_starts_inside_a_batch() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        s.write("n o p").await;
        s.delete_records(2).await;
        s.wipe(C);
        s.revive(C).await;
        s.healthy().await;
        s.elect(C).await;
        assert_eq!(s.log(C).start, Offset(2));
        s.write("q").await;
        s.ends_with("o p q").await;
    });
}
