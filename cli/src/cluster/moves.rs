//! Starting, throttling, watching and cancelling reassignments.
//!
//! The controller carries a reassignment out, so interrupting a command that waits for one changes nothing.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use skidway_protocol::ErrorCode;
use skidway_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use skidway_protocol::messages::{AlterPartitionReassignmentsRequest, BrokerId, ListPartitionReassignmentsRequest};

use super::members::Disk;
use crate::client::{Change, Client, Resource, Topic, check_with, topic_name};
use crate::output::{self, commas, count};
use crate::units::format_size;

const THROTTLE_RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const PARTITIONS_PER_REQUEST: usize = 1000;

#[derive(Serialize)]
pub struct Move {
    pub topic: String,
    pub partition: i32,
    pub from: Vec<i32>,
    pub to: Vec<i32>,
}

/// Every partition of `topics`, staying where it is.
pub fn standing(topics: &[Topic]) -> Vec<Move> {
    let partitions = topics.iter().flat_map(|topic| topic.partitions.iter().map(move |partition| (topic, partition)));
    let moves = partitions.map(|(topic, partition)| Move {
        topic: topic.name.clone(),
        partition: partition.index,
        from: partition.replicas.clone(),
        to: partition.replicas.clone(),
    });
    moves.collect()
}

/// Gives each move its target, and keeps those that change something.
pub fn aim(moves: Vec<Move>, targets: impl IntoIterator<Item = Vec<i32>>) -> Vec<Move> {
    moves.into_iter().zip(targets).map(|(old, to)| Move { to, ..old }).filter(|new| new.from != new.to).collect()
}

pub fn table(moves: &[Move]) -> String {
    let row = |row: &Move| [row.topic.clone(), row.partition.to_string(), commas(&row.from), commas(&row.to)];
    output::table(["TOPIC", "PARTITION", "FROM", "TO"], moves.iter().map(row))
}

#[derive(Serialize)]
pub struct Ongoing {
    pub topic: String,
    pub partition: i32,
    pub replicas: Vec<i32>,
    pub adding: Vec<i32>,
    pub removing: Vec<i32>,
    /// Over all new replicas. Filled in by [`measure`].
    pub copied_bytes: i64,
    pub total_bytes: i64,
}

/// The reassignments under way, in one attempt.
pub fn ongoing(client: &mut Client) -> Result<Vec<Ongoing>> {
    let request = ListPartitionReassignmentsRequest::default().with_timeout_ms(client.request_timeout_ms());
    let response = client.call(&request.with_topics(None))?;
    check_with(response.error_code, &response.error_message)?;
    let ids = |ids: &[BrokerId]| ids.iter().map(|id| id.0).collect();
    let mut all = Vec::new();
    for topic in &response.topics {
        all.extend(topic.partitions.iter().map(|partition| Ongoing {
            topic: topic.name.to_string(),
            partition: partition.partition_index,
            replicas: ids(&partition.replicas),
            adding: ids(&partition.adding_replicas),
            removing: ids(&partition.removing_replicas),
            copied_bytes: 0,
            total_bytes: 0,
        }));
    }
    all.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    Ok(all)
}

/// Compares each new replica's size with the largest. A broker that does not answer counts as empty.
pub fn measure(client: &mut Client, ongoing: &mut [Ongoing]) {
    let mut disks = BTreeMap::new();
    for entry in ongoing {
        let key = (entry.topic.clone(), entry.partition);
        let mut size = |&broker: &i32| {
            let disk = disks.entry(broker).or_insert_with(|| Disk::read(client, broker).unwrap_or_default());
            disk.replicas.get(&key).copied().unwrap_or(0)
        };
        entry.total_bytes = entry.replicas.iter().map(&mut size).max().unwrap_or(0) * entry.adding.len() as i64;
        entry.copied_bytes = entry.adding.iter().map(size).sum();
    }
}

/// Sets the throttle, if there is one, and then starts the moves.
pub fn start(client: &mut Client, moves: &[Move], throttle: Option<u64>) -> Result<()> {
    if throttle.is_some() {
        set_throttle(client, throttle)?;
    }
    let targets: Vec<_> =
        moves.iter().map(|entry| (entry.topic.as_str(), entry.partition, Some(&entry.to[..]))).collect();
    alter(client, &targets).context("cannot start the reassignment")
}

/// Returns each partition to the replicas that it had.
pub fn cancel(client: &mut Client, ongoing: &[Ongoing]) -> Result<()> {
    let targets: Vec<_> = ongoing.iter().map(|entry| (entry.topic.as_str(), entry.partition, None)).collect();
    alter(client, &targets).context("cannot cancel the reassignment")
}

fn alter(client: &mut Client, targets: &[(&str, i32, Option<&[i32]>)]) -> Result<()> {
    for chunk in targets.chunks(PARTITIONS_PER_REQUEST) {
        let topics = chunk.chunk_by(|a, b| a.0 == b.0).map(|same_topic| {
            let partitions = same_topic.iter().map(|(_, index, replicas)| {
                let replicas = replicas.map(|ids| ids.iter().copied().map(BrokerId).collect());
                ReassignablePartition::default().with_partition_index(*index).with_replicas(replicas)
            });
            ReassignableTopic::default().with_name(topic_name(same_topic[0].0)).with_partitions(partitions.collect())
        });
        let request = AlterPartitionReassignmentsRequest::default().with_topics(topics.collect());
        let request = request.with_timeout_ms(client.request_timeout_ms());
        client.retry(|client| {
            let response = client.call(&request)?;
            check_with(response.error_code, &response.error_message)?;
            for topic in response.responses {
                // One that finished just before it was cancelled is no failure.
                let finished = ErrorCode::NoReassignmentInProgress.code();
                for result in topic.partitions.iter().filter(|result| result.error_code != finished) {
                    let outcome = check_with(result.error_code, &result.error_message);
                    outcome.with_context(|| format!("{}-{}", topic.name.0, result.partition_index))?;
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Sets both rates on every running broker, or with `None` removes them.
pub fn set_throttle(client: &mut Client, bytes_per_second: Option<u64>) -> Result<()> {
    let value = bytes_per_second.map(|rate| rate.to_string());
    let changes = THROTTLE_RATES.map(|name| Change { name: name.to_owned(), value: value.clone() });
    for broker in client.retry(Client::broker_ids)? {
        let outcome = client.alter_configs(Resource::Broker(broker), &changes);
        outcome.with_context(|| format!("cannot change the throttle of broker {broker}"))?;
    }
    Ok(())
}

/// Removes the throttle, unless a reassignment that may rely on it is still under way.
pub fn lift_throttle(client: &mut Client) -> Result<()> {
    if client.retry(ongoing)?.is_empty() { set_throttle(client, None) } else { Ok(()) }
}

/// Waits, with progress on stderr, until no partition that `matters` is being reassigned.
pub fn wait(client: &mut Client, matters: impl Fn(&Ongoing) -> bool) -> Result<()> {
    let mut reported = Instant::now();
    loop {
        let mut left = client.retry(ongoing)?;
        left.retain(&matters);
        if left.is_empty() {
            return Ok(());
        }
        if reported.elapsed() >= REPORT_INTERVAL {
            measure(client, &mut left);
            let copied = format_size(left.iter().map(|entry| entry.copied_bytes).sum());
            let total = format_size(left.iter().map(|entry| entry.total_bytes).sum());
            output::note(format_args!("{} still moving: {copied} of {total} copied", count(left.len(), "partition")));
            reported = Instant::now();
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Waits until `moves` have ended, and fails if one ended elsewhere than it was sent.
pub fn finish(client: &mut Client, moves: &[Move]) -> Result<()> {
    let by_partition: BTreeMap<_, _> =
        moves.iter().map(|entry| ((entry.topic.as_str(), entry.partition), entry)).collect();
    let astray = |topics: &[Topic]| {
        let missed =
            |now: &Move| by_partition.get(&(now.topic.as_str(), now.partition)).is_some_and(|sent| sent.to != now.to);
        standing(topics).into_iter().find(missed)
    };
    // A broker that has not yet seen the moves begin would report that none is under way.
    client.settle(|client, broker| {
        client.prefer(broker)?;
        Ok(!ongoing(client)?.is_empty() || astray(&client.all_topics()?).is_none())
    });
    wait(client, |entry| by_partition.contains_key(&(entry.topic.as_str(), entry.partition)))?;
    client.settle(|client, broker| {
        client.prefer(broker)?;
        Ok(astray(&client.all_topics()?).is_none())
    });
    if let Some(Move { topic, partition, to, .. }) = astray(&client.retry(Client::all_topics)?) {
        bail!("the reassignment was cancelled or replaced: {topic}-{partition} is on {}", commas(to));
    }
    Ok(())
}
