//! Who leads when no replica is in sync.

use skidway_protocol::ErrorCode;
use skidway_simulator::Spec;
use skidway_storage::rules::Rule;

use crate::stage::{A, B, C, ELECTABLE_WITHOUT_COMMITTED, Stage, TOPIC, needs, play, spec};

fn never_flushing() -> Spec {
    spec().set("log.flush.scheduler.interval.ms", 600_000)
}

#[test]
fn the_last_replica_standing_does_not_lead_after_losing_power_and_an_eligible_one_does() {
    needs(Rule::DistrustUncleanReplicas, ELECTABLE_WITHOUT_COMMITTED, || {
        play(never_flushing(), async |s| {
            s.create(&[A, B, C], &[]).await;
            s.stop(C).await;
            let values = s.write_pages().await;
            s.stop(B).await;
            assert_eq!((s.isr(), &s.partition().elr), (vec![A], &vec![B]));
            s.lose_tail(A);
            s.revive(A).await;
            s.revive(C).await;
            assert!(s.log(A).end.0 < 16);
            s.stays("nobody leads", 1500, || s.partition().leader.is_none()).await;
            s.revive(B).await;
            assert_eq!(s.leader().await, B);
            s.ends_with(&values).await;
        })
    });
}

#[test]
fn when_every_eligible_replica_has_crashed_the_longest_log_leads_once_all_have_answered() {
    for (short, long) in [(A, B), (B, A)] {
        play(never_flushing(), async move |s| {
            s.create(&[A, B, C], &[]).await;
            s.stop(C).await;
            let values = s.write_pages().await;
            s.lose_tail(short);
            s.kill(long);
            s.revive(short).await;
            s.revive(C).await;
            s.until("both are out of the ISR", || s.isr().is_empty()).await;
            s.stays("nobody leads", 1500, || s.partition().leader.is_none()).await;
            s.revive(long).await;
            assert_eq!(s.leader().await, long);
            s.ends_with(&values).await;
        });
    }
}

/// Only C runs, and it lacks the committed "n".
async fn strand_c(s: &Stage, unclean: &str) {
    s.create_with_m(&[("unclean.leader.election.enable", unclean)]).await;
    s.stop(C).await;
    s.write("n").await;
    s.stop(B).await;
    s.stop(A).await;
    s.revive(C).await;
}

#[test]
fn without_unclean_election_a_replica_that_lacks_records_waits() {
    play(spec(), async |s| {
        strand_c(&s, "false").await;
        s.stays("nobody leads", 3000, || s.partition().leader.is_none()).await;
        assert_eq!(s.send_with_acks_1(C, "x").await, Err(ErrorCode::NotLeaderOrFollower));
        s.ends_with("m n").await;
    });
}

#[test]
fn an_unclean_election_by_setting_or_by_request_makes_the_survivors_log_the_truth() {
    for setting in ["true", "false"] {
        play(Spec { keeps_committed_records: false, ..spec() }, async move |s| {
            strand_c(&s, setting).await;
            if setting == "false" {
                s.request_election(TOPIC, true).await.unwrap();
            }
            assert_eq!(s.leader().await, C);
            assert_eq!(s.send_with_acks_1(C, "x").await, Ok(1));
            s.ends_with("m x").await;
        });
    }
}
