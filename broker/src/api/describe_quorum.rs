//! DescribeQuorum: the Raft group, as partition 0 of Kafka's `__cluster_metadata`. Offsets are Raft indexes.
//!
//! v1 added times, and v2 directory ids and addresses.

use skidway_config::Address;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::describe_quorum_response::{Listener, Node, PartitionData, ReplicaState, TopicData};
use skidway_protocol::messages::{BrokerId, DescribeQuorumRequest, DescribeQuorumResponse};

use super::Call;
use super::wire::{text, topic_name};
use crate::quorum::{DescribeQuorum, MemberState, QuorumState};

const METADATA_TOPIC: &str = "__cluster_metadata";
/// Long enough to ride out an election.
const TIMEOUT_MS: u64 = 3000;
const RETRY_MS: u64 = 50;

pub(super) async fn handle(call: &Call, request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let is_metadata = matches!(&request.topics[..], [topic] if topic.topic_name.as_str() == METADATA_TOPIC
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    if !is_metadata {
        return no_such_quorum(request);
    }
    let Some(state) = call.broker.host.timeout(TIMEOUT_MS, ask_leader(call)).await else {
        return DescribeQuorumResponse::default()
            .with_error_code(ErrorCode::RequestTimedOut.code())
            .with_error_message(Some(text("no controller is elected")));
    };
    let image = call.broker.image();
    let replica = |member: &MemberState| {
        let directory =
            image.brokers.get(&member.node).filter(|_| call.version >= 2).map(|broker| broker.profile.directory);
        ReplicaState::default()
            .with_replica_id(BrokerId(member.node.0))
            .with_replica_directory_id(directory.unwrap_or_default())
            .with_log_end_offset(member.matched as i64)
            .with_last_fetch_timestamp(member.heard_at_ms.unwrap_or(-1))
            .with_last_caught_up_timestamp(member.caught_up_at_ms.unwrap_or(-1))
    };
    let replicas = |voter| state.members.iter().filter(|member| member.voter == voter).map(replica).collect();
    let partition = PartitionData::default()
        .with_error_message(None)
        .with_leader_id(BrokerId(state.leader.0))
        .with_leader_epoch(state.term as i32)
        .with_high_watermark(state.committed as i64)
        .with_current_voters(replicas(true))
        .with_observers(replicas(false));
    let node = |member: &MemberState| {
        let address =
            image.members.get(&member.node).and_then(|member| member.address.as_ref()?.parse::<Address>().ok());
        let listener = |Address { host, port }| {
            Listener::default().with_name(text("CONTROLLER")).with_host(text(&host)).with_port(port)
        };
        Node::default()
            .with_node_id(BrokerId(member.node.0))
            .with_listeners(address.map(listener).into_iter().collect())
    };
    DescribeQuorumResponse::default()
        .with_error_message(None)
        .with_topics(vec![
            TopicData::default().with_topic_name(topic_name(METADATA_TOPIC)).with_partitions(vec![partition]),
        ])
        .with_nodes(state.members.iter().filter(|member| member.voter && call.version >= 2).map(node).collect())
}

fn no_such_quorum(request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let unknown = PartitionData::default()
        .with_error_code(ErrorCode::UnknownTopicOrPartition.code())
        .with_error_message(Some(text("the only quorum is partition 0 of __cluster_metadata")));
    let topics = request.topics.into_iter().map(|topic| {
        let partitions =
            topic.partitions.iter().map(|asked| unknown.clone().with_partition_index(asked.partition_index));
        TopicData::default().with_partitions(partitions.collect()).with_topic_name(topic.topic_name)
    });
    DescribeQuorumResponse::default().with_topics(topics.collect())
}

async fn ask_leader(call: &Call) -> QuorumState {
    loop {
        if let Some(leader) = call.broker.controller()
            && let Ok(Some(state)) = call.broker.call(leader, DescribeQuorum).await
        {
            return state;
        }
        call.broker.host.sleep(RETRY_MS).await;
    }
}
