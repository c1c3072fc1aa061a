//! Reading a topic's partitions from their leaders, each from a position of its own.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use skidway_protocol::batch::{AbortedTransaction, Record, read_committed};
use skidway_protocol::messages::FetchRequest;
use skidway_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use skidway_protocol::messages::fetch_response::PartitionData;
use skidway_protocol::{ErrorCode, Isolation, Offset, ProducerId};

use crate::client::{Client, Topic, check, topic_name};

const PARTITION_BYTES: i32 = 1024 * 1024;
const RESPONSE_BYTES: i32 = 16 * 1024 * 1024;

pub struct Reader {
    pub topic: Topic,
    pub isolation: Isolation,
    /// The next offset of each partition to read. It never passes a record that was not handed over.
    pub positions: BTreeMap<i32, i64>,
    /// The offsets to stop before.
    pub ends: BTreeMap<i32, i64>,
    /// How many more records to hand over.
    pub remaining: u64,
}

impl Reader {
    /// It has no partition to read yet, and no end.
    pub fn new(topic: Topic, isolation: Isolation) -> Self {
        Self { topic, isolation, positions: BTreeMap::new(), ends: BTreeMap::new(), remaining: u64::MAX }
    }

    pub fn unfinished(&self) -> Vec<i32> {
        let is_open = |index: &i32| self.ends.get(index).is_none_or(|end| self.positions[index] < *end);
        self.positions.keys().copied().filter(is_open).collect()
    }

    /// One fetch from each leader, which waits up to `wait_ms` for a record. What did arrive is handed over even if
    /// some partition failed.
    pub fn read(
        &mut self,
        client: &mut Client,
        wait_ms: i32,
        mut handle: impl FnMut(i32, &Record) -> Result<()>,
    ) -> Result<()> {
        let (fetched, outcome) = self.fetch(client, wait_ms);
        for data in fetched {
            let partition = data.partition_index;
            self.hand_over(data, &mut handle)
                .with_context(|| format!("cannot read {}-{partition}", self.topic.name))?;
        }
        outcome.with_context(|| format!("cannot read topic {:?}", self.topic.name))
    }

    fn fetch(&self, client: &mut Client, wait_ms: i32) -> (Vec<PartitionData>, Result<()>) {
        let ask = |client: &mut Client, leader, topic: &Topic, indexes: &[i32]| {
            if topic.id != self.topic.id {
                bail!("the topic was deleted and created again");
            }
            let entry = |index: &i32| {
                let entry = FetchPartition::default().with_partition(*index).with_fetch_offset(self.positions[index]);
                entry.with_partition_max_bytes(PARTITION_BYTES)
            };
            let mut entries: Vec<_> = indexes.iter().map(entry).collect();
            // A full response favours the partitions that are named first.
            fastrand::shuffle(&mut entries);
            let wanted = FetchTopic::default().with_topic(topic_name(&topic.name)).with_topic_id(topic.id.0);
            let request = FetchRequest::default()
                .with_max_wait_ms(wait_ms)
                .with_min_bytes(1)
                .with_max_bytes(RESPONSE_BYTES)
                .with_isolation_level(self.isolation as i8)
                .with_topics(vec![wanted.with_partitions(entries)]);
            let response = client.call_broker(leader, &request)?;
            check(response.error_code)?;
            let answers = response.responses.into_iter().flat_map(|topic| topic.partitions);
            Ok(answers.map(|data| (data.partition_index, self.check(&data).map(|()| data))).collect())
        };
        let mut fetched = Vec::new();
        let outcome = client.at_leaders(&self.topic.name, &self.unfinished(), ask, |_, data| fetched.push(data));
        fetched.sort_by_key(|data| data.partition_index);
        (fetched, outcome)
    }

    fn check(&self, data: &PartitionData) -> Result<()> {
        match self.positions.get(&data.partition_index) {
            Some(offset) if data.error_code == ErrorCode::OffsetOutOfRange.code() => {
                bail!(
                    "offset {offset} is no longer in the partition: retention or a trim removed it before it was read"
                )
            }
            _ => check(data.error_code),
        }
    }

    fn hand_over(&mut self, data: PartitionData, handle: &mut impl FnMut(i32, &Record) -> Result<()>) -> Result<()> {
        let partition = data.partition_index;
        let wanted = self.positions[&partition]..self.ends.get(&partition).copied().unwrap_or(i64::MAX);
        let aborted = data.aborted_transactions.unwrap_or_default().into_iter().map(|aborted| AbortedTransaction {
            producer_id: ProducerId(aborted.producer_id.0),
            first_offset: Offset(aborted.first_offset),
        });
        let bytes = data.records.unwrap_or_default();
        let mut batches = read_committed(&bytes, aborted);
        for batch in &mut batches {
            let batch = batch?;
            batch.verify_crc().with_context(|| format!("offset {}", batch.header.base_offset))?;
            let mut records = batch.records();
            while let Some(record) = records.next_record()? {
                if !wanted.contains(&record.offset.0) {
                    continue;
                }
                if self.remaining == 0 {
                    self.positions.insert(partition, record.offset.0);
                    return Ok(());
                }
                handle(partition, &record)?;
                self.remaining -= 1;
            }
        }
        let next = batches.next_offset().map_or(wanted.start, |next| next.0.min(wanted.end).max(wanted.start));
        self.positions.insert(partition, next);
        Ok(())
    }
}
