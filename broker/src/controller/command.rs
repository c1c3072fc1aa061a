//! What the controller can be asked to do.
//!
//! A command whose answer was lost is sent again, so each must be harmless the second time.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skidway_protocol::acl::Acl;
use skidway_protocol::security::scram::{Credential, Hash};
use skidway_protocol::{ErrorCode, NodeId, PartitionId, TopicId};

use super::{ConfigEdit, ConfigTarget, Draft, IsrChange, Layout, LogReport};
use crate::metadata::{BrokerEpoch, Configs, Flow, Job, Member, Profile, QuotaEntity, RaftId, Record};

/// Part of the peer protocol: new variants go at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Join {
        node: NodeId,
        member: Member,
        replaces: Option<RaftId>,
    },
    Register {
        node: NodeId,
        member: Member,
        wants_vote: bool,
        profile: Profile,
        clean_epoch: Option<BrokerEpoch>,
    },
    Unfence {
        node: NodeId,
        epoch: BrokerEpoch,
    },
    Stop {
        node: NodeId,
        epoch: BrokerEpoch,
    },
    Unregister {
        node: NodeId,
    },
    ReportOffline {
        node: NodeId,
        epoch: BrokerEpoch,
        partitions: Vec<PartitionId>,
    },
    CreateTopic {
        id: TopicId,
        name: String,
        layout: Layout,
        configs: Configs,
        validate_only: bool,
    },
    DeleteTopic {
        id: TopicId,
    },
    AddPartitions {
        name: String,
        seen: Option<usize>,
        total: i32,
        replicas: Option<Vec<Vec<NodeId>>>,
        validate_only: bool,
    },
    AlterConfigs {
        target: ConfigTarget,
        replace: bool,
        edits: Vec<(String, ConfigEdit)>,
        validate_only: bool,
    },
    AlterIsr {
        partition: PartitionId,
        partition_epoch: u32,
        change: IsrChange,
    },
    ElectPreferred {
        partition: PartitionId,
    },
    Recover {
        partition: PartitionId,
        partition_epoch: u32,
        logs: Vec<LogReport>,
        unclean: bool,
    },
    Reassign {
        partition: PartitionId,
        target: Option<Vec<NodeId>>,
        may_resize: bool,
    },
    AllocateProducerIds {
        count: u32,
    },
    PutJob {
        name: String,
        expected_version: Option<u64>,
        payload: Bytes,
        runnable: bool,
    },
    DeleteJob {
        name: String,
        expected_version: u64,
    },
    AlterUser {
        name: String,
        set: Vec<Credential>,
        removed: Vec<Hash>,
    },
    CreateFirstUser {
        name: String,
        credentials: Vec<Credential>,
    },
    CreateAcl(Acl),
    DeleteAcls(Vec<Acl>),
    AlterQuotas {
        entity: QuotaEntity,
        edits: Vec<(Flow, Option<u64>)>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Done,
    Topic { partitions: i32, replication_factor: i16 },
    ProducerIds { first: i64 },
    Job(Arc<Job>),
}

/// Why a request was not carried out: Kafka's error code and a sentence for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    code: i16,
    pub message: String,
}

impl Refusal {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code: code.code(), message: message.into() }
    }

    /// Whether it is the ACLs that refuse.
    pub fn is_denial(&self) -> bool {
        matches!(
            self.code(),
            ErrorCode::TopicAuthorizationFailed
                | ErrorCode::GroupAuthorizationFailed
                | ErrorCode::ClusterAuthorizationFailed
                | ErrorCode::TransactionalIdAuthorizationFailed
        )
    }

    pub fn code(&self) -> ErrorCode {
        ErrorCode::try_from_code(self.code).unwrap_or(ErrorCode::UnknownServerError)
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self::new(code, code.to_string())
    }
}

impl Draft<'_> {
    /// A refused command leaves no record.
    pub fn decide(&mut self, command: Command) -> Result<Outcome, Refusal> {
        match command {
            Command::Join { node, member, replaces } => self.join(node, member, replaces)?,
            Command::Register { node, member, wants_vote, profile, clean_epoch } => {
                self.register(node, member, wants_vote, profile, clean_epoch)?
            }
            Command::Unfence { node, epoch } => self.unfence(node, epoch)?,
            Command::Stop { node, epoch } => self.stop(node, epoch)?,
            Command::Unregister { node } => self.unregister(node)?,
            Command::ReportOffline { node, epoch, partitions } => self.report_offline(node, epoch, &partitions)?,
            Command::CreateTopic { id, name, layout, configs, validate_only } => {
                return self.create_topic(id, &name, layout, configs, validate_only);
            }
            Command::DeleteTopic { id } => self.delete_topic(id)?,
            Command::AddPartitions { name, seen, total, replicas, validate_only } => {
                self.add_partitions(&name, seen, total, replicas, validate_only)?
            }
            Command::AlterConfigs { target, replace, edits, validate_only } => {
                self.alter_configs(target, replace, edits, validate_only)?
            }
            Command::AlterIsr { partition, partition_epoch, change } => {
                self.alter_isr(partition, partition_epoch, change)?
            }
            Command::ElectPreferred { partition } => self.elect_preferred(partition)?,
            Command::Recover { partition, partition_epoch, logs, unclean } => {
                self.recover(partition, partition_epoch, &logs, unclean)?
            }
            Command::Reassign { partition, target, may_resize } => self.reassign(partition, target, may_resize)?,
            Command::AllocateProducerIds { count } => {
                let first = self.image.next_producer_id;
                self.record(Record::ProducerIds { next: first + i64::from(count) });
                return Ok(Outcome::ProducerIds { first });
            }
            Command::PutJob { name, expected_version, payload, runnable } => {
                return self.put_job(&name, expected_version, payload, runnable).map(Outcome::Job);
            }
            Command::DeleteJob { name, expected_version } => self.delete_job(&name, expected_version)?,
            Command::AlterUser { name, set, removed } => self.alter_user(name, set, &removed)?,
            Command::CreateFirstUser { name, credentials } => self.create_first_user(name, credentials),
            Command::CreateAcl(acl) => self.create_acl(acl)?,
            Command::DeleteAcls(acls) => self.delete_acls(acls),
            Command::AlterQuotas { entity, edits } => self.alter_quotas(entity, edits),
        }
        Ok(Outcome::Done)
    }
}
