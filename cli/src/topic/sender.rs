//! An idempotent producer for one topic, with `acks=all`.
//!
//! Each partition has at most one batch in flight, and a batch keeps its sequence number when it is sent again, so
//! retries neither duplicate nor reorder records.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use skidway_protocol::batch::{BatchBuilder, HEADER_BYTES, Header, sequence_after};
use skidway_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use skidway_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use skidway_protocol::partitioner::{Partitioner, Strategy};
use skidway_protocol::{Codec, ErrorCode, ProducerEpoch, ProducerId};

use crate::client::{Client, Refusal, Resource, Topic, check, check_with, topic_name};
use crate::envelope::{Envelope, bytes};
use crate::units;

const BATCH_BYTES: usize = 512 * 1024;
/// Everything is sent once this much is waiting over all partitions.
const BUFFER_BYTES: usize = 8 * 1024 * 1024;
/// At most this much frames one record, and one header, in a batch.
const RECORD_OVERHEAD_BYTES: usize = 36;
const HEADER_OVERHEAD_BYTES: usize = 10;

/// Marks the errors that come from the cluster and not from the line being read.
#[derive(Debug, thiserror::Error)]
#[error("cannot send")]
pub struct SendFailed;

pub struct Sender {
    client: Client,
    topic: Topic,
    partitioner: Partitioner,
    codec: Codec,
    producer: (ProducerId, ProducerEpoch),
    max_message_bytes: usize,
    needs_keys: bool,
    open: BTreeMap<i32, BatchBuilder>,
    buffered_bytes: usize,
    next_sequences: BTreeMap<i32, i32>,
    acknowledged: usize,
}

impl Sender {
    pub fn new(mut client: Client, name: &str, strategy: Strategy, codec: Codec) -> Result<Self> {
        let topic = find_or_create(&mut client, name)?;
        if let Strategy::Fixed(partition) = strategy {
            topic.partition(partition)?;
        }
        let configs = client.visible_configs(Resource::Topic(name))?;
        let config = |name| configs.iter().find(|entry| entry.name == name).and_then(|entry| entry.value.as_deref());
        let producer = client.retry(|client| {
            let response = client.call(&InitProducerIdRequest::default().with_transactional_id(None))?;
            check(response.error_code)
                .map(|()| (ProducerId(response.producer_id.0), ProducerEpoch(response.producer_epoch)))
        })?;
        Ok(Self {
            max_message_bytes: config("max.message.bytes").and_then(|text| text.parse().ok()).unwrap_or(usize::MAX),
            needs_keys: config("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            partitioner: Partitioner::new(strategy, fastrand::u64(..)),
            client,
            topic,
            codec,
            producer,
            open: BTreeMap::new(),
            buffered_bytes: 0,
            next_sequences: BTreeMap::new(),
            acknowledged: 0,
        })
    }

    pub fn acknowledged(&self) -> usize {
        self.acknowledged
    }

    /// Refuses a record that the topic would refuse, while it is still known which line it came from.
    pub fn check(&self, record: &Envelope) -> Result<()> {
        record.partition.map(|partition| self.topic.partition(partition)).transpose()?;
        if self.needs_keys && record.key.is_none() {
            bail!("a compacted topic needs a key for every record: see --key-separator and --key-field");
        }
        if HEADER_BYTES + size_bound(record) > self.max_message_bytes / 2 {
            let mut alone = BatchBuilder::new(self.codec);
            add(&mut alone, record);
            let (size, limit) = (alone.finish().size(), self.max_message_bytes);
            if size > limit {
                bail!("the record takes {size} bytes, and the topic's max.message.bytes is {limit}");
            }
        }
        Ok(())
    }

    /// A record that names no partition is given one.
    pub fn push(&mut self, record: &Envelope) -> Result<()> {
        let partitions = self.topic.partitions.len() as i32;
        let partition = record.partition.unwrap_or_else(|| self.partitioner.partition(bytes(&record.key), partitions));
        let size = size_bound(record);
        // Half the topic's limit leaves room for a codec that makes its input larger.
        let batch_bytes = BATCH_BYTES.min(self.max_message_bytes / 2);
        let is_full = self.open.get(&partition).is_some_and(|batch| batch.size() + size > batch_bytes);
        if is_full || self.buffered_bytes + size > BUFFER_BYTES {
            self.flush()?;
        }
        add(self.open.entry(partition).or_insert_with(|| BatchBuilder::new(self.codec)), record);
        self.buffered_bytes += size;
        Ok(())
    }

    /// Returns once every record pushed so far is acknowledged.
    pub fn flush(&mut self) -> Result<()> {
        let mut batches = BTreeMap::new();
        for (partition, builder) in std::mem::take(&mut self.open) {
            let (records, sequence) = (builder.record_count(), self.next_sequences.entry(partition).or_default());
            let batch = builder.producer(self.producer.0, self.producer.1, *sequence).finish();
            batches.insert(partition, (batch.to_bytes(), records));
            *sequence = sequence_after(*sequence, records as i32);
        }
        self.buffered_bytes = 0;
        if batches.is_empty() {
            return Ok(());
        }
        let ask = |client: &mut Client, leader, topic: &Topic, indexes: &[i32]| {
            if topic.id != self.topic.id {
                bail!("the topic was deleted and created again");
            }
            let entry = |index: &i32| {
                PartitionProduceData::default().with_index(*index).with_records(Some(batches[index].0.clone()))
            };
            let data = TopicProduceData::default().with_name(topic_name(&topic.name)).with_topic_id(topic.id.0);
            let request = ProduceRequest::default()
                .with_acks(-1)
                .with_timeout_ms(client.request_timeout_ms())
                .with_topic_data(vec![data.with_partition_data(indexes.iter().map(entry).collect())]);
            let topics = client.call_broker(leader, &request)?.responses.into_iter();
            let answers = topics.flat_map(|topic| topic.partition_responses);
            Ok(answers.map(|answer| (answer.index, check_with(answer.error_code, &answer.error_message))).collect())
        };
        let partitions: Vec<_> = batches.keys().copied().collect();
        let done = |index, ()| self.acknowledged += batches[&index].1;
        self.client.at_leaders(&self.topic.name, &partitions, ask, done).context(SendFailed)
    }
}

fn find_or_create(client: &mut Client, name: &str) -> Result<Topic> {
    if client.retry(|client| client.find_topic(name, true))?.is_none() {
        // A cluster answers the same while it creates a topic as when it never will.
        let broker = crate::client::sole(client.retry(Client::broker_ids)?)?;
        if client.config(Resource::Broker(broker), "auto.create.topics.enable")?.as_deref() == Some("false") {
            bail!("it does not exist; create it with `skidway topic create`");
        }
    }
    let pending = || Refusal::new(ErrorCode::UnknownTopicOrPartition, "the topic was not created".to_owned()).into();
    let topic = client.retry(|client| client.find_topic(name, true)?.ok_or_else(pending))?;
    client.settle(|client, broker| Ok(client.find_topic_at(broker, name)?.is_some()));
    Ok(topic)
}

fn size_bound(record: &Envelope) -> usize {
    let size = |data| bytes(data).map_or(0, <[u8]>::len);
    let headers = record.headers.iter().map(|header| HEADER_OVERHEAD_BYTES + header.key.0.len() + size(&header.value));
    RECORD_OVERHEAD_BYTES + size(&record.key) + size(&record.value) + headers.sum::<usize>()
}

fn add(batch: &mut BatchBuilder, record: &Envelope) {
    let headers: Vec<_> =
        record.headers.iter().map(|header| Header { key: &header.key.0, value: bytes(&header.value) }).collect();
    let timestamp = record.timestamp.unwrap_or_else(units::now_ms);
    batch.push_with_headers(timestamp, bytes(&record.key), bytes(&record.value), &headers);
}
