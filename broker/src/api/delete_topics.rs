//! DeleteTopics. v5 added messages and v6 topic ids.
//!
//! Names are turned into ids first, so that a repeated command cannot delete a newer topic of the same name.

use skidway_protocol::acl::Operation::{Delete, Describe};
use skidway_protocol::messages::delete_topics_request::DeleteTopicState;
use skidway_protocol::messages::delete_topics_response::DeletableTopicResult;
use skidway_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use skidway_protocol::{ErrorCode, TopicId};

use super::Call;
use super::wire::{admin_timeout_ms, drop_repeats, error_fields, topic_name};
use crate::controller::{Command, Refusal};
use crate::metadata::{Image, Topic, is_internal};
use crate::security::Resource;

pub(super) async fn handle(call: &Call, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let timeout_ms = admin_timeout_ms(request.timeout_ms);
    let named = request.topic_names.into_iter().map(|name| DeleteTopicState::default().with_name(Some(name)));
    let mut wanted: Vec<_> = request.topics.into_iter().chain(named).collect();
    let twice = drop_repeats(&mut wanted, |topic| (topic.name.clone(), topic.topic_id));
    let image = call.broker.current_image(timeout_ms).await;
    let find = |topic: &DeleteTopicState| match twice.contains(&(topic.name.clone(), topic.topic_id)) {
        true => Err(Refusal::new(ErrorCode::InvalidRequest, "the request names the topic twice")),
        false => deletable(call, image.as_ref().map_err(Refusal::clone)?, topic),
    };
    let found: Vec<_> = wanted.iter().map(find).collect();
    let commands = found.iter().map(|topic| topic.clone().map(|topic| Command::DeleteTopic { id: topic.id }));
    let results = call.submit(commands.collect(), timeout_ms).await;

    let answers = wanted.iter().zip(found).zip(results).map(|((wanted, found), result)| {
        let (code, message) = error_fields(&result);
        let (name, id) =
            found.map_or((wanted.name.clone(), wanted.topic_id), |topic| (Some(topic_name(&topic.name)), topic.id.0));
        DeletableTopicResult::default()
            .with_name(name)
            .with_topic_id(id)
            .with_error_code(code)
            .with_error_message(message)
    });
    DeleteTopicsResponse::default().with_responses(answers.collect())
}

fn deletable<'a>(call: &Call, image: &'a Image, wanted: &DeleteTopicState) -> Result<&'a Topic, Refusal> {
    if !call.broker.fixed_settings.delete_topic_enable {
        let code = if call.version < 3 { ErrorCode::InvalidRequest } else { ErrorCode::TopicDeletionDisabled };
        return Err(Refusal::new(code, "delete.topic.enable is false"));
    }
    let check = |name: &str| match &wanted.name {
        _ if call.rights.allow(Delete, Resource::Cluster) => Ok(()),
        Some(_) => [Delete, Describe].into_iter().try_for_each(|it| call.rights.check(it, Resource::Topic(name))),
        None => [Delete, Describe].into_iter().try_for_each(|it| call.rights.check_unnamed(it, name)),
    };
    // Whoever may see a topic is told that it is missing, before being told that they may not delete it.
    if let Some(name) = wanted.name.as_ref().filter(|name| !call.rights.allow(Describe, Resource::Topic(name))) {
        check(name)?;
    }
    let topic = match (&wanted.name, wanted.topic_id.is_nil()) {
        (Some(name), true) => image.topic(name).ok_or_else(|| {
            Refusal::new(ErrorCode::UnknownTopicOrPartition, format!("there is no topic {:?}", name.as_str()))
        }),
        (None, false) => image.topics.get(&TopicId(wanted.topic_id)).ok_or(ErrorCode::UnknownTopicId.into()),
        _ => Err(Refusal::new(ErrorCode::InvalidRequest, "give either a topic's name or its id")),
    }?;
    check(&topic.name)?;
    match is_internal(&topic.name) {
        true => Err(Refusal::new(
            ErrorCode::InvalidRequest,
            format!("{} is internal, and holds the cluster's own state", topic.name),
        )),
        false => Ok(topic),
    }
}
