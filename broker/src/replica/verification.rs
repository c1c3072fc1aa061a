//! Whether a marker is sure to follow a transactional write that a coordinator makes on a producer's behalf (KIP-890).

use skidway_protocol::{ErrorCode, ProducerEpoch, ProducerId};
use skidway_storage::VerificationToken;

use super::partition::Partition;

impl Partition {
    /// A token to take to the transaction's coordinator, unless the transaction is already open here.
    pub fn token_unless_open(
        &self,
        id: ProducerId,
        epoch: ProducerEpoch,
    ) -> Result<Option<VerificationToken>, ErrorCode> {
        let mut inner = self.inner.lock();
        let log = &inner.replica()?.log;
        Ok((!log.has_open_transaction(id, epoch)).then(|| log.verification_token(id)))
    }

    /// The answer holds only for as long as the caller keeps markers out.
    pub fn expects_marker(&self, id: ProducerId, epoch: ProducerEpoch, token: Option<VerificationToken>) -> bool {
        self.inner.lock().replica().is_ok_and(|replica| {
            replica.log.has_open_transaction(id, epoch) || token.is_some_and(|token| replica.log.is_token_valid(token))
        })
    }
}
