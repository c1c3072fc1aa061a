//! Joining and leaving the in-sync replicas.

use skidway_protocol::{ErrorCode, Isolation, Offset};
use skidway_simulator::Fate;
use skidway_storage::rules::Rule;

use crate::requests::plain;
use crate::stage::{A, B, C, CONTROLLER, ELECTABLE_WITHOUT_COMMITTED, TOPIC, needs, play, spec};

const LAG: &str = "replica.lag.time.max.ms";

#[test]
fn reaching_a_new_leaders_stale_high_watermark_is_not_enough_to_join() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let sidelined = s.sideline_c().await;
        s.write("n").await;
        s.stop_fetches(&[A, B]);
        s.elect(B).await;
        assert_eq!((s.marks(B), s.log(C).end), ((1, 2), Offset(1)));
        let unheard = s.hold_replies("FollowerFetch", C, Fate::Reset);
        sidelined.lift();
        s.until("C has fetched", || unheard.has_caught()).await;
        s.stays("C is out of sync", 2000, || s.isr() == [A, B]).await;
        s.ends_with("m n").await;
    });
}

#[test]
fn a_leader_that_hears_nothing_of_its_request_to_add_a_follower_commits_nothing_without_it() {
    needs(Rule::WaitForPendingIsr, ELECTABLE_WITHOUT_COMMITTED, || {
        play(spec(), async |s| {
            s.create_with_m(&[]).await;
            let sidelined = s.sideline_c().await;
            s.freeze_metadata(A);
            s.hold_replies("Petition", A, Fate::Reset);
            sidelined.lift();
            s.until("the controller has added C", || s.isr() == [A, B, C]).await;
            s.stop_fetches(&[C]);
            assert_eq!(s.send(A, &plain("n")).await, Err(ErrorCode::RequestTimedOut));
            s.ends_with("m n").await;
        })
    });
}

#[test]
fn a_leader_that_asks_to_drop_a_follower_waits_for_it_until_that_is_granted() {
    needs(Rule::WaitForPendingIsr, ELECTABLE_WITHOUT_COMMITTED, || {
        play(spec().set(LAG, 1000), async |s| {
            s.create_with_m(&[]).await;
            s.stop_fetches(&[C]);
            let request = s.hold_requests("Petition", A, Fate::Reset);
            s.send_with_acks_1(A, "n").await.unwrap();
            s.until("A has asked", || request.has_caught()).await;
            s.stays("n is not committed", 1000, || s.marks(A) == (1, 2)).await;
            request.lift();
            s.until("n is committed without C", || s.marks(A) == (2, 2) && s.isr() == [A, B]).await;
            s.ends_with("m n").await;
        })
    });
}

#[test]
fn a_shrink_wakes_waiting_producers_although_its_reply_is_lost() {
    play(spec().set(LAG, 1000), async |s| {
        s.create_with_m(&[]).await;
        s.stop_fetches(&[C]);
        let reply = s.hold_replies("Petition", A, Fate::Lost);
        assert_eq!(s.client.produce(A, 11, (TOPIC, 0), None, &plain("n")).await, Ok(Offset(1)));
        assert_eq!(s.isr(), [A, B]);
        s.until("the reply is lost", || reply.has_caught()).await;
        s.ends_with("m n").await;
    });
}

#[test]
fn neither_the_controller_nor_the_leader_adds_a_fenced_broker() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let sidelined = s.sideline_c().await;
        let frozen = s.freeze_metadata(A);
        s.hold_requests("Heartbeat", C, Fate::Reset);
        s.until("C is fenced", || !s.image().is_live(C)).await;
        let asked_in = s.partition().partition_epoch;
        sidelined.lift();
        s.until("the controller has answered A", || s.partition().partition_epoch > asked_in).await;
        frozen.lift();
        let is_left_alone = || s.isr() == [A, B] && s.partition().partition_epoch == asked_in + 1;
        s.stays("A does not ask again", 2500, is_left_alone).await;
        s.ends_with("m").await;
    });
}

#[test]
fn a_late_request_cannot_add_a_follower_that_has_since_lost_its_disk() {
    needs(Rule::CheckBrokerEpoch, ELECTABLE_WITHOUT_COMMITTED, || {
        play(spec(), async |s| {
            s.create_with_m(&[]).await;
            let sidelined = s.stop_fetches(&[C]);
            s.stop(C).await;
            s.write("n").await;
            s.revive(C).await;
            let request = s.hold_requests("Petition", A, Fate::Reset);
            sidelined.lift();
            s.until("A has asked to add C", || request.has_caught()).await;
            let asked_in = s.partition().partition_epoch;
            s.stop_fetches(&[C]);
            s.wipe(C);
            s.revive(C).await;
            request.lift();
            s.until("the request has landed", || s.partition().partition_epoch > asked_in).await;
            s.stays("C is out of sync", 1500, || s.isr() == [A, B]).await;
            s.ends_with("m n").await;
        })
    });
}

#[test]
fn below_the_minimum_a_waiting_write_is_in_doubt_a_new_one_is_refused_and_nothing_commits() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        s.kill(B);
        s.kill(C);
        let in_doubt = s.client.produce(A, 11, (TOPIC, 0), None, &plain("doubt")).await;
        assert_eq!(in_doubt, Err(ErrorCode::NotEnoughReplicasAfterAppend));
        assert_eq!(s.send(A, &plain("refused")).await, Err(ErrorCode::NotEnoughReplicas));
        assert_eq!(s.send_with_acks_1(A, "unread").await, Ok(2));
        assert_eq!(s.read(A, Isolation::ReadUncommitted).await, Ok(vec![0]));
        s.ends_with("m doubt unread").await;
    });
}

#[test]
fn a_leader_that_was_paused_does_not_blame_its_followers() {
    play(spec().set(LAG, 1500).set("broker.session.timeout.ms", 10_000), async |s| {
        s.create_with_m(&[]).await;
        s.stop_fetches(&[B, C]);
        s.send_with_acks_1(A, "n").await.unwrap();
        s.pause(A);
        s.world.sleep(4000).await;
        s.resume(A);
        s.stays("both followers are in sync", 300, || s.isr() == [A, B, C]).await;
        s.ends_with("m n").await;
        assert_eq!(s.partition().partition_epoch, 0);
    });
}

#[test]
fn a_leader_whose_disk_is_stuck_gives_up_leadership_and_evicts_nobody() {
    for flush_ms in ["600000", "50"] {
        play(spec().set(LAG, 1000), async move |s| {
            s.create_with_m(&[("flush.messages", "1"), ("flush.ms", flush_ms)]).await;
            s.world.sleep(1500).await;
            s.stall_disk(A, 12_000);
            assert_eq!(s.send(A, &plain("n")).await, Err(ErrorCode::RequestTimedOut));
            s.stays("both followers are in sync", 7000, || s.isr().ends_with(&[B, C])).await;
            assert_eq!((s.partition().leader, s.isr()), (Some(B), vec![B, C]));
            s.write("o").await;
            s.ends_with("m n o").await;
        });
    }
}

#[test]
fn a_reassignment_drops_no_replica_until_the_new_one_is_in_sync_and_forgets_old_progress() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        for (arriving, leaving) in [(&[CONTROLLER], C), (&[C], CONTROLLER)] {
            let stopped = s.stop_fetches(arriving);
            s.reassign(TOPIC, &[A, B, arriving[0]]).await;
            let is_waiting = || s.isr().contains(&leaving) && !s.isr().contains(&arriving[0]);
            s.stays("the old replica is kept", 1500, is_waiting).await;
            stopped.lift();
            s.until("the old replica is deleted", || s.view(leaving, s.id()).is_none()).await;
            assert_eq!(s.partition().replicas, [A, B, arriving[0]]);
        }
        s.ends_with("m").await;
    });
}
