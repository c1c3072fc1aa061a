//! Transactions as partitions see them, and finding those that hang (KIP-664).
//!
//! One hangs if a partition holds it open and no coordinator counts that partition in a transaction of that producer.
//! Partitions are read before and after the coordinators, so one that merely ended meanwhile is not reported.

use anyhow::Result;
use serde::Serialize;
use skidway_protocol::messages::DescribeProducersRequest;
use skidway_protocol::messages::describe_producers_request::TopicRequest;

use super::describe::{Transaction, listed};
use crate::client::{Client, Topic, check_with, topic_name};
use crate::options::ClientOptions;
use crate::watch::Watch;
use crate::{output, units};

#[derive(Serialize)]
pub struct Open {
    pub topic: String,
    pub partition: i32,
    pub start_offset: i64,
    pub producer_id: i64,
    pub producer_epoch: i32,
    pub coordinator_epoch: i32,
    pub last_timestamp_ms: i64,
}

pub fn open_in(client: &mut Client, topic: &str, partitions: &[i32]) -> Result<Vec<Open>> {
    let ask = |client: &mut Client, leader, _: &Topic, indexes: &[i32]| {
        let wanted = TopicRequest::default().with_name(topic_name(topic)).with_partition_indexes(indexes.to_vec());
        let response = client.call_broker(leader, &DescribeProducersRequest::default().with_topics(vec![wanted]))?;
        let answers = response.topics.into_iter().flat_map(|topic| topic.partitions).map(|answer| {
            (
                answer.partition_index,
                check_with(answer.error_code, &answer.error_message).map(|()| answer.active_producers),
            )
        });
        Ok(answers.collect())
    };
    let mut open = Vec::new();
    client.at_leaders(topic, partitions, ask, |partition, producers| {
        open.extend(producers.iter().filter(|producer| producer.current_txn_start_offset >= 0).map(|producer| Open {
            topic: topic.to_owned(),
            partition,
            start_offset: producer.current_txn_start_offset,
            producer_id: producer.producer_id.0,
            producer_epoch: producer.producer_epoch,
            coordinator_epoch: producer.coordinator_epoch,
            last_timestamp_ms: producer.last_timestamp,
        }));
    })?;
    open.sort_by_key(|open| (open.partition, open.start_offset));
    Ok(open)
}

/// The transactional id whose coordinator is going to end `open`, if there is one.
pub fn owner(client: &mut Client, open: &Open) -> Result<Option<String>> {
    for entry in listed(client, &[])?.into_iter().filter(|entry| entry.producer_id == open.producer_id) {
        let transaction = Transaction::read(client, &entry.transactional_id)?;
        // While markers are being written, Kafka drops each partition from the list as it goes.
        let is_ending = transaction.state.starts_with("Prepare");
        if is_ending || transaction.partitions.get(&open.topic).is_some_and(|indexes| indexes.contains(&open.partition))
        {
            return Ok(Some(entry.transactional_id));
        }
    }
    Ok(None)
}

pub fn is_still_open(client: &mut Client, open: &Open) -> Result<bool> {
    Ok(open_in(client, &open.topic, &[open.partition])?.iter().any(|now| now.start_offset == open.start_offset))
}

fn find(options: &ClientOptions) -> Result<Vec<Open>> {
    let mut client = options.connect()?;
    let mut hanging = Vec::new();
    for topic in client.retry(Client::all_topics)? {
        for open in open_in(&mut client, &topic.name, &topic.select(&[])?)? {
            if owner(&mut client, &open)?.is_none() && is_still_open(&mut client, &open)? {
                hanging.push(open);
            }
        }
    }
    Ok(hanging)
}

pub fn list(watch: Watch, options: &ClientOptions) -> Result<()> {
    watch.show(
        options.format,
        || find(options),
        |hanging| {
            if hanging.is_empty() {
                return "No transaction is hanging.".to_owned();
            }
            let row = |open: &Open| {
                let [partition, start, producer] =
                    [open.partition.into(), open.start_offset, open.producer_id].map(|n| n.to_string());
                [open.topic.clone(), partition, start, producer, units::format_time(open.last_timestamp_ms)]
            };
            output::table(["TOPIC", "PARTITION", "START-OFFSET", "PRODUCER-ID", "LAST-WRITE"], hanging.iter().map(row))
        },
    )
}
