//! The one request of the consumer protocol: it joins, subscribes, acknowledges, keeps the session and leaves.
//!
//! A field that is absent has not changed. After a lost reply a member sends them all, and is told its assignment again.

use std::collections::BTreeSet;
use std::sync::Arc;

use skidway_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use skidway_protocol::messages::{
    ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response,
};
use skidway_protocol::{ErrorCode, PartitionId, TopicId};

use super::assignor::Assignor;
use super::record::{Change, Holdings, Progress, Standing, Subscription, by_topic};
use super::{AWAY_EPOCH, ConsumerGroup, Draft};
use crate::coordinator::machine::{owned, text};
use crate::coordinator::pattern;
use crate::coordinator::wire::MAX_STRING_BYTES;
use crate::group::shard::{Client, Limits, Step};

const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;
/// A member that waits for another's partitions asks again this soon, so that they are not left unread for long.
const WAITING_INTERVAL_MS: i32 = 500;

/// An error, and its cause where the code alone does not tell it.
#[derive(Debug, PartialEq)]
pub(crate) struct Refusal {
    pub code: ErrorCode,
    pub cause: Option<String>,
}

impl Refusal {
    pub fn new(code: ErrorCode, cause: impl Into<String>) -> Self {
        Self { code, cause: Some(cause.into()) }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self { code, cause: None }
    }
}

/// Refuses what is wrong whatever the group's state.
pub(in crate::group) fn check_heartbeat(request: &Request, version: i16) -> Result<(), Refusal> {
    let is_joining = request.member_epoch == JOIN_EPOCH;
    let is_blank = |field: Option<&str>| field.is_some_and(|field| field.trim().is_empty());
    let has_subscription = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let faults = [
        (is_blank(Some(&request.group_id)), "GroupId can't be empty."),
        (request.group_id.len() > MAX_STRING_BYTES, "GroupId is too long."),
        // From version 1 a member makes up its own id (KIP-1082).
        (request.member_id.is_empty() && (version >= 1 || !is_joining), "MemberId can't be empty."),
        (is_blank(request.instance_id.as_deref()), "InstanceId can't be empty."),
        (is_blank(request.rack_id.as_deref()), "RackId can't be empty."),
        (request.member_epoch < AWAY_EPOCH, "MemberEpoch is invalid."),
        (request.member_epoch == AWAY_EPOCH && request.instance_id.is_none(), "InstanceId can't be null."),
        (is_joining && request.rebalance_timeout_ms < 0, "RebalanceTimeoutMs must be provided in the first request."),
        (
            is_joining && request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty()),
            "TopicPartitions must be empty when joining.",
        ),
        (is_joining && !has_subscription, "SubscribedTopicNames or SubscribedTopicRegex must be set when joining."),
    ];
    if let Some((_, cause)) = faults.into_iter().find(|(is_faulty, _)| *is_faulty) {
        return Err(Refusal::new(ErrorCode::InvalidRequest, cause));
    }
    if let Some(name) = request.server_assignor.as_deref().filter(|name| Assignor::named(name).is_none()) {
        let supported = Assignor::ALL.map(Assignor::name).join(", ");
        let cause = format!("ServerAssignor {name} is not supported. Supported assignors: {supported}.");
        return Err(Refusal::new(ErrorCode::UnsupportedAssignor, cause));
    }
    match request.subscribed_topic_regex.as_deref().map(pattern::compile) {
        Some(Err(cause)) => {
            Err(Refusal::new(ErrorCode::InvalidRegularExpression, format!("SubscribedTopicRegex is invalid: {cause}")))
        }
        _ => Ok(()),
    }
}

impl ConsumerGroup {
    pub fn heartbeat(
        &mut self,
        step: &mut Step<'_>,
        request: &Request,
        client: Client<'_>,
        limits: &Limits,
    ) -> Result<Response, Refusal> {
        let mut draft = Draft::new(self, limits, step.now);
        let reply = draft.heartbeat(step, request, client)?;
        draft.log_into(step);
        if let Some(member) = self.members.get_mut(request.member_id.as_str()) {
            member.renew_session(limits, step.now);
        }
        Ok(reply)
    }
}

impl Draft<'_> {
    pub fn heartbeat(&mut self, step: &Step<'_>, request: &Request, client: Client<'_>) -> Result<Response, Refusal> {
        let owned: Option<BTreeSet<PartitionId>> = request.topic_partitions.as_ref().map(|topics| {
            let each = topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_id, *index)));
            each.map(|(topic, index)| PartitionId { topic: TopicId(topic), index }).collect()
        });
        let id = match request.member_epoch {
            LEAVE_EPOCH | AWAY_EPOCH => return self.leave(step, request),
            JOIN_EPOCH => self.admit(step, request)?,
            _ => self.recognize(request, owned.as_ref())?,
        };
        let member = self.group.members.get(&id);
        // What the member is known to have been told, which is nothing if it joins or has missed a reply.
        let up_to_date = member.filter(|member| member.progress.epoch == request.member_epoch);
        let told = up_to_date.map(|member| member.progress.assigned.clone());
        let subscription = updated(member.map(|member| &member.subscription), request, client);
        let progress = self.advance(step.image, &id, subscription, owned.as_ref());

        let has_all_fields = request.rebalance_timeout_ms >= 0 && owned.is_some();
        // A reply hides what the member may not see at that moment, so it may not have been told everything.
        let may_see_more = self.group.members[&id].subscription.grantee.is_some();
        let is_news = has_all_fields || may_see_more || told.as_ref() != Some(&progress.assigned);
        let interval_ms = self.limits.consumer_heartbeat_interval_ms;
        let is_waiting = progress.standing == Standing::Waiting;
        Ok(Response::default()
            .with_member_id(Some(text(&id)))
            .with_member_epoch(progress.epoch)
            .with_heartbeat_interval_ms(if is_waiting { interval_ms.min(WAITING_INTERVAL_MS) } else { interval_ms })
            .with_assignment(is_news.then(|| assignment(&progress.assigned))))
    }

    fn admit(&mut self, step: &Step<'_>, request: &Request) -> Result<Arc<str>, Refusal> {
        let id =
            if request.member_id.is_empty() { (step.uuid)().to_string().into() } else { owned(&request.member_id) };
        let holder = request.instance_id.as_deref().and_then(|instance| self.group.instances.get(instance)).cloned();
        let Some(holder) = holder else {
            self.check_room_for(&id)?;
            return Ok(id);
        };
        let member = &self.group.members[&holder];
        // A classic static member does not announce that it stops.
        if member.progress.epoch == AWAY_EPOCH || member.is_classic() {
            self.take_over(&holder, &id);
        } else if holder != id {
            let cause = format!("The instance id is held by member {holder}, which has not left the group.");
            return Err(Refusal::new(ErrorCode::UnreleasedInstanceId, cause));
        }
        Ok(id)
    }

    fn recognize(&self, request: &Request, owned: Option<&BTreeSet<PartitionId>>) -> Result<Arc<str>, Refusal> {
        let (id, member) = self.group.identify(&request.member_id, request.instance_id.as_deref())?;
        let (claimed, progress) = (request.member_epoch, &member.progress);
        let holds_nothing_else = owned.is_some_and(|owned| owned.iter().all(|p| progress.held_since(*p).is_some()));
        let has_missed_a_reply = claimed < progress.epoch && claimed == progress.previous_epoch && holds_nothing_else;
        if claimed != progress.epoch && !has_missed_a_reply {
            let cause = format!(
                "The member is at epoch {claimed} and should be at {}. It must give up its partitions and join again.",
                progress.epoch
            );
            return Err(Refusal::new(ErrorCode::FencedMemberEpoch, cause));
        }
        Ok(id.clone())
    }

    fn leave(&mut self, step: &Step<'_>, request: &Request) -> Result<Response, Refusal> {
        let (id, member) = self.group.identify(&request.member_id, request.instance_id.as_deref())?;
        let id = id.clone();
        if request.member_epoch == AWAY_EPOCH {
            let (previous_epoch, assigned) = (member.progress.epoch, member.progress.assigned.clone());
            let away = Progress { epoch: AWAY_EPOCH, previous_epoch, assigned, ..Progress::default() };
            self.apply(Change::Progress(id.clone(), Some(away)));
        } else {
            self.expel(step.image, std::slice::from_ref(&id));
        }
        Ok(Response::default().with_member_id(Some(text(&id))).with_member_epoch(request.member_epoch))
    }
}

/// The subscription with the request's fields, or `None` for the usual heartbeat that carries none.
fn updated(old: Option<&Subscription>, request: &Request, client: Client<'_>) -> Option<Subscription> {
    let has_fields = request.rebalance_timeout_ms >= 0
        || request.rack_id.is_some()
        || request.subscribed_topic_names.is_some()
        || request.subscribed_topic_regex.is_some()
        || request.server_assignor.is_some()
        || old.is_some_and(|old| old.regex.is_some() && old.grantee.as_ref() != client.grantee);
    if !has_fields {
        return None;
    }
    // A member that joins says everything, so nothing carries over from its earlier self.
    let mut new = old.filter(|_| request.member_epoch != JOIN_EPOCH).cloned().unwrap_or_default();
    (new.client_id, new.client_host) = (owned(client.id), owned(client.host));
    new.instance_id = request.instance_id.as_deref().map(owned).or(new.instance_id);
    new.rack = request.rack_id.as_deref().map(owned).or(new.rack);
    new.assignor = request.server_assignor.as_deref().map(owned).or(new.assignor);
    if request.rebalance_timeout_ms >= 0 {
        new.rebalance_timeout_ms = request.rebalance_timeout_ms;
    }
    if let Some(names) = &request.subscribed_topic_names {
        new.topics = names.iter().map(|name| owned(name)).collect();
    }
    if let Some(pattern) = &request.subscribed_topic_regex {
        new.regex = (!pattern.is_empty()).then(|| owned(pattern));
    }
    new.grantee = client.grantee.filter(|_| new.regex.is_some()).cloned();
    Some(new)
}

fn assignment(assigned: &Holdings) -> Assignment {
    let topics = by_topic(assigned.keys().copied()).into_iter();
    let topics = topics.map(|(id, indexes)| TopicPartitions::default().with_topic_id(id.0).with_partitions(indexes));
    Assignment::default().with_topic_partitions(topics.collect())
}
