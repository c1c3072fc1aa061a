//! Produce: append one batch to each partition, and answer once it is as safe as `acks` asks.
//!
//! v7 allows zstd, v8 added error messages, v10 names the new leader, v11 knows TRANSACTION_ABORTABLE, v12 adds the
//! partition to its transaction (KIP-890), and v13 names topics by id.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::future::join_all;
use skidway_protocol::acl::Operation::Write;
use skidway_protocol::batch::{Batch, BatchError};
use skidway_protocol::messages::produce_request::TopicProduceData;
use skidway_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use skidway_protocol::messages::{BrokerId, ProduceRequest, ProduceResponse};
use skidway_protocol::{Codec, ErrorCode, PartitionId, TopicId};

use super::inflation::Inflation;
use super::wire::text;
use super::{Answer, Call, Hangup};
use crate::controller::Refusal;
use crate::metadata::{Flow, Image, Topic, is_internal};
use crate::replica::{Receipt, Stage, Transaction};
use crate::security::Resource;

struct Failure {
    refusal: Refusal,
    record: Option<i32>,
}

impl<E: Into<Refusal>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { refusal: error.into(), record: None }
    }
}

fn refused(error: BatchError) -> Failure {
    Failure { refusal: Refusal::new(error.code(), error.to_string()), record: error.record_index() }
}

pub(super) async fn handle(call: Call, mut request: ProduceRequest) -> Result<Answer, Hangup> {
    let image = call.broker.image();
    let ProduceRequest { transactional_id, acks, timeout_ms, topic_data, .. } = &mut request;
    let transaction = transactional_id.as_ref().map(|id| Transaction {
        id,
        joins_on_write: call.version >= 12,
        numbered_by_leader: false,
    });
    let may_transact = transaction.map_or(Ok(()), |it| call.rights.check(Write, Resource::TransactionalId(it.id)));
    let inflation = Inflation::new(topic_data.iter().map(|data| data.partition_data.len()).sum());
    let (mut appends, mut bytes) = (Vec::new(), 0);
    for data in topic_data {
        let topic = may_transact.as_ref().map_err(Refusal::code).and_then(|()| find(&call, &image, data));
        for partition in &mut data.partition_data {
            bytes += partition.records.as_ref().map_or(0, Bytes::len);
            appends.push(append(
                &call,
                &inflation,
                topic,
                partition.index,
                partition.records.take(),
                *acks,
                transaction,
            ));
        }
    }
    let throttle_ms = call.allowance(&image, Flow::Produce).map_or(0, |allowance| call.charge(allowance, bytes));
    // Together, since each first write of a transaction waits for its coordinator.
    let mut results = join_all(appends).await;

    if *acks == 0 {
        let failure = results.into_iter().find_map(Result::err);
        return failure.map_or(Ok(Answer::Silence), |failure| Err(Hangup::SilentFailure(failure.refusal.message)));
    }
    let deadline_ms = call.broker.host.monotonic_ms() + (*timeout_ms).max(0) as u64;
    let mut response = skeleton(request).with_throttle_time_ms(throttle_ms);
    if results.iter().flatten().all(Receipt::is_settled) {
        fill(&call, &mut response, results);
        return call.reply(&response).map(Answer::Now);
    }
    let call = Call { client_id: Default::default(), ..call };
    Ok(Answer::Later(Box::pin(async move {
        for result in &mut results {
            let Ok(receipt) = result else { continue };
            let settled = call.broker.host.timeout_at(deadline_ms, receipt.settled()).await;
            if let Err(error) = settled.unwrap_or(Err(ErrorCode::RequestTimedOut)) {
                *result = Err(error.into());
            }
        }
        fill(&call, &mut response, results);
        call.reply(&response)
    })))
}

fn find<'a>(call: &Call, image: &'a Image, data: &TopicProduceData) -> Result<&'a std::sync::Arc<Topic>, ErrorCode> {
    let check = |name| call.rights.check(Write, Resource::Topic(name)).map_err(|refusal| refusal.code());
    if call.version < 13 {
        check(&data.name)?;
        return image.topic(&data.name).ok_or(ErrorCode::UnknownTopicOrPartition);
    }
    let topic = image.topics.get(&TopicId(data.topic_id)).ok_or(ErrorCode::UnknownTopicId)?;
    check(&topic.name).map(|()| topic)
}

async fn append(
    call: &Call,
    inflation: &Inflation,
    topic: Result<&std::sync::Arc<Topic>, ErrorCode>,
    index: i32,
    records: Option<Bytes>,
    acks: i16,
    transaction: Option<Transaction<'_>>,
) -> Result<Receipt, Failure> {
    let (topic, records) = (topic?, records.unwrap_or_default());
    topic.partition(index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
    if call.version < 7 && Batch::parse(&records).is_ok_and(|batch| batch.header.codec() == Codec::Zstd) {
        return Err(Refusal::new(ErrorCode::UnsupportedCompressionType, "zstd needs Produce v7 or later").into());
    }
    let until = match acks {
        0 | 1 => Stage::Written,
        -1 => Stage::Committed,
        _ => return Err(ErrorCode::InvalidRequiredAcks.into()),
    };
    if is_internal(&topic.name) {
        return Err(Refusal::new(
            ErrorCode::InvalidTopicException,
            format!("only the broker writes to {}", topic.name),
        )
        .into());
    }
    let partition = call.local_partition(Some(topic), index)?;
    let settings = partition.settings_as_leader()?;
    let busy =
        || Refusal::new(ErrorCode::RequestTimedOut, "too many batches are waiting for num.decompression.threads");
    let batch = inflation.validate(&call.broker, records, &settings).await.ok_or_else(busy)?.map_err(refused)?;
    let may_abort = call.version >= 11 && batch.header.is_transactional();
    call.broker.produce(&partition, &settings, batch, until, transaction).await.map_err(|refusal| {
        match refusal.code() {
            ErrorCode::InvalidTxnState if may_abort => {
                Refusal::new(ErrorCode::TransactionAbortable, refusal.message).into()
            }
            _ => refusal.into(),
        }
    })
}

/// Names are copied, so that a reply that has to wait does not keep the request's frame in memory.
fn skeleton(request: ProduceRequest) -> ProduceResponse {
    let topic = |data: TopicProduceData| {
        let partitions =
            data.partition_data.iter().map(|data| PartitionProduceResponse::default().with_index(data.index));
        let topic = TopicProduceResponse::default().with_name(text(&data.name).into()).with_topic_id(data.topic_id);
        topic.with_partition_responses(partitions.collect())
    };
    ProduceResponse::default().with_responses(request.topic_data.into_iter().map(topic).collect())
}

fn fill(call: &Call, response: &mut ProduceResponse, results: Vec<Result<Receipt, Failure>>) {
    let mut results = results.into_iter();
    let image = std::cell::LazyCell::new(|| call.broker.image());
    let mut new_leaders = BTreeSet::new();
    for topic in &mut response.responses {
        for (partition, result) in topic.partition_responses.iter_mut().zip(&mut results) {
            let Failure { refusal, record } = match result {
                Err(failure) => failure,
                Ok(receipt) => {
                    partition.base_offset = receipt.base_offset.0;
                    partition.log_append_time_ms = receipt.log_append_time.unwrap_or(-1);
                    partition.log_start_offset = receipt.log_start.0;
                    continue;
                }
            };
            partition.error_code = refusal.code().code();
            partition.base_offset = -1;
            partition.error_message = Some(text(&refusal.message));
            let at_fault = |index| BatchIndexAndErrorMessage::default().with_batch_index(index);
            partition.record_errors.extend(
                record.map(|index| at_fault(index).with_batch_index_error_message(Some(text(&refusal.message)))),
            );
            let id = image.topic(&topic.name).map_or(TopicId(topic.topic_id), |topic| topic.id);
            let redirect = call.redirect(&image, PartitionId { topic: id, index: partition.index }, refusal.code());
            if let Some((leader, epoch)) = redirect.filter(|_| call.version >= 10) {
                partition.current_leader =
                    LeaderIdAndEpoch::default().with_leader_id(BrokerId(leader.0)).with_leader_epoch(epoch.0);
                new_leaders.insert(leader);
            }
        }
    }
    let endpoint = |node| {
        let (endpoint, rack) = call.endpoint(&image, node)?;
        let named = NodeEndpoint::default().with_node_id(BrokerId(node.0)).with_rack(rack);
        Some(named.with_host(text(&endpoint.host)).with_port(endpoint.port.into()))
    };
    response.node_endpoints = new_leaders.into_iter().filter_map(endpoint).collect();
}
