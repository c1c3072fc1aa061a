//! Where replicas and leaders go.

use std::collections::BTreeSet;

use skidway_protocol::NodeId;
use skidway_protocol::messages::CreateTopicsRequest;
use skidway_protocol::messages::create_topics_request::CreatableTopic;
use skidway_simulator::{Spec, checked, text};

use crate::stage::{A, B, C, CONTROLLER, Stage, TOPIC, play, spec};

/// The replicas that the controller chooses for a new topic.
async fn place(s: &Stage, name: &str, partitions: i32, factor: i16) -> Vec<Vec<NodeId>> {
    let topic = CreatableTopic::default().with_name(text(name).into()).with_num_partitions(partitions);
    let request = CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(factor)]);
    checked(s.client.call(CONTROLLER, 7, request).await.unwrap().topics[0].error_code).unwrap();
    (0..partitions).map(|index| s.state(name, index).replicas.clone()).collect()
}

/// How many leaders and how many replicas each node was given.
fn shares(s: &Stage, placed: &[Vec<NodeId>]) -> Vec<(usize, usize)> {
    let count = |wanted: &dyn Fn(&[NodeId]) -> bool| placed.iter().filter(|replicas| wanted(replicas)).count();
    s.node_ids().into_iter().map(|node| (count(&|all| all[0] == node), count(&|all| all.contains(&node)))).collect()
}

#[test]
fn replicas_and_leaders_are_spread_evenly_within_a_topic_and_over_small_topics() {
    play(spec(), async |s| {
        let placed = place(&s, "wide", 12, 3).await;
        assert_eq!(shares(&s, &placed), [(3, 9); 4]);
        let successors: BTreeSet<_> = placed.iter().filter(|all| all[0] == A).map(|all| all[1]).collect();
        assert!(successors.len() > 1, "all of A's load would fall on one node: {placed:?}");
        let mut small = Vec::new();
        for number in 0..8 {
            small.extend(place(&s, &format!("small-{number}"), 1, 1).await);
        }
        assert_eq!(shares(&s, &small), [(2, 2); 4]);
    });
}

#[test]
fn no_two_replicas_share_a_rack_while_another_rack_is_free() {
    play(Spec { nodes: 6, ..spec() }, async |s| {
        for node in s.node_ids() {
            s.kill(node);
            s.configure(node, "broker.rack", node.0 % 3);
        }
        s.heal().await;
        let placed = place(&s, TOPIC, 6, 3).await;
        let racks = |replicas: &Vec<NodeId>| replicas.iter().map(|node| node.0 % 3).collect::<BTreeSet<_>>().len();
        assert!(placed.iter().all(|replicas| racks(replicas) == 3), "{placed:?}");
        assert!(shares(&s, &placed).iter().all(|share| matches!(share, (1, 2..=4))), "{placed:?}");
    });
}

#[test]
fn the_preferred_leader_gets_its_partition_back_once_it_is_in_sync_unless_that_is_switched_off() {
    for is_enabled in [true, false] {
        let spec = spec().set("auto.leader.rebalance.enable", is_enabled);
        play(spec.set("leader.imbalance.check.interval.seconds", 1), async move |s| {
            s.create_with_m(&[]).await;
            s.stop(A).await;
            assert_eq!((s.partition().leader, s.isr()), (Some(B), vec![B, C]), "it hands over before it ends");
            s.stop_fetches(&[A]);
            s.write("n").await;
            s.revive(A).await;
            s.stays("B leads", 2000, || s.leads(B, TOPIC)).await;
            s.ends_with("m n").await;
            s.world.sleep(2000).await;
            assert_eq!(s.leader().await, if is_enabled { A } else { B });
        });
    }
}
