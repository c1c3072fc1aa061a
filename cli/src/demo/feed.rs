//! Generated page views, a little out of order as real ones are.

use anyhow::{Context, Result};
use serde_json::json;
use skidway_protocol::Codec;
use skidway_protocol::batch::BatchBuilder;
use skidway_protocol::messages::create_topics_request::CreatableTopic;
use skidway_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use skidway_protocol::messages::{CreateTopicsRequest, ProduceRequest};

use crate::client::{Client, Topic, check_with, sole, topic_name};
use crate::units;

const TOPIC: &str = "page_views";
const PARTITIONS: i32 = 3;
/// Less than the job's watermark allows, so that no view is late.
const DISORDER_MS: i64 = 400;
/// Each page, its most views per partition and tick, and its usual load time.
const PAGES: [(&str, u32, u32); 4] = [("/", 12, 40), ("/search", 8, 180), ("/cart", 4, 90), ("/checkout", 2, 320)];

pub(super) struct Feed {
    client: Client,
    topic: Topic,
}

impl Feed {
    pub fn create(mut client: Client) -> Result<Self> {
        let topic = CreatableTopic::default().with_name(topic_name(TOPIC)).with_num_partitions(PARTITIONS);
        let request = CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(1)]);
        let created = sole(client.call(&request.with_timeout_ms(client.request_timeout_ms()))?.topics)?;
        check_with(created.error_code, &created.error_message).context("cannot create the demo's topic")?;
        Ok(Self { topic: client.topic(TOPIC)?, client })
    }

    /// Writes one tick's views to every partition.
    pub fn send(&mut self) -> Result<()> {
        let partitions =
            (0..PARTITIONS).map(|index| PartitionProduceData::default().with_index(index).with_records(Some(views())));
        let data = TopicProduceData::default().with_name(topic_name(TOPIC)).with_topic_id(self.topic.id.0);
        let request = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(self.client.request_timeout_ms())
            .with_topic_data(vec![data.with_partition_data(partitions.collect())]);
        let sent = self.client.retry(|client| {
            let answers = sole(client.call(&request)?.responses)?.partition_responses;
            answers.iter().try_for_each(|answer| check_with(answer.error_code, &answer.error_message))
        });
        sent.context("cannot write page views")
    }
}

fn views() -> bytes::Bytes {
    let (now_ms, mut batch) = (units::now_ms(), BatchBuilder::new(Codec::None));
    for (page, most_views, usual_ms) in PAGES {
        for _ in 0..fastrand::u32(1..=most_views) {
            let view = json!({
                "page": page,
                "status": if fastrand::u32(..50) == 0 { 500 } else { 200 },
                "load_ms": usual_ms / 2 + (f64::from(usual_ms) * 2.0 * fastrand::f64().powi(3)) as u32,
                "viewed_at": now_ms - fastrand::i64(0..DISORDER_MS),
            });
            batch.push(now_ms, None, Some(view.to_string().as_bytes()));
        }
    }
    batch.finish().to_bytes()
}
