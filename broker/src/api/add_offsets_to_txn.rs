//! AddOffsetsToTxn: a producer of transactions v1 adds the partition of `__consumer_offsets` that holds a group.
//!
//! v2 added PRODUCER_FENCED.

use skidway_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::Call;
use super::coordinated::producer;
use crate::coordinator::{self, code_of};
use crate::group::GroupShard;
use crate::metadata::OFFSETS_TOPIC;
use crate::transaction::{self, Version};

pub(super) async fn handle(call: &Call, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
    let added = async {
        let (partition, _) = coordinator::locate::<GroupShard>(&call.broker, &request.group_id).await?;
        let (id, producer) = (&request.transactional_id, producer(request.producer_id, request.producer_epoch));
        transaction::add(&call.broker, id, producer, &[(OFFSETS_TOPIC, partition.index)], Version::V1).await
    };
    let result = added.await.map_err(|error| transaction::for_version(error, call.version >= 2));
    AddOffsetsToTxnResponse::default().with_error_code(code_of(&result))
}
