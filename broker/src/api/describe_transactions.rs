//! DescribeTransactions: the producer, state and partitions of transactional ids (KIP-664).

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use skidway_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse, ProducerId};

use super::Call;
use super::coordinated::distinct;
use super::wire::topic_name;
use crate::coordinator::{self, Hold};
use crate::transaction::TransactionShard;

pub(super) async fn handle(call: &Call, request: DescribeTransactionsRequest) -> DescribeTransactionsResponse {
    let mut response = DescribeTransactionsResponse::default();
    for id in distinct(&request.transactional_ids) {
        let described = describe(call, id).await;
        let state = described.unwrap_or_else(|error| TransactionState::default().with_error_code(error.code()));
        response.transaction_states.push(state.with_transactional_id(id.clone()));
    }
    response
}

async fn describe(call: &Call, id: &str) -> Result<TransactionState, ErrorCode> {
    if id.is_empty() {
        return Err(ErrorCode::InvalidRequest);
    }
    let shard = coordinator::shard_of::<TransactionShard>(&call.broker, id).await?;
    let found = shard.run(&call.broker, Hold::Committed, |transactions, _| transactions.get(id).cloned()).await?;
    let transaction = found.ok_or(ErrorCode::TransactionalIdNotFound)?;
    let topics = transaction.partitions.into_iter().map(|(topic, indexes)| {
        TopicData::default().with_topic(topic_name(&topic)).with_partitions(indexes.into_iter().collect())
    });
    Ok(TransactionState::default()
        .with_transaction_state(transaction.state.name().into())
        .with_transaction_timeout_ms(transaction.timeout_ms)
        .with_transaction_start_time_ms(transaction.started_ms)
        .with_producer_id(ProducerId(transaction.producer.id.0))
        .with_producer_epoch(transaction.producer.epoch.0)
        .with_topics(topics.collect()))
}
