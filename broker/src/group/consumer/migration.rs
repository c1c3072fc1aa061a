//! Turning a live classic group into a consumer group and back. Members keep their ids, generation and partitions.

use std::collections::BTreeSet;

use bytes::Bytes;
use skidway_protocol::{ErrorCode, PartitionId};

use super::record::{Change, ClassicTerms, GroupEpoch, Progress, Subscription, by_topic};
use super::{ConsumerGroup, Draft, Refusal};
use crate::coordinator::machine::Now;
use crate::group::classic::{ClassicGroup, Protocol, StoredGroup, StoredMember};
use crate::group::embedded::{self, NamedPartitions, PROTOCOL_TYPE};
use crate::metadata::Image;

/// These need nothing but partitions in an assignment, although librdkafka's sticky one sends data along.
const STOCK_ASSIGNORS: [&str; 4] = ["range", "roundrobin", "sticky", "cooperative-sticky"];

pub(super) fn resolve(image: &Image, named: &NamedPartitions) -> BTreeSet<PartitionId> {
    let known = named.iter().filter_map(|(name, indexes)| Some((*image.topic_ids.get(name)?, indexes)));
    known.flat_map(|(topic, indexes)| indexes.iter().map(move |&index| PartitionId { topic, index })).collect()
}

pub(super) fn assignment_bytes(image: &Image, partitions: impl Iterator<Item = PartitionId>) -> Bytes {
    let topics = by_topic(partitions).into_iter();
    let named = topics.filter_map(|(id, indexes)| Some((image.topics.get(&id)?.name.clone(), indexes)));
    embedded::write_assignment(&named.collect())
}

impl Draft<'_> {
    /// Fills a new group from the classic one that it replaces.
    pub fn upgrade(&mut self, image: &Image, classic: &ClassicGroup) -> Result<(), Refusal> {
        if classic.is_empty() {
            return Ok(());
        }
        let refuse = |reason: &str| {
            let cause = format!("The classic group {} cannot become a consumer group: {reason}.", self.group.id);
            Refusal::new(ErrorCode::GroupIdNotFound, cause)
        };
        if classic.protocol_type() != PROTOCOL_TYPE {
            return Err(refuse("its members are not consumers"));
        }
        let epoch = classic.generation();
        let mut changes = Vec::new();
        for (member, protocols) in classic.members() {
            let subscription = protocols.first().and_then(|first| embedded::read_subscription(&first.metadata).ok());
            let (Some(subscription), Ok(assignment)) = (subscription, embedded::read_assignment(&member.assignment))
            else {
                return Err(refuse("a member's subscription or assignment is malformed"));
            };
            let is_stock = protocols.iter().all(|protocol| STOCK_ASSIGNORS.contains(&&*protocol.name));
            if !assignment.user_data.is_empty() && !is_stock {
                return Err(refuse("its assignor hands members data of its own"));
            }
            let subscription = Subscription {
                instance_id: member.instance_id,
                rack: subscription.rack,
                client_id: member.client_id,
                client_host: member.client_host,
                topics: subscription.topics,
                rebalance_timeout_ms: member.rebalance_timeout_ms,
                classic: Some(ClassicTerms {
                    session_timeout_ms: member.session_timeout_ms,
                    protocols: protocols.to_vec(),
                }),
                ..Subscription::default()
            };
            let target = resolve(image, &assignment.partitions);
            let assigned = target.iter().map(|partition| (*partition, epoch)).collect();
            let progress = Progress { epoch, previous_epoch: epoch, assigned, ..Progress::default() };
            changes.push(Change::Member(member.id.clone(), Some(subscription)));
            changes.push(Change::Target(member.id.clone(), Some(target)));
            changes.push(Change::Progress(member.id, Some(progress)));
        }
        self.apply(Change::Epoch(Some(GroupEpoch { number: epoch, topics_hash: 0 })));
        self.apply(Change::TargetEpoch(Some(epoch)));
        changes.into_iter().for_each(|change| self.apply(change));
        Ok(())
    }
}

impl ConsumerGroup {
    /// The equal classic group, if there are members and all of them are classic.
    pub(super) fn as_classic(&self, image: &Image, now: Now) -> Option<StoredGroup> {
        let terms = self.members.values().map(|member| member.subscription.classic.as_ref());
        let terms: Vec<&ClassicTerms> = terms.collect::<Option<_>>()?;
        let protocol = Protocol::elect(terms.iter().map(|terms| &*terms.protocols))?;
        let members = self.members.iter().zip(terms).map(|((id, member), terms)| {
            let chosen = terms.protocols.iter().find(|offered| offered.name == protocol);
            StoredMember {
                id: id.clone(),
                instance_id: member.subscription.instance_id.clone(),
                client_id: member.subscription.client_id.clone(),
                client_host: member.subscription.client_host.clone(),
                rebalance_timeout_ms: member.subscription.rebalance_timeout_ms,
                session_timeout_ms: terms.session_timeout_ms,
                metadata: chosen.map(|chosen| chosen.metadata.clone()).unwrap_or_default(),
                assignment: assignment_bytes(image, member.progress.held()),
            }
        });
        Some(StoredGroup {
            protocol_type: PROTOCOL_TYPE.into(),
            // Members that were up to date can still commit before they join again.
            generation: self.target_epoch,
            leader: None,
            settled_ms: Some(now.wall_ms),
            members: members.collect(),
            protocol: Some(protocol),
        })
    }
}
