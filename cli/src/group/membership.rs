//! Reading one topic as a member of a group, under KIP-848's protocol.
//!
//! The member commits before it asks for news of its partitions, so it can give one up the moment that it is told to.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use skidway_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use skidway_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, GroupId};
use skidway_protocol::{ErrorCode, Isolation};

use super::offsets::{self, Offsets};
use crate::client::{Client, Coordinator, check_with, code_of, text, topic_name};
use crate::output::note;
use crate::position::Position;
use crate::topic::Reader;

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const REBALANCE_TIMEOUT_MS: i32 = 60_000;
/// How often a member without partitions asks for some.
const EAGER_INTERVAL: Duration = Duration::from_millis(200);

pub struct Membership {
    group: String,
    member_id: String,
    epoch: i32,
    /// Where to begin in a partition that has no usable offset.
    fallback: Position,
    committed: BTreeMap<i32, i64>,
    next_heartbeat: Instant,
}

impl Membership {
    /// It joins at the first [`Self::keep`].
    pub fn new(group: &str, fallback: Position) -> Self {
        Self {
            group: group.to_owned(),
            member_id: format!("skidway-{:016x}", fastrand::u64(..)),
            epoch: JOINING,
            fallback,
            committed: BTreeMap::new(),
            next_heartbeat: Instant::now(),
        }
    }

    /// Commits the reader's positions, and gives it the partitions that are now this member's. Call it often, and only
    /// once all that was read has been dealt with.
    pub fn keep(&mut self, client: &mut Client, reader: &mut Reader) -> Result<()> {
        let mut kept = self.commit(client, reader);
        if kept.is_ok() && Instant::now() >= self.next_heartbeat {
            kept = self.follow(client, reader);
        }
        let ousted = [ErrorCode::UnknownMemberId, ErrorCode::FencedMemberEpoch, ErrorCode::StaleMemberEpoch];
        if kept.as_ref().is_err_and(|error| code_of(error).is_some_and(|code| ousted.contains(&code))) {
            note(format_args!("warning: joining group {:?} again, so some records may be repeated", self.group));
            reader.positions.clear();
            self.committed.clear();
            (self.epoch, self.next_heartbeat) = (JOINING, Instant::now());
            return Ok(());
        }
        kept.with_context(|| format!("cannot read in group {:?}", self.group))
    }

    pub fn commit(&mut self, client: &mut Client, reader: &Reader) -> Result<()> {
        if !reader.positions.is_empty() && reader.positions != self.committed {
            let positions = Offsets::from([(reader.topic.name.clone(), reader.positions.clone())]);
            offsets::commit(client, &self.group, Some((&self.member_id, self.epoch)), &positions)?;
            self.committed.clone_from(&reader.positions);
        }
        Ok(())
    }

    /// Frees its partitions at once. If the coordinator cannot be told, the session's timeout frees them.
    pub fn leave(self, client: &mut Client) {
        let _ = client.briefly(|client| self.send(client, self.heartbeat(LEAVING)));
    }

    fn follow(&mut self, client: &mut Client, reader: &mut Reader) -> Result<()> {
        let (name, id) = (reader.topic.name.clone(), reader.topic.id.0);
        let owned: Vec<_> = reader.positions.keys().copied().collect();
        let holding = TopicPartitions::default().with_topic_id(id).with_partitions(owned.clone());
        let request = self
            .heartbeat(self.epoch)
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_subscribed_topic_names(Some(vec![topic_name(&name)]))
            .with_topic_partitions(Some(Vec::from_iter((!owned.is_empty()).then_some(holding))));
        let response = self.send(client, request)?;
        self.epoch = response.member_epoch;
        if let Some(assignment) = response.assignment {
            let topics = assignment.topic_partitions.into_iter().filter(|topic| topic.topic_id == id);
            let mut assigned: Vec<_> = topics.flat_map(|topic| topic.partitions).collect();
            reader.positions.retain(|index, _| assigned.contains(index));
            assigned.retain(|index| !owned.contains(index));
            if !assigned.is_empty() {
                reader.positions.extend(self.starts(client, &name, &assigned, reader.isolation)?);
            }
        }
        let pause = if !reader.positions.keys().eq(&owned) {
            // The coordinator is waiting to hear that the change was made.
            Duration::ZERO
        } else if owned.is_empty() {
            EAGER_INTERVAL
        } else {
            Duration::from_millis(response.heartbeat_interval_ms.max(0) as u64)
        };
        self.next_heartbeat = Instant::now() + pause;
        Ok(())
    }

    fn starts(
        &self,
        client: &mut Client,
        topic: &str,
        new: &[i32],
        isolation: Isolation,
    ) -> Result<BTreeMap<i32, i64>> {
        // The topic may have grown since it was last looked up.
        client.forget_topics();
        let committed = offsets::committed(client, &self.group)?.remove(topic).unwrap_or_default();
        let first = Position::Start.resolve(client, topic, new, isolation)?;
        let end = Position::End.resolve(client, topic, new, Isolation::ReadUncommitted)?;
        let (mut starts, mut unknown) = (BTreeMap::new(), Vec::new());
        for index in new {
            match committed.get(index) {
                Some(offset) if (first[index]..=end[index]).contains(offset) => drop(starts.insert(*index, *offset)),
                Some(offset) => {
                    note(format_args!("warning: the committed offset {offset} is no longer in {topic}-{index}"));
                    unknown.push(*index);
                }
                None => unknown.push(*index),
            }
        }
        starts.extend(self.fallback.resolve_within_log(client, topic, &unknown, isolation)?);
        Ok(starts)
    }

    fn heartbeat(&self, epoch: i32) -> ConsumerGroupHeartbeatRequest {
        let request = ConsumerGroupHeartbeatRequest::default().with_group_id(GroupId(text(&self.group)));
        request.with_member_id(text(&self.member_id)).with_member_epoch(epoch)
    }

    fn send(&self, client: &mut Client, beat: ConsumerGroupHeartbeatRequest) -> Result<ConsumerGroupHeartbeatResponse> {
        client.retry(|client| {
            let coordinator = client.coordinator(Coordinator::Group, &self.group)?;
            let response = client.call_broker(coordinator, &beat)?;
            check_with(response.error_code, &response.error_message).map(|()| response)
        })
    }
}
