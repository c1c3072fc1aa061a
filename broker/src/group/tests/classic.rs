use kafka_protocol::ResponseError::*;

use super::*;

fn static_request(member_id: &str, instance: &str) -> JoinGroupRequest {
    join_request(member_id, &["range"]).with_group_instance_id(Some(text(instance)))
}

#[test]
fn a_new_member_first_learns_its_id_and_an_unused_one_lapses() {
    let mut groups = groups();
    let [kept, dropped] = [(); 2].map(|()| ready(groups.join_with(&join_request("", &["range"]), 9).unwrap()));
    assert_eq!(kept.error_code, MemberIdRequired.code());
    let mut joining = groups.join(&kept.member_id);
    groups.advance(SESSION_MS - 1);
    assert_eq!(poll(&mut joining), None);
    groups.advance(1);
    assert_eq!(ready(joining).members.len(), 1);
    assert_eq!(groups.join_with(&join_request(&dropped.member_id, &["range"]), 9).err(), Some(UnknownMemberId));
}

#[test]
fn only_the_leader_sees_the_members_and_followers_wait_for_its_assignment() {
    let mut groups = groups();
    let first = ready(groups.join(""));
    let mut follower = groups.join("");
    assert_eq!(poll(&mut follower), None);
    assert_eq!(groups.heartbeat(claim(&first)), Err(RebalanceInProgress));
    let (leader, follower) = (ready(groups.join(&first.member_id)), ready(follower));
    assert_eq!((leader.members.len(), follower.members.len(), follower.generation_id), (2, 0, 2));
    assert_eq!(follower.leader, leader.member_id);
    let mut syncing = groups.sync(&follower, &[]).unwrap();
    assert_eq!(poll(&mut syncing), None);
    assert_eq!(ready(groups.sync(&leader, &[(&leader, b"L"), (&follower, b"F")]).unwrap()).assignment, "L");
    assert_eq!(ready(syncing).assignment, "F");
    assert_eq!(groups.heartbeat(claim(&first)), Err(IllegalGeneration));
}

#[test]
fn an_assignment_that_cannot_be_written_reaches_no_follower() {
    let mut groups = groups();
    let first = ready(groups.join(""));
    let follower = groups.join("");
    let (leader, follower) = (ready(groups.join(&first.member_id)), ready(follower));
    let mut syncing = groups.sync(&follower, &[]).unwrap();
    groups.is_read_only = true;
    groups.sync(&leader, &[(&follower, b"F")]).unwrap();
    assert_eq!(poll(&mut syncing), None);
    groups.advance(SESSION_MS);
    assert_eq!(poll(&mut syncing), Some(Err(RebalanceInProgress)));
}

#[test]
fn a_stable_group_carries_on_after_a_failover() {
    let mut groups = groups();
    let (leader, follower) = groups.stable_pair();
    groups.advance(SESSION_MS - 1);
    groups.fail_over();
    groups.advance(SESSION_MS - 1);
    assert_eq!((groups.heartbeat(claim(&leader)), groups.heartbeat(claim(&follower))), (Ok(()), Ok(())));
    assert_eq!(ready(groups.sync(&follower, &[]).unwrap()).assignment, "F");
}

#[test]
fn a_group_whose_members_all_vanish_becomes_empty_and_is_then_removed() {
    let mut groups = groups();
    let (leader, _) = groups.stable_pair();
    groups.advance(SESSION_MS);
    assert_eq!(groups.heartbeat(claim(&leader)), Err(UnknownMemberId));
    groups.fail_over();
    groups.advance(0);
    assert_eq!(groups.listed().unwrap(), "classic Empty");
    groups.advance(SWEEP_MS);
    assert_eq!((groups.listed(), groups.live_keys()), (None, 0));
}

#[test]
fn a_member_that_heartbeats_but_does_not_join_is_dropped_at_the_rebalance_timeout() {
    let mut groups = groups();
    let (stuck, follower) = groups.stable_pair();
    let (mut newcomer, rejoined) = (groups.join(""), groups.join(&follower.member_id));
    for _ in 0..6 {
        assert_eq!((poll(&mut newcomer), groups.heartbeat(claim(&stuck))), (None, Err(RebalanceInProgress)));
        groups.advance(REBALANCE_MS / 6);
    }
    let (newcomer, rejoined) = (ready(newcomer), ready(rejoined));
    assert_eq!(newcomer.members.len() + rejoined.members.len(), 2);
    assert_eq!(groups.heartbeat(claim(&stuck)), Err(UnknownMemberId));
}

#[test]
fn a_leader_that_never_assigns_is_dropped() {
    let mut groups = groups();
    let leader = ready(groups.join(""));
    for _ in 0..6 {
        assert_eq!(groups.heartbeat(claim(&leader)), Ok(()));
        groups.advance(REBALANCE_MS / 6);
    }
    assert_eq!(groups.listed().unwrap(), "classic Empty");
}

#[test]
fn members_that_start_together_rebalance_once() {
    let mut groups = groups_with(Limits { initial_rebalance_delay_ms: 3_000, ..LIMITS });
    let mut first = groups.join("");
    groups.advance(2_000);
    let second = groups.join("");
    groups.advance(2_999);
    assert_eq!(poll(&mut first), None);
    groups.advance(1);
    assert_eq!((ready(first).members.len(), ready(second).generation_id), (2, 1));
}

#[test]
fn a_follower_that_joins_again_unchanged_causes_no_rebalance_and_the_leader_does() {
    let mut groups = groups();
    let (leader, follower) = groups.stable_pair();
    assert_eq!(ready(groups.join(&follower.member_id)), follower);
    assert_eq!(poll(&mut groups.join(&leader.member_id)), None);
    assert_eq!(groups.listed().unwrap(), "classic PreparingRebalance");
}

#[test]
fn the_protocol_is_one_that_all_offer_and_a_stranger_is_refused() {
    let mut groups = groups();
    let first = ready(groups.join_with(&join_request("", &["sticky", "range"]), 3).unwrap());
    assert_eq!(first.protocol_name.as_deref(), Some("sticky"));
    ready(groups.sync(&first, &[]).unwrap());
    assert_eq!(groups.join_with(&join_request("", &["other"]), 3).err(), Some(InconsistentGroupProtocol));
    let connect = join_request("", &["range"]).with_protocol_type(text("connect"));
    assert_eq!(groups.join_with(&connect, 3).err(), Some(InconsistentGroupProtocol));
    let second = groups.join("");
    groups.join_with(&join_request(&first.member_id, &["sticky", "range"]), 3).unwrap();
    assert_eq!(ready(second).protocol_name.as_deref(), Some("range"));
}

#[test]
fn a_restarted_static_member_keeps_its_assignment_and_fences_its_old_self() {
    let mut groups = groups();
    let old = ready(groups.join_with(&static_request("", "a"), 9).unwrap());
    ready(groups.sync(&old, &[(&old, b"A")]).unwrap());
    let new = ready(groups.join_with(&static_request("", "a"), 9).unwrap());
    assert_eq!((new.generation_id, new.skip_assignment, &new.leader), (1, true, &new.member_id));
    groups.fail_over();
    assert_eq!(ready(groups.sync(&new, &[]).unwrap()).assignment, "A");
    let zombie = Claim { instance_id: Some("a"), ..claim(&old) };
    assert_eq!(groups.heartbeat(zombie), Err(FencedInstanceId));
    assert_eq!(groups.commit(1, zombie, Some(1)), Err(FencedInstanceId));
    assert_eq!(groups.join_with(&static_request(&old.member_id, "a"), 9).err(), Some(FencedInstanceId));

    let before_kip_814 = ready(groups.join_with(&static_request("", "a"), 5).unwrap());
    assert_eq!((before_kip_814.skip_assignment, &before_kip_814.leader), (false, &new.member_id));
    assert_eq!(groups.leave(Claim { instance_id: Some("a"), ..Claim::OUTSIDER }), Ok(()));
    assert_eq!(groups.listed().unwrap(), "classic Empty");
}

#[test]
fn leaving_starts_a_rebalance_at_once() {
    let mut groups = groups();
    let (leader, follower) = groups.stable_pair();
    assert_eq!((groups.leave(claim(&leader)), groups.leave(claim(&leader))), (Ok(()), Err(UnknownMemberId)));
    assert_eq!(groups.heartbeat(claim(&follower)), Err(RebalanceInProgress));
    assert_eq!(ready(groups.join(&follower.member_id)).leader, follower.member_id);
}

/// M4: churn creates unlimited groups and members.
#[test]
fn groups_members_and_timeouts_are_limited() {
    let mut groups = groups();
    let request = join_request("", &["range"]);
    assert_eq!(groups.join_with(&request.clone().with_session_timeout_ms(5_999), 3).err(), Some(InvalidSessionTimeout));
    let _members = [(); 3].map(|()| groups.join(""));
    assert_eq!(groups.join_with(&request, 3).err(), Some(GroupMaxSizeReached));
    let results =
        ["", "h", "i", "j"].map(|id| groups.join_with(&request.clone().with_group_id(GroupId(text(id))), 3).err());
    assert_eq!(results, [Some(InvalidGroupId), None, None, Some(PolicyViolation)]);
}
