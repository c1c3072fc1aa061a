//! A node inside the test, and the requests that tests make of it.

use std::path::Path;
use std::time::{Duration, Instant};

use kafka_protocol::protocol::Request;
use serde_json::{Value, json};
use skidway_config::{Address, NodeSettings};
use skidway_node::{Node, NodeOptions};
use skidway_protocol::batch::{AbortedTransaction, BatchBuilder, read_committed};
use skidway_protocol::client::Connection;
use skidway_protocol::messages::create_topics_request::CreatableTopic;
use skidway_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use skidway_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use skidway_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, FetchRequest, MetadataRequest, ProduceRequest, TopicName,
};
use skidway_protocol::{Codec, Offset, ProducerId, StrBytes};
use tempfile::TempDir;
use ureq::Agent;

/// Only a test that is going to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Copies `{"n": ...}` from the topic `in` to the topic `out`.
pub const COPY: &str = "
    CREATE TABLE numbers (n INT) WITH ('connector' = 'kafka', 'topic' = 'in', 'format' = 'json');
    CREATE TABLE copies (n INT) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO copies SELECT n FROM numbers;";

#[track_caller]
pub fn wait_for<T: PartialEq + std::fmt::Debug>(expected: T, mut look: impl FnMut() -> T) {
    let start = Instant::now();
    while look() != expected && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(look(), expected);
}

pub struct Embedded(pub Node);

impl Embedded {
    pub fn new() -> (TempDir, Self) {
        let directory = tempfile::tempdir().unwrap();
        let node = Self::start(directory.path(), NodeOptions::default());
        (directory, node)
    }

    pub fn start(directory: &Path, options: NodeOptions) -> Self {
        let mut settings = NodeSettings::default();
        settings.listen_on(Address::new("127.0.0.1", 0));
        settings.log_dirs = directory.to_str().unwrap().into();
        let node = Node::start(settings, options).unwrap();
        node.wait_until_ready().unwrap();
        Self(node)
    }

    pub fn http(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
        let agent: Agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let request =
            ureq::http::Request::builder().method(method).uri(format!("http://{}{path}", self.0.http_address()));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut response = agent.run(request.body(body).unwrap()).unwrap();
        (response.status().as_u16(), response.body_mut().read_json().unwrap())
    }

    pub fn submit(&self, submission: &Value) -> (u16, Value) {
        self.http("POST", "/api/v1/jobs", &[("content-type", "application/json")], &submission.to_string())
    }

    /// Submits [`COPY`] as the job `copy`, and waits until it has copied the number 1.
    pub fn start_copying(&self) {
        self.create_topic("in");
        self.produce(1);
        assert_eq!(self.submit(&json!({ "sql": COPY, "name": "copy" })).0, 201);
        wait_for(vec![1], || self.output());
    }

    #[track_caller]
    pub fn order(&self, method: &str, suffix: &str) {
        let (status, answer) = self.http(method, &format!("/api/v1/jobs/copy{suffix}"), &[], "");
        assert_eq!(status, 202, "{answer}");
    }

    pub fn job(&self) -> Value {
        self.http("GET", "/api/v1/jobs/copy", &[], "").1
    }

    /// Waits until the job is in `state` with no order pending.
    #[track_caller]
    pub fn wait_for_state(&self, state: &str) -> Value {
        wait_for(json!([state, null]), || {
            let job = self.job();
            json!([job["state"], job["pending"]])
        });
        self.job()
    }

    pub fn topics(&self) -> Vec<String> {
        let topics = self.call(&MetadataRequest::default().with_topics(None), 9).topics;
        topics.into_iter().map(|topic| topic.name.unwrap().to_string()).collect()
    }

    pub fn create_topic(&self, topic: &'static str) {
        let topic = CreatableTopic::default().with_name(name(topic)).with_num_partitions(1).with_replication_factor(1);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(60_000);
        assert_eq!(self.call(&request, 5).topics[0].error_code, 0);
    }

    pub fn delete_topic(&self, topic: &'static str) {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![name(topic)]).with_timeout_ms(60_000);
        assert_eq!(self.call(&request, 4).responses[0].error_code, 0);
    }

    pub fn produce(&self, number: i64) {
        let mut batch = BatchBuilder::new(Codec::None);
        batch.push(jiff::Timestamp::now().as_millisecond(), None, Some(json!({ "n": number }).to_string().as_bytes()));
        let partition = PartitionProduceData::default().with_records(Some(batch.finish().to_bytes()));
        let topic = TopicProduceData::default().with_name(name("in")).with_partition_data(vec![partition]);
        let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000).with_topic_data(vec![topic]);
        assert_eq!(self.call(&request, 9).responses[0].partition_responses[0].error_code, 0);
    }

    /// The committed numbers in `out`.
    pub fn output(&self) -> Vec<i64> {
        let partition = FetchPartition::default().with_partition_max_bytes(1 << 20);
        let topic = FetchTopic::default().with_topic(name("out")).with_partitions(vec![partition]);
        let request = FetchRequest::default().with_max_bytes(1 << 20).with_isolation_level(1).with_topics(vec![topic]);
        let data = self.call(&request, 12).responses.remove(0).partitions.remove(0);
        let aborted = data.aborted_transactions.unwrap_or_default().into_iter().map(|aborted| AbortedTransaction {
            producer_id: ProducerId(aborted.producer_id.0),
            first_offset: Offset(aborted.first_offset),
        });
        let mut numbers = Vec::new();
        for batch in read_committed(&data.records.unwrap_or_default(), aborted) {
            let mut records = batch.unwrap().records();
            while let Some(record) = records.next_record().unwrap() {
                numbers.push(serde_json::from_slice::<Value>(record.value.unwrap()).unwrap()["n"].as_i64().unwrap());
            }
        }
        numbers
    }

    fn call<R: Request>(&self, request: &R, version: i16) -> R::Response {
        Connection::connect(self.0.bootstrap_server(), PATIENCE).unwrap().call_at(request, version).unwrap()
    }
}

fn name(topic: &'static str) -> TopicName {
    TopicName(StrBytes::from_static_str(topic))
}
