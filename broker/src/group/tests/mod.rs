//! The group state machine, through its log. Every test uses the group "g" and the topic "in".

mod classic;
mod consumer;
mod offsets;

use bytes::Bytes;
use skidway_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use skidway_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use skidway_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use skidway_protocol::messages::{
    GroupId, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse, TopicName,
};
use skidway_protocol::{ErrorCode, LeaderEpoch, Offset, ProducerId};

use super::commits::{CommitKind, NewOffset};
use super::members::{Answer, Join};
use super::shard::{Claim, Client, GroupShard, Limits};
use crate::coordinator::bench::Bench;
use crate::coordinator::machine::text;
use crate::coordinator::wire::{Style, Writer};

const SESSION_MS: u64 = 10_000;
const REBALANCE_MS: u64 = 30_000;
const RETENTION_MS: u64 = 1_000_000;
const SWEEP_MS: u64 = 100_000;
const CLIENT: Client<'_> = Client { id: "client", host: "/127.0.0.1", grantee: None };
const LIMITS: Limits = Limits {
    max_groups: 3,
    classic_max_size: 3,
    min_session_timeout_ms: 6_000,
    max_session_timeout_ms: 100_000_000,
    initial_rebalance_delay_ms: 0,
    consumer_max_size: 8,
    consumer_session_timeout_ms: SESSION_MS as i32,
    consumer_heartbeat_interval_ms: 3_000,
    offset_metadata_max_bytes: 8,
    offsets_retention_ms: RETENTION_MS as i64,
    retention_check_interval_ms: SWEEP_MS as i64,
};

type Groups = Bench<GroupShard>;

fn groups_with(limits: Limits) -> Groups {
    let mut groups = Bench::new(move || GroupShard::new(limits));
    groups.put_topic("in", 4);
    groups
}

fn groups() -> Groups {
    groups_with(LIMITS)
}

/// A version 1 subscription to "in".
fn subscription(owned: &[i32]) -> Bytes {
    let mut bytes = Writer::new(1, Style::Fixed);
    bytes.array(["in"], |bytes, name| bytes.string(name)).null();
    bytes.array(["in"], |bytes, name| bytes.string(name).array(owned.iter().copied(), Writer::i32));
    bytes.finish().unwrap().into()
}

fn join_request(member_id: &str, protocols: &[&str]) -> JoinGroupRequest {
    let offer =
        |name: &&str| JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(subscription(&[]));
    JoinGroupRequest::default()
        .with_group_id(GroupId(text("g")))
        .with_member_id(text(member_id))
        .with_session_timeout_ms(SESSION_MS as i32)
        .with_rebalance_timeout_ms(REBALANCE_MS as i32)
        .with_protocol_type(text("consumer"))
        .with_protocols(protocols.iter().map(offer).collect())
}

fn claim(joined: &JoinGroupResponse) -> Claim<'_> {
    Claim { member_id: &joined.member_id, instance_id: None, generation: joined.generation_id }
}

/// `None` while the member still waits.
fn poll<T: Clone>(answer: &mut Answer<T>) -> Option<Result<T, ErrorCode>> {
    match answer {
        Answer::Now(reply) => Some(Ok(reply.clone())),
        Answer::Later(reply) => reply.try_recv().ok(),
    }
}

fn ready<T: Clone>(mut answer: Answer<T>) -> T {
    poll(&mut answer).expect("the reply has come").unwrap()
}

impl Groups {
    fn join_with(&mut self, request: &JoinGroupRequest, version: i16) -> Result<Answer<JoinGroupResponse>, ErrorCode> {
        self.step(|shard, step| shard.join(step, Join { request, version, client: CLIENT }))
    }

    /// In a version that needs no second request to learn a member id.
    fn join(&mut self, member_id: &str) -> Answer<JoinGroupResponse> {
        self.join_with(&join_request(member_id, &["range"]), 3).unwrap()
    }

    fn sync(
        &mut self,
        joined: &JoinGroupResponse,
        assignments: &[(&JoinGroupResponse, &[u8])],
    ) -> Result<Answer<SyncGroupResponse>, ErrorCode> {
        let assignments = assignments.iter().map(|(member, bytes)| {
            let assignment = SyncGroupRequestAssignment::default().with_member_id(member.member_id.clone());
            assignment.with_assignment(Bytes::copy_from_slice(bytes))
        });
        let request = SyncGroupRequest::default()
            .with_group_id(GroupId(text("g")))
            .with_member_id(joined.member_id.clone())
            .with_generation_id(joined.generation_id)
            .with_assignments(assignments.collect());
        self.step(|shard, step| shard.sync(step, &request))
    }

    /// A stable group of a leader and a follower, at generation 2.
    fn stable_pair(&mut self) -> (JoinGroupResponse, JoinGroupResponse) {
        let first = ready(self.join(""));
        let follower = self.join("");
        let (leader, follower) = (ready(self.join(&first.member_id)), ready(follower));
        ready(self.sync(&leader, &[(&leader, b"L"), (&follower, b"F")]).unwrap());
        ready(self.sync(&follower, &[]).unwrap());
        (leader, follower)
    }

    fn heartbeat(&mut self, claim: Claim<'_>) -> Result<(), ErrorCode> {
        self.step(|shard, step| shard.heartbeat(step, "g", claim))
    }

    fn leave(&mut self, claim: Claim<'_>) -> Result<(), ErrorCode> {
        self.step(|shard, step| shard.leave(step, "g", &[claim]))?[0]
    }

    /// The type and the state of "g".
    fn listed(&self) -> Option<String> {
        let group = self.machine.list().into_iter().find(|group| group.group_id.as_str() == "g")?;
        Some(format!("{} {}", group.group_type, group.group_state))
    }

    fn commit_to(&mut self, index: i32, offset: i64, claim: Claim<'_>, producer: Option<i64>) -> Result<(), ErrorCode> {
        let kind = if producer.is_some() { CommitKind::Transactional } else { CommitKind::PlainWithEpoch };
        let new = NewOffset { topic: "in", index, offset: Offset(offset), leader_epoch: LeaderEpoch(7), metadata: "m" };
        self.step_in(producer.map(ProducerId), |shard, step| shard.commit(step, "g", (claim, kind), &[new]))?[0]
    }

    fn commit(&mut self, offset: i64, claim: Claim<'_>, producer: Option<i64>) -> Result<(), ErrorCode> {
        self.commit_to(0, offset, claim, producer)
    }

    /// The offset of partition 0.
    fn fetch(&self, require_stable: bool) -> Result<i64, ErrorCode> {
        let topic =
            OffsetFetchRequestTopics::default().with_name(TopicName(text("in"))).with_partition_indexes(vec![0]);
        let request =
            OffsetFetchRequestGroup::default().with_group_id(GroupId(text("g"))).with_topics(Some(vec![topic]));
        let partition = &self.machine.fetch(&self.image, &request, require_stable)?[0].partitions[0];
        ErrorCode::try_from_code(partition.error_code).map_or(Ok(partition.committed_offset), Err)
    }
}
