//! The Raft group: snapshots, elections, and nodes that come back as someone else.

use skidway_protocol::NodeId;
use skidway_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use skidway_protocol::messages::describe_quorum_response::ReplicaState;
use skidway_protocol::messages::{DescribeQuorumRequest, MetadataRequest};
use skidway_simulator::{Fate, Spec, checked, text};

use crate::stage::{A, B, C, CONTROLLER, Stage, path, play, spec};

#[derive(Debug, PartialEq)]
struct Quorum {
    leader: NodeId,
    term: i32,
    voters: Vec<i32>,
    observers: Vec<i32>,
}

async fn describe(s: &Stage, node: NodeId) -> Quorum {
    let topic = TopicData::default().with_topic_name(text("__cluster_metadata").into());
    let topics = vec![topic.with_partitions(vec![PartitionData::default()])];
    let response = s.client.call(node, 2, DescribeQuorumRequest::default().with_topics(topics)).await.unwrap();
    checked(response.error_code).unwrap();
    let state = &response.topics[0].partitions[0];
    let ids = |members: &[ReplicaState]| members.iter().map(|member| member.replica_id.0).collect();
    let (voters, observers) = (ids(&state.current_voters), ids(&state.observers));
    Quorum { leader: NodeId(state.leader_id.0), term: state.leader_epoch, voters, observers }
}

async fn named_leader(s: &Stage, node: NodeId) -> NodeId {
    let response = s.client.call(node, 12, MetadataRequest::default().with_topics(None)).await.unwrap();
    NodeId(response.topics[0].partitions[0].leader_id.0)
}

/// The Raft leader of three voters, and the other two.
async fn roles(s: &Stage) -> [NodeId; 3] {
    let (leader, mut nodes) = (describe(s, NodeId(1)).await.leader, [1, 2, 3].map(NodeId));
    nodes.sort_by_key(|node| *node != leader);
    nodes
}

#[test]
fn the_log_is_cut_at_snapshots_and_a_node_that_was_away_catches_up_from_one() {
    play(Spec::default(), async |s| {
        let [leader, _, away] = roles(&s).await;
        s.stop(away).await;
        let mentions = |name: &str| s.file(leader, "quorum/log").windows(name.len()).any(|at| at == name.as_bytes());
        s.client.create_topic("forgotten", &[&[leader.0]], &[]).await;
        assert!(mentions("forgotten"));
        s.delete_topic(leader, "forgotten").await;
        for number in 0..13 {
            s.client.create_topic(&format!("kept-{number}"), &[&[leader.0]], &[]).await;
        }
        assert!(!mentions("forgotten"));
        s.heal().await;
        assert_eq!(s.broker(away).unwrap().image(), s.image());
        s.node_ids().into_iter().for_each(|node| s.cut_power(node));
        s.heal().await;
        assert!(s.node_ids().into_iter().all(|node| s.broker(node).unwrap().image().topics.len() == 13));
    });
}

#[test]
fn a_node_that_refuses_connections_is_fenced_within_its_session_but_only_if_it_is_silent_too() {
    for role in 0..2 {
        play(Spec::default(), async move |s| {
            let node = roles(&s).await[role];
            let index = s.image().index;
            s.filter(move |message| {
                (message.to == Some(node) && !message.is_reply && message.kind == "Heartbeat").then_some(Fate::Refused)
            });
            s.world.sleep(if role == 0 { 500 } else { 3000 }).await;
            assert_eq!(s.image().index, index, "a node that is heard from was fenced or deposed");
            s.heal_network();
            s.kill(node);
            s.world.sleep(1000).await;
            assert!(!s.image().is_live(node));
        });
    }
}

#[test]
fn a_client_that_has_just_lost_its_leader_is_told_the_new_one_at_its_first_asking() {
    for role in 0..2 {
        play(Spec::default(), async move |s| {
            let mut nodes = roles(&s).await;
            nodes.swap(0, role);
            s.create(&nodes, &[]).await;
            s.write("m").await;
            s.kill(nodes[0]);
            s.world.sleep(10).await;
            assert_eq!(named_leader(&s, nodes[2]).await, nodes[1]);
        });
    }
}

#[test]
fn a_node_that_cannot_reach_a_live_leader_names_it_all_the_same() {
    play(spec(), async |s| {
        s.create_with_m(&[]).await;
        let stopped = s.stop_fetches(&[B]);
        s.until("B has lost its connection", || stopped.has_caught()).await;
        assert_eq!(named_leader(&s, B).await, A);
        let asked_ms = s.world.now_ms();
        s.world.sleep(100).await;
        assert_eq!(named_leader(&s, B).await, A);
        assert!(s.world.now_ms() < asked_ms + 200, "the second answer waited too");
    });
}

#[test]
fn a_voter_that_was_cut_off_does_not_unseat_the_leader() {
    play(Spec::default(), async |s| {
        let [leader, _, lonely] = roles(&s).await;
        let before = describe(&s, leader).await;
        s.isolate(lonely);
        s.until("it has given up on the leader", || s.broker(lonely).unwrap().controller().is_none()).await;
        s.world.sleep(4000).await;
        s.heal().await;
        assert_eq!(describe(&s, lonely).await, before);
    });
}

#[test]
fn a_broker_that_does_not_vote_follows_the_log_and_makes_no_majority() {
    play(Spec { nodes: 4, ..Spec::default() }, async |s| {
        let quorum = describe(&s, C).await;
        assert_eq!((quorum.voters, quorum.observers), (vec![1, 2, 3], vec![4]));
        s.create(&[C], &[]).await;
        let [leader, second, third] = roles(&s).await;
        s.kill(leader);
        s.kill(second);
        let has_no_controller = || [third, C].iter().all(|&node| s.broker(node).unwrap().controller().is_none());
        s.until("both have noticed", has_no_controller).await;
        s.stays("no controller is elected", 3000, has_no_controller).await;
        assert_eq!(s.write("m").await, 0);
        s.ends_with("m").await;
    });
}

#[test]
fn a_voter_with_an_empty_disk_rejoins_under_a_new_raft_id_and_votes_again() {
    play(Spec::default(), async |s| {
        let [wiped, second, third] = roles(&s).await;
        s.create(&[wiped, second, third], &[]).await;
        s.write("m").await;
        let old = s.image();
        s.wipe(wiped);
        s.ends_with("m").await;
        let is_settled = |node| s.broker(node).unwrap().is_quorum_settled();
        s.until("it votes", || s.node_ids().into_iter().all(is_settled)).await;
        assert_eq!(describe(&s, wiped).await.voters, [1, 2, 3]);
        assert!(s.image().retired.contains(&old.members[&wiped].raft_id) && s.image().cluster == old.cluster);
        s.kill(second);
        s.until("the two that are left fence the third", || !s.image().is_live(second)).await;
        s.write("n").await;
        s.ends_with("m n").await;
    });
}

#[test]
fn a_late_request_to_join_from_a_disk_that_was_lost_again_does_not_oust_its_successor() {
    play(Spec::default(), async |s| {
        let [leader, _, node] = roles(&s).await;
        s.wipe(node);
        s.filter(|message| (message.kind == "JoinRequest").then_some(Fate::Arrives { after_ms: 20_000 }));
        s.start(node);
        s.world.sleep(1000).await;
        s.wipe(node);
        s.heal_network();
        s.start(node);
        s.until("the node has joined", || s.broker(node).is_some_and(|broker| broker.is_ready())).await;
        let successor = s.image().members[&node].raft_id;
        s.kill(node);
        s.world.sleep(20_000).await;
        s.start(node);
        s.healthy().await;
        assert_eq!(s.broker(leader).unwrap().image().members[&node].raft_id, successor);
    });
}

#[test]
fn a_voter_with_an_empty_disk_neither_founds_a_cluster_nor_helps_a_stale_voter_to_win() {
    play(Spec::default(), async |s| {
        let [leader, wiped, stale] = roles(&s).await;
        let cluster = s.image().cluster;
        s.stop(stale).await;
        s.client.create_topic("known-to-two", &[&[leader.0]], &[]).await;
        s.kill(leader);
        s.wipe(wiped);
        let is_waiting = |node| s.broker(node).is_none_or(|broker| broker.controller().is_none() && !broker.is_ready());
        for node in [wiped, stale] {
            s.start(node);
            s.stays("there is no controller", 4000, || is_waiting(wiped) && is_waiting(stale)).await;
        }
        s.heal().await;
        let image = s.broker(wiped).unwrap().image();
        assert!(image.cluster == cluster && image.topic("known-to-two").is_some());
    });
}

#[test]
fn a_second_node_with_a_running_nodes_id_is_kept_out() {
    play(spec(), async |s| {
        s.create(&[A, B], &[]).await;
        let before = s.image();
        s.wipe(C);
        s.configure(C, "node.id", A);
        let asking = s.hold_replies("JoinRequest", C, Fate::Arrives { after_ms: 0 });
        s.start(C);
        let is_unchanged = || s.image().brokers[&A] == before.brokers[&A] && s.image().members == before.members;
        s.stays("the first node keeps its place", 4000, is_unchanged).await;
        assert!(asking.has_caught() && !s.broker(C).unwrap().is_ready());
        assert_eq!(s.send_with_acks_1(A, "m").await, Ok(0));
    });
}

#[test]
fn a_sole_voter_that_lost_its_metadata_refuses_to_start_and_keeps_its_records() {
    play(spec(), async |s| {
        s.create(&[CONTROLLER], &[]).await;
        s.write("m").await;
        s.stop(CONTROLLER).await;
        s.disk(CONTROLLER).mount().remove_file(&path("quorum/log")).unwrap();
        let files = s.files(CONTROLLER, "t-0");
        s.start(CONTROLLER);
        s.until("it has ended", || s.broker(CONTROLLER).is_none()).await;
        assert!(s.take_failure(CONTROLLER).unwrap().contains("is missing and there is no other voter"));
        assert_eq!(s.files(CONTROLLER, "t-0"), files);
    });
}

#[test]
fn a_node_whose_metadata_log_lost_entries_that_it_had_acknowledged_says_so_and_can_rejoin() {
    play(spec().set("metadata.log.max.records.between.snapshots", 1000), async |s| {
        let backup = s.file(C, "quorum/log");
        s.create_with_m(&[]).await;
        s.kill(C);
        s.disk(C).mount().create(&path("quorum/log")).unwrap().write_at(&backup, 0).unwrap();
        // Its registration would be a new entry, and bring the missing ones with it before any heartbeat.
        s.hold_requests("Petition", C, Fate::Reset);
        s.start(C);
        s.until("it has ended", || s.broker(C).is_none()).await;
        assert!(s.take_failure(C).unwrap().contains("has lost entries"));
        s.disk(C).mount().remove_file(&path("quorum/log")).unwrap();
        s.ends_with("m").await;
    });
}
