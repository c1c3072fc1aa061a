//! The thin client, against a scripted server.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::protocol::Encodable;
use skidway_protocol::client::{ClientError, Connection};
use skidway_protocol::discovery::{HTTP_ADDRESS_TAG, http_address};
use skidway_protocol::guard;
use skidway_protocol::messages::api_versions_response::ApiVersion;
use skidway_protocol::messages::{
    ApiKey, ApiVersionsResponse, FetchRequest, MetadataRequest, MetadataResponse, RequestHeader,
};

const TIMEOUT: Duration = Duration::from_secs(120);

/// Serves one connection, which it closes after `requests` answers.
fn server(requests: usize, answer: fn(&RequestHeader) -> Vec<u8>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        for _ in 0..requests {
            let mut size = [0; 4];
            stream.read_exact(&mut size).unwrap();
            let mut frame = vec![0; u32::from_be_bytes(size) as usize];
            stream.read_exact(&mut frame).unwrap();
            stream.write_all(&answer(&guard::decode_header(&mut frame.into()).unwrap())).unwrap();
        }
    });
    address
}

/// Speaks Metadata up to version 8, and reports the version that it was asked in as the controller's id.
fn old_broker(header: &RequestHeader) -> Vec<u8> {
    let (mut frame, version) = (header.correlation_id.to_be_bytes().to_vec(), header.request_api_version);
    if header.request_api_key == ApiKey::ApiVersions as i16 {
        let metadata = ApiVersion::default().with_api_key(ApiKey::Metadata as i16).with_max_version(8);
        let response = ApiVersionsResponse::default().with_api_keys(vec![metadata]);
        response.with_unknown_tagged_field(HTTP_ADDRESS_TAG, Bytes::from("node:9080")).encode(&mut frame, version)
    } else {
        MetadataResponse::default().with_controller_id(i32::from(version).into()).encode(&mut frame, version)
    }
    .unwrap();
    [&(frame.len() as u32).to_be_bytes()[..], &frame].concat()
}

#[test]
fn a_connection_uses_the_newest_common_version_and_finds_the_http_api() {
    let mut connection = Connection::connect(server(2, old_broker), TIMEOUT).unwrap();
    assert_eq!(http_address(connection.api_versions()), Some("node:9080"));
    let refusal = connection.call(&FetchRequest::default()).unwrap_err();
    assert_eq!((refusal.to_string().as_str(), refusal.is_retriable()), ("the broker does not support Fetch", false));
    assert_eq!(connection.call(&MetadataRequest::default()).unwrap().controller_id.0, 8);
    assert!(connection.call(&MetadataRequest::default()).unwrap_err().is_retriable());
}

#[test]
fn other_servers_and_false_sizes_are_named() {
    let web = Connection::connect(server(1, |_| b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec()), TIMEOUT);
    assert!(matches!(web, Err(ClientError::NotKafka)), "{web:?}");
    let boastful = server(1, |_| vec![0x3f, 0, 0, 0, 0, 0, 0, 1, 0, 0]);
    let (outcome, peak) = crate::samples::peak_bytes(|| Connection::connect(boastful, TIMEOUT));
    assert!(matches!(outcome, Err(ClientError::Closed)) && peak < 16 << 20, "{outcome:?} {peak}");
}
