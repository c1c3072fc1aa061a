//! The rules of requests about groups and their offsets.

use skidway_protocol::acl::Operation::{Delete, Describe, Read};
use skidway_protocol::messages::*;
use skidway_protocol::{ErrorCode, StrBytes, TopicId};

use super::{Call, Rule, Verdict, narrow, refused};
use crate::api::find_coordinator;
use crate::controller::Refusal;
use crate::security::Resource::{Cluster, Group, Topic, TransactionalId};
use crate::security::Rights;

const DENIED: i16 = ErrorCode::GroupAuthorizationFailed.code();

fn as_member<R: Default + 'static>(call: &Call, group: &str, refusal: R) -> Verdict<R> {
    Verdict::whole(call.rights.check(Read, Group(group)), |_| refusal)
}

impl Rule for FindCoordinatorRequest {
    fn judge(&mut self, call: &Call) -> Verdict<FindCoordinatorResponse> {
        let is_group = self.key_type == 0;
        let check =
            |key: &StrBytes| call.rights.check(Describe, if is_group { Group(key) } else { TransactionalId(key) });
        if call.version < 4 {
            let nobody = FindCoordinatorResponse::default().with_node_id(BrokerId(-1)).with_port(-1);
            return Verdict::whole(check(&self.key), |refusal| refused!(nobody, refusal));
        }
        Verdict::each(
            &mut self.coordinator_keys,
            check,
            |key, refusal| find_coordinator::refused(key.clone(), refusal.code(), "no ACL allows Describe on it"),
            |response: &mut FindCoordinatorResponse| &mut response.coordinators,
        )
    }
}

impl Rule for JoinGroupRequest {
    fn judge(&mut self, call: &Call) -> Verdict<JoinGroupResponse> {
        let refusal = JoinGroupResponse::default().with_protocol_name((call.version < 7).then(StrBytes::default));
        as_member(call, &self.group_id, refusal.with_error_code(DENIED))
    }
}

impl Rule for SyncGroupRequest {
    fn judge(&mut self, call: &Call) -> Verdict<SyncGroupResponse> {
        as_member(call, &self.group_id, SyncGroupResponse::default().with_error_code(DENIED))
    }
}

impl Rule for HeartbeatRequest {
    fn judge(&mut self, call: &Call) -> Verdict<HeartbeatResponse> {
        as_member(call, &self.group_id, HeartbeatResponse::default().with_error_code(DENIED))
    }
}

impl Rule for LeaveGroupRequest {
    fn judge(&mut self, call: &Call) -> Verdict<LeaveGroupResponse> {
        as_member(call, &self.group_id, LeaveGroupResponse::default().with_error_code(DENIED))
    }
}

/// A pattern may match topics that the member may not see. They are left out of what it is told.
impl Rule for ConsumerGroupHeartbeatRequest {
    fn judge(&mut self, call: &Call) -> Verdict<ConsumerGroupHeartbeatResponse> {
        let checked = call.rights.check(Read, Group(&self.group_id)).and_then(|()| {
            self.subscribed_topic_names.iter().flatten().try_for_each(|name| call.rights.check(Describe, Topic(name)))
        });
        let verdict = Verdict::whole(checked, |refusal| refused!(ConsumerGroupHeartbeatResponse::default(), refusal));
        let broker = call.broker.clone();
        verdict.redacting(move |rights, response| {
            let Some(assignment) = &mut response.assignment else { return };
            let image = broker.image();
            assignment.topic_partitions.retain(|assigned| {
                let topic = image.topics.get(&TopicId(assigned.topic_id));
                topic.is_some_and(|topic| rights.allow(Describe, Topic(&topic.name)))
            });
        })
    }
}

impl Rule for ListGroupsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<ListGroupsResponse> {
        if call.rights.allow(Describe, Cluster) {
            return Verdict::Serve;
        }
        Verdict::Serve.redacting(|rights, response: &mut ListGroupsResponse| {
            response.groups.retain(|group| rights.allow(Describe, Group(&group.group_id)));
        })
    }
}

impl Rule for DescribeGroupsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DescribeGroupsResponse> {
        use describe_groups_response::DescribedGroup;
        let verdict = Verdict::each(
            &mut self.groups,
            |id| call.rights.check(Describe, Group(id)),
            |id, _| DescribedGroup::default().with_group_id(id.clone()).with_error_code(DENIED),
            |response: &mut DescribeGroupsResponse| &mut response.groups,
        );
        verdict.redacting(|rights, response| {
            for group in &mut response.groups {
                narrow(&mut group.authorized_operations, || rights.operations(Group(&group.group_id)));
            }
        })
    }
}

impl Rule for ConsumerGroupDescribeRequest {
    fn judge(&mut self, call: &Call) -> Verdict<ConsumerGroupDescribeResponse> {
        use consumer_group_describe_response::DescribedGroup;
        let refuse =
            |id: &GroupId, refusal: Refusal| refused!(DescribedGroup::default().with_group_id(id.clone()), refusal);
        let verdict = Verdict::each(
            &mut self.group_ids,
            |id| call.rights.check(Describe, Group(id)),
            refuse,
            |response: &mut ConsumerGroupDescribeResponse| &mut response.groups,
        );
        verdict.redacting(move |rights, response| {
            for group in &mut response.groups {
                narrow(&mut group.authorized_operations, || rights.operations(Group(&group.group_id)));
                if let Err(refusal) = group.members.iter_mut().try_for_each(|member| redact_member(rights, member)) {
                    *group = refuse(&group.group_id, refusal);
                }
            }
        })
    }
}

/// A hidden topic that the member asked for by name hides the group. One that a pattern matched is left out.
fn redact_member(rights: &Rights, member: &mut consumer_group_describe_response::Member) -> Result<(), Refusal> {
    for assignment in [&mut member.assignment, &mut member.target_assignment] {
        assignment.topic_partitions.retain(|topic| rights.allow(Describe, Topic(&topic.topic_name)));
    }
    member.subscribed_topic_names.iter().try_for_each(|name| rights.check_unnamed(Describe, name))
}

impl Rule for DeleteGroupsRequest {
    fn judge(&mut self, call: &Call) -> Verdict<DeleteGroupsResponse> {
        use delete_groups_response::DeletableGroupResult;
        Verdict::each(
            &mut self.groups_names,
            |id| call.rights.check(Delete, Group(id)),
            |id, _| DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(DENIED),
            |response: &mut DeleteGroupsResponse| &mut response.results,
        )
    }
}

/// For a request about a group's offsets: with `$shared` granted, each topic needs Read.
macro_rules! each_offset {
    ($request:ident, $call:ident, $shared:expr, $response:ty, $topic:ty, $partition:ty) => {{
        let shared: Result<(), Refusal> = $shared;
        Verdict::each(
            &mut $request.topics,
            |topic| shared.clone().and_then(|()| $call.rights.check(Read, Topic(&topic.name))),
            |topic, refusal| {
                let denied = <$partition>::default().with_error_code(refusal.code().code());
                let partitions =
                    topic.partitions.iter().map(|it| denied.clone().with_partition_index(it.partition_index));
                <$topic>::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
            },
            |response: &mut $response| &mut response.topics,
        )
        .unless(shared.is_err())
    }};
}

impl<R: Default> Verdict<R> {
    /// A request without topics has no place for the refusal, and must not be served either.
    fn unless(self, is_refused: bool) -> Self {
        if is_refused && matches!(self, Self::Serve) { Self::Refuse(R::default()) } else { self }
    }
}

impl Rule for OffsetCommitRequest {
    fn judge(&mut self, call: &Call) -> Verdict<OffsetCommitResponse> {
        use offset_commit_response::{OffsetCommitResponsePartition as Partition, OffsetCommitResponseTopic as Answer};
        each_offset!(
            self,
            call,
            call.rights.check(Read, Group(&self.group_id)),
            OffsetCommitResponse,
            Answer,
            Partition
        )
    }
}

impl Rule for TxnOffsetCommitRequest {
    fn judge(&mut self, call: &Call) -> Verdict<TxnOffsetCommitResponse> {
        use txn_offset_commit_response::{
            TxnOffsetCommitResponsePartition as Partition, TxnOffsetCommitResponseTopic as Answer,
        };
        let shared = super::transactions::check_offsets(call, &self.transactional_id, &self.group_id);
        each_offset!(self, call, shared, TxnOffsetCommitResponse, Answer, Partition)
    }
}

impl Rule for OffsetDeleteRequest {
    fn judge(&mut self, call: &Call) -> Verdict<OffsetDeleteResponse> {
        use offset_delete_response::{OffsetDeleteResponsePartition as Partition, OffsetDeleteResponseTopic as Answer};
        if call.rights.check(Delete, Group(&self.group_id)).is_err() {
            return Verdict::Refuse(OffsetDeleteResponse::default().with_error_code(DENIED));
        }
        each_offset!(self, call, Ok(()), OffsetDeleteResponse, Answer, Partition)
    }
}

/// Describe on each group and on each topic.
impl Rule for OffsetFetchRequest {
    fn judge(&mut self, _: &Call) -> Verdict<OffsetFetchResponse> {
        Verdict::ServeChecking
    }
}
