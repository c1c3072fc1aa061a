//! The request guard: no false length costs memory, and no true request is changed.

use std::fmt::Debug;

use bytes::Bytes;
use kafka_protocol::protocol::{Encodable, Request};
use skidway_protocol::guard::{self, GuardError};
use skidway_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use skidway_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use skidway_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use skidway_protocol::messages::*;

use crate::samples::{mutate, peak_bytes};

const MAX_HELD_BYTES: u64 = 4 << 20;

fn encoded(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = Vec::new();
    message.encode(&mut bytes, version).unwrap();
    bytes.into()
}

/// Grows a family of valid requests from `seed` by keeping every mutant that still decodes.
fn fuzz<R: Request + Debug>(seed: impl Fn(i16) -> R) {
    for version in R::VERSIONS.min..=R::VERSIONS.max {
        let label = format!("API {} version {version}", R::KEY);
        let mut valid = vec![encoded(&seed(version), version)];
        assert_eq!(
            encoded(&guard::decode::<R>(valid[0].clone(), version).expect(&label), version),
            valid[0],
            "{label}"
        );
        let mut random = fastrand::Rng::with_seed(u64::from(R::KEY as u16) << 16 | version as u64);
        for round in 0..600 {
            let mut bytes = valid[random.usize(..valid.len())].to_vec();
            bytes.extend((0..random.usize(..40)).map(|_| random.u8(..3)));
            mutate(&mut random, &mut bytes);
            let mut bytes = Bytes::from(bytes);
            let (outcome, peak) = peak_bytes(|| guard::decode::<R>(bytes.clone(), version));
            assert!(peak < MAX_HELD_BYTES, "{label} round {round} held {peak} bytes");
            if let Ok(request) = outcome {
                valid.push(bytes.clone());
                // Every length is now known to be true, so the bare decoder is safe to compare with.
                assert_eq!(
                    format!("{request:?}"),
                    format!("{:?}", R::decode(&mut bytes, version).unwrap()),
                    "{label} round {round}"
                );
            }
        }
    }
}

fn produce(topics: usize, partitions: usize, records: &'static [u8]) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_index(1 << 30).with_records(Some(records.into()));
    let topic = TopicProduceData::default().with_partition_data(vec![partition; partitions]);
    ProduceRequest::default().with_timeout_ms(i32::MAX).with_topic_data(vec![topic; topics])
}

#[test]
fn damaged_data_requests_stay_small_and_valid_ones_are_unchanged() {
    fuzz(|_| produce(2, 2, &[0xff; 200]));
    fuzz(|_| {
        let partition = FetchPartition::default().with_fetch_offset(i64::MAX).with_partition_max_bytes(1 << 20);
        let topic = FetchTopic::default().with_partitions(vec![partition; 2]);
        FetchRequest::default().with_max_bytes(i32::MAX).with_max_wait_ms(500).with_topics(vec![topic; 2])
    });
    fuzz(|_| {
        let protocol = JoinGroupRequestProtocol::default().with_metadata(vec![0xff; 300].into());
        JoinGroupRequest::default().with_session_timeout_ms(45_000).with_protocols(vec![protocol])
    });
}

#[test]
fn damaged_admin_and_group_requests_stay_small_and_valid_ones_are_unchanged() {
    macro_rules! fuzz_defaults {
        ($($request:ty),*) => {$(fuzz(|_| <$request>::default());)*};
    }
    fuzz_defaults! {
        AddPartitionsToTxnRequest, AlterPartitionReassignmentsRequest, ApiVersionsRequest,
        ConsumerGroupHeartbeatRequest,
        CreatePartitionsRequest, CreateTopicsRequest, DeleteRecordsRequest, DeleteTopicsRequest, DescribeConfigsRequest,
        DescribeGroupsRequest, FindCoordinatorRequest, IncrementalAlterConfigsRequest, LeaveGroupRequest,
        ListOffsetsRequest, MetadataRequest, OffsetCommitRequest, OffsetFetchRequest, SyncGroupRequest,
        TxnOffsetCommitRequest, WriteTxnMarkersRequest
    }
}

#[test]
fn a_metadata_request_for_two_billion_topics_is_refused() {
    for (version, body) in [(1, &[0x7f, 0xff, 0xff, 0xff][..]), (12, &[0xff, 0xff, 0xff, 0xff, 0x07])] {
        let (outcome, peak) = peak_bytes(|| guard::decode::<MetadataRequest>(Bytes::from_static(body), version));
        assert!(matches!(outcome, Err(GuardError::Malformed(_))) && peak < MAX_HELD_BYTES, "{outcome:?} {peak}");
    }
}

#[test]
fn a_request_of_the_greatest_size_cannot_claim_or_hold_more_than_its_fields_allow() {
    let most = (guard::MAX_FIELDS * guard::MAX_FIELD_BYTES) as u64;
    let filled =
        |count: &[u8], entry: &[u8]| [count, &entry.repeat((guard::MAX_FRAME_BYTES - 8) / entry.len())].concat();
    for (version, body) in [
        (1, filled(&4_000_000_i32.to_be_bytes(), &[0, 0])),
        (9, filled(&[0x80, 0x80, 0xc0, 0x03], &[1, 0])),
        // As many topics as may be claimed, each with a tagged field, which costs the most.
        (9, filled(&[0x80, 0x80, 0x10], &[1, 1, 0, 0])),
    ] {
        let body = Bytes::from(body);
        let (outcome, peak) = peak_bytes(|| guard::decode::<MetadataRequest>(body, version).map(drop));
        assert_eq!(outcome, Err(GuardError::TooMany { what: "fields", limit: guard::MAX_FIELDS }));
        assert!(peak <= most, "version {version} held {peak} bytes");
    }
}

#[test]
fn bytes_may_be_longer_than_any_array() {
    for length in guard::MAX_FIELDS - 2..guard::MAX_FIELDS + 3 {
        let protocol = JoinGroupRequestProtocol::default().with_metadata(vec![0xff; length].into());
        let request = JoinGroupRequest::default().with_session_timeout_ms(i32::MAX).with_protocols(vec![protocol; 3]);
        for version in [0, 9] {
            let body = encoded(&request, version);
            assert!(guard::decode::<JoinGroupRequest>(body.clone(), version) == Ok(request.clone()));
            assert!(guard::decode::<JoinGroupRequest>(body.slice(..body.len() - 4), version).is_err());
        }
    }
}

#[test]
fn only_produce_may_be_large_and_its_entries_are_capped() {
    static RECORDS: [u8; 9 << 20] = [0; 9 << 20];
    for version in [3, 13] {
        let body = encoded(&produce(1, 1, &RECORDS), version);
        let (outcome, peak) = peak_bytes(|| guard::decode::<ProduceRequest>(body, version));
        assert!(outcome.is_ok() && peak < 1024, "the records were copied: {peak} bytes");
        let crowded = guard::decode::<ProduceRequest>(encoded(&produce(300, 300, b""), version), version);
        assert!(matches!(crowded, Err(GuardError::TooMany { what: "topics and partitions", .. })));
    }
    let tagged = produce(1, 1, b"").with_unknown_tagged_fields((0..2000).map(|tag| (tag, Bytes::new())).collect());
    assert!(matches!(guard::decode::<ProduceRequest>(encoded(&tagged, 9), 9), Err(GuardError::TooMany { .. })));
    assert_eq!(guard::decode::<MetadataRequest>(RECORDS[..].into(), 1), Err(GuardError::TooLarge(9 << 20)));
    assert_eq!(guard::decode::<ProduceRequest>(Bytes::new(), 2), Err(GuardError::UnsupportedVersion(2)));
}

#[test]
fn a_negative_tag_is_refused() {
    let mut body = encoded(&produce(1, 1, b""), 9).to_vec();
    body.pop();
    let tagged =
        |last| guard::decode::<ProduceRequest>([&body[..], &[1, 0xff, 0xff, 0xff, 0xff, last, 0]].concat().into(), 9);
    assert!(tagged(0x07).unwrap().unknown_tagged_fields.contains_key(&i32::MAX));
    assert_eq!(tagged(0x08), Err(GuardError::Malformed("a tagged field has a negative tag".into())));
}

#[test]
fn headers_leave_the_body_and_refuse_every_cut() {
    for (api, version, header_version) in
        [(ApiKey::Metadata, 8, 1), (ApiKey::Metadata, 9, 2), (ApiKey::ApiVersions, 99, 2)]
    {
        let header = RequestHeader::default()
            .with_request_api_key(api as i16)
            .with_request_api_version(version)
            .with_correlation_id(i32::MAX)
            .with_client_id(Some("me".into()));
        let tags = (header_version == 2).then(|| (7, Bytes::from("tag")));
        let bytes = encoded(&header.clone().with_unknown_tagged_fields(tags.into_iter().collect()), header_version);
        let mut frame = Bytes::from([&bytes[..], b"body"].concat());
        assert_eq!((guard::decode_header(&mut frame), &frame[..]), (Ok(header), &b"body"[..]));
        for cut in 0..bytes.len() {
            assert_eq!(guard::decode_header(&mut bytes.slice(..cut)), Err(GuardError::Truncated));
        }
    }
    assert_eq!(guard::decode_header(&mut Bytes::from("GET / HTTP/1.1")), Err(GuardError::UnknownApi(0x4745)));
}
