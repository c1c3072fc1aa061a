//! WriteTxnMarkers: an administrator aborts a transaction in a partition, behind its coordinator's back (KIP-664).
//!
//! Coordinators send their markers on the peer port, so a commit here could only expose what was never committed.

use skidway_protocol::ErrorCode;
use skidway_protocol::batch::{Marker, Outcome};
use skidway_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use skidway_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use skidway_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::Call;
use super::coordinated::producer;
use super::wire::partition_id;
use crate::coordinator::code_of;
use crate::metadata::TRANSACTIONS_TOPIC;
use crate::transaction;

pub(super) async fn handle(call: &Call, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    let mut response = WriteTxnMarkersResponse::default();
    for marker in &request.markers {
        let mut result = WritableTxnMarkerResult::default().with_producer_id(marker.producer_id);
        for topic in &marker.topics {
            let mut partitions = Vec::new();
            for &index in &topic.partition_indexes {
                let code = code_of(&abort(call, marker, &topic.name, index).await);
                partitions.push(
                    WritableTxnMarkerPartitionResult::default().with_partition_index(index).with_error_code(code),
                );
            }
            result.topics.push(
                WritableTxnMarkerTopicResult::default().with_name(topic.name.clone()).with_partitions(partitions),
            );
        }
        response.markers.push(result);
    }
    response
}

async fn abort(call: &Call, asked: &WritableTxnMarker, topic: &str, index: i32) -> Result<(), ErrorCode> {
    if asked.transaction_result || asked.producer_id.0 < 0 || asked.producer_epoch < 0 || topic == TRANSACTIONS_TOPIC {
        return Err(ErrorCode::InvalidRequest);
    }
    let partition = partition_id(&call.broker.image(), topic, index).map_err(|refusal| refusal.code())?;
    let marker = Marker { outcome: Outcome::Abort, coordinator_epoch: asked.coordinator_epoch };
    transaction::write_marker(&call.broker, partition, producer(asked.producer_id, asked.producer_epoch), marker)
        .await?;
    let id = asked.producer_id.0;
    call.log_action(format_args!("aborted the transaction of producer {id} in partition {index} of topic {topic:?}"));
    Ok(())
}
