//! What the requests of the group and transaction coordinators share.

use std::collections::BTreeSet;

use skidway_protocol::messages;
use skidway_protocol::{ErrorCode, ProducerEpoch, ProducerId};

use super::Call;
use crate::coordinator::code_of;
use crate::transaction::Producer;

/// Every ACL operation that applies to a group, as bits. The request's rule narrows them.
pub(super) const GROUP_OPERATIONS: i32 = 0b1101_0100_1000;

pub(super) fn producer(id: messages::ProducerId, epoch: i16) -> Producer {
    Producer { id: ProducerId(id.0), epoch: ProducerEpoch(epoch) }
}

/// Drops repeats, which would let a small request ask for a huge reply.
pub(super) fn distinct<T: Ord>(items: &[T]) -> impl Iterator<Item = &T> {
    let mut seen = BTreeSet::new();
    items.iter().filter(move |item| seen.insert(*item))
}

/// A code for each item of a request, in order: its own, or that of the error that refused them all.
pub(super) fn codes(outcome: Result<Vec<Result<(), ErrorCode>>, ErrorCode>) -> impl FnMut() -> i16 {
    let shared = code_of(&outcome);
    let mut each = outcome.unwrap_or_default().into_iter();
    move || each.next().map_or(shared, |result| code_of(&result))
}

/// The group's record would not fit in a batch. No membership request has a code for that.
pub(super) fn membership_code(error: ErrorCode) -> i16 {
    if error == ErrorCode::MessageTooLarge { ErrorCode::UnknownServerError } else { error }.code()
}

pub(super) fn commit_error(error: ErrorCode) -> ErrorCode {
    if error == ErrorCode::MessageTooLarge { ErrorCode::InvalidCommitOffsetSize } else { error }
}

impl Call {
    /// The client's address as Kafka prints it.
    pub(super) fn client_host(&self) -> String {
        format!("/{}", self.client.address.ip())
    }
}
