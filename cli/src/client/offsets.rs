//! ListOffsets.

use std::collections::BTreeMap;

use anyhow::Result;
use skidway_protocol::Isolation;
use skidway_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use skidway_protocol::messages::{BrokerId, ListOffsetsRequest};

use super::{Client, Topic, check, topic_name};

pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;

impl Client {
    /// Each partition's offset at `timestamp`, which may be [`EARLIEST`] or [`LATEST`]. -1 means no record is so late.
    pub fn offsets(
        &mut self,
        topic: &str,
        partitions: &[i32],
        timestamp: i64,
        isolation: Isolation,
    ) -> Result<BTreeMap<i32, i64>> {
        let (offsets, outcome) = self.look_up(topic, partitions, timestamp, isolation);
        outcome.map(|()| offsets)
    }

    /// The offsets that can be had soon, so that a report still appears while some partitions are offline.
    pub fn available_offsets(&mut self, topic: &Topic, timestamp: i64) -> BTreeMap<i32, i64> {
        let led = topic.partitions.iter().filter(|partition| partition.leader.is_some());
        let led: Vec<_> = led.map(|partition| partition.index).collect();
        let (offsets, outcome) =
            self.briefly(|client| client.look_up(&topic.name, &led, timestamp, Isolation::ReadUncommitted));
        if let Err(error) = outcome {
            crate::output::note(format_args!("warning: some offsets are unknown: {error:#}"));
        }
        offsets
    }

    fn look_up(
        &mut self,
        topic: &str,
        partitions: &[i32],
        timestamp: i64,
        isolation: Isolation,
    ) -> (BTreeMap<i32, i64>, Result<()>) {
        let ask = |client: &mut Self, leader, _: &Topic, indexes: &[i32]| {
            let entry = |&index| ListOffsetsPartition::default().with_partition_index(index).with_timestamp(timestamp);
            let entries = indexes.iter().map(entry).collect();
            let request = ListOffsetsRequest::default()
                .with_replica_id(BrokerId(-1))
                .with_isolation_level(isolation as i8)
                .with_timeout_ms(client.request_timeout_ms())
                .with_topics(vec![ListOffsetsTopic::default().with_name(topic_name(topic)).with_partitions(entries)]);
            let answers = client.call_broker(leader, &request)?.topics.into_iter().flat_map(|topic| topic.partitions);
            Ok(answers
                .map(|answer| (answer.partition_index, check(answer.error_code).map(|()| answer.offset)))
                .collect())
        };
        let mut offsets = BTreeMap::new();
        let outcome = self.at_leaders(topic, partitions, ask, |index, offset| {
            offsets.insert(index, offset);
        });
        (offsets, outcome)
    }
}
