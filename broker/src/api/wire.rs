//! Conversions between the broker's types and the wire's, and the rules that several requests share.

use std::collections::BTreeSet;
use std::sync::Arc;

use skidway_protocol::messages::{BrokerId, TopicName};
use skidway_protocol::{ErrorCode, LeaderEpoch, NodeId, PartitionId, StrBytes};

use super::{Call, audit};
use crate::controller::{Command, Outcome, Refusal};
use crate::metadata::{Endpoint, Image, Topic};
use crate::replica::Partition;

/// For requests that carry no timeout, or one too short to be meant.
pub(super) const ADMIN_TIMEOUT_MS: u64 = 15_000;
/// Every ACL operation that applies to a topic or to the cluster, as bits. The request's rule narrows them.
pub(super) const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
pub(super) const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

pub(super) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(super) fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub(super) fn broker_id(node: Option<NodeId>) -> BrokerId {
    BrokerId(node.unwrap_or(NodeId::NONE).0)
}

pub(super) fn broker_ids(nodes: impl IntoIterator<Item = impl std::borrow::Borrow<NodeId>>) -> Vec<BrokerId> {
    nodes.into_iter().map(|node| BrokerId(node.borrow().0)).collect()
}

pub(super) fn node_ids(brokers: &[BrokerId]) -> Vec<NodeId> {
    brokers.iter().map(|broker| NodeId(broker.0)).collect()
}

/// A client that does not know the leader epoch sends -1, and is not checked.
pub(super) fn known_epoch(epoch: i32) -> Option<LeaderEpoch> {
    (epoch >= 0).then_some(LeaderEpoch(epoch))
}

pub(super) fn operations(asked: bool, all: i32) -> i32 {
    if asked { all } else { i32::MIN }
}

pub(super) fn error_fields<T>(result: &Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    result.as_ref().err().map_or((0, None), |refusal| (refusal.code().code(), Some(text(&refusal.message))))
}

pub(super) fn admin_timeout_ms(timeout_ms: i32) -> u64 {
    u64::try_from(timeout_ms).ok().filter(|&ms| ms > 0).unwrap_or(ADMIN_TIMEOUT_MS)
}

/// The items that occur more than once.
pub(super) fn repeated<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    let mut seen = BTreeSet::new();
    items.into_iter().filter_map(|item| seen.replace(item)).collect()
}

/// As [`repeated`], and leaves only the first of each in the list, since Kafka answers such an item once.
pub(super) fn drop_repeats<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) -> BTreeSet<K> {
    let (twice, mut seen) = (repeated(items.iter().map(&key)), BTreeSet::new());
    items.retain(|item| seen.insert(key(item)));
    twice
}

pub(super) fn partition_id(image: &Image, topic: &str, index: i32) -> Result<PartitionId, Refusal> {
    let known = image.topic(topic).filter(|topic| topic.partition(index).is_some());
    let missing = || {
        Refusal::new(ErrorCode::UnknownTopicOrPartition, format!("there is no partition {index} of topic {topic:?}"))
    };
    known.map(|topic| PartitionId { topic: topic.id, index }).ok_or_else(missing)
}

impl Call {
    /// This node's replica of a partition.
    pub(super) fn local_partition(&self, topic: Option<&Arc<Topic>>, index: i32) -> Result<Arc<Partition>, ErrorCode> {
        let topic = topic.filter(|topic| topic.partition(index).is_some()).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        self.broker.replicas.get(PartitionId { topic: topic.id, index }).ok_or(ErrorCode::NotLeaderOrFollower)
    }

    /// Where this client reaches a live broker, and the broker's rack.
    pub(super) fn endpoint<'a>(&self, image: &'a Image, node: NodeId) -> Option<(&'a Endpoint, Option<StrBytes>)> {
        let broker = image.brokers.get(&node).filter(|broker| broker.is_live())?;
        Some((broker.endpoint(&self.client.listener)?, broker.profile.rack.as_deref().map(text)))
    }

    /// The leader to send a client to after `error`, which saves it a Metadata request (KIP-951).
    pub(super) fn redirect(&self, image: &Image, id: PartitionId, error: ErrorCode) -> Option<(NodeId, LeaderEpoch)> {
        let moved = matches!(error, ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch);
        let state = image.partition(id).filter(|_| moved)?;
        state.leader.filter(|&leader| self.endpoint(image, leader).is_some()).map(|leader| (leader, state.leader_epoch))
    }

    /// Any live broker takes admin requests, so one of those stands in while no controller is known.
    pub(super) fn controller_id(&self, image: &Image) -> BrokerId {
        let candidates =
            self.broker.controller().into_iter().chain([self.broker.node]).chain(image.brokers.keys().copied());
        broker_id(candidates.into_iter().find(|&node| self.endpoint(image, node).is_some()))
    }

    /// Sends the commands that passed this node's own checks to the controller, and gives a result for every item.
    pub(super) async fn submit(
        &self,
        commands: Vec<Result<Command, Refusal>>,
        timeout_ms: u64,
    ) -> Vec<Result<Outcome, Refusal>> {
        let sound: Vec<_> = commands.iter().flatten().cloned().collect();
        let image = self.broker.image();
        let answers = if sound.is_empty() { Vec::new() } else { self.broker.ask_all(sound, timeout_ms).await };
        let mut answers = answers.into_iter();
        let unanswered = || Err(ErrorCode::UnknownServerError.into());
        let result = |command: Result<Command, Refusal>| {
            let (command, outcome) = (command?, answers.next().unwrap_or_else(unanswered)?);
            audit::actions(&command, &image).iter().for_each(|action| self.log_action(action));
            Ok(outcome)
        };
        commands.into_iter().map(result).collect()
    }
}
