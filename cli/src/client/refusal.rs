//! A broker's error code as an error, and which errors are worth another attempt.

use std::fmt;

use anyhow::{Context, Result};
use skidway_protocol::client::ClientError;
use skidway_protocol::{ErrorCode, StrBytes};

#[derive(Debug)]
pub struct Refusal {
    code: ErrorCode,
    message: Option<String>,
}

impl Refusal {
    /// For a state that the client notices itself, and that a broker would report as `code`.
    pub fn new(code: ErrorCode, message: String) -> Self {
        Self { code, message: Some(message) }
    }
}

impl std::error::Error for Refusal {}

/// The broker's own words if it gave any, and the code as Kafka's documentation spells it.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = String::new();
        for c in self.code.to_string().chars() {
            if c.is_ascii_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(c.to_ascii_uppercase());
        }
        match self.message.as_deref().or(explanation(self.code)) {
            Some(message) => write!(f, "{} ({name})", message.trim_end_matches('.')),
            None => write!(f, "the broker answered {name}"),
        }
    }
}

/// For the codes of responses that have no message field.
fn explanation(code: ErrorCode) -> Option<&'static str> {
    Some(match code {
        ErrorCode::UnknownTopicOrPartition | ErrorCode::UnknownTopicId => "the topic or partition does not exist",
        ErrorCode::InvalidTopicException => "a topic's name is 1 to 249 letters, digits, dots, underscores and dashes",
        ErrorCode::OffsetOutOfRange => "the offset is outside the partition",
        ErrorCode::MessageTooLarge => {
            "the batch is larger than the topic's max.message.bytes; `skidway topic alter-config` raises it"
        }
        ErrorCode::NotEnoughReplicas | ErrorCode::NotEnoughReplicasAfterAppend => {
            "fewer replicas are in sync than min.insync.replicas; `skidway cluster health` names them"
        }
        ErrorCode::TopicAuthorizationFailed => "the ACLs do not allow this user that on the topic",
        ErrorCode::GroupAuthorizationFailed => "the ACLs do not allow this user that on the group",
        ErrorCode::ClusterAuthorizationFailed => "the ACLs do not allow this user that on the cluster",
        ErrorCode::TransactionalIdAuthorizationFailed => "the ACLs do not allow this user that on the transactional id",
        ErrorCode::PolicyViolation => "the topic's settings forbid it",
        ErrorCode::TopicDeletionDisabled => "delete.topic.enable is false",
        ErrorCode::KafkaStorageError => {
            "the broker's disk is full or has failed; `skidway cluster info` shows what is free"
        }
        ErrorCode::GroupIdNotFound => "there is no such group",
        ErrorCode::NonEmptyGroup | ErrorCode::UnknownMemberId => "the group has members; stop them first",
        ErrorCode::GroupSubscribedToTopic => "a member of the group is reading the topic; stop it first",
        ErrorCode::TransactionalIdNotFound => {
            "there is no such transactional id; `skidway txn list` shows those that exist"
        }
        ErrorCode::CoordinatorNotAvailable => "the coordinator is not available; `skidway cluster health` says why",
        ErrorCode::NotController => "the cluster has no controller; a majority of the voters must be running",
        ErrorCode::RequestTimedOut => "the broker did not finish in time",
        _ => return None,
    })
}

pub fn check(error_code: i16) -> Result<()> {
    check_with(error_code, &None)
}

pub fn check_with(error_code: i16, message: &Option<StrBytes>) -> Result<()> {
    let Some(code) = ErrorCode::try_from_code(error_code) else { return Ok(()) };
    let message = message.as_deref().filter(|message| !message.is_empty()).map(str::to_owned);
    Err(Refusal { code, message }.into())
}

/// The entry that answers a request about one thing.
pub fn sole<T>(entries: Vec<T>) -> Result<T> {
    entries.into_iter().next().context("the broker's answer is empty")
}

pub fn code_of(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.code)
}

pub(super) fn is_retriable(error: &anyhow::Error) -> bool {
    match code_of(error) {
        Some(ErrorCode::ConcurrentTransactions | ErrorCode::BrokerNotAvailable) => true,
        Some(code) => code.is_retriable(),
        None => error.downcast_ref::<ClientError>().is_some_and(ClientError::is_retriable),
    }
}
