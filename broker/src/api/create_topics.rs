//! CreateTopics. v4 allows -1 for the cluster's defaults, v5 returns the settings in force, and v7 the topic's id.

use skidway_protocol::messages::create_topics_request::CreatableTopic;
use skidway_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use skidway_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use skidway_protocol::{ErrorCode, TopicId};

use super::wire::{admin_timeout_ms, drop_repeats, error_fields, node_ids, text};
use super::{Call, describe_configs};
use crate::controller::{Command, Layout, Outcome, Refusal};
use crate::metadata::{Configs, is_internal};

pub(super) async fn handle(call: &Call, mut request: CreateTopicsRequest) -> CreateTopicsResponse {
    let twice = drop_repeats(&mut request.topics, |topic| topic.name.clone());
    let ids: Vec<_> = request.topics.iter().map(|_| TopicId(call.broker.host.uuid())).collect();
    let command = |(topic, &id): (&CreatableTopic, _)| {
        if twice.contains(&topic.name) {
            return Err(Refusal::new(ErrorCode::InvalidRequest, "the request names the topic twice"));
        }
        if is_internal(&topic.name) && call.broker.image().topic(&topic.name).is_none() {
            return Err(Refusal::new(
                ErrorCode::InvalidRequest,
                "the name is kept for a topic that the broker creates itself",
            ));
        }
        // As in Kafka, the name and the settings are judged first, so the controller sees a malformed topic too.
        let (configs, layout) = (configs(topic), layout(topic));
        let validate_only = request.validate_only || configs.is_err() || layout.is_err();
        let layout = layout.unwrap_or(Layout::Counts { partitions: Some(1), replication_factor: Some(1) });
        let (name, configs) = (topic.name.to_string(), configs.unwrap_or_default());
        Ok(Command::CreateTopic { id, name, layout, configs, validate_only })
    };
    let commands = request.topics.iter().zip(&ids).map(command).collect();
    let results = call.submit(commands, admin_timeout_ms(request.timeout_ms)).await;

    let answers = request.topics.iter().zip(ids).zip(results).map(|((topic, id), result)| {
        let result = result.and_then(|outcome| configs(topic).and(layout(topic)).map(|_| outcome));
        let (code, message) = error_fields(&result);
        let answer = CreatableTopicResult::default()
            .with_name(topic.name.clone())
            .with_error_code(code)
            .with_error_message(message);
        let Ok(Outcome::Topic { partitions, replication_factor }) = result else { return answer };
        let given = configs(topic).unwrap_or_default();
        let described = describe_configs::of_topic(&call.broker, &given, replication_factor as usize);
        let entries = described.into_iter().map(|described| {
            let entry = CreatableTopicConfigs::default().with_config_source(described.source() as i8);
            let value = given.get(described.setting.name).or(described.setting.value.as_ref());
            entry.with_name(text(described.setting.name)).with_value(value.map(|value| text(value)))
        });
        let answer = answer.with_num_partitions(partitions).with_replication_factor(replication_factor);
        answer.with_topic_id(id.0).with_configs(Some(entries.collect()))
    });
    CreateTopicsResponse::default().with_topics(answers.collect())
}

fn layout(topic: &CreatableTopic) -> Result<Layout, Refusal> {
    let partitions = Some(topic.num_partitions).filter(|&count| count != -1);
    let replication_factor = Some(topic.replication_factor).filter(|&count| count != -1);
    if topic.assignments.is_empty() {
        return Ok(Layout::Counts { partitions, replication_factor });
    }
    if partitions.is_some() || replication_factor.is_some() {
        let message = "with replicas assigned by hand, the partition count and the replication factor must be -1";
        return Err(Refusal::new(ErrorCode::InvalidRequest, message));
    }
    let mut assignments: Vec<_> = topic.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition_index);
    if assignments.iter().zip(0..).any(|(assignment, index)| assignment.partition_index != index) {
        return Err(Refusal::new(
            ErrorCode::InvalidReplicaAssignment,
            "partitions must be numbered from 0 without gaps",
        ));
    }
    Ok(Layout::Replicas(assignments.iter().map(|assignment| node_ids(&assignment.broker_ids)).collect()))
}

fn configs(topic: &CreatableTopic) -> Result<Configs, Refusal> {
    let entries = topic.configs.iter().map(|config| match &config.value {
        Some(value) => Ok((config.name.to_string(), value.to_string())),
        None => Err(Refusal::new(ErrorCode::InvalidConfig, format!("{:?} has no value", &*config.name))),
    });
    entries.collect()
}
