//! InitProducerId: a new id for an idempotent producer, or a new epoch for a transactional id, which fences its last
//! holder and aborts what that left open.
//!
//! v3 lets a running producer bump its own epoch (KIP-360), and v4 added PRODUCER_FENCED.

use skidway_protocol::messages::{self, InitProducerIdRequest, InitProducerIdResponse};
use skidway_protocol::{ErrorCode, ProducerEpoch};

use super::Call;
use super::coordinated::producer;
use crate::transaction::{self, Init, Producer};

pub(super) async fn handle(call: &Call, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let granted = async {
        let held = match (request.producer_id.0, request.producer_epoch) {
            (-1, -1) => None,
            (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest),
            _ => Some(producer(request.producer_id, request.producer_epoch)),
        };
        let Some(id) = &request.transactional_id else {
            return Ok(Producer { id: call.broker.next_producer_id().await?, epoch: ProducerEpoch(0) });
        };
        let init = Init { timeout_ms: request.transaction_timeout_ms, held, job_generation: None };
        transaction::init(&call.broker, id, init).await
    };
    let (code, id, epoch) = match granted.await {
        Ok(granted) => (0, granted.id.0, granted.epoch.0),
        Err(error) => (transaction::for_version(error, call.version >= 4).code(), -1, -1),
    };
    let response = InitProducerIdResponse::default().with_error_code(code);
    response.with_producer_id(messages::ProducerId(id)).with_producer_epoch(epoch)
}
