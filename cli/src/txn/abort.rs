//! `skidway txn abort`: through the coordinator by transactional id, or straight at a partition for one that hangs.

use anyhow::{Context, Result, bail};
use serde_json::json;
use skidway_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use skidway_protocol::messages::{InitProducerIdRequest, ProducerId, TransactionalId, WriteTxnMarkersRequest};

use super::describe::Transaction;
use super::hanging::{self, Open};
use crate::caution::Caution;
use crate::client::{Client, Coordinator, Topic, check, text, topic_name};
use crate::options::ClientOptions;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  skidway txn abort billing-1
  skidway txn abort -t orders -p 3 --start-offset 1200    # one that `txn list --hanging` shows")]
pub struct Args {
    /// Abort this id's open transaction, and fence its producer
    #[arg(required_unless_present = "topic", conflicts_with_all = ["topic", "partition", "start_offset"])]
    transactional_id: Option<String>,
    /// The topic in which a transaction hangs
    #[arg(short, long, requires_all = ["partition", "start_offset"])]
    topic: Option<String>,
    /// Its partition
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,
    /// The offset at which it begins
    #[arg(long, value_name = "OFFSET")]
    start_offset: Option<i64>,
    #[command(flatten)]
    caution: Caution,
}

pub fn run(args: Args, options: &ClientOptions) -> Result<()> {
    let mut client = options.connect()?;
    match (args.transactional_id, args.topic, args.partition, args.start_offset) {
        (Some(id), ..) => {
            let transaction = Transaction::read(&mut client, &id)?;
            if transaction.state != "Ongoing" {
                bail!("{id:?} has no open transaction: its state is {}", transaction.state);
            }
            if !args.caution.proceed(options, format_args!("abort the transaction of {id}, and fence its producer"))? {
                return options.format.print(&json!({"transactional_id": id, "aborted": false}), |_| String::new());
            }
            fence(&mut client, &id, transaction.timeout_ms)?;
            let message = || output::printable(&format!("Fenced the producer of {id}, which aborts its transaction."));
            options.format.print(&json!({"transactional_id": id, "aborted": true}), |_| message())
        }
        (None, Some(topic), Some(partition), Some(offset)) => {
            let open = hanging::open_in(&mut client, &topic, &[partition])?
                .into_iter()
                .find(|open| open.start_offset == offset);
            let open =
                open.with_context(|| format!("no open transaction begins at offset {offset} of {topic}-{partition}"))?;
            // Aborting one partition of a live transaction would let the others commit without it.
            if let Some(id) = hanging::owner(&mut client, &open)? {
                bail!("the transaction is not hanging: it belongs to {id:?}. Give that id to abort all of it");
            }
            let effect = format!("abort the transaction at offset {offset} of {topic}-{partition}");
            if !args.caution.proceed(options, effect)? {
                return options.format.print(&open, |_| String::new());
            }
            write_marker(&mut client, &open)?;
            options
                .format
                .print(&open, |_| format!("Aborted the transaction at offset {offset} of {topic}-{partition}."))
        }
        _ => unreachable!("the argument parser asks for one form or the other"),
    }
}

/// A new producer epoch makes the coordinator abort what the old one left open.
fn fence(client: &mut Client, id: &str, timeout_ms: i32) -> Result<()> {
    let request = InitProducerIdRequest::default()
        .with_transactional_id(Some(TransactionalId(text(id))))
        .with_transaction_timeout_ms(timeout_ms);
    let outcome = client.retry(|client| {
        let coordinator = client.coordinator(Coordinator::Transaction, id)?;
        check(client.call_broker(coordinator, &request)?.error_code)
    });
    outcome.with_context(|| format!("cannot abort the transaction of {id:?}"))
}

fn write_marker(client: &mut Client, open: &Open) -> Result<()> {
    let partitions = WritableTxnMarkerTopic::default().with_name(topic_name(&open.topic));
    let marker = WritableTxnMarker::default()
        .with_producer_id(ProducerId(open.producer_id))
        .with_producer_epoch(open.producer_epoch as i16)
        .with_coordinator_epoch(open.coordinator_epoch.max(0))
        .with_transaction_result(false)
        .with_topics(vec![partitions.with_partition_indexes(vec![open.partition])]);
    let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
    if !hanging::is_still_open(client, open)? {
        bail!("the transaction has just ended by itself");
    }
    let ask = |client: &mut Client, leader, _: &Topic, _: &[i32]| {
        let topics = client.call_broker(leader, &request)?.markers.into_iter().flat_map(|marker| marker.topics);
        Ok(topics
            .flat_map(|topic| topic.partitions)
            .map(|answer| (answer.partition_index, check(answer.error_code)))
            .collect())
    };
    client.at_leaders(&open.topic, &[open.partition], ask, |_, ()| {}).context("cannot write the abort marker")
}
