//! DeleteRecords: move a log's start forward, and answer once the whole ISR has followed. -1 is the high watermark.

use futures_util::future::join_all;
use skidway_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use skidway_protocol::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use skidway_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use skidway_protocol::{ErrorCode, Offset};

use super::Call;
use super::wire::admin_timeout_ms;
use crate::metadata::is_internal;

pub(super) async fn handle(call: &Call, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let timeout_ms = admin_timeout_ms(request.timeout_ms);
    let topic = async |DeleteRecordsTopic { name, partitions, .. }| {
        let results = join_all(partitions.into_iter().map(|wanted| trim(call, &name, wanted, timeout_ms))).await;
        DeleteRecordsTopicResult::default().with_partitions(results).with_name(name)
    };
    DeleteRecordsResponse::default().with_topics(join_all(request.topics.into_iter().map(topic)).await)
}

async fn trim(
    call: &Call,
    topic: &str,
    wanted: DeleteRecordsPartition,
    timeout_ms: u64,
) -> DeleteRecordsPartitionResult {
    let trimmed = async {
        let partition = call.local_partition(call.broker.image().topic(topic), wanted.partition_index)?;
        if is_internal(topic) {
            return Err(ErrorCode::InvalidTopicException);
        }
        partition.trim(Some(Offset(wanted.offset)).filter(|&offset| offset != Offset::NONE)).await
    };
    let result = DeleteRecordsPartitionResult::default().with_partition_index(wanted.partition_index);
    match call.broker.host.timeout(timeout_ms, trimmed).await.unwrap_or(Err(ErrorCode::RequestTimedOut)) {
        Ok(start) => {
            let index = wanted.partition_index;
            call.log_action(format_args!("deleted the records below {start} in partition {index} of topic {topic:?}"));
            result.with_low_watermark(start.0)
        }
        Err(error) => result.with_low_watermark(-1).with_error_code(error.code()),
    }
}
