use kafka_protocol::ResponseError::*;
use skidway_protocol::batch::Outcome::{Abort, Commit};

use super::*;

const TOOL: Claim<'_> = Claim::OUTSIDER;

#[test]
fn an_offset_keeps_its_metadata_and_leader_epoch_across_a_failover() {
    let mut groups = groups();
    assert_eq!(groups.fetch(false), Ok(-1));
    groups.commit(42, TOOL, None).unwrap();
    groups.fail_over();
    let everything = OffsetFetchRequestGroup::default().with_group_id(GroupId(text("g"))).with_topics(None);
    let topics = groups.machine.fetch(&groups.image, &everything, false).unwrap();
    let [partition] = &topics[0].partitions[..] else { panic!("{topics:?}") };
    assert_eq!((partition.committed_offset, partition.committed_leader_epoch), (42, 7));
    assert_eq!(partition.metadata.as_deref(), Some("m"));
}

#[test]
fn a_bad_partition_fails_alone() {
    let mut groups = groups();
    let good = NewOffset { topic: "in", index: 0, offset: Offset(5), leader_epoch: LeaderEpoch::NONE, metadata: "" };
    let offsets = [NewOffset { index: 4, ..good }, good, NewOffset { metadata: "far too long", ..good }];
    let results = groups.step(|shard, step| shard.commit(step, "g", (TOOL, CommitKind::PlainWithEpoch), &offsets));
    assert_eq!(results, Ok(vec![Err(UnknownTopicOrPartition), Ok(()), Err(OffsetMetadataTooLarge)]));
    assert_eq!(groups.fetch(false), Ok(5));
}

/// P14: a paused consumer loses its partition, then commits.
#[test]
fn only_a_current_member_may_commit_for_a_live_group() {
    let mut groups = groups();
    let (leader, paused) = groups.stable_pair();
    groups.leave(claim(&paused)).unwrap();
    assert_eq!(groups.commit(1, claim(&leader), None), Ok(()));
    let current = ready(groups.join(&leader.member_id));
    assert_eq!(groups.commit(2, claim(&current), None), Err(RebalanceInProgress));
    for producer in [None, Some(1)] {
        assert_eq!(groups.commit(2, claim(&paused), producer), Err(UnknownMemberId));
        assert_eq!(groups.commit(2, claim(&leader), producer), Err(IllegalGeneration));
    }
    assert_eq!(groups.commit(2, TOOL, None), Err(UnknownMemberId));
    assert_eq!(groups.fetch(true), Ok(1));
}

/// P14: the new owner reads offsets while a commit is pending.
#[test]
fn a_pending_offset_is_unstable_until_its_marker() {
    let mut groups = groups();
    groups.commit(1, TOOL, None).unwrap();
    for (outcome, expected) in [(Abort, 1), (Commit, 2)] {
        groups.commit(2, TOOL, Some(9)).unwrap();
        groups.fail_over();
        groups.mark(ProducerId(8), Commit);
        assert_eq!((groups.fetch(true), groups.fetch(false)), (Err(UnstableOffsetCommit), Ok(1)));
        groups.mark(ProducerId(9), outcome);
        assert_eq!(groups.fetch(true), Ok(expected));
    }
}

/// C4: plain and transactional commits interleave.
#[test]
fn the_later_commit_wins_wherever_the_marker_sits_and_after_compaction() {
    for (first, second) in [(Some(9), None), (None, Some(9)), (Some(9), Some(8)), (Some(8), Some(9))] {
        let mut groups = groups();
        groups.commit(1, TOOL, first).unwrap();
        groups.commit(2, TOOL, second).unwrap();
        groups.mark(ProducerId(8), Commit);
        groups.mark(ProducerId(9), Commit);
        assert_eq!(groups.fetch(true), Ok(2));
        groups.compact();
        groups.fail_over();
        assert_eq!(groups.fetch(true), Ok(2));
    }
}

/// C6: a topic is deleted and created again.
#[test]
fn offsets_of_a_deleted_topic_never_apply_to_its_namesake() {
    for coordinator_notices in [true, false] {
        let mut groups = groups();
        groups.commit(10, TOOL, None).unwrap();
        groups.commit_to(1, 20, TOOL, Some(9)).unwrap();
        groups.delete_topic("in");
        groups.put_topic("in", 4);
        assert_eq!(groups.fetch(false), Ok(-1));
        if coordinator_notices {
            groups.announce_topics();
        } else {
            groups.fail_over();
            groups.advance(0);
        }
        groups.mark(ProducerId(9), Commit);
        assert_eq!((groups.listed(), groups.live_keys()), (None, 0));
    }
}

#[test]
fn offsets_last_while_their_topic_is_read_and_for_the_retention_period_after() {
    let mut groups = groups();
    groups.put_topic("unread", 1);
    let request = join_request("", &["range"]).with_session_timeout_ms(100_000_000);
    let member = ready(groups.join_with(&request, 3).unwrap());
    ready(groups.sync(&member, &[]).unwrap());
    groups.commit(1, claim(&member), None).unwrap();
    let unread =
        NewOffset { topic: "unread", index: 0, offset: Offset(5), leader_epoch: LeaderEpoch::NONE, metadata: "" };
    groups
        .step(|shard, step| shard.commit(step, "g", (claim(&member), CommitKind::PlainWithEpoch), &[unread]))
        .unwrap();
    groups.advance(3 * RETENTION_MS);
    assert_eq!((groups.fetch(false), groups.live_keys()), (Ok(1), 2));
    groups.leave(claim(&member)).unwrap();
    groups.fail_over();
    groups.advance(RETENTION_MS - 1);
    assert_eq!(groups.fetch(false), Ok(1));
    groups.advance(SWEEP_MS);
    assert_eq!((groups.fetch(false), groups.listed(), groups.live_keys()), (Ok(-1), None, 0));
}

#[test]
fn an_old_client_may_set_its_own_retention() {
    let mut groups = groups();
    let new = NewOffset { topic: "in", index: 0, offset: Offset(5), leader_epoch: LeaderEpoch::NONE, metadata: "" };
    let kind = CommitKind::Plain { retention_ms: Some(3 * RETENTION_MS as i64) };
    groups.step(|shard, step| shard.commit(step, "g", (TOOL, kind), &[new])).unwrap();
    groups.advance(2 * RETENTION_MS);
    assert_eq!(groups.fetch(false), Ok(5));
    groups.advance(RETENTION_MS);
    assert_eq!(groups.fetch(false), Ok(-1));
}

#[test]
fn nothing_that_members_use_can_be_deleted() {
    let mut groups = groups();
    let (leader, follower) = groups.stable_pair();
    groups.commit(1, claim(&leader), None).unwrap();
    let delete_offset = |groups: &mut Groups| groups.step(|shard, step| shard.delete_offsets(step, "g", &[("in", 0)]));
    let delete_group = |groups: &mut Groups| groups.step(|shard, step| shard.delete_group(step, "g"));
    assert_eq!(delete_offset(&mut groups), Ok(vec![Err(GroupSubscribedToTopic)]));
    assert_eq!(delete_group(&mut groups), Err(NonEmptyGroup));
    groups.leave(claim(&leader)).and(groups.leave(claim(&follower))).unwrap();
    groups.commit_to(1, 1, TOOL, None).unwrap();
    assert_eq!((delete_offset(&mut groups), groups.fetch(false)), (Ok(vec![Ok(())]), Ok(-1)));
    assert_eq!((delete_group(&mut groups), delete_group(&mut groups)), (Ok(()), Err(GroupIdNotFound)));
    assert_eq!(groups.live_keys(), 0);
}
