//! Metadata: brokers, topics and leaders, creating missing topics if both sides allow it.
//!
//! In v0 an empty list means every topic. v4 lets the client forbid creation, v7 added leader epochs, v10 topic ids,
//! and v12 lookup by id.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skidway_protocol::acl::Operation::Describe;
use skidway_protocol::messages::metadata_request::MetadataRequestTopic;
use skidway_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use skidway_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};
use skidway_protocol::{ErrorCode, TopicId};

use super::Call;
use super::wire::{CLUSTER_OPERATIONS, TOPIC_OPERATIONS, broker_id, broker_ids, operations, text, topic_name};
use crate::controller::{Command, Layout, check_topic_name};
use crate::metadata::{Image, Topic, is_internal};
use crate::security::Resource;

/// After this long the client is told that the topic has no leader yet, and asks again.
const CREATE_TIMEOUT_MS: u64 = 3000;
const DOUBT_POLL_MS: u64 = 20;

pub(super) async fn handle(call: &Call, request: MetadataRequest) -> MetadataResponse {
    let mut wanted = request.topics.filter(|topics| call.version > 0 || !topics.is_empty());
    let mut seen = BTreeSet::new();
    // By whichever of the two finds the topic, or repeats could multiply the reply.
    let key = |topic: &MetadataRequestTopic| match call.version >= 12 && !topic.topic_id.is_nil() {
        true => (None, topic.topic_id),
        false => (topic.name.clone(), Default::default()),
    };
    wanted.iter_mut().for_each(|topics| topics.retain(|topic| seen.insert(key(topic))));
    let may_create = request.allow_auto_topic_creation && call.broker.fixed_settings.auto_create_topics_enable;
    let failures = match wanted.as_ref().filter(|_| may_create) {
        Some(topics) => create_missing(call, topics).await,
        None => BTreeMap::new(),
    };

    let image = image_without_dying_leaders(call, wanted.as_deref()).await;
    let allowed = operations(request.include_topic_authorized_operations, TOPIC_OPERATIONS);
    let describe = |topic: &Topic| describe(call, &image, topic).with_topic_authorized_operations(allowed);
    let look_up = |MetadataRequestTopic { topic_id, name, .. }| {
        let by_id = call.version >= 12 && !topic_id.is_nil();
        let name = name.filter(|_| !by_id).or((call.version < 12).then(TopicName::default));
        let is_denied = |name: &str| call.rights.check(Describe, Resource::Topic(name)).is_err();
        let found = match &name {
            None => match image.topics.get(&TopicId(topic_id)) {
                Some(topic) if is_denied(&topic.name) => Err(ErrorCode::TopicAuthorizationFailed),
                found => found.ok_or(ErrorCode::UnknownTopicId),
            },
            Some(name) if is_denied(name) => Err(ErrorCode::TopicAuthorizationFailed),
            Some(name) => image.topic(name).ok_or_else(|| match check_topic_name(name) {
                Err(refusal) => refusal.code(),
                Ok(()) => failures.get(name).copied().unwrap_or(ErrorCode::UnknownTopicOrPartition),
            }),
        };
        let failed =
            |error: ErrorCode| MetadataResponseTopic::default().with_error_code(error.code()).with_topic_id(topic_id);
        found.map_or_else(|error| failed(error).with_name(name), |topic| describe(topic))
    };
    let topics = match wanted {
        Some(topics) => topics.into_iter().map(look_up).collect(),
        None => image
            .topic_ids
            .iter()
            .filter(|(name, _)| may_see(call, name))
            .map(|(_, id)| describe(&image.topics[id]))
            .collect(),
    };
    let broker = |&node| {
        let (endpoint, rack) = call.endpoint(&image, node)?;
        let broker = MetadataResponseBroker::default().with_node_id(BrokerId(node.0)).with_rack(rack);
        Some(broker.with_host(text(&endpoint.host)).with_port(endpoint.port.into()))
    };
    MetadataResponse::default()
        .with_brokers(image.brokers.keys().filter_map(broker).collect())
        .with_cluster_id(Some(text(&image.cluster_id())))
        .with_controller_id(call.controller_id(&image))
        .with_cluster_authorized_operations(operations(
            request.include_cluster_authorized_operations,
            CLUSTER_OPERATIONS,
        ))
        .with_topics(topics)
}

fn may_see(call: &Call, topic: &str) -> bool {
    call.rights.allow(Describe, Resource::Topic(topic))
}

/// A client asks the moment that it loses its leader. Told the dead one again, it may not ask for another second, so
/// the answer waits until that node is fenced or shows life, and for one session at most.
async fn image_without_dying_leaders(call: &Call, wanted: Option<&[MetadataRequestTopic]>) -> Arc<Image> {
    let (broker, host) = (&call.broker, &call.broker.host);
    let deadline_ms = host.monotonic_ms() + broker.fixed_settings.broker_session_timeout_ms as u64;
    loop {
        let (image, now_ms) = (broker.image(), host.monotonic_ms());
        let doubted: Vec<_> = broker.liveness.lock().doubted(now_ms).filter(|&node| image.is_live(node)).collect();
        if doubted.is_empty() || now_ms >= deadline_ms {
            return image;
        }
        let is_affected =
            |topic: &Topic| topic.states().any(|(_, state)| state.leader.is_some_and(|node| doubted.contains(&node)));
        let find = |topic: &MetadataRequestTopic| {
            image.topics.get(&TopicId(topic.topic_id)).or_else(|| image.topic(topic.name.as_ref()?))
        };
        let must_wait = match wanted {
            Some(topics) => topics.iter().filter_map(find).any(|topic| is_affected(topic)),
            None => image.topics.values().any(|topic| is_affected(topic)),
        };
        if !must_wait {
            return image;
        }
        host.timeout(DOUBT_POLL_MS, broker.wait_for_image(|newer| newer.index > image.index)).await;
    }
}

/// Gives the error to report for each topic that may still be missing.
async fn create_missing(call: &Call, topics: &[MetadataRequestTopic]) -> BTreeMap<TopicName, ErrorCode> {
    let image = call.broker.image();
    let names = topics.iter().filter(|topic| topic.topic_id.is_nil()).filter_map(|topic| topic.name.clone());
    let missing: Vec<_> =
        names.filter(|name| image.topic(name).is_none() && !is_internal(name) && may_see(call, name)).collect();
    let command = |name: &TopicName| {
        check_topic_name(name)?;
        call.rights.check_create(name)?;
        let (id, layout) =
            (TopicId(call.broker.host.uuid()), Layout::Counts { partitions: None, replication_factor: None });
        Ok(Command::CreateTopic { id, name: name.to_string(), layout, configs: BTreeMap::new(), validate_only: false })
    };
    let results = call.submit(missing.iter().map(command).collect(), CREATE_TIMEOUT_MS).await;
    let error = |code| match code {
        Some(ErrorCode::TopicAlreadyExists | ErrorCode::RequestTimedOut) | None => ErrorCode::LeaderNotAvailable,
        Some(other) => other,
    };
    missing
        .into_iter()
        .zip(results)
        .map(|(name, result)| (name, error(result.err().map(|refusal| refusal.code()))))
        .collect()
}

fn describe(call: &Call, image: &Image, topic: &Topic) -> MetadataResponseTopic {
    let partitions = topic.states().map(|(id, state)| {
        let reachable = state.leader.filter(|&leader| call.endpoint(image, leader).is_some());
        let error = match (state.leader, reachable) {
            (_, Some(_)) => 0,
            (Some(_), None) if call.version >= 6 => ErrorCode::ListenerNotFound.code(),
            _ => ErrorCode::LeaderNotAvailable.code(),
        };
        MetadataResponsePartition::default()
            .with_error_code(error)
            .with_partition_index(id.index)
            .with_leader_id(broker_id(reachable))
            .with_leader_epoch(state.leader_epoch.0)
            .with_replica_nodes(broker_ids(&state.replicas))
            .with_isr_nodes(broker_ids(&state.isr))
            .with_offline_replicas(broker_ids(image.offline_replicas(state)))
    });
    MetadataResponseTopic::default()
        .with_name(Some(topic_name(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(is_internal(&topic.name))
        .with_partitions(partitions.collect())
}
