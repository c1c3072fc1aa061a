//! EndTxn: commit or abort. The answer comes once the outcome is on disk, and the markers follow.
//!
//! v2 added PRODUCER_FENCED, and v5 gives the next transaction a new epoch (KIP-890).

use skidway_protocol::messages::{EndTxnRequest, EndTxnResponse, ProducerId};

use super::Call;
use super::coordinated::producer;
use crate::transaction::{self, Version};

pub(super) async fn handle(call: &Call, request: EndTxnRequest) -> EndTxnResponse {
    let version = if call.version >= 5 { Version::V2 } else { Version::V1 };
    let producer = producer(request.producer_id, request.producer_epoch);
    match transaction::end(&call.broker, &request.transactional_id, producer, request.committed, version).await {
        Ok(next) => EndTxnResponse::default().with_producer_id(ProducerId(next.id.0)).with_producer_epoch(next.epoch.0),
        Err(error) => {
            EndTxnResponse::default().with_error_code(transaction::for_version(error, call.version >= 2).code())
        }
    }
}
