//! ListOffsets: the earliest or latest offset, or the first at or after a time.
//!
//! v2 added isolation, v4 leader epochs, v5 OFFSET_NOT_AVAILABLE (KIP-207), v7 the greatest timestamp, and v8 and v9
//! questions about tiered storage, of which there is none here.

use std::collections::BTreeSet;

use skidway_protocol::messages::list_offsets_request::ListOffsetsPartition;
use skidway_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use skidway_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use skidway_protocol::{ErrorCode, Isolation};

use super::Call;
use super::wire::{known_epoch, repeated};
use crate::local::OffsetQuery;
use crate::replica::Found;

pub(super) async fn handle(call: &Call, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let isolation = Isolation::from_wire(request.isolation_level).unwrap_or(Isolation::ReadUncommitted);
    let keys = request
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|wanted| (&topic.name, wanted.partition_index)));
    let twice = repeated(keys.collect::<Vec<_>>());
    let (mut response, mut answered) = (ListOffsetsResponse::default(), BTreeSet::new());
    for topic in &request.topics {
        let mut answers = ListOffsetsTopicResponse::default().with_name(topic.name.clone());
        for wanted in topic.partitions.iter().filter(|wanted| answered.insert((&topic.name, wanted.partition_index))) {
            let found = match twice.contains(&(&topic.name, wanted.partition_index)) {
                true => Err(ErrorCode::InvalidRequest),
                false => find(call, &topic.name, wanted, isolation).await,
            };
            let answer = ListOffsetsPartitionResponse::default().with_partition_index(wanted.partition_index);
            answers.partitions.push(match found {
                Ok(None) => answer,
                Ok(Some(Found { offset, timestamp, leader_epoch })) => {
                    let epoch = leader_epoch.filter(|_| call.version >= 4).map_or(-1, |epoch| epoch.0);
                    answer.with_offset(offset.0).with_timestamp(timestamp).with_leader_epoch(epoch)
                }
                Err(ErrorCode::OffsetNotAvailable) if call.version < 5 => {
                    answer.with_error_code(ErrorCode::LeaderNotAvailable.code())
                }
                Err(error) => answer.with_error_code(error.code()),
            });
        }
        response.topics.push(answers);
    }
    response
}

async fn find(
    call: &Call,
    topic: &str,
    wanted: &ListOffsetsPartition,
    isolation: Isolation,
) -> Result<Option<Found>, ErrorCode> {
    let partition = call.local_partition(call.broker.image().topic(topic), wanted.partition_index);
    let epoch = known_epoch(wanted.current_leader_epoch);
    let query = match (wanted.timestamp, call.version) {
        (0.., _) => OffsetQuery::Timestamp(wanted.timestamp),
        (-1, _) => OffsetQuery::Latest,
        (-2, _) | (-4, 8..) => OffsetQuery::Earliest,
        (-3, 7..) => OffsetQuery::MaxTimestamp,
        (-5, 9..) => return partition?.find_offset(OffsetQuery::Earliest, isolation, epoch).await.map(|_| None),
        _ => return Err(ErrorCode::UnsupportedVersion),
    };
    let _turn = match query {
        OffsetQuery::Timestamp(_) | OffsetQuery::MaxTimestamp => {
            Some(call.broker.decompressors.turn_to_look_up().await)
        }
        OffsetQuery::Earliest | OffsetQuery::Latest => None,
    };
    partition?.find_offset(query, isolation, epoch).await
}
