//! The changes that Raft replicates. Replaying one uses no clock and no randomness, and cannot fail.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::acl::Acl;
use skidway_protocol::security::scram::Credential;
use skidway_protocol::{NodeId, PartitionId, TopicId};
use uuid::Uuid;

use super::{Configs, Flow, Image, Job, Member, PartitionState, QuotaEntity, Registration, Topic};

const REMEMBERED_DELETIONS: usize = 4096;

/// New variants go at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Record {
    Founded {
        cluster: Uuid,
    },
    /// Retires the node's earlier Raft id, if it had another.
    Member {
        node: NodeId,
        member: Member,
        voter: bool,
    },
    NodeRemoved(NodeId),
    Broker(NodeId, Arc<Registration>),
    Topic(Arc<Topic>),
    TopicRemoved(TopicId),
    TopicConfigs(TopicId, Arc<Configs>),
    /// Replaces a partition, or adds the topic's next one.
    Partition(PartitionId, Arc<PartitionState>),
    NodeConfigs(Option<NodeId>, Configs),
    ProducerIds {
        next: i64,
    },
    Job(Arc<Job>),
    JobRemoved(Arc<str>),
    /// All of a SCRAM user's credentials. With none, the user is removed.
    User(String, Vec<Credential>),
    Acl(Acl),
    AclRemoved(Acl),
    /// All of an entity's quotas.
    Quotas(QuotaEntity, BTreeMap<Flow, u64>),
}

impl Image {
    pub(crate) fn replay(&mut self, record: Record) {
        match record {
            Record::Founded { cluster } => self.cluster = Some(cluster),
            Record::Member { node, member, voter } => {
                let raft_id = member.raft_id;
                self.retired
                    .extend(self.members.insert(node, member).map(|old| old.raft_id).filter(|&old| old != raft_id));
                self.voters.extend(voter.then_some(node));
            }
            Record::NodeRemoved(node) => {
                self.retired.extend(self.members.remove(&node).map(|old| old.raft_id));
                self.voters.remove(&node);
                self.brokers.remove(&node);
                Arc::make_mut(&mut self.node_configs).remove(&Some(node));
            }
            Record::Broker(node, registration) => {
                self.last_serial = self.last_serial.max(registration.epoch.0);
                self.brokers.insert(node, registration);
            }
            Record::Topic(topic) => {
                self.topic_ids.insert(topic.name.clone(), topic.id);
                self.topics.insert(topic.id, topic);
            }
            Record::TopicRemoved(id) => {
                if let Some(topic) = self.topics.remove(&id) {
                    self.topic_ids.remove(&topic.name);
                    let deleted = Arc::make_mut(&mut self.deleted_topics);
                    deleted.truncate(REMEMBERED_DELETIONS - 1);
                    deleted.push_front(id);
                }
            }
            Record::TopicConfigs(id, configs) => self.topic_mut(id).configs = configs,
            Record::Partition(id, state) => {
                let partitions = &mut self.topic_mut(id.topic).partitions;
                match partitions.get_mut(id.index as usize) {
                    Some(old) => *old = state,
                    None => partitions.push(state),
                }
            }
            Record::NodeConfigs(node, configs) => drop(Arc::make_mut(&mut self.node_configs).insert(node, configs)),
            Record::ProducerIds { next } => self.next_producer_id = next,
            Record::Job(job) => {
                self.last_serial = self.last_serial.max(job.version).max(job.generation);
                self.jobs.insert(job.name.clone(), job);
            }
            Record::JobRemoved(name) => drop(self.jobs.remove(&name)),
            Record::User(name, credentials) if credentials.is_empty() => {
                Arc::make_mut(&mut self.users).remove(&name);
            }
            Record::User(name, credentials) => drop(Arc::make_mut(&mut self.users).insert(name, credentials)),
            Record::Acl(acl) => Arc::make_mut(&mut self.acls).insert(acl),
            Record::AclRemoved(acl) => Arc::make_mut(&mut self.acls).remove(&acl),
            Record::Quotas(entity, rates) if rates.is_empty() => drop(Arc::make_mut(&mut self.quotas).remove(&entity)),
            Record::Quotas(entity, rates) => drop(Arc::make_mut(&mut self.quotas).insert(entity, rates)),
        }
    }

    fn topic_mut(&mut self, id: TopicId) -> &mut Topic {
        Arc::make_mut(self.topics.get_mut(&id).expect("the controller changes only topics that exist"))
    }
}
