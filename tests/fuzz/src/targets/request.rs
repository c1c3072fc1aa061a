//! The request guard. The input is a frame without its size.
//!
//! What the guard accepts, the bare decoder reads the same, and it is accepted again once it has been encoded.

use bytes::Bytes;
use kafka_protocol::protocol::{Encodable, Request};
use skidway_protocol::guard;
use skidway_protocol::messages::*;

use super::cause;
use crate::{Target, Verdict};

pub const TARGET: Target = Target { name: "request", check, seeds, max_input_bytes: 2048, max_held_bytes: 8 << 20 };

macro_rules! requests {
    ($($request:ident)*) => {
        fn check_body(key: i16, body: Bytes, version: i16) -> Verdict {
            match key {
                $($request::KEY => check_as::<$request>(body, version),)*
                _ => Err("the request is not served".into()),
            }
        }

        fn defaults() -> Vec<Vec<u8>> {
            [$(frames(&$request::default()),)*].concat()
        }
    };
}

requests! {
    AddOffsetsToTxnRequest AddPartitionsToTxnRequest AlterClientQuotasRequest AlterConfigsRequest
    AlterPartitionReassignmentsRequest AlterUserScramCredentialsRequest ApiVersionsRequest ConsumerGroupDescribeRequest
    ConsumerGroupHeartbeatRequest CreateAclsRequest CreatePartitionsRequest CreateTopicsRequest DeleteAclsRequest
    DeleteGroupsRequest DeleteRecordsRequest DeleteTopicsRequest DescribeAclsRequest DescribeClientQuotasRequest
    DescribeClusterRequest DescribeConfigsRequest DescribeGroupsRequest DescribeLogDirsRequest DescribeProducersRequest
    DescribeQuorumRequest DescribeTopicPartitionsRequest DescribeTransactionsRequest DescribeUserScramCredentialsRequest
    ElectLeadersRequest EndTxnRequest FetchRequest FindCoordinatorRequest HeartbeatRequest
    IncrementalAlterConfigsRequest InitProducerIdRequest JoinGroupRequest LeaveGroupRequest ListGroupsRequest
    ListOffsetsRequest ListPartitionReassignmentsRequest ListTransactionsRequest MetadataRequest OffsetCommitRequest
    OffsetDeleteRequest OffsetFetchRequest OffsetForLeaderEpochRequest ProduceRequest SaslAuthenticateRequest
    SaslHandshakeRequest SyncGroupRequest TxnOffsetCommitRequest UnregisterBrokerRequest WriteTxnMarkersRequest
}

fn check(input: &[u8]) -> Verdict {
    let mut frame = Bytes::copy_from_slice(input);
    let header = guard::decode_header(&mut frame).map_err(cause)?;
    assert!(input.ends_with(&frame) && input.starts_with(&header.request_api_key.to_be_bytes()));
    check_body(header.request_api_key, frame, header.request_api_version)
}

fn check_as<R: Request>(body: Bytes, version: i16) -> Verdict {
    let guarded = encoded(&guard::decode::<R>(body.clone(), version).map_err(cause)?, version);
    let bare = R::decode(&mut body.clone(), version).expect("the bare decoder takes what the guard takes");
    assert_eq!(guarded, encoded(&bare, version));
    if let Some(bytes) = guarded {
        // Encoding drops unread bytes, and those may be what let a large tag's number pass.
        let padded = [&bytes[..], &body].concat();
        let again = guard::decode::<R>(padded.into(), version).expect("an accepted request is accepted again");
        assert_eq!(encoded(&again, version), Some(bytes));
    }
    Ok(())
}

fn encoded(message: &impl Encodable, version: i16) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    message.encode(&mut bytes, version).ok().map(|()| bytes)
}

fn frames<R: Request>(request: &R) -> Vec<Vec<u8>> {
    let frame = |version| {
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let header = encoded(&header.with_client_id(Some("me".into())), R::header_version(version))?;
        // The spare bytes become an entry when a count is raised.
        Some([header, encoded(request, version)?, vec![0; 32]].concat())
    };
    (R::VERSIONS.min..=R::VERSIONS.max).filter_map(frame).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let partition = produce_request::PartitionProduceData::default().with_records(Some(Bytes::from("records")));
    let topic = produce_request::TopicProduceData::default().with_partition_data(vec![partition; 2]);
    let produce = ProduceRequest::default().with_timeout_ms(30_000).with_topic_data(vec![topic; 2]);
    let partition = fetch_request::FetchPartition::default().with_partition_max_bytes(1 << 20);
    let topic = fetch_request::FetchTopic::default().with_partitions(vec![partition; 2]);
    let fetch = FetchRequest::default().with_max_wait_ms(500).with_topics(vec![topic]);
    [defaults(), frames(&produce), frames(&fetch)].concat()
}
