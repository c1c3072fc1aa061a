//! Coordinators that move, and topics that are deleted while a node is not looking.

use skidway_broker::metadata::OFFSETS_TOPIC;
use skidway_protocol::messages::create_topics_request::CreatableTopic;
use skidway_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use skidway_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use skidway_protocol::messages::{CreateTopicsRequest, OffsetCommitRequest, OffsetFetchRequest};
use skidway_protocol::{ErrorCode, NodeId};
use skidway_simulator::{Fate, checked, rows, text};

use crate::producers::Transactional;
use crate::stage::{A, B, C, CONTROLLER, Stage, TOPIC, path, play, spec};

const GROUP: &str = "readers";

/// The first of `replicas` coordinates the group.
async fn place_offsets(s: &Stage, replicas: &[NodeId]) {
    s.client.coordinator(0, GROUP).await;
    s.reassign(OFFSETS_TOPIC, replicas).await;
    s.healthy().await;
    s.elect_in(OFFSETS_TOPIC, replicas[0]).await;
    s.healthy().await;
}

async fn commit(s: &Stage, node: NodeId, offset: i64) {
    let offsets = vec![OffsetCommitRequestPartition::default().with_committed_offset(offset)];
    let topic = OffsetCommitRequestTopic::default().with_name(text(TOPIC).into()).with_partitions(offsets);
    let request = OffsetCommitRequest::default().with_group_id(text(GROUP).into()).with_topics(vec![topic]);
    checked(s.client.call(node, 8, request).await.unwrap().topics[0].partitions[0].error_code).unwrap();
}

async fn committed(s: &Stage, node: NodeId) -> Result<i64, ErrorCode> {
    let topic = OffsetFetchRequestTopic::default().with_name(text(TOPIC).into()).with_partition_indexes(vec![0]);
    let request = OffsetFetchRequest::default().with_group_id(text(GROUP).into()).with_topics(Some(vec![topic]));
    let response = s.client.call(node, 7, request).await?;
    checked(response.error_code).map(|()| response.topics[0].partitions[0].committed_offset)
}

#[test]
fn a_new_coordinator_with_a_stale_high_watermark_answers_nothing_until_it_has_the_latest_offset() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        place_offsets(&s, &[A, B, C]).await;
        commit(&s, A, 5).await;
        commit(&s, A, 9).await;
        s.stop_fetches(&[A, B, C]);
        s.elect_in(OFFSETS_TOPIC, B).await;
        let log = s.view(B, s.partition_id(OFFSETS_TOPIC, 0)).unwrap();
        assert!(log.high_watermark < log.end);
        assert_eq!(committed(&s, B).await, Err(ErrorCode::CoordinatorLoadInProgress));
        assert_eq!(committed(&s, A).await, Err(ErrorCode::NotCoordinator));
        s.heal().await;
        assert_eq!(committed(&s, B).await, Ok(9));
    });
}

#[test]
fn a_commit_whose_coordinator_dies_between_two_markers_is_finished_by_the_next() {
    play(spec(), async |s| {
        s.client.create_topic(TOPIC, &[&[A.0], &[CONTROLLER.0]], &[]).await;
        let mut producer = Transactional::begin(&s, &[0, 1]).await;
        producer.write(A, 0, "one").await.unwrap();
        producer.write(CONTROLLER, 1, "two").await.unwrap();
        s.hold(Fate::Reset, |message| message.kind == "WriteMarkers" && message.to == Some(CONTROLLER));
        producer.start_to_end(true);
        s.until("the first marker is written", || s.values(A) == "one").await;
        s.wipe(B);
        let second = || rows(&s, CONTROLLER, s.partition_id(TOPIC, 1));
        assert_eq!(second(), []);
        s.ends_with("one").await;
        assert_eq!(second()[0].value.as_deref(), Some("two"));
    });
}

#[test]
fn a_load_that_an_election_overtook_is_thrown_away() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        place_offsets(&s, &[A, B, C]).await;
        commit(&s, A, 5).await;
        let stopped = s.stop_fetches(&[A, B, C]);
        s.elect_in(OFFSETS_TOPIC, B).await;
        assert_eq!(committed(&s, B).await, Err(ErrorCode::CoordinatorLoadInProgress));
        s.elect_in(OFFSETS_TOPIC, A).await;
        stopped.lift();
        commit(&s, A, 9).await;
        assert_eq!(committed(&s, B).await, Err(ErrorCode::NotCoordinator));
        s.elect_in(OFFSETS_TOPIC, B).await;
        assert_eq!(committed(&s, B).await, Ok(9));
    });
}

/// Deletes the topic, and makes it again with one record.
async fn recreate(s: &Stage) {
    s.delete_topic(CONTROLLER, TOPIC).await;
    s.client.create_topic(TOPIC, &[&[A.0, B.0, C.0]], &[]).await;
    s.write("new").await;
}

#[test]
fn a_node_that_was_down_while_a_topic_was_recreated_keeps_nothing_of_the_old_one() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        s.elect(C).await;
        s.write("n o").await;
        s.stop(C).await;
        recreate(&s).await;
        s.ends_with("new").await;
        s.until("the old files are gone", || s.files(C, "").iter().filter(|name| name.contains("t-0")).count() == 1)
            .await;
    });
}

#[test]
fn offsets_die_with_their_topic_although_the_coordinator_missed_the_deletion() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        place_offsets(&s, &[C]).await;
        commit(&s, C, 1).await;
        assert_eq!(committed(&s, C).await, Ok(1));
        s.stop(C).await;
        recreate(&s).await;
        s.heal().await;
        assert_eq!(committed(&s, C).await, Ok(-1));
    });
}

#[test]
fn a_repeated_command_does_not_bring_a_deleted_topic_back() {
    play(spec(), async |s| {
        let verdict = s.hold_replies("Petition", A, Fate::Reset);
        let topic = CreatableTopic::default().with_name(text(TOPIC).into()).with_num_partitions(1);
        let request = CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(3)]);
        let client = s.client.clone();
        let creation = s.world.spawn(async move { client.call(A, 7, request).await });
        s.until("the topic exists", || verdict.has_caught()).await;
        s.delete_topic(CONTROLLER, TOPIC).await;
        verdict.lift();
        creation.await.unwrap();
        s.stays("the topic is gone", 500, || s.image().topic(TOPIC).is_none()).await;
    });
}

#[test]
fn old_metadata_deletes_nothing_and_an_unknown_directory_is_only_set_aside() {
    play(spec(), async |s| {
        let before_the_topic = s.file(C, "quorum/log");
        s.create_with_m(&[]).await;
        s.client.create_topic("u", &[&[C.0]], &[]).await;
        s.healthy().await;
        s.stop(C).await;
        s.kill(CONTROLLER);
        let (fs, segment) = (s.disk(C).mount(), s.file(C, "t-0/00000000000000000000.log"));
        fs.create(&path("quorum/log")).unwrap().write_at(&before_the_topic, 0).unwrap();
        fs.rename(&path("u-0"), &path("unknown-0")).unwrap();
        s.start(C);
        let is_untouched = || s.file(C, "t-0/00000000000000000000.log") == segment;
        s.stays("the log is untouched", 2000, is_untouched).await;
        s.stop_fetches(&[C]);
        s.revive(CONTROLLER).await;
        s.revive(C).await;
        assert_eq!(s.values(C), "m");
        assert!(s.files(C, "").iter().any(|name| name.starts_with("unknown-0") && name.ends_with("-stray")));
        s.ends_with("m").await;
    });
}
