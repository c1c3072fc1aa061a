//! Creating, growing and deleting topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skidway_protocol::{ErrorCode, LeaderEpoch, NodeId, PartitionId, TopicId};

use super::draft::min_isr;
use super::placement::{Placer, known_nodes};
use super::{Draft, Outcome, Refusal};
use crate::metadata::{Configs, OFFSETS_TOPIC, PartitionState, Record, TRANSACTIONS_TOPIC, Topic, is_internal};

/// A partition's directory is named after its topic, and file systems allow 255 bytes.
const MAX_NAME_BYTES: usize = 249;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Layout {
    /// What is absent takes the cluster's default.
    Counts {
        partitions: Option<i32>,
        replication_factor: Option<i16>,
    },
    Replicas(Vec<Vec<NodeId>>),
}

pub(crate) fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let fault = if name.is_empty() || name == "." || name == ".." {
        "may not be empty, '.' or '..'"
    } else if name.len() > MAX_NAME_BYTES {
        "may be at most 249 characters long"
    } else if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        "may hold only ASCII letters, digits, '.', '_' and '-'"
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::InvalidTopicException, format!("a topic's name {fault}")))
}

impl Draft<'_> {
    /// The caller picks `id`, which is how a repeated command is told from a second topic of the same name.
    pub(super) fn create_topic(
        &mut self,
        id: TopicId,
        name: &str,
        layout: Layout,
        configs: Configs,
        validate_only: bool,
    ) -> Result<Outcome, Refusal> {
        if let Some(topic) = self.image.topics.get(&id) {
            return Ok(outcome(&topic.partitions));
        }
        if self.image.deleted_topics.contains(&id) {
            let message = format!("topic {name} was created, and has been deleted since");
            return Err(Refusal::new(ErrorCode::UnknownTopicOrPartition, message));
        }
        self.check_new_name(name)?;
        self.check_topic_configs(&configs)?;
        let assignment = match layout {
            Layout::Counts { partitions, replication_factor } => {
                let partitions = partitions.unwrap_or(self.settings.num_partitions);
                let factor = replication_factor.map_or(self.default_replication_factor(name) as i64, i64::from);
                self.place(partitions, factor)?
            }
            Layout::Replicas(assignment) => self.check_assignment(assignment, None)?,
        };
        let partitions = self.new_partitions(assignment, &configs)?;
        let outcome = outcome(&partitions);
        if !validate_only {
            self.record(Record::Topic(Arc::new(Topic { id, name: name.into(), configs: configs.into(), partitions })));
        }
        Ok(outcome)
    }

    pub(super) fn delete_topic(&mut self, id: TopicId) -> Result<(), Refusal> {
        if self.image.topics.contains_key(&id) {
            self.record(Record::TopicRemoved(id));
        }
        Ok(())
    }

    /// `seen` is how many the topic had when the command was made, which tells a repeat from a needless request.
    pub(super) fn add_partitions(
        &mut self,
        name: &str,
        seen: Option<usize>,
        total: i32,
        assignment: Option<Vec<Vec<NodeId>>>,
        validate_only: bool,
    ) -> Result<(), Refusal> {
        let topic = self.topic(name)?;
        if is_internal(name) {
            let message = format!("{name} is internal: its keys would no longer be found in their partitions");
            return Err(Refusal::new(ErrorCode::InvalidTopicException, message));
        }
        let present = topic.partitions.len() as i32;
        if total == present && seen.is_some_and(|seen| seen < topic.partitions.len()) {
            return Ok(());
        }
        if total <= present {
            let message = format!("topic {name} already has {present} partitions, and can only be given more");
            return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
        }
        let factor = topic.partitions[0].settled_replicas().len();
        let assignment = match assignment {
            Some(given) if given.len() != (total - present) as usize => {
                let message =
                    format!("{} partitions are to be added, but {} are assigned", total - present, given.len());
                return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message));
            }
            Some(given) => self.check_assignment(given, Some(factor))?,
            None => self.place(total - present, factor as i64)?,
        };
        let added = self.new_partitions(assignment, &topic.configs)?;
        for (state, index) in added.into_iter().zip(present..).filter(|_| !validate_only) {
            self.record(Record::Partition(PartitionId { topic: topic.id, index }, state));
        }
        Ok(())
    }

    pub(super) fn topic(&self, name: &str) -> Result<Arc<Topic>, Refusal> {
        let topic = self.image.topic(name).cloned();
        topic.ok_or_else(|| Refusal::new(ErrorCode::UnknownTopicOrPartition, format!("there is no topic {name:?}")))
    }

    pub(super) fn default_replication_factor(&self, topic: &str) -> usize {
        let configured = match topic {
            OFFSETS_TOPIC => self.settings.offsets_topic_replication_factor,
            TRANSACTIONS_TOPIC => self.settings.transaction_state_log_replication_factor,
            _ if is_internal(topic) => None,
            _ => self.settings.default_replication_factor,
        };
        configured.map_or(self.image.voters.len().min(3), |factor| factor as usize)
    }

    pub(super) fn check_replicas(&self, replicas: &[NodeId]) -> Result<(), Refusal> {
        let known = known_nodes(&self.image);
        let fault = if replicas.is_empty() {
            "a partition needs at least one replica".to_owned()
        } else if let Some(node) = replicas.iter().find(|node| !known.contains(node)) {
            format!("there is no broker {node}")
        } else if replicas.iter().collect::<BTreeSet<_>>().len() < replicas.len() {
            "a broker is listed twice for one partition".to_owned()
        } else {
            return Ok(());
        };
        Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, fault))
    }

    fn check_new_name(&self, name: &str) -> Result<(), Refusal> {
        check_topic_name(name)?;
        if self.image.topic_ids.contains_key(name) {
            return Err(Refusal::new(ErrorCode::TopicAlreadyExists, format!("Topic '{name}' already exists.")));
        }
        // Metric names cannot tell the two characters apart.
        let folded = |byte| if byte == b'.' { b'_' } else { byte };
        match self.image.topic_ids.keys().find(|other| other.bytes().map(folded).eq(name.bytes().map(folded))) {
            Some(other) => {
                let message = format!("topic {name} collides with {other}: they differ only in '.' and '_'");
                Err(Refusal::new(ErrorCode::InvalidTopicException, message))
            }
            None => Ok(()),
        }
    }

    fn check_room_for(&self, partitions: usize) -> Result<(), Refusal> {
        let present: usize = self.image.topics.values().map(|topic| topic.partitions.len()).sum();
        let limit = self.settings.cluster_max_partitions as usize;
        if present + partitions > limit {
            let message = format!("{partitions} more partitions would pass cluster.max.partitions ({limit})");
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        Ok(())
    }

    fn check_assignment(
        &self,
        assignment: Vec<Vec<NodeId>>,
        factor: Option<usize>,
    ) -> Result<Vec<Vec<NodeId>>, Refusal> {
        self.check_room_for(assignment.len())?;
        assignment.iter().try_for_each(|replicas| self.check_replicas(replicas))?;
        let factor = factor.or(assignment.first().map(Vec::len));
        if factor.is_none() || assignment.iter().any(|replicas| Some(replicas.len()) != factor) {
            let message = "every partition of a topic needs the same number of replicas";
            return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message));
        }
        Ok(assignment)
    }

    fn place(&mut self, partitions: i32, factor: i64) -> Result<Vec<Vec<NodeId>>, Refusal> {
        let nodes = known_nodes(&self.image).len();
        if factor < 1 {
            return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, "the replication factor must be at least 1"));
        }
        if partitions < 1 {
            return Err(Refusal::new(ErrorCode::InvalidPartitions, "a topic needs at least one partition"));
        }
        if factor as usize > nodes {
            let message = format!("replication factor {factor} is more than the {nodes} broker(s) in the cluster");
            return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
        }
        if self.image.live_brokers().next().is_none() {
            return Err(Refusal::new(ErrorCode::BrokerNotAvailable, "no broker is running"));
        }
        self.check_room_for(partitions as usize)?;
        let mut placer = Placer::new(&self.image, &mut self.random);
        Ok((0..partitions).map(|_| placer.place(factor as usize)).collect())
    }

    fn new_partitions(
        &self,
        assignment: Vec<Vec<NodeId>>,
        configs: &Configs,
    ) -> Result<Vec<Arc<PartitionState>>, Refusal> {
        let configured = self.configured_min_isr(configs);
        let partition = |replicas: Vec<NodeId>| {
            let isr: Vec<_> = replicas.iter().copied().filter(|&node| self.image.is_live(node)).collect();
            let Some(&leader) = isr.first() else {
                return Err(Refusal::new(
                    ErrorCode::InvalidReplicaAssignment,
                    "none of a partition's brokers is running",
                ));
            };
            Ok(Arc::new(PartitionState {
                min_isr: min_isr(configured, replicas.len()),
                replicas,
                reassignment: None,
                leader: Some(leader),
                leader_epoch: LeaderEpoch(0),
                partition_epoch: 0,
                isr,
                elr: Vec::new(),
                last_known_elr: Vec::new(),
            }))
        };
        assignment.into_iter().map(partition).collect()
    }
}

fn outcome(partitions: &[Arc<PartitionState>]) -> Outcome {
    Outcome::Topic { partitions: partitions.len() as i32, replication_factor: partitions[0].replicas.len() as i16 }
}
